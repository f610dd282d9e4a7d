"""The one test of whether two variables depend on each other, given some others.

Equation numbers are those of docs/inference.md. Leading axes, written …, stack tests and broadcast.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from elemspark.inference.corrections import residual_skewness, skew_factor, tempered
from elemspark.model.shapes import EXACT
from elemspark.util.arrays import Floats, Ints, flipped

_LARGEST_R = 1 - 1e-6  # keeps Fisher's z finite
_SOUND = 100  # a whitening with no larger entry is far from any exact relation


@dataclass(frozen=True)
class Residual:
    """One end of a pair, with the conditioning set regressed out. It has a features and k cells.

    variance   (…, a, a)  V, equation 2
    excess     (…, a, a)  what gaps add to V, equation 6; None where there is no gap
    cells      (…, k, a)  each cell's direction among the features
    skewness   (…, k)     each cell's, before the regression
    """

    variance: Floats
    excess: Floats | None
    cells: Floats
    skewness: Floats

    @cached_property
    def widened(self) -> Floats:
        """Ṽ = V + excess, equation 6. A negative direction of the excess is noise, and is left out."""
        if self.excess is None:
            return self.variance
        values, vectors = _eigen(self.excess)
        return self.variance + _product(vectors * np.maximum(values, 0)[..., None, :], flipped(vectors))

    @property
    def widening(self) -> Floats | float:
        """(…) How many times as large gaps make the variance."""
        if self.excess is None:
            return 1.0
        plain, widened = (np.einsum("...ii->...", one) for one in (self.variance, self.widened))
        return np.asarray(np.maximum(widened / np.maximum(plain, EXACT), 1))

    @cached_property
    def whitening(self) -> Floats:
        return whitening_of(self.variance)

    @cached_property
    def widened_whitening(self) -> Floats:
        return self.whitening if self.excess is None else whitening_of(self.widened)

    def by_cell(self, variance: Floats) -> Floats:
        """The variance of each cell (…, k), from that of the features."""
        return np.asarray((_product(self.cells, variance) * self.cells).sum(axis=-1))


@dataclass(frozen=True)
class ConditionalTest:
    """A target of a features and k cells against another variable of b features and l cells.

    covariance   (…, a, b)  C, between the two residuals: equation 2
    n_rows       (…)        from `corrections.shared_rows`
    n_given      (…)        the directions that were regressed out
    """

    target: Residual
    other: Residual
    covariance: Floats
    n_rows: Floats
    n_given: Ints

    @cached_property
    def effect(self) -> Floats:
        """(…) The weight, equation 3: the partial correlation, or √(1 − Π(1 − ρ²)) for wider blocks."""
        whitened = self._between(self.target.whitening, self.other.whitening)
        if whitened.shape[-2:] == (1, 1):
            return np.clip(whitened[..., 0, 0], -1, 1)
        return np.asarray(np.sqrt(-np.expm1(_log_lambda(whitened))))

    @property
    def explained(self) -> Floats:
        """(…) The mean squared canonical correlation. It is 1 where one end is a function of the other."""
        whitened = self._between(self.target.whitening, self.other.whitening)
        return np.asarray((whitened**2).sum(axis=(-2, -1)) / np.maximum(np.minimum(*self._ranks), 1))

    @cached_property
    def error(self) -> Floats:
        """(…) The standard error of `effect`: (1 − w²) se(z) of equation 12, without the term for skew."""
        unexplained = np.maximum(1 - self.effect**2, EXACT)
        widening = self.target.widening * self.other.widening
        return np.asarray(
            np.sqrt((unexplained**2 + widening - 1) / np.maximum(self.n_rows - self.n_given - 3, 1))
        )

    @cached_property
    def slopes(self) -> Floats:
        """(…, a, b) The target's coefficients on the other variable: C V⁺."""
        return _product(_product(self.covariance, self.other.whitening), flipped(self.other.whitening))

    @cached_property
    def statistic(self) -> Floats:
        """(…) χ² for no dependence, equation 8. It is NaN where nothing is left of the target to explain."""
        whitened = self._between(self.target.widened_whitening, self.other.widened_whitening)
        log_lambda = _log_lambda(self._tempered(whitened))
        a, b = self._ranks
        bartlett = np.maximum(self.n_rows - 1 - self.n_given - (a + b + 1) / 2, 0)
        return np.where(a > 0, -bartlett * log_lambda * (b > 0), np.nan)

    @cached_property
    def df(self) -> Ints:
        """(…) Only directions that still vary count, since levels often determine each other."""
        a, b = self._ranks
        return np.asarray(np.maximum(a * b, 1))

    @property
    def p_value(self) -> Floats:
        return np.asarray(special.chdtrc(self.df, self.statistic))

    @property
    def fisher_z(self) -> Floats:
        """(…, k, l) artanh of the partial correlation of each pair of cells: equation 9."""
        return np.arctanh(self._cell_effects)

    def std_error(self, categorical: tuple[bool, bool]) -> Floats:
        """(…, k, l) The standard error of `fisher_z`, equation 12; infinite for a cell that does not vary.

        `categorical` tells whether the target, and the other variable, are categories.
        """
        r, skews, inflations, varies = self._cell_effects, [], [], []
        for end, is_categorical in zip((self.target, self.other), categorical, strict=True):
            unexplained = np.maximum(end.by_cell(end.variance), EXACT)
            skews.append(
                residual_skewness(end.skewness, unexplained) if is_categorical else abs(end.skewness)
            )
            inflations.append(np.maximum(end.by_cell(end.widened) / unexplained, 1))
            varies.append(unexplained > EXACT)
        factor = skew_factor(r, skews[0][..., :, None], skews[1][..., None, :], sum(categorical))
        factor = factor + (_outer(*inflations) - 1) / (1 - r**2) ** 2
        rows = np.maximum(self.n_rows - self.n_given - 3, EXACT)[..., None, None]
        return np.where(_outer(*varies), np.sqrt(factor / rows), np.inf)

    @cached_property
    def _ranks(self) -> tuple[Ints, Ints]:
        return rank_of(self.target.widened_whitening), rank_of(self.other.whitening)

    @cached_property
    def _cell_effects(self) -> Floats:
        r = self._cell_correlations(self.target.variance, self.other.variance)
        return np.clip(r, -_LARGEST_R, _LARGEST_R)

    def _between(self, left: Floats, right: Floats) -> Floats:
        """leftᵀ C right."""
        return _product(_product(flipped(left), self.covariance), right)

    def _cell_correlations(self, target_variance: Floats, other_variance: Floats) -> Floats:
        scales = (
            _inverse_root(self.target.by_cell(target_variance)),
            _inverse_root(self.other.by_cell(other_variance)),
        )
        return self._between(flipped(self.target.cells), flipped(self.other.cells)) * _outer(*scales)

    def _tempered(self, whitened: Floats) -> Floats:
        """(…, a, b) Times √τ of equation 8, the share that is left once each pair of cells is tempered."""
        n_rows, skew_product = self.n_rows[..., None, None], _outer(self.target.skewness, self.other.skewness)
        if whitened.shape[-2:] == (1, 1):  # the one pair of cells is the pair itself
            return tempered(whitened, n_rows, skew_product)
        raw = self._cell_correlations(self.target.widened, self.other.widened)
        kept, whole = ((r**2).sum(axis=(-2, -1)) for r in (tempered(raw, n_rows, skew_product), raw))
        return np.asarray(whitened * np.sqrt(kept / np.where(whole, whole, 1))[..., None, None])


