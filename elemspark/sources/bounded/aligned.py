"""Text whose columns are parted by spaces, as instruments and weather services write it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product

from elemspark.sources.csv_dialect import has_delimiter

_RULE = re.compile(r"[-=_+\s]*")  # a line under the names, or an empty one
_WITHIN_PHRASE, _TIE = re.compile(r"(?<=[^\W\d]) (?=[^\W\d])"), "\x1f"
_PROBED_LINES = 200


def is_aligned(head: str, least_columns: int) -> bool:
    lines = [line for line in head.splitlines()[:-1] if not line.startswith("#")]
    if has_delimiter("\n".join(lines)) or not (lines := _lines("\n".join(lines))):
        return False
    return _usual_width(_split(lines)) >= least_columns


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
    phrased = [_WITHIN_PHRASE.sub(_TIE, line) for line in lines]
    n_columns = min(width, len(_by_place(phrased[begin : begin + _PROBED_LINES])[0]))
    for start, version in product(range(begin + 1), (lines, phrased)):  # titles lie across the columns
        names, *body = _by_place(version[start : begin + _PROBED_LINES])
        if len(names) >= n_columns and all(names[1:]) and all(map(any, zip(*body, strict=True))):
            return _by_place(version[start:])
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
    return [[cell.replace(_TIE, " ") for cell in row] for row in frame.to_numpy().tolist()]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
