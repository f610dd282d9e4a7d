"""Sums against the clock, from which a trend and a weekly cycle can be taken out after the scan.

A time has the terms φ: the powers t, t², …, t⁵ of its distance in steps from an origin, the waves of the
year, and an indicator for each slot of the week.
One day cannot show a daily cycle, but the days' sums together can.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.plan.step import MONTH, WEEK, Step
from elemspark.summaries.aggregation import either
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, starts

DEGREE = 5
N_WAVES = 12  # the cosines and sines of the year's first six harmonics, which follow it month by month
N_SMOOTH = DEGREE + N_WAVES  # the terms before the slots
MOST_SLOTS = 2016  # five minutes each. It is also a multiple of 7, 12, 24, 48, 96, 144, 168, 288 and 336
MOST_STEPS = 5 * MOST_SLOTS  # the minutes of a week. Entities' pieces pair their slots, so they get fewer
_DENSE_PIECES = 128  # rows in the mean piece, from which BLAS pairs their slots faster than a sparse product


@dataclass(frozen=True)
class SeasonalBasis:
    """Gives times their terms. Where they are no dates, or a week apart, the slots are `n_steps` steps.

    The slots follow the clocks of the `zone`.
    """

    step: Step
    origin: float
    n_steps: int = MOST_STEPS
    zone: str | None = None

    @property
    def n_slots(self) -> int:
        in_a_week = WEEK / self.step.length
        is_whole = self.step.dated and 1 < in_a_week < MOST_SLOTS and in_a_week.is_integer()
        return int(in_a_week) if is_whole else MOST_SLOTS if self.is_weekly else self.n_steps

    @property
    def n_terms(self) -> int:
        return N_SMOOTH + self.n_slots

    @property
    def is_weekly(self) -> bool:
        return self.step.dated and self.step.length < WEEK

    @property
    def slot_length(self) -> float:
        return WEEK / self.n_slots if self.is_weekly else self.step.length

    def slots(self, times: Floats) -> Ints:
        slots = local_times(times, self.zone) / self.slot_length
        # A slot of several steps begins with one of them. One of a single step is centred, for clocks jitter.
        slots = slots + 0.5 * min(self.step.length / self.slot_length, 1)
        return np.asarray(np.floor(slots).astype(np.int64) % self.n_slots)

    def smooth(self, times: Floats) -> Floats:
        """(N_SMOOTH, times) The powers and the waves. Monthly steps have the year in their slots."""
        terms = np.zeros((N_SMOOTH, len(times)))
        terms[:DEGREE] = self.powers(times)
        if self.step.dated and self.step.length < 4 * WEEK:
            angles = (2 * np.pi * (times / (12 * MONTH) % 1)).astype(np.float32)
            terms[DEGREE : DEGREE + 2] = np.cos(angles), np.sin(angles)
            for k in range(DEGREE + 2, N_SMOOTH, 2):
                earlier = terms[k - 4 : k - 2] if k > DEGREE + 2 else np.array([[1], [0]])
                terms[k : k + 2] = 2 * terms[DEGREE] * terms[k - 2 : k] - earlier
        return terms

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
    blurred    the harmonics of the dial against which some slice saved only rough sums
    slot_rows  (slots, variables)      as `seen`, but in rows. A scan has it where its sums are weighted
    has_waves  whether all the rows were summed against the waves of the year
    """

    seasons: SeasonalBasis
    start: float
    end: float
    products: Floats
    seen: Floats
    totals: Floats
    gram: Sparse
    blurred: frozenset[int] = frozenset()
    slot_rows: Floats | None = None
    has_waves: bool = True

    @classmethod
    def from_rows(
        cls,
        seasons: SeasonalBasis,
        times: Floats,
        blocks: list[Floats],
        seen: Bools | None,
        piece_sizes: Ints | None,
        weights: Floats | None,
        earlier: Calendar | None = None,
    ) -> Calendar:
        """`blocks` has each lag's cells (cells, rows). `seen` is (variables, rows), or None with no gap.

        The sums go on from `earlier` ones of the same seasons, which are then used up.
        """
        powers, slots, n_slots = seasons.smooth(times), seasons.slots(times), seasons.n_slots
        by_slot = np.bincount(slots, weights, n_slots).astype(float)
        varying = powers if powers[DEGREE:].any() else powers[:DEGREE]
        used, among_used = np.flatnonzero(by_slot), (np.cumsum(by_slot > 0) - 1)[slots]
        places = slice(N_SMOOTH, None) if len(used) == n_slots else N_SMOOTH + used

        def against(*parts: Floats, weights: Floats | None = weights, onto: Floats | None = None) -> Floats:
            parts = parts if weights is None else tuple(part * weights for part in parts)
            shape = seasons.n_terms, sum(map(len, parts))
            # Where few slots are used it lies by slots, so that the others are never touched.
            sums = np.zeros(shape, order="F" if len(used) == n_slots else "C") if onto is None else onto
            sums[: len(varying)] += np.hstack([varying @ part.T for part in parts])
            for part, first in zip(parts, starts(np.array(list(map(len, parts)))), strict=False):
                sums[places, first : first + len(part)] += _by_slot(part, among_used, len(used)).T
            return sums

        weighted_powers = powers if weights is None else powers * weights
        totals, across = np.append(weighted_powers.sum(axis=1), by_slot), sparse.csr_array(against(powers))
        gram = sparse.hstack(
            [across, sparse.vstack([across[N_SMOOTH:].T, sparse.diags(by_slot)], "csr")], "csr"
        )
        if piece_sizes is not None:
            gram = gram - _between_pieces(weighted_powers, slots, n_slots, piece_sizes, weights)
        filled = blocks if seen is None else map(np.nan_to_num, blocks)
        products = against(*filled, onto=earlier.products if earlier else None)
        by_variable = totals[:, None].copy() if seen is None else against(seen.astype(float))
        calendar = cls(
            seasons, times.min(), times.max(), products, by_variable, totals, sparse.csr_array(gram)
        )
        if weights is not None:
            observed = np.ones((1, len(times))) if seen is None else seen.astype(float)
            calendar = replace(calendar, slot_rows=against(observed, weights=None)[N_SMOOTH:])
        return earlier.merge(calendar, has_products=True) if earlier else calendar

    @property
    def terms(self) -> Ints:
        """Those that any row has."""
        return np.append(np.arange(N_SMOOTH), N_SMOOTH + np.flatnonzero(self.totals[N_SMOOTH:]))

    def merge(self, other: Calendar, has_products: bool = False) -> Calendar:
        """With `has_products`, those of `other` are of both. `seen` has one column while there is no gap."""
        origin = min(self.seasons.origin, other.seasons.origin)
        first, second = self.counted_from(origin), other.counted_from(origin)
        terms = slice(None) if second.totals[N_SMOOTH:].all() else second.terms
        products = second.products if has_products else first.products.copy("K")
        if not has_products:
            products[terms] += second.products[terms]
        return Calendar(
            first.seasons,
            min(self.start, other.start),
            max(self.end, other.end),
            products,
            first.seen + second.seen,
            first.totals + second.totals,
            first.gram + second.gram,
            self.blurred | other.blurred,
            either(self.slot_rows, other.slot_rows, np.add),
            self.has_waves and other.has_waves,
        )

    def in_units_of(self, weight: float) -> Calendar:
        return replace(
            self,
            products=self.products / weight,
            seen=self.seen / weight,
            totals=self.totals / weight,
            gram=self.gram / weight,
        )

    def counted_from(self, origin: float) -> Calendar:
        """(t + d)ᵏ = Σ C(k, j) dᵏ⁻ʲ tʲ, in which t⁰ is the sum of the slots' indicators."""
        if origin == self.seasons.origin:
            return self
        shift, n_slots = (self.seasons.origin - origin) / self.seasons.step.length, self.seasons.n_slots
        binomial = np.array(
            [
                [math.comb(k, j) * shift ** max(k - j, 0) for j in range(DEGREE + 1)]
                for k in range(1, DEGREE + 1)
            ]
        )
        moved = sparse.bmat(
            [
                [binomial[:, 1:], None, np.repeat(binomial[:, :1], n_slots, 1)],
                [None, sparse.identity(N_WAVES), None],
                [None, None, sparse.identity(n_slots)],
            ],
            format="csr",
        )
        return replace(
            self,
            seasons=replace(self.seasons, origin=origin),
            products=moved @ self.products,
            seen=moved @ self.seen,
            totals=moved @ self.totals,
            gram=sparse.csr_array(moved @ self.gram @ moved.T),
        )


