"""A preview's rows in the order of a time, within each entity."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elemspark.profiling.columnwise import correlations, standardised, within_groups
from elemspark.profiling.preview import Preview, Times
from elemspark.summaries.temporal.frequency import NEAR, REACH
from elemspark.util.arrays import Bools, Floats, Ints

_CLOSEST_SHARE, _LEAST_CLOSEST = 0.1, 100  # of the pairs, which stand for neighbours in a shuffled table
_SORTED_SHARE = 0.95  # of a column's steps, that go one way in a table that is sorted by it


@dataclass(frozen=True, eq=False)
class Series:
    """`order` lists the rows that have both keys, and `times` and `entities` are in that order.

    `scattered` rows are a few of a shuffled table, so most of their neighbours are absent.
    """

    order: Ints
    times: Floats
    entities: Ints
    dated: bool
    scattered: bool

    @classmethod
    def from_keys(cls, preview: Preview, times: Times, entities: Ints | None = None) -> Series:
        entities = np.zeros(len(preview), np.int64) if entities is None else entities
        rows = np.flatnonzero(~np.isnan(times.values) & (entities >= 0))
        order = rows[np.lexsort([times.values[rows], entities[rows]])]
        moves = np.diff(times.values[rows])
        scattered = not preview.is_whole and 4 * min((moves < 0).sum(), (moves > 0).sum()) > len(moves)
        return cls(order, times.values[order], entities[order], times.dated, scattered)

    @classmethod
    def from_plan(cls, preview: Preview) -> Series | None:
        """None where the plan has no time, or one that cannot be read yet."""
        time = preview.plan.time
        times = preview.times(time) if time else None
        return cls.from_keys(preview, times, entities_of(preview)) if times else None

    @cached_property
    def intervals(self) -> Floats:
        """(rows,) The time since the entity's row before, or NaN."""
        same = np.diff(self.entities, prepend=-1) == 0
        return np.where(same, np.diff(self.times, prepend=np.nan), np.nan)

    @cached_property
    def lengths(self) -> Floats:
        """The intervals above 0, from the shortest."""
        return np.sort(self.intervals[self.intervals > 0])

    @property
    def repeated_share(self) -> float:
        return np.count_nonzero(self.intervals == 0) / max(len(self.order), 1)

    @cached_property
    def beat(self) -> tuple[float, float]:
        """The commonest interval, and the share of the intervals that are about as long."""
        if not len(lengths := self.lengths):
            return np.inf, 0
        counts = np.searchsorted(lengths, lengths * NEAR, "right") - np.searchsorted(lengths, lengths / NEAR)
        return float(np.median(lengths[counts == counts.max()])), counts.max() / len(lengths)

    def follows(self, longest: float | None = None) -> Bools:
        """(rows,) Whether each comes just after the one before: by default, within a step."""
        if longest is None and self.scattered and len(self.lengths):
            count = max(int(_CLOSEST_SHARE * len(self.lengths)), _LEAST_CLOSEST)
            longest = self.lengths[:count][-1]
        return np.asarray((self.intervals > 0) & (self.intervals <= (longest or REACH * self.beat[0])))

    def centred(self, cells: Floats) -> Floats:
        """(columns, rows) Put a preview's cells in this order, less their entities' means."""
        return within_groups(cells[:, self.order], self.entities) if len(self.order) else cells[:, :0]


def entities_of(preview: Preview) -> Ints | None:
    """(rows,) Number the entities of the plan so far, from 0. A row that has none gets -1."""
    plan = preview.plan
    if plan.period and plan.entity and (times := preview.times(plan.entity)):
        return periods(plan.period.floor(times.values))
    keys = [plan.entity] if plan.entity in preview.types else []
    return preview.groups(keys[0] or "") if keys else None


def periods(starts: Floats) -> Ints:
    return np.where(np.isnan(starts), -1, np.unique(np.nan_to_num(starts), return_inverse=True)[1])


def persistence(cells: Floats, follows: Bools) -> Floats:
    """(columns,) Each one's correlation with its row before, over the rows that follow one."""
    rows = np.flatnonzero(follows)
    return correlations(cells[:, rows], cells[:, rows - 1])


def follows_as_fitted(preview: Preview, fitted: Mapping[str, float]) -> bool:
    """Whether a table's rows follow each other at least half as closely as a model's did. A few rows may."""
    names = [name for name in preview.numeric if fitted.get(name)]
    if (series := Series.from_plan(preview)) is None or not names or not (follows := series.follows()).any():
        return False
    cells, expected = (
        series.centred(standardised(preview.matrix(names))),
        np.array([fitted[name] for name in names]),
    )
    weights = expected * cells.any(axis=1)
    shortfall = weights @ (expected / 2 - persistence(cells, follows)) / max(weights.sum(), 1e-9)
    return bool(shortfall < 1 / np.sqrt(follows.sum()))


def innovations(preview: Preview, cells: Floats) -> Floats:
    """(columns, fewer rows) What the plan's entities and each column's own last step leave of the cells."""
    gaps, cells = np.where(np.isnan(cells), np.nan, 0), standardised(cells)
    if (series := Series.from_plan(preview)) is not None and (follows := series.follows()).sum() > 2:
        rows, cells = np.flatnonzero(follows), series.centred(cells) + gaps[:, series.order]
        both = 0 * cells[:, rows] * cells[:, rows - 1]
        present, past = (np.nan_to_num(cells[:, rows - lag] + both) for lag in (0, 1))
        return np.asarray(present - correlations(present, past)[:, None] * past + both)
    if (entities := entities_of(preview)) is not None:
        rows = np.flatnonzero((entities >= 0) & (np.bincount(entities + 1)[entities + 1] > 1))
        return within_groups(cells[:, rows], entities[rows]) + gaps[:, rows] if len(rows) else cells + gaps
    return np.asarray(cells + gaps)


def sort_keys(preview: Preview) -> tuple[list[str], list[str]]:
    """The numbers that hardly ever turn along the rows, and the categories whose levels come in stretches."""
    numbers, categories = [], []
    for name in preview.numeric:
        moves = np.diff(preview.numbers[name])
        if moves.any() and max((moves >= 0).mean(), (moves <= 0).mean()) >= _SORTED_SHARE:
            rises, falls = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
            numbers += [name] if max(rises, falls) >= _SORTED_SHARE * (rises + falls) else []
    for name in [*preview.categorical, *preview.plan.categories]:
        groups = preview.groups(name)
        if 0 < np.count_nonzero(np.diff(groups)) <= 2 * groups.max() + 2 <= 2 * preview.max_levels:
            categories.append(name)
    return numbers, categories


def indicators(preview: Preview, names: list[str]) -> Floats:
    """(levels, rows) Of these categories."""
    groups = map(preview.groups, names)
    return np.vstack(
        [
            np.zeros((0, len(preview))),
            *(np.arange(min(one.max(), preview.max_levels))[:, None] == one for one in groups),
        ]
    )
