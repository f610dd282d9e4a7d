"""The two keys that put rows in order: whose each row is, and when."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from elemspark.plan.step import Step
from elemspark.table.text import without_missing
from elemspark.table.types import is_number, is_span, is_text, per_second
from elemspark.util.arrays import Floats, Ints
from elemspark.util.errors import AmbiguousDates, InputError

KEYS = pa.schema({"\x00entity": pa.int64(), "\x00time": pa.float64()})  # as sorted rows carry them
NOBODY = 0  # the entity of a row whose own is null, and of every row where there is no --entity

_MIXING = 0x2545F4914F6CDD1D  # odd, so that no two entities get one product
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(\D|$)"
_DOTTED = r"^\d\d?\.\d\d?\.\d\d"  # always with the day first


@dataclass(frozen=True)
class TimeIndex:
    """Reads the columns of --time and --entity. With `every`, a time becomes the start of its step.

    Numbers that count from 1970 have the microseconds of their `unit`. `day_first` says how to read text
    such as 03/04/2026. Where the keys are `stored`, the rows have them as the columns KEYS.
    Each level of a `segment` column makes series of its own.
    """

    time: str | None
    entity: str | None = None
    every: Step | None = None
    unit: float | None = None
    day_first: bool | None = None
    stored: bool = False
    segment: str | None = None

    @property
    def names(self) -> list[str]:
        return (
            KEYS.names if self.stored else [name for name in (self.time, self.entity, self.segment) if name]
        )

    def keys(self, rows: pa.RecordBatch, places: Ints | None) -> tuple[Ints, Floats]:
        """Each row's entity, as a hash; and its time, which is NaN where either is null.

        Without --time, a row's place in the table stands for its time.
        """
        if self.stored:
            entities, times = (rows[name].to_numpy(zero_copy_only=False) for name in KEYS.names)
            return entities, times
        times = self._times(rows[self.time]) if self.time else np.asarray(places, np.float64)
        entities = np.full(len(times), NOBODY)
        if self.entity is not None:
            entities = _hashes(rows[self.entity])
            times = np.where(entities == NOBODY, np.nan, times)
        if self.segment is not None:
            entities = (entities * _MIXING + 2 * _hashes(rows[self.segment])) | 1
        return entities, times

    def _times(self, array: pa.Array) -> Floats:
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


def _hashes(array: pa.Array) -> Ints:
    """64 bits of each value's text, so that 7 and "7" are one entity whichever reader typed them."""
    from pandas.util import hash_array

    encoded = array if types.is_dictionary(array.type) else array.dictionary_encode()
    values = encoded.dictionary
    if types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    text = values if is_text(values.type) else values.cast(pa.string())
    hashes = hash_array(
        text.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False), categorize=False
    ).view(np.int64)
    hashes = np.append(np.where(np.asarray(values.is_valid()), hashes | 1, NOBODY), NOBODY)
    return np.asarray(hashes[encoded.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()])
