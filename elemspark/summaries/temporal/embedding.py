"""The stacked row (xₜ, xₜ₋₁, …), whose moments merge like any others.

A variable counts in a row only where all its lags are seen. Its regression on its own past then rests on one
set of rows; with each lag on rows of its own, a few gaps would drown what a slow series leaves unexplained.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from elemspark.summaries.aggregation import Label, Statistic
from elemspark.summaries.kernel import numeric_margins
from elemspark.summaries.margins import EVERY_ROW, Margins, shifted_powers
from elemspark.summaries.temporal.calendar import Baseline, Calendar, SeasonalBasis
from elemspark.summaries.temporal.centring import Means, centred, lost_rows, span_weights
from elemspark.summaries.temporal.steps import Cell, columns_of
from elemspark.summaries.temporal.stream import Cutting, OfSteps, Settled
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, Ints

TICK, ENTITY = "\x00tick", "\x00entity"  # the identifiers that a sample of stacked rows has
_BESIDE = (-3,)  # the label of all but the moments


def stacked_names(cells: Sequence[Cell], lags: int) -> tuple[str, ...]:
    return tuple(json.dumps([*cell, lag]) for lag in range(lags + 1) for cell in cells)


def cells_in(names: Sequence[str]) -> dict[Cell, list[int]]:
    """From `stacked_names` in any order: each cell, and where it is at each lag."""
    places = {tuple(json.loads(name)): at for at, name in enumerate(names)}
    lags = range(max(lag for _, _, lag in places) + 1)
    return {(name, level): [places[name, level, k] for k in lags] for name, level, lag in places if lag == 0}


@dataclass(frozen=True, eq=False)
class TimeSums:
    """What the stacked rows' moments do not tell. Each but `numbers` is None while it has no row.

    numbers   of the steps as they came, with or without a past
    lost      (variables, variables) the rows that centring cost each pair; one number while there is no gap
    spans     from `centring.span_weights`
    """

    numbers: Margins
    calendar: Calendar | None = None
    lost: Floats | None = None
    spans: Floats | None = None

    def merge(self, other: TimeSums) -> TimeSums:
        return TimeSums(
            self.numbers.merge(other.numbers),
            _either(self.calendar, other.calendar, Calendar.merge),
            _either(self.lost, other.lost, np.add),
            _either(self.spans, other.spans, np.add),
        )


@dataclass(frozen=True)
class Stacked:
    moments: Any = None
    beside: TimeSums | None = None


@dataclass(frozen=True, eq=False)
class LagEmbedding(OfSteps[Stacked]):
    """Feeds the stacked rows to the statistic `of`. The times lie between the dial's origin and `end`.

    `means` are those of the cutting's known entities. A `baseline` is taken off the numbers first.
    """

    cutting: Cutting
    of: Statistic[Any, Any]
    seasons: SeasonalBasis | None
    end: float
    means: Means | None = None
    baseline: Baseline | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return stacked_names(self.cutting.stepping.cells.named, self.cutting.lags)

    def add(self, state: Stacked | None, settled: Settled) -> Stacked:
        state, steps, own, stepping = state or Stacked(), settled.steps, settled.own, self.cutting.stepping
        values, numeric = stepping.finished(steps), stepping.cells.numeric
        with np.errstate(all="ignore"):  # or numbers that the margins will refuse by name
            has_missing = not (np.abs(values.sum(axis=1)) < 1e140).all()
        stacked = own[steps.depths(stepping.step)[own] >= self.cutting.lags] if stepping.step else own
        # Where the stacked rows hold the numbers as they came, the moments give their margins for nothing.
        as_they_came = not (has_missing or self.baseline or self.cutting.by_entity)
        rest = np.setdiff1d(own, stacked, assume_unique=True) if as_they_came else own
        numbers = numeric_margins(Batch(len(rest), numeric, list(columns_of(values[: len(numeric)], rest))))
        numbers.require_finite()
        if self.baseline:
            values = np.vstack(
                [values[: len(numeric)] - self.baseline.at(steps.times), values[len(numeric) :]]
            )
        blocks = [columns_of(values, stacked - lag) for lag in range(self.cutting.lags + 1)]
        rows = _Rows(steps.entities[stacked], steps.times[stacked], blocks)
        rows, beside, sizes = rows.masked(stepping.cells.starts, has_missing), TimeSums(numbers), None
        if len(rows.times) and self.cutting.by_entity:
            rows, sizes, beside = self._centred(rows, beside)
        moments = state.moments
        if len(rows.times):
            moments = self.of.add(moments, self._batch(rows, settled.task))
            if as_they_came:
                beside = TimeSums(numbers.merge(_added(state.moments, moments, numeric)))
            if self.seasons:
                beside = replace(
                    beside,
                    calendar=Calendar.from_rows(self.seasons, rows.times, rows.blocks, rows.seen, sizes),
                )
        return Stacked(moments, _either(state.beside, beside, TimeSums.merge))

    def merge(self, first: Stacked, second: Stacked) -> Stacked:
        return Stacked(
            _either(first.moments, second.moments, self.of.merge),
            _either(first.beside, second.beside, TimeSums.merge),
        )

    def split(self, state: Stacked) -> Iterable[tuple[Label, Stacked]]:
        yield _BESIDE, Stacked(beside=state.beside)
        if state.moments is not None:
            yield from ((label, Stacked(part)) for label, part in self.of.split(state.moments))

    def join(self, parts: Mapping[Label, Stacked]) -> Stacked:
        moments = {label: part.moments for label, part in parts.items() if label != _BESIDE}
        return Stacked(self.of.join(moments) if moments else None, parts[_BESIDE].beside)

    def n_parts(self, n_variables: int) -> int:
        return self.of.n_parts(n_variables)

    @property
    def least_tasks(self) -> int:
        return self.of.least_tasks

    def _centred(self, rows: _Rows, beside: TimeSums) -> tuple[_Rows, Ints | None, TimeSums]:
        first_cells, step = self.cutting.stepping.cells.starts, self.cutting.stepping.step
        if self.means and rows.entities[0] in self.means.entities:
            values = rows.blocks[0] - self.means.of(rows.entities)
            may_have_missing = rows.seen is not None or self.means.counts.min() < 2
            rows = replace(rows, blocks=[values]).masked(first_cells, may_have_missing)
            return rows, None, replace(beside, lost=self.means.lost(rows.entities, rows.seen, first_cells))
        sizes = self._sizes(rows)
        blocks = [centred(block, sizes) for block in rows.blocks]
        rows = replace(rows, blocks=blocks).masked(first_cells, rows.seen is not None or sizes.min() == 1)
        if not len(rows.times):
            return rows, None, beside
        sizes = self._sizes(rows)
        lost = np.full((1, 1), float(len(sizes))) if rows.seen is None else lost_rows(rows.seen, sizes)
        spans = span_weights(step.ticks(rows.times), sizes) if step else None
        return rows, sizes, replace(beside, lost=lost, spans=spans)

    def _sizes(self, rows: _Rows) -> Ints:
        return np.diff(np.flatnonzero(self.cutting.pieces(rows.entities, rows.times)), append=len(rows.times))

    def _batch(self, rows: _Rows, task: int) -> Batch:
        """Under --time a row's place follows from its keys, so the sample is the same in any order."""
        identifiers = {ENTITY: rows.entities} if self.cutting.by_entity else {}
        places = rows.times.astype(np.int64)
        if self.seasons:
            length, origin = self.seasons.step.length, self.seasons.origin
            identifiers[TICK] = np.round(rows.times / length).astype(np.int64)
            bits = np.uint64(min(round((self.end - origin) / length).bit_length() + 1, 62))
            owners = rows.entities.view(np.uint64) >> (bits + np.uint64(1)) << bits
            places = owners.view(np.int64) + np.round((rows.times - origin) / length).astype(np.int64)
        columns = [column for block in rows.blocks for column in block]
        return Batch(
            len(places),
            self.names,
            columns,
            places=places,
            identifiers=identifiers,
            task=task,
        )


