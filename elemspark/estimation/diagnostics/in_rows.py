"""The notices that need rows. They are made with the scan, so that a slice can store them."""

from __future__ import annotations

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import is_symmetric
from elemspark.util.notices import Notice


def matrix_as_rows(summary: Summary) -> list[Notice]:
    """A covariance or a correlation matrix that was given as a table."""
    if not (sample := summary.sample) or not sample.is_whole or summary.plan.is_series:
        return []
    cells = sample.rows.numbers
    if not (len(cells) == len(sample.rows) > 2 and is_symmetric(cells)):
        return []
    return [Notice("matrix_as_rows", values={"width": len(cells)})]


def still_true(summary: Summary, covariance: ResidualCovariance) -> list[Notice]:
    """The scan's notices. A slice of format 2 may call its rows dependent, which this fit may allow for."""
    can_confirm = covariance.variance_estimator is not None
    return [notice for notice in summary.notices if not (can_confirm and notice.code == "dependent_rows")]
