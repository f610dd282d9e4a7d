"""Each entity's own mean taken out of its rows, and what that costs the sums."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.temporal.steps import Stepping, keyed_parts
from elemspark.summaries.temporal.survey import LONG_SPELL
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, Ints, starts


@dataclass(frozen=True, eq=False)
class Means:
    """Of some `entities`, which rise: the `sums` and `counts` (cells, entities) of their observed cells."""

    entities: Ints
    sums: Floats
    counts: Floats

    def of(self, entities: Ints) -> Floats:
        """(cells, rows) The means of each row's entity. One cell alone gives none."""
        means = self.sums / np.where(self.counts > 1, self.counts, np.nan)
        return np.asarray(means.take(np.searchsorted(self.entities, entities), 1))

    def lost(self, entities: Ints, seen: Bools | None, first_cells: Ints) -> Floats:
        """These rows' part of `lost_rows`, taken as Σ 1/√(n_a n_b). That is exact where gaps coincide."""
        counts = self.counts[first_cells[:-1]] if seen is not None else self.counts[:1]
        shares = (np.maximum(counts, 1) ** -0.5).take(np.searchsorted(self.entities, entities), 1)
        shares = shares if seen is None else shares * seen
        return np.asarray(shares @ shares.T)


@dataclass(frozen=True, eq=False)
class Averaging(Statistic[Means, Means]):
    """For entities that are few or have many rows. They then need not lie together, nor fit in memory."""

    stepping: Stepping
    entities: Ints

    def add(self, state: Means | None, batch: Batch) -> Means:
        shape = len(self.stepping.cells), len(self.entities)
        means = state or Means(self.entities, np.zeros(shape), np.zeros(shape))
        for part in keyed_parts(batch, self.stepping):
            steps = self.stepping.steps(part)
            rows = np.flatnonzero(np.isin(steps.entities, self.entities))
            values = self.stepping.finished(steps[rows])
            where = np.arange(len(rows)), np.searchsorted(self.entities, steps.entities[rows])
            members = sparse.csr_array((np.ones(len(rows)), where), shape=(len(rows), shape[1]))
            if (missing_mask := np.isnan(values)).any():
                means.counts[:] -= missing_mask @ members
            means.sums[:] += (np.where(missing_mask, 0, values) if missing_mask.any() else values) @ members
            means.counts[:] += members.sum(axis=0)
        return means

    def merge(self, first: Means, second: Means) -> Means:
        return Means(self.entities, first.sums + second.sums, first.counts + second.counts)

    def finish(self, state: Means) -> Means:
        return state


def centred(values: Floats, sizes: Ints) -> Floats:
    """(cells, rows) less the means of pieces of these `sizes`.

    A cell that is alone in its piece tells nothing, and becomes missing.
    """
    first, missing_mask = starts(sizes)[:-1], np.isnan(values)
    counts = (
        np.add.reduceat(~missing_mask, first, axis=1, dtype=float)
        if missing_mask.any()
        else sizes[None].astype(float)
    )
    sums = np.add.reduceat(np.where(missing_mask, 0, values) if missing_mask.any() else values, first, axis=1)
    means = sums / np.where(counts > 1, counts, np.nan)
    return np.asarray(values - np.repeat(means, sizes, axis=1))


def lost_rows(seen: Bools, sizes: Ints) -> Floats:
    """(variables, variables) Σ n_ab (1/n_a + 1/n_b − n_ab/(n_a n_b)) over the pieces: equation 25.

    n_ab² counts the pairs of rows that have both. Each row and one partner stand for all of them.
    """
    first, size = np.repeat(starts(sizes)[:-1], sizes), np.repeat(sizes, sizes)
    counts = np.add.reduceat(seen, starts(sizes)[:-1], axis=1, dtype=float)
    shares = seen / np.repeat(np.maximum(counts, 1), sizes, axis=1)
    partner = first + (np.arange(len(first)) - first + size // 2) % size
    paired, once = shares * seen[:, partner.astype(np.int64)] * np.sqrt(size - 1), shares @ seen.T
    lost = once + once.T - shares @ shares.T - paired @ paired.T
    np.fill_diagonal(lost, np.count_nonzero(counts, axis=1))
    return np.asarray(lost)


def span_weights(ticks: Floats, sizes: Ints) -> Floats:
    """(LONG_SPELL + 1,) At m, Σ (n − 1)/(m(m − 1)) over the pieces whose n rows span m steps: equation 26."""
    first = starts(sizes)[:-1]
    spans = np.clip(np.round(ticks[first + sizes - 1] - ticks[first]) + 1, sizes, None)
    spans = np.clip(spans, 2, LONG_SPELL).astype(np.int64)
    return np.bincount(spans, (sizes - 1) / (spans * (spans - 1)), LONG_SPELL + 1).astype(float)
