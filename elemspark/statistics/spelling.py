"""One column or one level, spelled in several ways."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from elemspark.statistics.margins import Margins
from elemspark.statistics.pairs import Statistics

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(\.\d+)?(Z|[-+]\d\d:?\d\d)?)?", re.ASCII)


def first_spellings(tables: Iterable[Sequence[str]]) -> dict[str, str]:
    """For each column name that differs from an earlier one in letter case alone, that earlier name.

    Where one table has both spellings they are two columns, and stay so in all the tables.
    """
    first: dict[str, str] = {}
    spelled, distinct = dict[str, str](), set[str]()
    for names in tables:
        distinct |= {folded for folded, count in Counter(map(str.lower, names)).items() if count > 1}
        spelled |= {name: first.setdefault(name.lower(), name) for name in names}
    return {name: usual for name, usual in spelled.items() if name != usual and name.lower() not in distinct}


def meaning(level: str) -> object:
    """What a level stands for, so that true, True, 1 and 1.0 are one thing, as are a time's forms."""
    if level.lower() in ("true", "false"):
        return str(int(level.lower() == "true"))
    return _instant(level) or re.sub(r"^(-?\d+)\.0+$", r"\1", level)


def spelled_like(statistics: Statistics, known: Margins) -> Statistics:
    """A whole table with its names, and its levels that are times, spelled as in `known`."""
    margins = margins_like(statistics.margins, known)
    return replace(statistics, left=margins, right=margins)


def margins_like(own: Margins, known: Margins) -> Margins:
    names = first_spellings([known.numeric + known.categorical, own.numeric + own.categorical])
    indicators = [(names.get(name, name) if name else name, level) for name, level in own.indicators]
    present = set(indicators)
    times = {
        (key[0], time): key for key in known.indicators if key not in present and (time := _instant(key[1]))
    }
    for at, (name, level) in enumerate(indicators if times else ()):
        if (name, level) not in known.position and (time := _instant(level)):
            indicators[at] = times.pop((name, time), (name, level))
    return replace(
        own,
        numeric=tuple(names.get(name, name) for name in own.numeric),
        categorical=tuple(names.get(name, name) for name in own.categorical),
        indicators=tuple(indicators),
        overflowed=frozenset(names.get(name, name) for name in own.overflowed),
    )


def _instant(level: str | None) -> datetime | None:
    if not (parts := _TIME.fullmatch(level or "")):
        return None
    day, clock, fraction, zone = parts.groups()
    try:
        text = f"{day} {clock or '00:00:00'}{(fraction or '.0')[:7]}{zone or 'Z'}"
        return datetime.strptime(text, "%Y-%m-%d %H:%M:%S.%f%z")
    except ValueError:
        return None
