"""A first look at the keys and levels alone: whether the rows are in order, and how far apart they lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elemspark.plan.step import weekdays
from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.margins import (
    EVERY_ROW,
    MAX_DISTINCT,
    Indicator,
    Margins,
    margins_of_levels,
)
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, Ints

LONG_SPELL = 1024  # rows or steps. An entity's mean is taken over no more of them at once
FEW_REPEATS = 0.05  # the share of the rows up to which those with a repeated time are averaged
MOST_SPELLS = 2**21  # whose order is checked. A table with more is sorted
_MOST_LISTED = 2**15  # entities of a table that is not in order
_JUMP, _MOST_JUMPS = 1.5, 64  # other files may belong in a gap of so many usual steps, so many times a batch
_BINS_AN_OCTAVE = 16

SPELL = np.dtype([("entity", "i8"), ("first", "f8"), ("last", "f8"), ("n_rows", "i8"), ("after", "f8")])


@dataclass
class Intervals:
    """The times between an entity's rows, in bins of 4% that each have their count, least and greatest."""

    bins: dict[int, tuple[int, float, float]] = field(default_factory=dict)

    def add(self, lengths: Floats) -> None:
        lengths = np.sort(lengths[lengths > 0])
        bins = np.round(np.log2(lengths) * _BINS_AN_OCTAVE).astype(np.int64)
        ends = np.flatnonzero(np.diff(bins, append=np.iinfo(np.int64).max // 2)) + 1
        for first, end in zip([0, *ends.tolist()], ends.tolist(), strict=False):
            self._count(int(bins[first]), end - first, float(lengths[first]), float(lengths[end - 1]))

    def __len__(self) -> int:
        return sum(count for count, _, _ in self.bins.values())

    def merge(self, other: Intervals) -> None:
        for key, values in other.bins.items():
            self._count(key, *values)

    def _count(self, key: int, count: int, least: float, greatest: float) -> None:
        old = self.bins.get(key, (0, least, greatest))
        self.bins[key] = old[0] + count, min(old[1], least), max(old[2], greatest)


@dataclass
class Survey:
    """A spell is a stretch of one entity's rows, one after another in the table and in time.
    One that was cut off at a gap comes `after` the time of the row before it.

    spells      arrays of SPELL; None once the table is known not to be in order
    entities    all of them, while they are few; else None
    repeat      a time that one entity has twice, if any was met; else infinite
    n_repeats   rows whose entity has an earlier row at the same time
    n_unkeyed   rows with no time or no entity
    by_weekday  rows on each day of the week, if the times are dates
    """

    levels: Margins
    spells: list[np.ndarray] | None = field(default_factory=list)
    intervals: Intervals = field(default_factory=Intervals)
    entities: Ints | None = field(default_factory=lambda: np.zeros(0, np.int64))
    start: float = np.inf
    end: float = -np.inf
    repeat: float = np.inf
    n_repeats: int = 0
    n_unkeyed: int = 0
    by_weekday: Ints = field(default_factory=lambda: np.zeros(7, np.int64))

    @classmethod
    def empty(cls) -> Survey:
        return cls(_level_counts(Batch(0, (), []), np.zeros(0, bool)))

    @property
    def n_rows(self) -> int:
        return self.levels.n_rows

    @property
    def has_many_repeats(self) -> bool:
        """More than entries that were sent twice, or the hour that the clocks go back, would make."""
        return self.n_repeats > max(FEW_REPEATS * self.n_rows, 1)

    @property
    def joints(self) -> np.ndarray:
        """Of a finished survey: the spells of the entities that have several."""
        [spells] = self.spells or [np.zeros(0, SPELL)]
        same = spells["entity"][1:] == spells["entity"][:-1]
        return np.asarray(spells[np.append(same, False) | np.append(False, same)] if len(spells) else spells)

    @property
    def long_entities(self) -> Ints:
        """Of a finished survey: those with more than LONG_SPELL rows."""
        [spells] = self.spells or [np.zeros(0, SPELL)]
        entities, back = np.unique(spells["entity"], return_inverse=True)
        return np.asarray(entities[np.bincount(back, spells["n_rows"], len(entities)) > LONG_SPELL])


@dataclass(frozen=True)
class Surveying(Statistic[Survey, Survey]):
    """Where the rows were just sorted, only the spells that are long or may go on elsewhere are listed."""

    just_sorted: bool = False
    dated: bool = False

    def add(self, state: Survey | None, batch: Batch) -> Survey:
        assert batch.entities is not None and batch.times is not None
        keyed = ~np.isnan(batch.times)
        entities, times, levels = batch.entities[keyed], batch.times[keyed], _level_counts(batch, keyed)
        survey = state or Survey(levels)
        survey.levels = survey.levels.merge(levels) if state else levels
        survey.n_unkeyed += batch.n_rows - len(times)
        if len(times):
            survey.start, survey.end = min(survey.start, times.min()), max(survey.end, times.max())
            survey.by_weekday += np.bincount(weekdays(times), minlength=7) if self.dated else 0
            if survey.entities is not None:
                changes = np.append(True, entities[1:] != entities[:-1])
                survey.entities = _listed(survey.entities, entities[changes])
            if survey.spells is not None:
                self._add_spells(survey, survey.spells, entities, times)
        return survey

    def merge(self, first: Survey, second: Survey) -> Survey:
        first.levels = first.levels.merge(second.levels)
        both = None if first.spells is None or second.spells is None else first.spells + second.spells
        first.spells = both if both is None or self._has_room(both) else None
        first.intervals.merge(second.intervals)
        first.entities = _listed(first.entities, second.entities)
        first.start, first.end = min(first.start, second.start), max(first.end, second.end)
        first.repeat = min(first.repeat, second.repeat)
        first.n_repeats += second.n_repeats
        first.n_unkeyed += second.n_unkeyed
        first.by_weekday += second.by_weekday
        return first

    def finish(self, state: Survey) -> Survey:
        if state.spells is not None:
            spells, between = _in_order(np.concatenate([np.zeros(0, SPELL), *state.spells]))
            state.spells = None if (between < 0).any() else [_rejoined(spells)]
            state.intervals.add(between)
            repeats = spells["first"][1:][spells["entity"][1:] == spells["entity"][:-1]][between == 0]
            state.repeat, state.n_repeats = repeats.min(initial=state.repeat), state.n_repeats + len(repeats)
        return state

    def _add_spells(self, survey: Survey, known: list[np.ndarray], entities: Ints, times: Floats) -> None:
        before = known[-1][-1] if known else np.array([(0, np.inf, np.inf, 0, np.nan)], SPELL)[0]
        lengths = np.diff(times, prepend=before["last"])
        follows = (lengths >= 0) & (entities == np.append(before["entity"], entities[:-1]))
        after = np.where(follows, np.append(before["last"], times[:-1]), np.nan)
        if not self.just_sorted:
            follows[_jumps(np.where(follows, lengths, 0))] = False
        survey.intervals.add(lengths[follows])
        repeats = times[follows & (lengths == 0)]
        survey.repeat, survey.n_repeats = repeats.min(initial=survey.repeat), survey.n_repeats + len(repeats)
        first = np.flatnonzero(np.append(True, ~follows[1:]))
        spells, sizes = np.empty(len(first), SPELL), np.diff(first, append=len(times))
        spells["entity"], spells["first"] = entities[first], times[first]
        spells["last"], spells["n_rows"] = times[first + sizes - 1], sizes
        spells["after"] = after[first]
        if follows[0]:
            spells["after"][0] = before["after"]
            spells["first"][0], spells["n_rows"][0] = before["first"], before["n_rows"] + sizes[0]
            known[-1] = known[-1][:-1]
        if self.just_sorted:
            spells = spells[(sizes > LONG_SPELL) | (first == 0) | (first == first[-1])]
        known.append(spells)
        if not self._has_room(known) or (_in_order(spells)[1] < 0).any():
            survey.spells = None

    def _has_room(self, spells: Sequence[np.ndarray]) -> bool:
        return self.just_sorted or sum(map(len, spells)) <= MOST_SPELLS


def _jumps(lengths: Floats) -> Ints:
    """The longest of the unusually long intervals. Spark packs small files into a task in any order."""
    usual = np.median(lengths[lengths > 0]) if lengths.any() else np.inf
    long = np.flatnonzero(lengths > _JUMP * usual)
    return np.asarray(long[np.argsort(-lengths[long])[:_MOST_JUMPS]])


def _in_order(spells: np.ndarray) -> tuple[np.ndarray, Floats]:
    """Sorted; and the times between those of one entity, which are negative where they overlap."""
    spells = spells[np.lexsort([spells[key] for key in ("last", "first", "entity")])]
    same = spells["entity"][1:] == spells["entity"][:-1]
    return spells, (spells["first"][1:] - spells["last"][:-1])[same]


def _rejoined(spells: np.ndarray) -> np.ndarray:
    """Of sorted spells. Those that were cut at a gap in which nothing turned up are one again."""
    begins = np.ones(len(spells), bool)
    begins[1:] = (spells["entity"][1:] != spells["entity"][:-1]) | (
        spells["after"][1:] != spells["last"][:-1]
    )
    whole, first = spells[begins], np.flatnonzero(begins)
    if len(whole) < len(spells):
        whole["last"] = np.maximum.reduceat(spells["last"], first)
        whole["n_rows"] = np.add.reduceat(spells["n_rows"], first)
    return np.asarray(whole)


def _listed(first: Ints | None, second: Ints | None) -> Ints | None:
    if first is None or second is None:
        return None
    return both if len(both := np.union1d(first, second)) <= _MOST_LISTED else None


class CountingLevels(Statistic[Margins, Margins]):
    """The levels of the rows that have keys."""

    def add(self, state: Margins | None, batch: Batch) -> Margins:
        assert batch.times is not None
        levels = _level_counts(batch, ~np.isnan(batch.times))
        return state.merge(levels) if state else levels

    def merge(self, first: Margins, second: Margins) -> Margins:
        return first.merge(second)

    def finish(self, state: Margins) -> Margins:
        return state


def _level_counts(batch: Batch, keyed: Bools) -> Margins:
    weights = None if batch.weights is None else batch.weights[keyed]

    def sizes_by(codes: Ints) -> Floats:
        """(codes, 3) The rows, the squared weights and the weights."""
        n_rows = np.bincount(codes, minlength=1)
        if weights is None:
            return np.tile(n_rows[:, None], 3).astype(float)
        return np.column_stack([n_rows, np.bincount(codes, weights**2, 1), np.bincount(codes, weights, 1)])

    n_keyed = np.count_nonzero(keyed)
    sizes: dict[Indicator, Any] = {
        EVERY_ROW: [n_keyed] * 3 if weights is None else [n_keyed, weights @ weights, weights.sum()]
    }
    overflowed = set(batch.uncounted)
    for name, labels in zip(batch.categorical, batch.labels, strict=True):
        if (
            name in overflowed
            or np.count_nonzero((by_code := sizes_by(labels.codes[keyed]))[:, 0]) > MAX_DISTINCT
        ):
            overflowed.add(name)
        else:
            levels = [*labels.levels, None]
            sizes |= {(name, levels[code]): by_code[code] for code in np.flatnonzero(by_code[:, 0]).tolist()}
    return margins_of_levels(batch.categorical, sizes, weights is not None, overflowed)
