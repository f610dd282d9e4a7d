"""The steps of a series, each a dense row of cells, and how decoded rows become them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.plan.terms import split_term, term_values
from elemspark.plan.transforms import code_numbers
from elemspark.summaries.margins import Indicator
from elemspark.summaries.temporal.frequency import REACH
from elemspark.table.batch import Batch, Labels
from elemspark.table.batching import batch_rows
from elemspark.table.cells import transformed
from elemspark.util.arrays import Bools, Floats, Ints, spans, starts
from elemspark.util.errors import InputError
from elemspark.util.names import meaning

Cell = tuple[str, str | None]  # a numeric column with None, or a column and a level; None for all its others


@dataclass(frozen=True)
class Cells:
    """A step's cells: its numbers, and then an indicator for each group of each category's levels.

    `groups` gives each known level its group. Any other level is in the last of the column's `widths`.
    Among the `numeric` may be terms of the others, such as a covariate's curves.
    The levels in `joins` count as others, or as missing.
    """

    numeric: tuple[str, ...]
    groups: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    widths: Mapping[str, int] = field(default_factory=dict)
    joins: Mapping[Indicator, Indicator] = field(default_factory=dict)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return (*self.numeric, *self.groups)

    @cached_property
    def starts(self) -> Ints:
        return starts(np.array([1] * len(self.numeric) + [self.widths[name] for name in self.groups], int))

    @cached_property
    def named(self) -> list[Cell]:
        """Where each known level has a group of its own."""
        named: list[Cell] = [(name, None) for name in self.numeric]
        for name, groups in self.groups.items():
            named += [(name, level) for level in [*groups, None][: self.widths[name]]]
        return named

    @cached_property
    def terms(self) -> list[tuple[int, int, str]]:
        """Each term's position, that of its number, and its name."""
        where = {name: at for at, name in enumerate(self.numeric)}
        parts = enumerate(map(split_term, self.numeric))
        return [(at, where[name], term) for at, (name, term) in parts if term]

    @cached_property
    def sources(self) -> Ints:
        """For each variable, a cell that is NaN where it is missing. That of a term is its number's."""
        sources = self.starts[:-1].copy()
        for at, number, _ in self.terms:
            sources[at] = number
        return sources

    def __len__(self) -> int:
        return int(self.starts[-1])

    def of(self, batch: Batch) -> Floats:
        """(cells, rows) A missing category has NaN in all its cells."""
        numbers = batch.dense().T
        if batch.numeric != self.numeric:
            where = {name: at for at, name in enumerate(batch.numeric)}
            numbers = numbers[[where[split_term(name)[0]] for name in self.numeric]]
        labels = dict(zip(batch.categorical, batch.labels, strict=True))
        indicators = [self._indicators(name, labels[name]) for name in self.groups]
        return np.vstack([numbers, *indicators]) if indicators else numbers

    def _indicators(self, name: str, labels: Labels) -> Floats:
        groups, width = self.groups[name], self.widths[name]
        alike = {meaning(level): group for level, group in groups.items()}
        levels = (self.joins.get((name, level), (name, level))[1] for level in [*labels.levels, None])
        own = [
            width if x is None else groups[x] if x in groups else alike.get(meaning(x), width - 1)
            for x in levels
        ]
        return np.column_stack([np.eye(width), np.full(width, np.nan)])[:, own].take(labels.codes, 1)


@dataclass(frozen=True)
class Steps:
    """n steps, in order.

    values   (cells, n)  NaN where missing
    counts   (cells, n)  the rows behind each value, where rows are pooled
    kept     columns of the input, as each step's first row has them
    """

    entities: Ints
    times: Floats
    values: Floats
    counts: Floats | None = None
    kept: Sequence[pa.Array] = ()

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Ints | slice) -> Steps:
        return Steps(
            self.entities[rows],
            self.times[rows],
            columns_of(self.values, rows),
            None if self.counts is None else columns_of(self.counts, rows),
            [array[rows] if isinstance(rows, slice) else array.take(rows) for array in self.kept],
        )

    @classmethod
    def joined(cls, parts: Sequence[Steps]) -> Steps:
        counts = [part.counts for part in parts if part.counts is not None]
        return cls(
            np.concatenate([part.entities for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.values for part in parts], axis=1),
            np.concatenate(counts, axis=1) if counts else None,
            [pa.concat_arrays(arrays) for arrays in zip(*(part.kept for part in parts), strict=True)],
        )

    @property
    def begins(self) -> Bools:
        """Whether each has other keys than the one before."""
        return changes(self.entities, self.times)

    def depths(self, step: Step) -> Ints:
        """How many steps in a row come before each."""
        ticks, at = step.ticks(self.times), np.arange(len(self))
        follows = ~changes(self.entities) & (np.diff(ticks, prepend=-np.inf) < REACH)
        return np.asarray(at - np.maximum.accumulate(np.where(follows, 0, at)))


