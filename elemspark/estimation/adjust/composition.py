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


def of_amounts(ratios: DenseCovariances, features: Features, parts: Ints, fdr: float) -> DenseCovariances:
    """`parts` are the positions of the numbers that are log-ratios."""
    k, std = len(parts), features.std[parts]
    covariance = ratios.correlation.matrix[np.ix_(parts, parts)] * np.outer(std, std)
    # For independent amounts, Var(cᵢ) = (1 − 2/k) Var(yᵢ) + Σ Var(y)/k².
    variances = (std**2 - (std**2).sum() / (k * (k - 1))) * k / max(k - 2, 1)
    sums = 1 / np.maximum(variances, _LEAST_VARIANCE * std**2)
    for least in _LEAST_WEIGHTS:
        source = _with_sums(ratios, parts, std, sums)
        edges = significant(search(source, least, features.name_rank), source.shapes, fdr, least)
        edges = edges[np.isin(edges.first, parts) & np.isin(edges.second, parts)]
        first, second = np.searchsorted(parts, edges.first), np.searchsorted(parts, edges.second)
        ends, others = np.append(first, second), np.append(second, first)
        members = [np.append(i, others[ends == i]) for i in range(k)]
        for _ in range(_STEPS):
            if (update := _precision_sums(covariance, sums, members)).sum() > 0:
                sums = update
    return _with_sums(ratios, parts, std, sums)


def _shift(covariance: Floats, sums: Floats) -> Floats:
    """The a with Cov(y) = Cov(c) + a1ᵀ + 1aᵀ, from `sums` = Θ1."""
    w = sums / sums.sum()
    return np.asarray((w @ covariance @ w + 1 / sums.sum()) / 2 - covariance @ w)


def _precision_sums(covariance: Floats, sums: Floats, members: list[Ints]) -> Floats:
    """Θ1, with each row of Θ from a variable's regression on its neighbours, which follow it in `members`."""
    shift = _shift(covariance, sums)
    local = (covariance[np.ix_(member, member)] + shift[member] + shift[member, None] for member in members)
    return np.array([np.linalg.lstsq(matrix, np.ones(len(matrix)), rcond=None)[0][0] for matrix in local])


def _with_sums(ratios: DenseCovariances, parts: Ints, std: Floats, sums: Floats) -> DenseCovariances:
    matrix = ratios.correlation.matrix.copy()
    rest, among = np.setdiff1d(np.arange(len(matrix)), parts), np.ix_(parts, parts)
    matrix[parts] *= std[:, None]
    matrix[:, parts] *= std
    shift = _shift(matrix[among], sums)
    matrix[among] += shift + shift[:, None]
    across = matrix[np.ix_(parts, rest)]
    across -= sums / sums.sum() @ across
    matrix[np.ix_(parts, rest)], matrix[np.ix_(rest, parts)] = across, across.T
    scale = np.ones(len(matrix))
    scale[parts] = np.diagonal(matrix)[parts] ** -0.5
    return DenseCovariances(
        replace(ratios.correlation, matrix=matrix * np.outer(scale, scale)), ratios.shapes
    )
