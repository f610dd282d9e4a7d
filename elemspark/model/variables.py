"""Which columns can enter the model, and with which levels."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from sys import intern

import numpy as np

from elemspark.plan.terms import CURVES, term_values
from elemspark.summaries.identifiers import ROWS_TO_JUDGE, are_addresses, is_identifier
from elemspark.summaries.margins import MAX_DISTINCT, Margins
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats, gather
from elemspark.util.errors import InputError, listing
from elemspark.util.redaction import LEAST_ROWS

USED = "used"
MAX_COVARIATE_LEVELS = 1000

Orders = Mapping[str, Sequence[str]]  # the levels of each ordered category, from the lowest


@dataclass(frozen=True, eq=False)
class Terms:
    """A number as several cells: its value, and then the terms `names`.

    mean, skewness   (cells,)
    covariance       (cells, cells)
    """

    names: tuple[str, ...]
    mean: Floats
    skewness: Floats
    covariance: Floats

    def departures(self, values: Floats) -> Floats:
        """(cells, rows) Make the cells of a number's `values`, less their means."""
        return np.asarray(np.vstack([values, *term_values(values, self.names)]) - self.mean[:, None])


@dataclass(frozen=True, slots=True)
class Variable:
    """A column as the model sees it.

    `levels` are all those seen, sorted or, if `ordered`, in their own order.
    `groups[i]` is the modelled level that `levels[i]` counts as:
    a position in `group_names`, or -1 where it is not modelled.
    `counts` are the levels' rows, and `masses` their weights, where the rows have any.
    """

    name: str
    kind: str | None
    status: str
    n_observed: int | None = None
    mean: float = np.nan
    std: float = np.nan
    skewness: float = 0.0
    levels: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    groups: tuple[int, ...] = ()
    group_names: tuple[str, ...] = ()
    pooled_level: str | None = None
    ordered: bool = False
    masses: tuple[float, ...] = ()
    terms: Terms | None = None

    @property
    def is_flag(self) -> bool:
        """A number that is 0 or 1, as its moments show."""
        return 0 < self.mean < 1 and math.isclose(self.std**2, self.mean * (1 - self.mean), rel_tol=1e-9)

    @property
    def is_curved(self) -> bool:
        return self.terms is not None and self.terms.names[0] in CURVES

    @property
    def group_counts(self) -> Sequence[float]:
        return list(np.bincount(np.add(self.groups, 1), self.counts, len(self.group_names) + 1)[1:])

    @property
    def shares(self) -> Floats:
        """Of the `levels`."""
        return np.asarray(np.divide(self.masses or self.counts, sum(self.masses or self.counts)))

    @property
    def group_shares(self) -> Floats:
        shares = np.bincount(np.add(self.groups, 1), self.masses or self.counts, len(self.group_names) + 1)[
            1:
        ]
        return np.asarray(shares / shares.sum())

    def in_rows_of(self, margins: Margins) -> Variable:
        """A category with the counts that other rows have. Their `margins` may lack some levels."""
        at = np.array([margins.position.get((self.name, level), -1) for level in self.levels], np.int64)
        counts, masses = (
            tuple(gather(sizes, at, 0).tolist()) for sizes in (margins.row_counts, margins.counts)
        )
        return replace(
            self,
            n_observed=sum(counts) if counts else self.n_observed,
            counts=counts,
            masses=() if margins.tally is None else masses,
        )

    def without_singletons(self) -> Variable:
        """A level seen once cannot show dependence, yet it would fit its one row perfectly."""
        if self.status != USED or not self.levels or min(self.group_counts) > 1:
            return self
        return self.keeping([count > 1 for count in self.group_counts])

    def keeping(self, wanted: Sequence[bool]) -> Variable:
        """With only the `wanted` groups modelled."""
        kept = [group for group, keep in enumerate(wanted) if keep]
        renumbered = {group: i for i, group in enumerate(kept)}
        return replace(
            self,
            status=USED if len(kept) > 1 else "rare",
            groups=tuple(renumbered.get(group, -1) for group in self.groups),
            group_names=tuple(self.group_names[group] for group in kept),
        )


def describe(
    margins: Margins,
    max_levels: int,
    asked: Collection[str] = (),
    orders: Orders | None = None,
    covariates: Collection[str] = (),
) -> list[Variable]:
    """Every column of `margins`. One that the user `asked` for by name is never taken for an identifier.

    The `covariates` keep all their levels, since what differs within a pool would not be accounted for.
    """
    levels: dict[str | None, dict[str, int]] = defaultdict(dict)
    for (name, level), count in zip(margins.indicators, margins.row_counts.tolist(), strict=True):
        if level is not None:
            levels[name][level] = count
    if wanted := sorted(margins.overflowed & set(asked)):
        raise InputError(
            f"Column {listing(wanted)} has more than {MAX_DISTINCT:,} distinct values, the limit for a "
            "categorical column. Group its values first, or leave it out."
        )
    if wanted := [name for name in covariates if len(levels[name]) > MAX_COVARIATE_LEVELS]:
        raise InputError(
            f"--adjust names {listing(wanted)}, which has more than {MAX_COVARIATE_LEVELS:,} levels, the "
            "limit. Group them first, or name the column in --entity."
        )
    most = defaultdict(lambda: max_levels, dict.fromkeys(covariates, MAX_COVARIATE_LEVELS))
    categorical = [
        Variable(name, "categorical", "too_many_levels")
        if name in margins.overflowed
        else _categorical(name, levels[name], most[name], name in asked, (orders or {}).get(name, ()))
        for name in margins.categorical
    ]
    if margins.tally is not None:
        categorical = [variable.in_rows_of(margins) for variable in categorical]
    return _numeric(margins, asked) + categorical


