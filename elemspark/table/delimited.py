"""CSV as people save it: find the dialect and the header in the head of a file."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from elemspark.errors import InputError
from elemspark.table.columns import require_distinct
from elemspark.table.text import MISSING_WORDS

HEAD_BYTES = 2**20
MAX_COLUMNS = 20_000

# In order of preference: a comma also turns up inside numbers and names.
_DELIMITERS = ("\t", ";", "|", ",")
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]? ?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)? ?[%$€£)]?|[-+]?[iI]nf(inity)?"
)


@dataclass(frozen=True)
class Dialect:
    """How a file is cut into cells. `preamble` has its title and header rows, which are not data."""

    delimiter: str
    names: tuple[str, ...]
    preamble: frozenset[tuple[str, ...]]
    missing: tuple[str, ...]


def sniff(head: bytes, path: str, options: Mapping[str, str]) -> tuple[Dialect, list[list[str]]]:
    """The dialect of a file that begins with `head`, and its first data rows. Option names are lower case."""
    encoding = options.get("encoding", "utf-8-sig")
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {options.get('encoding', 'UTF-8')} text. Save it as UTF-8, or name its "
            "encoding, as in --option encoding=ISO-8859-1."
        ) from error
    given = options.get("sep", options.get("delimiter", "")).replace("\\t", "\t")
    delimiter = given or max(_DELIMITERS, key=lambda mark: _fit(_rows(text[: 2**18], mark, options)))
    rows = _rows(text, delimiter, options)
    rows = rows[:-1] if len(head) >= HEAD_BYTES and len(rows) > 1 else rows
    if not rows:
        raise InputError(f"{path} has no rows. Check the path, or the job that wrote it.")
    width = _usual_width(rows)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has over {MAX_COLUMNS:,} columns, the limit for CSV. Use --long, or an array column."
        )
    missing = ("", options["nullvalue"]) if "nullvalue" in options else MISSING_WORDS

    at = int(options["skiprows"]) if options.get("skiprows", "").isdigit() else _header_position(rows, width)
    header = options.get("header", "").lower()
    if header == "false":
        names, first = [f"_c{position}" for position in range(width)], at
    else:
        names, first = _header(rows, at, width, path), at + 1
        if not header and _looks_like_data(names, rows[first:], missing):
            raise InputError(
                f"The first row of {path} looks like data, not column names. Add --option header=false if "
                "it is data, or --option header=true if it holds the names."
            )
        names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
        require_distinct(names, path)
    preamble = frozenset(row_key(row) for row in rows[:first])
    data = [row for row in rows[first:] if len(row) == len(names) and row_key(row) not in preamble]
    return Dialect(delimiter, tuple(names), preamble, missing), data


def _rows(text: str, delimiter: str, options: Mapping[str, str]) -> list[list[str]]:
    if len(delimiter) != 1:
        raise InputError(f"The separator {delimiter!r} is not one character. Change --option sep.")
    csv.field_size_limit(max(csv.field_size_limit(), 2 * HEAD_BYTES))
    lines = (line for line in io.StringIO(text, newline=None) if line[0] != options.get("comment"))
    escape = options.get("escape") if options.get("escape") != '"' else None
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=options.get("quote") or '"',
        escapechar=escape,
        skipinitialspace=True,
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
    return next(at for at, count in enumerate(filled) if count > min(width, max(filled)) / 2)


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


def _looks_like_data(first: Sequence[str], rows: Sequence[Sequence[str]], missing: Collection[str]) -> bool:
    """Whether at least half of the first row's cells are of a piece with the cells below them."""
    alike = 0
    for at, cell in enumerate(first):
        below = {row[at] for row in rows[:500] if len(row) == len(first) and list(row) != list(first)} - {
            *missing
        }
        alike += cell in below or bool(NUMBER_LIKE.fullmatch(cell))
    return alike >= len(first) / 2


def row_key(row: Sequence[str]) -> tuple[str, ...]:
    """A row without its empty tail, which readers pad differently."""
    cells = list(row)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return tuple(cells)
