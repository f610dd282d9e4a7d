"""From decisions to the plan that has them. Rules, plan files and stored plans all end here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from elemspark.plan.decision import FLAG, Decision
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.plan.transforms import (
    LOG_ABOVE,
    AddedTerms,
    Logarithm,
    LogRatio,
    MissingCodes,
    NormalScores,
    Spellings,
    Transform,
    with_link,
)

# The decisions on the whole table. Each is a field of the plan, and this reads its value.
OF_TABLE: dict[str, Callable[[str], Any]] = {
    "lags": int,
    "every": Step.parse,
    "step": Step.parse,
    "zone": str,
    "period": Step.parse,
    "transpose": lambda value: value == "True",
    "missing": str,
    "transform": str,
    "factors": lambda value: value if value == "auto" else int(value),
}
SOLE_ROLES = {
    "time": "time",
    "entity": "entity",
    "segment": "segment",
    "weight": "weights",
}  # and their fields
LONG_ROLES = ("long_row", "long_variable", "long_value")


def with_decisions(plan: Plan, decisions: Iterable[Decision]) -> Plan:
    decisions = tuple(decisions)
    chains, one_hot = dict(plan.chains), dict(plan.one_hot)
    named, covariates, categories = set(plan.named), set(plan.covariates), set(plan.categories)
    gauges, tidy = set(plan.flat_gauges), dict(plan.tidy)
    fields: dict[str, Any] = {"missing_words": plan.missing_words, "long": plan.long, "cluster": plan.cluster}
    for made in decisions:
        name, value = made.name, made.value
        if made.decision == "skipped":
            continue
        if name is None and made.decision == "missing_code":
            fields["missing_words"] += (value,)
        elif name is None:
            fields[made.decision] = OF_TABLE[made.decision](value)
        elif made.decision == "kind":
            categories.add(name)
        elif made.decision == "gauge":
            gauges.add(name)
        elif made.decision == "tidy":
            tidy[name] = value
        elif made.decision == "one_hot":
            one_hot[name] = value
        elif made.decision != "role":
            chains[name] = with_link(chains.get(name, ()), _link(made))
        elif value in SOLE_ROLES:
            fields[SOLE_ROLES[value]] = name
        elif value in LONG_ROLES:
            fields["long"] += (name,)
        elif value == "key":
            fields["segment_in_key"] = True
        elif value == "cluster":
            fields["cluster"] = name
        if name and made.decision == "role" and value in ("variable", "covariate", "segment"):
            named.add(name)
            covariates |= {name} if value == "covariate" else set()
    return replace(
        plan,
        **fields,
        chains=chains,
        one_hot=one_hot,
        tidy=tidy,
        named=frozenset(named),
        covariates=frozenset(covariates),
        flat_gauges=frozenset(gauges),
        categories=frozenset(categories),
        decisions=(*plan.decisions, *(made for made in decisions if made.origin != FLAG)),
    )


def _link(made: Decision) -> Transform:
    if made.decision == "missing_code":
        return MissingCodes(frozenset([made.value]))
    if made.decision == "spelling":
        return Spellings(frozenset([made.value]))
    if made.decision == "terms":
        return AddedTerms(tuple(made.value.split(",")))
    if made.value.startswith(LOG_ABOVE):
        return Logarithm(float(made.value.removeprefix(LOG_ABOVE)))
    return LogRatio() if made.value == "log_ratio" else NormalScores(made.knots)


def with_open_decisions(flagged: Plan, decisions: Iterable[Decision], lags: int | None) -> Plan:
    """Add what the flags left open. `lags` is that flag, which may have waited for a time."""
    plan = with_decisions(flagged, decisions)
    if not plan.time:
        return replace(plan, lags=0, every=flagged.every, step=None, zone=None)
    return plan if plan.has_decided("lags") else replace(plan, lags=1 if lags is None else lags)
