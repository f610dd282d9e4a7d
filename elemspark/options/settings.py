"""One validated description of a run. Flags, a TOML file and Python keywords all make it."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from elemspark.covariance.solvers import DenseSolver, Solver
from elemspark.estimation.elementary.shrinkage import Stage, run_here
from elemspark.estimation.method import Elementary, Method
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.options.values import (
    NONE,
    Codes,
    Count,
    Duration,
    Key,
    Long,
    Names,
    Pairs,
    Place,
    Rules,
    Time,
    TimeKey,
    split_names,
)
from elemspark.plan.conflicts import PLAN_FILE, SAME_COLUMN, WITHOUT_VALUE, refusals
from elemspark.plan.flags import plan_from_flags
from elemspark.plan.plan import Plan
from elemspark.profiling.rules import factors
from elemspark.summaries.identifiers import MOST_LEVELS
from elemspark.util.errors import InputError, nearest
from elemspark.util.machine import memory_bytes
from elemspark.util.redaction import HIDDEN

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_LAGS = 200


def _option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Settings(BaseModel):
    """Every option that shapes a job. Make one with `Settings.validated`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    columns: Names = _option((), "use only these columns: comma-separated names, with * and ? as wildcards")
    exclude: Names = _option((), "leave out these columns")
    categorical: Names = _option((), "take these columns as categories")
    numeric: Names = _option((), "take these columns as numbers")
    where: str | None = _option(None, "keep the rows that meet this Spark SQL condition")
    input_format: str | None = _option(None, "the input's format, where its extension does not tell")
    options: Pairs = _option({}, "such as sep=; or sheet=Sales; may be repeated")
    long: Long = _option((), "each line of the input is one cell, and absent cells are zero")
    transpose: bool = _option(False, "the variables are in the rows, and the first column names them")
    plan: Place = _option(
        "auto",
        "auto decides from a sample what the flags leave open, off decides nothing, and a file is followed",
    )
    time: TimeKey = _option(
        None, "the column that orders the rows in time; several may make one, as in Date,Time"
    )
    entity: Key = _option(
        None, "the column that names each row's host or customer, which then has its own means"
    )
    lags: int | None = _option(
        None, "how many steps back to look for leads (default: 1 with --time)", ge=0, le=MAX_LAGS
    )
    every: Duration = _option(None, "average the rows into steps such as 5min or 1d first")
    adjust: Names = _option((), "hold these columns fixed in every test, and give them no edges")
    factors: Count = _option(0, "take out this many hidden causes that each move many columns")
    by: str | None = _option(None, "also fit a network for each value of this column, and compare them")
    weights: str | None = _option(None, "the column that has each row's sampling weight")
    missing: Literal["pairwise", "level", "drop", "error"] = _option(
        "pairwise",
        "pairwise uses the rows that each pair has, level takes a gap as a value, drop keeps complete rows, "
        "and error stops at a gap",
    )
    missing_codes: Codes = _option(
        (), "values that mean missing, as in -999,N/A; COLUMN=CODE for some columns"
    )
    transform: Literal["none", "rank", "curves", "clr"] = _option(
        "none",
        "rank suits skewed columns, curves finds relations that bend, and clr is for shares of a whole",
    )
    sample: int = _option(200_000, "how many rows to keep for double-checking the edges; 0 for none", ge=0)
    keep_sample: bool = _option(False, "also store a sample of the raw rows with the slice")
    engine: Literal["auto", "local", "spark"] = _option("auto", "work in this process, or on Spark")
    reader: Literal["auto", "direct", "general"] = _option(
        "auto", "direct decodes the files with pyarrow, and general with Spark"
    )

    method: Literal["refit", "elementary"] = _option(
        "refit", "refit tests each edge; elementary is the closed form alone, with no test"
    )
    fdr: float = _option(
        0.05, "the share of false edges to allow; lower gives fewer and surer ones", gt=0, lt=1
    )
    min_weight: float = _option(0.02, "leave out edges that are weaker than this", ge=0, lt=1)
    max_levels: int = _option(50, "pool a column's rarest levels beyond this many", ge=2, le=MOST_LEVELS)
    directions: bool = _option(False, "also find which way the direct edges point, where the rows can tell")
    known: Rules = _option(None, "a CSV file of cause,effect that you know; implies --directions")
    lam: float | None = _option(None, "elementary: the soft threshold", ge=0)
    nu: float | None = _option(None, "elementary, numeric: the covariance threshold", ge=0)
    ridge: float | None = _option(None, "elementary, numeric: what is added to the diagonal", ge=0)
    standardize: bool = _option(True, "elementary, numeric: work on correlations, not covariances")
    rho: float = _option(1.0, "elementary, categorical: the edge weight of the tree map", gt=0, le=1)
    pseudocount: float = _option(1.0, "elementary, categorical: what is added to each cell", ge=0)
    penalty: Literal["group", "entry"] = _option("group", "elementary, categorical: what is shrunk")
    group_norm: float = _option(2.0, "elementary, categorical: from 2 to inf", ge=2, allow_inf_nan=True)

    alarm_rate: float = _option(0.01, "the share of normal rows that may raise the alarm", ge=0, le=0.2)
    name_entities: bool = _option(False, "name the host or customer of each episode of alarms")

    solver: Literal["auto", "dense", "tiles"] = _option(
        "auto", "dense holds all pairs of columns in memory; tiles is for wider tables"
    )
    memory: float | None = _option(None, "GiB that the matrices may take (default: half the machine)", gt=0)
    scratch: str | None = _option(None, "for tiles, a folder that all executors share (default: in the lake)")
    as_of: Time = _option(None, "the time that the result describes, in UTC")
    key: str | None = _option(None, "replace the slice that has this key, whatever its time")
    window: int | None = _option(None, "use only this many days, up to --as-of", ge=1)
    by_day: str | None = _option(None, "the column that has each row's date")
    master: str | None = _option(None, "the Spark master, or sc://HOST:PORT for Spark Connect")
    conf: Pairs = _option({}, "a Spark setting; may be repeated")

    @classmethod
    def validated(
        cls, values: Mapping[str, Any], mistakes: tuple[str, ...] = (), only: Sequence[str] = ()
    ) -> Settings:
        """Validate `values`, and report every mistake in them in one error, after any earlier `mistakes`.

        Where `only` is given, the other settings do not apply to the job.
        """
        given = {field_name(key): value for key, value in values.items() if value is not None}
        stray = [name for name in given if only and name in cls.model_fields and name not in only]
        problems = [
            *mistakes,
            *(f"The setting {name!r} does not apply here. Remove it." for name in stray),
            *refusals(options_in(given), may_follow=["--time"]),
        ]
        try:
            settings = cls(**given)
        except ValidationError as error:
            problems += [_explain(detail) for detail in error.errors()]
        if problems:
            raise InputError("The settings need changing:" + "".join(f"\n  - {line}" for line in problems))
        return settings

    @property
    def given(self) -> set[str]:
        return options_in(self.model_dump())

    @property
    def is_planned(self) -> bool:
        """The paper's estimators take the values as they are."""
        return self.plan != "off" and self.method != "elementary"

    @property
    def plan_file(self) -> str | None:
        return None if self.plan in ("auto", "off") else self.plan

    def leaves_open(self, topic: str) -> bool:
        """Whether the rows may decide this. A topic is an option's name, or a decision that has no option."""
        if topic == "lags" and self.time:
            return False
        return self.is_planned and not self.plan_file and not self.overrules(topic, topic)

    def overrules(self, topic: str, decision: str) -> bool:
        """Whether a flag has settled a decision. Codes that are given for some columns settle only those."""
        if topic == "missing_codes":
            for_some = self.missing_codes and all("=" in entry for entry in self.missing_codes)
            return self.missing == "error" or (topic in self.model_fields_set and not for_some)
        if topic == "factors" and self.transform == "curves":
            return True
        if decision in ("lags", "every", "zone", "step"):
            return decision in self.model_fields_set or ("time" in self.model_fields_set and not self.time)
        return topic in self.model_fields_set

    def flagged_plan(self) -> Plan:
        """The decisions that need no table."""
        return plan_from_flags(self.model_dump())

    def fitting(self, solver: Solver | None = None, stage: Stage = run_here) -> Method:
        """How a summary is to be fitted. The solver is by default the dense one."""
        elementary = None
        if self.method == "elementary":
            names = [option.name for option in fields(Elementary) if option.name != "given"]
            given = frozenset(name for name in names if flag(name) in self.given)
            elementary = Elementary(**{name: getattr(self, name) for name in names}, given=given)
        criteria = EdgeCriteria(self.fdr, self.min_weight)
        solver, rule = (
            solver or DenseSolver(self.memory_bytes),
            factors.decide if self.leaves_open("factors") else None,
        )
        known = self.known or () if self.directions or self.known is not None else None
        return Method(criteria, self.max_levels, solver, elementary, stage, rule, known)

    @property
    def memory_bytes(self) -> float:
        return self.memory * 2**30 if self.memory else memory_bytes() / 2

    def recorded(self) -> str:
        """As JSON, for the lake. Spark's settings and unfamiliar reader options can hold credentials."""
        values = self.model_dump(exclude={"master", "conf", "scratch"})
        values["options"] = {k: v if k.lower() in _PLAIN_OPTIONS else HIDDEN for k, v in self.options.items()}
        values["group_norm"] = "inf" if self.group_norm == float("inf") else self.group_norm
        return json.dumps(values, default=datetime.isoformat)


