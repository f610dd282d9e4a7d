"""Elem-GGM's inverse for a sparse thresholded covariance, in blocks of columns on executors."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from elemspark.covariance.backward import BackwardMap, Wanted
from elemspark.covariance.inverse import least_eigenvalue, not_definite, ridge_for
from elemspark.covariance.screening import Entries
from elemspark.covariance.thresholds import soft_threshold
from elemspark.util.arrays import Floats, Ints, Runner, Sparse, spans
from elemspark.util.errors import InputError

_BLOCK = 128


def sparse_backward_map(
    correlations: Sparse, nu: float, ridge: float | None, wanted: Wanted, run: Runner, slots: int
) -> BackwardMap:
    """`correlations` holds those off the diagonal that exceed ν. With no ridge given, one is chosen."""
    size = correlations.shape[0]
    upper = sparse.csr_array(sparse.triu(correlations, 1))
    upper.data = soft_threshold(upper.data, nu)
    upper.eliminate_zeros()
    matrix = sparse.csr_array(upper + upper.T + sparse.identity(size))
    least = least_eigenvalue(matrix)
    if ridge is None:
        ridge = ridge_for(least, 2 * nu)
    elif least + ridge <= 1e-6:
        raise not_definite(least, nu, ridge, np.ones(size))
    matrix = sparse.csr_array(matrix + ridge * sparse.identity(size))

    # The inverse is zero between components, so a block of columns needs only the components that it meets.
    component = csgraph.connected_components(matrix, directed=False)[1]
    order = np.argsort(component, kind="stable")
    blocks = [order[span] for span in spans(size, _BLOCK)]
    pieces = [blocks[first :: 4 * slots] for first in range(min(4 * slots, len(blocks)))]
    diagonal, parts = np.empty(size), []
    for columns, values, entries in run(partial(_invert, matrix, component, wanted), pieces):
        diagonal[columns] = values
        parts.append(entries)
    return BackwardMap(diagonal, wanted.joined(parts), nu, ridge)


def _invert(
    matrix: Sparse, component: Ints, wanted: Wanted, blocks: list[Ints]
) -> tuple[Ints, Floats, Entries]:
    diagonals, parts = [], list[Entries]()
    for columns in blocks:
        members = np.flatnonzero(np.isin(component, component[columns]))
        units = (members[:, None] == columns).astype(np.float64)
        solved = _conjugate_gradients(
            matrix if len(members) == len(component) else matrix[members][:, members], units
        )
        diagonals.append((solved * units).sum(axis=0))
        parts = [wanted.joined([*parts, wanted.above_diagonal(solved.T, columns, members)])]
    return np.concatenate(blocks), np.concatenate(diagonals), parts[0]


def _conjugate_gradients(matrix: Sparse, right: Floats) -> Floats:
    """Solve for all the columns together; SciPy's solver takes one at a time, and so reads the matrix each
    time.
    """
    solution, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(5000):
        if size.max() < 1e-16:
            return solution
        image = matrix @ direction
        step = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-300)
        solution += step * direction
        residual -= step * image
        size, before = np.einsum("ij,ij->j", residual, residual), size
        direction = residual + size / np.maximum(before, 1e-300) * direction
    raise InputError("The thresholded matrix is too near singular to invert. Give a larger --ridge.")
