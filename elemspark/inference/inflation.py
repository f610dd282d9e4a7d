"""How many independent, light-tailed rows a pair's evidence is worth. Equations are in docs/inference.md.

The model's variances stand unless the rows contradict them, for one pair or over all the pairs together.
Taking the larger of two estimates every time would cost a clean table a good part of its power.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse, special

from elemspark.inference.conditional import log_unexplained
from elemspark.util.arrays import Bools, Floats, Ints, Sparse

FAR_FEWER = 2  # rows for each one that they are worth, from which the user is told

_OWN_LEVEL = 1e-4  # at which one pair's rows contradict the model
_POOLED_ERRORS = 3  # standard errors by which all the pairs together do
_MATERIAL = 0.08  # a variance that is larger by less than this share changes no conclusion
# Below this many blocks a test has so little power that only a far larger variance is heeded.
_FEW_BLOCKS, _MATERIAL_FOR_FEW = 12, 0.6
# On such rows near misses are conditioned on too. On planted grids a weight then spreads by this much more
# than one from the true neighbours.
_CHOICE = 1.05
_LEAST_LEFT = 0.02  # of the effective rows, where the slopes would use them all
_OUTLYING = 3  # beyond this factor for the tails, a few rows may be all the evidence


@dataclass(frozen=True)
class Pairs:
    """Pairs of variables, and how to make their two residuals u and v.

    residuals   (features, features)  I − B, which takes a row to each feature's residual in its regression
    u, v        (pairs, features)     each end's residual given all but the other, as a sum of those: eq. 15
    """

    first: Ints
    second: Ints
    residuals: Sparse
    u: Sparse
    v: Sparse

    def __len__(self) -> int:
        return len(self.first)

    def sides(self) -> tuple[Sparse, Sparse]:
        """(pairs, features) u and v as sums of the features."""
        return sparse.csr_array(self.u @ self.residuals), sparse.csr_array(self.v @ self.residuals)


@dataclass(frozen=True)
class VarianceInflation:
    """The two factors that multiply each pair's variance. The `design_effect` has `df` degrees of freedom."""

    kurtosis_factor: Floats
    design_effect: Floats
    df: Floats

    @classmethod
    def full(cls, n_pairs: int) -> VarianceInflation:
        return cls(np.ones(n_pairs), np.ones(n_pairs), np.full(n_pairs, np.inf))

    def __getitem__(self, pairs: Ints | Bools) -> VarianceInflation:
        return VarianceInflation(self.kurtosis_factor[pairs], self.design_effect[pairs], self.df[pairs])

    @property
    def factor(self) -> Floats:
        return self.kurtosis_factor * self.design_effect

    @property
    def is_full(self) -> bool:
        return bool((self.factor == 1).all() and np.isinf(self.df).all())

    @property
    def has_outliers(self) -> Bools:
        return self.kurtosis_factor > _OUTLYING

    def statistic(self, statistic: Floats, weight: Floats, n_rows: Floats) -> Floats:
        """The model's χ², cut to this worth: equation 19. Under wild tails it is the self-normalised one.

        The model's cut for skew is in `kurtosis_factor` too. A strong edge gets it back; for a weak one it
        also guards against slopes that wild rows have bent.
        """
        squared = np.maximum(weight**2, 1e-12)
        information = -log_unexplained(squared)
        plain = statistic + squared * np.maximum(n_rows * information - statistic, 0)
        plain *= np.where(self.has_outliers, squared / information / (1 + squared), 1)
        return np.asarray(np.minimum(statistic, plain / self.kurtosis_factor) / self.design_effect)

    def error(self, error: Floats) -> Floats:
        """A standard error that is widened so that ± 1.96 of it still covers 95%."""
        widened = error * np.sqrt(self.factor) * np.where(self.factor > 1, _CHOICE, 1)
        return np.asarray(widened * special.stdtrit(self.df, 0.975) / special.ndtri(0.975))


class VarianceEstimator(Protocol):
    """Something that knows more of the rows than their sums do."""

    def inflation(self, pairs: Pairs) -> VarianceInflation: ...


