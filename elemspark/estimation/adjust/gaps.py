"""The correlations of a table with gaps, by the EM algorithm on its sample. Equation 38 of docs/inference.md.

The sums give each pair's correlation on that pair's own rows. Where columns are close, the small differences
between those rows outweigh all that the neighbours leave of a column, and its edges drown.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from elemspark.covariance.correlation import Correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.residual_rows import Nuisance, ResidualRows
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans

_MOST_FEATURES, _ROWS_A_FEATURE = 500, 10
_MOST_WORK = 2**31  # multiplications in one step
_LEAST_GAIN = 3  # the factor on some residual's variance that the sample must save
_MOST_STEPS, _SETTLED = 40, 0.01  # the share by which any residual variance still moves
_RIDGE = 1e-10
_LEAST_EIGENVALUE = 1e-3  # of the first guess
_CLOSE = 0.3  # the partial correlation from which a neighbour's gaps count as a variable's own


def with_gaps_filled(covariance: ResidualCovariance) -> ResidualCovariance:
    """Unchanged where the pairs' own rows serve about as well, or the sample cannot replace them."""
    source, estimator = covariance.source, covariance.variance_estimator
    if not (isinstance(source, DenseCovariances) and isinstance(estimator, SandwichVariance)):
        return covariance
    rows, shapes, overlap = estimator.rows, source.shapes, source.correlation.overlap
    n_features, everyone = len(source.correlation.matrix), np.arange(len(shapes.widths))
    if overlap is None or n_features > min(_MOST_FEATURES, len(rows) / _ROWS_A_FEATURE):
        return covariance
    if not shapes.n_numeric or any(variable.terms for variable in covariance.features.variables):
        return covariance

    values, vectors = np.linalg.eigh(source.correlation.matrix)
    precision = (vectors / np.maximum(values, _LEAST_EIGENVALUE)) @ vectors.T
    excess = source.correlation.missing_excess(shapes.kappa(everyone))
    # Only numbers count. A category is no normal variable, and to fill it as one makes false edges.
    widenings = ((precision @ excess) * precision).sum(axis=1) / np.diagonal(precision)
    widening = 1 + widenings[: shapes.n_numeric].max()
    gain, missing = widening * len(rows) / rows.sample.n_rows, _missing(rows)
    work = len(rows) * n_features**2 + 10 * (missing.sum(axis=0) ** 3.0).sum()
    if work > _MOST_WORK or gain < _LEAST_GAIN:
        return covariance

    cells = rows.cells(everyone, kind=np.float64)
    mean, matrix = _most_likely(cells, missing, precision, rows.weights)
    precision = np.linalg.inv(matrix + _RIDGE * np.eye(n_features))
    unit = np.mean(np.einsum("ij,ij->i", cells, cells) / np.maximum((~missing).sum(axis=1), 1))
    unit = unit if rows.is_centred else 1  # centred rows have lost a share of their variance
    filled = Correlation(
        matrix / unit,
        (overlap > 0) * _shares_that_count(precision, missing) * len(rows) / rows.sample.n_rows,
        0 * matrix,
    )
    left, whitening = DenseCovariances(filled, shapes).partial_out(everyone, np.zeros((n_features, 0)))
    features = covariance.features.of_residuals(whitening, covariance.features.shapes)
    features.shapes = left.shapes

    def fill(some: SampledRows) -> Floats:
        return _expected(some.cells(everyone, kind=np.float64) - mean[:, None], _missing(some), precision)[0]

    estimator = estimator.of_residuals(_FilledRows(rows, fill, whitening.inverse, left.shapes))
    return replace(covariance, features=features, source=left, variance_estimator=estimator, is_filled=True)


