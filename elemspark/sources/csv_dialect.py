"""CSV as people save it: find the dialect, and which rows are data, from the ends of a file."""

from __future__ import annotations

import codecs
import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from elemspark.sources.csv_footer import footer_rows
from elemspark.sources.csv_header import find_header
from elemspark.sources.csv_quoting import Quoting
from elemspark.sources.formats import format_by_extension
from elemspark.sources.lines import not_text
from elemspark.table.text import ERROR_WORDS, MISSING_WORDS
from elemspark.util.errors import InputError, NoRows
from elemspark.util.notices import Notice

HEAD_BYTES = 2**20
MAX_COLUMNS = 20_000

# In order of preference: a comma also turns up inside numbers and names.
_DELIMITERS = ("\t", ";", "|", ",")


@dataclass(frozen=True)
class Dialect:
    """How a file is cut into cells. `frame` has the rows above and under its data."""

    quoting: Quoting
    names: tuple[str, ...]
    frame: frozenset[tuple[str, ...]]
    missing: tuple[str, ...]
    comment: str | None


def decoded(head: bytes, path: str, options: Mapping[str, str]) -> str:
    if format_by_extension(path) not in ("csv", "json", None) and b"\0\0" in head:
        raise InputError(f"{path} is not text. Remove --input-format, so that its extension decides.")
    try:
        return codecs.getincrementaldecoder(options.get("encoding", "utf-8"))().decode(head).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise not_text(path, options.get("encoding")) from error


def has_delimiter(text: str) -> bool:
    return any(_fit(cut_rows(text, Quoting(mark)))[0] for mark in reversed(_DELIMITERS))


def sniff(
    head: bytes, tail: str, path: str, options: Mapping[str, str], missing_words: tuple[str, ...]
) -> tuple[Dialect, list[list[str]], list[Notice]]:
    """The dialect of a file that begins with `head`, and its first data rows. Option names are lower case.

    `tail` has the last lines of a longer file, where those are known.
    """
    text, is_whole = decoded(head, path, options), len(head) < HEAD_BYTES
    given, comment = (
        options.get("sep", options.get("delimiter", "")).replace("\\t", "\t"),
        options.get("comment"),
    )
    if any(
        len(mark) > 1 for mark in (given, options.get("quote", ""), options.get("escape", ""), comment or "")
    ):
        raise InputError(
            "The options sep, quote, escape and comment each take one character. Change --option."
        )
    tried = [Quoting(mark, options.get("quote", '"'), options.get("escape")) for mark in given or _DELIMITERS]
    quoting = max(tried, key=lambda one: _fit(cut_rows(text[: 2**18], one, comment))).settled_by(
        text.encode()
    )
    rows = cut_rows(text, quoting, comment)
    rows = rows[:-1] if not is_whole and len(rows) > 1 else rows
    if not rows:
        raise NoRows(f"{path} has no rows. Check the path, or the job that wrote it.")
    width = _usual_width(rows)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has over {MAX_COLUMNS:,} columns, the limit for CSV. Use --long, or an array column."
        )
    usual = ("", options["nullvalue"], *ERROR_WORDS) if "nullvalue" in options else MISSING_WORDS
    missing = (*usual, *missing_words)

    header = find_header(rows, width, missing, path, options)
    frame, notices = set(map(row_key, rows[: header.n_rows])), list(header.notices)
    data = [row for row in rows[header.n_rows :] if len(row) == width and row_key(row) not in frame]
    last = rows[header.n_rows :] if is_whole else cut_rows(tail, quoting, comment)
    if footer := data and footer_rows(data, last, is_whole, missing):
        frame.update(map(row_key, footer))
        data = [row for row in data if row not in footer]
        notices.append(Notice("footer_rows", values={"files": [path.rsplit("/", 1)[-1]]}))
    return Dialect(quoting, tuple(header.names), frozenset(frame), missing, comment), data, notices


def cut_rows(text: str, quoting: Quoting, comment: str | None = None) -> list[list[str]]:
    """The rows that are not empty, as trimmed cells."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * HEAD_BYTES))
    lines = "".join(line for line in io.StringIO(text, newline=None) if line[0] != comment)
    reader = csv.reader(
        io.StringIO(quoting.standardised(lines.encode()).decode()),
        delimiter=quoting.delimiter,
        quotechar=quoting.quote or None,
        quoting=csv.QUOTE_MINIMAL if quoting.quote else csv.QUOTE_NONE,
    )
    return [cells for row in reader if any(cells := [cell.strip() for cell in row])]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]


def _fit(rows: Sequence[Sequence[str]]) -> tuple[bool, float]:
    """How well a delimiter explains the text: it splits most rows, and into one number of cells."""
    width = _usual_width(rows) if rows else 1
    share = sum(len(row) == width for row in rows) / max(len(rows), 1)
    return width > 1 and share >= 0.5, min(share, 0.7)


def row_key(row: Sequence[str]) -> tuple[str, ...]:
    """A row without its empty tail, which readers pad differently."""
    cells = list(row)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return tuple(cells)
