"""Whether a table is tidy, with a line for each cell; and which of its columns is what."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import types

from elemspark.plan.decision import Decision
from elemspark.profiling import thresholds
from elemspark.profiling.rules.time_columns import TIME_NAME
from elemspark.summaries.identifiers import are_addresses, is_identifier
from elemspark.summaries.temporal.survey import FEW_REPEATS
from elemspark.table.decode import numbers
from elemspark.table.layouts import UNNAMED
from elemspark.table.tidy import ATTRIBUTE, KEY, NAME, VALUE
from elemspark.table.types import is_number, is_text, plain
from elemspark.util.arrays import MIXING
from elemspark.util.names import IDENTIFIER_NAME

_VALUE_WORDS = re.compile(r"(?i)(.*[_ .])?(value|val|wert|valeur|valor)|reading|measurement")
_NAME_WORDS = re.compile(
    r"(?i)(variable|var|metric|indicator|series|measure|parameter|param|feature|attribute|item|question|sensor"
    r"|signal|channel|tag|gene|ticker|symbol|analyte|element|pollutant|kpi|name|key)s?"
    r"([_ .]?(name|code|id|type))?"
)
_BOUND_WORDS = re.compile(
    r"(?i)(.*[_ .])?(low|high|lower|upper|min|max|se|ci|err|error|flag|status|quality)([_ .].*)?"
)
REASON = "the table has a line for each cell"
_SAME_COUNT = 0.995  # of the distinct lines, that must stay distinct without a column that is no key
_FEW_COLUMNS = 5
_USUAL_LEVELS = 50  # the default of --max-levels


@dataclass(frozen=True)
class Candidates:
    """What a schema leaves possible: the column of values, and those that may hold the `names`."""

    schema: pa.Schema
    value: str
    names: Sequence[str]

    @classmethod
    def from_schema(cls, schema: pa.Schema, barred: Collection[str]) -> Candidates | None:
        """None for most tables, which have too many numbers. The `barred` columns have other roles."""
        if not 2 <= len(schema) <= thresholds.MOST_TIDY_COLUMNS or len(set(schema.names)) < len(schema):
            return None
        schema = pa.schema(f for f in schema if not types.is_nested(f.type))
        measures = [f for f in schema if is_number(f.type) and not _is_key_name(f.name)]
        names = [
            field.name
            for field in schema
            if (is_text(kind := plain(field.type)) and not _is_key_name(field.name))
            or (_NAME_WORDS.fullmatch(field.name) and (is_text(kind) or types.is_integer(kind)))
        ]
        hinted = list(filter(_NAME_WORDS.fullmatch, names))
        values = [field for field in measures if hinted and _VALUE_WORDS.fullmatch(field.name)]
        if not values and len(measures) <= 3:
            values = [field for field in measures if not types.is_integer(field.type)] or measures
        names = [
            name for name in hinted or names if name not in barred and name not in (f.name for f in values)
        ]
        return (
            cls(schema, values[0].name, names)
            if len(values) == 1 and names and values[0].name not in barred
            else None
        )

    @property
    def has_named_names(self) -> bool:
        return bool(_NAME_WORDS.fullmatch(self.names[0]))

    @property
    def has_named_value(self) -> bool:
        return bool(_VALUE_WORDS.fullmatch(self.value))


class Lines:
    """Some lines of a table that may be tidy."""

    def __init__(self, table: pa.Table, candidates: Candidates) -> None:
        self.table, self.candidates, self.n_lines = table, candidates, len(table)
        self.codes = {
            name: table[name].combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy() + 1
            for name in table.column_names
            if name != candidates.value
        }
        self.sizes = {name: len(np.unique(codes)) for name, codes in self.codes.items()}

    def decisions(self) -> list[Decision]:
        """No decision, unless the lines make rows that have several names' cells each."""
        candidates = self.candidates
        if not self._are_distinct(list(self.codes)):
            return []
        shares = {name: self._scale_share(name) for name in candidates.names if self._could_name(name)}
        if not shares:
            return []
        name = max(shares, key=lambda one: (round(shares[one], 6), "name" in one.lower()))
        if shares[name] < thresholds.TIDY_SCALE_SHARE:
            if len(shares) > 1 and not (candidates.has_named_names or candidates.has_named_value):
                return []
            name = min(shares, key=self.sizes.__getitem__)
        return self._with_names_in(name)

    def key_to_sample_by(self) -> str | None:
        """Of a table's first lines: None if they show it not to be tidy, and else the finest likely key."""
        candidates, is_named = (
            self.candidates,
            self.candidates.has_named_names or self.candidates.has_named_value,
        )
        is_sorted = any(
            np.count_nonzero(np.diff(self.codes[name])) < self.sizes[name] for name in candidates.names
        )
        if not self._are_distinct(list(self.codes)) or not (
            is_named or self.decisions() or (is_sorted and len(self.codes) < _FEW_COLUMNS)
        ):
            return None
        keys: list[str] = [name for name in self.codes if name not in candidates.names] or list(self.codes)
        return max(
            keys,
            key=lambda name: (
                self.sizes[name] > 1 and self._is_time(name),
                not UNNAMED.fullmatch(name),
                self.sizes[name],
            ),
        )

    def only_look_tidy(self) -> bool:
        """Whether the columns' names say that it is tidy, and each of its names has many lines."""
        candidates = self.candidates
        others = [
            name for name in self.codes if types.is_floating(self._kind(name)) and not _is_key_name(name)
        ]
        is_named = candidates.has_named_names and candidates.has_named_value and not others
        return is_named and 1 < self.sizes[candidates.names[0]] < self.n_lines / thresholds.LEAST_ROWS

    def _could_name(self, name: str) -> bool:
        """Variables' names are stored, so an identifier's values must not become them."""
        levels = self.table[name].unique().drop_null().cast(pa.string()).to_pylist()
        is_explicit = _NAME_WORDS.fullmatch(name) and name.lower() not in ("name", "key")
        is_personal = not is_explicit and is_identifier(
            name, np.bincount(self.codes[name])[1:], _USUAL_LEVELS
        )
        return len(levels) > 1 and not (is_personal or are_addresses(levels))

    def _with_names_in(self, name: str) -> list[Decision]:
        candidates, n_names = self.candidates, self.sizes[name]
        # Such columns as a unit say more of the name, and such as a line's own number are too fine for a key.
        others = [
            one
            for one in self.codes
            if one != name and not 1 < self.sizes[one] <= n_names == self._count([name, one])
        ]
        keys = [one for one in others if self.sizes[one] * thresholds.TIDY_CELLS_A_ROW <= self.n_lines]
        if not self._are_distinct([name, *keys]):
            return []
        needed = _SAME_COUNT * self._count([name, *keys])
        for one in sorted(
            keys, key=lambda key: (not types.is_floating(self._kind(key)), _is_key_name(key), self.sizes[key])
        ):
            rest = [key for key in keys if key != one]
            keys = rest if self._count([name, *rest]) >= needed else keys
        n_rows = self._count(keys)
        of_rows = [
            one
            for one in others
            if self._count([*keys, one]) == n_rows and self.table[one].null_count < self.n_lines
        ]
        of_lines = [
            one for one in others if one not in of_rows and self.sizes[one] > 1 and not UNNAMED.fullmatch(one)
        ]

        if candidates.has_named_names and candidates.has_named_value:
            is_tidy = all(
                not is_number(self._kind(one)) or _BOUND_WORDS.fullmatch(one) or _is_key_name(one)
                for one in of_lines
            )
            least_fill = thresholds.NAMED_TIDY_FILL
        else:
            is_tidy = (
                not of_lines
                and n_rows >= thresholds.LEAST_ROWS
                and (n_names > 2 or candidates.has_named_names)
            )
            least_fill = thresholds.TIDY_FILL
        if not (
            is_tidy
            and of_rows
            and self.n_lines >= n_rows * max(thresholds.TIDY_CELLS_A_ROW, least_fill * n_names)
        ):
            return []
        roles = {name: NAME, candidates.value: VALUE} | {one: self._role(one, one in keys) for one in of_rows}
        return [Decision(column, "tidy", role, REASON) for column, role in roles.items()]

    def _role(self, name: str, is_key: bool) -> str:
        """A few groups, or a measure of each row, may well act on the variables."""
        if self.sizes[name] == 1 or self._is_time(name):
            return KEY
        if is_number(self._kind(name)):
            return KEY if is_key else ATTRIBUTE
        return ATTRIBUTE if self.sizes[name] < thresholds.LEAST_ENTITIES else KEY

    def _kind(self, name: str) -> pa.DataType:
        return plain(self.candidates.schema.field(name).type)

    def _is_time(self, name: str) -> bool:
        return bool(types.is_temporal(self._kind(name)) or TIME_NAME.fullmatch(name))

    def _count(self, names: Sequence[str]) -> int:
        """The distinct combinations of these columns."""
        joint = np.zeros(self.n_lines, np.int64)
        for name in names:
            joint = joint * MIXING + self.codes[name]
        return len(np.unique(joint))

    def _are_distinct(self, names: Sequence[str]) -> bool:
        return self._count(names) >= (1 - FEW_REPEATS) * self.n_lines > 0

    def _scale_share(self, name: str) -> float:
        """How much of the variance of the values' orders of magnitude lies between this column's levels."""
        value = self.candidates.value
        sizes = np.abs(np.asarray(numbers(self.table[value].combine_chunks(), value), float))
        codes, logs = self.codes[name][seen := np.isfinite(sizes) & (sizes > 0)], np.log10(sizes[seen])
        if not len(logs):
            return 0
        means = (np.bincount(codes, logs) / np.maximum(np.bincount(codes), 1))[codes]
        return float(means.var() / logs.var()) if np.ptp(means) > 1 else 0


def _is_key_name(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name) or IDENTIFIER_NAME.fullmatch(name) or UNNAMED.fullmatch(name))
