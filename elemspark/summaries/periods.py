"""A statistic of each period of a table, in one pass; and where a table's rows lie in time."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from elemspark.summaries.aggregation import Label, Mergeable, State, Statistic
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.stream import OfSteps, Settled
from elemspark.table.batch import Batch
from elemspark.table.dating import UNCOUNTED
from elemspark.util.arrays import Floats, Ints

MOST_SPANS = 4096  # that `Spanning` keeps apart


@dataclass(frozen=True)
class _ByPeriod(Mergeable[dict[int, State], dict[int, State]], Generic[State]):
    of: Any
    n_periods: int

    @abstractmethod
    def add(self, state: dict[int, State] | None, rows: Any, /) -> dict[int, State]:
        """Add the rows of each period to that period's state."""

    def merge(self, first: dict[int, State], second: dict[int, State]) -> dict[int, State]:
        both = first.keys() & second.keys()
        return first | second | {period: self.of.merge(first[period], second[period]) for period in both}

    def finish(self, state: dict[int, State]) -> dict[int, State]:
        return {period: self.of.finish(own) for period, own in state.items()}

    def split(self, state: dict[int, State]) -> Iterator[tuple[Label, dict[int, State]]]:
        for period, own in state.items():
            yield from (((period, *label), {period: part}) for label, part in self.of.split(own))

    def join(self, parts: Mapping[Label, dict[int, State]]) -> dict[int, State]:
        by_period = defaultdict[int, dict[Label, State]](dict)
        for (period, *label), part in parts.items():
            by_period[period][tuple(label)] = part[period]
        return {period: self.of.join(own) for period, own in by_period.items()}

    def n_parts(self, n_variables: int) -> int:
        return int(self.n_periods * self.of.n_parts(n_variables))

    @property
    def least_tasks(self) -> int:
        return max(int(self.of.least_tasks), self.n_periods // 16)


class RowsByPeriod(_ByPeriod[State], Statistic[dict[int, State], dict[int, State]]):
    """A `Statistic` of the rows of each period."""

    def add(self, state: dict[int, State] | None, batch: Batch) -> dict[int, State]:
        assert batch.periods is not None
        states = dict(state or {})
        for period, rows in _members(batch.periods):
            is_run = rows[-1] - rows[0] == len(rows) - 1
            some = batch.take(slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows)
            states[period] = self.of.add(states.get(period), some)
        return states


@dataclass(frozen=True, eq=False)
class RowsByTime(RowsByPeriod[State]):
    """The same for rows that have times, in periods that begin at the `starts`."""

    starts: Floats

    def add(self, state: dict[int, State] | None, batch: Batch) -> dict[int, State]:
        assert batch.times is not None
        periods = np.where(
            np.isnan(batch.times), UNCOUNTED, np.searchsorted(self.starts, batch.times, "right") - 1
        )
        return super().add(state, replace(batch, periods=periods))


@dataclass(frozen=True)
class StepsByPeriod(_ByPeriod[State], OfSteps[dict[int, State]]):
    """An `OfSteps` of the steps of each period. Their past may lie in another."""

    stepping: Stepping

    def add(self, state: dict[int, State] | None, settled: Settled) -> dict[int, State]:
        states = dict(state or {})
        for period, due in _members(self.stepping.periods_of(settled.steps)[settled.due]):
            due, lags = settled.due[due], self.stepping.plan.lags
            needed = np.unique(np.maximum(due[:, None] - np.arange(lags + 1), 0))
            own = replace(settled, steps=settled.steps[needed], due=np.searchsorted(needed, due))
            states[period] = self.of.add(states.get(period), own)
        return states


def _members(periods: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(periods, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(periods[order])) + 1) if len(order) else ():
        if (period := int(periods[rows[0]])) != UNCOUNTED:
            yield period, rows


@dataclass(frozen=True)
class Spanning(Statistic[Floats, Floats]):
    """Its state is (spans, 3): the first time, the last time and the rows of spans that rise.

    Each distinct time is a span while they are few. Rows with no time are the last span, whose times are NaN.
    """

    def add(self, state: Floats | None, batch: Batch) -> Floats:
        assert batch.times is not None
        times, counts = np.unique(batch.times, return_counts=True)
        spans = np.column_stack([times, times, counts])
        return self.merge(spans[:0] if state is None else state, spans)

    def merge(self, first: Floats, second: Floats) -> Floats:
        return fewer_spans(np.vstack([first, second]), MOST_SPANS)

    def finish(self, state: Floats) -> Floats:
        return state


def fewer_spans(spans: Floats, most: int) -> Floats:
    """Join the spans that overlap. Beyond `most`, keep only the widest gaps, and even cuts by their rows."""
    is_dated = ~np.isnan(spans[:, 0])
    undated = [[np.nan, np.nan, spans[~is_dated, 2].sum()]] * (not is_dated.all())
    first, last, counts = spans[is_dated][np.argsort(spans[is_dated, 0])].T
    gaps = first - np.append(-np.inf, np.maximum.accumulate(last)[:-1])[: len(first)]
    if np.count_nonzero(begins := gaps > 0) > most:
        shares = (np.cumsum(counts) - counts) * (most // 2) // counts.sum()
        is_wide = np.isin(np.arange(len(gaps)), np.argsort(-gaps, kind="stable")[: most // 2])
        begins &= is_wide | (np.diff(shares, prepend=-1) > 0)
    at = np.flatnonzero(begins)
    joined = np.column_stack([first[at], np.maximum.reduceat(last, at), np.add.reduceat(counts, at)])
    return np.vstack([joined, *undated])
