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


def lists_with_identities(matrix: Floats, shapes: Shapes, fits: Sequence[Regression]) -> list[Ints] | None:
    """Give each member of a relation the regressors of all its members. None where there is no relation.

    `matrix` and `shapes` are those of the stacked features. A relation must leave next to nothing beside its
    members' innovations, so slow columns that merely move together form none.
    """
    variances = np.concatenate([np.diagonal(fit.residual) for fit in fits])
    if not 1 < (n := len(variances)) < shapes.n_rows / 2:
        return None
    scale = np.where(variances > EXACT, variances, 1) ** -0.5
    present = matrix[:n, :n] * np.outer(scale, scale)
    if linalg.lapack.dpotrf(present - ROUNDED * np.eye(n))[1] == 0:
        return None
    null = linalg.eigh(present, subset_by_value=(-ROUNDED, ROUNDED))[1]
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
