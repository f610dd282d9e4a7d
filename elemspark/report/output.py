"""Writing a page or an export, which may replace an earlier one but no other file."""

from __future__ import annotations

import re

from elemspark.model import schemas
from elemspark.util.errors import InputError
from elemspark.util.files import Files, writing

_HEAD_BYTES = 4096
_TITLES = (
    "Which columns depend directly on which|Dependencies that changed|Dependence network|Changed dependencies"
    "|Edges that changed|What broke|When the relations changed"
)
_EDGE_COLUMNS = "|".join(schemas.TABLES["edges"].names)

# How each kind of output begins, in every release.
_BEGINNINGS = (
    rf"<!doctype html>.*<title>({_TITLES}), \d+-\d\d-\d\d</title>",
    rf"\ufeff?source,target,(lag,)?weight,theta,q_value(,({_EDGE_COLUMNS}))*\r\n",
    r"\ufeff?source,target,effect,std_error,support,basis,lag\r\n",
    r"graph \[\n(?=.*\n    status \")(?=.*\n    n_observed )",
    r"<\?xml version='1.0' encoding='utf-8'\?>\s*<graphml (?=.*\"n_observed\")(?=.*\"status\")",
)


def write_view(files: Files, path: str, content: bytes) -> None:
    _require_replaceable(files, path)
    with writing(path):
        files.replace(path, content)


def require_page(files: Files, path: str, flag: str = "--report") -> tuple[Files, str]:
    """Refuse a place that a page could not be written to, or return it."""
    if not path.lower().endswith((".html", ".htm")):
        raise InputError(f"A report is a web page, so its name must end in .html, unlike {path}.")
    _require_replaceable(files, path, flag)
    return files, path


def _require_replaceable(files: Files, path: str, flag: str = "--out") -> None:
    """Whatever lies at `path` must be an earlier output of elemspark, or hold nothing."""
    with writing(path):
        entry = files.stat(path)
        if entry and entry.size and not entry.is_folder:
            head = files.read(path, _HEAD_BYTES).to_pybytes().decode(errors="replace")
            if not any(re.match(beginning, head, re.DOTALL) for beginning in _BEGINNINGS):
                raise InputError(
                    f"{path} exists, and is no earlier report or export. Choose another {flag}, or remove "
                    "that file."
                )
