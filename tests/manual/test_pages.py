"""The manual builds as a site, keeps its tables short, and names all that it should."""

import json
import re
import subprocess
import sys

import pytest

from elemspark.cli.arguments import parser_of
from elemspark.cli.help_texts import HELP
from elemspark.model import schemas
from elemspark.util.notice_texts import TEXTS
from tests.manual.reader import BLOCK, PAGES
from tests.samples import ROOT

MOST_LETTERS_IN_A_CELL = 110


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The build is strict, so a link to a page or a heading that is gone fails it."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_site_can_be_searched_and_shows_its_equations(site):
    entries = json.loads((site / "search/search_index.json").read_text())["docs"]
    assert {"reference.html", "glossary.html"} <= {
        entry["location"].split("#")[0]
        for entry in entries
        if "false edges" in entry["text"] or "q-value" in entry["text"]
    }
    built, source = (site / "inference.html").read_text(), (ROOT / "docs/inference.md").read_text()
    assert built.count("<math") == source.count("\\tag{") > 50 and "$$" not in built
    assert not re.search(r"<m[io]>\\\w+", built), "A command of LaTeX was not understood."


def test_the_links_of_the_readme_lead_somewhere(site):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text()):
        assert (ROOT / path).exists()
        if anchor:
            assert f'id="{anchor}"' in (site / path.removeprefix("docs/")).with_suffix(".html").read_text()


def test_no_paragraph_stands_in_a_cell():
    long = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", BLOCK.sub("", page.read_text())).replace("`", "")
        cells = [cell for row in re.findall(r"^\| (.*) \|$", text, re.MULTILINE) for cell in row.split(" | ")]
        long += [
            (page.name, cell)
            for cell in cells
            if len(cell) > MOST_LETTERS_IN_A_CELL or re.search(r"\w\. [A-Z]", cell)
        ]
    assert long == []


def test_the_reference_has_every_command_and_option():
    text = (ROOT / "docs/reference.md").read_text()
    flags = {
        action.option_strings[0]
        for name in HELP
        for action in parser_of(name)._actions
        if action.option_strings
    }
    assert flags - set(re.findall(r"--[a-z-]+", text)) == {"-h"}
    assert all(f"| `{name} " in text and (ROOT / f"jobs/{name}.py").exists() for name in HELP)


def test_every_table_and_column_of_the_lake_is_described():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/lake.md").read_text()))
    tables = schemas.TABLES | {"runs": schemas.RUNS}
    assert {name for table, schema in tables.items() for name in [table, *schema.names]} - named == set()


def test_the_notices_that_are_listed_exist():
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/notices.md").read_text(), re.MULTILINE)
    codes = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    assert len(codes) > 15 and codes <= TEXTS.keys()
