"""One self-contained HTML page. networkx lays the graph out and finds its communities; Plotly draws it."""

from __future__ import annotations

import json
import math
from importlib.resources import files
from typing import Any

import jinja2
import networkx
import pyarrow.compute as pc
from plotly.offline import get_plotlyjs

from elemspark.errors import InputError
from elemspark.inference.worth import FAR_FEWER
from elemspark.lake.files import Files
from elemspark.lake.runs import Run, differing_edges
from elemspark.redaction import safe_location
from elemspark.report.output import write_view
from elemspark.schemas import MODELLED

MAX_NODES = 600
MAX_EDGES = 2500
_LISTED, _LISTED_LEADS = 15, 50
_MAX_LEFT_OUT = 200


def write_page(network: Run, where: Files, path: str) -> None:
    if not path.lower().endswith((".html", ".htm")):
        raise InputError(f"A report is a web page, so its name must end in .html, unlike {path}.")
    write_view(network, where, path, page(network).encode())


def page(network: Run) -> str:
    """Names reach the page only through Jinja's escaping, or as JSON that the script treats as text."""
    folder = files("elemspark.report")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    edges, nodes = network.tables["edges"], network.tables["nodes"]
    graph = _strongest_part(edges.slice(0, MAX_EDGES).to_pylist())
    left_out = [row for row in nodes.select(["name", "status"]).to_pylist() if row["status"] not in MODELLED]
    hubs = nodes.sort_by([("degree", "descending"), ("name", "ascending")]).slice(0, _LISTED).to_pylist()
    template = environment.from_string((folder / "page.html").read_text("utf-8"))
    return template.render(
        run=network.run,
        inputs=[safe_location(name) for name in network.run["inputs"]],  # format 1 hid less
        far_fewer=FAR_FEWER,
        settings=json.loads(network.run["settings"]),
        drawing=_drawing(graph),
        strongest=edges.slice(0, _LISTED).to_pylist(),
        leads=network.telling_leads.slice(0, _LISTED_LEADS).to_pylist(),
        n_leads=len(network.telling_leads),
        changed=[
            row
            for row in nodes.sort_by([("change", "descending")]).slice(0, _LISTED).to_pylist()
            if row["change"]
        ],
        covariates=[row["name"] for row in left_out if row["status"] == "adjusted"],
        differing=_differing(network),
        n_differing=len(differing_edges(network)),
        factors=_most_loaded(network),
        hubs=[row for row in hubs if row["degree"]],
        left_out=left_out[:_MAX_LEFT_OUT],
        n_left_out=len(left_out),
        style=(folder / "page.css").read_text("utf-8"),
        script=(folder / "page.js").read_text("utf-8"),
        plotly=get_plotlyjs(),
    )


def _differing(network: Run) -> list[dict[str, Any]]:
    """Each with the `segments` that have it as an edge, strongest first, and those that are `lacking` it."""
    segments = network.tables["segments"].sort_by([("weight", "descending")])
    names = set(segments["segment"].unique().to_pylist())
    edges: list[dict[str, Any]] = differing_edges(network).slice(0, _LISTED).to_pylist()
    for edge in edges:
        own = segments.filter((pc.field("source") == edge["source"]) & (pc.field("target") == edge["target"]))
        edge["segments"] = own.select(["segment", "weight"]).to_pylist()
        edge["lacking"] = sorted(names.difference(own["segment"].to_pylist()))
    return edges


def _most_loaded(network: Run) -> dict[int, list[str]]:
    """For each factor, the columns that it moves most, in their own deviations."""
    table = network.tables["loadings"].join(network.tables["nodes"].select(["name", "std"]), "name")
    table = table.append_column("size", pc.abs(pc.divide(table["loading"], table["std"].fill_null(0.5))))
    ranked = table.sort_by([("factor", "ascending"), ("size", "descending")]).select(["factor", "name"])
    lists = ranked.group_by("factor", use_threads=False).aggregate([("name", "list")]).to_pylist()
    return {row["factor"]: list(dict.fromkeys(row["name_list"]))[:_LISTED] for row in lists}


def _strongest_part(edges: list[dict[str, Any]]) -> networkx.Graph:
    graph = networkx.Graph()
    for edge in edges:
        if len(graph) + (edge["source"] not in graph) + (edge["target"] not in graph) > MAX_NODES:
            break
        graph.add_edge(
            edge["source"], edge["target"], signed=edge["weight"], weight=abs(edge["weight"]) + 1e-9
        )
    return graph


def _drawing(graph: networkx.Graph) -> dict[str, Any]:
    graph = networkx.convert_node_labels_to_integers(graph, label_attribute="name")
    groups = (
        sorted(networkx.community.louvain_communities(graph, seed=0), key=len, reverse=True) if graph else []
    )
    community = {node: at for at, group in enumerate(groups) for node in group}
    places = _layout(graph, community)
    return {
        "nodes": [
            {
                "name": name,
                "x": round(places[node][0], 3),
                "y": round(places[node][1], 3),
                "community": community[node],
            }
            for node, name in graph.nodes(data="name")
        ],
        "edges": [
            {"a": a, "b": b, "weight": round(weight, 4)} for a, b, weight in graph.edges(data="signed")
        ],
    }


def _layout(graph: networkx.Graph, community: dict[int, int]) -> dict[int, tuple[float, float]]:
    """Each component on its own, in rows from the largest: one force layout would fling the small ones
    away.
    """
    for a, b, values in graph.edges(data=True):
        values["length"] = (1 if community[a] == community[b] else 2.5) / math.sqrt(values["weight"] + 0.05)
    parts = sorted(networkx.connected_components(graph), key=len, reverse=True)
    width = 1.3 * math.sqrt(sum((math.sqrt(len(part)) + 1) ** 2 for part in parts))
    places: dict[int, tuple[float, float]] = {}
    x = y = row_height = 0.0
    for part in parts:
        side = math.sqrt(len(part)) + 1
        if x + side > width:
            x, y, row_height = 0.0, y - row_height, 0.0
        centre = (x + side / 2, y - side / 2)
        found = networkx.kamada_kawai_layout(
            graph.subgraph(part), weight="length", scale=(side - 1) / 2, center=centre
        )
        places |= {node: (float(at[0]), float(at[1])) for node, at in found.items()}
        x, row_height = x + side, max(row_height, side)
    return places
