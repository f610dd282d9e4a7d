"""All the notices that need rows. They are made with the scan, so that a slice can store them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import codes, levels, numbers
from elemspark.inference.inflation import FAR_FEWER, Pairs, VarianceEstimator
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.sampled import SampledRows
from elemspark.plan.knots import Knots
from elemspark.plan.terms import CURVES
from elemspark.util.machine import one_blas_thread
from elemspark.util.notices import Notice, notice_on

_PROBED = 64  # pairs
_MOST_CODES, _BENT = 100, 0.02  # values, and the share of a column's variance that gives --min-weight

Probed = TypeVar("Probed")


def notices(rows: SampledRows, transform: str, knots: Mapping[str, Knots]) -> list[Notice]:
    """Where one cause explains the others' signs, it alone is named."""
    if not len(rows.features):
        return []
    if matrix := numbers.matrix_as_rows(rows):
        return matrix
    numeric_rows = numbers.NumericRows.from_rows(rows)
    sentinels = [] if transform == "clr" else codes.sentinels(rows.sample, set(numeric_rows.names), knots)
    trends, shares = numbers.trends(numeric_rows), numbers.shares(numeric_rows) if transform == "none" else []
    factor = [] if sentinels or trends or shares else numbers.common_factor(numeric_rows)
    return [*sentinels, *trends, *shares, *factor, *levels.one_hot(rows)]


def without_shared_causes(notices: Iterable[Notice]) -> list[Notice]:
    """Covariates and factors may account for these, so they are looked for again in what those leave."""
    return [notice for notice in notices if notice.code not in ("trends", "common_factor")]


def shared_causes(covariance: ResidualCovariance) -> list[Notice]:
    """In what covariates, segments or factors leave."""
    if covariance.rows is None or not covariance.features.n_numeric:
        return []
    with one_blas_thread():
        numeric_rows = numbers.NumericRows.of_residuals(
            covariance.rows, covariance.features.names.to_pylist()
        )
        return numbers.trends(numeric_rows) or numbers.common_factor(numeric_rows)


def codes_as_numbers(rows: SampledRows, covariates: Collection[str], have_curves: bool) -> list[Notice]:
    """Covariates with a few values, whose effect is far from the straight line that a number is given."""
    names, coded = rows.features.names.to_pylist()[: rows.shapes.n_numeric], []
    if not (own := [at for at, name in enumerate(names) if name in covariates]):
        return []
    numeric_rows = numbers.NumericRows.from_rows(rows)
    cells = np.delete(numeric_rows.cells, own, axis=0)
    for at in own if len(cells) else ():
        seen = ~np.isnan(numeric_rows.values[at])
        values, level = np.unique(numeric_rows.values[at, seen], return_inverse=True)
        if 2 + len(CURVES) * have_curves < len(values) <= min(_MOST_CODES, seen.sum() / 10):
            sizes, some = np.bincount(level), cells[:, seen] - cells[:, seen].mean(axis=1, keepdims=True)
            sums, centred = some @ np.eye(len(values))[level], values - values @ sizes / sizes.sum()
            between, straight = (sums**2 / sizes).sum(axis=1), (sums @ centred) ** 2 / (centred**2 @ sizes)
            bent = (between - straight) / np.maximum((some**2).sum(axis=1) - straight, 1e-9)
            if (bent > _BENT + 3 * len(values) / sizes.sum()).sum() > 1:
                coded.append(names[at])
    return notice_on("coded_covariate", coded)


def probed(variables: Sequence[Probed]) -> Sequence[Probed]:
    """Evenly spaced, and enough to tell what the rows are worth."""
    return variables[:: len(variables) // _PROBED + 1]


def need_confirming(variance_estimator: VarianceEstimator | None) -> list[Notice]:
    """For a slice that keeps no rows: whether they are worth their count, judged on a few pairs."""
    if not isinstance(variance_estimator, SandwichVariance):
        return []
    shapes = variance_estimator.rows.shapes
    if len(ends := np.array(probed(range(len(shapes.widths))))) < 2:
        return []
    identity = sparse.csr_array(sparse.identity(shapes.starts[-1]))
    u, v = (identity[shapes.starts[covariance]] for covariance in (ends[:-1], ends[1:]))
    inflation = variance_estimator.inflation(Pairs(ends[:-1], ends[1:], identity, u, v))
    return [Notice("dependent_rows")] if np.median(inflation.factor) >= FAR_FEWER else []
