"""The steps of a series, each a dense row of cells, and how decoded rows become them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.plan.transforms import code_numbers
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.frequency import REACH
from elemspark.table.batch import Batch
from elemspark.table.batching import batch_rows
from elemspark.table.cells import transformed
from elemspark.table.dating import Dating
from elemspark.util.arrays import Bools, Floats, Ints, spans
from elemspark.util.errors import InputError, RepeatedTimes


@dataclass(frozen=True)
class Steps:
    """n steps, in order.

    values   (lines, n)  the cells, NaN where missing; and then any weight, period and segment's position
    counts   (lines, n)  the weight of the rows behind each value, where rows are pooled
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

    def depths(self, step: Step, reach: float = REACH) -> Ints:
        """How many steps come before each, with fewer than `reach` steps' time from one to the next."""
        ticks, at = step.ticks(self.times), np.arange(len(self))
        intervals = np.diff(ticks, prepend=-np.inf)
        follows = ~changes(self.entities) & (intervals > 0) & (intervals < reach)
        return np.asarray(at - np.maximum.accumulate(np.where(follows, 0, at)))


@dataclass(frozen=True)
class Stepping:
    """Makes steps of decoded rows, and carries out the rest of the `plan`'s chains on those.

    Where the sums are kept by segment, `segments` numbers the levels of that column.
    With `keeps_rows`, rows that share their keys stay apart, as each needs a score of its own. Otherwise
    they are averaged, under --every or where the table `has_repeats`.
    """

    cells: Cells
    plan: Plan
    segments: tuple[str, ...] = ()
    keeps_rows: bool = False
    dating: Dating | None = None
    has_repeats: bool = False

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
        values, beside = self.cells.values_of(batch), self._beside_cells(batch)
        counts = None
        if self.averaged or self.has_repeats:
            counts = ~np.isnan(values) * (np.float32(1) if batch.weights is None else batch.weights)
            counts = np.vstack([counts, np.ones((len(beside), batch.n_rows))]) if beside else counts
        values = np.vstack([values, *beside]) if beside else values
        return self.pooled(Steps(batch.entities, batch.times, values, counts, kept))

    def weights_of(self, steps: Steps) -> Floats | None:
        """A step of several rows has their mean weight."""
        return steps.values[len(self.cells)] if self.plan.weights else None

    def periods_of(self, steps: Steps) -> Ints:
        assert self.dating
        if self.long:
            return self.dating.of_times(steps.times)
        return np.asarray(np.rint(steps.values[len(self.cells) + bool(self.plan.weights)]), np.int64)

    def segments_of(self, steps: Steps) -> Ints | None:
        """Each step's position among the `segments`."""
        return np.rint(steps.values[-1]).astype(np.int64) if self.segments else None

    def pooled(self, steps: Steps) -> Steps:
        """With neighbours that have the same keys as one."""
        if self.keeps_rows or (begins := steps.begins).all():
            return steps
        if steps.counts is None:
            raise repeated(
                steps.times[begins.argmin()], bool(self.step and self.step.dated), self.plan.entity
            )
        first = np.flatnonzero(begins)
        values, counts = np.where(steps.counts > 0, steps.values, 0), steps.counts.astype(np.float64)
        sums, counts = (np.add.reduceat(summand, first, axis=1) for summand in (values * counts, counts))
        return self._means(steps[first], sums, counts)

    def finished(self, steps: Steps) -> Floats:
        """(cells, n) The values of whole steps, transformed. One that --missing drops is all NaN."""
        cells, plan = self.cells, self.plan
        values, n_numbers = steps.values[: len(cells)], len(cells.numeric) - len(cells.terms)
        if plan.missing in ("drop", "error") and (is_missing := np.isnan(values[cells.sources])).any():
            Batch(len(steps), cells.variables, [np.where(is_missing, np.nan, 0).T]).under_policy(plan.missing)
            values = np.where(is_missing.any(axis=0), np.nan, values)
        if not (plan.bent or cells.terms):
            return values
        numbers = transformed(Batch(len(steps), cells.numeric[:n_numbers], [values[:n_numbers].T]), plan)
        values = np.vstack([numbers.parts[0].T, values[n_numbers:]])
        cells.fill_terms(values)
        return values

    def _beside_cells(self, batch: Batch) -> list[Floats]:
        lines = [] if batch.weights is None else [batch.weights]
        lines += [] if batch.periods is None else [batch.periods.astype(float)]
        if self.segments:
            name = self.plan.segment
            labels = batch.labels[batch.categorical.index(name)]
            position = {level: i for i, level in enumerate(self.segments)}
            levels = (
                self.cells.joins.get((name, level), (name, level))[1] for level in [*labels.levels, None]
            )
            lines.append(np.array([position.get(level or "", 0) for level in levels], float)[labels.codes])
        return lines

    def _of_lines(self, lines: Steps, batch: Batch) -> Steps:
        [names], [values], p = batch.labels, lines.values, len(self.cells)
        if (names.codes == len(names.levels)).any():
            raise InputError("A line of the --long table has no VARIABLE. Filter such lines with --where.")
        where = {name: i for i, name in enumerate(self.cells.numeric)}
        variables = np.array([where.get(name, -1) for name in names.levels])[names.codes]
        seen = (variables >= 0) & ~np.isnan(values)
        for code in set(self.plan.codes.values()):
            applies = np.array([self.plan.codes.get(name) == code for name in names.levels])[names.codes]
            seen &= ~(applies & np.isin(values, code_numbers(code)))
        first = np.flatnonzero(begins := lines.begins)
        places = (variables * len(first) + np.cumsum(begins) - 1)[seen]
        sums, counts = (np.bincount(places, summand, p * len(first)) for summand in (values[seen], None))
        return self._means(lines[first], sums.reshape(p, -1), counts.reshape(p, -1))

    def _means(self, steps: Steps, sums: Floats | Ints, counts: Floats | Ints) -> Steps:
        if not (self.averaged or self.has_repeats) and (counts > 1).any():
            variable, at = np.argwhere(counts > 1)[0]
            dated = bool(self.step and self.step.dated)
            raise repeated(steps.times[at], dated, self.plan.entity, self.cells.numeric[variable])
        means = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
        return replace(
            steps, values=means, counts=counts.astype(np.float64 if self.plan.weights else np.float32)
        )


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


def repeated(time: float, dated: bool, entity: str | None, variable: str | None = None) -> InputError:
    when = f"{datetime(1970, 1, 1) + timedelta(microseconds=time)} UTC" if dated else f"{time:.15g}"
    when += f", for {variable!r}" if variable is not None else ""
    if entity:
        return RepeatedTimes(
            f"Within one value of {entity!r}, many rows share their time with another (first at {when}). If "
            "another column has the rest of the time, add it to --time. To average them, give --every a "
            "step, such as 5min."
        )
    return RepeatedTimes(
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
