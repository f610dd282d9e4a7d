"""Least squares of each variable's present on chosen stacked variables. Variable v at lag k is kV + v."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Floats, Ints, Sparse


@dataclass(frozen=True)
class Regression:
    """Of a target with a features, on variables with g features between them.

    slopes      (a, g)
    precision   (g, g)  the pseudo-inverse of the covariance of those g
    residual    (a, a)
    """

    members: Ints
    features: Ints
    slopes: Floats
    precision: Floats
    residual: Floats

    @property
    def given(self) -> Ints:
        return self.features[len(self.slopes) :]


def stacked_shapes(shapes: Shapes, lags: int) -> Shapes:
    """None counts as numeric or discrete, as a past is never set aside as a copy, nor put in strata."""
    p, names = len(shapes.widths), ("widths", "skewness", "has_missing", "rarity")
    repeated: dict[str, Any] = {name: np.tile(getattr(shapes, name), lags + 1) for name in names}
    return replace(
        shapes,
        n_numeric=0,
        discrete=np.zeros(p * (lags + 1), bool),
        levels={k * p + i: one for k in range(lags + 1) for i, one in shapes.levels.items()},
        trends={k * p + i: one for k in range(lags + 1) for i, one in shapes.trends.items()},
        **repeated,
    )


def own_pasts(n_variables: int, lags: int) -> list[Ints]:
    """Each variable, and then its own lags."""
    return list(np.arange(n_variables)[:, None] + n_variables * np.arange(lags + 1))


def regressed(matrix: Floats, shapes: Shapes, lists: Sequence[Ints]) -> list[Regression]:
    """Each list is a target and what it is regressed on. Those of one shape are solved together."""
    features, alike, solved = [shapes.features_of(members) for members in lists], defaultdict(list), {}
    for i, (members, list_features) in enumerate(zip(lists, features, strict=True)):
        alike[int(shapes.widths[members[0]]), len(list_features)].append(i)
    for (a, _), group in alike.items():
        picked = np.array([features[i] for i in group])
        local = matrix[picked[:, :, None], picked[:, None, :]]
        precision = pseudo_inverse(local[:, a:, a:])
        slopes = local[:, :a, a:] @ precision
        residual = local[:, :a, :a] - slopes @ local[:, a:, :a]
        for i, *parts in zip(group, slopes, precision, residual, strict=True):
            solved[i] = Regression(lists[i], features[i], *parts)
    return [solved[i] for i in range(len(lists))]


def pseudo_inverse(matrices: Floats) -> Floats:
    """(…, g, g) Without the directions that do not vary beside the largest variance of a feature."""
    if matrices.shape[-1] == 1:
        return np.asarray(1 / np.where(matrices > 0, matrices, np.inf))
    values, vectors = np.linalg.eigh(matrices)
    floor = EXACT * np.einsum("...ii->...i", matrices).max(axis=-1, keepdims=True, initial=0)
    return np.asarray(
        (vectors / np.where(values > floor, values, np.inf)[..., None, :]) @ vectors.swapaxes(-1, -2)
    )


def slope_matrix(regressions: Sequence[Regression], n_stacked: int) -> Sparse:
    """A (features, stacked features), from a regression of every variable in turn."""
    lengths = [len(regression.given) for regression in regressions for _ in regression.slopes]
    columns = np.concatenate(
        [np.tile(regression.given, len(regression.slopes)) for regression in regressions]
    )
    values = np.concatenate([regression.slopes.ravel() for regression in regressions])
    return sparse.csr_array((values, columns, np.cumsum([0, *lengths])), shape=(len(lengths), n_stacked))


def residual_recipes(regressions: Sequence[Regression], n_stacked: int) -> Sparse:
    """[I 0] − A, which takes a stacked row to its innovations."""
    slopes = slope_matrix(regressions, n_stacked)
    return sparse.csr_array(sparse.eye(slopes.shape[0], n_stacked) - slopes)


def sandwiched(recipes: Sparse, matrix: Floats) -> Floats:
    """B M Bᵀ, for a symmetric M."""
    return np.asarray(recipes @ (recipes @ matrix).T)
