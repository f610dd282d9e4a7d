"""What the past leaves of each step. The same-time network is that of these innovations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from elemspark.analysis.side import Side
from elemspark.analysis.time.leads import Past
from elemspark.analysis.time.regressions import residual_recipes, sandwiched
from elemspark.analysis.time.rows import SeriesWitness
from elemspark.covariance.correlation import Correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.inference.on_slices import SliceWitness
from elemspark.model.shapes import Whitening


def innovations(past: Past) -> Side:
    """With W whitening each variable's innovation, the correlations are W B R BᵀWᵀ for B = [I 0] − A."""
    stack, stacked, fits = past.stack, past.source.correlation, past.regressions
    whitening = Whitening.of_blocks(stack.features.shapes, [one.residual for one in fits])
    recipes = sparse.csr_array(whitening.inverse @ residual_recipes(fits, len(stacked.matrix)))
    n, widths = recipes.shape[0], stack.features.shapes.widths
    matrix = sandwiched(recipes, stacked.matrix)
    single = stack.features.shapes.starts[:-1][widths == 1]
    matrix[single, single] = 1  # also where the others' pasts leave nothing
    correlation = Correlation(matrix)
    if stacked.overlap is not None and stacked.excess is not None:
        correlation = Correlation(matrix, stacked.overlap[:n, :n].copy(), sandwiched(recipes, stacked.excess))

    shapes = stack.features.shapes
    used = round(np.mean([len(one.given) for one in fits]))
    shapes = replace(shapes, n_rows=max(shapes.n_rows - used, 1))
    features = stack.features.of_residuals(whitening, shapes)
    witness = past.witness
    if isinstance(witness, SeriesWitness) and past.rows:
        witness = SeriesWitness(past.rows.through(recipes, features.shapes), witness.free)
    elif witness:
        witness = SliceWitness(stack.slices).through(recipes.dot)
    return Side(features, DenseCovariances(correlation, features.shapes), witness)
