"""Mergeable quantiles, and the transform to normal scores that they give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from elemspark.plan.knots import Knots
from elemspark.summaries.aggregation import Label, Statistic
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats, Ints
from elemspark.util.errors import NotFinite
from elemspark.util.redaction import LEAST_ROWS

_MAX_KNOTS = 1024
_FROZEN_KNOTS = 192  # of which a third are left once they are concealed
_ALL_BINS, _LEAST_BINS = 2**24, 64
_MOST_PARTS = 256
_MAGNITUDE = np.int64(2**63 - 1)


@dataclass(frozen=True)
class Histogram:
    """How often each value occurs, with `shift` low bits of each float64 dropped.

    `shift` is the least that leaves no more than `capacity` bins. It depends only on the set of values,
    so unlike a sampling sketch this one gives the same answer for any order or partitioning of the rows.
    `sizes` are the bins' rows, and `counts` their weights, which without any are the same.
    """

    keys: Ints
    counts: Any
    sizes: Ints
    shift: int
    capacity: int

    @classmethod
    def from_values(
        cls, values: Floats, capacity: int, weights: Floats | None = None, shift: int = 0, n_last: int = 1
    ) -> Histogram:
        """`shift` may be that of the histogram that this will be merged with, which saves time.

        Under weights, the last value may stand for `n_last` rows.
        """
        n = len(values) - np.count_nonzero(np.isnan(values))  # which are sorted last
        sizes = np.ones(n, np.int64)
        counts: Any = sizes
        if weights is None:
            values = np.sort(values)[:n]
        else:
            order = np.argsort(values)[:n]
            sizes[order == len(values) - 1] = n_last
            values, counts = values[order], weights[order]
        bits = (values + 0.0).view(np.int64)  # adding 0 turns -0 into 0
        return cls._binned(_sortable(bits) >> shift, counts, sizes, shift, capacity)

    def merge(self, other: Histogram) -> Histogram:
        shift = max(self.shift, other.shift)
        keys = np.concatenate([part.keys >> (shift - part.shift) for part in (self, other)])
        order = np.argsort(keys, kind="stable")
        counts, sizes = np.append(self.counts, other.counts), np.append(self.sizes, other.sizes)
        return self._binned(keys[order], counts[order], sizes[order], shift, self.capacity)

    def normal_scores(self, most_knots: int = _MAX_KNOTS) -> Knots:
        """The normal score of each value's mid-rank, at knots that are evenly spaced in that score."""
        values = _sortable(self.keys << self.shift).view(np.float64)
        n, tied = self.sizes.sum(), self.sizes >= LEAST_ROWS
        counts = self.counts * (n / self.counts.sum() if n else 1)
        reached = np.cumsum(counts)
        scores = special.ndtri((reached - counts / 2 + 0.5) / (n + 1))
        if len(values) > most_knots:
            ranks = special.ndtr(special.ndtri(0.5 / n) * np.linspace(1, -1, most_knots)) * n
            chosen = np.unique(np.searchsorted(reached, ranks))
            values, scores, tied = values[chosen], scores[chosen], tied[chosen]
        return Knots(values, scores, tied)

    @classmethod
    def _binned(cls, keys: Ints, counts: Any, sizes: Ints, shift: int, capacity: int) -> Histogram:
        # Two neighbours stay apart for as long as the shift is below their highest differing bit.
        apart = (keys[1:] ^ keys[:-1]).view(np.uint64)
        extra = (
            int(np.partition(apart, -capacity)[-capacity]).bit_length()
            if np.count_nonzero(apart) >= capacity
            else 0
        )
        first = np.flatnonzero(np.concatenate([[True], apart >> np.uint64(extra) > 0])[: len(keys)])
        binned = np.add.reduceat(sizes, first)
        weights = binned if counts is sizes else np.add.reduceat(counts, first)
        return cls(keys[first] >> extra, weights, binned, shift + extra, capacity)


@dataclass(frozen=True)
class Quantiles(Statistic[dict[str, Histogram], dict[str, Knots]]):
    """A histogram of each numeric column, which together take at most about 256 MiB; and from it, knots."""

    most_bins: int = 2**15

    def add(self, state: dict[str, Histogram] | None, batch: Batch) -> dict[str, Histogram]:
        state = {} if state is None else state
        capacity = int(np.clip(_ALL_BINS // max(len(batch.numeric), 1), _LEAST_BINS, self.most_bins))
        for name, (values, weights, n_last) in zip(batch.numeric, _columns(batch), strict=True):
            if np.isinf(values).any():
                raise NotFinite(
                    f"Column {name!r} holds infinite values. Filter those rows with --where, "
                    "or leave it out with --exclude."
                )
            part = Histogram.from_values(
                values, capacity, weights, state[name].shift if name in state else 0, n_last
            )
            state[name] = state[name].merge(part) if name in state else part
        return state

    def merge(self, first: dict[str, Histogram], second: dict[str, Histogram]) -> dict[str, Histogram]:
        return (
            first | second | {name: first[name].merge(second[name]) for name in first.keys() & second.keys()}
        )

    def finish(self, state: dict[str, Histogram]) -> dict[str, Knots]:
        return {name: histogram.normal_scores() for name, histogram in state.items()}

    def split(self, state: dict[str, Histogram]) -> Iterable[tuple[Label, dict[str, Histogram]]]:
        names, n_parts = sorted(state), self.n_parts(len(state))
        return (((i,), {name: state[name] for name in names[i::n_parts]}) for i in range(n_parts))

    def join(self, parts: Mapping[Label, dict[str, Knots]]) -> dict[str, Knots]:
        return dict(sorted(pair for part in parts.values() for pair in part.items()))

    def n_parts(self, n_variables: int) -> int:
        return min(n_variables, _MOST_PARTS)


def frozen_knots(values: Floats) -> Knots:
    """From a sample of a column. They give no row away, so a plan uses and stores the same ones."""
    histogram = Histogram.from_values(values[np.isfinite(values)], len(values) + 1)
    return histogram.normal_scores(_FROZEN_KNOTS).concealed().keeping_zeros()


def _columns(batch: Batch) -> Iterator[tuple[Floats, Floats | None, int]]:
    """Each column's values and their weights, and the rows of its last value: a sparse column's zeros."""
    if not batch.is_sparse:
        yield from ((values, batch.weights, 1) for values in batch.dense().T)
        return
    cells, weights = batch.compressed(), np.ones(batch.n_rows) if batch.weights is None else batch.weights
    whole = weights.sum()
    for begin, end in pairwise(cells.indptr.tolist()):
        values, entry_weights = cells.data[begin:end], weights[cells.indices[begin:end]]
        if n_zeros := batch.n_rows - len(values):
            values, entry_weights = (
                np.append(values, 0),
                np.append(entry_weights, max(whole - entry_weights.sum(), 0)),
            )
        yield values, entry_weights, max(n_zeros, 1)


def _sortable(bits: Ints) -> Ints:
    """Turn float64 bit patterns into integers of the same order, and back."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))
