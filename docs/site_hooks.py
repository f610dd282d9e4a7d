"""What MkDocs needs beyond the plain files: the two pages that lie outside docs/, and equations as MathML."""

import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
OUTSIDE = ("CHANGELOG.md", "CONTRIBUTING.md")
EQUATION = re.compile(r"^\$\$(.*?)\\tag\{(\d+)\}\$\$$", re.DOTALL | re.MULTILINE)


def on_files(files: Files, config: Any) -> Files:
    for name in OUTSIDE:
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    for name in OUTSIDE:
        markdown = markdown.replace(f"](../{name}", f"]({name}")
    return EQUATION.sub(_numbered, markdown)


def _numbered(equation: re.Match[str]) -> str:
    return f'<div class="equation">{convert(equation[1], display="block")}<span>({equation[2]})</span></div>'
