"""The meaning of CSV cells: which columns are numbers, how those are written, and which rows are data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.errors import InputError
from elemspark.table.delimited import NUMBER_LIKE, Dialect, row_key
from elemspark.table.text import not_a_number, number_pattern, parse_numbers, without_missing

_FEW_VALUES = 12
_TOTAL = r"(?i)^(grand |sub-?)?totals?:?$|^sum:?$"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})([T ]\d\d?:\d\d.*)?|\d\d?:\d\d:\d\d"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ](\d\d){1,2}|[A-Z][a-z]{2,8}\.? \d\d?, \d{4}"
)


@dataclass(frozen=True)
class Typing:
    """How cells become values. Columns not in `numeric` stay text."""

    numeric: frozenset[str]
    whole: frozenset[str]
    dates: frozenset[str]
    decimal: str
    grouped: bool
    total_is_a_level: bool
    notices: tuple[str, ...]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema({name: pa.float64() if name in self.numeric else pa.string() for name in names})


def infer_types(
    samples: Mapping[str, Sequence[str]], dialect: Dialect, as_text: Collection[str], decimal: str | None
) -> Typing:
    """From sample cells by column. A column is numeric where most of its cells look like numbers."""
    numeric: dict[str, set[str]] = {}
    dates, notices, with_na = set(), [], []
    for name, cells in samples.items():
        values = Counter(cell for cell in cells if cell not in dialect.missing)
        numbers = {value for value in values if NUMBER_LIKE.fullmatch(value)}
        mostly = 2 * sum(values[value] for value in numbers) >= values.total()
        if values and all(map(_DATE.fullmatch, values)):
            dates.add(name)
        elif name in as_text:
            continue
        elif len(numbers) == len(values) or (mostly and len(numbers) > _FEW_VALUES):
            numeric[name] = set(values)
        elif mostly:
            word = min(values.keys() - numbers)
            notices.append(f"Column {name!r} mixes numbers with {word!r}, so it was read as categories.")
        elif "NA" in cells and "NA" in dialect.missing:
            with_na.append(name)
    if with_na:
        notices.append(
            f"NA was read as missing in text columns such as {with_na[0]!r}; --option nullValue= keeps it."
        )
    decimal, grouped = _marks(numeric, dialect.delimiter, decimal)
    for name, seen in numeric.items():
        if stray := [value for value in seen if not re.match(number_pattern(decimal), value)]:
            raise not_a_number(name, min(stray))
    whole = frozenset(name for name, seen in numeric.items() if all(value.isdigit() for value in seen))
    leading = dialect.names[0]
    total = (
        not numeric
        or leading in as_text
        or sum(bool(re.match(_TOTAL, cell)) for cell in samples[leading]) > 1
    )
    return Typing(frozenset(numeric), whole, frozenset(dates), decimal, grouped, total, tuple(notices))


def typed(
    rows: pa.RecordBatch,
    dialect: Dialect,
    typing: Typing,
    names: Sequence[str],
    partitions: Mapping[str, str | None],
) -> pa.RecordBatch:
    """Typed columns from Spark's raw rows: `cells`, the text of a `ragged` row, and its `file`."""
    width = len(dialect.names)
    flat = pc.utf8_trim(pc.fill_null(rows["cells"].flatten(), ""), " \t\r\n\ufeff")
    filled = np.count_nonzero(np.asarray(pc.not_equal(flat, "")).reshape(-1, width), axis=1) > 0
    leading = flat.take(np.arange(rows.num_rows) * width)
    suspects = np.asarray(pc.is_in(leading, pa.array([key[0] for key in dialect.preamble], pa.string())))
    for at in np.flatnonzero(suspects & filled):
        cells = row_key(flat.slice(at * width, width).to_pylist())
        filled[at] = not any(cells == row_key(key[:width]) for key in dialect.preamble)
    if len(ragged := np.flatnonzero(filled & np.asarray(rows["ragged"].is_valid()))):
        line, path = (rows[name][ragged[0]].as_py() for name in ("ragged", "file"))
        raise InputError(
            f"A row of {path} does not have the header's {width} cells: {line[:80]!r}. Correct it; or, if "
            "quoted cells hold line breaks, add --option multiLine=true."
        )
    totals = filled & np.asarray(pc.match_substring_regex(leading, _TOTAL))
    if totals.any() and not typing.total_is_a_level:
        raise InputError(
            f"The row that starts with {leading[totals.argmax()].as_py()!r} looks like a sum of the others. "
            f"Remove it; or, if it is data, name {dialect.names[0]!r} in --categorical or --exclude."
        )
    first = np.flatnonzero(filled) * width
    flat, position = (
        without_missing(flat, dialect.missing),
        {name: at for at, name in enumerate(dialect.names)},
    )
    columns = []
    for name in names:
        cells = (
            flat.take(first + position[name])
            if name in position
            else pa.repeat(pa.scalar(partitions.get(name), pa.string()), len(first))
        )
        columns.append(
            parse_numbers(cells, name, typing.decimal, typing.grouped) if name in typing.numeric else cells
        )
    return pa.RecordBatch.from_arrays(columns, schema=typing.schema(names))


def _marks(numeric: Mapping[str, set[str]], delimiter: str, given: str | None) -> tuple[str, bool]:
    """The decimal mark, and whether the other mark groups digits."""
    if given not in (None, ".", ","):
        raise InputError(
            f"The decimal mark cannot be {given!r}. Use --option decimal=, or --option decimal=."
        )
    marked = [
        (name, value) for name, values in numeric.items() for value in values if "," in value or "." in value
    ]
    fits = {mark: re.compile(number_pattern(mark)).match for mark in ".,"}
    votes = Counter(
        mark
        for _, value in marked
        for mark, other in (".,", ",.")
        if fits[mark](value) and not fits[other](value)
    )
    if given or votes:
        return given or votes.most_common(1)[0][0], True
    doubtful = [
        (name, value) for name, value in marked if fits["."](value) and ("," in value or delimiter == ";")
    ]
    if doubtful:
        name, value = min(doubtful)
        raise InputError(
            f"Column {name!r} holds {value!r}, where the mark may be a decimal point or may group thousands. "
            "Settle it with --option decimal=, or --option decimal=."
        )
    return ".", False
