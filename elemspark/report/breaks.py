"""The page of `changes`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import ndimage

from elemspark.monitoring.breaks.finding import Break, Changes
from elemspark.report.timelines import MOST_CHARTS, Chart, Link, chart, network, time_text, write_timelines
from elemspark.util.arrays import Floats
from elemspark.util.files import Files

_MOST_DRAWN = 60
_DRAWN_NEIGHBOURS = 2


def write_changes(found: Changes, files: Files, path: str) -> None:
    breaks, periods = found.breaks, found.neighbourhoods.periods
    names, times = (
        periods.names,
        [time_text(found.starts[one.at], found.clock, found.dated) for one in breaks],
    )
    table = pa.table(
        {
            "Name": [names[one.variable] for one in breaks],
            "At": times,
            "Most clearly": [f"with {_partner(found, one) or 'its neighbours together'}" for one in breaks],
            "q-value": [one.q_value for one in breaks],
        }
    )
    sentence = f"No relation breaks in these {found.n_rows:,} rows."
    if breaks:
        sentence = f"The surest break is in the relations of {names[breaks[0].variable]}, at {times[0]}."
    cells = dict.fromkeys([*(one.cell for one in breaks), *np.flatnonzero(periods.is_tested).tolist()])
    relations = {cell: found.neighbourhoods.relations(cell) for cell in list(cells)[:_MOST_DRAWN]}
    distances = np.array([_distances(one.values, one.weights) for one in relations.values()])
    score = distances.max(axis=0)
    links: list[Link] = [
        (names[periods.owners[cell]], names[owner])
        for cell, one in relations.items()
        for owner in periods.owners[one.neighbours[:_DRAWN_NEIGHBOURS]].tolist()
    ]
    changed = [(names[one.variable], partner) for one in breaks if (partner := _partner(found, one))]
    caption = f"The largest move of any correlation since the start, in {len(found.starts):,} periods."
    marks = sorted({float(found.starts[one.at]) for one in breaks})
    variables = list(dict.fromkeys(one.variable for one in breaks))
    write_timelines(
        files,
        path,
        table,
        title="When the relations changed",
        sentence=sentence,
        number_format=".1g",
        notices=list(map(str, found.notices)),
        marked="has a break",
        contents={
            "times": found.starts.tolist(),
            "dated": found.dated,
            "axis": found.clock or "row",
            "shading": [],
            "overview": chart("The change over time", caption, {"distance": score}, marks),
            "charts": [
                _of_variable(found, [one for one in breaks if one.variable == variable])
                for variable in variables[:MOST_CHARTS]
            ],
            "network": network([*changed, *links], [names[i] for i in variables], {*changed}),
        },
    )


def _partner(found: Changes, one: Break) -> str | None:
    periods, neighbours = found.neighbourhoods.periods, one.relations.neighbours
    line = one.line if one.line < len(neighbours) else None
    return None if line is None else periods.names[periods.owners[neighbours[line]]]


def _usual(values: Floats, weights: Floats, stop: int) -> Floats:
    """(lines, 1) The mean of the periods before `stop`."""
    sums = (values * weights)[:, :stop].sum(axis=1, keepdims=True)
    return np.asarray(sums / np.maximum(weights[:, :stop].sum(axis=1, keepdims=True), 1))


def _distances(values: Floats, weights: Floats) -> Floats:
    """(T,) The largest among one cell's smoothed relations, from their means in the first tenth."""
    usual = _usual(values, weights, max(values.shape[1] // 10, 2))
    moves = (np.tanh(values) - np.tanh(usual)) * (weights > 0)
    return np.asarray(np.abs(ndimage.median_filter(moves, (1, values.shape[1] // 32 * 2 + 1))).max(axis=0))


def _of_variable(found: Changes, breaks: Sequence[Break]) -> Chart:
    """The relation that changed most clearly in its surest break."""
    surest, partner = breaks[0], _partner(found, breaks[0])
    values, weights = surest.relations.values[[surest.line]], surest.relations.weights[[surest.line]]
    expected = np.full(values.shape[1], _usual(values, weights, min(one.at for one in breaks))[0, 0])
    lines = {
        "actual": np.tanh(np.where(weights > 0, values, np.nan))[0],
        "expected, as before": np.tanh(expected),
    }
    caption = (
        f"Its partial correlation with {partner}." if partner else "Its correlation with all its neighbours."
    )
    name = found.neighbourhoods.periods.names[surest.variable]
    return chart(name, caption, lines, [float(found.starts[one.at]) for one in breaks])
