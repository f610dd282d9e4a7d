"""What some lags of one variable explain of another, given other stacked variables and the hidden factors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.temporal.leads import VarFit
from elemspark.inference.conditional import log_unexplained, whitening_of
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Floats, Ints, starts

_LEAST_UNIQUE = 0.02  # of a variable's innovation, that the factors are taken to leave
_SOUND = 0.01  # a factor with no smaller pivot is far from any exact relation


@dataclass(frozen=True)
class LeadCovariance:
    """The `matrix` has the target's a features, the tested lags' up to b, the others' and the scores."""

    matrix: Floats
    features: Mapping[int, range]
    scores: range
    a: int
    b: int

    def gain(self, given: Iterable[int], with_factors: bool = True) -> float:
        """−Σ log(1 − ρ²) over the partial canonical correlations of the target and the tested lags."""
        picked = sorted({feature for member in given for feature in self.features[member]})
        picked += self.scores if with_factors else ()
        order, a, b = np.array([*picked, *range(self.a, self.b), *range(self.a)]), self.a, self.b
        if a == 1:  # the last line of a Cholesky factor has what each feature adds to those before it
            factor, failed = lapack.dpotrf(self.matrix.take(order, 0).take(order, 1), lower=1, clean=0)
            if not failed and factor.diagonal().min() > _SOUND:
                added = factor[-1, -b:-1] @ factor[-1, -b:-1]
                return math.log1p(added / factor[-1, -1] ** 2)
        through = self.matrix[:b, picked] @ whitening_of(self.matrix[picked][:, picked])
        left = self.matrix[:b, :b] - through @ through.T
        between = whitening_of(left[:a, :a]).T @ left[:a, a:] @ whitening_of(left[a:, a:])
        sizes = (
            np.linalg.norm(between) if min(between.shape) == 1 else np.linalg.svd(between, compute_uv=False)
        )
        return float(-log_unexplained(np.square(sizes)).sum())


@dataclass(frozen=True)
class StackWithScores:
    """The stacked correlations, and the factors' scores at each step.

    weights       (stacked features, scores)  Bartlett's, which make the scores
    with_scores   (stacked features, scores)  the covariances with them
    among_scores  (scores, scores)
    """

    matrix: Floats
    shapes: Shapes
    n_variables: int
    n_factors: int
    weights: Floats
    with_scores: Floats
    among_scores: Floats

    @classmethod
    def from_fit(cls, covariance: ResidualCovariance, var_fit: VarFit, modelled: Ints) -> StackWithScores:
        """`modelled` are the variables of the `covariance`, among those of the stack."""
        stack, matrix = var_fit.stack, var_fit.source.correlation.matrix
        coding = stack.features.coding[stack.features.cells_of(modelled)]
        loadings = (
            np.zeros((coding.shape[1], 0)) if covariance.loadings is None else coding.T @ covariance.loadings
        )
        variances = np.concatenate([np.abs(np.diagonal(fit.residual)) for fit in var_fit.regressions])
        unique = np.maximum(variances - (loadings**2).sum(axis=1), _LEAST_UNIQUE * variances + 1e-12)
        of_step = loadings / unique[:, None]
        weights = np.kron(np.eye(stack.summary.plan.lags + 1), of_step / np.linalg.norm(of_step, axis=0))
        across = matrix @ weights
        return cls(
            matrix, stack.shapes, len(stack.features), loadings.shape[1], weights, across, weights.T @ across
        )

    def around(self, target: int, tested: Sequence[int], near: Iterable[Iterable[int]]) -> LeadCovariance:
        """`near` has all the steps of both ends. The scores leave those out, or they would join the two."""
        members = np.array([*dict.fromkeys([target, *tested, *(one for group in near for one in group)])])
        widths, features = self.shapes.widths[members], self.shapes.features_of(members)
        is_end = np.isin(members % self.n_variables, [target, tested[0] % self.n_variables])
        own, whole = self.weights[features] * np.repeat(is_end, widths)[:, None], self.with_scores[features]
        matrix = self.matrix[np.ix_(features, features)]
        across = whole - matrix @ own
        matrix = np.block([[matrix, across], [across.T, self.among_scores - whole.T @ own - own.T @ across]])
        bounds = starts(widths).tolist()
        spans = dict(zip(members.tolist(), map(range, bounds, bounds[1:]), strict=True))
        return LeadCovariance(
            matrix, spans, range(bounds[-1], len(matrix)), bounds[1], bounds[1 + len(tested)]
        )
