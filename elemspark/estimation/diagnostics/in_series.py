"""What a run under --time or --entity has to tell, and why one may be left with no rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from elemspark.covariance.correlation import apart
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import codes, in_sums, levels, missing, numbers
from elemspark.estimation.temporal.leads import VarFit
from elemspark.estimation.temporal.rows import PanelVariance
from elemspark.estimation.temporal.stack import BLURRED_WEIGHT
from elemspark.model.variables import USED, Variable
from elemspark.plan.knots import Knots
from elemspark.plan.terms import columns_among, is_term
from elemspark.summaries.temporal import frequency
from elemspark.summaries.temporal.embedding import cells_in
from elemspark.summaries.temporal.lagged import Lagged, Series
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.survey import Survey
from elemspark.util.errors import InputError, listing
from elemspark.util.notices import Notice, notice_on

_MOST_ROWS = 4096


def of_keys(survey: Survey, stepping: Stepping, time: str | None, entity: str | None) -> list[Notice]:
    keys = filter(None, (time, entity))
    notices = notice_on("missing_keys", keys, n_rows=survey.n_unkeyed) if survey.n_unkeyed else []
    return notices + (frequency.notices(survey, stepping.step, time) if stepping.step and time else [])


def of_sample(series: Series, variables: Sequence[Variable], knots: Mapping[str, Knots]) -> list[Notice]:
    """Codes for missing cells, which show only in numbers that were not centred."""
    if (sample := series.sample) is None or series.by_entity:
        return []
    present = tuple(name for name, _ in cells_in(sample.rows.numeric))[: len(series.margins.numeric)]
    rows, outliers = (
        replace(own, numeric=present, numbers=own.numbers[: len(present)])
        for own in (sample.rows, sample.outliers)
    )
    sample = replace(sample, rows=rows, outliers=outliers, extremes=sample.extremes[:, : len(present)])
    return codes.sentinels(sample, {one.name for one in variables if one.status == USED}, knots)


def of_slice(part: Lagged, series: Series) -> list[Notice]:
    """A slice's first steps have no past, and its entities' means are its own."""
    lost = part.summary.beside.lost
    if part.statistics.margins.n_rows - (0 if lost is None else lost.max()) >= series.margins.n_rows / 2:
        return []
    return [Notice("short_slice")]


def of_fit(var_fit: VarFit, covariance: ResidualCovariance) -> list[Notice]:
    stack = var_fit.stack
    found = levels.spellings(covariance.features.variables) + _of_innovations(
        covariance, bool(stack.series.step)
    )
    names = covariance.features.names.to_pylist()
    is_column = np.array([not is_term(name) for name in names])
    found += missing.notice(names, apart(stack.totals.pairs) & np.outer(is_column, is_column))
    return found + unconfirmed(var_fit)


def unconfirmed(var_fit: VarFit) -> list[Notice]:
    stack, found = var_fit.stack, [] if var_fit.variance_estimator else [in_sums.UNCONFIRMED]
    explained, k = (stack.explained.loadings**2).sum(axis=0), stack.columns.n_numeric
    blurred = stack.shapes.has_missing[:k] & (explained[:k] > stack.scale[:k] ** 2)
    if blurred.any() and not stack.series.removed:
        names = columns_among(stack.columns.names[:k].filter(blurred).to_pylist())
        found.append(Notice("rough_baseline", names))
    if stack.has_blurred_cycle:
        found.append(Notice("blurred_cycle", values={"weight": BLURRED_WEIGHT}))
    return found


def _of_innovations(covariance: ResidualCovariance, timed: bool) -> list[Notice]:
    if not isinstance(covariance.variance_estimator, PanelVariance):
        return []
    rows, k = covariance.variance_estimator.rows, covariance.features.n_numeric
    picked = slice(0, None, -(-len(rows) // _MOST_ROWS))
    cells = rows.cells(np.arange(k), picked, np.float64)
    numeric_rows = numbers.NumericRows(rows, picked, covariance.features.names.to_pylist()[:k], cells, cells)
    return ([] if timed else numbers.trends(numeric_rows, may_be_sorted=False)) or numbers.common_factor(
        numeric_rows
    )


def no_keys(time: str | None, entity: str | None) -> InputError:
    return InputError(f"Every row lacks a value in {_keys(time, entity)}. Name another column, or fill it.")


def too_short(stepping: Stepping, lags: int, by_entity: bool) -> InputError:
    whole = " with no missing cell" * (stepping.plan.missing == "drop")
    if stepping.step is None:
        return InputError(
            f"No entity has two rows{whole}, so nothing varies within one. Name a column whose values repeat "
            "in --entity, or remove it."
        )
    return InputError(
        f"No column is seen in {lags + 1 + by_entity} steps of {stepping.step} in a row{whole}, which --lags "
        f"{lags} needs. Lower --lags, give a longer period, or fill the gaps by a longer --every."
    )


def _keys(time: str | None, entity: str | None) -> str:
    return " or in ".join(listing([name]) for name in (time, entity) if name)
