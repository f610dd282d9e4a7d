"""All that is known of the older formats. What leaves this module is in the current one.

A column that an older file lacks is read as null, which needs no code here.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from elemspark.lake import stored_sample, stored_sums
from elemspark.model.schemas import Record
from elemspark.model.stored_plan import plan_from_tables, plan_to_tables
from elemspark.plan.flags import codes_by_column, plan_from_flags, with_chains
from elemspark.plan.knots import knots_in
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.summaries.likeness import profile_of
from elemspark.summaries.sample import Sample
from elemspark.util.names import matches
from elemspark.util.notices import Notice, notices_to_record
from elemspark.util.redaction import safe_location

Reader = Callable[[str], pa.Table]  # of a stored table, by its name

_FIRST_FORMAT = dict.fromkeys(("leads", "baselines", "loadings", "segments", "covariances"), 2) | {
    "plan": 3,
    "arrows": 3,
    "entities": 3,
    "calibration": 3,
    "thresholds": 3,
    "episodes": 3,
    "folds": 3,
}
_SETTINGS_SINCE_FORMAT_1 = dict.fromkeys(("time", "entity", "lags", "every", "by", "weights")) | {
    "adjust": [],
    "missing_codes": [],
    "factors": 0,
}
# Up to format 2 a notice was text alone. A later fit withdraws this one where it has mended the cause.
_CODES_BY_WORDS = {"so they are worth far fewer than their count": "dependent_rows"}
_ROWS_A_TIED_VALUE, _MOST_TIED = 10, 100


def lacks_table(record: Record, table: str) -> bool:
    return bool(record["format_version"] < _FIRST_FORMAT.get(table, 1))


def has_checksums(record: Record) -> bool:
    """Format 1 had none. A record that claims to be of it, and yet lists them, has been changed."""
    return bool(record["format_version"] != 1 or record.get("checksums"))


def replaces_its_whole_day(record: Record) -> bool:
    """Up to format 2 a slice replaced any other of its day, whatever the hour."""
    return bool(record["format_version"] < 3)


def upgraded_run(record: Record, tables: dict[str, pa.Table]) -> tuple[Record, dict[str, pa.Table]]:
    if record["format_version"] >= 3:
        return record, tables
    record = _upgraded_record(record)
    record["inputs"] = [safe_location(name) for name in record["inputs"]]  # format 1 hid fewer passwords
    if record["kind"] == "diff" and not record["periods"]:  # format 1 has at most an input for each side
        inputs = [[name] for name in record["inputs"]] if len(record["inputs"]) == 2 else [[], []]
        unknown = dict.fromkeys(("n_rows", "first", "last"))
        record["periods"] = json.dumps([{"inputs": side} | unknown for side in inputs])
    nodes = tables["nodes"].to_pylist()
    kinds = {
        kind: [node["name"] for node in nodes if node["kind"] == kind] for kind in ("numeric", "categorical")
    }
    return record, tables | {"plan": plan_to_tables(_plan_of(record, kinds))["plan"]}


def upgraded_slice(record: Record, read: Reader) -> Record:
    """A record of format 1 gains what it lacks from its sums."""
    if record["format_version"] >= 3:
        return record
    record = _upgraded_record(record)
    columns = {"orders": {}} | json.loads(record["columns"])
    if record["profile"] is None:
        sums = stored_sums.segments_from(read("tiles"), None).total().statistics
        columns |= sums.margins.kinds()
        record["profile"] = json.dumps(profile_of(sums))
    return record | {"columns": json.dumps(columns)}


def slice_plan(record: Record, read: Reader) -> Plan:
    """Up to format 2 the knots were rows' own values. Zero, and all of a few, are taken to be tied."""
    if record["format_version"] >= 3:
        return plan_from_tables(read("plan"), read("quantiles"))
    plan = _plan_of(record, json.loads(record["columns"]))
    few = min(record["n_rows"] // _ROWS_A_TIED_VALUE, _MOST_TIED)
    stored = knots_in(read("quantiles")) if plan.is_ranked else {}
    return plan.with_knots(
        {
            name: replace(knots, tied=(knots.values == 0) | (len(knots.values) <= few))
            for name, knots in stored.items()
        }
    )


def upgraded_sample(record: Record, sample: Sample) -> Sample:
    """Format 2 stored identifiers that are numbers as they were."""
    if record["format_version"] >= 3:
        return sample
    return stored_sample.hashed(sample, json.loads(record["columns"])["left_out"])


def _upgraded_record(record: Record) -> Record:
    notices = (Notice(_code_of(text), text=text) for text in record["notices"])
    settings = _SETTINGS_SINCE_FORMAT_1 | json.loads(record["settings"])
    return record | notices_to_record(notices) | {"settings": json.dumps(settings)}


def _code_of(text: str) -> str:
    return next((code for words, code in _CODES_BY_WORDS.items() if words in text), "text")


def _plan_of(record: Record, columns: Mapping[str, Any]) -> Plan:
    """Make the plan that a record's settings stood for. `columns` has the names of each kind."""
    flags = json.loads(record["settings"])
    numeric = columns["numeric"]
    names = [*numeric, *columns["categorical"]]
    plan = replace(
        plan_from_flags(flags),
        step=Step.parse(record["step"]) if record["step"] else None,
        covariates=frozenset(matches(flags["adjust"], names, "", required=False) - {flags["by"]}),
        named=frozenset(columns.get("asked", ())),
    )
    return with_chains(plan, numeric, codes_by_column(flags["missing_codes"], names))
