"""One column or one level, spelled in several ways."""

from __future__ import annotations

from dataclasses import replace

from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.util.names import first_spellings, instant_in


def spelled_like(statistics: Statistics, known: Margins) -> Statistics:
    """A whole table with its names, and its levels that are times, spelled as in `known`."""
    margins = margins_like(statistics.margins, known)
    return replace(statistics, left=margins, right=margins)


def margins_like(margins: Margins, known: Margins) -> Margins:
    names = first_spellings([known.numeric + known.categorical, margins.numeric + margins.categorical])
    indicators = [(names.get(name, name) if name else name, level) for name, level in margins.indicators]
    present = set(indicators)
    times = {
        (key[0], time): key for key in known.indicators if key not in present and (time := instant_in(key[1]))
    }
    for i, (name, level) in enumerate(indicators if times else ()):
        if (name, level) not in known.position and (time := instant_in(level)):
            indicators[i] = times.pop((name, time), (name, level))
    return replace(
        margins,
        numeric=tuple(names.get(name, name) for name in margins.numeric),
        categorical=tuple(names.get(name, name) for name in margins.categorical),
        indicators=tuple(indicators),
        overflowed=frozenset(names.get(name, name) for name in margins.overflowed),
    )
