"""The leads that differ between two periods of a series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import special

from elemspark.estimation.search.edges import Edges
from elemspark.estimation.temporal.leads import VarFit, blocks_of
from elemspark.estimation.temporal.tables import (
    as_theta,
    leads_table,
    slopes_in_units,
    without,
)
from elemspark.inference.significance import q_values
from elemspark.model.shapes import EXACT
from elemspark.util.arrays import Floats


@dataclass(frozen=True)
class _Slopes:
    """One lead on one side, in the features that both sides share. All but `df` are (target, source)."""

    values: Floats
    errors: Floats
    unit: Floats  # the slope at which the source would explain as much as is left unexplained
    df: float


def changed_leads(var_fits: Sequence[VarFit]) -> pa.Table:
    """Slopes are compared, and not weights: those of a slow series also move with how far it has wandered."""
    criteria, plan = var_fits[0].criteria, var_fits[0].stack.summary.plan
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
    p, lags = len(var_fits[0].lists), plan.lags
    q = q_values(np.where(sizes >= criteria.min_weight, p_values, 1), p * p * lags)
    kept = q <= criteria.fdr
    old, new = old[kept], new[kept]
    moves = map(np.subtract, slopes_in_units(var_fits[1], new), slopes_in_units(var_fits[0], old))
    table = leads_table(
        old,
        var_fits[0].stack.features,
        weight=np.clip(new.weight - old.weight, -1, 1),
        theta=as_theta(list(moves)),
        std_error=np.hypot(old_error, new_error)[kept],
        q_value=q[kept],
        weight_before=old.weight,
        weight_after=new.weight,
    )
    return without(table, plan.accounted)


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
        errors = unit * np.sqrt(inflation.factor[i] / max(leads.n_rows[i], var_fit.least_rows(fit)))
        slopes.append(_Slopes(fit.slopes[:, source_features] * ratio, errors, unit, inflation.df[i]))
    return slopes, inflation.error(leads.error)
