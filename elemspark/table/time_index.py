"""The two keys that put rows in order: whose each row is, and when."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.step import SECOND, Step
from elemspark.table.time_parts import compact_times, first_counting, joined_times
from elemspark.table.time_text import not_a_time, parse_times
from elemspark.table.types import is_number, is_span, is_text, per_second, plain
from elemspark.util.arrays import MIXING, Floats, Ints
from elemspark.util.errors import AmbiguousDates, CountTooHigh, InputError
from elemspark.util.names import names_within

KEYS = pa.schema({"\x00entity": pa.int64(), "\x00time": pa.float64()})  # as sorted rows carry them
NOBODY = 0  # the entity of a row whose own is null, and of every row where there is no --entity

_EPOCH = (9e8, 4.1e9)  # numbers that are seconds since 1970: the years 1998 to 2099
_UNITS = (SECOND, 1e3, 1.0, 1e-3)

Seen = TypeVar("Seen")


@dataclass(frozen=True)
class TimeIndex:
    """Reads the columns of --time and --entity. With `every`, a time becomes the start of its step.

    Numbers that count from 1970 have the microseconds of their `unit`, and `compact` ones are like 20260302.
    `day_first` says how to read text such as 03/04/2026. A time in several columns has those as its `parts`,
    and `counting` says how a part that counts steps cuts up the day or the year.
    Where the keys are `stored`, the rows have them as the columns KEYS.
    Each level of a `segment` column makes series of its own. With a `period`, the entity is a time, and all
    the rows in one period are one entity.
    """

    time: str | None
    entity: str | None = None
    every: Step | None = None
    unit: float | None = None
    day_first: bool | None = None
    stored: bool = False
    segment: str | None = None
    period: Step | None = None
    compact: bool = False
    parts: tuple[str, ...] = ()
    counting: int = 0

    def within(self, names: Collection[str], step: Step | None = None) -> TimeIndex:
        """For a table with these columns, whose `step` may be known from other rows."""
        if len(parts := names_within(self.time, names)) < 2:
            return self
        counting = first_counting(parts, step) if step and not self.every else 0
        return replace(self, parts=tuple(parts), counting=counting)

    @property
    def time_columns(self) -> list[str]:
        return list(self.parts or filter(None, [self.time]))

    @property
    def names(self) -> list[str]:
        keys = (*self.time_columns, self.entity, self.segment)
        return KEYS.names if self.stored else [name for name in keys if name and name != ROW_ORDER]

    @property
    def needs_places(self) -> bool:
        return self.time in (None, ROW_ORDER)

    def is_dated(self, schema: pa.Schema) -> bool:
        if self.needs_places:
            return False
        return bool(self.unit or self.compact or self.parts) or not is_number(
            plain(schema.field(self.time).type)
        )

    def keys(self, rows: pa.RecordBatch, places: Ints | None) -> tuple[Ints, Floats]:
        """Each row's entity, as a hash; and its time, which is NaN where either is null.

        Without --time, a row's place in the table stands for its time.
        """
        if self.stored:
            entities, times = (rows[name].to_numpy(zero_copy_only=False) for name in KEYS.names)
            return entities, times
        times = np.asarray(places, np.float64) if self.needs_places else self.times_of(rows)
        entities = np.full(len(times), NOBODY)
        if self.entity is not None:
            entities = self._periods(rows, times, self.period) if self.period else hashes(rows[self.entity])
            times = np.where(entities == NOBODY, np.nan, times)
        if self.segment is not None:
            entities = (entities * MIXING + 2 * hashes(rows[self.segment])) | 1
        return entities, times

    def _periods(self, rows: pa.RecordBatch, places: Floats, period: Step) -> Ints:
        times = places if self.entity == ROW_ORDER else self.times_in(rows[self.entity])
        counts = np.round(np.nan_to_num(period.floor(times)) / period.length).astype(np.int64)
        return np.where(np.isnan(times), NOBODY, 2 * counts + 1)

    def times_of(self, rows: pa.RecordBatch) -> Floats:
        if not self.parts:
            return self.times_in(rows[self.time])
        return self._in_steps(
            joined_times({name: rows[name] for name in self.parts}, self.day_first, self.counting)
        )

    def times_in(self, array: pa.Array) -> Floats:
        array = array.dictionary_decode() if types.is_dictionary(array.type) else array
        if is_text(array.type):
            return self._in_steps(parse_times(array, self.time or "", self.day_first))
        unit = self.unit or 1.0
        if is_span(array.type):
            unit = 1e6 / per_second(array.type)
            array = array.view(pa.int64() if array.type.bit_width == 64 else pa.int32())
        elif not is_number(array.type):
            array = array.cast(pa.timestamp("us"), safe=False).view(pa.int64())
        times = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) * unit
        times[np.isinf(times)] = np.nan
        if self.compact:
            numbers, times = times, compact_times(times)
            if len(strays := numbers[np.isnan(times) > np.isnan(numbers)]):
                raise not_a_time(self.time or "", f"{strays[0]:.15g}")
        return self._in_steps(times)

    def _in_steps(self, times: Floats) -> Floats:
        return self.every.floor(times) if self.every else np.asarray(times)


def in_either_order(
    look: Callable[[TimeIndex], tuple[TimeIndex, Seen]], time_index: TimeIndex
) -> tuple[TimeIndex, Seen]:
    """Dates such as 03/04/2026 are read in the one order of day and month that suits them all."""
    try:
        return at_a_fine_count(look, time_index)
    except AmbiguousDates as error:
        outcomes, errors = [], []
        for day_first in (True, False):
            try:
                outcomes.append(at_a_fine_count(look, replace(time_index, day_first=day_first)))
            except InputError as failure:
                errors.append(failure)
        if len(outcomes) == 1:
            return outcomes[0]
        raise (errors[0] if errors else error) from None


def at_a_fine_count(look: Callable[[TimeIndex], Seen], time_index: TimeIndex) -> Seen:
    """Try ever shorter steps, until a day or a year has room for all that a column counts in it."""
    while True:
        try:
            return look(time_index)
        except CountTooHigh:
            time_index = replace(time_index, counting=time_index.counting + 1)


def as_dates(
    look: Callable[[TimeIndex], tuple[TimeIndex, Seen]], time_index: TimeIndex, first: float, last: float
) -> tuple[TimeIndex, Seen] | None:
    """Read numbers from `first` to `last` as dates, if they all are: as 20260302, or counted from 1970."""
    if last < 10 * first and np.isfinite(compact_times(np.array([first, last]))).all():
        with suppress(InputError):
            return look(replace(time_index, compact=True))
    return look(replace(time_index, unit=unit)) if (unit := epoch_unit(first)) else None


def times_as_given(times: Floats, dated: bool) -> pa.Array:
    """As times in UTC, or as numbers, which are whole if all are. NaN becomes null."""
    is_whole = dated or not np.nan_to_num(times % 1).any()
    numbers = pa.array(np.round(times) if dated else times, from_pandas=True)
    return (
        numbers.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC") if dated else pa.int64())
        if is_whole
        else numbers
    )


def epoch_unit(time: float) -> float | None:
    """The microseconds in the unit of a number that counts from 1970, if it seems to."""
    return next((unit for unit in _UNITS if _EPOCH[0] < time * unit / SECOND < _EPOCH[1]), None)


def hashes(array: pa.Array) -> Ints:
    """64 bits of each value's text, so that 7 and "7" are one entity whichever reader typed them."""
    from pandas.util import hash_array

    encoded = array if types.is_dictionary(array.type) else array.dictionary_encode()
    values = encoded.dictionary
    if types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    text = values if is_text(values.type) else values.cast(pa.string())
    keys = hash_array(
        text.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False), categorize=False
    ).view(np.int64)
    keys = np.append(np.where(np.asarray(values.is_valid()), keys | 1, NOBODY), NOBODY)
    return np.asarray(keys[encoded.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()])