ENGINE_SETTINGS = ("engine", "master", "conf")
_READ = ("where", "input_format", "options", "long", "transpose", "reader")
SERIES_SETTINGS = ("time", "entity", "lags", "every")
ALARM_SETTINGS = ("alarm_rate", "name_entities")
SCORE_SETTINGS = (*_READ, "time", "entity", "missing_codes", *ALARM_SETTINGS, *ENGINE_SETTINGS)
EXPLAIN_SETTINGS = (*(name for name in SCORE_SETTINGS if name != "name_entities"), "known")
_SCAN = (
    "columns",
    "exclude",
    "categorical",
    "numeric",
    *_READ,
    "plan",
    *SERIES_SETTINGS,
    "adjust",
    "by",
    "weights",
    "missing",
    "missing_codes",
    "transform",
    "sample",
    "memory",
    "as_of",
    *ENGINE_SETTINGS,
)
PLANNED_SETTINGS = ("time", "entity", "transform", "factors", "missing_codes")
PLAN_SETTINGS = tuple(
    name for name in (*_SCAN, "factors", "fdr", "min_weight", "max_levels") if name != "as_of"
)
SUMMARIZE_SETTINGS = (*_SCAN, "keep_sample", "max_levels", "by_day", "key")
FIT_SETTINGS = tuple(
    name for name in Settings.model_fields if name not in ("keep_sample", "by_day", "key", *ALARM_SETTINGS)
)
UPDATE_SETTINGS = (
    *(name for name in FIT_SETTINGS if name not in ("solver", "scratch", "transpose")),
    "by_day",
    *ALARM_SETTINGS,
)
CHANGES_SETTINGS = (
    *(name for name in _SCAN if name not in ("by", "sample")),
    "fdr",
    "min_weight",
    "max_levels",
    "window",
    "by_day",
)
DIFF_SETTINGS = (*_SCAN, "factors", "fdr", "min_weight", "max_levels", "window")