@dataclass(frozen=True)
class Stepping:
    """Makes steps of decoded rows, and carries out the rest of the `plan`'s chains on those."""

    cells: Cells
    plan: Plan

    @property
    def step(self) -> Step | None:
        """None without --time."""
        return self.plan.step

    @property
    def averaged(self) -> bool:
        return self.plan.every is not None

    @property
    def long(self) -> bool:
        return bool(self.plan.long)

    def steps(self, batch: Batch, kept: Sequence[pa.Array] = ()) -> Steps:
        """Of rows that all have keys. The first and the last step may have more rows in other batches."""
        assert batch.entities is not None and batch.times is not None
        if self.long:
            return self._of_lines(Steps(batch.entities, batch.times, batch.dense().T, None, kept), batch)
        values = self.cells.of(batch)
        counts = (~np.isnan(values)).astype(np.float32) if self.averaged else None
        return self.pooled(Steps(batch.entities, batch.times, values, counts, kept))

    def pooled(self, steps: Steps) -> Steps:
        """With neighbours that have the same keys as one."""
        if (begins := steps.begins).all():
            return steps
        if steps.counts is None:
            raise repeated(steps.times[begins.argmin()], bool(self.step and self.step.dated))
        first = np.flatnonzero(begins)
        values, counts = np.where(steps.counts > 0, steps.values, 0), steps.counts.astype(np.float64)
        sums, counts = (np.add.reduceat(own, first, axis=1) for own in (values * counts, counts))
        return self._means(steps[first], sums, counts)

    def finished(self, steps: Steps) -> Floats:
        """(cells, n) The values of whole steps, transformed. One that --missing drops is all NaN."""
        values, k = steps.values, len(self.cells.numeric)
        if self.plan.missing != "pairwise" and (missing_mask := np.isnan(values[self.cells.sources])).any():
            Batch(len(steps), self.cells.variables, [np.where(missing_mask, np.nan, 0).T]).under_policy(
                self.plan.missing
            )
            values = np.where(missing_mask.any(axis=0), np.nan, values)
        if not (self.plan.knots or self.plan.parts_of_whole):
            return values
        numbers = Batch(len(steps), self.cells.numeric, list(values[:k]))
        numbers = transformed(numbers, self.plan)
        values = np.vstack([numbers.parts[0].T, values[k:]])
        for at, number, term in self.cells.terms:
            [values[at]] = term_values(values[number], [term])
        return values

    def _of_lines(self, lines: Steps, batch: Batch) -> Steps:
        [names], [values], p = batch.labels, lines.values, len(self.cells)
        if (names.codes == len(names.levels)).any():
            raise InputError("A line of the --long table has no VARIABLE. Filter such lines with --where.")
        where = {name: at for at, name in enumerate(self.cells.numeric)}
        variables = np.array([where.get(name, -1) for name in names.levels])[names.codes]
        seen = (variables >= 0) & ~np.isnan(values)
        for own in set(self.plan.codes.values()):
            applies = np.array([self.plan.codes.get(name) == own for name in names.levels])[names.codes]
            seen &= ~(applies & np.isin(values, code_numbers(own)))
        first = np.flatnonzero(begins := lines.begins)
        places = (variables * len(first) + np.cumsum(begins) - 1)[seen]
        sums, counts = (np.bincount(places, own, p * len(first)) for own in (values[seen], None))
        return self._means(lines[first], sums.reshape(p, -1), counts.reshape(p, -1))

    def _means(self, steps: Steps, sums: Floats | Ints, counts: Floats | Ints) -> Steps:
        if not self.averaged and (counts > 1).any():
            variable, at = np.argwhere(counts > 1)[0]
            raise repeated(steps.times[at], bool(self.step and self.step.dated), self.cells.numeric[variable])
        means = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
        return replace(steps, values=means, counts=counts.astype(np.float32))


def keyed_parts(batch: Batch, stepping: Stepping) -> Iterator[Batch]:
    """The rows that have keys, in parts whose steps are no larger than a batch should be."""
    assert batch.times is not None
    if (unkeyed := np.isnan(batch.times)).any():
        batch = batch.take(np.flatnonzero(~unkeyed))
    return map(batch.take, parts_of(batch, stepping, batch_rows(len(stepping.cells))))


def parts_of(batch: Batch, stepping: Stepping, n_steps: int) -> Iterator[slice]:
    assert batch.entities is not None and batch.times is not None
    if not stepping.long:
        return spans(batch.n_rows, n_steps)
    first = np.flatnonzero(changes(batch.entities, batch.times))[::n_steps].tolist()
    return map(slice, first, [*first[1:], batch.n_rows])


def repeated(time: float, dated: bool, variable: str | None = None) -> InputError:
    when = f"{datetime(1970, 1, 1) + timedelta(microseconds=time)} UTC" if dated else f"{time:.15g}"
    when += f", for {variable!r}" if variable is not None else ""
    return InputError(
        f"One series has more than one row at the same time ({when}). If the rows belong to several hosts or "
        "customers, name that column in --entity. To average them, give --every a step, such as 5min."
    )


def changes(*keys: Ints | Floats) -> Bools:
    """Whether each row differs from the one before in any key."""
    differs = np.ones(len(keys[0]), bool)
    differs[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return differs


def columns_of(matrix: Floats, picked: Ints | slice) -> Floats:
    """Of columns that rise. Where they have no gap, that is a view."""
    if not isinstance(picked, slice) and len(picked) and (np.diff(picked) == 1).all():
        picked = slice(int(picked[0]), int(picked[-1]) + 1)
    # `take` is the faster for many columns, but first copies the whole of a view.
    if isinstance(picked, slice) or 8 * len(picked) < matrix.shape[1]:
        return matrix[:, picked]
    return matrix.take(picked, 1)
