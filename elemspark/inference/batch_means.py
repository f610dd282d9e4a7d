"""A pair's worth from saved statistics alone: each slice is one block of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import centred_products
from elemspark.inference.inflation import Pairs, VarianceInflation, settled_scale
from elemspark.model.features import Features
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.util.arrays import Floats, Sparse, spans

LEAST_SLICES = 16
_LEAST_BLOCKS = 8


@dataclass(frozen=True)
class BatchMeansVariance:
    """Implements `VarianceEstimator`.

    `slices` reads them again: each one's rows, and its features' products.
    """

    slices: Callable[[], Iterable[tuple[float, Floats]]]

    @classmethod
    def from_slices(
        cls, slices: Callable[[], Iterable[Statistics]], whole: Margins, features: Features
    ) -> BatchMeansVariance:
        return cls(
            lambda: (
                (stored.margins.counts[0] / whole.unit, centred_products(stored, whole, features))
                for stored in slices()
            )
        )

    def through(self, recipe: Callable[[Floats], Floats]) -> BatchMeansVariance:
        """For other features, which `recipe` makes of these, along the first axis."""
        return BatchMeansVariance(
            lambda: ((size, recipe(recipe(products).T)) for size, products in self.slices())
        )

    def inflation(self, pairs: Pairs) -> VarianceInflation:
        """Equation 18 of docs/inference.md. Heavy tails and dependence both show in how the slices differ."""
        u, v = (sparse.csr_array(side @ pairs.residuals) for side in (pairs.u, pairs.v))
        sizes, sums = [], []
        for n_rows, products in self.slices():
            sizes.append(float(n_rows))
            sums.append([_forms(left, products, right) for left, right in ((u, u), (v, v), (u, v))])
        n, (uu, vv, uv) = np.array(sizes), np.moveaxis(np.array(sums), 0, -1)
        model = np.maximum(uu.sum(axis=1) * vv.sum(axis=1) + uv.sum(axis=1) ** 2, 1e-300) / n.sum()
        departures = uv - np.outer(uv.sum(axis=1), n / n.sum())
        ratios, n_blocks, count = [np.ones(len(pairs))], [np.full(len(pairs), np.inf)], len(n)
        while count >= _LEAST_BLOCKS:  # days may depend on each other too
            first = np.arange(count) * len(n) // count
            shares = np.add.reduceat(n, first) / n.sum()
            spread = (np.add.reduceat(departures, first, axis=1) ** 2).sum(axis=1)
            ratios.append(spread / model / (1 - shares @ shares))
            n_blocks.append(np.full(len(pairs), (shares @ shares) ** 2 / (shares**4).sum()))
            count //= 4
        scale, pair = settled_scale(ratios, n_blocks), np.arange(len(pairs))
        factor, df = np.array(ratios)[scale, pair], np.array(n_blocks)[scale, pair] - 1
        return VarianceInflation(np.ones(len(pairs)), np.maximum(factor, 1), np.maximum(df, 1))


def _forms(left: Sparse, matrix: Floats, right: Sparse) -> Floats:
    """The diagonal of left · matrix · rightᵀ."""
    some = spans(left.shape[0], 2**22 // len(matrix))
    return np.concatenate([np.ravel(right[rows].multiply(left[rows] @ matrix).sum(axis=1)) for rows in some])
