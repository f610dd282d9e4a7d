"""Calibrate a model on the sample of its scan."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

import numpy as np

from elemspark.model.model import Model
from elemspark.monitoring.calibration import Calibration
from elemspark.monitoring.contributions import Scorer, Surroundings
from elemspark.monitoring.deviations import Deviations, least_scales, unit_variances
from elemspark.monitoring.optimism import as_if_new
from elemspark.monitoring.runs import BRIDGED_STEPS, limits_from_rows
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.terms import split_term
from elemspark.summaries.row_block import MISSING, RowBlock, positions_of, tag
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.calendar import DEGREE
from elemspark.summaries.temporal.centring import centred
from elemspark.summaries.temporal.stacked import ENTITY, cells_in, times_of
from elemspark.summaries.temporal.steps import Steps, changes
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Floats, Ints

LEAST_ROWS = 32
_USUAL_CELLS, _MOST_CELLS = 2**19, 2**23
_AMPLE_ROWS, _ENOUGH_ROWS, _FEW_ROWS = 2**14, 2**11, 2**8
_SPANS = 16


def calibration_on_sample(model: Model, scorer: Scorer, summary: Summary) -> Calibration:
    assert summary.sample
    rows = summary.sample.rows
    rows = rows.take(_spread_spans(len(rows), len(scorer.cells)))
    if summary.plan.is_series:
        values, surroundings = _of_steps(scorer, summary, rows)
    else:
        values, surroundings = _of_rows(scorer, rows), Surroundings()
    judged = scorer.judged(values, surroundings)
    seen, k = Deviations.from_judged(scorer, judged), len(judged.residuals)
    seen = as_if_new(seen, model, scorer, summary)
    trends = np.zeros((2, *seen.marginal.shape), np.float32)
    if scorer.baseline and surroundings.times is not None:
        trend = scorer.baseline.slopes[:DEGREE].T @ scorer.baseline.seasons.powers(surroundings.times)
        trends[:, :k] = [trend[:k], (trend - scorer.slopes @ trend)[:k]] / np.sqrt(unit_variances(scorer))[
            ..., None
        ]
    depths = seen.depths if scorer.is_timed else None
    limits = [limits_from_rows(is_so, depths) for is_so in (seen.is_repeat, seen.is_missing)]
    return Calibration.from_rows(seen, least_scales(scorer), limits, list(trends))


def _spread_spans(n_rows: int, n_cells: int) -> Ints:
    """Enough rows for a quantile, in a few contiguous spans from all over the sample."""
    wanted = min(
        max(_USUAL_CELLS // n_cells, _ENOUGH_ROWS), _AMPLE_ROWS, max(_MOST_CELLS // n_cells, _FEW_ROWS)
    )
    if n_rows <= wanted:
        return np.arange(n_rows)
    length = wanted // _SPANS
    return np.add.outer(np.linspace(0, n_rows - length, _SPANS).astype(np.int64), np.arange(length)).ravel()


def _of_rows(scorer: Scorer, rows: RowBlock) -> Floats:
    cells, labels = scorer.cells, []
    numeric = tuple(name for name in cells.numeric if not split_term(name)[1])
    rows = rows.with_columns(numeric, tuple(cells.groups))
    for levels, tags in zip(map(list, cells.groups.values()), rows.tags, strict=True):
        codes = positions_of(tags, np.array([*map(tag, levels), MISSING]))
        codes = np.where(codes == len(levels), codes + 1, np.where(codes < 0, len(levels), codes))
        labels.append(Labels(codes, [*levels, "\x00other"]))
    values = cells.values_of(Batch(len(rows), numeric, [rows.numbers.T], rows.tagged, labels))
    cells.fill_terms(values)
    return values


def _of_steps(scorer: Scorer, summary: Summary, rows: RowBlock) -> tuple[Floats, Surroundings]:
    """The stacked rows have lost their entities' means, and any baseline that the scan took off."""
    plan, calendar = summary.plan, summary.sums.calendar
    entities = rows.tags[rows.tagged.index(ENTITY)].astype(np.int64) if plan.is_centred else 0 * rows.places
    times = times_of(rows, calendar.seasons) if calendar else None
    values = _present_cells(scorer, summary, rows, times)
    depths: Ints = np.zeros(len(rows), np.int64)
    ages = None
    if plan.step and times is not None:
        steps = Steps(entities, times, values)
        depths, ages = steps.depths(plan.step), steps.depths(plan.step, BRIDGED_STEPS + plan.lags)
    times, fitted = None if plan.time == ROW_ORDER else times, None
    if plan.is_centred:
        fitted = _some_means(scorer, values, is_averaged=bool(plan.every))
        values += fitted
        if scorer.baseline and times is not None:
            expected = scorer.baseline.at(times)
            values += expected - np.nan_to_num(centred(expected, np.cumsum(changes(entities))))
    return values, Surroundings(times, depths, fitted=fitted, ages=ages)


def _some_means(scorer: Scorer, within: Floats, is_averaged: bool) -> Floats:
    """(cells, rows) Means that leave these departures. Only a row's own level lies above its mean."""
    means, first = np.repeat(scorer.known.centre[:, None], within.shape[1], axis=1), scorer.cells.starts
    for start, stop in () if is_averaged else pairwise(first[len(scorer.cells.numeric) :].tolist()):
        levels = within[start : stop - 1]
        means[start : stop - 1] = (
            np.arange(len(levels))[:, None] == np.nan_to_num(levels).argmax(axis=0)
        ) - levels
    return means


def _present_cells(scorer: Scorer, summary: Summary, rows: RowBlock, times: Floats | None) -> Floats:
    """(the scorer's cells, rows) The scan's last cell of a category holds the levels that were pooled."""
    cells, values = scorer.cells, np.zeros((len(scorer.cells), len(rows)))
    first = dict(zip(cells.variables, cells.starts.tolist(), strict=False))
    present = {cell: places[0] for cell, places in cells_in(rows.numeric).items()}
    numbers = rows.numbers[list(present.values())].astype(float)
    if summary.removed and times is not None:
        removed = summary.removed.at(times)
        if summary.plan.is_centred:
            removed = np.nan_to_num(centred(removed, rows.tags[rows.tagged.index(ENTITY)].astype(np.int64)))
        numbers[: len(removed)] += removed
    for (name, level), line in zip(present, numbers, strict=True):
        if name in cells.groups:
            groups = cells.groups[name]
            pool = Counter(groups.values()).most_common(1)[0][0]
            values[first[name] + groups.get(level or "", pool)] += line
        elif name in first:
            values[first[name]] = line
    return values
