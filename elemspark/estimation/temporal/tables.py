"""What the past and the clock explain, as the lake's tables."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.estimation.search.edges import Edges
from elemspark.estimation.temporal.leads import VarFit, blocks_of
from elemspark.estimation.temporal.regressions import slope_matrix
from elemspark.estimation.temporal.stack import Stack
from elemspark.model import schemas
from elemspark.model.entities import entities_table
from elemspark.model.features import Features
from elemspark.model.tables import Naming, Tables
from elemspark.plan.terms import term_column
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.calendar import N_SMOOTH, Baseline
from elemspark.util.arrays import Floats

Span = dict[str, str]


def leads_table(leads: Edges, features: Features, **values: Floats) -> pa.Table:
    lag, source = np.divmod(leads.second, len(features))
    ends = {"source": features.names.take(source), "target": features.names.take(leads.first), "lag": lag}
    return schemas.strongest_first(schemas.table("leads", ends | values))


def without(leads: pa.Table, covariates: Collection[str]) -> pa.Table:
    """A covariate's past is in the regressions like any other, but it has no leads."""
    names = pa.array(list(covariates), pa.string())
    return leads.filter(~(pc.field("source").isin(names) | pc.field("target").isin(names)))


def past_tables(var_fit: VarFit) -> Tables:
    """Make the tables `leads` and `baselines`, and the rows of `regressions` that have a lag."""
    leads, stack = var_fit.leads, var_fit.stack
    values = {"weight": leads.weight, "std_error": leads.error, "q_value": leads.q_value}
    table = leads_table(leads, stack.features, theta=as_theta(slopes_in_units(var_fit, leads)), **values)
    return {
        "leads": without(table, stack.summary.plan.accounted),
        "regressions": lagged_regressions(var_fit),
        "baselines": baselines_table(stack),
    }


def slopes_in_units(var_fit: VarFit, leads: Edges) -> list[Floats]:
    """For each lead (target cells, source cells): how the target's expected value moves with the source."""
    features, blocks = var_fit.stack.features, blocks_of(var_fit.regressions, leads, var_fit.stack.shapes)
    return [
        features.loading_of(target)
        @ fit.slopes[:, source_features]
        @ features.coding_of(source % len(features)).T
        for target, source, (fit, source_features) in zip(
            leads.first.tolist(), leads.second.tolist(), blocks, strict=True
        )
    ]


def as_theta(blocks: list[Floats]) -> Floats:
    return np.array([block[0, 0] if block.size == 1 else np.linalg.norm(block) for block in blocks])


def lagged_regressions(var_fit: VarFit) -> pa.Table:
    features, lags = var_fit.stack.features, var_fit.stack.summary.plan.lags
    slopes = features.loading @ slope_matrix(var_fit.forecasts, len(var_fit.source.correlation.matrix))
    slopes = sparse.coo_array(slopes @ sparse.block_diag([features.coding.T] * (lags + 1)))
    naming, (lag, cells) = Naming.from_features(features), np.divmod(slopes.col, len(features.cell_owner))
    columns = naming.cells("name", "level", slopes.row) | naming.cells("neighbour", "neighbour_level", cells)
    return schemas.table("regressions", columns | {"coefficient": slopes.data, "lag": lag})


def cell_baseline(stack: Stack) -> Baseline | None:
    """Of the present cells, as departures from their means in `nodes`, with whatever the scan took off."""
    columns, found, removed = stack.columns, stack.explained.forecast, stack.summary.removed
    if (some := found or removed) is None:
        return None
    n, slopes = columns.loading.shape[1], np.zeros((some.seasons.n_terms, len(columns.cell_owner)))
    if found:
        slopes += found.slopes[:, :n] @ columns.loading.T
    constant = slopes[-some.seasons.n_slots :]
    constant += columns.loading @ stack.totals.mean[:n]
    if removed:
        position, numbers = stack.summary.margins_with_terms.numeric_position, columns.numbers
        slopes[:, : len(numbers)] += removed.slopes[:, [position[name] for name in numbers]]
        constant[:, : len(numbers)] -= list(numbers.values())
    return Baseline(some.seasons, some.end, slopes)


def baselines_table(stack: Stack) -> pa.Table:
    if (baseline := cell_baseline(stack)) is None:
        return schemas.table("baselines")
    slopes, n_powers = baseline.slopes, baseline.seasons.n_terms - baseline.seasons.n_slots
    # The slots are stored up to where they repeat, which for no cycle is after the first.
    size = np.abs(slopes[n_powers:]).max(axis=0)
    period = next(
        count
        for count in range(1, baseline.seasons.n_slots + 1)
        if baseline.seasons.n_slots % count == 0
        and (np.abs(slopes[n_powers + count :] - slopes[n_powers:-count]) <= 1e-9 * size).all()
    )
    terms, cells = np.nonzero(np.vstack([slopes[:n_powers] != 0, np.ones((period, slopes.shape[1]), bool)]))
    columns = Naming.from_features(stack.columns).cells("name", "level", cells)
    term = np.where(terms < n_powers, -1 - terms, terms - n_powers)
    return schemas.table("baselines", columns | {"term": term, "coefficient": slopes[terms, cells]})


def entity_means_table(stack: Stack, salt: str) -> pa.Table:
    """Each entity's mean of each modelled cell, less the trend and the season that its own times had."""
    summary, columns = stack.summary, stack.columns
    assert summary.entity_means
    entities, counts = summary.entity_means.entities, summary.entity_means.counts
    means = summary.entity_means.sums / np.where(counts > 0, summary.entity_means.masses, 1)
    named = Naming.from_features(columns).cells("name", "level", np.arange(len(columns.cell_owner)))
    cells = list(zip(named["name"].to_pylist(), named["level"].to_pylist(), strict=True))
    line = {cell: i for i, cell in enumerate(summary.cells)}
    lines = np.array(
        [
            line.get((name, level), line.get((term_column(name, level), None), line.get((name, None), -1)))
            for name, level in cells
        ]
    )
    offsets = means[lines]
    if (baseline := cell_baseline(stack)) and (calendar := stack.totals.calendar):
        slots = calendar.totals[N_SMOOTH:] / calendar.totals[N_SMOOTH:].sum()
        offsets -= (
            baseline.slopes[:N_SMOOTH].T @ means[-N_SMOOTH:] + (slots @ baseline.slopes[N_SMOOTH:])[:, None]
        )
    return entities_table(entities, cells, offsets, counts[lines] * (lines >= 0)[:, None], salt)


def period_of(sides: Sequence[Summary]) -> dict[str, Any]:
    """The columns of `runs` that tell a series' step, and its first and last time."""
    calendars = [calendar for side in sides if side.plan.time and (calendar := side.sums.calendar)]
    if not calendars:
        return {}
    first, last = (
        min(calendar.seasons.origin for calendar in calendars),
        max(calendar.end for calendar in calendars),
    )
    return {"step": str(sides[0].plan.step), "first_time": float(first), "last_time": float(last)}


def span_of(summary: Summary) -> Span:
    """Its `first` and `last` time, as `runs.periods` writes them. Without a time it has neither."""
    if not (calendar := summary.sums.calendar):
        return {}
    times = {"first": calendar.seasons.origin, "last": calendar.end}
    if not calendar.seasons.step.dated:
        return {end: f"{time:.15g}" for end, time in times.items()}
    return {
        end: str(np.datetime_as_string(np.datetime64(round(time), "us"), "auto"))
        for end, time in times.items()
    }
