"""A plan as a TOML file, which `elemspark plan` writes and --plan reads. docs/plan.md has an example."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from elemspark.options.settings import MAX_LAGS, read_toml
from elemspark.options.values import Count, Duration
from elemspark.plan.decision import INHERITED, Decision
from elemspark.plan.knots import Knots
from elemspark.plan.transforms import LOG_ABOVE
from elemspark.summaries.temporal.calendar import local_times
from elemspark.util.errors import InputError

HEADING = "# A plan for elemspark. Change or delete any line, and pass the file as --plan."
_LISTS = {"missing_code": "missing_codes", "spelling": "spellings"}
_ROLES = ("time", "entity", "cluster")


def _known_zone(zone: str) -> str:
    try:
        local_times(np.zeros(1), zone)
    except pa.ArrowInvalid:
        raise ValueError("give a time zone such as Europe/Paris") from None
    return zone


def _known_transform(text: str) -> str:
    is_log = text.startswith(LOG_ABOVE) and 0 < float(text.removeprefix(LOG_ABOVE)) < np.inf
    if not (is_log or text in ("normal_scores", "log_ratio")):
        raise ValueError(
            f'give "normal_scores", "log_ratio", or a log with its floor, as in "{LOG_ABOVE}0.01"'
        )
    return text


def _rising(knots: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if len(knots) > 1 and not (np.diff(knots, axis=0) >= 0).all():
        raise ValueError("give pairs of a value and its score, in which both rise")
    return knots


class _Column(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    missing_codes: list[Annotated[str, BeforeValidator(str)]] = []
    spellings: list[str] = []
    kind: Literal["categorical"] | None = None
    gauge: Literal["flat"] | None = None
    one_hot: str | None = None
    tidy: Literal["name", "value", "key", "attribute"] | None = None
    transform: Annotated[str, AfterValidator(_known_transform)] | None = None
    knots: Annotated[list[tuple[float, float]], AfterValidator(_rising)] = []
    terms: Literal["curve 2,curve 3,curve 4"] | None = None


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    time: str | None = None
    entity: str | None = None
    cluster: str | None = None
    lags: int | None = Field(None, ge=0, le=MAX_LAGS)
    every: Duration = None
    period: Duration = None
    zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    factors: Count | None = None
    columns: dict[str, _Column] = {}


def read_plan_file(path: str) -> list[Decision]:
    try:
        plan = _File(
            **read_toml(path, "the plan", "Give --plan auto, off, or a file that `elemspark plan` wrote.")
        )
    except ValidationError as error:
        lines = (
            f"\n  - {'.'.join(map(str, one['loc']))}: {one['msg'].removeprefix('Value error, ')}."
            for one in error.errors()
        )
        raise InputError(f"The plan in {path} needs changing:{''.join(lines)}") from None
    if plan.period and not plan.entity:
        raise InputError(f"The plan in {path} has a `period` but no `entity`. Add that, or remove it.")
    return [replace(made, origin=INHERITED, reason="the plan file") for made in _decisions(plan)]


def _decisions(plan: _File) -> Iterator[Decision]:
    for key, value in plan.model_dump(exclude={"columns"}, exclude_none=True).items():
        if key not in _ROLES:
            yield Decision(None, key, str(value))
        elif value != "none":
            yield Decision(value, "role", key)
    for name, column in plan.columns.items():
        knots = Knots(*np.array(column.knots).T) if column.knots else None
        for decision, key in _LISTS.items():
            yield from (Decision(name, decision, value) for value in getattr(column, key))
        for decision in ("tidy", "kind", "gauge", "one_hot", "transform", "terms"):
            if value := getattr(column, decision):
                yield Decision(name, decision, value, knots=knots)


def plan_file_text(decisions: Sequence[Decision]) -> str:
    """Each line has its reason as a comment."""
    lines, by_column = [HEADING, ""], defaultdict[str, dict[str, list[Decision]]](lambda: defaultdict(list))
    for made in decisions:
        if made.decision == "skipped":
            lines.append(_comment(f"Not applied: the {made.value}. {made.reason}.").strip())
        elif made.decision == "role" and made.value in _ROLES:
            lines.append(f"{made.value} = {_quoted(made.name)}{_comment(made.reason)}")
        elif made.name is None and made.decision in _File.model_fields:
            value = (
                made.value
                if made.decision in ("lags", "factors") and made.value.isdecimal()
                else _quoted(made.value)
            )
            lines.append(f"{made.decision} = {value}{_comment(made.reason)}")
        elif made.name is not None and made.decision != "role":
            by_column[made.name][made.decision].append(made)
    for name, of_column in by_column.items():
        lines += ["", f"[columns.{_quoted(name)}]", *_column_lines(of_column)]
    return "\n".join(lines) + "\n"


def _column_lines(decisions: Mapping[str, list[Decision]]) -> Iterator[str]:
    for decision, made in decisions.items():
        value = _quoted([one.value for one in made] if decision in _LISTS else made[0].value)
        yield f"{_LISTS.get(decision, decision)} = {value}{_comment(made[0].reason)}"
        if knots := made[0].knots:
            yield f"knots = {json.dumps(np.column_stack([knots.values, knots.scores]).tolist())}"


def _quoted(value: Any) -> str:
    """JSON's strings are TOML's, but for the one control character that JSON leaves bare."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(text: str) -> str:
    return f"  # {text if text.isprintable() else ascii(text)}"
