"""The fitted model: its plan, its graph, its regressions and its loadings, as the lake holds them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.model import schemas
from elemspark.model.stored_plan import plan_from_tables, plan_to_tables
from elemspark.plan.plan import Plan
from elemspark.util.errors import InputError, nearest
from elemspark.util.notices import Notice, notices_in, notices_to_record


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """The lake's `tables` in Arrow, and `run`, the row of `runs`.

    All else is read from those, so a model behaves the same before it is saved and after it is loaded.
    """

    tables: Mapping[str, pa.Table]
    run: Mapping[str, Any]

    @staticmethod
    def from_plan(plan: Plan, kind: str, n_rows: int) -> Model:
        """Begin a model that has only its plan."""
        tables = {name: schemas.table(name) for name in schemas.TABLES} | plan_to_tables(plan)
        known = {"kind": kind, "n_rows": n_rows, "n_leads": 0 if plan.time else None}
        return Model(tables, dict.fromkeys(schemas.RUNS.names) | notices_to_record([]) | known)

    def updated(
        self, tables: Mapping[str, pa.Table] | None = None, notices: Iterable[Notice] = (), **columns: Any
    ) -> Model:
        """Replace some tables and some `columns` of the record, and add notices. The counts follow."""
        tables = {**self.tables, **(tables or {})}
        counts = {
            "n_variables": len(Model(tables, self.run).modelled_nodes),
            "n_edges": len(tables["edges"]),
            "n_leads": None if self.run["n_leads"] is None else len(tables["leads"]),
        }
        return Model(
            tables, {**self.run, **counts, **notices_to_record([*self.diagnostics, *notices]), **columns}
        )

    @cached_property
    def fitted_plan(self) -> Plan:
        """How the table was read."""
        return plan_from_tables(self.tables["plan"], self.tables["quantiles"])

    @property
    def notices(self) -> list[str]:
        """What was left out, pooled or repaired."""
        return list(self.run["notices"])

    @property
    def diagnostics(self) -> list[Notice]:
        """The notices as data: each has a `code`, its `columns` and its `values`."""
        return notices_in(self.run)

    @property
    def modelled_nodes(self) -> pa.Table:
        nodes = self.tables["nodes"]
        return nodes.filter(pc.is_in(nodes["status"], pa.array(schemas.MODELLED)))

    @property
    def variables(self) -> list[str]:
        """The columns in the model, in the order of the rows of its matrices."""
        return list(self.modelled_nodes["name"].to_pylist())

    @property
    def telling_leads(self) -> pa.Table:
        """Those between columns, as nearly every column follows its own past; in a diff, all."""
        leads = self.tables["leads"]
        return leads if self.run["kind"] == "diff" else leads.filter(pc.field("source") != pc.field("target"))

    @property
    def has_directions(self) -> bool:
        """Whether arrows were asked for. There may yet be none."""
        settings = json.loads(self.run["settings"])
        return bool(settings.get("directions")) or settings.get("known") is not None

    @property
    def differing_edges(self) -> pa.Table:
        """Those that differ among the segments at the run's own rate, surest first."""
        differ = pc.field("q_differs") <= json.loads(self.run["settings"])["fdr"]
        return self.tables["edges"].filter(differ).sort_by("q_differs")

    def require_column(self, name: str) -> None:
        if name not in (names := self.tables["nodes"]["name"].to_pylist()):
            hint = nearest(str(name), names[:5000]) or " `nodes` lists them."
            raise InputError(f"The network has no column {name!r}.{hint}")
