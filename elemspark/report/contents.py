"""All that the page's script knows, as columns. A number is either whole here, or rounded as it is shown."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.comparison.segments import LEAST_ROWS
from elemspark.lake.runs import Lake
from elemspark.model.model import Model
from elemspark.model.schemas import MODELLED
from elemspark.report.heat import heat_maps
from elemspark.report.history import history
from elemspark.report.labels import lag_texts, short_names
from elemspark.report.links import numbers, rows_of
from elemspark.report.pictures import N_LISTED, Graph

_MOST_COMMUNITIES = 100
_MOST_SEGMENT_EDGES = 200_000  # the largest segments are kept whole, up to so many rows


def contents(network: Model, focus: str | None = None, lake: Lake | None = None) -> dict[str, Any]:
    run, nodes, graph = network.run, network.tables["nodes"], Graph.from_fit(network)
    settings, is_diff = json.loads(run["settings"]), run["kind"] == "diff"
    heat, past = heat_maps(network, graph.links), history(network, lake, graph.links)
    names = nodes["name"].to_pylist()
    short = [None if label == name else label for label, name in zip(short_names(names), names, strict=True)]
    longest_lag = max(pc.max(lags).as_py() or 0 for lags in (graph.links["lag"], past["absent"]["lag"]))
    community = np.full(len(nodes), -1) if is_diff else graph.community
    of_links = ["first", "second", "lag", "kind", "signed", "std_error", "q_value", "q_differs"]
    of_links += ["reason", "via", "points", "effect", "effect_error", "support", "basis"]
    of_links += ["weight_before", "weight_after"] if is_diff else ["weight"]
    return {
        "focus": focus,
        "is_diff": is_diff,
        "has_directions": network.has_directions,
        "step": run["step"],
        "lags": [lag_texts(network, lag) for lag in range(max(longest_lag, 1) + 1)] if run["step"] else [],
        "notices": [
            {"code": notice.code, "columns": notice.columns, "text": str(notice)}
            for notice in network.diagnostics
        ],
        "n_listed": N_LISTED,
        "fdr": settings["fdr"],
        "by": network.fitted_plan.segment,
        "modelled": MODELLED,
        "nodes": _columns(nodes, "name", "kind", "status", "n_observed", "degree", "positive_level", "change")
        | {"community": community, "short": short, "labels": heat["labels"], "shares": heat["shares"]},
        "links": _columns(graph.links, *of_links) | {"grid": heat["grid"]},
        "overview": asdict(graph.overview()),
        "n_communities": int(community.max(initial=-1)) + 1,
        "communities": [
            asdict(graph.picture(np.flatnonzero(community == label)))
            for label in range(min(community.max(initial=-1) + 1, _MOST_COMMUNITIES))
        ],
        "n_segments": run["n_segments"],
        "least_segment": LEAST_ROWS,
        "segments": _segments(network) if (run["n_segments"] or 0) > 1 else [],
        "loadings": _loadings(network),
        "history": past,
    }


def packed(contents: dict[str, Any]) -> str:
    """JSON, deflated and in base64, so that no name is ever near the HTML parser."""

    def as_list(column: Any) -> Any:
        if isinstance(column, np.ndarray):
            return column.tolist()
        is_real = pa.types.is_floating(column.type)  # JSON has no NaN and no infinity
        return (pc.if_else(pc.is_finite(column), column, None) if is_real else column).to_pylist()

    text = json.dumps(contents, separators=(",", ":"), default=as_list, allow_nan=False)
    packer = zlib.compressobj(strategy=zlib.Z_FILTERED)  # short repeats among digits cost more than they save
    return base64.b64encode(packer.compress(text.encode()) + packer.flush()).decode()


def _columns(table: pa.Table, *names: str) -> dict[str, Any]:
    """One that is all null is empty."""
    return {name: table[name] if table[name].null_count < len(table) else [] for name in names}


def _segments(network: Model) -> list[dict[str, Any]]:
    """Largest first, each with its own edges. One that has none is known from the levels of their column."""
    levels, edges = network.tables["levels"], network.tables["segments"]
    [column] = network.tables["nodes"].filter(pc.field("status") == "segment")["name"].to_pylist()
    levels = levels.filter(pc.field("name") == column)
    segments, n_edges = list[dict[str, Any]](), 0
    for level in levels.sort_by([("count", "descending")]).to_pylist():
        segment_edges = edges.filter(pc.field("segment") == level["level"])
        if (n_edges := n_edges + len(segment_edges)) > _MOST_SEGMENT_EDGES and len(segments) > 1:
            break
        ends = {
            "first": rows_of(network, segment_edges["source"]),
            "second": rows_of(network, segment_edges["target"]),
        }
        values = _columns(segment_edges, "weight", "std_error", "signed")
        segments.append({"name": level["level"], "n_rows": level["count"], "edges": ends | values})
    return segments


def _loadings(network: Model) -> dict[str, Any]:
    """The `node` and `level` of each cell, and each of the `factors`' loadings, in the cells' deviations."""
    table = network.tables["loadings"]
    if not len(table):
        return {"node": [], "level": [], "factors": []}
    levels = network.tables["levels"].select(["name", "level", "theta"])
    table = table.join(levels, ["name", "level"]).sort_by(
        [(key, "ascending") for key in ("factor", "name", "level")]
    )
    node, share = rows_of(network, table["name"]), np.exp(numbers(table, "theta"))
    # A pool has no row in `levels`, and a number's other terms have no deviation; both get that of a coin.
    of_level = np.nan_to_num(np.sqrt(share * (1 - share)), nan=0.5)
    std = np.where(
        np.array(table["level"].is_null()), numbers(network.tables["nodes"], "std")[node], of_level
    )
    scaled = np.divide(numbers(table, "loading"), std, out=np.zeros(len(std)), where=std > 0)
    factors = scaled.reshape(pc.count_distinct(table["factor"]).as_py(), -1)
    return {"node": node[: factors.shape[1]], "level": table["level"][: factors.shape[1]], "factors": factors}
