"""How many steps back to look: as far as some column still depends on, given the steps between."""

from __future__ import annotations

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.plan.step import DAY, MONTH, WEEK
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import residuals, standardised
from elemspark.profiling.preview import Preview
from elemspark.profiling.series import Series
from elemspark.summaries.temporal.frequency import REACH
from elemspark.util.arrays import Floats

_ROWS_A_SLOPE = 10
_ROWS_A_COLUMN = 5  # at each lag. With fewer, the further slopes add more noise than they explain
_STANDS_OUT = 2.5
_CHANCE, _ERRORS = 3.5, 5  # standard errors that the largest of many partial correlations has, and must pass


def decide(preview: Preview) -> list[Decision]:
    plan, series = preview.plan, Series.from_plan(preview)
    lags = 1
    if (
        series is not None
        and not series.scattered
        and (not plan.every or plan.every.length < REACH * series.beat[0])
    ):
        names, cells = preview.probes
        width = len(preview.numeric) + sum(
            min(len(preview.labels[name].levels), preview.max_levels) for name in preview.categorical
        )
        # A column counts in a row only where all its lags are seen.
        seen = np.mean([~np.isnan(preview.numbers[name]) for name in names if name in preview.numbers] or 1)
        bearable = np.log(thresholds.KEPT_ROWS_SHARE) / np.log(np.clip(seen, 1e-9, 1 - 1e-9))
        most = int(
            min(
                thresholds.MOST_STACKED_COLUMNS // max(width, 1) - 1,
                bearable,
                preview.table_rows / _ROWS_A_COLUMN / max(width, 1),
            )
        )
        lags = max((lag for lag in lags_with_links(series, cells) if lag <= most), default=1)
    reason = (
        "no column depends on a step before that" if lags == 1 else f"a column depends on {lags} steps back"
    )
    return [Decision(None, "lags", str(lags), reason)]


def lags_with_links(series: Series, cells: Floats) -> list[int]:
    """Those at which a partial correlation is large. Two columns that are white may still lead each other."""
    most = thresholds.MOST_LAGS + 2
    at = np.arange(len(follows := series.follows()))
    if (is_whole := cells[:, series.order].all(axis=0)).mean() > thresholds.KEPT_ROWS_SHARE:
        follows = follows & is_whole & np.roll(is_whole, 1)  # a gap is 0, and would look like a jump
    depths = at - np.maximum.accumulate(np.where(follows, 0, at))
    while most > 0 and (depths >= most).sum() < max(
        thresholds.KEPT_ROWS_SHARE * follows.sum(), 3 * _ROWS_A_SLOPE * most
    ):
        most -= 1
    if most < 1 or not len(cells):
        return []
    cells, rows = (
        standardised(residuals(series.centred(cells), _calendar(series))),
        np.flatnonzero(depths >= most),
    )
    stacked = np.vstack([cells[:, rows - lag] for lag in range(most + 1)]).astype(np.float32)
    covariance, k = (stacked @ stacked.T).astype(float) / len(rows), len(cells)
    least = max(thresholds.LAG_CORRELATION, _ERRORS / np.sqrt(len(rows)))
    partials = [np.abs(_partials(covariance, k, lag, len(rows))) for lag in range(1, most + 1)]
    # What a linear model misses shows a little at every lag, and more lags would not mend that.
    background = min(sizes.max() for sizes in partials) ** 2 - _CHANCE**2 / len(rows) if most > 1 else 0
    least = max(least, _STANDS_OUT * np.sqrt(max(background, 0)))
    usual = max(thresholds.LAG_CORRELATION, thresholds.CHANCE_ERRORS / np.sqrt(len(rows)))
    return [
        lag
        for lag, sizes in enumerate(partials[: thresholds.MOST_LAGS], 1)
        if sizes.max() > least or np.median(np.diagonal(sizes)) > usual
    ]


def _partials(covariance: Floats, k: int, lag: int, n_rows: int) -> Floats:
    """Between the present and this lag, of k columns. Few rows bear only each column's own steps between."""
    ends, between = np.r_[:k, lag * k : (lag + 1) * k], np.arange(k, lag * k)
    recipes = np.eye(len(covariance))[ends]
    if n_rows >= _ROWS_A_SLOPE * len(between):
        groups = [(np.arange(2 * k), between)]
    else:
        groups = [(np.array([i, k + i]), between[i::k]) for i in range(k)]
    for lines, given in groups if lag > 1 else ():
        inner = covariance[np.ix_(given, given)] + 1e-6 * np.eye(len(given))
        recipes[np.ix_(lines, given)] = -np.linalg.solve(inner, covariance[np.ix_(given, ends[lines])]).T
    left = recipes @ covariance @ recipes.T
    scale = np.where(np.diagonal(left) > 1e-4, np.diagonal(left), np.inf) ** -0.5
    return np.asarray((left * np.outer(scale, scale))[:k, k:])


def _calendar(series: Series) -> Floats:
    """(terms, rows) A trend, and the first waves of the cycles that the fit will take out."""
    times, span = series.times, np.ptp(series.times)
    terms = list(np.polynomial.legendre.legvander(2 * (times - times.min()) / (span or 1) - 1, 3).T[1:])
    for period in (DAY, WEEK, 12 * MONTH) if series.dated else ():
        for k in (1, 2, 3) if span > 2 * period > 4 * series.beat[0] else ():
            terms += [wave(2 * np.pi * k * times / period) for wave in (np.cos, np.sin)]
    return np.array(terms)
