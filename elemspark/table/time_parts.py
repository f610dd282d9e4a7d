"""A time that is given in parts: in several columns, or as the digits of a number such as 20260302."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from elemspark.plan.step import DAY, FIRST_YEAR, HOUR, LAST_YEAR, MINUTE, MONTH, SECOND, WEEK, Step, weekdays
from elemspark.table.text import without_missing
from elemspark.table.time_text import MONTHS, full_years, not_a_time, parse_times
from elemspark.table.types import is_number, is_text, seconds
from elemspark.util.arrays import Floats
from elemspark.util.errors import CountTooHigh

DATE, COUNT = "date", "count"  # a date or a day's number; and which of a day's or a year's steps a row is
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_WORDS = {
    "day_of_year": "doy|yday|day_?of_?year|julian_?day",
    "year": "year|yr|yy|yyyy",
    "quarter": "quarter|qtr",
    "month": "month|mnth|mon|mo|(?-i:MM)",
    "week": "week|wk",
    "day": "day|dy|dd|dom",
    "hour": "hour|hr|hh",
    "minute": "minute|min|mn|(?-i:mm)",
    "second": "second|sec",
    DATE: "date|datum|dteday",
    COUNT: "time|clock|beep|prompt|period|slot",
}
_NAMES = {
    role: re.compile(rf"(?i)(.*[\W_])?({words})s?([\W_].*|no|nr|num|number|var)?")
    for role, words in _WORDS.items()
}
_LENGTHS = {"hour": HOUR, "minute": MINUTE, "second": SECOND}
_MOST = {"hour": 24, "minute": 59, "second": 60, "week": 53, "day_of_year": 366}

# The ways in which a count may cut up a year or a day, each with its step. The first that holds it is taken.
_OF_YEAR = {"quarter": 3 * MONTH, "month": MONTH, "week": WEEK, "day_of_year": DAY}
_OF_DAY = {"24": HOUR, "48": HOUR / 2, "96": HOUR / 4, "144": HOUR / 6, "288": HOUR / 12}
_OF_DAY |= {"HHMM": MINUTE, "1440": MINUTE, "HHMMSS": SECOND, "86400": SECOND}


def role_of(name: str) -> str | None:
    """Which part of a time a column's name suggests."""
    return next((role for role, pattern in _NAMES.items() if pattern.fullmatch(name)), None)


def roles_of(names: Sequence[str]) -> dict[str, str]:
    """In the order of size. A column whose name tells nothing is the part after the one before it."""
    named = {name: role_of(name) for name in names}
    first = min(names, key=lambda name: (named[name] != "year", named[name] not in ("month", "day", DATE)))
    is_calendar = named[first] in ("year", "month") or (len(names) > 2 and not named[first])
    roles, last = {first: (named[first] or "year") if is_calendar else DATE}, named[first] or "year"
    last = last if is_calendar else "day"
    for name in (name for name in names if name != first):
        role = named[name] if named[name] != DATE else "day"
        if role is None and name == names[-1] and last in ("year", "day"):
            role = COUNT
        later = [one for one in _CALENDAR[_CALENDAR.index(last) + 1 :] if one not in named.values()]
        roles[name] = role if role and role not in roles.values() else next(iter(later), COUNT)
        last = roles[name] if roles[name] in _CALENDAR else "day"
    return roles


def first_counting(names: Sequence[str], step: Step) -> int:
    """The position of the first way to count that is fine enough for a series with this step."""
    lengths = _countings(roles_of(names)).values()
    return next((i for i, length in enumerate(lengths) if length < 1.2 * step.length), 0)