_PLAIN_OPTIONS = {"sep", "delimiter", "header", "decimal", "nullvalue", "encoding", "quote", "escape"}
_PLAIN_OPTIONS |= {
    "multiline",
    "comment",
    "skiprows",
    "headerrows",
    "sheet",
    "member",
    "versionasof",
    "timestampasof",
    "mergeschema",
}


def field_name(key: str) -> str:
    return {"lambda": "lam", "option": "options"}.get(key, key.replace("-", "_"))


def flag(name: str) -> str:
    return "--" + {"lam": "lambda", "options": "option"}.get(name, name.replace("_", "-"))


def options_in(values: Mapping[str, Any]) -> set[str]:
    """Spell the settings that are off their defaults as `plan/conflicts.py` does. They may be unchecked."""
    options = set()
    for name, value in values.items():
        default = Settings.model_fields[name].default if name in Settings.model_fields else value
        if name == "plan":
            options |= {PLAN_FILE} if value not in ("auto", "off") else set()
        elif (
            str(value) != str(default)
            and str(value) not in ("None", "[]", "", NONE)
            and (name, str(value)) != ("lags", "0")
        ):
            options |= {flag(name), f"{flag(name)} {value}"}
    if isinstance(long := split_names(values.get("long")), list | tuple) and len(long) == 2:
        options.add(WITHOUT_VALUE)
    if values.get("time") == values.get("entity"):
        options.add(SAME_COLUMN)
    return options


def read_config(path: str) -> dict[str, Any]:
    values = read_toml(path, "the settings", "Give a UTF-8 TOML file.")
    return {field_name(k): _dotted(v) if isinstance(v, dict) else v for k, v in values.items()}


def read_toml(path: str, what: str, remedy: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {what} in {path}: {error}. {remedy}") from error


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML nests `spark.executor.memory = …`; Spark wants the key as it was typed."""
    flat = {}
    for key, value in table.items():
        flat.update(_dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def _explain(detail: Any) -> str:
    name = str(detail["loc"][0])
    if detail["type"] == "extra_forbidden":
        return f"There is no setting {name!r}.{nearest(name, [*Settings.model_fields, 'lambda'])}"
    reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(detail["input"], Mapping) or name in ("conf", "options") or detail["type"] == "value_error":
        return f"{flag(name)}: {reason}."
    return f"{flag(name)} cannot be {detail['input']!r}: {reason}."
