"""Columns that were never seen together, as when one was renamed."""

from __future__ import annotations

import numpy as np

from elemspark.covariance.correlation import apart
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Bools, Floats
from elemspark.util.notices import Notice, notice_on

_MOST_NAMED, _MOST_SAMPLED = 6, 2000
_SURPRISING = 20  # rows that a pair would share in the sample, if its gaps fell at random


def never_together(summary: Summary, covariance: ResidualCovariance) -> list[Notice]:
    features = covariance.features
    if var_fit := covariance.var_fit:
        names = var_fit.stack.features.names.to_pylist()
        return _notice(names, apart(var_fit.stack.totals.pairs[: len(names), : len(names)]))
    if summary.segments.parts:
        return _in_sums(summary.statistics, features)
    if summary.sample and features.shapes.has_missing.any():
        return _in_sample(
            SampledRows(summary.sample, Features.from_margins(features.variables, summary.margins))
        )
    return []


def _in_sums(statistics: Statistics, features: Features) -> list[Notice]:
    names = [features.variables[i].name for i in np.flatnonzero(features.shapes.has_missing)]
    if len(names) < 2:
        return []
    observed = statistics.margins.observed(names)
    return _notice(
        names, apart((observed @ statistics.pair_counts @ observed.T).toarray() / statistics.margins.unit)
    )


def _in_sample(rows: SampledRows) -> list[Notice]:
    """For the tile solver, which has no counts of pairs."""
    variables = np.flatnonzero(rows.shapes.has_missing)[:_MOST_SAMPLED].tolist()
    if len(variables) < 2:
        return []
    seen = np.array([rows.seen(variable) for variable in variables], np.float32)
    shared: Floats = seen @ seen.T
    expected = np.outer(np.diagonal(shared), np.diagonal(shared)) / len(rows)
    is_sure = rows.sample.is_whole | (expected >= _SURPRISING)
    return _notice([rows.features.variables[i].name for i in variables], apart(shared) & is_sure)


def _notice(names: list[str], are_apart: Bools) -> list[Notice]:
    first, second = np.nonzero(np.triu(are_apart, 1))
    pairs = [(names[i], names[j]) for i, j in zip(first[:_MOST_NAMED], second, strict=False)]
    columns = (names[i] for i in np.union1d(first, second))
    return notice_on("never_together", columns, pairs=pairs, n_pairs=len(first))