def joined_times(columns: Mapping[str, pa.Array], day_first: bool | None, counting: int) -> Floats:
    """Microseconds since 1970, with NaN where a part is missing. A day's number counts from then too.

    Raises CountTooHigh where a finer `counting` may hold the rows.
    """
    roles, name = roles_of(list(columns)), ",".join(columns)
    parts, added = dict[str, Floats](), 0.0 * np.zeros(len(next(iter(columns.values()))))
    for i, (column, role) in enumerate(roles.items()):
        array = columns[column]
        array = array.dictionary_decode() if types.is_dictionary(array.type) else array
        array, role = (
            _named_steps(without_missing(array.cast(pa.string())), role)
            if is_text(array.type)
            else (array, role)
        )
        if is_number(array.type) or types.is_null(array.type):
            parts[role] = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            continue
        if is_text(array.type):
            times = parse_times(array, column, day_first, are_clocks=i > 0)
        else:
            times = np.round(seconds(array).to_numpy(zero_copy_only=False) * SECOND)
        # A spreadsheet gives a time of day some date of its own.
        added += np.where(np.abs(times) < 2 * DAY, times, times % DAY) if i else times
    if COUNT in parts:
        ways = list(_countings(roles))
        way, count = ways[min(counting, len(ways) - 1)], parts.pop(COUNT)
        counted = {way: count} if way in _OF_YEAR else _of_day(count, way)
        if not np.array_equal(np.isnan(_from_parts(counted)), np.isnan(count)):
            raise (
                CountTooHigh(name) if counting + 1 < len(ways) else not_a_time(name, f"{np.nanmax(count):g}")
            )
        parts |= counted
    times = _from_parts(parts) if parts else 0 * added
    if len(odd := np.flatnonzero(np.isnan(times) & ~np.isnan(sum(parts.values(), 0 * added)))):
        raise not_a_time(name, " ".join(f"{values[odd[0]]:.15g}" for values in parts.values()))
    return np.asarray(times + added)


def compact_times(numbers: Floats) -> Floats:
    """Read 202603, 20260302, and so on down to the second. Any other number gives NaN."""
    times = np.full(len(numbers), np.nan)
    for n_pairs in range(1, len(_CALENDAR)):
        years = numbers // 100**n_pairs
        if (rows := (years >= FIRST_YEAR) & (years <= LAST_YEAR) & (numbers % 1 == 0)).any():
            pairs = [numbers[rows] // 100**k % 100 for k in reversed(range(n_pairs))]
            times[rows] = _from_parts(dict(zip(_CALENDAR, [years[rows], *pairs], strict=False)))
    return times


def _countings(roles: Mapping[str, str]) -> Mapping[str, float]:
    return _OF_YEAR if {*roles.values()} == {"year", COUNT} else _OF_DAY


def _named_steps(text: pa.Array, role: str) -> tuple[pa.Array, str]:
    """Text that is digits, months' names, M01 or Q1 becomes numbers, and may settle its own role."""
    months = pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(text, 0, 3)), pa.array(MONTHS))
    if role != DATE and months.null_count == text.null_count < len(text):
        return pc.add(months, 1), "month"
    for letter, own_role in (("", role), ("M", "month"), ("Q", "quarter"), ("W", "week")):
        if pc.all(pc.match_substring_regex(text, rf"^{letter}\d+$"), min_count=0).as_py():
            return pc.utf8_slice_codeunits(text, len(letter)).cast(pa.float64()), own_role
    return text, role


def _of_day(count: Floats, way: str) -> dict[str, Floats]:
    if way.isdecimal():
        return {"hour": count * 24 / int(way)}
    clock = count * 100 if way == "HHMM" else count
    return {"hour": clock // 10**4, "minute": clock // 100 % 100, "second": clock % 100}


def _from_parts(parts: Mapping[str, Floats]) -> Floats:
    """NaN where a part is missing or out of its range."""
    ones = np.ones(len(next(iter(parts.values()))))
    is_valid = np.isfinite(sum(parts.values(), ones))
    parts = {role: np.where(is_valid, values, 1) for role, values in parts.items()}
    if DATE in parts:
        times = np.where(parts[DATE] < 10**7, parts[DATE] * DAY, compact_times(parts[DATE]))
    elif parts.keys() - _LENGTHS.keys():
        years = full_years(parts.get("year", 2000 * ones))
        months = parts["month"] if "month" in parts else 3 * parts.get("quarter", ones) - 2
        is_valid &= (months >= 1) & (months <= 12) & (years < 10**4)
        start, end = (_month_starts((years - 1970) * 12 + months - later) for later in (1, 0))
        days = parts.get("day", parts.get("day_of_year", ones))
        times = start + (days - 1) * DAY
        is_valid &= (days >= 1) & ((times < end) | ("month" not in parts))
        if "week" in parts:  # as ISO counts them, from the one that has 4 January
            times += (parts["week"] - 1) * WEEK + (3 - weekdays(start + 3 * DAY)) * DAY
    else:
        times = 0 * ones
    for role in parts.keys() & _MOST.keys():
        is_valid &= (parts[role] >= 0) & (parts[role] <= _MOST[role])
        times = times + np.round(parts[role] * _LENGTHS.get(role, 0))
    return np.where(is_valid, times, np.nan)


def _month_starts(months: Floats) -> Floats:
    whole = np.clip(months, -(10**5), 10**5).astype(np.int64).astype("datetime64[M]")
    return whole.astype("datetime64[us]").view(np.int64).astype(float)
