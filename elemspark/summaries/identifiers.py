"""Which columns name a person or a thing, and a scan that spends almost nothing on them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from elemspark.summaries.aggregation import Label, Result, State, Statistic
from elemspark.summaries.margins import MAX_DISTINCT
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Ints
from elemspark.util.names import IDENTIFIER_NAME

ROWS_TO_JUDGE = 20  # with fewer, all-different values say little about what a column is
MOST_LEVELS = 1000  # that --max-levels admits

_FEW_ROWS = 10  # a level with fewer is rare
_LEAST_MODELLED = 0.05  # the share of the rows that the levels outside the pool must hold
_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+\.[^\W\d]{2,}")
_JUDGED_LEVELS = 100
_COUNTS = (-4,)  # the label of the counts


def is_identifier(name: str, counts: Ints, max_levels: int, n_uncounted: int = 0) -> bool:
    """From the rows of each level. It must hold whatever the levels of `n_uncounted` more rows are."""
    n_levels, n_rows = len(counts), int(counts.sum()) + n_uncounted
    if n_levels >= ROWS_TO_JUDGE and n_levels > n_rows / 2:
        return True
    if n_levels <= max_levels:
        return False
    are_mostly_rare = np.count_nonzero(counts < _FEW_ROWS) - n_uncounted > n_levels / 2
    n_modelled = np.sort(counts)[1 - max_levels :].sum() + n_uncounted
    is_all_pool = n_levels > MOST_LEVELS and n_modelled < _LEAST_MODELLED * n_rows
    return bool(are_mostly_rare or is_all_pool or IDENTIFIER_NAME.fullmatch(name))


def are_addresses(levels: Collection[str]) -> bool:
    """Whether most levels are email addresses, which are personal however often each occurs."""
    some = list(islice(levels, _JUDGED_LEVELS))
    return 2 * sum("@" in level and bool(_ADDRESS.fullmatch(level.strip())) for level in some) > len(some)


@dataclass(frozen=True)
class Tally:
    """Each `level` and its `rows`, in the `n_rows` since a column was set aside. None past MAX_DISTINCT."""

    n_rows: int
    table: pa.Table | None

    @classmethod
    def from_labels(cls, labels: Labels, counts: Ints) -> Tally:
        if len(used := np.flatnonzero(counts)) > MAX_DISTINCT:
            return cls(len(labels.codes), None)
        levels = pa.array(labels.levels, pa.string()).take(used)
        return cls(len(labels.codes), pa.table({"level": levels, "rows": counts[used]}))

    def merge(self, other: Tally) -> Tally:
        if self.table is None or other.table is None:
            return Tally(self.n_rows + other.n_rows, None)
        both = pa.concat_tables([self.table, other.table]).group_by("level", use_threads=False)
        table = (
            both.aggregate([("rows", "sum")]).select(["level", "rows_sum"]).rename_columns(["level", "rows"])
        )
        return Tally(self.n_rows + other.n_rows, table if len(table) <= MAX_DISTINCT else None)


@dataclass(frozen=True)
class Screened(Generic[State]):
    """The state of `Screening`, over `n_rows`. A part of it has either the `inner` state or the rest."""

    inner: State | None
    n_rows: int = 0
    tallies: Mapping[str, Tally] = field(default_factory=dict)

    def verdicts(self, max_levels: int) -> dict[str, bool]:
        """Whether each column that was set aside is surely an identifier, unless it passed MAX_DISTINCT."""
        return {
            name: is_identifier(name, tally.table["rows"].to_numpy(), max_levels, self.n_rows - tally.n_rows)
            for name, tally in self.tallies.items()
            if tally.table is not None
        }


@dataclass(frozen=True)
class Screening(Statistic[Screened[State], Screened[Result]]):
    """A statistic `of` the rows, less any of the `candidates` that is an identifier by one batch alone.

    Such a column's levels are only counted, since their pairs would fill the memory.
    """

    of: Statistic[State, Result]
    candidates: frozenset[str]

    def add(self, state: Screened[State] | None, batch: Batch) -> Screened[State]:
        state = state or Screened(None)
        tallies = dict(state.tallies)
        for name, labels in zip(batch.categorical, batch.labels, strict=True):
            if name in tallies and tallies[name].table is None:
                continue
            if name in tallies or (len(labels.levels) > MOST_LEVELS and name in self.candidates):
                counts = np.bincount(labels.codes, minlength=len(labels.levels))[: len(labels.levels)]
                if name in tallies:
                    tallies[name] = tallies[name].merge(Tally.from_labels(labels, counts))
                elif np.count_nonzero(counts) > max(MOST_LEVELS, 2 * batch.n_rows / _FEW_ROWS):
                    tallies[name] = Tally.from_labels(labels, counts)
        inner = self.of.add(state.inner, replace(batch, uncounted=frozenset(tallies)) if tallies else batch)
        return Screened(inner, state.n_rows + batch.n_rows, tallies)

    def merge(self, first: Screened[State], second: Screened[State]) -> Screened[State]:
        tallies = {**first.tallies, **second.tallies}
        tallies |= {
            name: tally.merge(tallies[name])
            for name, tally in first.tallies.items()
            if name in second.tallies
        }
        inner = (
            None if first.inner is None or second.inner is None else self.of.merge(first.inner, second.inner)
        )
        return Screened(inner, first.n_rows + second.n_rows, tallies)

    def finish(self, state: Screened[State]) -> Screened[Result]:
        return Screened(
            None if state.inner is None else self.of.finish(state.inner), state.n_rows, state.tallies
        )

    def split(self, state: Screened[State]) -> Iterable[tuple[Label, Screened[Any]]]:
        assert state.inner is not None
        yield _COUNTS, Screened(None, state.n_rows, state.tallies)
        yield from ((label, Screened(part)) for label, part in self.of.split(state.inner))

    def join(self, parts: Mapping[Label, Screened[Result]]) -> Screened[Result]:
        inners = {label: part.inner for label, part in parts.items() if part.inner is not None}
        return replace(parts[_COUNTS], inner=self.of.join(inners))

    def n_parts(self, n_variables: int) -> int:
        return self.of.n_parts(n_variables)

    @property
    def least_tasks(self) -> int:
        return self.of.least_tasks
