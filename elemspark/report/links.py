"""A run's edges and leads as one table of links, each with the word that says how it is drawn."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from elemspark.model import schemas
from elemspark.model.directness import direct_first
from elemspark.model.model import Model
from elemspark.plan.terms import CURVES
from elemspark.util.arrays import Floats, Ints

MAX_LINKS = 1_000_000  # a browser holds the page's data as one string, of at most 512 MB
Z95 = 1.96
KEYS = ["source", "target", "lag"]
_BY_CHANCE = 0.0027  # three standard errors: the share of absent links that may be taken for weak ones


def links_of(network: Model) -> pa.Table:
    """The columns of `edges`, direct and strongest first, with `lag` (0 for an edge) and `kind`.

    `first` and `second` are the rows of `source` and `target` in `nodes`. `points` is 1 where an arrow runs
    from the first to the second, and -1 where it runs back; that arrow's values stand beside it.
    A diff's `weight` is the whole change, which the lake has clipped to ±1.
    """
    is_diff = network.run["kind"] == "diff"
    both = with_leads(*(network.tables[name].slice(0, MAX_LINKS) for name in ("edges", "leads")))
    if is_diff:
        change = pc.subtract(both["weight_after"], both["weight_before"])
        both = both.set_column(both.column_names.index("weight"), "weight", change)
    links = schemas.strongest_first(both).slice(0, MAX_LINKS)
    links = links if is_diff else direct_first(links)
    first, second = (rows_of(network, links[end]) for end in ("source", "target"))

    widths = _widths(network)
    cells = widths[first] * widths[second]
    weights = [numbers(links, name) for name in ("weight_before", "weight_after") * is_diff or ["weight"]]
    # `signed` is null in leads, and in older runs.
    signed = pc.coalesce(links["signed"], pa.array((cells == 1) | (np.min(weights, axis=0) < 0)))
    if is_diff:
        kind = _changes(network, links, cells)
    else:
        kind = np.where(np.array(signed), np.where(weights[0] < 0, "negative", "positive"), "unsigned")
    added = {"first": first, "second": second, "signed": signed, "kind": pa.array(kind, pa.string())}
    return pa.table(
        dict(zip(links.column_names, links.columns, strict=True)) | added | _arrows(network, links)
    )


def _arrows(network: Model, links: pa.Table) -> dict[str, Any]:
    arrows = network.tables["arrows"]
    arrows = arrows.append_column("arrow", pa.array(np.arange(len(arrows))))
    turned = arrows.filter(pc.field("lag") == 0).rename_columns(
        ["target", "source", *arrows.column_names[2:]]
    )
    rows, points = np.zeros(len(links), np.int64), np.zeros(len(links), np.int64)
    for way, table in ((1, arrows), (-1, turned)):
        if len(table):
            joined = with_link(table, links)
            rows[joined["link"]], points[joined["link"]] = joined["arrow"], way
    taken = arrows.take(pa.array(rows, mask=points == 0))
    names = {"effect": "effect", "std_error": "effect_error", "support": "support", "basis": "basis"}
    return {"points": pa.array(points, mask=points == 0)} | {new: taken[old] for old, new in names.items()}


def with_leads(edges: pa.Table, leads: pa.Table) -> pa.Table:
    """One table, in which the `edges` have the lag 0."""
    return pa.concat_tables(
        [edges.append_column("lag", pa.repeat(0, len(edges))), leads], promote_options="default"
    )


def with_link(table: pa.Table, links: pa.Table) -> pa.Table:
    """The rows of a table that are about one of the `links`, each with that one's row as `link`."""
    numbered = links.select(KEYS).append_column("link", pa.array(np.arange(len(links))))
    return table.join(numbered, KEYS, join_type="inner")


def rows_of(network: Model, names: pa.ChunkedArray) -> Ints:
    """Where each of these columns is in `nodes`, or −1."""
    return np.array(pc.index_in(names, network.tables["nodes"]["name"].combine_chunks()).fill_null(-1), int)


def numbers(table: pa.Table, column: str) -> Floats:
    """With NaN for null."""
    return np.array(table[column], float)


def _widths(network: Model) -> Ints:
    """(nodes,) The number of each one's features: its levels less one, or a number with its curves."""
    levels, nodes = network.tables["levels"], network.tables["nodes"]
    unpooled = levels.filter(~pc.field("pooled") & (pc.field("count") > 1))
    n_levels = np.bincount(rows_of(network, unpooled["name"]), minlength=len(nodes))
    n_levels += np.array(nodes["pooled_level"].is_valid())
    of_number = 1 + len(CURVES) * (network.fitted_plan.transform == "curves")
    is_number = np.array(pc.equal(nodes["kind"], "numeric").fill_null(False))
    return np.where(is_number, of_number, np.maximum(n_levels - 1, 1))


def _changes(network: Model, links: pa.Table, cells: Ints) -> Any:
    """(links,) The word for each change. `cells` is the product of the widths of its ends.

    A side with the share s of the rows has the error e = √(1 − s) × that of the change. Its weight w stands
    for no dependence where (w/e)² is within χ² on `cells` degrees of freedom, or w is below `min_weight`.
    A run with no errors gets 2/√n, which is that of two halves. A link is `reshaped` where its size
    is the same, yet its levels have changed partners or its slope has moved.
    """
    before, after, error = (numbers(links, name) for name in ("weight_before", "weight_after", "std_error"))
    error = np.where(np.isnan(error), 2 / math.sqrt(network.run["n_rows"]), error)
    rows = np.array([side["n_rows"] or 1 for side in json.loads(network.run["periods"])])
    chance, floor = (
        error * np.sqrt(special.chdtri(cells, _BY_CHANCE)),
        json.loads(network.run["settings"])["min_weight"],
    )
    was_absent, is_absent = (
        np.abs(weight) < np.maximum(chance * math.sqrt(1 - share), floor)
        for weight, share in zip((before, after), rows / rows.sum(), strict=True)
    )
    grew = np.abs(after) > np.abs(before)
    cases = {
        "reshaped": np.abs(after - before) < Z95 * error,
        "appeared": was_absent & grew,
        "vanished": is_absent & ~grew,
        "reversed": before * after < 0,
        "stronger": grew,
    }
    return np.select(list(cases.values()), list(cases), "weaker")
