"""Writing a page or an export, which may replace an earlier one but no other file."""

from __future__ import annotations

import re

from elemspark.model import schemas
from elemspark.util.errors import InputError
from elemspark.util.files import Files, writing

_HEAD_BYTES = 4096
_TITLES = (
    "Which columns depend directly on which|Dependencies that changed|Dependence network|Changed dependencies"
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
    """Whatever lies at `path` must be an earlier output of elemspark, or hold nothing."""
    with writing(path):
        entry = files.stat(path)
        if entry and entry.size and not entry.is_folder:
            head = files.read(path, _HEAD_BYTES).to_pybytes().decode(errors="replace")
            if not any(re.match(beginning, head, re.DOTALL) for beginning in _BEGINNINGS):
                raise InputError(
                    f"{path} exists, and is no earlier report or export. Choose another --out, or remove "
                    "that file."
                )
        files.replace(path, content)
