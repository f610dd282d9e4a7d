"""A lake: one series of runs."""

from __future__ import annotations

from datetime import datetime

from elemspark.lake.store import Store, despite_pruning, is_misdated
from elemspark.lake.upgrade import upgraded_run
from elemspark.model import schemas
from elemspark.model.model import Model
from elemspark.model.schemas import Record
from elemspark.util.errors import InputError, nearest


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
        if run_id in self.committed():
            return self.record(run_id)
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

    def load(self, run_id: str | None = None, as_of: datetime | None = None) -> Model:
        """The run that `choose` picks."""
        return despite_pruning(lambda: self._whole(self.choose(run_id, as_of)))

    def _whole(self, record: Record) -> Model:
        record, tables = upgraded_run(record, {name: self.read(name, record) for name in schemas.TABLES})
        tables["edges"] = schemas.strongest_first(tables["edges"])
        return Model(tables, {**record, "seconds": dict(record["seconds"])})

    def publish(self, run: Model) -> str:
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
