"""What differs between two periods of a series: its leads, and each variable as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import special

from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.search.edges import Edges
from elemspark.estimation.temporal.leads import VarFit, blocks_of
from elemspark.estimation.temporal.regressions import Regression, pseudo_inverse
from elemspark.estimation.temporal.stack import Stack
from elemspark.estimation.temporal.tables import (
    as_theta,
    cell_baseline,
    leads_table,
    slopes_in_units,
    without,
)
from elemspark.inference.significance import q_values
from elemspark.model.shapes import EXACT
from elemspark.model.tables import Tables, with_values
from elemspark.summaries.temporal.calendar import DEGREE
from elemspark.util.arrays import Floats
from elemspark.util.notices import Notice, notice_on

_NOTABLE, _CHANCE = 0.05, 12  # a change is named from so many nats a step, and so many for each parameter
_LEAST_TREND = 30  # χ², which five powers of the time give a column with no trend once in 70,000
_TREND_POINTS = 64


@dataclass(frozen=True)
class _Slopes:
    """One lead on one side, in the features that both sides share. All but `df` are (target, source)."""

    values: Floats
    errors: Floats
    unit: Floats  # the slope at which the source would explain as much as is left unexplained
    df: float


def changed_pasts(var_fits: Sequence[VarFit], nodes: pa.Table) -> tuple[Tables, list[Notice]]:
    """Find the leads that changed, and fill `nodes.change`. Both sides must have the same regressors."""
    plan, names = var_fits[0].stack.summary.plan, var_fits[0].stack.features.names.to_pylist()
    change, chance = _changes(*var_fits)
    by_name = dict(zip(names, change.tolist(), strict=True))
    tables = {"nodes": with_values(nodes, change=[by_name.get(name) for name in nodes["name"].to_pylist()])}
    if plan.lags:
        tables["leads"] = without(_changed_leads(var_fits, var_fits[0].criteria), plan.accounted)
    changed = (names[i] for i in np.argsort(-change, kind="stable") if change[i] > chance[i])
    return tables, notice_on("changed_most", (name for name in changed if name != plan.segment))


def _changed_leads(var_fits: Sequence[VarFit], criteria: EdgeCriteria) -> pa.Table:
    """Slopes are compared, and not weights: those of a slow series also move with how far it has wandered."""
    tests = [var_fit.tests()[0] for var_fit in var_fits]
    found = {pair for var_fit in var_fits for pair in var_fit.leads.pairs}.intersection(
        *(test.pairs for test in tests)
    )
    old, new = (test[np.array([pair in found for pair in test.pairs], bool)] for test in tests)
    (before, old_error), (after, new_error) = _slopes(var_fits[0], old), _slopes(var_fits[1], new)
    p_values, sizes = np.ones(len(old)), np.zeros(len(old))
    for i, (one, other) in enumerate(zip(before, after, strict=True)):
        gap = np.abs(other.values - one.values)
        ratios = gap / np.hypot(one.errors, other.errors)
        p_values[i] = min(2 * special.stdtr(min(one.df, other.df), -ratios.max()) * ratios.size, 1)
        sizes[i] = (gap / np.minimum(one.unit, other.unit)).max()
    p, lags = len(var_fits[0].lists), var_fits[0].stack.summary.plan.lags
    q = q_values(np.where(sizes >= criteria.min_weight, p_values, 1), p * p * lags)
    kept = q <= criteria.fdr
    old, new = old[kept], new[kept]
    moves = map(np.subtract, slopes_in_units(var_fits[1], new), slopes_in_units(var_fits[0], old))
    return leads_table(
        old,
        var_fits[0].stack.features,
        weight=np.clip(new.weight - old.weight, -1, 1),
        theta=as_theta(list(moves)),
        std_error=np.hypot(old_error, new_error)[kept],
        q_value=q[kept],
        weight_before=old.weight,
        weight_after=new.weight,
    )


def _slopes(var_fit: VarFit, leads: Edges) -> tuple[list[_Slopes], Floats]:
    """Each lead's, with the errors √(U_ii Ω_jj/n) of equation 28; and the errors of the weights."""
    inflation, scale, slopes = var_fit.inflation(leads), var_fit.stack.scale, []
    for i, (fit, source_features) in enumerate(blocks_of(var_fit.regressions, leads, var_fit.stack.shapes)):
        ratio = scale[leads.first[i]] / scale[leads.second[i] % len(scale)]
        unit = (
            np.sqrt(np.abs(np.outer(np.diagonal(fit.residual), np.diagonal(fit.precision)[source_features])))
            * ratio
        )
        unit[unit < EXACT] = np.inf  # a level that this side lacks
        errors = unit * np.sqrt(inflation.factor[i] / max(leads.n_rows[i], _least_rows(var_fit, fit)))
        slopes.append(_Slopes(fit.slopes[:, source_features] * ratio, errors, unit, inflation.df[i]))
    return slopes, inflation.error(leads.error)


