"""How surprising a partial correlation is, and which of many tests to accept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from elemspark.arrays import Floats, Ints
from elemspark.model.features import EXACT


@dataclass(frozen=True)
class Entry:
    """What a candidate needs to enter a regression: a tail below `level`, and this partial correlation."""

    level: float
    min_weight: float


def wilks(log_lambda: Floats, n_rows: Floats, n_given: Floats | Ints | int, df_sum: Ints | int = 2) -> Floats:
    """The likelihood-ratio statistic with Bartlett's correction. log Λ is the sum of log(1 − ρ²)."""
    return np.asarray(-np.maximum(n_rows - 1 - n_given - (df_sum + 1) / 2, 0) * log_lambda)


def log_unexplained(squared_correlation: Floats) -> Floats:
    return np.asarray(np.log1p(-np.clip(squared_correlation, 0, 1 - EXACT / 10)))


def tempered(correlation: Floats, n_rows: Floats, skew_product: Floats) -> Floats:
    """Correlations shrunk to what their evidence is worth where both variables are skewed.

    For two rare events the sum of products is a count whose mean, n / (γ₁γ₂)², is the expected number of
    coincidences. Its tail is Poisson's, far heavier than the normal one; each correlation is cut to the
    value whose normal tail equals it. For a symmetric variable the mean is infinite and nothing changes.
    """
    root_n = np.sqrt(np.broadcast_to(n_rows, correlation.shape))
    z = np.abs(correlation) * root_n
    skewed = (correlation * skew_product > 0) & (z > 1) & (z * np.abs(skew_product) > 0.01 * root_n)
    if not skewed.any():
        return correlation
    z, root_n = z[skewed], root_n[skewed]
    mean = (root_n / np.broadcast_to(skew_product, correlation.shape)[skewed]) ** 2
    count = mean + z * np.sqrt(mean)
    tail = special.gammainc(count, mean)
    deviance = np.sqrt(2 * np.maximum(special.xlogy(count, count / mean) - count + mean, 0))
    worth = np.clip(np.where(tail > 1e-300, -special.ndtri(tail), deviance), 0, z)
    out = correlation.copy()
    out[skewed] = np.sign(correlation[skewed]) * worth / root_n
    return out


def normal_score(statistic: Floats, df: Floats | Ints) -> Floats:
    """A χ² statistic on the normal scale (Wilson and Hilferty), to rank tests whose tails underflow."""
    spread = 2 / (9 * np.maximum(df, 1))
    return np.asarray((np.cbrt(statistic / np.maximum(df, 1)) - 1 + spread) / np.sqrt(spread))


def q_values(p_values: Floats, n_tests: float) -> Floats:
    """Benjamini and Hochberg's adjusted values, where the tests not listed count as p = 1."""
    order = np.argsort(p_values)
    scaled = p_values[order] * n_tests / np.arange(1, len(order) + 1)
    q = np.empty(len(order))
    q[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return q


def first_best(scores: Floats) -> Ints:
    """argmax along the last axis, with ties broken by position and not by rounding error."""
    best = scores.max(axis=-1, keepdims=True)
    return np.asarray((scores >= best - 1e-9 * np.abs(best)).argmax(axis=-1))
