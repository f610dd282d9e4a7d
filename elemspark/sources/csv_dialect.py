"""CSV as people save it: find the dialect and the header in the head of a file."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from elemspark.sources.csv_quoting import Quoting
from elemspark.sources.lines import not_text
from elemspark.table.columns import require_distinct
from elemspark.table.text import MISSING_WORDS
from elemspark.util.errors import InputError, NoRows, listing

HEAD_BYTES = 2**20
MAX_COLUMNS = 20_000
_MOST_HEADER_ROWS = 4  # loggers write up to three more under the names
_SURELY_DATA = 3  # words of the first row that recur in their own columns; one or two could be chance

# In order of preference: a comma also turns up inside numbers and names.
_DELIMITERS = ("\t", ";", "|", ",")
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]? ?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)? ?[%$€£)]?|[-+]?[iI]nf(inity)?"
)


@dataclass(frozen=True)
class Dialect:
    """How a file is cut into cells. `preamble` has its title and header rows, which are not data."""

    quoting: Quoting
    names: tuple[str, ...]
    preamble: frozenset[tuple[str, ...]]
    missing: tuple[str, ...]
    comment: str | None
    has_header: bool


def sniff(
    head: bytes, path: str, options: Mapping[str, str], missing_words: tuple[str, ...] = ()
) -> tuple[Dialect, list[list[str]]]:
    """The dialect of a file that begins with `head`, and its first data rows. Option names are lower case."""
    try:
        text = codecs.getincrementaldecoder(options.get("encoding", "utf-8"))().decode(head).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise not_text(path, options.get("encoding")) from error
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
    rows = rows[:-1] if len(head) >= HEAD_BYTES and len(rows) > 1 else rows
    if not rows:
        raise NoRows(f"{path} has no rows. Check the path, or the job that wrote it.")
    width = _usual_width(rows)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has over {MAX_COLUMNS:,} columns, the limit for CSV. Use --long, or an array column."
        )
    missing = (("", options["nullvalue"]) if "nullvalue" in options else MISSING_WORDS) + missing_words

    at = int(options["skiprows"]) if options.get("skiprows", "").isdigit() else _header_position(rows, width)
    n_header_rows = _header_rows(rows[at:], width, missing, path, options)
    if n_header_rows:
        names = [
            name or f"Unnamed: {position}" for position, name in enumerate(_header(rows, at, width, path))
        ]
        require_distinct(names, path)
    else:
        names = [f"_c{position}" for position in range(width)]
    first = at + n_header_rows
    preamble = frozenset(row_key(row) for row in rows[:first])
    data = [row for row in rows[first:] if len(row) == len(names) and row_key(row) not in preamble]
    return Dialect(quoting, tuple(names), preamble, missing, comment, n_header_rows > 0), data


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


def _header_position(rows: Sequence[Sequence[str]], width: int) -> int:
    """Past any title rows, which fill no more than half the cells of the rows below."""
    filled = [sum(map(bool, row)) for row in rows[:100]]
    return next(i for i, count in enumerate(filled) if count > min(width, max(filled)) / 2)


def _header(rows: Sequence[list[str]], at: int, width: int, path: str) -> list[str]:
    names = rows[at] if at < len(rows) else []
    if (
        len(names) == width - 1
        and len({row[0] for row in rows[at + 1 :]}) == len(rows) - at - 1
        and any(row[-1] for row in rows[at + 1 :])
    ):
        return ["", *names]  # R's write.table gives its row names no header cell
    if len(names) == width - 1 and not any(row[-1] for row in rows[at + 1 :]):
        return [*names, ""]
    if len(names) != width:
        raise InputError(
            f"The header of {path} has {len(names)} cells, but most rows have {width}. Correct the file, or "
            "name its form with --option sep=CHARACTER or --option skipRows=N."
        )
    return names


def _header_rows(
    rows: Sequence[list[str]], width: int, missing: Collection[str], path: str, options: Mapping[str, str]
) -> int:
    """How many of these rows are not data. It is refused where they do not settle that."""
    header = options.get("header", "").lower()
    if "headerrows" in options:
        if not options["headerrows"].isdecimal() or (header == "false" and int(options["headerrows"])):
            raise InputError("--option headerRows takes a whole number, and no header=false. Change it.")
        return int(options["headerrows"])
    if header == "false":
        return 0
    first = rows[0] if rows else []
    below = [row for row in rows[1:501] if len(row) == width and row != first]
    columns = [{row[i] for row in below} - {*missing} for i in range(width)] if len(first) == width else []
    numbers = [bool(NUMBER_LIKE.fullmatch(cell)) for cell in first]
    words = [cell in seen and not number for cell, seen, number in zip(first, columns, numbers, strict=False)]
    if not header and sum(numbers) + sum(words) >= len(first) / 2 > 0:
        if sum(words) >= _SURELY_DATA and sum(numbers) + sum(words) >= 0.8 * width:
            return 0
        raise InputError(
            f"The first row of {path} looks like data, not column names. Add --option header=false if "
            "it is data, or --option header=true if it holds the names."
        )
    if extra := _rows_of_words(below, missing):
        raise InputError(
            f"In {path}, the row under the names has words where the others have numbers: "
            f"{listing(below[0], 3)}. Add --option headerRows={1 + extra} if it holds units or notes, or "
            "headerRows=1 if it is data."
        )
    return 1


def _rows_of_words(rows: Sequence[Sequence[str]], missing: Collection[str]) -> int:
    """How many rows at the top hold mostly words in the columns that are numbers further down."""
    top, rest = rows[:_MOST_HEADER_ROWS], rows[_MOST_HEADER_ROWS:100]
    seen = [{*cells} - {*missing} for cells in zip(*rest, strict=True)]
    numeric = [i for i, cells in enumerate(seen) if cells and all(map(NUMBER_LIKE.fullmatch, cells))]
    for count, row in enumerate(top):
        cells = [row[i] for i in numeric if row[i] not in missing]
        if 2 * sum(not NUMBER_LIKE.fullmatch(cell) for cell in cells) <= len(cells) or len(cells) < 2:
            return count
    return 0


def row_key(row: Sequence[str]) -> tuple[str, ...]:
    """A row without its empty tail, which readers pad differently."""
    cells = list(row)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return tuple(cells)
