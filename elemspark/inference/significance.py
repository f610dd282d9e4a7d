"""Ranking many tests, and choosing which to accept. Equation numbers are those of docs/inference.md."""

from __future__ import annotations

import numpy as np

from elemspark.util.arrays import Bools, Floats, Ints

_CLEAR_ERRORS = 2  # standard errors between a weight and 0; its 95% interval takes 1.96 of them


def excludes_zero(weight: Floats | float, error: Floats | float) -> Bools:
    """Tell whether each weight's 95% interval lies on one side of 0, which every edge's must."""
    return np.asarray(np.abs(weight) >= _CLEAR_ERRORS * error)


def error_given_sign(weight: Floats | float, error: Floats | float) -> Floats:
    """Return the largest error, up to `error`, that leaves 0 out of the weight's interval.

    This is for a pair that a second test has found, such as that of blocks or strata. A weight that varies
    widely among the rows has a large error, though that test has ruled out 0. Its size stays in doubt.
    """
    return np.asarray(np.minimum(error, np.abs(weight) / _CLEAR_ERRORS))


def normal_score(statistic: Floats, df: Floats | Ints) -> Floats:
    """A χ² statistic on the normal scale (Wilson and Hilferty), to rank tests whose tails underflow."""
    spread = 2 / (9 * np.maximum(df, 1))
    return np.asarray((np.cbrt(statistic / np.maximum(df, 1)) - 1 + spread) / np.sqrt(spread))


def q_values(p_values: Floats, n_tests: float) -> Floats:
    """Benjamini and Hochberg's adjusted values: the least m p₍ⱼ₎ / j over j ≥ i, equation 13.

    `p_values` is 1-d, and those of the m = `n_tests` tests that it does not list count as 1.
    """
    order = np.argsort(p_values)
    scaled = p_values[order] * n_tests / np.arange(1, len(order) + 1)
    q = np.empty(len(order))
    q[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return q
