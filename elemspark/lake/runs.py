"""A lake: one series of runs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.lake.store import Record, Store, despite_pruning, is_misdated
from elemspark.lake.upgrade import upgraded_run
from elemspark.model import schemas
from elemspark.model.stored_plan import plan_from_tables
from elemspark.plan.plan import Plan
from elemspark.util.errors import InputError, nearest
from elemspark.util.notices import Notice, notices_in


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """What a job gives: the lake's `tables` in Arrow, and `run`, its row of `runs`."""

    tables: Mapping[str, pa.Table]
    run: Mapping[str, Any]

    @property
    def notices(self) -> list[str]:
        """What was left out, pooled or repaired."""
        return list(self.run["notices"])

    @cached_property
    def plan(self) -> Plan:
        """How the table was read."""
        return plan_from_tables(self.tables["plan"], self.tables["quantiles"])

    @property
    def diagnostics(self) -> list[Notice]:
        """The notices as data: each has a `code`, its `columns` and its `values`."""
        return notices_in(self.run)

    @property
    def variables(self) -> list[str]:
        """The columns in the model, in the order of the rows of its matrices."""
        return list(modelled_nodes(self)["name"].to_pylist())

    @property
    def telling_leads(self) -> pa.Table:
        """Those between columns, as nearly every column follows its own past; in a diff, all."""
        leads = self.tables["leads"]
        return leads if self.run["kind"] == "diff" else leads.filter(pc.field("source") != pc.field("target"))

    def require_column(self, name: str) -> None:
        if name not in (names := self.tables["nodes"]["name"].to_pylist()):
            hint = nearest(str(name), names[:5000]) or " `nodes` lists them."
            raise InputError(f"The network has no column {name!r}.{hint}")


def differing_edges(run: Run) -> pa.Table:
    """Those that differ among the segments at the run's own rate, surest first."""
    differ = pc.field("q_differs") <= json.loads(run.run["settings"])["fdr"]
    return run.tables["edges"].filter(differ).sort_by("q_differs")


def modelled_nodes(run: Run) -> pa.Table:
    nodes = run.tables["nodes"]
    return nodes.filter(pc.is_in(nodes["status"], pa.array(schemas.MODELLED)))


class Lake(Store):
    what = "lake"
    remaking = "fit again"
    key = "run_id"
    record_folder = "runs"
    record_schema = schemas.RUNS
    schemas = schemas.TABLES

    def runs(self) -> list[Record]:
        """By `as_of`, and among equals by start, so that a backfilled day never becomes current."""
        return sorted(self.records(), key=lambda run: (run["as_of"], run["run_id"]))

    def choose(self, run_id: str | None = None, as_of: datetime | None = None) -> Record:
        """The named run, or else the latest fit at or before `as_of`.

        In a lake of diffs alone it is the latest diff. A misdated run is current only where all are.
        """
        runs = self.runs()
        if not runs:
            raise InputError(
                f"{self.root} holds no committed run. Check the path, or run `elemspark fit` first."
            )
        if run_id is not None:
            by_id = {run["run_id"]: run for run in runs}
            if run_id not in by_id:
                hint = nearest(run_id, by_id) or " List them with: SELECT * FROM all_runs"
                raise InputError(f"{self.root} has no run {run_id!r}.{hint}")
            return by_id[run_id]
        runs = [run for run in runs if run["kind"] == "fit"] or runs
        if as_of is None:
            runs = [run for run in runs if not is_misdated(run)] or runs
        if not (earlier := [run for run in runs if as_of is None or run["as_of"] <= as_of]):
            raise InputError(
                f"The first run in {self.root} is as of {runs[0]['as_of']:%Y-%m-%dT%H:%M}. Give a later "
                "--as-of."
            )
        return earlier[-1]

    def load(self, run_id: str | None = None, as_of: datetime | None = None) -> Run:
        """The run that `choose` picks."""
        return despite_pruning(lambda: self._whole(self.choose(run_id, as_of)))

    def _whole(self, record: Record) -> Run:
        record, tables = upgraded_run(record, {name: self.read(name, record) for name in schemas.TABLES})
        tables["edges"] = schemas.strongest_first(tables["edges"])
        return Run(tables, {**record, "seconds": dict(record["seconds"])})

    def publish(self, run: Run) -> str:
        """Commit it as a new run, and return the id of that."""
        with self.attempt() as attempt:
            return str(attempt.commit(run.tables, dict(run.run))["run_id"])

    def beyond(self, keep: int) -> list[str]:
        """The runs that are not among the last `keep` of their kind. A misdated one stays, uncounted."""
        runs = [run for run in self.runs() if not is_misdated(run)]
        by_kind = [
            [run["run_id"] for run in runs if run["kind"] == kind] for kind in {run["kind"] for run in runs}
        ]
        return sorted(key for keys in by_kind for key in keys[:-keep])
