"""Causes that show in the sample's numeric columns together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.notices import Notice

_MOST_ROWS, _MOST_CELLS = 4096, 2**22

_BLOCKS, _LEAST_SERIES = 32, 96
_SLOW = 0.25  # of a column's variance, between blocks. An autoregression of 0.99 has 0.45 in 10,000 rows

_LEAST_PARTS, _MOST_SOLVED = 3, 300
_CONSTANT = 0.1  # the deviation of a sum, over what it would be if its parts were independent

_LEAST_LOADED, _MOST_LOADED, _MOST_FACTORS = 10, 200, 8
_FACTOR_SHARE, _FACTOR_GAP = 0.15, 3  # the factors' share of all variance, and how far the last stands out


@dataclass(frozen=True)
class NumericRows:
    """Evenly spaced rows of the numeric variables: `values` as they are, and `cells` standardised."""

    rows: SampledRows
    picked: slice
    names: list[str]
    values: Floats
    cells: Floats

    @classmethod
    def from_rows(cls, rows: SampledRows) -> NumericRows:
        k = rows.shapes.n_numeric
        picked = _spaced(rows)
        variables = rows.features.variables[:k]
        values = rows.numbers(np.arange(k), picked).astype(float)
        cells = (values - np.array([variable.mean for variable in variables])[:, None]) / rows.features.std[
            :, None
        ]
        return cls(
            rows, picked, [variable.name for variable in variables], values, np.nan_to_num(cells, copy=False)
        )

    @classmethod
    def of_residuals(cls, rows: SampledRows, names: list[str]) -> NumericRows:
        cells = rows.cells(np.arange(rows.shapes.n_numeric), picked := _spaced(rows), np.float64)
        return cls(rows, picked, names[: len(cells)], cells, cells)

    def named(self, which: Bools | Ints) -> list[str]:
        return [self.names[i] for i in np.arange(len(self.names))[which]]


def _spaced(rows: SampledRows) -> slice:
    most = int(np.clip(_MOST_CELLS // max(rows.shapes.n_numeric, 1), _LEAST_SERIES, _MOST_ROWS))
    return slice(0, None, -(-len(rows) // most))


def trends(numeric_rows: NumericRows, may_be_sorted: bool = True) -> list[Notice]:
    """Two or more columns that move slowly, other than by following one that the table is sorted by."""
    cells, n = numeric_rows.cells, numeric_rows.cells.shape[1]
    if n < _LEAST_SERIES or _slow(cells).sum() < 2:
        return []
    if may_be_sorted and len(keys := _sorted_by(numeric_rows)):
        basis = np.linalg.qr(numeric_rows.rows.cells(keys, numeric_rows.picked, np.float64).T)[0]
        rest = cells - cells @ basis @ basis.T
        cells = rest * (rest.var(axis=1, keepdims=True) > 1e-6)
    if (slow := _slow(cells)).sum() < 2:
        return []
    return [Notice("trends", numeric_rows.named(slow))]


def _slow(cells: Floats) -> Bools:
    n = cells.shape[1]
    first = np.arange(_BLOCKS) * n // _BLOCKS
    centred = cells - cells.mean(axis=1, keepdims=True)
    between = (np.add.reduceat(centred, first, axis=1) ** 2 / np.diff(first, append=n)).sum(axis=1)
    total = np.einsum("ij,ij->i", centred, centred)
    chance = (_BLOCKS - 1) / (n - 1)  # the share that independent rows put between the blocks
    return np.asarray(between > total * max(chance + _SLOW * (1 - chance), 2.7 * chance) + 1e-9)


def _sorted_by(numeric_rows: NumericRows) -> Ints:
    """The first variable that only rises or only falls, or whose levels each come in one stretch."""
    steps, rows = np.diff(numeric_rows.values, axis=1), numeric_rows.rows
    keys = np.flatnonzero((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).tolist()
    for variable in (
        len(numeric_rows.names) + np.flatnonzero(rows.shapes.discrete[len(numeric_rows.names) :])
    ).tolist():
        if np.count_nonzero(np.diff(rows.levels(variable)[numeric_rows.picked])) <= rows.n_levels(variable):
            keys.append(variable)
    return np.array(keys[:1], np.int64)


def shares(numeric_rows: NumericRows) -> list[Notice]:
    """Columns that are never negative and add up to 1 or 100 in every row."""
    values = numeric_rows.values
    possible = (
        ~((values < 0) | (values > 100)).any(axis=1) & ~numeric_rows.rows.shapes.discrete[: len(values)]
    )
    for which in (possible & ~(values > 1).any(axis=1), possible):
        for parts in (np.flatnonzero(which), _constant_sum(values, np.flatnonzero(which))):
            if len(parts) >= _LEAST_PARTS and (whole := _whole(values[parts])):
                return [Notice("shares", numeric_rows.named(parts), {"whole": whole})]
    return []


def _constant_sum(values: Floats, columns: Ints) -> Ints:
    """Those that take part in the least-squares solution of Σ wx = 1 with its largest w."""
    cells = values[columns][:, ~np.isnan(values[columns]).any(axis=0)]
    if not _LEAST_PARTS < len(columns) <= min(_MOST_SOLVED, cells.shape[1] // 2):
        return columns[:0]
    weights = np.linalg.lstsq(cells @ cells.T, cells.sum(axis=1), rcond=None)[0]
    return np.asarray(columns[weights > 0.9 * weights.max()])


def _whole(parts: Floats) -> int:
    parts = parts[:, ~np.isnan(parts).any(axis=0) & (parts > 0).any(axis=0)]
    sums = parts.sum(axis=0)
    if len(sums) < 10 or sums.std() > _CONSTANT * np.sqrt(parts.var(axis=1).sum()):
        return 0
    return next((whole for whole in (1, 100) if abs(sums.mean() / whole - 1) < 0.02), 0)


def common_factor(numeric_rows: NumericRows) -> list[Notice]:
    """A few directions that hold much of all the columns' variance, and that no column stands for."""
    p, n = numeric_rows.cells.shape
    if p < _LEAST_LOADED or n < 3 * _LEAST_LOADED:
        return []
    columns = np.arange(p)[:: -(-p // _MOST_LOADED)]
    cells = np.clip(numeric_rows.cells[columns], -4, 4)
    cells -= cells.mean(axis=1, keepdims=True)
    matrix = cells @ cells.T
    values, vectors = _spectrum(matrix)
    if not (counts := [k for k in range(1, min(_MOST_FACTORS, p // 5) + 1) if _stand_out(values, k)]):
        return []
    for _ in range(counts[0]):  # a hub is a factor that is in the table, and the model accounts for it
        hub = np.abs(_spectrum(matrix)[1][:, 0]).argmax()
        matrix = matrix - np.outer(matrix[hub], matrix[hub]) / max(matrix[hub, hub], 1e-9)
    if not _stand_out(_spectrum(matrix)[0], counts[0], _FACTOR_SHARE / 3, _FACTOR_GAP / 2):
        return []
    loaded = columns[np.argsort(-np.abs(vectors[:, 0]), kind="stable")[:5]]
    return [Notice("common_factor", numeric_rows.named(np.sort(loaded)))]


def _spectrum(covariance: Floats) -> tuple[Floats, Floats]:
    """Of the correlations, largest first."""
    variance = np.diagonal(covariance)
    scale = np.where(variance > 1e-9 * variance.max(), variance, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    return values[::-1], vectors[:, ::-1]


def _stand_out(values: Floats, k: int, share: float = _FACTOR_SHARE, gap: float = _FACTOR_GAP) -> bool:
    return bool(values[k - 1] > gap * values[k] and values[:k].sum() > share * len(values))


def matrix_as_rows(rows: SampledRows) -> list[Notice]:
    cells = rows.kept.numbers
    if not (rows.sample.is_whole and len(cells) == len(rows) > 2):
        return []
    if not np.allclose(cells, cells.T, rtol=1e-4, atol=0, equal_nan=True):
        return []
    return [Notice("matrix_as_rows", values={"width": len(cells)})]
