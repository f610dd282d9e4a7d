"""From a summary's folds to an estimator of the variance of a fit's features."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import Correlation
from elemspark.estimation.temporal.coding import Coding
from elemspark.inference.fold_variance import LEAST_PARTS, FoldVariance
from elemspark.model.features import Features
from elemspark.model.shapes import Shapes
from elemspark.summaries.folds import pooled_folds
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats


def fold_variance(
    summary: Summary,
    features: Features,
    correlation: Correlation,
    shapes: Shapes,
    scale: Floats | None = None,
    free: float = 1,
) -> FoldVariance | None:
    """None where the parts are too few. A series' `features` are stacked, and divided by their `scale`."""
    if sum(len(folds.stretches) for folds in summary.folds.values()) < LEAST_PARTS:
        return None
    folds = pooled_folds(summary.folds)
    coding = sparse.coo_array(Coding.from_cells([cell[:2] for cell in folds.cells], summary, features).matrix)
    rows = coding.row + coding.shape[0] * np.array([lag for _, _, lag in folds.cells])[coding.col]
    values = coding.data if scale is None else coding.data / scale[rows]
    stacked = sparse.csr_array((values, (rows, coding.col)), shape=(shapes.starts[-1], len(folds.cells)))
    return FoldVariance.from_folds(folds, stacked, correlation, shapes, free)
