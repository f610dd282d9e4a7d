"""A run as a NetworkX graph, whose nodes and edges have their tables' values."""

from __future__ import annotations

from typing import Any

import networkx

from elemspark.model.directness import with_via_as_text
from elemspark.model.model import Model
from elemspark.util.errors import InputError


def of_edges(network: Model) -> networkx.Graph:
    graph = _with_nodes(networkx.Graph(), network)
    for row in with_via_as_text(network.tables["edges"]).to_pylist():
        graph.add_edge(row.pop("source"), row.pop("target"), **_values(row))
    return graph


def of_edges_and_leads(network: Model) -> networkx.MultiDiGraph:
    """Few readers take arrows and lines in one file, so an edge is an arrow of lag 0."""
    graph = _with_nodes(networkx.MultiDiGraph(), network)
    edges, leads = (with_via_as_text(network.tables[name]).to_pylist() for name in ("edges", "leads"))
    for key, row in enumerate([edge | {"lag": 0} for edge in edges] + leads):
        graph.add_edge(row.pop("source"), row.pop("target"), key, **_values(row))
    return graph


def of_arrows(network: Model) -> networkx.DiGraph:
    """A cause at an earlier step is a node of its own, such as `load[t-2]`, so that feedback is no cycle."""
    if not network.has_directions:
        raise InputError("This run has no arrows. Fit it again with --directions.")
    graph = _with_nodes(networkx.DiGraph(), network)
    for row in network.tables["arrows"].to_pylist():
        source = row.pop("source") + (f"[t-{row['lag']}]" if row["lag"] else "")
        graph.add_edge(source, row.pop("target"), **_values(row))
    return graph


def _with_nodes(graph: Any, network: Model) -> Any:
    graph.add_nodes_from((row.pop("name"), _values(row)) for row in network.modelled_nodes.to_pylist())
    return graph


def _values(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value is not None}
