"""Soft-thresholding, by entry and by group."""

from collections.abc import Callable

import numpy as np

from elemspark.util.arrays import Floats


def soft_threshold(values: Floats, threshold: float) -> Floats:
    """sign(x) max(|x| - t, 0)."""
    return np.asarray(values - np.clip(values, -threshold, threshold))


def dual_norm(groups: Floats, alpha: float) -> Floats:
    """Each row's norm with the exponent that is dual to `alpha`."""
    return np.asarray(np.linalg.norm(groups, ord=1 / (1 - 1 / alpha), axis=1))


def group_threshold(groups: Floats, lam: float, alpha: float) -> Floats:
    """For each row b, the θ of least α-norm with ‖θ − b‖ ≤ λ in the dual norm, for α from 2 to infinity.

    Beyond α = 2 this is not the proximal operator. At the optimum, what is cut from each entry is in
    proportion to |θ|^((α − 1)²), so a root search on the largest entry's cut settles all of them.
    Padding a row with zeros changes nothing.
    """
    norms = dual_norm(groups, alpha)
    theta = np.zeros_like(groups)
    alive = norms > lam
    if alpha == 2 or lam == 0:
        theta[alive] = groups[alive] * (1 - lam / norms[alive, None])
        return theta
    sizes = np.abs(groups[alive])
    peak = sizes.max(axis=1, keepdims=True)

    def kept(peak_cut: Floats) -> Floats:
        height = np.maximum(peak - peak_cut, 1e-300)
        clipped = np.minimum(sizes, height)
        if np.isinf(alpha):
            return np.asarray(clipped)
        return _bisect(lambda t: t + peak_cut * (t / height) ** ((alpha - 1) ** 2) - sizes, clipped)

    peak_cut = _bisect(lambda cut: dual_norm(sizes - kept(cut), alpha)[:, None] - lam, np.minimum(peak, lam))
    theta[alive] = np.sign(groups[alive]) * kept(peak_cut)
    return theta


def keeping(sizes: Floats, count: int) -> float:
    """The threshold that the `count` largest sizes exceed: midway between the last in and the first out."""
    largest = np.sort(sizes)[::-1]
    if count >= len(largest):
        return 0.0
    return float(largest[count - 1 : count + 1].mean() if count else largest[0] * 1.01)


def _bisect(rising: Callable[[Floats], Floats], high: Floats) -> Floats:
    """The roots, between 0 and `high`, of a function that rises in each entry."""
    low = np.zeros_like(high)
    for _ in range(52):
        middle = (low + high) / 2
        above = rising(middle) > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.asarray((low + high) / 2)
