"""Which levels go together: for each link that has potentials, a grid of them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from elemspark.model.model import Model
from elemspark.plan.terms import CURVES, MISSING_LEVEL, curves_of
from elemspark.report.links import numbers, rows_of, with_leads, with_link
from elemspark.util.arrays import Floats, Ints, Sparse, starts

_MOST_CELLS = 750_000  # in all grids together; the strongest links come first
_MOST_LEVELS = 60
# Where a curve is read: the share of the rows that lie below each point, and that it stands for.
_BELOW, _AROUND = (0.02, 0.12, 0.3, 0.5, 0.7, 0.88, 0.98), (0.05, 0.15, 0.2, 0.2, 0.2, 0.15, 0.05)

Cell = tuple[int, str | None]  # a row of `nodes`, and a level or a term as `potentials` names it


@dataclass(frozen=True)
class _Line:
    """A row or a column of a grid, as a sum of one variable's cells. A number's own line has no label."""

    label: str | None
    share: float
    recipe: dict[str | None, float]
    variance: float  # by which a lead's slope is divided, to be on the scale of a potential


def heat_maps(network: Model, links: pa.Table) -> dict[str, Any]:
    """Each node's `labels` and their `shares`, and each link's `grid`: source × target, row by row, or empty.

    With the recipes R (lines, cells) and the potentials Θ (cells, cells), the grids are blocks of R Θ Rᵀ.
    """
    first, second, lag = (np.array(links[name]) for name in ("first", "second", "lag"))
    terms = with_link(_terms(network), links)
    mapped = np.unique(terms["link"]).astype(int)
    lines = _lines(network, np.union1d(first[mapped], second[mapped]))
    widths = np.array([len(line) for line in lines], int)
    counts = np.zeros(len(links), int)
    counts[mapped] = widths[first[mapped]] * widths[second[mapped]]
    counts[np.cumsum(counts) > _MOST_CELLS] = 0

    ends, at = starts(counts), starts(widths)
    link = np.repeat(np.arange(len(links)), counts)
    row, column = np.divmod(np.arange(len(link)) - ends[link], widths[second[link]])
    row, column, values = row + at[first[link]], column + at[second[link]], np.zeros(len(link))
    variance = np.array([line.variance for node_lines in lines for line in node_lines])
    for steps in np.unique(lag[link]).tolist():
        node_lines, blocks = (
            lag[link] == steps,
            _blocks(network, terms.filter(pc.field("lag") == steps), lines),
        )
        values[node_lines] = blocks[row[node_lines], column[node_lines]] / (
            variance[column[node_lines]] if steps else 1
        )
    return {
        "labels": [[line.label for line in node_lines] for node_lines in lines],
        "shares": [[float(f"{line.share:.3g}") for line in node_lines] for node_lines in lines],
        "grid": pa.LargeListArray.from_arrays(ends, values.round(2)).to_pylist(),
    }


def _terms(network: Model) -> pa.Table:
    """The potentials, at the lag 0; and in their form, the slopes of leads with a categorical end."""
    potentials = network.tables["potentials"]
    has_levels = pc.field("level").is_valid() | pc.field("neighbour_level").is_valid()
    slopes = network.tables["regressions"].filter((pc.field("lag") > 0) & has_levels)
    slopes = slopes.select(["neighbour", "neighbour_level", "name", "level", "coefficient", "lag"])
    return with_leads(potentials, slopes.rename_columns([*potentials.column_names, "lag"]))


def _blocks(network: Model, terms: pa.Table, lines: list[list[_Line]]) -> Sparse:
    """(lines, lines) R Θ Rᵀ. A cell that no line has gets the last place, which no recipe uses."""
    cells: dict[Cell, int] = {}
    flat = [(node, line) for node, node_lines in enumerate(lines) for line in node_lines]
    entries = [
        (amount, i, cells.setdefault((node, level), len(cells)))
        for i, (node, line) in enumerate(flat)
        for level, amount in line.recipe.items()
    ]
    amounts, *where = zip(*entries, strict=True)
    recipes = sparse.csr_array((amounts, tuple(where)), shape=(len(flat), len(cells) + 1))

    def places(end: str) -> list[int]:
        node_lines = zip(
            rows_of(network, terms[end]).tolist(), terms[f"{end}_level"].to_pylist(), strict=True
        )
        return [cells.get(cell, len(cells)) for cell in node_lines]

    theta = (numbers(terms, "theta"), (places("source"), places("target")))
    return recipes @ sparse.csr_array(theta, shape=(len(cells) + 1,) * 2) @ recipes.T


def _lines(network: Model, wanted: Ints) -> list[list[_Line]]:
    """For each row of `nodes`; none unless it is `wanted`."""
    nodes, plan = network.tables["nodes"], network.fitted_plan
    chosen = nodes.select(["name", "kind", "std", "n_observed", "pooled_level"]).take(wanted).to_pylist()
    levels = _by_name(network.tables["levels"])
    knots = _by_name(network.tables["quantiles"]) if plan.transform == "curves" else {}
    lines: list[list[_Line]] = [[] for _ in range(len(nodes))]
    for i, node in zip(wanted.tolist(), chosen, strict=True):
        if node["kind"] == "categorical":
            lines[i] = _of_levels(levels[node["name"]], node["pooled_level"])
            continue
        if node["name"] in knots:
            lines[i] = _of_curve(knots[node["name"]])
        elif node["std"]:
            lines[i] = [_Line(None, 1, {None: node["std"]}, node["std"] ** 2)]
        if plan.missing == "level" and (gaps := 1 - node["n_observed"] / network.run["n_rows"]):
            lines[i].append(_Line(MISSING_LEVEL, gaps, {MISSING_LEVEL: 1 - gaps}, gaps))
    return lines


def _by_name(table: pa.Table) -> dict[str, list[dict[str, Any]]]:
    rows = defaultdict(list)
    for row in table.to_pylist():
        rows[row["name"]].append(row)
    return rows


def _of_levels(levels: list[dict[str, Any]], pool: str | None) -> list[_Line]:
    """The commonest, in their own order. One that was seen once is not modelled."""
    shares: dict[str | None, float] = defaultdict(float)
    for level in levels:
        if level["pooled"] or level["count"] > 1:
            shares[pool if level["pooled"] else level["level"]] += float(np.exp(level["theta"]))
    common = set(sorted(shares, key=lambda label: -shares[label])[:_MOST_LEVELS])
    return [_Line(label, share, {label: 1}, share) for label, share in shares.items() if label in common]


def _of_curve(knots: list[dict[str, Any]]) -> list[_Line]:
    """A number at some of its quantiles, as one of its curves means nothing without the others."""
    scores: Floats = np.array([knot["score"] for knot in knots])
    nearest = np.abs(scores[:, None] - special.ndtri(_BELOW)).argmin(axis=0)
    points, point_of = np.unique(nearest, return_inverse=True)
    shares = np.bincount(point_of, _AROUND)
    terms = np.column_stack([scores[points], *curves_of(scores[points])])
    return [
        _Line(f"{knots[point]['value']:.6g}", share, dict(zip((None, *CURVES), at_point, strict=True)), share)
        for point, share, at_point in zip(points, shares, terms - shares @ terms, strict=True)
    ]
