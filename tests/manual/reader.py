"""Someone who follows a page of the manual, and checks each output that it shows.

A block's language says what is done with it:

    sh, cron    each line is run. `# exit status 3` at its end says that it should fail so
    python      is run, with the names that the page's earlier blocks made
    sql         is a query of `lake`
    toml, csv   is saved as the file that a comment above it names
    text        is part of what the last block printed, where ... stands for anything
    plain       is a drawing

A block that needs a cluster or an install stands under a comment that names the test which runs it.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.samples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?:tested in (?P<test>\S+)|saved as (?P<file>\S+)) -->\n)?"
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```",
    re.DOTALL | re.MULTILINE,
)


def shows(printed, shown):
    """Whether these lines were printed in this order, whatever their spacing."""
    lines = iter(" ".join(line.split()) for line in printed.splitlines())
    wanted = [" ".join(line.split()) for line in shown.splitlines() if line.strip(". ")]
    patterns = (".*".join(re.escape(part.strip()) for part in line.split("...")) for line in wanted)
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


@dataclass
class Reader:
    cli: object
    names: dict = field(default_factory=dict)
    printed: str = ""

    def follow(self, page):
        for block in BLOCK.finditer(page.read_text("utf-8")):
            code, language = block["code"], block["language"]
            if block["test"]:
                assert (ROOT / block["test"]).exists()
            elif language in ("sh", "cron"):
                lines = code.splitlines()
                lines = [line.split(maxsplit=5)[5] for line in lines] if language == "cron" else lines
                self.printed = "".join(map(self.run, lines))
            elif language == "python":
                exec(code, self.names)
            elif language == "sql":
                self.printed = self.cli("sql", "lake", code).out
            elif language in ("toml", "csv"):
                Path(block["file"]).write_text(code)
            elif language == "text":
                assert shows(self.printed, code), (
                    f"The page shows\n{code}\nbut this was printed:\n{self.printed}"
                )
            else:
                assert language == "plain", f"Nothing runs a block of {language!r}."

    def run(self, line):
        """The command itself runs in this process, which spares a second of imports."""
        status = int(found[1]) if (found := re.search(r"# exit status (\d)$", line)) else 0
        program, *arguments = shlex.split(line, comments=True)
        if program == "elemspark":
            return self.cli(*arguments, expect=status).out
        if program == "cd" and len(arguments) == 1:
            os.chdir(Path(arguments[0]).expanduser())
            return ""
        done = subprocess.run(line, shell=True, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout
