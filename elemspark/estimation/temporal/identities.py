"""Totals, shares and one-hot groups in a series: relations that hold exactly within each step.

Such a relation holds among the innovations only if all its members are regressed on the same pasts. Otherwise
the search would take it for a few strong edges, and the members would hide each other's true neighbours.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from elemspark.estimation.search.redundancy import ROUNDED
from elemspark.estimation.search.stepwise import has_room
from elemspark.estimation.temporal.regressions import Regression
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Floats, Ints

_JOINED = 1e-3  # the least entry of the null space's projector that puts two features in one relation


def relations_in(matrix: Floats, shapes: Shapes, fits: Sequence[Regression]) -> Floats:
    """(features, relations) The sums of a step's features that do not vary.

    `matrix` and `shapes` are those of the stacked features. A relation must leave next to nothing beside its
    members' innovations, so slow columns that merely move together form none.
    """
    scale = _scale_of(fits)
    present = matrix[: (n := len(scale)), :n] * np.outer(scale, scale)
    if not 1 < n < shapes.n_rows / 2 or linalg.lapack.dpotrf(present - ROUNDED * np.eye(n))[1] == 0:
        return np.zeros((n, 0))
    return np.asarray(linalg.eigh(present, subset_by_value=(-ROUNDED, ROUNDED))[1] * scale[:, None])


def _scale_of(fits: Sequence[Regression]) -> Floats:
    variances = np.concatenate([np.diagonal(fit.residual) for fit in fits])
    return np.asarray(np.where(variances > EXACT, variances, 1) ** -0.5)


def lists_with_identities(matrix: Floats, shapes: Shapes, fits: Sequence[Regression]) -> list[Ints] | None:
    """Give each member of a relation the regressors of all its members. None where there is no relation."""
    if not (null := relations_in(matrix, shapes, fits) / _scale_of(fits)[:, None]).size:
        return None
    first = shapes.starts[: len(fits)]
    are_joined = np.maximum.reduceat(np.maximum.reduceat(np.abs(null @ null.T), first, 0), first, 1) > _JOINED
    relations = connected_components(are_joined, directed=False)[1]
    lists = [fit.members for fit in fits]
    for relation in np.flatnonzero(np.bincount(relations) > 1):
        members = np.flatnonzero(relations == relation)
        shared = np.unique(np.concatenate([lists[member][1:] for member in members]))
        if has_room(int(shapes.widths[shared].sum()), shapes.n_rows):
            for member in members:
                lists[member] = np.append(member, shared)
    return lists
