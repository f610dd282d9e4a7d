"""The one result type."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.arrays import Sparse
from elemspark.errors import InputError
from elemspark.lake.files import locate
from elemspark.lake.runs import Lake
from elemspark.schemas import TABLES, strongest_first

if TYPE_CHECKING:
    import networkx
    import pandas

MODELLED = ("used", "duplicate", "collinear")


@dataclass(frozen=True, repr=False, eq=False)
class Network:
    """A conditional-dependence network. `tables` holds the lake's tables in Arrow, and `run` its `runs`
    row.
    """

    tables: Mapping[str, pa.Table]
    run: Mapping[str, Any]

    @property
    def edges(self) -> pandas.DataFrame:
        """One row an edge, strongest first."""
        unused = [] if self.run["kind"] == "diff" else ["weight_before", "weight_after"]
        return self.tables["edges"].drop_columns(unused).to_pandas()

    @property
    def nodes(self) -> pandas.DataFrame:
        """One row an input column, used or not."""
        return self.tables["nodes"].to_pandas()

    @property
    def levels(self) -> pandas.DataFrame:
        return self.tables["levels"].to_pandas()

    @property
    def potentials(self) -> pandas.DataFrame:
        return self.tables["potentials"].to_pandas()

    @property
    def notices(self) -> list[str]:
        """What was left out, pooled or repaired."""
        return list(self.run["notices"])

    @property
    def variables(self) -> list[str]:
        """The columns in the model, in the order of the rows of `adjacency` and `precision`."""
        return list(self._modelled()["name"].to_pylist())

    def adjacency(self) -> Sparse:
        """The weights as a symmetric SciPy CSR array."""
        return self._matrix("weight")

    def precision(self) -> Sparse:
        """The precision matrix in the data's units, as a SciPy CSR array. It need not be positive
        definite.
        """
        diagonal = self._modelled()["theta"]
        if diagonal.null_count:
            raise InputError(
                "Only a fit of numeric columns has a precision matrix. Use adjacency() or potentials."
            )
        return sparse.csr_array(self._matrix("theta") + sparse.diags(diagonal.to_numpy()))

    def to_networkx(self) -> networkx.Graph:
        """The variables and edges, with their tables' values as attributes. Weights can be negative."""
        import networkx

        def values(row: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in row.items() if value is not None}

        graph = networkx.Graph()
        graph.add_nodes_from((row.pop("name"), values(row)) for row in self._modelled().to_pylist())
        graph.add_edges_from(
            (row.pop("source"), row.pop("target"), values(row)) for row in self.tables["edges"].to_pylist()
        )
        return graph

    def save(self, lake: str | os.PathLike[str]) -> str:
        """Publish this network as a new run of the lake, and return the run's id."""
        with Lake(*locate(os.fspath(lake))).attempt() as attempt:
            return str(attempt.commit(self.tables, dict(self.run))["run_id"])

    def __repr__(self) -> str:
        return "<Network: {n_variables:,} variables, {n_edges:,} edges, from {n_rows:,} rows>".format(
            **self.run
        )

    def _repr_html_(self) -> str:
        notices = "".join(f"<li>{html.escape(notice)}</li>" for notice in self.notices)
        strongest = (
            self.tables["edges"].slice(0, 10).select(["source", "target", "weight", "q_value"]).to_pandas()
        )
        table = strongest.to_html(index=False, float_format="{:.3g}".format, na_rep="")
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b>. The strongest:</p>{table}<ul>{notices}</ul>"

    def _modelled(self) -> pa.Table:
        nodes = self.tables["nodes"]
        return nodes.filter(pc.is_in(nodes["status"], pa.array(MODELLED)))

    def _matrix(self, column: str) -> Sparse:
        names, edges = self._modelled()["name"].combine_chunks(), self.tables["edges"]
        i, j = (pc.index_in(edges[end], names).to_numpy() for end in ("source", "target"))
        where = np.concatenate([i, j]), np.concatenate([j, i])
        return sparse.csr_array((np.tile(edges[column].to_numpy(), 2), where), shape=(len(names), len(names)))


def read_network(lake: Lake, run: Mapping[str, Any]) -> Network:
    tables = {name: lake.read(name, run["run_id"]) for name in TABLES}
    tables["edges"] = strongest_first(tables["edges"])
    return Network(tables, {**run, "seconds": dict(run["seconds"])})
