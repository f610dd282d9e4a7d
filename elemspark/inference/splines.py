"""Whether two variables depend on each other, given any smooth effect of others: equation 35."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.inference.inflation import chi2_p_value
from elemspark.plan.terms import ranks_of
from elemspark.util.arrays import Floats

MOST_PRODUCTS = 256  # of two blocks; beyond this their variance is not worth its time
_ROUNDING = 1e-6  # of float32 sums, as a share of the largest


@dataclass(frozen=True)
class SplineTest:
    """χ² of all the products of two residuals, with `df`; and that of any `straight` one alone."""

    statistic: float
    df: int
    straight: float | None

    def p_value(self, factor: float, variance_df: float) -> float:
        """Bonferroni's rule joins the two. The rows are worth 1/`factor` of their count."""
        tests = [(self.statistic, self.df)] + [(self.straight, 1)] * (self.straight is not None)
        statistics, df = np.array(tests).T
        return min(len(tests) * float(chi2_p_value(statistics / factor, df, np.array(variance_df)).min()), 1)


def splines(scores: Floats, n_pieces: int) -> Floats:
    """(n_pieces + 4, rows) The normal scores, and cubic B-splines of their ranks. All are 0 where missing."""
    seen = np.flatnonzero(~np.isnan(scores))
    place = (ranks_of(scores[seen]) + 1) * np.float32(n_pieces / 2)
    piece = np.minimum(place.astype(np.int64), n_pieces - 1)
    t = place - piece.astype(np.float32)
    basis, u = np.zeros((n_pieces + 4, len(scores)), np.float32), 1 - t
    for ahead, value in enumerate((u * u * u, 4 - 3 * t * t * (1 + u), 4 - 3 * u * u * (1 + t), t * t * t)):
        basis[piece + ahead, seen] = value / 2
    basis[-1, seen] = scores[seen]
    return basis


def spline_test(
    ends: tuple[Floats, Floats],
    given: Floats,
    weights: Floats | None,
    trends: tuple[Floats, Floats] | None,
    n_pieces: int,
) -> SplineTest:
    """sᵀ(Σ zzᵀ)⁺s (m − g)/m, where s = Σz and z has a row's products of the two ends' residuals.

    ends       (a, m), (b, m)  their features
    given      (g, m)          which must span a constant
    trends     (a,), (b,)      the ends' straight directions
    n_pieces   if not 0, splines of the first end's predicted value are given too. A curve of a sum has the
               products of its terms in it, and no sum of their own splines does
    """
    roots = np.float32(1) if weights is None else np.sqrt(weights).astype(np.float32)
    first, cells, given = ends[0], np.vstack(ends) * roots, given if weights is None else given * roots
    inverse, rank = _inverse(given @ given.T)
    if n_pieces:
        predicted = ((given @ cells[0]) @ inverse).astype(np.float32) @ given / roots
        scores = (predicted - predicted.mean()) / max(predicted.std(), _ROUNDING)
        cells = np.vstack([cells, splines(scores, n_pieces) * roots, scores**2 * roots])
    cells -= ((cells @ given.T) @ inverse).astype(np.float32) @ given
    left, more = np.split(cells, [len(first) + len(ends[1])])
    if n_pieces:
        inverse, more_rank = _inverse(more @ more.T, _ROUNDING * given.shape[1])
        left, rank = left - ((left @ more.T) @ inverse).astype(np.float32) @ more, rank + more_rank
    products = (left[: len(first), None] * left[len(first) :]).reshape(-1, left.shape[1])
    sums, variance = products.sum(axis=1, dtype=np.float64), products @ products.T
    inverse, df = _inverse(variance)
    free, straight = 1 - rank / left.shape[1], None
    if trends:
        along = np.kron(*trends)
        straight = float(free * (along @ sums) ** 2 / max(along @ variance @ along, 1e-30))
    return SplineTest(float(free * sums @ inverse @ sums), max(df, 1), straight)


def _inverse(gram: Floats, least: float = _ROUNDING) -> tuple[Floats, int]:
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    varies = values > max(_ROUNDING * values[-1], least)
    return (vectors[:, varies] / values[varies]) @ vectors[:, varies].T, int(varies.sum())
