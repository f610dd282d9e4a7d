"""The rows that a plan is made from, as the decisions so far have left them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from elemspark.plan.applying import with_decisions
from elemspark.plan.decision import ROW_ORDER, Decision
from elemspark.plan.plan import Plan
from elemspark.plan.step import SECOND
from elemspark.profiling.columnwise import normal_scores, shape_of, spaced, standardised
from elemspark.profiling.thresholds import EXCESS_KURTOSIS, MOST_PROBES, SKEWNESS
from elemspark.summaries.identifiers import are_addresses, is_identifier
from elemspark.table.batch import Batch, Labels
from elemspark.table.cells import respelled, to_log_ratios, without_codes
from elemspark.table.text import PLAIN_NUMBER, could_be_numbers, parse_numbers
from elemspark.table.time_index import TimeIndex, at_a_fine_count, epoch_unit
from elemspark.table.time_parts import compact_times
from elemspark.table.time_text import period_start, without_zones
from elemspark.table.types import from_seconds, is_span, is_text, plain
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.errors import InputError, UnknownZone
from elemspark.util.names import names_within

_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|([A-Za-z]{3,9},? )?[A-Za-z]{3,9}\.? \d\d?,? \d\d)"
)
_LEAST_COMPACT = 10**5
_FIRST_ROWS = 64  # which show that most columns are not of whole numbers


@dataclass(frozen=True)
class ScanFindings:
    """What a scan saw of all the rows, which a sample may lack.

    extremes   the least and the greatest value of each column with wild cells
    skewed     the columns whose tails are far heavier than the sample's
    levels     the rows of each level of each category

    With `has_stale_knots`, some column's normal scores were far from normal.
    """

    extremes: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    skewed: frozenset[str] = frozenset()
    levels: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    has_stale_knots: bool = False


@dataclass(frozen=True)
class Times:
    """A column as times, with NaN where it has none. They are microseconds since 1970 if `dated`."""

    values: Floats
    dated: bool


@dataclass(frozen=True, eq=False)
class Preview:
    """`rows` are some or all of about `table_rows`, in the table's order and with their cells as they came.

    Beside the network's columns they have `spare` ones, which may serve as keys. `types` has the type of
    each that is a whole column of the table.
    """

    rows: Batch
    is_whole: bool
    table_rows: float
    plan: Plan
    spare: frozenset[str]
    types: Mapping[str, pa.DataType]
    max_levels: int
    findings: ScanFindings = ScanFindings()
    is_slice: bool = False  # of a table that will grow

    def __len__(self) -> int:
        return self.rows.n_rows

    def under(self, decisions: Sequence[Decision]) -> Preview:
        return replace(self, plan=with_decisions(self.plan, decisions)) if decisions else self

    @property
    def places(self) -> Ints:
        assert self.rows.places is not None
        return self.rows.places

    @property
    def time_parts(self) -> list[str]:
        return names_within(self.plan.time, self.types)

    @cached_property
    def _cleaned(self) -> Batch:
        return without_codes(respelled(self.rows, self.plan.spellings), self.plan.codes)

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """Every numeric column, spare or not, less its missing codes."""
        return dict(zip(self.rows.numeric, self._cleaned.parts[0].T, strict=True))

    @cached_property
    def labels(self) -> dict[str, Labels]:
        return dict(zip(self.rows.categorical, self._cleaned.labels, strict=True))

    @cached_property
    def numeric(self) -> list[str]:
        """The network's columns that are still numbers."""
        plan = self.plan
        others = {*self.spare, *plan.categories, *plan.one_hot, *self.time_parts, plan.entity, plan.cluster}
        return [name for name in self.rows.numeric if name not in others]

    @cached_property
    def categorical(self) -> list[str]:
        """The network's columns of text, but for those that seem to be identifiers."""
        others = {*self.spare, *self.time_parts, self.plan.entity, self.plan.cluster}
        return [name for name in self.labels if name not in others and not self._is_identifier(name)]

    def is_free(self, name: str) -> bool:
        """Whether it is a whole column that no flag has given a kind or a role."""
        return name in self.types and name not in self.plan.named and name not in self.plan.accounted

    def matrix(self, names: Sequence[str]) -> Floats:
        """(names, rows) Numeric columns, with NaN for a missing cell."""
        return np.array([self.numbers[name] for name in names]).reshape(len(names), len(self))

    def modelled(self, names: Sequence[str]) -> Floats:
        """`matrix`, with the parts of a whole as their log-ratios."""
        values = self._log_ratios
        return np.array([values.get(name, self.numbers[name]) for name in names]).reshape(
            len(names), len(self)
        )

    @cached_property
    def whole_numbered(self) -> list[str]:
        """The numeric columns, spare or not, that have no fraction."""
        cells = self._cleaned.parts[0]
        likely = np.flatnonzero(_are_whole(cells[:_FIRST_ROWS].T))
        return [self.rows.numeric[i] for i in likely if _are_whole(cells[:, i])]

    @property
    def with_infinities(self) -> list[str]:
        """The network's columns that have infinite cells."""
        found = np.flatnonzero(np.isinf(self._cleaned.parts[0]).any(axis=0))
        return [self.rows.numeric[i] for i in found if self.rows.numeric[i] not in self.spare]

    def groups(self, name: str) -> Ints:
        """(rows,) Number a column's values, in their order if they are numbers. A missing cell has -1."""
        if (values := self._as_numbers(name)) is None:
            labels = self.labels[name]
            return np.where(labels.codes < len(labels.levels), labels.codes, -1)
        seen, codes = ~np.isnan(values), np.full(len(self), -1)
        codes[seen] = np.unique(values[seen], return_inverse=True)[1]
        return codes

    def holds_numbers(self, name: str) -> bool:
        return self._as_numbers(name) is not None

    def times(self, name: str) -> Times | None:
        """Of one column or several. None where that is no time, or its day and month could be swapped."""
        if name == ROW_ORDER:
            return Times(self.places.astype(float), False)
        if name not in self.types:
            return (
                self._joined_times(name) if self.types.keys() >= {*names_within(name, self.types)} else None
            )
        if (values := self._as_numbers(name)) is None:
            return self._parsed_dates(name)
        kind = plain(self.types[name])
        if pa.types.is_temporal(kind) and not is_span(kind):
            return Times(np.round(values * SECOND), True)
        first = np.fmin.reduce(values, keepdims=True, initial=np.nan)
        is_compact = not is_span(kind) and first[0] > _LEAST_COMPACT and np.isfinite(compact_times(first)[0])
        if is_compact and np.array_equal(np.isnan(times := compact_times(values)), np.isnan(values)):
            return Times(times, True)
        unit = SECOND if is_span(kind) else epoch_unit(float(first[0]))
        return Times(values * (unit or 1), unit is not None)

    @cached_property
    def probes(self) -> tuple[list[str], Floats]:
        """Some variables, and their cells (variables, rows) with the mean 0, the variance 1 and no gap.

        A number with a long tail is given as normal scores, and a category by its commonest level.
        """
        accounted = self.plan.accounted
        names = spaced(
            [name for name in self.numeric + self.categorical if name not in accounted], MOST_PROBES
        )
        numeric = [name for name in names if name in self.numbers]
        cells = self.modelled(numeric)
        skewness, kurtosis = shape_of(cells)
        for i in np.flatnonzero((np.abs(skewness) > SKEWNESS) | (kurtosis > EXCESS_KURTOSIS)):
            cells[i] = normal_scores(cells[i])
        flags = [_commonest_level(self.labels[name]) for name in names[len(numeric) :]]
        cells = standardised(np.vstack([cells, *flags]))
        varies = cells.any(axis=1)
        return [name for name, kept in zip(names, np.ravel(varies), strict=True) if kept], cells[varies]

    @cached_property
    def _log_ratios(self) -> dict[str, Floats]:
        if not (parts := [name for name in self.numeric if name in self.plan.parts_of_whole]):
            return {}
        alone = Batch(len(self), tuple(parts), [np.abs(self.matrix(parts)).T])
        return dict(zip(parts, to_log_ratios(alone, parts).parts[0].T, strict=True))

    def _is_identifier(self, name: str) -> bool:
        labels = self.labels[name]
        counts = np.bincount(labels.codes, minlength=len(labels.levels))[: len(labels.levels)]
        return name not in self.plan.named and (
            is_identifier(name, counts, self.max_levels) or are_addresses(labels.levels)
        )

    def _as_numbers(self, name: str) -> Floats | None:
        """A reader of text leaves the numbers in a spare column as they are written."""
        if name in self.numbers:
            return self.numbers[name]
        labels = self.labels[name]
        if name not in self.spare:
            return None
        if not could_be_numbers(levels := pa.array(labels.levels, pa.string()), PLAIN_NUMBER):
            return None
        return np.asarray(np.append(np.asarray(parse_numbers(levels, name), float), np.nan)[labels.codes])

    def _parsed_dates(self, name: str) -> Times | None:
        labels = self.labels[name]
        if not (labels.levels and (_DATE.match(labels.levels[0]) or period_start(labels.levels[0].strip()))):
            return None
        times = _as_times(TimeIndex(name), pa.record_batch([pa.array(labels.levels)], [name]))
        return None if times is None else Times(np.append(times, np.nan)[labels.codes], True)

    def _joined_times(self, name: str) -> Times | None:
        time_index, arrays = TimeIndex(name).within(self.types), []
        for part in time_index.parts:
            if (values := self._as_numbers(part)) is None:
                arrays.append(self.labels[part].to_arrow())
            elif pa.types.is_temporal(plain(self.types[part])):
                arrays.append(from_seconds(pa.array(values, from_pandas=True), pa.duration("us")))
            else:
                arrays.append(pa.array(values))
        times = _as_times(time_index, pa.record_batch(arrays, list(time_index.parts)))
        return None if times is None else Times(times, True)


def _as_times(time_index: TimeIndex, rows: pa.RecordBatch) -> Floats | None:
    """A zone that is unknown is passed over here, so that the scan comes to refuse it by name."""
    readings = []
    for day_first in (None, True, False):
        try:
            readings.append(
                at_a_fine_count(lambda one: one.times_of(rows), replace(time_index, day_first=day_first))
            )
        except UnknownZone:
            bare = [without_zones(array) if is_text(array.type) else array for array in rows.columns]
            return (
                None
                if bare == rows.columns
                else _as_times(time_index, pa.record_batch(bare, rows.schema.names))
            )
        except InputError:
            continue
        if day_first is None:
            break
    return readings[0] if readings and np.array_equal(readings[0], readings[-1], equal_nan=True) else None


def _are_whole(values: Floats) -> Bools:
    return np.asarray(~(np.floor(values) < values).any(axis=-1))


def _commonest_level(labels: Labels) -> Floats:
    commonest = (
        np.bincount(labels.codes, minlength=len(labels.levels) + 1)[:-1].argmax() if labels.levels else 0
    )
    return np.where(labels.codes == len(labels.levels), np.nan, labels.codes == commonest)
