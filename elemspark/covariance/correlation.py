"""The correlation matrix of the features, from the statistics."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.model.features import Features
from elemspark.model.terms import Flat
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, runs_within, starts, stripes

_LEAST_SHARED = 10
_CODED_TOGETHER = 128  # features
_NO_ROWS = 1e-9  # under weights, what rounding leaves of every row less the missing ones


@dataclass(frozen=True)
class Correlation:
    """R of equation 1 in docs/inference.md: features x features, each pair over the rows that have both.

    `overlap[i, j]` is the share of rows that have both features over the product of their own shares.
    It is 0 for a pair that is `apart`, or of which one is constant wherever the other is seen.
    It is None where no cell is missing; otherwise `matrix` need not be positive semidefinite.
    Features that are already residuals bring the `excess` of equation 5 with them.
    """

    matrix: Floats
    overlap: Floats | None = None
    excess: Floats | None = None

    def among(self, features: Ints) -> Correlation:
        grid = features[:, None].astype(np.intp) * len(self.matrix) + features
        gaps = (None if part is None else part.take(grid) for part in (self.overlap, self.excess))
        return Correlation(self.matrix.take(grid), *gaps)

    def missing_excess(self, kappa: Floats) -> Floats | None:
        """E of equation 5, from each feature's κ; None where there is no gap."""
        if self.overlap is None or self.excess is not None:
            return self.excess
        return np.asarray(self.matrix * (self.overlap - 1) * np.outer(kappa, kappa))

    def partial_out(
        self, loadings: Floats, slack: float, kappa: Floats, whitening: Sparse | Floats
    ) -> Correlation:
        """W (R − AAᵀ) Wᵀ for the `loadings` A (features, k): equation 30. A 1-d `whitening` is W's diagonal.

        Gaps in what the loadings stand for add `slack` times AAᵀ to the excess.
        """

        def whitened(matrix: Floats) -> Floats:
            if isinstance(whitening, np.ndarray):
                return np.asarray(matrix * whitening * whitening[:, None])
            return np.asarray(whitening @ (whitening @ matrix).T)

        shared, excess, overlap = loadings @ loadings.T, self.missing_excess(kappa), self.overlap
        if slack:
            excess = slack * shared + (0 if excess is None else excess)
            overlap = np.ones(shared.shape) if overlap is None else overlap
        left = whitened(np.subtract(self.matrix, shared, out=shared))
        return Correlation(left, overlap, None if excess is None else whitened(excess))


@dataclass(frozen=True)
class _Sums:
    """What `normalised` takes, in units of one effective row."""

    products: Floats
    sums: Floats
    squares: Floats
    pairs: Floats


def correlation(statistics: Statistics, features: Features) -> Correlation:
    flat, margins = Flat.from_features(features, statistics.margins), statistics.margins
    sums = _sums(statistics, flat.features, margins)
    widths = flat.features.shapes.widths
    return _of_blocks(
        normalised(sums.products, sums.sums, sums.squares, sums.pairs, widths, _rows(margins)), flat
    )


def within(parts: Iterable[Statistics], whole: Margins, features: Features) -> tuple[Correlation, Floats]:
    """The features' covariance within the parts of a table, and their means (features, parts): equation 32.

    Each pair is centred on its own rows of each part, so gaps may depend on the part.
    """
    flat, means = Flat.from_features(features, whole), []
    widths = flat.features.shapes.widths
    owner, totals = np.repeat(np.arange(len(widths)), widths), list[Any]([0, 0, 0])
    for part in parts:
        sums = _sums(part.about_means(whole), flat.features, whole)
        column = owner if sums.pairs.size > 1 else 0 * owner
        pair_means = sums.sums / np.where(sums.pairs > _NO_ROWS, sums.pairs, np.inf)[column]
        totals[0] += sums.products - sums.sums[:, column] * pair_means[:, column].T
        totals[1] += sums.squares - sums.sums * pair_means
        totals[2] += sums.pairs
        means.append(pair_means[np.arange(len(owner)), column])
    products, squares, pairs = totals
    variances = np.diagonal(products) / np.diagonal(pairs)[column]
    spread = np.sqrt(np.maximum(np.add.reduceat(variances, flat.features.shapes.starts[:-1]) / widths, 0))[
        owner
    ]
    pooled = normalised(products, 0 * squares, squares, pairs, widths, _rows(whole))
    pooled = replace(pooled, matrix=pooled.matrix * np.outer(spread, spread))
    return _of_blocks(pooled, flat), flat.gathered(np.transpose(means))


def centred_moments(
    part: Statistics, whole: Margins, features: Features, paired: Ints
) -> tuple[Floats, Floats]:
    """Sum the features over a part of the rows, about the means of the whole; and their products for the
    variables `paired`.
    """
    part, some = part.about_means(whole), Flat.from_features(features.only(paired), whole)
    totals = features.pooling(whole) @ part.pair_counts[[0]].toarray().ravel().astype(float)
    numbers = [whole.numeric_position[name] for name in features.numbers]
    totals[: len(numbers)] = part.left_by_level[0][numbers, 0]
    products = _products(part, some.features)[0]
    return features.coding.T @ totals, some.gathered(some.gathered(products).T)


def _rows(margins: Margins) -> float:
    return float(margins.counts[0] / margins.unit)


