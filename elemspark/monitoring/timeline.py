"""Sums of a table's deviations in some hundreds of bins of time, which widen as more times come."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import sparse

from elemspark.monitoring.alarms import Alarms
from elemspark.monitoring.calibration import SQUARES, squares
from elemspark.monitoring.deviations import Deviations
from elemspark.monitoring.judging import JudgedRows
from elemspark.monitoring.runs import RUNS
from elemspark.summaries.temporal.steps import changes
from elemspark.util.arrays import Bools, Floats, Ints

LED = ("n_led", "led_marginal", "led_conditional", "led_signed")  # of the alarms that a variable led
LINES = (*SQUARES, "n_seen", "n_steps", "signed", *RUNS, "value", "expected", *LED)
_CELLS, _MOST_BINS, _LEAST_BINS = 2**16, 256, 16
_UNDATED = np.iinfo(np.int64).max  # the bin of the rows that have no time


@dataclass(frozen=True)
class Timeline:
    """Bin i has the times from `keys[i]` to `keys[i] + 1` times the `width`.

    first    (bins,)               the earliest time in each
    rows     (3, bins)             its rows, their alarms and their scores
    sums     (LINES, names, bins)  `stuck` and `missing` count the steps of runs that are too long
    """

    width: float
    keys: Ints
    first: Floats
    rows: Floats
    sums: Floats

    @classmethod
    def from_rows(
        cls, rows: JudgedRows, deviations: Deviations, alarms: Alarms, width: float, with_values: bool
    ) -> Timeline | None:
        assert rows.times is not None
        counts = np.zeros(len(rows.times), bool)
        counts[rows.own] = True
        if not counts.any():
            return None
        times, n_names = rows.times, len(deviations.marginal)
        keys = np.where(
            np.isnan(times), _UNDATED, np.floor(np.nan_to_num(times) / width + 1e-9).astype(np.int64)
        )
        shift = _doublings(keys[counts], n_names)
        keys = _widened(keys, shift)
        begins = np.flatnonzero(changes(keys, counts))
        sums = np.zeros((len(LINES), n_names, len(begins)))
        for name, line in chain(_lines(deviations, alarms), _values(rows, deviations) if with_values else ()):
            if line.dtype == bool and line.all():
                sums[LINES.index(name)] = np.diff(begins, append=len(times))
            else:
                kind = np.int32 if line.dtype == bool else line.dtype
                sums[LINES.index(name), : len(line)] = np.add.reduceat(line, begins, axis=1, dtype=kind)
        raised = np.flatnonzero(alarms.is_raised)
        leaders, owners = alarms.leaders[raised], np.searchsorted(begins, raised, "right") - 1
        marginal, conditional = deviations.marginal[leaders, raised], deviations.conditional[leaders, raised]
        for led, summand in zip(
            sums[-len(LED) :], (np.ones(len(raised)), marginal**2, conditional**2, marginal), strict=True
        ):
            np.add.at(led, (leaders, owners), summand)
        by_row = np.add.reduceat([counts, alarms.is_raised, np.minimum(alarms.scores, 1e30)], begins, axis=1)
        own = counts[begins]
        first = np.minimum.reduceat(times, begins)
        return cls(width * 2**shift, keys[begins][own], first[own], by_row[:, own], sums[..., own])._binned()

    def merge(self, other: Timeline) -> Timeline:
        """Where it has all the other's bins already, it takes their sums in place."""
        if self.width == other.width and np.isin(other.keys, self.keys).all():
            at = np.searchsorted(self.keys, other.keys)
            self.first[at] = np.fmin(self.first[at], other.first)
            self.rows[:, at] += other.rows
            self.sums[..., at] += other.sums
            return self
        width = max(self.width, other.width)
        keys = np.concatenate(
            [_widened(one.keys, round(np.log2(width / one.width))) for one in (self, other)]
        )
        shift = _doublings(keys, self.sums.shape[1])
        arrays = (
            np.concatenate([getattr(self, name), getattr(other, name)], axis=-1)
            for name in ("first", "rows", "sums")
        )
        return Timeline(width * 2**shift, _widened(keys, shift), *arrays)._binned()

    def line(self, name: str) -> Floats:
        """(names, bins)"""
        return np.asarray(self.sums[LINES.index(name)])

    def _binned(self) -> Timeline:
        """With the bins that have one key as one, in order."""
        if (self.keys[1:] > self.keys[:-1]).all():
            return self
        keys, owners = np.unique(self.keys, return_inverse=True)
        members = sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))
        first = np.full(len(keys), np.nan)
        np.fmin.at(first, owners, self.first)
        sums = (self.sums.reshape(-1, len(owners)) @ members).reshape(*self.sums.shape[:2], -1)
        return Timeline(self.width, keys, first, self.rows @ members, sums)


def _lines(deviations: Deviations, alarms: Alarms) -> Iterator[tuple[str, Floats | Bools]]:
    """Those that are not 0 throughout."""
    for name, count, (square, is_seen) in zip(
        SQUARES, ("n_seen", None, "n_steps", None, None), squares(deviations), strict=False
    ):
        yield name, square
        if count:
            yield count, is_seen
    yield "signed", deviations.marginal
    for name, is_so in zip(RUNS, alarms.runs, strict=True):
        if is_so.any():
            yield name, is_so


def _values(rows: JudgedRows, deviations: Deviations) -> Iterator[tuple[str, Floats]]:
    """The lines that only a page needs."""
    values = rows.judged.values[: len(rows.judged.residuals)]
    for name, line in (("value", values), ("expected", values - deviations.unexpected)):
        yield name, np.nan_to_num(line, posinf=0, neginf=0) if not np.isfinite(line.sum()) else line


def _widened(keys: Ints, doublings: int) -> Ints:
    return np.where(keys == _UNDATED, keys, keys >> doublings)


def _doublings(keys: Ints, n_names: int) -> int:
    """Of the bins' width, that leave few enough."""
    most, distinct, count = np.clip(_CELLS // n_names, _LEAST_BINS, _MOST_BINS), np.unique(keys), 0
    while len(distinct) > most:
        distinct, count = (halved := _widened(distinct, 1))[changes(halved)], count + 1
    return count