def chi2_p_value(statistic: Floats, df: Floats | Ints, variance_df: Floats) -> Floats:
    """The p-value of a χ² whose scale was estimated on `variance_df` degrees of freedom, which is F's."""
    estimated = special.fdtrc(df, np.minimum(variance_df, 1e9), statistic / df)
    return np.asarray(np.where(np.isinf(variance_df), special.chdtrc(df, statistic), estimated))


def tail_factor(ratio: Floats, n_rows: Floats, applies: Bools) -> Floats:
    """`ratio` (pairs,) is equation 16. For normal rows it is 1, with the variance 8/m and a long tail."""
    error = np.sqrt(8 / np.maximum(n_rows, 1))
    bound = 1 + np.maximum(4 * error + 5 * error**2, _MATERIAL)
    heeded = ratio > bound
    if applies.any():
        heeded |= _exceeds_together(ratio[applies], bound[applies], error[applies], _MATERIAL)
    return np.where(heeded & applies, np.maximum(ratio, 1), 1)


def exceeds(ratio: Floats, n_blocks: Floats) -> Bools:
    """Whether a ratio of two variances is above 1, where the upper one rests on `n_blocks`. Both (pairs,)."""
    known, df = n_blocks >= 4, np.maximum(n_blocks - 1, 1)
    if not known.any():
        return known
    counts, back = np.unique(df.round(), return_inverse=True)
    bound = np.maximum(special.chdtri(counts, _OWN_LEVEL) / counts, 1 + _MATERIAL)[back]
    material = _MATERIAL if n_blocks.max() >= _FEW_BLOCKS else _MATERIAL_FOR_FEW
    together = _exceeds_together(ratio[known], bound[known], np.sqrt(2 / df[known]), material)
    return np.asarray(known & ((ratio > bound) | together))


def settled_scale(ratios: Sequence[Floats], n_blocks: Sequence[Floats]) -> Ints:
    """(pairs,) The first of ever longer blocks beyond which the variance no longer grows.

    `ratios[k]` is equation 17 for `n_blocks[k]` blocks. The first are those of single rows, and are all 1.
    """
    scale = np.full(len(ratios[0]), len(ratios) - 1)
    for fine in reversed(range(len(ratios) - 1)):
        base = np.maximum(ratios[fine], 1)
        grows = [exceeds(ratios[k] / base, n_blocks[k]) for k in range(fine + 1, len(ratios))]
        scale = np.where(np.logical_or.reduce(grows), scale, fine)
    return scale


def cut_off(ratios: Floats, scale: Ints, n_blocks: Sequence[int]) -> Floats:
    """(pairs,) What makes up for the dependence across the blocks' borders. `ratios` is (pairs, scales).

    That loss falls as 1/length, so the growth from the next shorter blocks tells how much of it is left.
    """
    factor = np.ones(len(scale))
    for k in np.unique(scale[scale > 0]).tolist():
        shorter, longer = ratios[scale == k, k - 1 : k + 1].mean(axis=0)
        factor[scale == k] += max(1 - shorter / longer, 0) / (n_blocks[k - 1] / n_blocks[k] - 1)
    return factor


def with_slopes_paid(design_effect: Floats, slopes_a_row: Floats) -> Floats:
    """(pairs,) D/(1 − 2(D − 1)g/n), for the g slopes in a pair's two regressions.

    Each slope costs an effective row twice: the weight varies more, and the residuals look quicker than they
    are, as the slopes have soaked up their slow moves. Without this, random walks confirm each other.
    """
    return np.asarray(design_effect / np.maximum(1 - 2 * (design_effect - 1) * slopes_a_row, _LEAST_LEFT))


def _exceeds_together(ratio: Floats, bound: Floats, error: Floats, material: float) -> bool:
    """Each ratio is capped at its own bound, so that a few pairs cannot speak for all."""
    excess = np.mean(np.minimum(ratio, bound)) - 1
    return bool(excess > max(material, _POOLED_ERRORS * np.sqrt(np.mean(error**2) / len(ratio))))
