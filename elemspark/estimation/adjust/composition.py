"""From the correlations of centred log-ratios to those of the amounts that the shares came from.

The log-ratios c are the log amounts y less an unknown t in each row. They sum to zero, and taken as they are
they would all be joined. If y has the precision Θ, then t given c is normal, with the mean −wᵀc for
w = Θ1/1ᵀΘ1 and the variance τ = 1/1ᵀΘ1. So Cov(y) = A Cov(c) Aᵀ + τ11ᵀ, where A = I − 1wᵀ. That and a sparse
Θ are found in turns, as in the EM algorithm.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.search.edges import significant
from elemspark.estimation.search.neighbours import search
from elemspark.model.features import Features
from elemspark.util.arrays import Floats, Ints

_LEAST_WEIGHTS = (0.2, 0.1, 0.05)  # strong edges first, or a dense early graph would absorb t
_STEPS = 20  # on each graph
_LEAST_VARIANCE = 0.05  # of an amount, as a share of its log-ratio's


def of_amounts(ratios: DenseCovariances, features: Features, fdr: float) -> DenseCovariances:
    k, std = features.n_numeric, features.std
    covariance = ratios.correlation.matrix[:k, :k] * np.outer(std, std)
    # For independent amounts, Var(cᵢ) = (1 − 2/k) Var(yᵢ) + Σ Var(y)/k².
    variances = (std**2 - (std**2).sum() / (k * (k - 1))) * k / max(k - 2, 1)
    sums = 1 / np.maximum(variances, _LEAST_VARIANCE * std**2)
    for least in _LEAST_WEIGHTS:
        source = _with_sums(ratios, std, sums)
        edges = significant(search(source, least, features.name_rank), source.shapes, fdr, least)
        edges = edges[np.maximum(edges.first, edges.second) < k]
        ends, others = np.append(edges.first, edges.second), np.append(edges.second, edges.first)
        members = [np.append(i, others[ends == i]) for i in range(k)]
        for _ in range(_STEPS):
            if (update := _precision_sums(covariance, sums, members)).sum() > 0:
                sums = update
    return _with_sums(ratios, std, sums)


def _shift(covariance: Floats, sums: Floats) -> Floats:
    """The a with Cov(y) = Cov(c) + a1ᵀ + 1aᵀ, from `sums` = Θ1."""
    w = sums / sums.sum()
    return np.asarray((w @ covariance @ w + 1 / sums.sum()) / 2 - covariance @ w)


def _precision_sums(covariance: Floats, sums: Floats, members: list[Ints]) -> Floats:
    """Θ1, with each row of Θ from a variable's regression on its neighbours, which follow it in `members`."""
    shift = _shift(covariance, sums)
    local = (covariance[np.ix_(member, member)] + shift[member] + shift[member, None] for member in members)
    return np.array([np.linalg.lstsq(matrix, np.ones(len(matrix)), rcond=None)[0][0] for matrix in local])


def _with_sums(ratios: DenseCovariances, std: Floats, sums: Floats) -> DenseCovariances:
    k, matrix = len(std), ratios.correlation.matrix.copy()
    matrix[:k] *= std[:, None]
    matrix[:, :k] *= std
    shift = _shift(matrix[:k, :k], sums)
    matrix[:k, :k] += shift + shift[:, None]
    matrix[:k, k:] -= sums / sums.sum() @ matrix[:k, k:]
    matrix[k:, :k] = matrix[:k, k:].T
    scale = np.append(np.diagonal(matrix)[:k] ** -0.5, np.ones(len(matrix) - k))
    return DenseCovariances(
        replace(ratios.correlation, matrix=matrix * np.outer(scale, scale)), ratios.shapes
    )
