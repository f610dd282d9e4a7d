"""GraphML, GML, and CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from elemspark.model.directness import with_via_as_text
from elemspark.util.errors import InputError
from elemspark.util.spreadsheets import spreadsheet_csv

if TYPE_CHECKING:
    from elemspark.network import Network

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def exporter(path: str) -> Callable[[Network, bool], bytes]:
    """The function takes a network, and whether to write its arrows in the place of its edges."""
    for extension, function in ((".graphml", _graphml), (".gml", _gml), (".csv", _csv)):
        if path.lower().endswith(extension):
            return function
    raise InputError(f"Cannot tell the format of {path}. End --out in .graphml, .gml or .csv.")


def _csv(network: Network, directed: bool) -> bytes:
    table = with_via_as_text(network.tables["edges"].select(list(network.edges.columns)))
    if directed:
        table = network.tables["arrows"]
    elif network.run["step"]:
        table = table.add_column(2, "lag", pa.repeat(0, len(table)))
        leads = with_via_as_text(network.tables["leads"].select(list(network.leads.columns)))
        table = pa.concat_tables([table, leads], promote_options="default")
    # Excel takes a file for UTF-8 only where it starts with a byte-order mark, which ASCII does not need.
    text = spreadsheet_csv(table)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _graph(network: Network, directed: bool) -> Any:
    from elemspark.report.graphs import of_edges_and_leads

    return (
        of_edges_and_leads(network) if network.run["step"] and not directed else network.to_networkx(directed)
    )


def _gml(network: Network, directed: bool) -> bytes:
    import networkx

    return "".join(f"{line}\n" for line in networkx.generate_gml(_graph(network, directed))).encode()


def _graphml(network: Network, directed: bool) -> bytes:
    import networkx

    graph, out = _graph(network, directed), io.BytesIO()
    for name, values in graph.nodes(data=True):
        if _NOT_XML.search(name + values.get("positive_level", "")):
            raise InputError(
                f"XML cannot hold the control characters in column {name!r}. Export a .csv instead."
            )
    networkx.write_graphml_xml(graph, out, named_key_ids=False)
    return out.getvalue()
