"""Names for the array types, and small ways to cut, pick and mirror arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Runner = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]  # a function of each piece, as tasks
Sparse = Any  # a scipy.sparse array; SciPy ships no type information

# Joins whole numbers into a hash, as products wrap around. It is odd, so that no two get one product.
MIXING = 0x2545F4914F6CDD1D


def spans(total: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover range(total)."""
    size = max(1, size)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def runs_within(sizes: Ints, most: float) -> Iterator[slice]:
    """Consecutive slices of the `sizes` that each add up to at most `most`, or else hold just one."""
    ends, start = starts(sizes), 0
    while start < len(sizes):
        stop = max(int(np.searchsorted(ends, ends[start] + int(most), "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def stripes(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Row slices of a matrix, small enough that a temporary copy of one stays in the cache."""
    return spans(n_rows, 2**19 // max(1, n_columns))


def starts(widths: Ints) -> Ints:
    """Where each of several consecutive blocks begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(widths)]).astype(np.int64)


def ranges(begins: Ints, lengths: Ints) -> Ints:
    """The whole numbers from each of the `begins`, so many of each, end to end."""
    ends = np.cumsum(lengths)
    return np.asarray(np.repeat(begins - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0))


def gather(values: Floats | Ints, sources: Ints, axis: int) -> Floats:
    """`values` at `sources` along an axis, with zeros where a source is -1."""
    if values.shape[axis] == len(sources) and np.array_equal(sources, np.arange(len(sources))):
        return np.asarray(values)
    shape = [*values.shape[:axis], len(sources), *values.shape[axis + 1 :]]
    out = np.zeros(shape, dtype=values.dtype)
    out[(slice(None),) * axis + (sources >= 0,)] = values.take(sources[sources >= 0], axis)
    return np.asarray(out)


def times_dense(left: Sparse, right: Floats) -> Floats:
    """left @ right. Where the CSR array fills the columns that it uses, BLAS is some thirty times as fast."""
    used = np.flatnonzero(np.bincount(left.indices, minlength=left.shape[1]))
    if 20 * left.nnz < left.shape[0] * len(used) or left.nnz < 4 * len(used):
        return np.asarray(left @ right)
    return np.asarray(left[:, used].toarray() @ (right if len(used) == len(right) else right[used]))


def flipped(matrices: Floats) -> Floats:
    """Each of a stack of matrices, transposed."""
    return matrices.swapaxes(-1, -2)


def mirrored(upper: Floats) -> Floats:
    """The symmetric matrix with this column-major upper triangle, made in place."""
    lower = upper.T
    blocks = list(spans(len(lower), 128))
    for i, rows in enumerate(blocks):
        for columns in blocks[:i]:
            lower[columns, rows] = lower[rows, columns].T
        corner = lower[rows, rows]
        np.copyto(corner, corner.T, where=np.tri(len(corner), k=-1, dtype=bool).T)
    return lower


def mid_ranks(values: Floats) -> Floats:
    """(rows,) Between 0 and 1."""
    seen, ranks = ~np.isnan(values), np.full(len(values), np.nan)
    _, back, counts = np.unique(values[seen], return_inverse=True, return_counts=True)
    ranks[seen] = ((np.cumsum(counts) - counts / 2) / max(len(back), 1))[back]
    return ranks


def is_symmetric(cells: Floats) -> bool:
    """Of a square matrix, to the digits that a saved one keeps."""
    return bool(np.allclose(cells, cells.T, rtol=1e-4, atol=0, equal_nan=True))


def with_int32_indices(matrix: Sparse) -> Sparse:
    """Give the same matrix in the only form that the shortest paths of SciPy 1.12 take."""
    parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return type(matrix)(parts, matrix.shape)
