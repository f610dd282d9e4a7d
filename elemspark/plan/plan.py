"""The plan: every decision on how a table is read. Each run and each slice stores its own."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeVar

from elemspark.plan.decision import Decision, followed_by
from elemspark.plan.knots import Knots
from elemspark.plan.step import Step
from elemspark.plan.transforms import (
    AddedTerms,
    Chain,
    Logarithm,
    LogRatio,
    MissingCodes,
    NormalScores,
    Spellings,
    Transform,
    with_link,
)
from elemspark.util.names import first_spellings

Link = TypeVar("Link", bound=Transform)
DIFFERENT_PLANS = "different plans (give all of them --plan off, or one file from `elemspark plan`)"


@dataclass(frozen=True, eq=False)
class Plan:
    """A plain table is the case of no time, no entity and so no lags.

    every            the rows are averaged into steps of this length
    step             of the series: `every`, or what its times show
    zone             the time zone whose clock the daily cycle follows, if it is not UTC's
    period           `entity` is a time or the row's number, and the rows of each such period share a mean
    cluster          rows that share this column's value are not independent, though they keep their means
    segment_in_key   each segment's rows are a series apart, as an entity's are
    long             the columns ROW, VARIABLE and VALUE of a table that has one cell a line
    tidy             the role of each column of a table that had a line for each cell, and was made wide
    transpose        the table had its variables in the rows
    missing_words    the codes for all columns that are no numbers, which a reader of text must know
    named            the columns that the user asked for, which are never taken for identifiers
    categories       the columns of numbers that are codes for categories
    flat_gauges      the numbers of a series that mostly stand still
    one_hot          for each flag that is one level of a category, that category's name
    chains           for each column that is not taken as it is, what is done to its cells
    decisions        those of all this that no flag made, with their reasons
    """

    time: str | None = None
    entity: str | None = None
    lags: int = 0
    every: Step | None = None
    step: Step | None = None
    zone: str | None = None
    period: Step | None = None
    cluster: str | None = None
    segment: str | None = None
    segment_in_key: bool = False
    weights: str | None = None
    long: tuple[str, ...] = ()
    tidy: Mapping[str, str] = field(default_factory=dict)
    transpose: bool = False
    missing: str = "pairwise"
    missing_words: tuple[str, ...] = ()
    transform: str = "none"
    factors: int | Literal["auto"] = 0
    covariates: frozenset[str] = frozenset()
    named: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    flat_gauges: frozenset[str] = frozenset()
    one_hot: Mapping[str, str] = field(default_factory=dict)
    chains: Mapping[str, Chain] = field(default_factory=dict)
    decisions: tuple[Decision, ...] = ()

    def has_decided(self, decision: str, value: str | None = None) -> bool:
        """Whether the rows decided this, and no flag."""
        return any(made.decision == decision and value in (None, made.value) for made in self.decisions)

    @property
    def is_series(self) -> bool:
        """Whether the rows have keys. Their sums are then those of stacked rows."""
        return bool(self.time or self.entity)

    @property
    def is_centred(self) -> bool:
        """Whether each series' own mean is taken out of its rows."""
        return bool(self.entity) or self.segment_in_key

    @property
    def accounted(self) -> frozenset[str]:
        """The columns that are taken out of the others, and get no edges."""
        return self.covariates if self.segment is None else self.covariates | {self.segment}

    @property
    def is_ranked(self) -> bool:
        return self.transform in ("rank", "curves")

    @cached_property
    def codes(self) -> dict[str, frozenset[str]]:
        return {name: link.codes for name, link in self._links(MissingCodes)}

    @cached_property
    def spellings(self) -> dict[str, frozenset[str]]:
        return {name: link.levels for name, link in self._links(Spellings)}

    @cached_property
    def parts_of_whole(self) -> frozenset[str]:
        return frozenset(name for name, _ in self._links(LogRatio))

    @cached_property
    def knots(self) -> dict[str, Knots]:
        return {name: link.knots for name, link in self._links(NormalScores) if link.knots}

    @cached_property
    def log_floors(self) -> dict[str, float]:
        return {name: link.floor for name, link in self._links(Logarithm)}

    @cached_property
    def bent(self) -> frozenset[str]:
        """The numbers that are not in their own units."""
        return self.parts_of_whole.union(self.knots, self.log_floors)

    @cached_property
    def terms(self) -> dict[str, tuple[str, ...]]:
        return {name: link.terms for name, link in self._links(AddedTerms)}

    @property
    def lacks_knots(self) -> bool:
        return any(link.knots is None for _, link in self._links(NormalScores))

    def with_knots(self, knots: Mapping[str, Knots]) -> Plan:
        """Fix the normal scores. A column that has no knots here is left as it is."""

        def fitted(name: str, link: Transform) -> Transform:
            return NormalScores(knots.get(name)) if isinstance(link, NormalScores) else link

        chains = {name: tuple(fitted(name, link) for link in chain) for name, chain in self.chains.items()}
        return replace(self, chains=chains)

    def with_missing_codes(self, codes: Mapping[str, Iterable[str]], words: Iterable[str] = ()) -> Plan:
        chains = {
            name: with_link(self.chains.get(name, ()), MissingCodes(frozenset(more)))
            for name, more in codes.items()
        }
        words = tuple(dict.fromkeys([*self.missing_words, *words]))
        return replace(self, chains={**self.chains, **chains}, missing_words=words)

    def for_columns(self, names: Collection[str], covariates: Collection[str]) -> Plan:
        """Keep only these columns of a scan. One that is no longer a covariate loses a covariate's terms."""

        def stays(name: str, link: Transform) -> bool:
            return not isinstance(link, AddedTerms) or name in covariates or self.transform == "curves"

        chains = {
            name: tuple(link for link in chain if stays(name, link))
            for name, chain in self.chains.items()
            if name in names
        }
        return replace(
            self, covariates=frozenset(covariates), named=self.named.intersection(names), chains=chains
        )

    def merge(self, later: Plan) -> Plan:
        """Make the plan of two slices' rows together. It knows the codes and the named columns of both."""
        spelled = {} if self.long else first_spellings([list(self.chains), list(later.chains)])
        chains = {spelled.get(name, name): chain for name, chain in later.chains.items()}
        steps = [plan.step for plan in (self, later) if plan.step]
        merged = replace(
            later,
            step=max(steps, key=lambda step: len(step.closed), default=None),
            segment_in_key=self.segment_in_key and later.segment_in_key,
            named=self.named | later.named,
            chains={**self.chains, **chains},
            decisions=followed_by(self.decisions, later.decisions),
        )
        return merged.with_missing_codes(self.codes, self.missing_words)

    def _links(self, kind: type[Link]) -> Iterator[tuple[str, Link]]:
        return (
            (name, link) for name, chain in self.chains.items() for link in chain if isinstance(link, kind)
        )


