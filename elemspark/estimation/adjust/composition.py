"""From the correlations of centred log-ratios to those of the amounts that the shares came from.

The log-ratios c are the log amounts y less an unknown t in each row. They sum to zero, and taken as they are
they would all be joined. If y has the precision Θ, then t given c is normal, with the mean −wᵀc for
w = Θ1/1ᵀΘ1 and the variance τ = 1/1ᵀΘ1. So Cov(y) = A Cov(c) Aᵀ + τ11ᵀ, where A = I − 1wᵀ. That and a sparse
Θ are found in turns, as in the EM algorithm. Hidden factors are no part of Θ, so they are left out of that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.estimation.search.edges import significant
from elemspark.estimation.search.neighbours import search
from elemspark.util.arrays import Floats, Ints

_LEAST_WEIGHTS = (0.2, 0.1, 0.05)  # strong edges first, or a dense early graph would absorb t
_STEPS = 20  # on each graph
_LEAST_VARIANCE = 0.05  # of an amount, as a share of its log-ratio's


@dataclass(frozen=True)
class Composition:
    """`parts` are the positions of the numbers that are log-ratios, and `std` has their deviations."""

    ratios: DenseCovariances
    parts: Ints
    std: Floats
    name_rank: Ints
    fdr: float

    @property
    def units(self) -> Floats:
        """(features,) Those of the `ratios`."""
        units = np.ones(self.ratios.shapes.starts[-1])
        units[self.parts] = self.std
        return units

    def of_amounts(
        self, loadings: Floats, n_graphs: int = len(_LEAST_WEIGHTS)
    ) -> tuple[DenseCovariances, Floats]:
        """`loadings` are (features, factors), with the parts in logs. Also returns each feature's unit."""
        parts, k, everyone = self.parts, len(self.parts), np.arange(len(self.name_rank))
        loadings, units = loadings.copy(), self.units
        loadings[parts] -= loadings[parts].mean(axis=0)
        shared = loadings @ loadings.T
        own = self.ratios.correlation.matrix * np.outer(units, units) - shared
        covariance = own[np.ix_(parts, parts)]

        def with_sums(sums: Floats) -> DenseCovariances:
            matrix = _of_amounts(own, parts, sums) + shared
            units[parts] = np.sqrt(np.diagonal(matrix)[parts])
            correlation = replace(self.ratios.correlation, matrix=matrix / np.outer(units, units))
            return DenseCovariances(correlation, self.ratios.shapes)

        # For independent amounts, Var(cᵢ) = (1 − 2/k) Var(yᵢ) + Σ Var(y)/k².
        squares = np.maximum(np.diagonal(covariance), _LEAST_VARIANCE * self.std**2)
        variances = (squares - squares.sum() / (k * (k - 1))) * k / max(k - 2, 1)
        sums = 1 / np.maximum(variances, _LEAST_VARIANCE * squares)
        for least in _LEAST_WEIGHTS[:n_graphs]:
            source: Covariances = with_sums(sums)
            if loadings.size:
                source = source.partial_out(everyone, loadings / units[:, None])[0]
            edges = significant(search(source, least, self.name_rank), source.shapes, self.fdr, least)
            edges = edges[np.isin(edges.first, parts) & np.isin(edges.second, parts)]
            first, second = np.searchsorted(parts, edges.first), np.searchsorted(parts, edges.second)
            ends, others = np.append(first, second), np.append(second, first)
            members = [np.append(i, others[ends == i]) for i in range(k)]
            for _ in range(_STEPS):
                if (update := _precision_sums(covariance, sums, members)).sum() > 0:
                    sums = update
        return with_sums(sums), units


def _shift(covariance: Floats, sums: Floats) -> Floats:
    """The a with Cov(y) = Cov(c) + a1ᵀ + 1aᵀ, from `sums` = Θ1."""
    w = sums / sums.sum()
    return np.asarray((w @ covariance @ w + 1 / sums.sum()) / 2 - covariance @ w)


def _precision_sums(covariance: Floats, sums: Floats, members: list[Ints]) -> Floats:
    """Θ1, with each row of Θ from a variable's regression on its neighbours, which follow it in `members`."""
    shift = _shift(covariance, sums)
    local = (covariance[np.ix_(member, member)] + shift[member] + shift[member, None] for member in members)
    return np.array([np.linalg.lstsq(matrix, np.ones(len(matrix)), rcond=None)[0][0] for matrix in local])


def _of_amounts(covariance: Floats, parts: Ints, sums: Floats) -> Floats:
    matrix = covariance.copy()
    rest, among = np.setdiff1d(np.arange(len(matrix)), parts), np.ix_(parts, parts)
    shift = _shift(matrix[among], sums)
    matrix[among] += shift + shift[:, None]
    across = matrix[np.ix_(parts, rest)]
    across -= sums / sums.sum() @ across
    matrix[np.ix_(parts, rest)], matrix[np.ix_(rest, parts)] = across, across.T
    return matrix
