"""Small statistics of each line of a matrix (columns, rows), in which NaN is a missing cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse, special

from elemspark.util.arrays import Floats, Ints, mid_ranks

Entry = TypeVar("Entry")
_ROUNDING = 1e-12  # of a column's size, below which its deviation is none


def spaced(entries: Sequence[Entry], most: int) -> list[Entry]:
    return list(entries[:: max(-(-len(entries) // most), 1)])


def standardised(cells: Floats) -> Floats:
    """With the mean 0 and the variance 1. A missing or infinite cell is 0, and so is all of a constant."""
    with np.errstate(all="ignore"):
        if np.isfinite(sums := cells.sum(axis=1, keepdims=True)).all():
            counts = np.full(sums.shape, max(cells.shape[1], 1))
            centred = cells - (mean := sums / counts)
        else:
            seen = np.isfinite(cells)
            counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
            mean = np.where(seen, cells, 0).sum(axis=1, keepdims=True) / counts
            centred = np.where(seen, cells - mean, 0)
        deviation = np.sqrt(np.einsum("ij,ij->i", centred, centred)[:, None] / counts)
        centred *= np.where(deviation > _ROUNDING * np.abs(mean), 1 / deviation, 0)
    return np.asarray(centred)


def shape_of(cells: Floats) -> tuple[Floats, Floats]:
    """The skewness and the excess kurtosis of each column."""
    values = standardised(cells)
    squares = values * values
    counts = np.maximum(squares.sum(axis=1), 1)
    return np.einsum("ij,ij->i", squares, values) / counts, np.einsum(
        "ij,ij->i", squares, squares
    ) / counts - 3


def normal_scores(values: Floats) -> Floats:
    return np.asarray(special.ndtri(mid_ranks(values)))


def correlations(first: Floats, second: Floats) -> Floats:
    """(columns,) Of each column with the same one of the other matrix, about 0."""
    spread = np.einsum("ij,ij->i", first, first) * np.einsum("ij,ij->i", second, second)
    return np.asarray(np.einsum("ij,ij->i", first, second) / np.sqrt(np.maximum(spread, 1e-30)))


def group_sums(cells: Floats, groups: Ints) -> Floats:
    """(columns, groups) `groups` numbers the rows' groups from 0."""
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    return np.asarray(members @ cells.T).T


def within_groups(cells: Floats, groups: Ints) -> Floats:
    return np.asarray(cells - (group_sums(cells, groups) / np.maximum(np.bincount(groups), 1))[:, groups])


def residuals(cells: Floats, design: Floats) -> Floats:
    """What least squares on the lines of `design`, and a constant, leaves."""
    design = np.vstack([np.ones(cells.shape[1]), design])
    return np.asarray(cells - np.linalg.lstsq(design @ design.T, design @ cells.T, rcond=1e-9)[0].T @ design)


def upper_quartile(values: Floats) -> float:
    return float(np.quantile(values, 0.75)) if len(values) else 0