@dataclass(frozen=True)
class _Rows:
    """`blocks` has each lag's cells (cells, rows). `seen` is (variables, rows), or None with no gap."""

    entities: Ints
    times: Floats
    blocks: list[Floats]
    seen: Bools | None = None

    def masked(self, first_cells: Ints, may_have_missing: bool) -> _Rows:
        """With each variable missing wherever one of its lags is, less the rows that then have none."""
        if not may_have_missing:
            return self
        seen = ~np.logical_or.reduce([np.isnan(block)[first_cells[:-1]] for block in self.blocks])
        rows = np.flatnonzero(seen.any(axis=0))
        blocks, seen = [columns_of(block, rows) for block in self.blocks], seen[:, rows]
        if seen.all():
            return _Rows(self.entities[rows], self.times[rows], blocks)
        by_cell = np.repeat(seen, np.diff(first_cells), axis=0)
        blocks = [np.where(by_cell, block, np.nan) for block in blocks]
        return _Rows(self.entities[rows], self.times[rows], blocks, seen)


def _added(before: Any, after: Any, names: tuple[str, ...]) -> Margins:
    """The margins of the first columns, under these names, in the complete rows that the moments gained."""
    new, k = getattr(after, "sums", after).margins, len(names)
    powers, n_rows = new.powers[:, :k], new.n_rows
    if before is not None:
        old = getattr(before, "sums", before).margins
        powers = powers - shifted_powers(old.n_observed, old.powers, old.centre - new.centre)[:, :k]
        n_rows -= old.n_rows
    return Margins(names, new.centre[:k], powers, (), (EVERY_ROW,), np.array([n_rows]))


def _either(first: Any, second: Any, merge: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)
