"""The stacked row (xₜ, xₜ₋₁, …), whose moments merge like any others.

A variable counts in a row only where all its lags are seen. Its regression on its own past then rests on one
set of rows; with each lag on rows of its own, a few gaps would drown what a slow series leaves unexplained.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from elemspark.summaries.aggregation import Label, Statistic, either
from elemspark.summaries.kernel import numeric_margins
from elemspark.summaries.margins import EVERY_ROW, Margins, shifted_powers
from elemspark.summaries.periods import RowsByTime
from elemspark.summaries.sample import HasMargins
from elemspark.summaries.temporal.calendar import N_SMOOTH, Baseline, SeasonalBasis
from elemspark.summaries.temporal.centring import Means, centred, piece_numbers
from elemspark.summaries.temporal.stacked import ENTITY, TICK, stacked_names
from elemspark.summaries.temporal.steps import Steps, columns_of
from elemspark.summaries.temporal.stream import Cutting, OfSteps, Settled
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Floats, Ints

_NUMBERS = (-3,)  # the label of the margins


@dataclass(frozen=True)
class Stacked:
    """The state of the `inner` statistic; and the `numbers` of the steps as they came, with a past or not.

    `means` are each entity's, of its cells and then of any smooth terms of its times.
    """

    inner: Any = None
    numbers: Margins | None = None
    means: Means | None = None


@dataclass(frozen=True, eq=False)
class LagEmbedding(OfSteps[Stacked]):
    """Feeds the stacked rows to the statistic `of`. The times lie between the seasons' origin and `end`.

    `means` are those of the cutting's known entities. A `baseline` is taken off the numbers first.
    The entities that are `averaged` get their means noted, for scoring.
    """

    cutting: Cutting
    of: Statistic[Any, Any]
    seasons: SeasonalBasis | None
    end: float
    means: Means | None = None
    baseline: Baseline | None = None
    averaged: Ints | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return stacked_names(self.cutting.stepping.cells.named, self.cutting.lags)

    @cached_property
    def unaltered(self) -> list[tuple[int, int]]:
        """The cells and lags that a sample also keeps as they came, with no mean or baseline taken off.

        Curves are judged on splines of those.
        """
        plan, cells = self.cutting.stepping.plan, self.cutting.stepping.cells
        lags = range(plan.lags + 1) if plan.transform == "curves" else ()
        return [(cell, lag) for lag in lags for cell in cells.of_columns.tolist()]

    def add(self, state: Stacked | None, settled: Settled) -> Stacked:
        state, steps, stepping = state or Stacked(), settled.steps, self.cutting.stepping
        values, numeric = stepping.finished(steps), stepping.cells.numeric
        with np.errstate(all="ignore"):  # or numbers that the margins will refuse by name
            has_missing = not (np.abs(values.sum(axis=1)) < 1e140).all()
        due = settled.due
        with_past = due[steps.depths(stepping.step)[due] >= self.cutting.lags] if stepping.step else due
        weights = stepping.weights_of(steps)
        # Where the stacked rows hold the numbers as they came, the moments give their margins for nothing.
        as_they_came = not (has_missing or self.baseline or self.cutting.by_entity) and weights is None
        as_they_came = as_they_came and not isinstance(self.of, RowsByTime)
        rest = np.setdiff1d(due, with_past, assume_unique=True) if as_they_came else due
        numbers = numeric_margins(
            Batch(
                len(rest),
                numeric,
                list(columns_of(values[: len(numeric)], rest)),
                weights=None if weights is None else weights[rest],
            )
        )
        numbers.require_finite()
        stacked, inner = self._stacked(steps, values, with_past, has_missing), state.inner
        if len(stacked.present):
            inner = self.of.add(inner, self._batch(steps, values, stacked, settled.task))
            if as_they_came:
                numbers = numbers.merge(_added(state.inner, inner, numeric))
        return Stacked(
            inner,
            either(state.numbers, numbers, Margins.merge),
            self._with_means(state.means, settled, values),
        )

    def merge(self, first: Stacked, second: Stacked) -> Stacked:
        return Stacked(
            either(first.inner, second.inner, self.of.merge),
            either(first.numbers, second.numbers, Margins.merge),
            either(first.means, second.means, Means.merge),
        )

    def split(self, state: Stacked) -> Iterable[tuple[Label, Stacked]]:
        yield _NUMBERS, replace(state, inner=None)
        if state.inner is not None:
            yield from ((label, Stacked(part)) for label, part in self.of.split(state.inner))

    def join(self, parts: Mapping[Label, Stacked]) -> Stacked:
        inners = {label: part.inner for label, part in parts.items() if label != _NUMBERS}
        return replace(parts[_NUMBERS], inner=self.of.join(inners) if inners else None)

    def n_parts(self, n_variables: int) -> int:
        return self.of.n_parts(n_variables)

    @property
    def least_tasks(self) -> int:
        return self.of.least_tasks

    def _with_means(self, means: Means | None, settled: Settled, values: Floats) -> Means | None:
        if self.averaged is None:
            return None
        steps, due = settled.steps, settled.due
        means = means or Means.none(self.averaged, len(values) + N_SMOOTH * bool(self.seasons))
        weights = self.cutting.stepping.weights_of(steps)
        weights = None if weights is None else weights[due]
        means.add(steps.entities[due], columns_of(values, due), weights)
        if self.seasons:
            means.add(steps.entities[due], self.seasons.smooth(steps.times[due]), weights, len(values))
        return means

    def _stacked(self, steps: Steps, values: Floats, present: Ints, has_missing: bool) -> _Rows:
        """Stack the `present` steps on their pasts, less any baseline and their entities' means."""
        stepping = self.cutting.stepping
        if self.baseline:
            n_numbers = len(stepping.cells.numeric)
            values = np.vstack([values[:n_numbers] - self.baseline.at(steps.times), values[n_numbers:]])
        rows = _Rows(present, [columns_of(values, present - lag) for lag in range(self.cutting.lags + 1)])
        rows = rows.masked(stepping.cells.starts) if has_missing else rows
        if not (len(rows.present) and self.cutting.by_entity):
            return rows
        entities = steps.entities[rows.present]
        if self.means and entities[0] in self.means.entities:
            blocks: list[Floats] = [rows.blocks[0] - self.means.for_rows(entities)]
        else:
            weights, segments = stepping.weights_of(steps), stepping.segments_of(steps)
            begins = self.cutting.pieces(entities, steps.times[rows.present])
            pieces = piece_numbers(begins, None if segments is None else segments[rows.present])
            weights = None if weights is None else weights[rows.present]
            blocks = [centred(block, pieces, weights) for block in rows.blocks]
        rows = _Rows(rows.present, blocks)
        # Without gaps, only a row that is alone in its piece has lost cells, and it has lost them all.
        return rows.masked(stepping.cells.starts) if has_missing or np.isnan(blocks[0][0]).any() else rows

    def _batch(self, steps: Steps, values: Floats, rows: _Rows, task: int) -> Batch:
        """Under --time a row's place follows from its keys, so the sample is the same in any order."""
        stepping, entities, times = (
            self.cutting.stepping,
            steps.entities[rows.present],
            steps.times[rows.present],
        )
        identifiers = {ENTITY: entities} if self.cutting.by_entity else {}
        places = times.astype(np.int64)
        if self.seasons:
            length, origin = self.seasons.step.length, self.seasons.origin
            identifiers[TICK] = np.round(times / length).astype(np.int64)
            bits = np.uint64(min(round((self.end - origin) / length).bit_length() + 1, 62))
            owners = entities.view(np.uint64) >> (bits + np.uint64(1)) << bits
            places = owners.view(np.int64) + np.round((times - origin) / length).astype(np.int64)
        weights, segments = stepping.weights_of(steps), stepping.segments_of(steps)
        by_lag = {lag: columns_of(values, rows.present - lag) for lag in {lag for _, lag in self.unaltered}}
        batch = Batch(
            len(places),
            self.names,
            [block.T for block in rows.blocks],
            places=places,
            identifiers=identifiers,
            task=task,
            entities=entities,
            times=times,
            weights=None if weights is None else weights[rows.present],
            unsummed={
                self.names[lag * len(values) + cell]: by_lag[lag][cell] for cell, lag in self.unaltered
            },
        )
        if segments is None or stepping.plan.segment is None:
            return batch
        return replace(
            batch,
            categorical=(stepping.plan.segment,),
            labels=[Labels(segments[rows.present], stepping.segments)],
        )