def _sums(statistics: Statistics, features: Features, whole: Margins) -> _Sums:
    names = [variable.name for variable in features.variables]
    products, by_level, coded = _products(statistics, features)
    # Sums of each feature and of its square, over the rows where each variable is observed.
    observed = whole.observed(names if whole.has_missing(names) else names[:1])
    observed_counts = (statistics.pair_counts @ observed.T).toarray()
    sums = np.vstack([by_level[0] @ observed.T, coded @ observed_counts])
    squares = np.vstack([by_level[1] @ observed.T, coded.power(2) @ observed_counts])
    if whole.unit != 1:
        products /= whole.unit
    return _Sums(products, sums / whole.unit, squares / whole.unit, observed @ observed_counts / whole.unit)


def _of_blocks(columns: Correlation, flat: Flat) -> Correlation:
    return (
        columns
        if flat.recipes is None
        else replace(columns, matrix=flat.gathered(flat.gathered(columns.matrix).T))
    )


def _products(statistics: Statistics, features: Features) -> tuple[Floats, Floats, Sparse]:
    """The features' sums of products; numeric ones' sums by level; and the others as sums of indicators."""
    margins, k = statistics.margins, features.n_numeric
    where = {name: i for i, name in enumerate(margins.numeric)}
    numeric = np.array([where[variable.name] for variable in features.variables[:k]], dtype=np.int64)
    scale = 1 / features.std[:, None]
    # Categorical features x indicators: a feature is a weighted sum of indicators.
    coded = sparse.csr_array(features.coding.T @ features.pooling(margins))[k:]
    by_level = statistics.left_by_level[:, numeric] * np.stack([scale, scale**2])

    size = int(features.shapes.widths.sum())
    products, are_all = np.empty((size, size)), np.array_equal(numeric, np.arange(len(margins.numeric)))
    for rows in stripes(k, k):
        stripe = statistics.products[numeric[rows]]
        stripe = stripe if are_all else stripe[:, numeric]
        np.multiply(stripe, scale[rows] * scale.T, out=products[rows, :k])
    products[k:, :k] = coded @ by_level[0].T
    products[:k, k:] = products[k:, :k].T
    _fill_coded(products[k:, k:], coded, statistics.pair_counts, features.shapes.widths[k:])
    return products, by_level, coded


def _fill_coded(out: Floats, coded: Sparse, counts: Sparse, widths: Ints) -> None:
    """out = C N Cᵀ for the features' coding C and the counts N, a few variables at a time by BLAS."""
    if counts.shape[0] > 2 * len(out) + _CODED_TOGETHER:  # most levels are pooled, and N is sparse
        out[:] = (coded @ counts @ coded.T).toarray()
        return
    ends, blocks = starts(widths), []
    for span in runs_within(widths, _CODED_TOGETHER):
        coding = coded[rows := slice(ends[span.start], ends[span.stop])]
        sets = np.unique(coding.indices)
        blocks.append((rows, sets, coding[:, sets].toarray()))
    for i, (rows, sets, coding) in enumerate(blocks):
        half = coding @ counts[sets].toarray().astype(np.float64)
        for columns, theirs, other in blocks[i:]:
            out[rows, columns] = block = half[:, theirs] @ other.T
            out[columns, rows] = block.T


def normalised(
    products: Floats, sums: Floats, squares: Floats, pairs: Floats | Ints, widths: Ints, n_rows: float
) -> Correlation:
    """Turn sums of products into correlations, in place.

    `sums` and `squares` are features x variables, over the rows where the variable is observed, and `pairs`
    counts the rows that have both of two variables. With no cell missing, one variable stands for all.
    """
    owner = np.repeat(np.arange(len(widths)), widths)
    first = np.cumsum(widths) - widths
    complete = pairs.shape == (1, 1) and pairs[0, 0] >= n_rows * (1 - 1e-12)
    counts = np.maximum(pairs if complete else pairs[owner], _NO_ROWS)
    means = sums / counts
    # A block is scaled as one, by its mean variance, so that a level which is rare in the shared rows
    # is not blown up.
    spread = np.add.reduceat(squares / counts - means**2, first) / widths[:, None]
    level = np.add.reduceat(squares / counts, first) / widths[:, None]
    varies = spread > 1e-12 * level
    if not complete:
        varies &= varies.T & ~apart(pairs)
    scale = 1 / np.sqrt(np.where(varies, spread, np.inf))[owner]
    for rows in stripes(*products.shape):
        if complete:
            products[rows] -= sums[rows] * means.T
            products[rows] *= (scale[rows] / n_rows) * scale.T
        else:
            here = owner[rows]
            covariance = products[rows] / counts[rows][:, owner] - means[rows][:, owner] * means[:, here].T
            products[rows] = covariance * scale[rows][:, owner] * scale[:, here].T
    if complete:
        return Correlation(products)
    n_observed = np.maximum(np.diagonal(pairs), _NO_ROWS)
    return Correlation(
        products, (varies * pairs / n_observed * n_rows / n_observed[:, None])[np.ix_(owner, owner)]
    )


def apart(pairs: Floats | Ints) -> Bools:
    """From the rows that each two variables share, those that share too few to have a correlation."""
    n_observed = np.diagonal(pairs)
    return np.asarray(pairs < np.minimum(_LEAST_SHARED, np.minimum.outer(n_observed, n_observed) / 2))