def variables_of(summary: Summary, max_levels: int) -> list[Variable]:
    """Describe every column of a table, whether it was read or not."""
    plan = summary.plan
    named = plan.named | plan.accounted
    variables = []
    for variable in describe(summary.margins, max_levels, named, summary.orders, plan.accounted):
        if variable.name == plan.segment:
            variable = replace(variable, status="segment")
        elif variable.name in summary.identifiers and variable.name not in named:
            variable = Variable(variable.name, variable.kind, "identifier")
        variables.append(variable)
    read = {variable.name for variable in variables}
    return variables + [
        Variable(name, None, why) for name, why in summary.left_out.items() if name not in read
    ]


def variables_so_far(summary: Summary, max_levels: int) -> list[Variable]:
    """Describe the columns but for the segment. None is refused yet, as a later fit may leave it out."""
    margins = summary.margins
    variables = describe(margins, max_levels, summary.plan.named - margins.overflowed)
    return [variable for variable in variables if variable.name != summary.plan.segment]


def with_identifiers(summary: Summary, max_levels: int) -> Summary:
    """Add the categories that their counts show to be identifiers."""
    variables = variables_so_far(summary, max_levels)
    names = {
        column.name for column in variables if column.status == "identifier" and column.kind != "numeric"
    }
    return replace(summary, identifiers=summary.identifiers | names)


def in_part(variables: Sequence[Variable], margins: Margins) -> list[Variable]:
    """The same variables in some of the rows, with only the levels that those have more than once."""
    numbers = {number.name: number for number in _numeric(margins, set(margins.numeric))}

    def in_rows(variable: Variable) -> Variable:
        if variable.kind == "numeric":
            return numbers.get(variable.name) or replace(variable, status="empty")
        return variable.in_rows_of(margins).without_singletons()

    return [in_rows(variable) if variable.status == USED else variable for variable in variables]


def _numeric(margins: Margins, asked: Collection[str]) -> list[Variable]:
    n, variance = margins.n_observed, margins.variance
    mean = margins.centre + margins.offset
    # A row counter holds consecutive whole numbers, so its variance is (n^2 - 1) / 12. Where many columns
    # pass that test they are ranks, and stay.
    first = mean - (n - 1) / 2
    counter = (n >= ROWS_TO_JUDGE) & np.isclose(variance, (n * 1.0 * n - 1) / 12, rtol=1e-10, atol=0)
    counter &= np.abs(first - np.round(first)) < 1e-3
    if counter.sum() > max(1, len(n) // 4):
        counter[:] = False
    counter[counter] = [margins.numeric[i] not in asked for i in np.flatnonzero(counter)]
    # The mean and the deviation of so few cells would give those cells away.
    is_scarce = n < np.clip(margins.n_rows, 1, LEAST_ROWS)
    causes = {"empty": n == 0, "constant": variance == 0, "rare": is_scarce, "identifier": counter}
    status = np.select(list(causes.values()), list(causes), USED)
    mean, std = np.where(is_scarce, np.nan, mean), np.where(is_scarce, np.nan, np.sqrt(variance))
    columns = (status, n, mean, std, margins.skewness)
    rows = zip(margins.numeric, *(column.tolist() for column in columns), strict=True)
    return [Variable(name, "numeric", intern(status_text), *values) for name, status_text, *values in rows]


def _categorical(
    name: str, seen: dict[str, int], max_levels: int, asked: bool, order: Sequence[str]
) -> Variable:
    n = sum(seen.values())
    if not asked and (
        is_identifier(name, np.fromiter(seen.values(), int), max_levels) or are_addresses(seen)
    ):
        return Variable(name, "categorical", "identifier", n)
    ordered = bool(seen) and seen.keys() <= set(order)
    levels = [level for level in order if level in seen] if ordered else sorted(seen)
    kept, pooled_level = levels, None
    if len(levels) > max_levels:
        kept = sorted(sorted(levels, key=lambda level: -seen[level])[: max_levels - 1])
        pooled_level = "(other)"
        while pooled_level in seen:
            pooled_level = f"({pooled_level})"
    group = {level: i for i, level in enumerate(kept)}
    return Variable(
        name,
        "categorical",
        ("empty", "constant", USED)[min(len(levels), 2)],
        n,
        levels=tuple(levels),
        counts=tuple(seen[level] for level in levels),
        groups=tuple(group.get(level, len(kept)) for level in levels),
        group_names=(*kept, pooled_level) if pooled_level else tuple(kept),
        pooled_level=pooled_level,
        ordered=ordered,
    )