@dataclass(frozen=True, eq=False)
class Baseline:
    """What the clock alone explains: `slopes` (terms, cells) on the terms.

    Outside the times from the dial's origin to `end`, the trend stays where it was.
    """

    seasons: SeasonalBasis
    end: float
    slopes: Floats

    def at(self, times: Floats) -> Floats:
        """(cells, times)"""
        terms = self.seasons.smooth(times)
        terms[:DEGREE] = self.seasons.powers(np.clip(times, self.seasons.origin, self.end))
        cycle = self.slopes[N_SMOOTH:].T.take(self.seasons.slots(times), 1)
        return np.asarray(self.slopes[:N_SMOOTH].T @ terms + cycle)

    def further_trend(self, times: Floats) -> Floats:
        """(cells, times) What the trend would add outside those times, at its last quarter's slope."""
        lately = max(self.end - self.seasons.origin, self.seasons.step.length) / 4
        rise = self.slopes[:DEGREE].T @ np.diff(self.seasons.powers(np.array([self.end - lately, self.end])))
        return np.asarray(rise / lately * (times - np.clip(times, self.seasons.origin, self.end)))


def local_times(times: Floats, zone: str | None) -> Floats:
    """What the clocks of a zone show at these times in UTC."""
    if zone is None:
        return times
    instants = pa.array(times.astype(np.int64), pa.timestamp("us", zone))
    return np.asarray(pc.local_timestamp(instants).view(pa.int64()), np.float64)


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


def _between_pieces(powers: Floats, slots: Ints, n_slots: int, sizes: Ints, weights: Floats | None) -> Sparse:
    """Σ (Σwφ)(Σwφ)ᵀ/Σw over pieces of these sizes. The `powers` are weighted already."""
    first, weights = starts(sizes), np.ones(len(slots)) if weights is None else weights
    root = np.sqrt(np.add.reduceat(weights, first[:-1]))
    counts = sparse.csr_array((weights / np.repeat(root, sizes), slots, first), shape=(len(sizes), n_slots))
    sums = sparse.hstack([np.add.reduceat(powers, first[:-1], axis=1).T / root[:, None], counts], "csr")
    if sizes.mean() < _DENSE_PIECES:
        return sums.T @ sums
    dense = sums.toarray()
    return sparse.csr_array(dense.T @ dense)
