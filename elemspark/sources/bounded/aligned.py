"""Text whose columns are parted by spaces, as instruments and weather services write it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, product, takewhile

from elemspark.sources.csv_dialect import has_delimiter

_RULE = re.compile(r"[-=_+\s]*")  # a line under the names, or an empty one
_COMMENT = re.compile(r"#+(\s|$)")
_WITHIN_PHRASE, _TIE = re.compile(r"(?<=[^\W\d]) (?=[^\W\d])"), "\x1f"
_PROBED_LINES, _LAST_LINES = 200, 5


def is_aligned(head: str, least_columns: int) -> bool:
    lines = [line for line in head.splitlines()[:-1] or [head] if not line.startswith("#")]
    has_delimiters = any(has_delimiter("\n".join(some)) for some in (lines, lines[-_LAST_LINES:]))
    if has_delimiters or not (lines := _lines("\n".join(lines))):
        return False
    return _usual_width(lines) >= least_columns


def aligned_rows(text: str) -> Iterable[list[str]]:
    """Spaces part the cells where that gives each row as many. Otherwise their places on the line do."""
    lines = _lines(text)
    width = _usual_width(line for line in lines if line[0] != "#")
    comments = list(takewhile(lambda line: line[0] == "#", lines))
    # One with a word for each column holds the names, or the units. Further down, #N/A is a cell.
    top = [line[1:] for line in comments if len(line[1:].split()) == width]
    lines = top[-2 if len(top) == 2 else -1 :] + [
        line for line in lines[len(comments) :] if not _COMMENT.match(line)
    ]
    sizes = [len(_split(line)) for line in lines]
    begin = sizes.index(width)
    rows = (
        _split(line) if size >= width - 1 or i > begin else [line]
        for i, (line, size) in enumerate(zip(lines, sizes, strict=True))
    )
    if set(sizes[begin:]) == {width} and not (begin and sizes[begin - 1] > width):
        return rows
    phrased = [_WITHIN_PHRASE.sub(_TIE, line) for line in lines]
    n_columns = min(width, len(_by_place(phrased[begin : begin + _PROBED_LINES])[0]))
    for start, version in product(range(begin + 1), (lines, phrased)):  # titles lie across the columns
        names, *body = _by_place(version[start : begin + _PROBED_LINES])
        if len(names) >= n_columns and all(names[1:]) and all(map(any, zip(*body, strict=True))):
            return _by_place(version[start:])
    return rows


def _lines(text: str) -> list[str]:
    return [line.expandtabs().rstrip() for line in text.splitlines() if not _RULE.fullmatch(line)]


def _split(line: str) -> list[str]:
    return next(csv.reader([line], delimiter=" ", skipinitialspace=True))


def _by_place(lines: Sequence[str]) -> list[list[str]]:
    import pandas

    text = io.StringIO("\n".join(lines))
    frame = pandas.read_fwf(text, header=None, dtype=str, na_filter=False, infer_nrows=len(lines))
    return [[cell.replace(_TIE, " ") for cell in row] for row in frame.to_numpy().tolist()]


def _usual_width(lines: Iterable[str]) -> int:
    return Counter(len(_split(line)) for line in islice(lines, 10 * _PROBED_LINES)).most_common(1)[0][0]
