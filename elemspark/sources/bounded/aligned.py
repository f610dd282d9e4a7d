"""Text whose columns are parted by spaces, as instruments and weather services write it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence

from elemspark.sources.csv_dialect import has_delimiter

_RULE = re.compile(r"[-=_+\s]*")  # a line under the names, or an empty one
_PROBED_LINES = 200


def is_aligned(head: str, least_columns: int) -> bool:
    lines = _lines(head)[:-1]
    return (
        bool(lines) and _usual_width(_split(lines)) >= least_columns and not has_delimiter("\n".join(lines))
    )


def aligned_rows(text: str) -> list[list[str]]:
    """Spaces part the cells where that gives each row as many. Otherwise their places on the line do."""
    rows = _split(lines := _lines(text))
    width = _usual_width(rows)
    begin = next(i for i, row in enumerate(rows) if len(row) == width)
    if begin and lines[begin - 1].startswith("#") and len(names := lines[begin - 1][1:].split()) == width:
        rows[begin - 1] = names
    if all(len(row) == width for row in rows[begin:]) and (not begin or len(rows[begin - 1]) <= width):
        return [
            [line] if len(row) not in (width, width - 1) else row
            for line, row in zip(lines, rows, strict=True)
        ]
    n_columns = min(width, len(_by_place(lines[begin : begin + _PROBED_LINES])[0]))
    for start in range(begin + 1):  # past the titles, which lie across the columns
        if len(_by_place(lines[start : begin + _PROBED_LINES])[0]) >= n_columns:
            return _by_place(lines[start:])
    return rows


def _lines(text: str) -> list[str]:
    """Of the comments, only one that ends a block of them is kept, as it may hold the names."""
    lines = [line.expandtabs().rstrip() for line in text.splitlines() if not _RULE.fullmatch(line)]
    return [line for line, after in zip(lines, [*lines[1:], "#"], strict=False) if line[0] + after[0] != "##"]


def _split(lines: Sequence[str]) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=" ", skipinitialspace=True)) for line in lines]


def _by_place(lines: Sequence[str]) -> list[list[str]]:
    import pandas

    text = io.StringIO("\n".join(lines))
    frame = pandas.read_fwf(text, header=None, dtype=str, na_filter=False, infer_nrows=len(lines))
    return list(frame.to_numpy().tolist())


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
