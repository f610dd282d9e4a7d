"""The plan that flags make: first for the table, and then for each column once those are known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.plan.terms import CURVES, LOG
from elemspark.plan.transforms import AddedTerms, Chain, LogRatio, NormalScores, code_words
from elemspark.util.errors import InputError
from elemspark.util.names import matches


def plan_from_flags(flags: Mapping[str, Any]) -> Plan:
    """Make the decisions that need no table. `flags` has each option's value, by its name in Python."""
    return Plan(
        time=flags["time"],
        entity=flags["entity"],
        lags=(1 if flags["lags"] is None else flags["lags"]) if flags["time"] else 0,
        every=Step.parse(flags["every"]) if flags["every"] else None,
        segment=flags["by"],
        weights=flags["weights"],
        long=tuple(flags["long"]),
        transpose=flags.get("transpose", False),
        missing=flags["missing"],
        missing_words=words_among(flags["missing_codes"]),
        transform=flags["transform"],
        factors=flags["factors"],
    )


def with_chains(plan: Plan, numeric: Sequence[str], codes: Mapping[str, Iterable[str]]) -> Plan:
    """Give each of the `numeric` columns the chain of the plan's transform, and any column its `codes`."""
    of_variable, of_covariate = _CHAINS[plan.transform]
    chains = {
        name: of_covariate if name in plan.covariates else of_variable for name in numeric if of_variable
    }
    return replace(plan, chains=chains).with_missing_codes(codes)


# For a variable and for a covariate. A transform bends each column in its own way, so a covariate's effect is
# then no straight line, and it gets terms.
_CHAINS: dict[str, tuple[Chain, Chain]] = {
    "none": ((), ()),
    "rank": ((NormalScores(),), (NormalScores(), AddedTerms(CURVES))),
    "curves": ((NormalScores(), AddedTerms(CURVES)), (NormalScores(), AddedTerms(CURVES))),
    "clr": ((LogRatio(),), (AddedTerms((LOG,)),)),
}


def codes_by_column(
    entries: Sequence[str], names: Sequence[str], unread: Iterable[str] | None = None
) -> dict[str, set[str]]:
    """Sort the entries of --missing-codes, each CODE or COLUMN=CODE, by the `names` that they apply to.

    Where the table's `unread` columns are given, an entry must name one of those or of `names`.
    """
    codes = defaultdict(set)
    for entry in entries:
        pattern, code = entry.split("=", 1) if "=" in entry else ("*", entry)
        try:
            picked = matches([pattern], [*names, *(unread or ())], "--missing-codes", unread is not None)
        except InputError as error:
            raise InputError(f"{error} For a code that holds an equals sign, write *={entry}.") from None
        for name in filter(picked.__contains__, names):
            codes[name].add(code)
    return dict(codes)


def words_among(entries: Sequence[str]) -> tuple[str, ...]:
    """Pick the codes for all columns that are not numbers."""
    return tuple(code_words(entry for entry in entries if "=" not in entry))
