"""All that a scan keeps of a table. It merges, and is saved unfinished."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.plan.plan import Plan
from elemspark.plan.terms import MISSING_LEVEL, term_column
from elemspark.summaries.aggregation import either
from elemspark.summaries.folds import Folds, merged_folds
from elemspark.summaries.joined_samples import in_columns_of
from elemspark.summaries.margins import Margins, side_by_side
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.sample import Sample
from elemspark.summaries.segmented import Segments
from elemspark.summaries.spelling import margins_like, spelled_like
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.summaries.temporal.centring import Means
from elemspark.summaries.temporal.last_steps import LastSteps
from elemspark.summaries.temporal.stacked import Cell, cells_in, in_cells, joint_cells, stacked_name
from elemspark.summaries.terms import without_terms
from elemspark.util.arrays import Floats
from elemspark.util.names import first_spellings
from elemspark.util.notices import Notice


@dataclass(frozen=True, eq=False)
class Summary:
    """A plain table is the case of no lags and no entity, in which the rows are summed as they come.

    segments      the sums of each segment, or of the whole. The tile solver's scan keeps none
    sample        some of the rows that were summed
    counted       the columns' margins, where the sums cannot tell them: in a series, and in tiles
    removed       a baseline that was taken off the numbers before they were summed
    entity_means  of each entity's cells, and of the smooth terms of its times. Only a fit's scan has them
    last_steps    of a lone series
    folds         of each segment, which stand in for a sample in saved statistics
    centring      the decisions that took each slice's own means out, in the merge
    left_out      why each column that was not read was left out
    identifiers   the columns that were read, and then found to be identifiers
    orders        the levels of each ordered category, from the lowest
    rounding      the largest relative error of products that were made in float32, or else 0
    """

    plan: Plan
    segments: Segments = field(default_factory=lambda: Segments(None, {}))
    sample: Sample | None = None
    counted: Margins | None = None
    removed: Baseline | None = None
    entity_means: Means | None = None
    last_steps: LastSteps | None = None
    folds: Mapping[str, Folds] = field(default_factory=dict)
    centring: tuple[Decision, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    identifiers: frozenset[str] = frozenset()
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    rounding: float = 0

    @cached_property
    def sums(self) -> Sums:
        return self.segments.total()

    @property
    def statistics(self) -> Statistics:
        return self.sums.statistics

    @cached_property
    def margins_with_terms(self) -> Margins:
        if self.counted:
            return self.counted
        if self.segments.column is None:
            return self.segments.margins
        return side_by_side([self.segments.margins, self.segments.own_margins])

    @cached_property
    def margins(self) -> Margins:
        """Of the table's own columns, as they came."""
        return without_terms(self.margins_with_terms)

    @property
    def has_terms(self) -> bool:
        return self.margins is not self.margins_with_terms

    @cached_property
    def cells(self) -> list[Cell]:
        """Of each step of a series."""
        return list(cells_in(self.segments.margins.numeric))

    def covariance_of(self, cells: Sequence[Cell]) -> Floats:
        """(cells, cells) Of cells that are missing together: numbers, or in a series also levels."""
        margins = self.statistics.margins
        names = (stacked_name(cell, 0) if self.plan.is_series else cell[0] for cell in cells)
        columns = [margins.numeric_position[name] for name in names]
        mass = margins.mass[columns[0]] or 1
        offset = margins.powers[0, columns] / mass
        return np.asarray(
            self.statistics.products[np.ix_(columns, columns)] / mass - np.outer(offset, offset)
        )

    def with_notices(self, notices: Iterable[Notice]) -> Summary:
        return replace(self, notices=(*self.notices, *notices))

    def changed(self, change: Callable[[Sums], Sums]) -> Summary:
        """Make one change to the sums of each segment."""
        return replace(self, segments=self.segments.changed(change))

    def select(self, names: Collection[str]) -> Summary:
        """Keep these columns, the terms that the plan gives them, and the segments."""
        margins, plan = self.margins_with_terms, self.plan
        terms = (
            term_column(name, term) for name in names for term in (*plan.terms.get(name, ()), MISSING_LEVEL)
        )
        kept = {*names, *terms, *filter(None, [plan.segment])}
        if kept.issuperset(margins.numeric + margins.categorical):
            return self
        if self.counted:  # the estimators pass over the cells that no column stands for
            return replace(self, counted=margins.select(kept))
        return self.changed(lambda sums: sums.changed(lambda statistics: statistics.select(kept)))

    def like(self, known: Summary) -> Summary:
        """Spell the columns as `known` does, and add those of its columns or cells that are 0 here.

        In the long form names are data, and stay as they are. Without a time an absent variable is 0.
        """
        plan = self.plan
        if plan.is_series and not (self.segments.parts and known.segments.parts):  # a few steps with no past
            matched = self
        elif plan.is_series:
            matched = self._in_cells_of(known)
        elif plan.long:
            numeric = known.segments.margins.numeric
            matched = self.changed(lambda sums: sums.changed(lambda table: table.with_zero_columns(numeric)))
        else:
            matched = self.changed(
                lambda sums: sums.changed(partial(spelled_like, known=known.segments.margins))
            )
        if self.folds and not plan.long:
            names = [one.margins.numeric + one.margins.categorical for one in (known, self)]
            if spelled := first_spellings(names):
                folds = {level: own.respelled(spelled) for level, own in self.folds.items()}
                matched = replace(matched, folds=folds)
        if not self.sample:
            return matched
        absent_is_zero = bool(plan.long) and not plan.is_series
        return replace(
            matched,
            sample=in_columns_of(self.sample, without_terms(matched.segments.margins), absent_is_zero),
        )

    def merge(self, later: Summary) -> Summary:
        """Summarise the rows of both, whose plans must be alike. Samples are joined apart."""
        later = replace(later, sample=None).like(self)
        earlier = replace(self, sample=None).like(later)
        return Summary(
            earlier.plan.merge(later.plan),
            earlier.segments.merge(later.segments),
            counted=either(earlier.counted, later.counted, Margins.merge),
            folds=merged_folds(earlier.folds, later.folds),
            left_out={**earlier.left_out, **later.left_out},
            identifiers=earlier.identifiers | later.identifiers,
            orders={**earlier.orders, **later.orders},
            notices=earlier.notices + later.notices,
        )

    def _in_cells_of(self, known: Summary) -> Summary:
        assert self.counted and known.counted
        counted = self.counted if self.plan.long else margins_like(self.counted, known.counted)
        names = [margins.numeric + margins.categorical for margins in (self.counted, counted)]
        spelled = dict(zip(*names, strict=True))
        respelled = [(spelled.get(name, name), level) for name, level in self.cells]
        change = partial(
            in_cells,
            sums_cells=respelled,
            cells=joint_cells(known.cells, respelled),
            segment=self.plan.segment,
        )
        return replace(self.changed(change), counted=counted)