class _FilledRows(ResidualRows):
    """The `base` rows with each missing cell at what the row's other cells suggest."""

    def __init__(
        self, base: SampledRows, fill: Callable[[SampledRows], Floats], whitening: Sparse, shapes: Shapes
    ) -> None:
        nothing = Nuisance(
            np.zeros((shapes.starts[-1], 0)),
            lambda rows: lambda which: np.zeros((0, len(rows)))[:, which],
            strata=lambda rows: [],
        )
        super().__init__(base, np.arange(len(shapes.widths)), nothing, whitening, shapes)
        self._fill = fill

    @cached_property
    def _cells(self) -> Floats:
        return np.asarray(self.whitening @ self._fill(self.base))

    def outlying(self) -> _FilledRows:
        return _FilledRows(self.base.outlying(), self._fill, self.whitening, self.shapes)

    def cells(self, variables: Ints, rows: slice | Ints = slice(None), kind: type = np.float32) -> Floats:
        features = self.shapes.features_of(variables)
        return np.asarray(
            self._cells[features, rows] if isinstance(rows, slice) else self._cells[np.ix_(features, rows)],
            kind,
        )


def _missing(rows: SampledRows) -> Bools:
    """(features, rows)"""
    shapes = rows.shapes
    missing = np.zeros((len(shapes.widths), len(rows)), bool)
    for variable in np.flatnonzero(shapes.has_missing).tolist():
        missing[variable] = ~rows.seen(variable)
    return np.repeat(missing, shapes.widths, axis=0)


def _most_likely(
    cells: Floats, missing: Bools, precision: Floats, weights: Floats | None
) -> tuple[Floats, Floats]:
    """The mean and the covariance of `cells` (features, rows), from a first guess at its inverse."""
    mean, shares = (
        np.zeros(len(cells)),
        (np.ones(cells.shape[1]) if weights is None else weights) / cells.shape[1],
    )
    for _ in range(_MOST_STEPS):
        filled, uncertainty = _expected(cells - mean[:, None], missing, precision, shares)
        shift = filled @ shares
        filled *= np.sqrt(shares)
        mean, matrix = mean + shift, filled @ filled.T + uncertainty - np.outer(shift, shift)
        before, precision = precision, np.linalg.inv(matrix + _RIDGE * np.eye(len(matrix)))
        if np.abs(np.diagonal(precision) / np.diagonal(before) - 1).max() < _SETTLED:
            break
    return mean, matrix


def _expected(
    cells: Floats, missing: Bools, precision: Floats, shares: Floats | None = None
) -> tuple[Floats, Floats]:
    """Fill centred cells in place, with −Θₘₘ⁻¹Θₘₒxₒ. Also sum the Θₘₘ⁻¹ of the rows, by their `shares`."""
    cells[missing] = 0
    counts, uncertainty, p = missing.sum(axis=0), np.zeros(precision.size), len(precision)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for span in spans(len(alike), 2**21 // max(count**2, p)):
            rows = alike[span]
            gaps = np.nonzero(missing[:, rows].T)[1].reshape(len(rows), count)
            patterns, which = np.unique(
                np.packbits(missing[:, rows], axis=0).T.copy().view(f"V{-(-p // 8)}").ravel(),
                return_index=True,
                return_inverse=True,
            )[1:]
            grids = gaps[patterns, :, None] * p + gaps[patterns, None, :]
            variances = np.linalg.inv(precision.take(grids))
            pulls = np.take_along_axis(cells[:, rows].T @ precision, gaps, axis=1)
            cells[gaps, rows[:, None]] = -np.einsum("rij,rj->ri", variances[which], pulls)
            if shares is not None:
                weighted = variances * np.bincount(which, shares[rows])[:, None, None]
                uncertainty += np.bincount(grids.ravel(), weighted.ravel(), p * p)
    return cells, uncertainty.reshape(p, p)


def _shares_that_count(precision: Floats, missing: Bools) -> Floats:
    """(features, features) The share of the rows that tell of each pair.

    A row that lacks an end does not count. One that lacks a close neighbour of an end counts in part.
    """
    scale = np.diagonal(precision) ** -0.5
    closeness = np.minimum((precision * np.outer(scale, scale)) ** 2, 1)
    closeness[closeness < _CLOSE**2] = 0
    logs = np.log(np.maximum(1 - closeness, 1e-30)).astype(np.float32)
    telling = np.exp(logs @ missing.astype(np.float32) / 2)
    return np.asarray(telling @ telling.T / missing.shape[1], np.float64)
