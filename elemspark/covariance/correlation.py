"""The correlation matrix of the features, from the statistics."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elemspark.arrays import Bools, Floats, Ints, Sparse, stripes
from elemspark.model.features import Features
from elemspark.statistics.margins import Margins
from elemspark.statistics.pairs import Statistics

_LEAST_SHARED = 10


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
        grid = features[:, None] * len(self.matrix) + features
        gaps = (None if part is None else part.take(grid) for part in (self.overlap, self.excess))
        return Correlation(self.matrix.take(grid), *gaps)


def correlation(statistics: Statistics, features: Features) -> Correlation:
    margins, names = statistics.margins, [variable.name for variable in features.variables]
    products, by_level, coded = _products(statistics, features)
    # Sums of each feature and of its square, over the rows where each variable is observed.
    complete = not margins.has_gaps(names)
    observed = margins.observed(names[:1] if complete else names)
    observed_counts = (statistics.pair_counts @ observed.T).toarray()
    sums = np.vstack([by_level[0] @ observed.T, coded @ observed_counts])
    squares = np.vstack([by_level[1] @ observed.T, coded.power(2) @ observed_counts])
    return normalised(
        products, sums, squares, observed @ observed_counts, features.shapes.widths, margins.n_rows
    )


def centred_products(part: Statistics, whole: Margins, features: Features) -> Floats:
    """Features x features: the sums of products over a part of the rows, about the means of the whole."""
    about_means = replace(whole, centre=whole.centre + whole.offset)
    return _products(part.aligned(about_means, about_means), features)[0]


def _products(statistics: Statistics, features: Features) -> tuple[Floats, Floats, Sparse]:
    """The features' sums of products; numeric ones' sums by level; and the others as sums of indicators."""
    margins, k = statistics.margins, features.n_numeric
    where = {name: at for at, name in enumerate(margins.numeric)}
    numeric = np.array([where[variable.name] for variable in features.variables[:k]], dtype=np.int64)
    scale = 1 / features.std[:, None]
    # Categorical features x indicators: a feature is a weighted sum of indicators.
    coded = sparse.csr_array(features.coding.T @ features.pooling(margins))[k:]
    coded_counts = coded @ statistics.pair_counts
    by_level = statistics.left_by_level[:, numeric] * np.stack([scale, scale**2])

    size = int(features.shapes.widths.sum())
    products = np.empty((size, size))
    for rows in stripes(k, k):
        stripe = statistics.products[numeric[rows]]
        stripe = stripe if k == len(margins.numeric) else stripe[:, numeric]
        np.multiply(stripe, scale[rows] * scale.T, out=products[rows, :k])
    products[k:, :k] = coded @ by_level[0].T
    products[:k, k:] = products[k:, :k].T
    products[k:, k:] = (coded_counts @ coded.T).toarray()
    return products, by_level, coded


def normalised(
    products: Floats, sums: Floats, squares: Floats, pairs: Floats | Ints, widths: Ints, n_rows: int
) -> Correlation:
    """Turn sums of products into correlations, in place.

    `sums` and `squares` are features x variables, over the rows where the variable is observed, and `pairs`
    counts the rows that have both of two variables. With no cell missing, one variable stands for all.
    """
    owner = np.repeat(np.arange(len(widths)), widths)
    first = np.cumsum(widths) - widths
    complete = pairs.shape == (1, 1) and pairs[0, 0] == n_rows
    counts = np.maximum(pairs if complete else pairs[owner], 1)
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
    own = np.maximum(np.diagonal(pairs), 1).astype(float)
    return Correlation(products, (varies * pairs / own * n_rows / own[:, None])[np.ix_(owner, owner)])


def apart(pairs: Floats | Ints) -> Bools:
    """From the rows that each two variables share, those that share too few to have a correlation."""
    own = np.diagonal(pairs)
    return np.asarray(pairs < np.minimum(_LEAST_SHARED, np.minimum.outer(own, own) / 2))
