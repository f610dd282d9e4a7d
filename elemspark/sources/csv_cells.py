"""The meaning of CSV cells: which columns are numbers, how those are written, and which rows are data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.sources.csv_dialect import NUMBER_LIKE, Dialect, row_key
from elemspark.table.drift import conformed
from elemspark.table.text import FEW_VALUES, not_a_number, number_pattern, parse_numbers
from elemspark.util.arrays import Bools
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice, notice_on
from elemspark.util.redaction import glimpse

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
    notices: tuple[Notice, ...]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema({name: pa.float64() if name in self.numeric else pa.string() for name in names})

    def values(self, name: str, cells: pa.Array) -> pa.Array:
        return parse_numbers(cells, name, self.decimal, self.grouped) if name in self.numeric else cells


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
        elif len(numbers) == len(values) or (mostly and len(numbers) > FEW_VALUES):
            numeric[name] = set(values)
        elif mostly:
            word = min(values.keys() - numbers)
            notices.append(Notice("numbers_and_words", [name], {"word": word}))
        elif "NA" in cells and "NA" in dialect.missing:
            with_na.append(name)
    notices += notice_on("na_as_missing", with_na[:1])
    decimal, grouped = _marks(numeric, dialect.quoting.delimiter, decimal)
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


@dataclass(frozen=True)
class Cells:
    """Rows of one file as trimmed text, in one array that holds each column in turn."""

    flat: pa.Array
    dialect: Dialect

    @classmethod
    def from_columns(cls, columns: pa.Array, dialect: Dialect) -> Cells:
        return cls(pc.utf8_trim_whitespace(columns), dialect)

    @property
    def n_rows(self) -> int:
        return len(self.flat) // len(self.dialect.names)

    @cached_property
    def leading(self) -> pa.Array:
        return pc.utf8_ltrim(self.flat.slice(0, self.n_rows), "\ufeff")

    @cached_property
    def is_data(self) -> Bools:
        """For each row: it is not empty, nor a title or a header, which recur where files were joined."""
        n, width, preamble = self.n_rows, len(self.dialect.names), self.dialect.preamble
        filled = np.asarray(np.asarray(pc.binary_length(self.flat)).reshape(width, n).any(axis=0))
        suspects = np.asarray(pc.is_in(self.leading, pa.array([key[0] for key in preamble], pa.string())))
        keys = {row_key(key[:width]) for key in preamble}
        at = np.flatnonzero(suspects & filled)
        rest = self.flat.take((at[:, None] + n * np.arange(1, width)).ravel()).to_numpy(zero_copy_only=False)
        for row, first, others in zip(
            at, self.leading.take(at).to_pylist(), rest.reshape(len(at), width - 1), strict=True
        ):
            filled[row] = row_key([first, *others]) not in keys
        return filled

    def typed(
        self, typing: Typing, names: Sequence[str], partitions: Mapping[str, pa.Scalar]
    ) -> pa.RecordBatch:
        """The data rows in these columns."""
        totals = self.is_data & np.asarray(pc.match_substring_regex(self.leading, _TOTAL))
        if totals.any() and not typing.total_is_a_level:
            raise InputError(
                f"The row that starts with {self.leading[totals.argmax()].as_py()!r} looks like a sum of "
                f"the others. Remove it; or, if it is data, name {self.dialect.names[0]!r} in --categorical "
                "or --exclude."
            )
        flat = pc.if_else(pc.is_in(self.flat, pa.array(self.dialect.missing)), None, self.flat)
        n_data, wanted = int(self.is_data.sum()), set(names)
        if n_data < self.n_rows:
            flat = flat.filter(pa.array(np.tile(self.is_data, len(self.dialect.names))))
        columns = {
            name: typing.values(name, flat.slice(i * n_data, n_data))
            for i, name in enumerate(self.dialect.names)
            if name in wanted
        }
        return conformed({**partitions, **columns}, n_data, typing.schema(names))


def ragged_row(path: str, line: str, dialect: Dialect) -> InputError:
    return InputError(
        f"A row of {path} does not have the header's {len(dialect.names)} cells: {glimpse(line)}. "
        "Correct it; or add --option multiLine=true if quoted cells hold line breaks, "
        'or escape=\\ if they hold \\".'
    )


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
