"""A sample of stacked rows as features, less the baseline, and what it can tell of a pair's worth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.estimation.temporal.totals import Coding
from elemspark.inference.groups import Grouping, grouping_by
from elemspark.inference.inflation import Pairs, VarianceInflation
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import Shapes
from elemspark.summaries.row_block import TAG_PRIME, RowBlock
from elemspark.summaries.sample import Sample
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.summaries.temporal.centring import centred
from elemspark.summaries.temporal.embedding import ENTITY, TICK, cells_in
from elemspark.summaries.temporal.lagged import Series
from elemspark.summaries.temporal.steps import changes
from elemspark.summaries.temporal.survey import LONG_SPELL
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans
from elemspark.util.machine import on_threads

_CHUNK_ROWS = 2**11
_LEAST_GROUPS = 30  # with fewer, how entities differ could not be told from chance, and no edge would stand

Filled = tuple[Floats, Bools]  # (features, rows) with 0 where missing, and (variables, rows) where not


class DerivedRows(SampledRows):
    """Rows whose features are worked out by `fill`. They have no levels."""

    def __init__(
        self, sample: Sample, shapes: Shapes, fill: Callable[[RowBlock], Filled], kept: RowBlock | None = None
    ) -> None:
        self.sample, self.shapes, self.fill = sample, shapes, fill
        self.kept = sample.rows if kept is None else kept

    @cached_property
    def filled(self) -> Filled:
        return self.fill(self.kept)

    def outlying(self) -> DerivedRows:
        return DerivedRows(self.sample, self.shapes, self.fill, self.sample.outliers)

    def seen(self, variable: int, rows: slice = slice(None)) -> Bools:
        return np.asarray(self.filled[1][variable % len(self.filled[1]), rows])

    def cells(self, variables: Ints, rows: slice | Ints = slice(None), kind: type = np.float32) -> Floats:
        features, matrix = self.shapes.features_of(variables), self.filled[0]
        if not isinstance(rows, slice):
            return np.asarray(matrix[np.ix_(features, rows)], kind)
        return np.asarray(matrix[:, rows] if len(features) == len(matrix) else matrix[features, rows], kind)

    def level_coding(self, variable: int) -> None:
        return None

    def through(self, recipes: Sparse, shapes: Shapes) -> DerivedRows:
        """The same rows, with features that are sums of these."""

        def fill(kept: RowBlock) -> Filled:
            matrix, seen = self.filled if kept is self.kept else self.fill(kept)
            matrix = recipes.astype(np.float32) @ matrix
            return matrix if seen.all() else matrix * np.repeat(seen, shapes.widths, axis=0), seen

        return DerivedRows(self.sample, shapes, fill)


@dataclass(frozen=True, eq=False)
class Filling:
    """Makes the stacked features: less their `mean` and the `baseline`, and then over their `scale`."""

    series: Series
    features: Features
    mean: Floats
    baseline: Baseline | None
    scale: Floats

    def __call__(self, kept: RowBlock) -> Filled:
        cells, n_lags, widths = cells_in(kept.numeric), self.series.lags + 1, self.features.shapes.widths
        coding, lines = (
            Coding.from_cells(list(cells), self.series, self.features),
            np.array(list(cells.values())).T,
        )
        stacked, centre = sparse.block_diag([coding.matrix] * n_lags, "csr"), np.tile(coding.centre, n_lags)
        used = np.flatnonzero(coding.owners >= 0)
        owning = sparse.csr_array(
            (np.ones(len(used)), (coding.owners[used], used)), (len(widths), len(cells))
        )
        matrix, seen = (
            np.empty((len(self.mean), len(kept)), np.float32),
            np.ones((len(widths), len(kept)), bool),
        )
        times = self.times(kept) if self.baseline else None

        def fill(rows: slice) -> None:
            values = kept.numbers[:, rows][lines.ravel()] - centre[:, None]
            if (
                missing_mask := np.isnan(values)
            ).any():  # a level that a slice never had is missing there too
                seen[:, rows], values[missing_mask] = owning @ ~missing_mask[: len(cells)] > 0, 0
            values = stacked @ values - self.mean[:, None]
            if self.baseline and times is not None:
                values -= self.baseline.at(times[rows])
            np.divide(values, self.scale[:, None], out=matrix[:, rows], casting="same_kind")

        on_threads(fill, spans(len(kept), _CHUNK_ROWS))
        missing = None if seen.all() else np.tile(np.repeat(~seen, widths, axis=0), (n_lags, 1))
        if (
            self.series.by_entity
            and times is not None
            and self.series.sample
            and kept is self.series.sample.rows
        ):
            whole = matrix if missing is None else np.where(missing, np.nan, matrix)
            matrix = np.nan_to_num(centred(whole, self.piece_sizes(kept)), copy=False).astype(np.float32)
        if missing is not None:
            matrix[missing] = 0
        return matrix, seen

    def times(self, kept: RowBlock) -> Floats:
        assert self.baseline
        seasons = self.baseline.seasons
        first = round(seasons.origin / seasons.step.length)
        return np.asarray(
            (first + (_tags(kept, TICK).astype(np.int64) - 1 - first) % TAG_PRIME) * seasons.step.length
        )

    def piece_sizes(self, kept: RowBlock) -> Ints:
        assert self.series.step
        begins = changes(_tags(kept, ENTITY), np.floor(self.series.step.ticks(self.times(kept)) / LONG_SPELL))
        return np.diff(np.flatnonzero(begins), append=len(kept))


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
        by_name = {name: grouping_by(_tags(kept, name), self.rows) for name in kept.tagged}
        return [one for name, one in by_name.items() if one and one.n_groups >= self.least[name]]

    def inflation(self, pairs: Pairs) -> VarianceInflation:
        """Centred rows mirror each other, which the model's own count of them has already paid for."""
        inflation = super().inflation(pairs)
        return replace(inflation, design_effect=np.maximum(inflation.design_effect * self.free, 1))


def _tags(kept: RowBlock, name: str) -> Any:
    return kept.tags[kept.tagged.index(name)]
