"""The notices that need rows. Most are made with the scan, so that a slice can store them."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import codes, levels, numbers
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.model.variables import USED, variables_so_far
from elemspark.plan.terms import CURVES
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.unstacked import unstacked
from elemspark.util.machine import one_blas_thread
from elemspark.util.notices import Notice, notice_on

_MOST_CODES, _BENT = 100, 0.02  # values, and the share of a column's variance that gives --min-weight


def notices(summary: Summary, max_levels: int) -> list[Notice]:
    """Look at the rows as they came. Where one cause explains the others' signs, it alone is named."""
    plan, rows = summary.plan, plain_rows(summary, max_levels)
    if rows is None or not len(rows.features):
        return []
    if matrix := numbers.matrix_as_rows(rows):
        return matrix
    numeric_rows, causes = numbers.NumericRows.from_rows(rows), []
    if plan.transform != "clr":
        causes += codes.sentinels(rows.sample, set(numeric_rows.names), plan.knots)
    waits_for_fit = plan.is_series or plan.accounted
    if not waits_for_fit:
        causes += numbers.trends(numeric_rows)
    if plan.transform == "none":
        causes += numbers.shares(numeric_rows)
    if not (causes or waits_for_fit):
        causes += numbers.common_factor(numeric_rows)
    return causes + levels.one_hot(rows) + _codes_as_numbers(rows, plan.covariates, bool(plan.knots))


def plain_rows(summary: Summary, max_levels: int) -> SampledRows | None:
    """The sample as rows of the table's own columns, with no past beside them and no mean taken off."""
    if (sample := summary.sample) is None:
        return None
    variables = [column for column in variables_so_far(summary, max_levels) if column.status == USED]
    if summary.plan.is_series:
        with_cells = {name for name, _ in summary.cells}
        variables = [column for column in variables if column.name in with_cells]
        numeric = [column.name for column in variables if column.kind == "numeric"]
        sample = unstacked(sample, numeric, [column.name for column in variables if column.kind != "numeric"])
    return SampledRows(sample, Features.from_margins(variables, summary.margins))


def after_accounting(summary: Summary, covariance: ResidualCovariance) -> list[Notice]:
    """The scan's notices. What a fit takes out may mend a trend or a factor, so those are sought again."""
    plan = summary.plan
    notices = list(summary.notices)
    if summary.sample or summary.slices:
        notices = [notice for notice in notices if notice.code != "dependent_rows"]
    if not (plan.is_series or covariance.given or plan.factors):
        return notices
    notices = [notice for notice in notices if notice.code not in ("trends", "common_factor")]
    if covariance.rows is None or not covariance.features.n_numeric:
        return notices
    with one_blas_thread():
        numeric_rows = numbers.NumericRows.of_residuals(
            covariance.rows, covariance.features.names.to_pylist()
        )
        trends = [] if plan.time else numbers.trends(numeric_rows, may_be_sorted=not plan.is_series)
        if trends or any(notice.code in ("missing_code", "shares", "matrix_as_rows") for notice in notices):
            return notices + trends
        return notices + numbers.common_factor(numeric_rows)


def _codes_as_numbers(rows: SampledRows, covariates: Collection[str], have_curves: bool) -> list[Notice]:
    """Covariates with a few values, whose effect is far from the straight line that a number is given."""
    names, coded = rows.features.names.to_pylist()[: rows.shapes.n_numeric], []
    if not (positions := [i for i, name in enumerate(names) if name in covariates]):
        return []
    numeric_rows = numbers.NumericRows.from_rows(rows)
    cells = np.delete(numeric_rows.cells, positions, axis=0)
    for i in positions if len(cells) else ():
        seen = ~np.isnan(numeric_rows.values[i])
        values, level = np.unique(numeric_rows.values[i, seen], return_inverse=True)
        if 2 + len(CURVES) * have_curves < len(values) <= min(_MOST_CODES, seen.sum() / 10):
            sizes, some = np.bincount(level), cells[:, seen] - cells[:, seen].mean(axis=1, keepdims=True)
            sums, centred = some @ np.eye(len(values))[level], values - values @ sizes / sizes.sum()
            between, straight = (sums**2 / sizes).sum(axis=1), (sums @ centred) ** 2 / (centred**2 @ sizes)
            bent = (between - straight) / np.maximum((some**2).sum(axis=1) - straight, 1e-9)
            if (bent > _BENT + 3 * len(values) / sizes.sum()).sum() > 1:
                coded.append(names[i])
    return notice_on("coded_covariate", coded)