def excess_of(recipes: Floats, excess: Floats | None) -> Floats | None:
    """BᵀEB of equation 6, for residuals that are the sums of features in the columns of B."""
    return None if excess is None else flipped(recipes) @ excess @ recipes


def block_weight(squared_correlations: Floats) -> Floats:
    """√(1 − Π(1 − ρ²)) over the last axis, equation 3."""
    return np.asarray(np.sqrt(-np.expm1(log_unexplained(squared_correlations).sum(axis=-1))))


def log_unexplained(squared_correlation: Floats) -> Floats:
    """log(1 − ρ²), held finite for an exact relation."""
    return np.asarray(np.log1p(-np.clip(squared_correlation, 0, 1 - EXACT / 10)))


def whitening_of(variance: Floats) -> Floats:
    """The W with WᵀVW = I on the directions that vary, and a column of zeros for each of the others."""
    if variance.shape[-1] > 1:
        with suppress(np.linalg.LinAlgError):  # a fifth of the time, where every direction varies
            inverse = np.linalg.inv(np.linalg.cholesky(variance))
            if np.abs(inverse).max() < _SOUND:
                return flipped(inverse)
    values, vectors = _eigen(variance)
    return vectors * _inverse_root(values)[..., None, :]


def rank_of(whitening: Floats) -> Ints:
    return np.asarray(whitening.any(axis=-2).sum(axis=-1))


def _inverse_root(variances: Floats) -> Floats:
    return 1 / np.sqrt(np.where(variances > EXACT, variances, np.inf))


def _log_lambda(whitened: Floats) -> Floats:
    """(…) Σ log(1 − ρ²) over the singular values of (…, a, b). It is a determinant, unless one is near 1."""
    narrow = whitened if whitened.shape[-2] <= whitened.shape[-1] else flipped(whitened)
    if narrow.shape[-2] == 1:
        return log_unexplained((narrow**2).sum(axis=(-2, -1)))
    squares = narrow @ flipped(narrow)
    logs = np.array(np.linalg.slogdet(np.eye(narrow.shape[-2]) - squares)[1])
    if (near := (squares**2).sum(axis=(-2, -1)) > 0.99).any():
        logs[near] = log_unexplained(np.linalg.eigvalsh(squares[near])).sum(axis=-1)
    return np.asarray(np.minimum(logs, 0))


# Most variables have one feature. LAPACK and matmul are slow on stacks of 1 x 1, so these two spare them.
def _eigen(matrices: Floats) -> tuple[Floats, Floats]:
    return (matrices[..., 0], np.ones((1, 1))) if matrices.shape[-1] == 1 else np.linalg.eigh(matrices)


def _product(left: Floats, right: Floats) -> Floats:
    return left * right if left.shape[-1] == 1 else left @ right


def _outer(first: Any, second: Any) -> Floats:
    return np.asarray(first[..., :, None] * second[..., None, :])
