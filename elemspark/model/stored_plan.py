"""A plan as the tables `plan` and `quantiles`. docs/lake.md lists the decisions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from elemspark.model import schemas
from elemspark.plan.applying import LONG_ROLES, OF_TABLE, SOLE_ROLES, with_decisions
from elemspark.plan.decision import FLAG, Decision
from elemspark.plan.knots import knots_in
from elemspark.plan.plan import Plan
from elemspark.plan.transforms import AddedTerms, Logarithm, LogRatio, MissingCodes, NormalScores, Spellings

_FLAGS = {"time": "--time", "entity": "--entity", "segment": "--by", "weight": "--weights"}


def plan_to_tables(plan: Plan) -> dict[str, pa.Table]:
    """The knots are stored in a form that gives no row away."""
    knots = {name: exact.concealed() for name, exact in plan.knots.items()}
    owners = np.repeat(np.arange(len(knots)), [len(stored.values) for stored in knots.values()])
    quantiles = {
        "name": pa.array(knots, pa.string()).take(owners),
        "value": np.concatenate([[], *(stored.values for stored in knots.values())]),
        "score": np.concatenate([[], *(stored.scores for stored in knots.values())]),
    }
    decisions = decisions_of(plan)
    columns = {name: [getattr(made, name) for made in decisions] for name in schemas.TABLES["plan"].names}
    return {"plan": schemas.table("plan", columns), "quantiles": schemas.table("quantiles", quantiles)}


def plan_from_tables(decisions: pa.Table, quantiles: pa.Table) -> Plan:
    knots = knots_in(quantiles)
    return with_decisions(
        Plan(), (Decision(**row, knots=knots.get(row["name"])) for row in decisions.to_pylist())
    )


def decisions_of(plan: Plan) -> list[Decision]:
    """List all that a plan says. What is not among its `decisions` came from a flag."""
    known = {made: made for made in plan.decisions}
    listed = [known.get(made, made) for made in (*_roles(plan), *_of_table(plan), *_of_columns(plan))]
    return listed + [made for made in plan.decisions if made.decision == "skipped"]


def _by_flag(name: str | None, decision: str, value: object, flag: str) -> Decision:
    return Decision(name, decision, str(value), flag, FLAG)


def _of_table(plan: Plan) -> Iterator[Decision]:
    for decision in OF_TABLE:
        if (value := getattr(plan, decision)) == getattr(Plan, decision):
            continue
        made = _by_flag(None, decision, value, "--every" if decision == "step" else f"--{decision}")
        if decision == "step" and (not plan.every or plan.has_decided("every")):
            made = Decision(None, decision, str(value), "the usual time between two rows")
        yield made
    for word in plan.missing_words:
        yield _by_flag(None, "missing_code", word, "--missing-codes")


def _roles(plan: Plan) -> Iterator[Decision]:
    for role, attribute in SOLE_ROLES.items():
        if name := getattr(plan, attribute):
            yield _by_flag(name, "role", role, _FLAGS[role])
    if plan.cluster:
        yield Decision(plan.cluster, "role", "cluster")
    if plan.segment_in_key:
        yield Decision(plan.segment, "role", "key", "each segment has series of its own")
    for name, role in zip(plan.long, LONG_ROLES, strict=False):
        yield _by_flag(name, "role", role, "--long")
    for name in sorted(plan.covariates):
        yield _by_flag(name, "role", "covariate", "--adjust")
    for name in sorted(plan.named - plan.covariates - {plan.segment, plan.weights}):
        yield _by_flag(name, "role", "variable", "--columns, --categorical or --numeric")


def _of_columns(plan: Plan) -> Iterator[Decision]:
    yield from (Decision(name, "tidy", role) for name, role in plan.tidy.items())
    yield from (Decision(name, "kind", "categorical") for name in sorted(plan.categories))
    yield from (Decision(name, "one_hot", category) for name, category in plan.one_hot.items())
    yield from (Decision(name, "gauge", "flat") for name in sorted(plan.flat_gauges))
    transform = f"--transform {plan.transform}"
    for name, chain in plan.chains.items():
        for link in chain:
            match link:
                case Spellings(levels):
                    yield from (Decision(name, "spelling", level) for level in sorted(levels))
                case MissingCodes(codes):
                    yield from (
                        _by_flag(name, "missing_code", code, "--missing-codes") for code in sorted(codes)
                    )
                case LogRatio():
                    yield _by_flag(name, "transform", "log_ratio", transform)
                case Logarithm():
                    yield Decision(name, "transform", str(link))
                case NormalScores(knots):
                    yield replace(_by_flag(name, "transform", "normal_scores", transform), knots=knots)
                case AddedTerms(terms):
                    yield _by_flag(name, "terms", ",".join(terms), transform)
