"""The length of one step of a series, as users write it and as a run records it."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from elemspark.util.arrays import Floats, Ints
from elemspark.util.errors import InputError

# Dates and times are microseconds since 1970, which float64 holds exactly until the year 2255.
SECOND = 1e6
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
MONTH = 30.436875 * DAY  # the Gregorian mean
FIRST_YEAR, LAST_YEAR = 1700, 2100  # the numbers that may be taken for years
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONDAY = 4 * DAY  # the first of 1970

_UNITS = {
    "y": (12 * MONTH, "years?|yr"),
    "mo": (MONTH, "months?"),
    "w": (WEEK, "weeks?"),
    "d": (DAY, "days?"),
    "h": (HOUR, "hours?|hr"),
    "min": (MINUTE, "minutes?|mins|m"),
    "s": (SECOND, "seconds?|secs?"),
    "ms": (1e3, "milliseconds?"),
    "us": (1.0, "microseconds?"),
}
_WRITTEN = re.compile(r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)?\s*([A-Za-z]*)(?: without ([A-Za-z,]+))?\s*")
_ROUND = np.array(
    [count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
    + [count * MONTH for count in (1, 3, 6, 12)]
)


@dataclass(frozen=True)
class Step:
    """`length` is in microseconds if the times are `dated`, and otherwise in their own units.

    A daily series skips its `closed` weekdays, of which Monday is 0.
    """

    length: float
    dated: bool
    closed: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Step:
        count, word, closed = parts.groups() if (parts := _WRITTEN.fullmatch(text)) else ("0", "", "")
        known = {
            length for unit, (length, others) in _UNITS.items() if re.fullmatch(f"(?i){unit}|{others}", word)
        }
        length = float(count or bool(word)) * (min(known, default=0) if word else 1)
        days = closed.split(",") if closed else []
        # M is a month in some tools, and a minute in others.
        if not 0 < length < np.inf or word == "M" or not set(days) <= set(WEEKDAYS):
            raise InputError(
                f"{text!r} is not a duration; write 30s, 5min, 1h, 1d, 1w or 1mo, or a bare number where the "
                "times are numbers"
            )
        return cls(length, bool(word), tuple(map(WEEKDAYS.index, days)))

    @classmethod
    def near(cls, length: float, dated: bool, tolerance: float) -> Step:
        """The roundest step within this share of `length`, since clocks jitter and months differ."""
        usual = sorted(_ROUND.tolist(), key=lambda one: abs(one - length))[: int(dated)]
        unit = next((unit for unit in (DAY, MINUTE) if dated and length >= unit), 1.0)
        rounded = [float(f"{length / unit:.{digits}g}") * unit for digits in range(1, 13)]
        close = (one for one in [*usual, *rounded] if abs(one - length) <= tolerance * length)
        return cls(next(close, length), dated)

    def __str__(self) -> str:
        if not self.dated:
            return f"{self.length:.12g}"
        unit = next((unit for unit, (length, _) in _UNITS.items() if _divides(length, self.length)), "us")
        closed = " without " + ",".join(WEEKDAYS[day] for day in self.closed) if self.closed else ""
        return f"{self.length / _UNITS[unit][0]:.12g}{unit}{closed}"

    def in_words(self) -> str:
        """Spell out a dated step, such as "90 minutes"."""
        unit, spellings = next(
            (one for one in _UNITS.values() if _divides(one[0], self.length)), _UNITS["us"]
        )
        count = f"{self.length / unit:,.12g}"
        return f"{count} {spellings.partition('s?')[0]}{'' if count == '1' else 's'}"

    def floor(self, times: Floats) -> Floats:
        """The start of each time's step. Days and months are those of UTC, and weeks start on Monday."""
        if self.dated and _divides(MONTH, self.length):
            months = np.nan_to_num(times).astype("datetime64[us]").astype("datetime64[M]")
            months -= months.view(np.int64) % round(self.length / MONTH)
            return np.where(np.isnan(times), np.nan, months.astype("datetime64[us]").view(np.int64))
        origin = _MONDAY if self.dated and _divides(WEEK, self.length) else 0
        slack = 0 if self.dated else 1e-9  # 0.3 / 0.1 falls short of 3
        return np.asarray(np.floor((times - origin) / self.length + slack) * self.length + origin)

    def ticks(self, times: Floats) -> Floats:
        """The times counted in steps. A closed day takes no time."""
        if not self.closed:
            return times / self.length
        weeks, within = np.divmod((times - _MONDAY) / DAY, 7)
        opened = np.cumsum([0, *(day not in self.closed for day in range(7))])
        return np.asarray(weeks * opened[-1] + np.interp(within, np.arange(8), opened))


def weekdays(times: Floats) -> Ints:
    return np.asarray(np.floor((times - _MONDAY) / DAY).astype(np.int64) % 7)


def _divides(unit: float, length: float) -> bool:
    return length >= unit and abs(length / unit - round(length / unit)) < 1e-9