@dataclass(frozen=True)
class _Rows:
    """`blocks` has each lag's cells (cells, rows), for the steps at the positions `present`."""

    present: Ints
    blocks: list[Floats]

    def masked(self, first_cells: Ints) -> _Rows:
        """With each variable missing wherever one of its lags is, less the rows that then have none."""
        seen = ~np.logical_or.reduce([np.isnan(block)[first_cells[:-1]] for block in self.blocks])
        rows = np.flatnonzero(seen.any(axis=0))
        blocks, seen = [columns_of(block, rows) for block in self.blocks], seen[:, rows]
        if not seen.all():
            by_cell = np.repeat(seen, np.diff(first_cells), axis=0)
            blocks = [np.where(by_cell, block, np.nan) for block in blocks]
        return _Rows(self.present[rows], blocks)


def _added(before: HasMargins | None, after: HasMargins, names: tuple[str, ...]) -> Margins:
    """The margins of the first columns, under these names, in the complete rows that the moments gained."""
    new, k = after.margins, len(names)
    powers, n_rows = new.powers[:, :k], new.n_rows
    if before is not None:
        old = before.margins
        powers = powers - shifted_powers(old.n_observed, old.powers, old.centre - new.centre)[:, :k]
        n_rows -= old.n_rows
    return Margins(names, new.centre[:k], powers, (), (EVERY_ROW,), np.array([n_rows]))
