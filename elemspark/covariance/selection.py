"""A positive definite precision matrix on a given graph: Dempster's covariance selection, equation 36."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from elemspark.covariance.inverse import least_eigenvalue
from elemspark.util.arrays import Floats, Sparse, spans

MOST_SELECTED = 3000  # variables that edges connect; each step inverts their matrix
_PACKED = 200  # small components are solved together, up to this many variables
_LEAST_EIGENVALUE = 0.01  # to which an estimate that is not definite is shrunk
# Copies and gaps give correlations that no definite matrix has. They are then shrunk by these shares in turn.
_SHRINKAGES = (0, 1e-4, 0.01, 0.1, 0.5, 1)
_MAX_STEPS, _DIVERGED, _SETTLED = 60, 1e6, 1e-14


def definite(precision: Sparse) -> Sparse:
    """As it is, if it is positive definite; and otherwise scaled down off its diagonal until it is."""
    diagonal = sparse.diags(precision.diagonal())
    scale = sparse.diags(precision.diagonal() ** -0.5)
    least = least_eigenvalue(sparse.csr_array(scale @ precision @ scale))
    if least > _LEAST_EIGENVALUE / 100:
        return precision
    return sparse.csr_array(diagonal + (precision - diagonal) * (1 - _LEAST_EIGENVALUE) / (1 - least))


def selected(estimate: Sparse, covariance: Sparse) -> Sparse:
    """The Θ whose inverse equals `covariance` wherever that has an entry, and which is 0 elsewhere.

    It maximises log det Θ − tr(SΘ). A component that is too large keeps the `estimate`, made definite.
    """
    std = np.sqrt(covariance.diagonal())
    up, down = sparse.diags(std), sparse.diags(1 / std)
    correlation, start = sparse.csr_array(down @ covariance @ down), sparse.csr_array(up @ estimate @ up)
    _, component = connected_components(correlation, directed=False)
    sizes = np.bincount(component)
    # A large component is a group of its own.
    groups = np.where(
        sizes > _PACKED, -1 - np.arange(len(sizes)), np.cumsum(sizes * (sizes <= _PACKED)) // _PACKED
    )[component]
    order = np.argsort(groups, kind="stable")
    blocks = []
    for members in np.split(order, 1 + np.flatnonzero(np.diff(groups[order]))):
        first, target = definite(start[members][:, members]), correlation[members][:, members]
        tries = (_maximised(first, target, share) for share in _SHRINKAGES if len(members) <= MOST_SELECTED)
        blocks.append(next((trie for trie in tries if trie is not None), first))
    back = np.argsort(order)
    return sparse.csr_array(down @ sparse.csr_array(sparse.block_diag(blocks, "csr"))[back][:, back] @ down)


def _maximised(start: Sparse, correlation: Sparse, shrinkage: float) -> Sparse | None:
    """Newton's method, whose steps conjugate gradients find. None where there is no maximum."""
    upper = sparse.coo_array(sparse.triu(correlation))
    i, j, size = upper.row, upper.col, correlation.shape[0]
    twice = np.where(i == j, 1.0, 2.0)
    target = np.where(i == j, 1, upper.data * (1 - shrinkage))

    def matrix(values: Floats) -> Sparse:
        half = sparse.csr_array((values * twice / 2, (i, j)), (size, size))
        return sparse.csr_array(half + half.T)

    def sandwich(outer: Floats, values: Floats) -> Floats:
        """The entries on the graph of M Δ M."""
        right = np.ascontiguousarray((matrix(values) @ outer).T)
        some = spans(len(i), 2**18 // size)
        return np.concatenate([np.einsum("ek,ek->e", outer[i[at]], right[j[at]]) for at in some])

    theta = start.toarray()[i, j]
    for _ in range(_MAX_STEPS):
        precision = matrix(theta).toarray()
        inverse = linalg.cho_solve(linalg.cho_factor(precision), np.eye(size))
        gradient = twice * (inverse[i, j] - target)
        hessian = LinearOperator((len(i),) * 2, lambda values, w=inverse: twice * sandwich(w, values))
        guess = LinearOperator((len(i),) * 2, lambda values, t=precision: sandwich(t, values / twice))
        step = cg(hessian, gradient, rtol=0.05, maxiter=50, M=guess)[0]
        if (gain := float(step @ gradient)) < _SETTLED * size:
            return matrix(theta)
        length, before = 1.0, _likelihood(precision, twice * target @ theta)
        while length > 1 / (1 + np.sqrt(gain)) and gain > 0.01:  # a step this short is sure to gain
            trial = theta + length * step
            if _likelihood(matrix(trial).toarray(), twice * target @ trial) > before + length * gain / 4:
                break
            length /= 2
        theta = theta + length * step
        if theta.max() > _DIVERGED:
            break
    return None


def _likelihood(precision: Floats, trace: float) -> float:
    factor, failed = linalg.lapack.dpotrf(precision)
    return -np.inf if failed else float(2 * np.log(np.diagonal(factor)).sum() - trace)