def _least_rows(var_fit: VarFit, fit: Regression) -> float:
    """Those that have all a regression's variables, if gaps fall at random."""
    stack = var_fit.stack
    shares = np.diagonal(stack.totals.pairs)[np.unique(fit.members % len(stack.scale))] / stack.totals.n_rows
    return float(max(stack.shapes.n_rows * shares.prod(), 1))


def _changes(before: VarFit, after: VarFit) -> tuple[Floats, Floats]:
    """(variables,) How much worse the earlier regression predicts the later steps than their own does.

    That is equation 29, and beside it is the most that chance would give.
    """
    stacks = before.stack, after.stack
    scales = [stack.stacked_scale for stack in stacks]
    shift, change, chance = _unforeseen_shift(*stacks), [], []
    for old, new in zip(before.regressions, after.regressions, strict=True):
        a, (first, second) = len(old.slopes), (scale[old.features] for scale in scales)
        recipe = np.hstack([np.eye(a), -old.slopes]) * first[:a, None] / first
        local = after.source.correlation.among(old.features).matrix * np.outer(second, second)
        errors = recipe @ (local + np.outer(shift[old.features], shift[old.features])) @ recipe.T
        weighing = pseudo_inverse(old.residual * first[0] ** 2)
        ratios = np.linalg.eigvals(weighing @ new.residual * second[0] ** 2).real
        ratios = np.maximum(ratios[np.abs(ratios) > EXACT**2], EXACT)
        change.append(max(np.trace(weighing @ errors) - len(ratios) - np.log(ratios).sum(), 0) / 2)
        chance.append(a * (len(old.features) + 1) * sum(1 / _least_rows(one, old) for one in (before, after)))
    return np.array(change), _NOTABLE + _CHANCE / 2 * np.array(chance)


def _unforeseen_shift(before: Stack, after: Stack) -> Floats:
    """(stacked,) How far each feature's mean moved, beyond what its own earlier trend leaves open.

    A trend may stop, or go on at up to twice its pace. Entities have their own means, so they give no shift.
    """
    shift = (after.level() - before.level()) * (not before.summary.plan.is_centred)
    baseline, calendars = cell_baseline(before), [stack.totals.calendar for stack in (before, after)]
    if baseline is None:
        return shift
    trend = replace(baseline, slopes=np.vstack([baseline.slopes[:DEGREE], 0 * baseline.slopes[DEGREE:]]))
    earlier, later = (
        before.columns.coding.T @ (trend.at(times) + trend.further_trend(times))
        for times in (np.linspace(one.start, one.end, _TREND_POINTS) for one in calendars if one)
    )
    spread, drift = earlier.std(axis=1), later.mean(axis=1) - earlier.mean(axis=1)
    scale = before.stacked_scale[: len(spread)]
    has_trend = (spread / scale) ** 2 * before.shapes.n_rows > _LEAST_TREND
    low, high = (
        np.tile(2 * has_trend * bound, before.summary.plan.lags + 1)
        for bound in (np.minimum(drift, 0) - spread, np.maximum(drift, 0) + spread)
    )
    return np.asarray(shift - np.clip(shift, low, high))
