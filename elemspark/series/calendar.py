"""Sums against the clock, from which a trend and a weekly cycle can be taken out after the scan.

A time has the terms φ: the powers t, t², …, t⁵ of its distance in steps from an origin, and then an indicator
for each slot of the week. One day cannot show a daily cycle, but the days' sums together can.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elemspark.arrays import Bools, Floats, Ints, Sparse, starts
from elemspark.table.step import WEEK, Step

DEGREE = 5
MOST_SLOTS = 2016  # five minutes each. It is also a multiple of 7, 12, 24, 48, 96, 144, 168, 288 and 336
_DENSE_PIECES = 128  # rows in the mean piece, from which BLAS pairs their slots faster than a sparse product


@dataclass(frozen=True)
class Dial:
    """Gives times their terms. Where they are no dates, or a week apart, the slots are steps."""

    step: Step
    origin: float

    @property
    def n_slots(self) -> int:
        in_a_week = WEEK / self.step.length
        is_whole = self.step.dated and 1 < in_a_week < MOST_SLOTS and in_a_week.is_integer()
        return int(in_a_week) if is_whole else MOST_SLOTS

    @property
    def n_terms(self) -> int:
        return DEGREE + self.n_slots

    @property
    def is_weekly(self) -> bool:
        return self.step.dated and self.step.length < WEEK

    @property
    def slot_length(self) -> float:
        return WEEK / self.n_slots if self.is_weekly else self.step.length

    def slots(self, times: Floats) -> Ints:
        slots = times / self.slot_length
        # A slot of several steps begins with one of them. One of a single step is centred, for clocks jitter.
        slots = slots + 0.5 * min(self.step.length / self.slot_length, 1)
        return np.asarray(np.floor(slots).astype(np.int64) % self.n_slots)

    def powers(self, times: Floats) -> Floats:
        """(DEGREE, times)"""
        return np.cumprod(np.tile((times - self.origin) / self.step.length, (DEGREE, 1)), axis=0)


@dataclass(frozen=True, eq=False)
class Calendar:
    """Over the stacked rows z, with 0 in a missing cell. Within entities φ is centred like them in `gram`.

    products   (terms, stacked cells)  Σ φ zᵀ
    seen       (terms, variables)      Σ φ over the rows that have each variable
    totals     (terms,)                Σ φ
    gram       (terms, terms)          Σ φ φᵀ, sparse
    """

    dial: Dial
    start: float
    end: float
    products: Floats
    seen: Floats
    totals: Floats
    gram: Sparse

    @classmethod
    def of(
        cls, dial: Dial, times: Floats, blocks: list[Floats], seen: Bools | None, piece_sizes: Ints | None
    ) -> Calendar:
        """`blocks` has each lag's cells (cells, rows). `seen` is (variables, rows), or None with no gap."""
        powers, slots, n_slots = dial.powers(times), dial.slots(times), dial.n_slots

        def against(values: Floats) -> Floats:
            return np.vstack([powers @ values.T, _by_slot(values, slots, n_slots).T])

        by_slot = np.bincount(slots, minlength=n_slots).astype(float)
        totals, across = np.append(powers.sum(axis=1), by_slot), against(powers)
        gram = sparse.bmat(
            [[across[:DEGREE], across[DEGREE:].T], [across[DEGREE:], sparse.diags(by_slot)]], format="csr"
        )
        if piece_sizes is not None:
            gram = gram - _between_pieces(powers, slots, n_slots, piece_sizes)
        return cls(
            dial,
            times.min(),
            times.max(),
            np.hstack([against(block if seen is None else np.nan_to_num(block)) for block in blocks]),
            totals[:, None] if seen is None else against(seen.astype(float)),
            totals,
            sparse.csr_array(gram),
        )

    def merge(self, other: Calendar) -> Calendar:
        """Both have the same columns. `seen` has one for all the variables while there is no gap."""
        other = other.about(self.dial.origin)
        names = ("products", "seen", "totals", "gram")
        sums = (getattr(self, name) + getattr(other, name) for name in names)
        return Calendar(self.dial, min(self.start, other.start), max(self.end, other.end), *sums)

    def about(self, origin: float) -> Calendar:
        """(t + d)ᵏ = Σ C(k, j) dᵏ⁻ʲ tʲ, in which t⁰ is the sum of the slots' indicators."""
        if origin == self.dial.origin:
            return self
        shift, n_slots = (self.dial.origin - origin) / self.dial.step.length, self.dial.n_slots
        binomial = np.array(
            [
                [math.comb(k, j) * shift ** max(k - j, 0) for j in range(DEGREE + 1)]
                for k in range(1, DEGREE + 1)
            ]
        )
        moved = sparse.bmat(
            [[binomial[:, 1:], np.repeat(binomial[:, :1], n_slots, 1)], [None, sparse.identity(n_slots)]],
            format="csr",
        )
        return replace(
            self,
            dial=replace(self.dial, origin=origin),
            products=moved @ self.products,
            seen=moved @ self.seen,
            totals=moved @ self.totals,
            gram=sparse.csr_array(moved @ self.gram @ moved.T),
        )


@dataclass(frozen=True, eq=False)
class Baseline:
    """What the clock alone explains: `slopes` (terms, cells) on the terms.

    Outside the times from the dial's origin to `end`, the trend goes on at its mean slope.
    """

    dial: Dial
    end: float
    slopes: Floats

    def at(self, times: Floats) -> Floats:
        """(cells, times)"""
        inside, trend = np.clip(times, self.dial.origin, self.end), self.slopes[:DEGREE].T
        rise = trend @ self.dial.powers(np.array([self.end])) / max(self.end - self.dial.origin, 1e-300)
        cycle = self.slopes[DEGREE:].T.take(self.dial.slots(times), 1)
        return np.asarray(trend @ self.dial.powers(inside) + rise * (times - inside) + cycle)


def _by_slot(values: Floats, slots: Ints, n_slots: int) -> Floats:
    """(columns, slots) from (columns, rows). Most series go slot by slot, or stay in each for many rows."""
    if 4 * len(first := np.flatnonzero(np.diff(slots, prepend=-1))) < len(slots):
        values, slots = np.add.reduceat(values, first, axis=1), slots[first]
    breaks = np.flatnonzero(np.diff(slots, prepend=-2, append=-2) != 1)
    if 2000 * len(breaks) > values.size:
        return np.array([np.bincount(slots, column, n_slots) for column in values])
    sums = np.zeros((len(values), n_slots))
    for start, stop, slot in zip(breaks.tolist(), breaks[1:].tolist(), slots[breaks[:-1]], strict=False):
        sums[:, slot : slot + stop - start] += values[:, start:stop]
    return sums


def _between_pieces(powers: Floats, slots: Ints, n_slots: int, sizes: Ints) -> Sparse:
    """Σ (Σφ)(Σφ)ᵀ/n over pieces of n rows each."""
    first, root = starts(sizes), np.sqrt(sizes)
    counts = sparse.csr_array((np.repeat(1 / root, sizes), slots, first), shape=(len(sizes), n_slots))
    sums = sparse.hstack([np.add.reduceat(powers, first[:-1], axis=1).T / root[:, None], counts], "csr")
    if sizes.mean() < _DENSE_PIECES:
        return sums.T @ sums
    dense = sums.toarray()
    return sparse.csr_array(dense.T @ dense)
