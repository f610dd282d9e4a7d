"""A plan as the tables `plan` and `quantiles`. docs/lake.md lists the decisions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.model import schemas
from elemspark.plan.knots import knots_in
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.plan.transforms import AddedTerms, Chain, LogRatio, MissingCodes, NormalScores, with_codes

Decision = tuple[str | None, str, str, str, str]  # a row of `plan`

# The decisions on the whole table: each one's field of the plan, and how its value is read back.
_OF_TABLE: dict[str, Callable[[str], Any]] = {
    "lags": int,
    "every": Step.parse,
    "step": Step.parse,
    "missing": str,
    "transform": str,
    "factors": lambda value: value if value == "auto" else int(value),
}
# The roles that only one column has: each one's field of the plan, and its flag.
_ROLES = {
    "time": ("time", "--time"),
    "entity": ("entity", "--entity"),
    "segment": ("segment", "--by"),
    "weight": ("weights", "--weights"),
}
_LONG_ROLES = ("long_row", "long_variable", "long_value")


def plan_to_tables(plan: Plan) -> dict[str, pa.Table]:
    """The knots are stored in a form that gives no row away."""
    knots = {name: exact.concealed() for name, exact in plan.knots.items()}
    owners = np.repeat(np.arange(len(knots)), [len(stored.values) for stored in knots.values()])
    quantiles = {
        "name": pa.array(knots, pa.string()).take(owners),
        "value": np.concatenate([[], *(stored.values for stored in knots.values())]),
        "score": np.concatenate([[], *(stored.scores for stored in knots.values())]),
    }
    columns = zip(*_of_table(plan), *_roles(plan), *_of_chains(plan), strict=True)
    return {
        "plan": schemas.table("plan", dict(zip(schemas.TABLES["plan"].names, columns, strict=False))),
        "quantiles": schemas.table("quantiles", quantiles),
    }


def plan_from_tables(decisions: pa.Table, quantiles: pa.Table) -> Plan:
    values: dict[str, Any] = {}
    by_role, chains = defaultdict[str, list[str]](list), defaultdict[str, Chain](tuple)
    words = []
    for name, decision, value in zip(
        *decisions.select(["name", "decision", "value"]).to_pydict().values(), strict=True
    ):
        if name is None and decision == "missing_code":
            words.append(value)
        elif name is None:
            values[decision] = _OF_TABLE[decision](value)
        elif decision == "role":
            by_role[value].append(name)
        elif decision == "missing_code":
            chains[name] = with_codes(chains[name], [value])
        elif decision == "transform":
            chains[name] += (LogRatio() if value == "log_ratio" else NormalScores(),)
        else:
            chains[name] += (AddedTerms(tuple(value.split(","))),)
    values |= {attribute: name for role, (attribute, _) in _ROLES.items() for name in by_role[role]}
    plan = Plan(
        **values,
        segment_in_key=bool(by_role["key"]),
        long=tuple(name for role in _LONG_ROLES for name in by_role[role]),
        missing_words=tuple(words),
        covariates=frozenset(by_role["covariate"]),
        named=frozenset(by_role["variable"] + by_role["covariate"] + by_role["segment"]),
        chains=dict(chains),
    )
    return plan.with_knots(knots_in(quantiles))


def _of_table(plan: Plan) -> Iterator[Decision]:
    for decision in _OF_TABLE:
        if (value := getattr(plan, decision)) == getattr(Plan, decision):
            continue
        if decision != "step":
            yield None, decision, str(value), "flag", f"--{decision}"
        elif plan.every:
            yield None, decision, str(value), "flag", "--every"
        else:
            yield None, decision, str(value), "profile", "the usual time between two rows"
    for word in plan.missing_words:
        yield None, "missing_code", word, "flag", "--missing-codes"


def _roles(plan: Plan) -> Iterator[Decision]:
    for role, (attribute, flag) in _ROLES.items():
        if name := getattr(plan, attribute):
            yield name, "role", role, "flag", flag
    if plan.segment_in_key:
        yield plan.segment, "role", "key", "profile", "each segment has series of its own"
    for name, role in zip(plan.long, _LONG_ROLES, strict=False):
        yield name, "role", role, "flag", "--long"
    for name in sorted(plan.covariates):
        yield name, "role", "covariate", "flag", "--adjust"
    for name in sorted(plan.named - plan.covariates - {plan.segment, plan.weights}):
        yield name, "role", "variable", "flag", "--columns, --categorical or --numeric"


def _of_chains(plan: Plan) -> Iterator[Decision]:
    transform = f"--transform {plan.transform}"
    for name, chain in plan.chains.items():
        for link in chain:
            match link:
                case MissingCodes(codes):
                    yield from (
                        (name, "missing_code", code, "flag", "--missing-codes") for code in sorted(codes)
                    )
                case LogRatio():
                    yield name, "transform", "log_ratio", "flag", transform
                case NormalScores():
                    yield name, "transform", "normal_scores", "flag", transform
                case AddedTerms(terms):
                    yield name, "terms", ",".join(terms), "flag", transform
