"""The columns that could be a table's time, alone or together."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from elemspark.plan.step import DAY, FIRST_YEAR, LAST_YEAR
from elemspark.profiling import thresholds
from elemspark.profiling.preview import Preview, Times
from elemspark.table.time_parts import COUNT, DATE, role_of
from elemspark.table.time_text import CLOCK, DOTTED_CLOCK
from elemspark.table.types import is_span, plain
from elemspark.util.names import joined_names

_WORDS = (
    "t|ts|dt|time|timestamp|datetime|date|year|yr|quarter|month|week|day|hour|minute|second|sec|step|tick"
)
TIME_NAME = re.compile(
    rf"(?i:(.*[_ .])?({_WORDS}|period|epoch|cycle|frame|wave)s?([_ .(].*)?)|.*[a-z](Time|Date|Year)"
)
_OF_YEAR = (("month", "day"), ("day_of_year",), ("month",), ("quarter",), ("week",), (COUNT,))
_OF_DAY = ("hour", "minute", "second")
_MOST_DATES = 2  # that are tried with a time of day


def time_columns(preview: Preview) -> Iterator[tuple[str, Times]]:
    """Dates and epochs; and numbers that are years, or are named as times are."""
    whole = set(preview.whole_numbered)
    for name in filter(preview.is_free, preview.types):
        is_named = bool(TIME_NAME.fullmatch(name))
        if name == preview.plan.entity or not (
            is_named or name in whole or name in preview.spare or name in preview.labels
        ):
            continue
        if (times := preview.times(name)) is None or not len(seen := times.values[np.isfinite(times.values)]):
            continue
        are_years = name in whole and seen.min() >= FIRST_YEAR and seen.max() <= LAST_YEAR
        if (times.dated or is_named or are_years) and _has_most(times, preview):
            yield name, times


def possible_times(preview: Preview) -> list[tuple[str, Times]]:
    """The likeliest first: a column of dates, then several columns, and then plain numbers."""
    alone = list(time_columns(preview))
    days = [name for name, times in alone if times.dated and not np.nansum(times.values % DAY)]
    together = [
        (name, times)
        for parts in _groups(preview, days[:_MOST_DATES])
        if preview.groups(parts[0]).max()
        < thresholds.KEPT_ROWS_SHARE * len(preview)  # else it needs no other
        and (times := preview.times(name := joined_names(parts)))
        and _has_most(times, preview)
    ]
    return [*(one for one in alone if one[1].dated), *together, *(one for one in alone if not one[1].dated)]


def _has_most(times: Times, preview: Preview) -> bool:
    return bool(np.isfinite(times.values).sum() >= thresholds.KEPT_ROWS_SHARE * len(preview))


def _groups(preview: Preview, days: list[str]) -> Iterator[list[str]]:
    """Of columns that name a day, or a part of a year; with any that tell the time of day."""
    named: dict[str, str] = {}
    free = [name for name in preview.types if preview.is_free(name) and name != preview.plan.entity]
    for name in sorted(set(free) - set(days), key=lambda name: (len(name), name)):
        if role := COUNT if _is_clock(preview, name) else role_of(name):
            named.setdefault(role, name)
    clock = [
        named[role] for role in _OF_DAY[: next((i for i, one in enumerate(_OF_DAY) if one not in named), 3)]
    ]
    clocks = [clock[:count] for count in range(len(clock), 0, -1)]
    clocks += [[named[COUNT]]] if COUNT in named else []
    starts = [[name] for name in days]
    of_year = next((roles for roles in _OF_YEAR if named.keys() >= {"year", *roles}), None)
    if of_year:
        yield (calendar := [named[role] for role in ("year", *of_year)])
        starts += [calendar] if of_year[-1].startswith("day") else []
    elif not days:
        starts += [[named[role]] for role in ("day", DATE) if role in named]
    yield from ([*start, *rest] for start in starts for rest in clocks)


def _is_clock(preview: Preview, name: str) -> bool:
    if name in preview.labels:
        levels = preview.labels[name].levels[:100]
        return bool(levels) and all(re.match(f"{CLOCK}|{DOTTED_CLOCK}", level) for level in levels)
    return is_span(plain(preview.types[name]))
