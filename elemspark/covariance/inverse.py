"""Threshold a covariance matrix and invert it: the backward map of the Gaussian estimator."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from elemspark.covariance.thresholds import soft_threshold
from elemspark.util.arrays import Floats, mirrored, stripes
from elemspark.util.errors import InputError

# A ridge this far above 2ν, in units of the variance, is the mark of a strong common factor.
_LARGE_RIDGE = 0.3
SMALL = 1000  # up to this size, exact float64 work costs little


@dataclass(frozen=True)
class Inverse:
    matrix: Floats
    nu: float
    ridge: float


def default_nu(n_rows: int, n_variables: int) -> float:
    return 0.75 * math.sqrt(math.log(n_variables) / n_rows)


def thresholded(covariance: Floats, nu: float, dtype: Any = np.float64) -> Floats:
    """A copy with soft(S, ν) off the diagonal."""
    out = np.empty(covariance.shape, dtype)
    for rows in stripes(*out.shape):
        out[rows] = soft_threshold(covariance[rows].astype(dtype, copy=False), nu)
    np.fill_diagonal(out, np.diagonal(covariance))
    return out


def least_eigenvalue(matrix: Any) -> float:
    """Of a symmetric dense or sparse matrix. Lanczos starts from a fixed vector, so runs repeat."""
    size = matrix.shape[0]
    if size <= SMALL:
        return float(linalg.eigvalsh(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())[0])
    # Shifted away from zero, where a relative tolerance could never be met.
    shift = 2 * float(matrix.diagonal().mean())
    start = np.random.default_rng(0).standard_normal(size).astype(matrix.dtype)
    shifted = LinearOperator(
        matrix.shape, lambda vector: matrix @ vector - shift * vector, dtype=matrix.dtype
    )
    return float(eigsh(shifted, 1, which="SA", v0=start, tol=1e-5, return_eigenvectors=False)[0] + shift)


def rough_least_eigenvalue(matrix: Floats, steps: int = 40) -> float:
    """An upper bound from a fixed number of Lanczos steps.

    A solver that restarts and stops early magnifies rounding, so the ridge would follow the rows' order.
    """
    times = linalg.get_blas_funcs("symv", (matrix,))  # which reads one triangle
    basis, images = np.zeros((2, steps, len(matrix)))
    vector = np.random.default_rng(0).standard_normal(len(matrix))
    for step in range(steps):
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        basis[step] = vector / np.linalg.norm(vector)
        images[step] = vector = times(1, matrix.T, basis[step].astype(matrix.dtype))
    return float(np.linalg.eigvalsh(basis @ images.T)[0])


def ridge_for(least: float, floor: float) -> float:
    """The ridge that lifts the least eigenvalue to `floor`, rounded up to two digits."""
    if least >= floor:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(floor - least)) - 1)
    return float(f"{math.ceil((floor - least) / unit - 1e-6) * unit:.2g}")


def threshold_and_invert(covariance: Floats, nu: float, ridge: float) -> Inverse:
    """B = T⁻¹, where T has soft(S, ν) off the diagonal and S + ridge on it."""
    inverse = _cholesky_inverse(thresholded(covariance, nu), ridge)
    if inverse is None:
        raise not_definite(least_eigenvalue(thresholded(covariance, nu)), nu, ridge, covariance.diagonal())
    return Inverse(inverse, nu, ridge)


def not_definite(least: float, nu: float, ridge: float, variances: Floats) -> InputError:
    works = ridge_for(least, max(2 * nu, 0.01 * float(variances.mean()), 0.02 * abs(least)))
    return InputError(
        f"With nu = {nu:g} and ridge = {ridge:g}, the thresholded matrix is not positive definite. "
        f"--nu {nu:g} --ridge {works:g} works; or give neither, and they are chosen for you."
    )


def chosen_inverse(covariance: Floats, nu: float, dtype: Any = np.float64, floor: float = 0.0) -> Inverse:
    """B for the least ridge that lifts T's smallest eigenvalue to 2ν, and at least to `floor`.

    Thresholding a strong common factor leaves T far from definite, and the ridge that mends it would drown
    the signal. Then ν is set to 0. Definiteness is not monotone in ν, so there is no search between.
    """
    unit = float(np.diagonal(covariance).mean())
    floor = max(2 * nu, floor, 1e-3 * unit)
    least = least_eigenvalue if dtype == np.float64 else rough_least_eigenvalue

    def prepared(threshold: float) -> tuple[Floats, float]:
        matrix = thresholded(covariance, threshold, dtype)
        return matrix, ridge_for(least(matrix), floor)

    matrix, ridge = prepared(nu)
    if nu and ridge > floor + _LARGE_RIDGE * unit:
        del matrix
        nu = 0.0
        matrix, ridge = prepared(nu)
    while (inverse := _cholesky_inverse(matrix, ridge)) is None:  # Lanczos may stop short of the least
        matrix, ridge = thresholded(covariance, nu, dtype), max(2 * ridge, floor)
    return Inverse(inverse, nu, ridge)


def _cholesky_inverse(matrix: Floats, ridge: float) -> Floats | None:
    """(matrix + ridge I)⁻¹ in the memory of `matrix`, or None where that is not positive definite."""
    matrix[np.diag_indices_from(matrix)] += ridge
    diagonal = np.diagonal(matrix).copy()
    factorise, invert = linalg.get_lapack_funcs(("potrf", "potri"), (matrix,))
    factor, failed = factorise(matrix.T, lower=0, overwrite_a=1, clean=0)
    if failed or (np.diagonal(factor) ** 2 < 1e-12 * diagonal).any():
        return None
    return mirrored(invert(factor, lower=0, overwrite_c=1)[0])
