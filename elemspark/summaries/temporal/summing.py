"""The sums of stacked rows: their moments, and what those cannot tell of the clock and the entities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.summaries.aggregation import either
from elemspark.summaries.sums import Summing, Sums
from elemspark.summaries.temporal.calendar import Calendar, SeasonalBasis
from elemspark.summaries.temporal.centring import Means, lost_rows, span_weights
from elemspark.summaries.temporal.lagged import lagged_statistics
from elemspark.summaries.temporal.stream import Cutting
from elemspark.table.batch import Batch


@dataclass(frozen=True, eq=False)
class StackedSumming(Summing):
    """For the batches of `LagEmbedding`, whose pieces are whole, or else belong to entities with `means`."""

    cutting: Cutting
    seasons: SeasonalBasis | None = None
    means: Means | None = None

    def add(self, state: Sums | None, batch: Batch) -> Sums:
        assert batch.entities is not None and batch.times is not None
        if (statistics := lagged_statistics(batch)) is None:
            statistics = super().add(state, batch).statistics
        elif state:
            statistics = state.statistics.merge(statistics)
        stepping, blocks = self.cutting.stepping, [part.T for part in batch.parts]
        seen = sizes = lost = spans = calendar = None
        if len(statistics.margins.indicators) > 1:
            seen = ~np.isnan(blocks[0][stepping.cells.starts[:-1]])
            seen = None if seen.all() else seen
        if self.means and batch.entities[0] in self.means.entities:
            lost = self.means.lost(batch.entities, seen, stepping.cells.starts, batch.weights)
        elif self.cutting.by_entity:
            sizes = np.diff(
                np.flatnonzero(self.cutting.pieces(batch.entities, batch.times)), append=batch.n_rows
            )
            lost = lost_rows(seen, sizes, batch.weights)
            spans = (
                span_weights(stepping.step.ticks(batch.times), sizes, batch.weights)
                if stepping.step
                else None
            )
        if self.seasons:
            earlier = state.calendar if state else None
            calendar = Calendar.from_rows(
                self.seasons, batch.times, blocks, seen, sizes, batch.weights, earlier
            )
        if state is None:
            return Sums(statistics, calendar, lost, spans)
        return Sums(
            statistics,
            calendar,
            either(state.lost, lost, np.add),
            either(state.spans, spans, np.add),
        )
