"""Each entity's own mean taken out of its rows, and what that costs the sums."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.temporal.steps import Stepping, changes, keyed_parts
from elemspark.summaries.temporal.survey import LONG_SPELL
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, Ints, starts


@dataclass(frozen=True, eq=False)
class Means:
    """Of some `entities`, which rise. The rest is (cells, entities), over the cells that are observed.

    `sums` are weighted, and `masses` are the sums of the weights. Without weights those equal the `counts`.
    """

    entities: Ints
    sums: Floats
    masses: Floats
    counts: Floats

    @classmethod
    def none(cls, entities: Ints, n_cells: int) -> Means:
        return cls(entities, *(np.zeros((n_cells, len(entities))) for _ in range(3)))

    def add(self, entities: Ints, values: Floats, weights: Floats | None, first_cell: int = 0) -> None:
        """Add `values` (cells, rows) in place, to the cells from `first_cell` on."""
        present, owners = np.unique(entities, return_inverse=True)
        where, shape = (np.arange(len(owners)), owners), (len(owners), len(present))
        members = sparse.csr_array((np.ones(len(owners)), where), shape=shape)
        weighted = members if weights is None else sparse.csr_array((weights, where), shape=shape)
        at = slice(first_cell, first_cell + len(values)), np.searchsorted(self.entities, present)
        if (is_missing := np.isnan(values)).any():
            values = np.where(is_missing, 0, values)
            self.counts[at] -= is_missing @ members
            self.masses[at] -= is_missing @ weighted
        self.sums[at] += values @ weighted
        self.counts[at] += members.sum(axis=0)
        self.masses[at] += weighted.sum(axis=0)

    def merge(self, other: Means) -> Means:
        return Means(
            self.entities, self.sums + other.sums, self.masses + other.masses, self.counts + other.counts
        )

    def for_rows(self, entities: Ints) -> Floats:
        """(cells, rows) The means of each row's entity. One cell alone gives none."""
        means = self.sums / np.where(self.counts > 1, self.masses, np.nan)
        return np.asarray(means.take(np.searchsorted(self.entities, entities), 1))

    def lost(self, entities: Ints, seen: Bools | None, first_cells: Ints, weights: Floats | None) -> Floats:
        """These rows' part of `lost_rows`, taken as Σ w²/√(m_a m_b). That is exact where gaps coincide."""
        masses = self.masses[first_cells[:-1]] if seen is not None else self.masses[:1]
        shares = (np.where(masses > 0, masses, 1) ** -0.5).take(np.searchsorted(self.entities, entities), 1)
        shares = shares if seen is None else shares * seen
        shares = shares if weights is None else shares * weights
        return np.asarray(shares @ shares.T)


@dataclass(frozen=True, eq=False)
class Averaging(Statistic[Means, Means]):
    """For entities that are few or have many rows. They then need not lie together, nor fit in memory."""

    stepping: Stepping
    entities: Ints

    def add(self, state: Means | None, batch: Batch) -> Means:
        means = state or Means.none(self.entities, len(self.stepping.cells))
        for part in keyed_parts(batch, self.stepping):
            steps = self.stepping.steps(part)
            steps = steps[np.flatnonzero(np.isin(steps.entities, self.entities))]
            means.add(steps.entities, self.stepping.finished(steps), self.stepping.weights_of(steps))
        return means

    def merge(self, first: Means, second: Means) -> Means:
        return first.merge(second)

    def finish(self, state: Means) -> Means:
        return state


def centred(values: Floats, pieces: Ints, weights: Floats | None = None) -> Floats:
    """(cells, rows) Take out the means of the rows that have the same number in `pieces`.

    A cell that is alone in its piece tells nothing, and becomes missing.
    """
    if (np.diff(pieces) < 0).any():
        order, result = np.argsort(pieces, kind="stable"), np.empty(values.shape)
        result[:, order] = centred(
            values.take(order, 1), pieces[order], None if weights is None else weights[order]
        )
        return result
    first = np.flatnonzero(changes(pieces))
    sizes, is_missing = np.diff(first, append=len(pieces)), np.isnan(values)
    if is_missing.any():
        seen, filled = ~is_missing, np.where(is_missing, 0, values)
    else:
        seen, filled = np.ones((1, len(pieces)), bool), values
    counts = np.add.reduceat(seen, first, axis=1, dtype=float)
    masses = counts if weights is None else np.add.reduceat(seen * weights, first, axis=1)
    sums = np.add.reduceat(filled if weights is None else filled * weights, first, axis=1)
    return np.asarray(values - np.repeat(sums / np.where(counts > 1, masses, np.nan), sizes, axis=1))


def piece_numbers(begins: Bools, segments: Ints | None) -> Ints:
    """Number the pieces. Where a series passes through several segments, its rows in each are a piece."""
    numbers = np.cumsum(begins)
    return np.asarray(numbers if segments is None else numbers * (segments.max() + 1) + segments)


def lost_rows(seen: Bools | None, sizes: Ints, weights: Floats | None) -> Floats:
    """(variables, variables) Σ n_ab (1/n_a + 1/n_b − n_ab/(n_a n_b)) over the pieces: equation 25.

    n_ab² counts the pairs of rows that have both. Each row and one partner stand for all of them.
    With no gap that is one row a piece, for all pairs. Under weights the row that a piece loses has Σw²/Σw.
    """
    first = starts(sizes)[:-1]
    costs = (
        np.ones(len(sizes))
        if weights is None
        else np.add.reduceat(weights**2, first) / np.add.reduceat(weights, first)
    )
    if seen is None:
        return np.full((1, 1), costs.sum())
    counts = np.add.reduceat(seen, first, axis=1, dtype=float)
    shares = seen / np.repeat(np.maximum(counts, 1) / np.sqrt(costs), sizes, axis=1)
    first, size = np.repeat(first, sizes), np.repeat(sizes, sizes)
    partner = first + (np.arange(len(first)) - first + size // 2) % size
    paired = shares * seen[:, partner.astype(np.int64)] * np.sqrt(size - 1)
    once = shares @ (seen * np.repeat(np.sqrt(costs), sizes)).T
    lost = once + once.T - shares @ shares.T - paired @ paired.T
    np.fill_diagonal(lost, (counts > 0) @ costs)
    return np.asarray(lost)


def span_weights(ticks: Floats, sizes: Ints, weights: Floats | None) -> Floats:
    """(LONG_SPELL + 1,) At m, Σ (n − 1)/(m(m − 1)) over the pieces whose n rows span m steps: equation 26."""
    first = starts(sizes)[:-1]
    spans = np.clip(np.round(ticks[first + sizes - 1] - ticks[first]) + 1, sizes, None)
    spans = np.clip(spans, 2, LONG_SPELL).astype(np.int64)
    mean_weights = 1 if weights is None else np.add.reduceat(weights, first) / sizes
    return np.bincount(spans, mean_weights * (sizes - 1) / (spans * (spans - 1)), LONG_SPELL + 1).astype(
        float
    )
