"""Ledgers as they lie in a lake. docs/storage.md describes them; changing them needs a new format version."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from elemspark.lake.following.ledger import Ledger, Lot, Part
from elemspark.lake.store import Store
from elemspark.model import schemas
from elemspark.model.schemas import Record
from elemspark.model.stored_plan import plan_from_tables, plan_to_tables
from elemspark.plan.step import Step
from elemspark.table.time_index import TimeIndex

_TEXT, _REAL = pa.string(), pa.float64()
_AS_JSON = ("reading", "window", "totals", "version", "planned_rows", "run_id", "fitting", "signature")
_OF_CLOCK = ("time", "unit", "day_first", "compact", "parts", "counting")
_SETS = ("columns", "categories", "identifiers")


class Ledgers(Store):
    what = "folder of ledgers"
    remaking = "update again"
    key = "ledger_id"
    record_folder = "ledgers"
    record_schema = pa.schema(
        {"ledger_id": _TEXT, "finished_at": pa.timestamp("us", "UTC"), "format_version": pa.int32()}
        | {"checksums": _TEXT, "about": _TEXT}
    )
    schemas: ClassVar = {
        "lots": pa.schema({"files": pa.list_(pa.int64()), "spans": pa.list_(_REAL)}),
        "parts": pa.schema({"start": _REAL, "stop": _REAL, "slice_id": _TEXT}),
        "plan": schemas.TABLES["plan"],
        "quantiles": schemas.TABLES["quantiles"],
    }

    def load(self, record: Record) -> Ledger:
        about, lots, parts = (
            json.loads(record["about"]),
            self.read("lots", record),
            self.read("parts", record),
        )
        if clock := about["clock"]:
            clock = TimeIndex(**clock | {"every": clock["every"] and Step.parse(clock["every"])})
            clock = replace(clock, parts=tuple(clock.parts))
        fields: dict[str, Any] = {name: about[name] for name in _AS_JSON} | {"window": tuple(about["window"])}
        fields |= {name: frozenset(about[name]) for name in _SETS}
        return Ledger(
            **fields,
            lots=[
                Lot(frozenset(lot["files"]), np.reshape(lot["spans"], (-1, 3))) for lot in lots.to_pylist()
            ],
            parts=[Part(**part) for part in parts.to_pylist()],
            clock=clock,
            plan=plan_from_tables(self.read("plan", record), self.read("quantiles", record)),
        )


def ledger_contents(ledger: Ledger) -> tuple[dict[str, pa.Table], Record]:
    assert ledger.plan
    about: dict[str, Any] = {name: getattr(ledger, name) for name in _AS_JSON}
    about |= {name: sorted(getattr(ledger, name)) for name in _SETS} | {"clock": None}
    if clock := ledger.clock:
        about["clock"] = {name: getattr(clock, name) for name in _OF_CLOCK}
        about["clock"]["every"] = clock.every and str(clock.every)
    lots = [{"files": sorted(lot.files), "spans": lot.spans.ravel()} for lot in ledger.lots]
    rows = {"lots": lots, "parts": [vars(part) for part in ledger.parts]}
    tables = {name: pa.Table.from_pylist(rows[name], Ledgers.schemas[name]) for name in rows}
    return tables | plan_to_tables(ledger.plan), {"about": json.dumps(about)}
