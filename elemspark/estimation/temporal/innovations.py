"""What the past leaves of each step. The same-time network is that of these innovations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import Correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.temporal.leads import VarFit
from elemspark.estimation.temporal.regressions import residual_recipes, sandwiched
from elemspark.estimation.temporal.rows import PanelVariance
from elemspark.inference.fold_variance import FoldVariance
from elemspark.model.shapes import Whitening


def innovations(var_fit: VarFit) -> ResidualCovariance:
    """With W whitening each variable's innovation, the correlations are W B R BᵀWᵀ for B = [I 0] − A."""
    stack, stacked, fits = var_fit.stack, var_fit.source.correlation, var_fit.forecasts
    whitening = Whitening.of_blocks(stack.features.shapes, [fit.residual for fit in fits])
    recipes = sparse.csr_array(whitening.inverse @ residual_recipes(fits, len(stacked.matrix)))
    n, widths = recipes.shape[0], stack.features.shapes.widths
    matrix = sandwiched(recipes, stacked.matrix)
    single = stack.features.shapes.starts[:-1][widths == 1]
    matrix[single, single] = 1  # also where the others' pasts leave nothing
    correlation = Correlation(matrix)
    if stacked.overlap is not None and stacked.excess is not None:
        correlation = Correlation(matrix, stacked.overlap[:n, :n].copy(), sandwiched(recipes, stacked.excess))

    shapes = stack.features.shapes
    used = round(np.mean([len(fit.given) for fit in fits]))
    shapes = replace(shapes, n_rows=max(shapes.n_rows - used, 1))
    features = stack.features.of_residuals(whitening, shapes)
    variance_estimator = var_fit.variance_estimator
    if isinstance(variance_estimator, PanelVariance) and var_fit.rows:
        variance_estimator = PanelVariance(
            var_fit.rows.innovations(recipes, features, [fit.members[1:] for fit in fits]),
            variance_estimator.free,
        )
    elif isinstance(variance_estimator, FoldVariance):
        variance_estimator = variance_estimator.through(
            recipes.dot, np.arange(len(widths)), correlation, features.shapes
        )
    return ResidualCovariance(
        features,
        DenseCovariances(correlation, features.shapes),
        variance_estimator,
        var_fit=var_fit,
        innovations=features,
    )
