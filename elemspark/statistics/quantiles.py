"""Mergeable quantiles, and the transform to normal scores that they give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from elemspark.arrays import Floats, Ints
from elemspark.errors import InputError
from elemspark.statistics.batch import Batch

_MAX_KNOTS = 1024
_MAGNITUDE = np.int64(2**63 - 1)


@dataclass(frozen=True)
class Histogram:
    """How often each value occurs, with `shift` low bits of each float64 dropped.

    `shift` is the least that leaves no more than `capacity` bins. It depends only on the set of values,
    so unlike a sampling sketch this one gives the same answer for any order or partitioning of the rows.
    """

    keys: Ints
    counts: Ints
    shift: int
    capacity: int

    @classmethod
    def of(cls, values: Floats, capacity: int) -> Histogram:
        bits = (np.sort(values[~np.isnan(values)]) + 0.0).view(np.int64)  # adding 0 turns -0 into 0
        return cls._binned(_sortable(bits), np.ones(len(bits), np.int64), 0, capacity)

    def merge(self, other: Histogram) -> Histogram:
        shift = max(self.shift, other.shift)
        keys = np.concatenate([part.keys >> (shift - part.shift) for part in (self, other)])
        order = np.argsort(keys, kind="stable")
        counts = np.concatenate([self.counts, other.counts])
        return self._binned(keys[order], counts[order], shift, self.capacity)

    def normal_scores(self) -> Knots:
        """The normal score of each value's mid-rank, at knots that are evenly spaced in that score."""
        values = _sortable(self.keys << self.shift).view(np.float64)
        reached = np.cumsum(self.counts)
        n = reached[-1] if len(reached) else 0
        scores = special.ndtri((reached - self.counts / 2 + 0.5) / (n + 1))
        if len(values) > _MAX_KNOTS:
            ranks = special.ndtr(special.ndtri(0.5 / n) * np.linspace(1, -1, _MAX_KNOTS)) * n
            chosen = np.unique(np.searchsorted(reached, ranks))
            values, scores = values[chosen], scores[chosen]
        return Knots(values, scores)

    @classmethod
    def _binned(cls, keys: Ints, counts: Ints, shift: int, capacity: int) -> Histogram:
        # Two neighbours stay apart for as long as the shift is below their highest differing bit.
        apart = (keys[1:] ^ keys[:-1]).view(np.uint64)
        extra = int(np.partition(apart, -capacity)[-capacity]).bit_length() if len(apart) >= capacity else 0
        first = np.flatnonzero(np.concatenate([[True], apart >> np.uint64(extra) > 0])[: len(keys)])
        return cls(keys[first] >> extra, np.add.reduceat(counts, first), shift + extra, capacity)


@dataclass(frozen=True)
class Knots:
    """A rising, piecewise linear map from a column's values to normal scores."""

    values: Floats
    scores: Floats


def histograms(batches: Iterable[Batch]) -> dict[str, Histogram]:
    """One histogram for each numeric column; together they take at most about 256 MiB."""
    found: dict[str, Histogram] = {}
    for batch in batches:
        capacity = int(np.clip(2**24 // max(len(batch.numeric), 1), _MAX_KNOTS, 2**15))
        for name, values in zip(batch.numeric, batch.dense().T, strict=True):
            if np.isinf(values).any():
                raise InputError(
                    f"Column {name!r} holds infinite values. Filter those rows with --where, "
                    "or leave it out with --exclude."
                )
            part = Histogram.of(values, capacity)
            found[name] = found[name].merge(part) if name in found else part
    return found


def to_normal_scores(batch: Batch, knots: Mapping[str, Knots]) -> Batch:
    """The batch with its numeric cells mapped. Beyond the outer knots, a value gets their score."""
    if not knots:
        return batch
    cells = batch.dense()
    for name, values in zip(batch.numeric, cells.T, strict=True):
        if name in knots and len(knots[name].values):
            seen = ~np.isnan(values)
            values[seen] = np.interp(values[seen], knots[name].values, knots[name].scores)
    return replace(batch, parts=[cells])


def _sortable(bits: Ints) -> Ints:
    """Turn float64 bit patterns into integers of the same order, and back."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))


def prepared(missing: str, knots: Mapping[str, Knots], batch: Batch) -> Batch:
    """A batch as the kernel should see it: under the `missing` policy, and then transformed."""
    return to_normal_scores(batch.under_policy(missing), knots)