def unlike_flags(plans: Sequence[Plan]) -> str | None:
    """Say why the sums of these plans can be neither added nor compared, as far as is known before a scan."""
    shapes = [_shape(plan) for plan in plans]
    if (
        flag := next((flag for flag in shapes[0] if len({shape[flag] for shape in shapes}) > 1), None)
    ) is None:
        return None
    is_planned = flag == "plan" or any(
        plan.has_decided("role", flag) or (flag == "lags" and plan.has_decided(flag)) for plan in plans
    )
    return DIFFERENT_PLANS if is_planned else f"different --{flag} settings"


def unlike_plans(plans: Sequence[Plan]) -> str | None:
    """Say the same of plans whose tables have been opened."""
    if unlike := unlike_flags(plans):
        return unlike
    if len({plan.covariates for plan in plans if plan.parts_of_whole or plan.transform == "clr"}) > 1:
        return "--transform clr and different --adjust"
    if len({plan.is_centred for plan in plans if plan.step}) > 1:
        return "times that the segments share in some only; name the --by column in --entity too"
    return None


def _shape(plan: Plan) -> dict[str, object]:
    """What must agree, by flag. A plain table's sums count the missing cells, so they serve `level` too."""
    leaves_own_sums = ("drop", "level") if plan.is_series else ("drop",)
    return {
        "transform": plan.transform,
        "long": bool(plan.long),
        "time": bool(plan.time),
        "entity": bool(plan.entity),
        "missing": plan.missing if plan.missing in leaves_own_sums else "pairwise",
        "lags": plan.lags,
        "every": None if plan.has_decided("every") else plan.every,
        "by": plan.segment and plan.segment.lower(),
        "weights": bool(plan.weights),
        "plan": (plan.zone, plan.period, _planned_cells(plan)),
    }


def _planned_cells(plan: Plan) -> frozenset[tuple[str | None, str]]:
    shaping = (
        made for made in plan.decisions if made.decision in ("one_hot", "kind") or made.value == "log_ratio"
    )
    return frozenset(((made.name or "").lower(), made.value) for made in shaping)


def columns_in_other_units(
    first: Plan, second: Plan, names: Iterable[str], by_knots: bool = True
) -> list[str]:
    """Pick the numbers that the plans transform differently. Logs agree, whatever their floors."""

    def units(plan: Plan) -> dict[str, object]:
        scores = {name: knots.values.tobytes() * by_knots for name, knots in plan.knots.items()}
        return {name.lower(): unit for name, unit in (dict.fromkeys(plan.log_floors, "log") | scores).items()}

    earlier, later = units(first), units(second)
    return [name for name in names if earlier.get(name.lower()) != later.get(name.lower())]
