"""Whether two categories depend on each other within each combination of some others.

Unlike a linear test, this holds however those others interact. Equations are in docs/inference.md.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from elemspark.util.arrays import MIXING, Floats, Ints

_CONTINUITY = 0.5  # added to each count's variance, so that a lone coincidence is no evidence
_G_SCALE = 1.15  # by which G² exceeds χ² in strata of the least size
_ROWS_A_DF = 5
_FEW_IDS = 2**10
MOST_DF, MOST_CELLS = 1000, 2**23  # beyond these a table of counts is not worth its time


@dataclass(frozen=True)
class Strata:
    """Each row's cell of the columns' table is its `ids`, below `n_ids`.

    `shared` has the ids of the strata: the cells that have no missing value, and more than one row.
    """

    ids: Ints
    n_ids: int
    shared: Ints
    sizes: Ints  # of all the strata, those of one row too

    @classmethod
    def from_columns(cls, columns: Sequence[tuple[Ints, int]], n_rows: int) -> Strata:
        """From the codes and the number of levels of each column. A code of that number is a missing cell."""
        count = math.prod(n_levels + 1 for _, n_levels in columns)
        hashed = count > 8 * n_rows
        ids: Any = np.zeros(n_rows, np.int64 if hashed else np.int32)
        complete = np.ones(n_rows, bool)
        for codes, n_levels in columns:
            ids *= MIXING if hashed else n_levels + 1
            ids += codes
            complete &= codes < n_levels
        if hashed:
            kinds, ids = np.unique(ids, return_inverse=True)
            count = len(kinds)
        sizes = np.bincount(ids if complete.all() else ids[complete], minlength=count)
        shared = np.flatnonzero(sizes > 1)
        if count > max(2 * len(shared), _FEW_IDS):  # numbered again, with 0 for all the others
            ids = np.where(sizes > 1, np.cumsum(sizes > 1), 0).astype(np.int32).take(ids)
            count, shared = len(shared) + 1, np.arange(len(shared)) + 1
        return cls(ids, count, shared, sizes[sizes > 0])

    @property
    def count(self) -> int:
        return len(self.shared)

    def counts(
        self, first: tuple[Ints, int], second: tuple[Ints, int], weights: Floats | None = None
    ) -> Floats:
        """(strata, k, l) of the rows that have both. Under `weights`, a stratum adds up to (Σw)²/Σw²."""
        (a, height), (b, width) = first, second
        shape = (self.n_ids, height + 1, width + 1)
        cells = self.ids * shape[1]
        cells += a
        cells *= shape[2]
        cells += b

        def summed(values: Floats | None) -> Floats:
            table = np.bincount(cells, values, math.prod(shape)).reshape(shape)
            return table[self.shared, :-1, :-1].astype(float)

        if weights is None:
            return summed(None)
        counts, squares = summed(weights), summed(weights**2).sum(axis=(1, 2), keepdims=True)
        return np.asarray(counts * counts.sum(axis=(1, 2), keepdims=True) / np.where(squares, squares, 1))


@dataclass(frozen=True)
class StratifiedTest:
    """`counts` is (strata, k, l)."""

    counts: Floats

    @cached_property
    def varying(self) -> Floats:
        """The strata in which both ends vary, as only those say anything."""
        counts = self.counts
        return np.asarray(counts[(_n_present(counts, 2) > 1) & (_n_present(counts, 1) > 1)])

    @cached_property
    def pooled(self) -> tuple[float, int]:
        """The generalised Cochran–Mantel–Haenszel χ² and its degrees of freedom: equation 20."""
        if not len(counts := self.varying):
            return 0.0, 1
        # Each end's commonest level is left out, as the others' counts determine it.
        rows, columns, n = counts.sum(axis=2), counts.sum(axis=1), counts.sum(axis=(1, 2))
        i, j = (
            np.argsort(-side.sum(axis=0), kind="stable")[1 : np.count_nonzero(side.sum(axis=0))]
            for side in (rows, columns)
        )
        a, b = rows[:, i] / n[:, None], columns[:, j] / n[:, None]
        departure = (counts.sum(axis=0)[np.ix_(i, j)] - (a.T * n) @ b).ravel()
        left, right = _multinomial(a) * (n**2 / np.maximum(n - 1, n / 2))[:, None], _multinomial(b)
        variance = (left.T @ right).reshape(len(i), len(i), len(j), len(j)).swapaxes(1, 2)
        variance = variance.reshape(len(departure), -1)
        factor = linalg.cho_factor(variance + _CONTINUITY * np.eye(len(departure)), check_finite=False)
        # A direction counts as far as it has variance, since levels often never meet in a stratum.
        df = np.trace(linalg.cho_solve(factor, variance, check_finite=False))
        return float(departure @ linalg.cho_solve(factor, departure, check_finite=False)), int(np.ceil(df))

    @cached_property
    def summed(self) -> tuple[float, int]:
        """G² over the strata that are large enough for it, and its degrees of freedom: equation 21."""
        counts = self.varying
        df, n = (_n_present(counts, 2) - 1) * (_n_present(counts, 1) - 1), counts.sum(axis=(1, 2))
        large = n >= _ROWS_A_DF * (df + 1)
        counts, n = counts[large], n[large]
        terms = (counts, counts.sum(axis=2), counts.sum(axis=1), n)
        cells, rows, columns, totals = (np.vdot(term, np.log(term + (term == 0))) for term in terms)
        return max(2 * float(cells - rows - columns + totals), 0) / _G_SCALE, max(int(df[large].sum()), 1)

    @property
    def effect(self) -> float:
        """On the scale of a weight: √(1 − exp(−χ²/n)), with what chance gives taken from χ²."""
        beyond = max(statistic - df for statistic, df in (self.pooled, self.summed))
        return float(np.sqrt(-np.expm1(-max(beyond, 0) / max(self.counts.sum(), 1))))


def _n_present(counts: Floats, axis: int) -> Ints:
    return np.asarray(np.count_nonzero(counts.sum(axis=axis), axis=1))


def _multinomial(shares: Floats) -> Floats:
    """(strata, k²) diag(p) − ppᵀ."""
    return np.asarray(
        (shares[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None, :])).reshape(len(shares), -1)
    )
