"""A sample of stacked rows as features, less the baseline, and what it can tell of a pair's worth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.estimation.temporal.coding import Coding, GapUnits
from elemspark.inference.groups import Grouping, grouping_by
from elemspark.inference.inflation import Pairs, VarianceInflation
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import Shapes
from elemspark.summaries.row_block import UNSUMMED, RowBlock
from elemspark.summaries.sample import Sample
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.summaries.temporal.centring import centred, piece_numbers
from elemspark.summaries.temporal.stacked import ENTITY, TICK, Cell, cells_in, stacked_name, times_of
from elemspark.summaries.temporal.steps import changes
from elemspark.summaries.temporal.survey import LONG_SPELL
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans
from elemspark.util.machine import on_threads

_CHUNK_ROWS = 2**11
_LEAST_GROUPS = 30  # with fewer, how entities differ could not be told from chance, and no edge would stand

Filled = tuple[Floats, Bools]  # (features, rows) with 0 where missing, and (gap units, rows) where not


class DerivedRows(SampledRows):
    """Rows whose features are worked out by `fill`, from those of a `filling`. They have no levels.

    Those of a series' innovations have these as `features`. `regressors` then has, for each variable, the
    stacked variables of its regression on the past.
    """

    regressors: Sequence[Ints] = ()

    def __init__(
        self,
        sample: Sample,
        shapes: Shapes,
        fill: Callable[[RowBlock], Filled],
        filling: Filling,
        kept: RowBlock | None = None,
    ) -> None:
        self.sample, self.shapes, self.fill = sample, shapes, fill
        self.filling = filling
        self.is_centred = filling.summary.plan.is_centred
        self.kept = sample.rows if kept is None else kept

    @cached_property
    def filled(self) -> Filled:
        return self.fill(self.kept)

    def outlying(self) -> DerivedRows:
        return DerivedRows(self.sample, self.shapes, self.fill, self.filling, kept=self.sample.outliers)

    def is_filled_in(self, variable: int) -> bool:
        units = self.filling.units.of_variable
        return bool(units[variable % len(units)] >= len(units))

    def seen(self, variable: int, rows: slice = slice(None)) -> Bools:
        units = self.filling.units.of_variable
        return np.asarray(self.filled[1][units[variable % len(units)], rows])

    def cells(self, variables: Ints, rows: slice | Ints = slice(None), kind: type = np.float32) -> Floats:
        features, matrix = self.shapes.features_of(variables), self.filled[0]
        if not isinstance(rows, slice):
            return np.asarray(matrix[np.ix_(features, rows)], kind)
        return np.asarray(matrix[:, rows] if len(features) == len(matrix) else matrix[features, rows], kind)

    def level_coding(self, variable: int) -> None:
        return None

    def scores(self, variable: int) -> Floats:
        variables = self.filling.features.variables
        lag, position = divmod(variable, len(variables))
        return _unaltered_line(self.kept, (variables[position].name, None), lag)

    def pasts(self, variable: int) -> list[Floats]:
        variables = self.filling.features.variables
        stacked = self.regressors[variable].tolist()
        return [self.scores(past) for past in stacked if variables[past % len(variables)].is_curved]

    def innovation(self, variable: int) -> Floats:
        return self.cells(np.array([variable]))

    def expected(self, variable: int) -> Floats | None:
        if (terms := self.features.variables[variable].terms) is None:
            return None
        whole = self.features.coding_of(variable).T @ np.nan_to_num(terms.departures(self.scores(variable)))
        return np.asarray(whole - self.within_entities(self.innovation(variable)), np.float32)

    def within_entities(self, cells: Floats) -> Floats:
        return self.filling.within_entities(cells, self.kept)

    def innovations(self, recipes: Sparse, features: Features, regressors: Sequence[Ints]) -> DerivedRows:
        """The same rows, with features that are the sums `recipes` of these."""

        def fill(kept: RowBlock) -> Filled:
            matrix, seen = self.filled if kept is self.kept else self.fill(kept)
            matrix = recipes.astype(np.float32) @ matrix
            return matrix if seen.all() else matrix * seen[self.filling.units.of_feature], seen

        rows = DerivedRows(self.sample, features.shapes, fill, self.filling)
        rows.features, rows.regressors = features, regressors
        return rows


@dataclass(frozen=True, eq=False)
class Filling:
    """Makes the stacked features: less their `mean` and the `baseline`, and then over their `scale`."""

    summary: Summary
    features: Features
    mean: Floats
    baseline: Baseline | None
    scale: Floats

    @cached_property
    def units(self) -> GapUnits:
        return GapUnits.from_features(self.features)

    def __call__(self, kept: RowBlock) -> Filled:
        cells, n_lags = cells_in(kept.numeric), self.summary.plan.lags + 1
        coding = Coding.from_cells(list(cells), self.summary, self.features)
        lines = np.array(list(cells.values())).T.ravel()
        stacked, centre = sparse.block_diag([coding.matrix] * n_lags, "csr"), np.tile(coding.centre, n_lags)
        used = np.flatnonzero(coding.units >= 0)
        owning = sparse.csr_array(
            (np.ones(len(used)), (coding.units[used], used)), (len(self.units), len(cells))
        )
        matrix = np.empty((len(self.mean), len(kept)), np.float32)
        seen = np.ones((len(self.units), len(kept)), bool)
        times = self.times(kept) if self.baseline else None

        def fill(rows: slice) -> None:
            values = kept.numbers[:, rows][lines] - centre[:, None]
            is_missing = np.isnan(values)
            if is_missing.any():  # a level that a slice never had is missing there too
                seen[:, rows], values[is_missing] = owning @ ~is_missing[: len(cells)] > 0, 0
            values = stacked @ values - self.mean[:, None]
            if self.baseline and times is not None:
                values -= self.baseline.at(times[rows])
            np.divide(values, self.scale[:, None], out=matrix[:, rows], casting="same_kind")

        on_threads(fill, spans(len(kept), _CHUNK_ROWS))
        missing = None if seen.all() else np.tile(~seen[self.units.of_feature], (n_lags, 1))
        if self.baseline and self.summary.sample and kept is self.summary.sample.rows:
            matrix = self.within_entities(matrix, kept, missing)  # whose means the baseline has moved
        if missing is not None:
            matrix[missing] = 0
        return matrix, seen

    def times(self, kept: RowBlock) -> Floats:
        assert self.summary.sums.calendar
        return times_of(kept, self.summary.sums.calendar.seasons)

    def pieces(self, kept: RowBlock) -> Ints:
        """Number the rows that the scan centred together. Without entities all are one piece."""
        plan = self.summary.plan
        if not plan.is_centred:
            return np.zeros(len(kept), np.int64)
        if plan.step is None:
            return np.asarray(_tags(kept, ENTITY), np.int64)
        begins = changes(_tags(kept, ENTITY), np.floor(plan.step.ticks(self.times(kept)) / LONG_SPELL))
        return piece_numbers(begins, _tags(kept, plan.segment).astype(np.int64) if plan.segment else None)

    def within_entities(self, cells: Floats, kept: RowBlock, missing: Bools | None = None) -> Floats:
        if not self.summary.plan.is_centred:
            return cells
        cells = cells if missing is None else np.where(missing, np.nan, cells)
        return np.nan_to_num(centred(cells, self.pieces(kept), kept.weights), copy=False).astype(np.float32)


class PanelVariance(SandwichVariance):
    """Rows may belong together by entity, or by a moment that entities share. `free` is D/n.

    A centred past leans differently at each of a few moments, so those group nothing for `leads`.
    """

    def __init__(self, rows: DerivedRows, free: float, leads: bool = False) -> None:
        super().__init__(rows)
        self.free, self.least = free, {ENTITY: _LEAST_GROUPS, TICK: _LEAST_GROUPS * leads}

    @cached_property
    def groupings(self) -> list[Grouping]:
        kept = self.rows.kept
        if ENTITY not in kept.tagged:
            return []
        by_name = {
            name: grouping_by(_tags(kept, name), self.rows) for name in kept.tagged if name in self.least
        }
        return [one for name, one in by_name.items() if one and one.n_groups >= self.least[name]]

    def inflation(self, pairs: Pairs) -> VarianceInflation:
        """Centred rows mirror each other, which the model's own count of them has already paid for."""
        inflation = super().inflation(pairs)
        return replace(inflation, design_effect=np.maximum(inflation.design_effect * self.free, 1))


def _tags(kept: RowBlock, name: str) -> Any:
    return kept.tags[kept.tagged.index(name)]


def _unaltered_line(rows: RowBlock, cell: Cell, lag: int) -> Floats:
    """(rows,) A cell so many steps back, before any mean or baseline was taken off it."""
    name = stacked_name(cell, lag)
    return np.asarray(rows.numbers[rows.numeric_position[UNSUMMED + name if rows.unsummed else name]])
