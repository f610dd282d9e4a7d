"""Nickell's bias. An entity's mean holds its own future, so a centred past leans against the innovation.

With few steps an entity that shrinks each variable's own lags, and makes leads that run backwards. The lean
has a closed form in the slopes, as in Dhaene and Jochmans (2016), so the two are found in turns.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from elemspark.estimation.temporal.regressions import regressed, sandwiched, slope_matrix
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Floats, Ints, Sparse

_MOST_TURNS, _SETTLED = 40, 1e-4
_FADED = 1e-3  # the share of an innovation's effect at which it is no longer followed
_GROWTH = 1.002  # the most that an effect may gain in a step, once it has had time to spread


def pairs_at_distance(spans: Floats, n_free: float) -> Floats:
    """w_d/D of equation 26, for d = 0, 1, …: Σ_m spans[m] (m − d)₊."""
    beyond = np.cumsum(spans[::-1])[::-1]
    return np.trim_zeros(np.cumsum(beyond[::-1])[::-1][1:], "b") / n_free


def unbiased(matrix: Floats, shapes: Shapes, lists: Sequence[Ints], weights: Floats) -> Floats:
    """The stacked covariance as it would be if the innovations did not lean: equation 27.

    `lists` has the regression of every variable, and `weights` are from `pairs_at_distance`.
    """
    corrected, slopes, moved = matrix, None, np.inf
    for _ in range(_MOST_TURNS):
        before, slopes = (
            slopes,
            _not_explosive(slope_matrix(regressed(corrected, shapes, lists), len(matrix))),
        )
        if before is not None and not _SETTLED < (moved_now := abs(slopes - before).max()) < 2 * moved:
            break
        n, moved = slopes.shape[0], moved if before is None else min(moved, moved_now)
        bias = _bias(slopes, sandwiched(sparse.eye(n, len(matrix)) - slopes, matrix), weights)
        corrected, through = matrix.copy(), slopes[:, n:] @ bias.T
        corrected[:n, n:] -= bias
        corrected[n:, :n] -= bias.T
        corrected[:n, :n] -= through + through.T
    return corrected


def _not_explosive(slopes: Sparse) -> Sparse:
    """With each feature's own lags adding up to 1 at most. Beyond that there may be no fixed point."""
    n = slopes.shape[0]
    own_lag_sums = sum(slopes.diagonal(first) for first in range(n, slopes.shape[1], n))
    return sparse.csr_array(sparse.diags(1 / np.maximum(own_lag_sums, 1)) @ slopes)


def _bias(slopes: Sparse, innovations: Floats, weights: Floats) -> Floats:
    """(features, past features) B_k = −Σ_j w_{j+k} (Φ_j Σ)ᵀ, for an innovation's effect Φ_j after j steps."""
    n = len(innovations)
    lags, on_past = slopes.shape[1] // n - 1, sparse.csr_array(slopes[:, n:])
    weights, variances = np.pad(weights, (0, lags + 1)), np.diagonal(innovations)
    spread = np.sqrt(np.where(variances > EXACT**2, variances, np.inf))
    effects, bias, peak = np.vstack([innovations, np.zeros((n * (lags - 1), n))]), np.zeros((lags, n, n)), 0.0
    for j in range(len(weights) - lags - 1):
        bias -= weights[j + 1 : j + 1 + lags, None, None] * effects[:n].T
        effects = np.vstack([on_past @ effects, effects[:-n]])
        size = np.abs(effects.reshape(lags, n, n) / spread / spread[:, None]).max()
        if size < _FADED:
            break
        peak = max(peak, size) if j < 8 * lags else peak * _GROWTH
        effects *= min(peak / size, 1)
    return np.hstack(list(bias))
