"""For a slice that keeps no rows: whether they are worth their count, judged on a few pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from elemspark.estimation.method import Method
from elemspark.estimation.residuals import residual_covariances
from elemspark.inference.inflation import FAR_FEWER, Pairs, VarianceEstimator
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.model.variables import USED, variables_of, variables_so_far
from elemspark.summaries.summary import Summary
from elemspark.util.notices import Notice

_PROBED = 64  # pairs

Probed = TypeVar("Probed")


def dependent_rows(summary: Summary, method: Method) -> list[Notice]:
    """A series is not judged, as the fit takes out its past and its entities."""
    variance_estimator = None if summary.plan.is_series else _variance_estimator(summary, method)
    if not isinstance(variance_estimator, SandwichVariance):
        return []
    shapes = variance_estimator.rows.shapes
    if len(ends := np.array(_probed(range(len(shapes.widths))))) < 2:
        return []
    identity = sparse.csr_array(sparse.identity(shapes.starts[-1]))
    u, v = identity[shapes.starts[ends[:-1]]], identity[shapes.starts[ends[1:]]]
    inflation = variance_estimator.inflation(Pairs(ends[:-1], ends[1:], identity, u, v))
    return [Notice("dependent_rows")] if np.median(inflation.factor) >= FAR_FEWER else []


def _variance_estimator(summary: Summary, method: Method) -> VarianceEstimator | None:
    """Of what covariates and segments leave, since rows that share only those are still independent."""
    plan = summary.plan
    if not (plan.accounted and summary.sample):
        variables = [
            column for column in variables_so_far(summary, method.max_levels) if column.status == USED
        ]
        if summary.sample is None:
            return None
        return SandwichVariance(
            SampledRows(summary.sample, Features.from_margins(variables, summary.margins))
        )
    usable = [column for column in variables_of(summary, method.max_levels) if column.status == USED]
    probed = _probed([column for column in usable if column.name not in plan.covariates])
    covariates = [column for column in usable if column.name in plan.covariates]
    unshared = replace(summary, plan=replace(plan, transform="none", factors=0))
    covariances = residual_covariances([unshared], [*probed, *covariates], method)[1]
    return covariances[0].variance_estimator if covariances else None


def _probed(variables: Sequence[Probed]) -> Sequence[Probed]:
    """Evenly spaced, and enough to tell what the rows are worth."""
    return variables[:: len(variables) // _PROBED + 1]
