"""Covariates and segments, regressed out of every variable before any test: equations 30 and 32."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from elemspark.covariance.correlation import within
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.solvers import DenseSolver
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance, variance_estimator_of
from elemspark.model.features import Features
from elemspark.model.residual_rows import Inputs, Nuisance
from elemspark.model.sampled import Column, SampledRows, level_positions
from elemspark.model.shapes import EXACT, Shapes
from elemspark.model.tables import CovariateEffects
from elemspark.summaries.row_block import RowBlock
from elemspark.summaries.segmented import Segments
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats, Ints

_EXACT_IN_TILES = 1e-5  # whose products are float32


def adjusted(covariance: ResidualCovariance, names: Collection[str]) -> ResidualCovariance:
    """The other variables x, as x − Bz for the covariates z of these names, with B = R_xz R_zz⁺."""
    features, shapes = covariance.features, covariance.source.shapes
    is_covariate = np.array([variable.name in names for variable in features.variables])
    if not len(covariates := np.flatnonzero(is_covariate)):
        return covariance
    covariate_features, least = (
        shapes.features_of(covariates),
        EXACT if isinstance(covariance.source, DenseCovariances) else _EXACT_IN_TILES,
    )
    picker = np.zeros((shapes.starts[-1], len(covariate_features)))
    picker[covariate_features, np.arange(len(covariate_features))] = 1
    across = covariance.source.times(picker)
    values, vectors = np.linalg.eigh(across[covariate_features])
    whitening = vectors[:, values > least] / np.sqrt(values[values > least])
    loadings = across @ whitening
    kept = np.flatnonzero(
        ~is_covariate & (np.abs(_by_variable(1 - (loadings**2).sum(axis=1), shapes)) > least)
    )
    loadings = loadings[shapes.features_of(kept)]

    def inputs(rows: SampledRows) -> Inputs:
        return lambda some: rows.cells(covariates, some)

    def strata(rows: SampledRows) -> list[Column] | None:
        return [rows.stratum(i) for i in covariates.tolist()] if shapes.discrete[covariates].all() else None

    nuisance = Nuisance(loadings @ whitening.T, inputs, covariates.tolist(), strata)
    n_seen = np.array([variable.n_observed or 1 for variable in features.variables])
    missing_shares = np.where(shapes.has_missing, n_seen.max() / n_seen - 1 + EXACT, 0)[covariates]
    left = covariance.partial_out(
        kept, loadings, nuisance, lambda x: x[covariate_features], float(missing_shares.max())
    )

    cells, theirs = features.cells_of(kept), features.cells_of(covariates)
    slopes = (
        features.loading[cells][:, shapes.features_of(kept)]
        @ nuisance.slopes
        @ features.coding[theirs][:, covariate_features].T
    )
    given = CovariateEffects(
        features.names.take(features.cell_owner[theirs]), features.cell_levels.take(theirs), slopes
    )
    if earlier := covariance.given:  # the segments' part of the covariates was not counted twice
        given = (
            CovariateEffects(
                earlier.names, earlier.levels, earlier.slopes[cells] - slopes @ earlier.slopes[theirs]
            )
            + given
        )
    return replace(
        left, given=given, explained=covariance.explained + _others(features, np.union1d(kept, covariates))
    )


def within_segments(summary: Summary, features: Features, memory_bytes: float) -> ResidualCovariance:
    """Each variable less its mean in its row's segment."""
    DenseSolver(memory_bytes).require_room(features)
    segments = summary.segments
    assert segments.column is not None
    parts = (sums.statistics for sums in segments.parts.values())
    correlation, means = within(parts, summary.statistics.margins, features)
    shapes, levels = features.shapes, list(segments.parts)
    kept = np.flatnonzero(_by_variable(np.diagonal(correlation.matrix), shapes) > EXACT)
    source = DenseCovariances(correlation, shapes.partial_out(len(levels) - 1))
    variance_estimator = variance_estimator_of(summary, features, source)

    def inputs(rows: SampledRows) -> Inputs:
        segment_of_row = segment_of(rows.kept, segments)
        return lambda some: (segment_of_row[some] == np.arange(len(levels))[:, None]).astype(np.float32)

    def strata(rows: SampledRows) -> list[Column]:
        return [(segment_of(rows.kept, segments) % (len(levels) + 1), len(levels))]

    nuisance = Nuisance(means[shapes.features_of(kept)], inputs, strata=strata)
    covariance = ResidualCovariance(features, source, variance_estimator).partial_out(
        kept, nuisance.slopes[:, :0], nuisance, lambda x: np.zeros((len(levels), x.shape[1]))
    )
    slopes = (features.loading @ means)[features.cells_of(kept)]
    given = CovariateEffects(pa.array([segments.column] * len(levels)), pa.array(levels, pa.string()), slopes)
    return replace(covariance, given=given, explained=_others(features, kept))


def segment_of(rows: RowBlock, segments: Segments) -> Ints:
    """Each row's position among the segments."""
    assert segments.column is not None
    return level_positions(rows.tags[rows.tagged.index(segments.column)], list(segments.parts), True)


def _by_variable(variances: Floats, shapes: Shapes) -> Floats:
    return np.asarray(np.add.reduceat(variances, shapes.starts[:-1]) / shapes.widths)


def _others(features: Features, variables: Ints) -> tuple[str, ...]:
    return tuple(features.variables[i].name for i in np.setdiff1d(np.arange(len(features)), variables))
