"""What covariates and factors take out of correlations that are never held whole."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.covariance.problems import Problem
from elemspark.model.shapes import Shapes, Whitening
from elemspark.util.arrays import Floats, Ints, Sparse, starts


@dataclass(frozen=True)
class Removed:
    """The correlations are W (R − AAᵀ) Wᵀ: equation 30 of docs/inference.md.

    loadings    (features, k)          A
    whitening   (features, features)   W, a block for each variable
    root        (features, features)   W⁻¹
    """

    loadings: Floats
    whitening: Sparse
    root: Sparse
    slack: float = 0

    @classmethod
    def nothing(cls, n_features: int) -> Removed:
        identity = sparse.csr_array(sparse.identity(n_features))
        return cls(np.zeros((n_features, 0)), identity, identity)

    def also(self, features: Ints, loadings: Floats, whitening: Whitening, slack: float) -> Removed:
        """For these features, less `loadings` of what is left so far, and then whitened again."""
        before, root = (matrix[features][:, features] for matrix in (self.whitening, self.root))
        return Removed(
            np.hstack([self.loadings[features], root @ loadings]),
            sparse.csr_array(whitening.inverse @ before),
            sparse.csr_array(root @ whitening.root),
            max(self.slack, slack),
        )

    def taken_from(self, problem: Problem, shapes: Shapes) -> Problem:
        if not self.loadings.size:
            return problem
        members = problem.members
        features, widths = shapes.features_of(members), shapes.widths[members]
        whitening = (
            self._diagonal[features]
            if len(features) == len(members)
            else self.whitening[features][:, features]
        )
        left = problem.local.partial_out(
            self.loadings[features], self.slack, shapes.kappa(members), whitening
        )
        single = starts(widths)[:-1][widths == 1]
        left.matrix[single, single] = 1
        return Problem(members, left)

    @cached_property
    def _diagonal(self) -> Floats:
        return np.asarray(self.whitening.diagonal())
