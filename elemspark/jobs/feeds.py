"""How an opened table's rows reach a statistic. A plain table's go there as they come."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from elemspark.engines.base import Rows
from elemspark.jobs.opening import no_rows
from elemspark.jobs.screening import Screen
from elemspark.plan.knots import Knots
from elemspark.plan.plan import Plan
from elemspark.summaries.aggregation import Result, Statistic
from elemspark.summaries.moments import Moments
from elemspark.summaries.periods import RowsByPeriod
from elemspark.summaries.quantiles import Quantiles
from elemspark.summaries.sample import Sampled, Sampling, bands_for, sample_size
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Summing
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.summaries.terms import TermMoments
from elemspark.table.decode import Decoder

_FOR_PERIODS = 8  # times the rows of one sample, that those of all periods may have
_BINS_FOR_CURVES = 2**12  # the curves make up for a coarser map, which is made faster


@dataclass(frozen=True)
class SampleShape:
    """A sample's columns of each kind, and the rows that it is drawn from: at least, and likely."""

    n_numeric: int
    n_tagged: int
    least_rows: float
    likely_rows: float

    def sampling(
        self, statistic: Statistic[Sampled, Sampled], asked: int, n_periods: int = 1
    ) -> Sampling[Sampled]:
        """Many periods have a smaller sample each."""
        widths = self.n_numeric, self.n_tagged
        size = min(asked, max(sample_size(_FOR_PERIODS * asked, *widths) // n_periods, 1))
        return Sampling(
            statistic,
            size,
            self.least_rows * (n_periods == 1),
            bands_for(min(size, self.likely_rows), *widths),
        )


@dataclass(frozen=True)
class Feed(ABC):
    """`known` is the table's summary before it has sums: its plan, its other columns and its notices."""

    known: Summary
    rows: Rows
    decoder: Decoder

    @property
    def quantiles(self) -> Quantiles:
        return Quantiles(_BINS_FOR_CURVES) if self.known.plan.transform == "curves" else Quantiles()

    @property
    @abstractmethod
    def sample_shape(self) -> SampleShape: ...

    @abstractmethod
    def knots(self) -> dict[str, Knots]:
        """Fit the normal scores, in a pass of their own."""

    @abstractmethod
    def with_plan(self, plan: Plan) -> Feed: ...

    def for_a_model(self) -> Feed:
        """Also note what only scoring needs."""
        return self

    def ready(self) -> Feed:
        """Make any pass that must come between the plan's last decision and the sums."""
        return self

    @abstractmethod
    def summing(self, level_budget: float) -> Summing: ...

    @abstractmethod
    def aggregate(
        self, statistic: Statistic[Any, Result], placed: bool, removed: Baseline | None
    ) -> tuple[Result, Summary]:
        """Take the statistic, of numbers less any `removed` baseline; and say what is `known` after it."""

    @abstractmethod
    def by_period(
        self, statistic: Statistic[Any, Result], placed: bool
    ) -> dict[int, tuple[Result | None, Summary]]:
        """The same for each period of the decoder's `dating` that has rows. Too few steps give no result."""


@dataclass(frozen=True)
class RowFeed(Feed):
    screen: Screen
    has_condition: bool
    single: bool = False  # whether the products are made in float32

    @property
    def sample_shape(self) -> SampleShape:
        layout = self.decoder.layout
        least_rows = 0 if self.known.plan.missing == "drop" else self.rows.least_rows
        return SampleShape(
            len(layout.numeric),
            len(layout.categorical + layout.identifiers),
            least_rows,
            self.rows.likely_rows,
        )

    def knots(self) -> dict[str, Knots]:
        knots = self.rows.aggregate(self.quantiles, self.decoder).get((), {})
        may_be_sparse = any(column.may_be_sparse or column.row_key for column in self.decoder.layout.columns)
        if may_be_sparse and self.known.plan.transform == "rank":
            return {name: fitted.keeping_zeros() for name, fitted in knots.items()}
        return knots

    def with_plan(self, plan: Plan) -> RowFeed:
        return replace(self, known=replace(self.known, plan=plan), decoder=replace(self.decoder, plan=plan))

    def summing(self, level_budget: float) -> Summing:
        terms = self.known.plan.terms
        return Summing(
            TermMoments(level_budget, terms) if terms else Moments(level_budget, single=self.single)
        )

    def aggregate(
        self, statistic: Statistic[Any, Result], placed: bool, removed: Baseline | None
    ) -> tuple[Result, Summary]:
        result = self.screen.aggregate(self.rows, statistic, replace(self.decoder, placed=placed))
        if result is None:
            raise no_rows(self.known.plan, self.has_condition)
        return result, replace(self.known, identifiers=frozenset(self.screen.identifiers))

    def by_period(
        self, statistic: Statistic[Any, Result], placed: bool
    ) -> dict[int, tuple[Result | None, Summary]]:
        assert self.decoder.dating
        results, known = self.aggregate(
            RowsByPeriod(statistic, len(self.decoder.dating.bounds)), placed, None
        )
        return {period: (result, known) for period, result in results.items()}
