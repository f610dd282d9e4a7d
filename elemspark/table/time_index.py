"""The two keys that put rows in order: whose each row is, and when."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.step import SECOND, Step
from elemspark.table.text import without_missing
from elemspark.table.types import is_number, is_span, is_text, per_second, plain
from elemspark.util.arrays import Floats, Ints
from elemspark.util.errors import AmbiguousDates, InputError

KEYS = pa.schema({"\x00entity": pa.int64(), "\x00time": pa.float64()})  # as sorted rows carry them
NOBODY = 0  # the entity of a row whose own is null, and of every row where there is no --entity

_MIXING = 0x2545F4914F6CDD1D  # odd, so that no two entities get one product
_EPOCH = (9e8, 4.1e9)  # numbers that are seconds since 1970: the years 1998 to 2099
_UNITS = (SECOND, 1e3, 1.0, 1e-3)
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(\D|$)"
_DOTTED = r"^\d\d?\.\d\d?\.\d\d"  # always with the day first


@dataclass(frozen=True)
class TimeIndex:
    """Reads the columns of --time and --entity. With `every`, a time becomes the start of its step.

    Numbers that count from 1970 have the microseconds of their `unit`. `day_first` says how to read text
    such as 03/04/2026. Where the keys are `stored`, the rows have them as the columns KEYS.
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

    @property
    def names(self) -> list[str]:
        keys = (self.time, self.entity, self.segment)
        return KEYS.names if self.stored else [name for name in keys if name and name != ROW_ORDER]

    @property
    def needs_places(self) -> bool:
        return self.time in (None, ROW_ORDER)

    def is_dated(self, schema: pa.Schema) -> bool:
        return not self.needs_places and bool(self.unit or not is_number(plain(schema.field(self.time).type)))

    def keys(self, rows: pa.RecordBatch, places: Ints | None) -> tuple[Ints, Floats]:
        """Each row's entity, as a hash; and its time, which is NaN where either is null.

        Without --time, a row's place in the table stands for its time.
        """
        if self.stored:
            entities, times = (rows[name].to_numpy(zero_copy_only=False) for name in KEYS.names)
            return entities, times
        times = np.asarray(places, np.float64) if self.needs_places else self.times_in(rows[self.time])
        entities = np.full(len(times), NOBODY)
        if self.entity is not None:
            entities = self._periods(rows, times, self.period) if self.period else hashes(rows[self.entity])
            times = np.where(entities == NOBODY, np.nan, times)
        if self.segment is not None:
            entities = (entities * _MIXING + 2 * hashes(rows[self.segment])) | 1
        return entities, times

    def _periods(self, rows: pa.RecordBatch, places: Floats, period: Step) -> Ints:
        times = places if self.entity == ROW_ORDER else self.times_in(rows[self.entity])
        counts = np.round(np.nan_to_num(period.floor(times)) / period.length).astype(np.int64)
        return np.where(np.isnan(times), NOBODY, 2 * counts + 1)

    def times_in(self, array: pa.Array) -> Floats:
        array = array.dictionary_decode() if types.is_dictionary(array.type) else array
        if is_text(array.type):
            array = self._parsed(without_missing(array.cast(pa.string())))
        unit = self.unit or 1.0
        if is_span(array.type):
            unit = 1e6 / per_second(array.type)
            array = array.view(pa.int64() if array.type.bit_width == 64 else pa.int32())
        elif not is_number(array.type):
            array = array.cast(pa.timestamp("us"), safe=False).view(pa.int64())
        times = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) * unit
        times[np.isinf(times)] = np.nan
        return self.every.floor(times) if self.every else np.asarray(times)

    def _parsed(self, text: pa.Array) -> pa.Array:
        """A time that names no zone is in UTC."""
        for zone in (None, "UTC"):  # pyarrow takes ISO times at a hundred times the speed of pandas
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.timestamp("us", zone))
        import pandas

        distinct = text.dictionary_encode()
        written = self._with_year_first(distinct.dictionary)
        times = pandas.to_datetime(written.to_pandas(), format="mixed", utc=True, errors="coerce")
        if len(strays := distinct.dictionary.filter(pa.array(times.isna()))):
            raise InputError(
                f"Column {self.time!r} is the --time, but holds {strays[0].as_py()[:60]!r}, which is not a "
                "date or a time. Correct that cell, or leave its row out with --where."
            )
        return pa.array(times).take(distinct.indices)

    def _with_year_first(self, text: pa.Array) -> pa.Array:
        year_last, dotted = (pc.match_substring_regex(text, form) for form in (_YEAR_LAST, _DOTTED))
        if self.day_first is None and len(doubtful := text.filter(pc.and_not(year_last, dotted))):
            raise AmbiguousDates(
                f"Column {self.time!r} holds dates such as {doubtful[0].as_py()[:60]!r}, and none shows "
                "whether the day or the month comes first. Write them as 2026-01-31."
            )
        forms = [pc.replace_substring_regex(text, _YEAR_LAST, new) for new in (r"\3-\2-\1\4", r"\3-\1-\2\4")]
        turned = forms[0] if self.day_first else pc.if_else(dotted, *forms)
        for century, years in (("19", "[7-9]"), ("20", "[0-6]")):
            turned = pc.replace_substring_regex(turned, rf"^({years}\d)-", rf"{century}\1-")
        return pc.if_else(year_last, turned, text)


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
