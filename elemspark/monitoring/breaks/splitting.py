"""Where the means of a few series change: binary segmentation of CUSUMs, with a null from blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import ndimage, special

from elemspark.util.arrays import Bools, Floats, Ints

_LEAST_BLOCKS = 16  # of the longest ones whose means are compared
_PLACES = 6  # that count as separate tests, in a stretch as long as the shorter side of a split
_PRIOR_PERIODS = 2  # by which the variance of both sides is drawn towards their joint one
_CLIPPED = 2.5  # deviations, at which a difference counts, so that the breaks themselves hardly do
_SPARED_BREAKS = 3  # More differences than so many breaks make are heavy tails, and count in full
_SMOOTHED_FROM = 32  # periods. A running median of three then hides a lone wild one


@dataclass(frozen=True)
class Split:
    """The periods from `at` on differ from those before, most clearly in the series `line`."""

    at: int
    line: int
    p_value: float


@dataclass(frozen=True, eq=False)
class Splitter:
    """`totals` (2, lines, T + 1) are the running sums of the weights and of the weighted values.

    `moments` (3, lines, T + 1) are those of the periods seen, their values and their squares.
    `noise` (lines,) is the long-run variance over that of independent rows, estimated with `degrees`.
    """

    totals: Floats
    moments: Floats
    noise: Floats
    degrees: float
    least_change: float

    @classmethod
    def from_series(cls, values: Floats, weights: Floats, guide: Floats, least_change: float) -> Splitter:
        """(lines, T) each. The `guide` (T,) is never tested, but helps to place a split.

        No period outweighs the usual one by much, as it may have a level of its own.
        """
        is_seen = weights > 0
        if is_seen.any():
            weights = np.minimum(weights, 2 * np.median(weights[is_seen]))
        placing, counts = np.vstack([values, guide, guide]), np.vstack([is_seen, *[is_seen.any(axis=0)] * 2])
        moments = _running([counts, counts * placing, counts * placing**2])
        totals, n_seen = _running([weights, weights * values]), max(int(is_seen.any(axis=0).sum()), 1)
        lengths = 2 ** np.arange(max(n_seen // _LEAST_BLOCKS, 1).bit_length())
        noise = np.max([_block_variance(totals, length) for length in lengths.tolist()], axis=0)
        if n_seen >= _SMOOTHED_FROM:
            smooth, is_any = values.copy(), is_seen.any(axis=0)
            smooth[:, is_any] = ndimage.median_filter(values[:, is_any], (1, 3), mode="mirror")
            totals = _running([weights, weights * smooth])
        return cls(totals, moments, noise, max(n_seen / lengths[-1] - 1, 1), least_change)

    def splits(self, most_p_value: float) -> list[Split]:
        """In order. Each is placed again between its neighbours, and must still hold there."""
        n_periods = self.totals.shape[2] - 1
        found, pending = list[Split](), [(0, n_periods)]
        while pending:
            start, stop = pending.pop()
            if (
                split := self._best(*(_seeded(stop - start, self._shortest) + start))
            ) and split.p_value <= most_p_value:
                found.append(split)
                pending += [(start, split.at), (split.at, stop)]
        found.sort(key=lambda split: split.at)
        while True:
            for i, split in enumerate(found):
                bounds = [0, *(one.at for one in found), n_periods]
                again = self._between(bounds[i], bounds[i + 2])
                holds = again.p_value <= most_p_value
                found[i] = replace(again, p_value=min(again.p_value, split.p_value)) if holds else again
            if not found or (weakest := max(found, key=lambda split: split.p_value)).p_value <= most_p_value:
                return found
            found.remove(weakest)

    @property
    def _shortest(self) -> int:
        """Periods, on each side of a split."""
        return int(np.clip(self.totals.shape[2] // 12, 2, 4))

    def _between(self, start: int, stop: int) -> Split:
        """All lines together say where, by the likelihood of a mean and a variance on each side."""
        middles = np.arange(start + self._shortest, stop - self._shortest + 1)
        whole, before = (self.moments[..., ends] - self.moments[..., [start]] for ends in ([stop], middles))
        usual = _squares(whole) / np.maximum(whole[0], 1) + 1e-12
        costs = sum(
            side[0] * np.log((_squares(side) + _PRIOR_PERIODS * usual) / (side[0] + _PRIOR_PERIODS) / usual)
            for side in (before, whole - before)
        )
        at = int(middles[np.sum(costs, axis=0).argmin()])
        # The test is that of the best place, which the likelihood may miss by a period.
        split = self._best(0 * middles + start, middles, 0 * middles + stop) or Split(at, 0, 1)
        return replace(split, at=at)

    def _best(self, starts: Ints, middles: Ints, stops: Ints) -> Split | None:
        """Its p-value allows for every line and every place. Brief stretches have many more places."""
        ratios, changes = np.abs(_contrasts(self.totals, starts, middles, stops))
        ratios *= changes >= self.least_change
        if not ratios.any():
            return None
        n_places = _PLACES * self.totals.shape[2] / np.minimum(middles - starts, stops - middles)
        errors = np.sqrt(np.maximum(self.noise, 1e-12))[:, None]
        shrunk = self.degrees * np.log1p((ratios / errors) ** 2 / self.degrees)
        best = np.argmax(np.minimum(ratios**2, shrunk) - 2 * np.log(n_places), axis=1)[:, None]
        ratios = np.take_along_axis(ratios, best, 1)
        tails = (
            np.maximum(special.ndtr(-ratios), special.stdtr(self.degrees, -ratios / errors)) * n_places[best]
        )
        line, n_lines = int(tails.argmin()), np.count_nonzero(self.totals[0, :, -1])
        return Split(int(middles[best[line, 0]]), line, min(float(2 * tails[line, 0] * n_lines), 1))


def _squares(moments: Floats) -> Floats:
    """About the mean, from a count, a sum and a sum of squares."""
    return np.asarray(np.maximum(moments[2] - moments[1] ** 2 / np.maximum(moments[0], 1), 0))


def _running(lines: Sequence[Floats | Bools]) -> Floats:
    return np.pad(np.cumsum(np.array(lines, float), axis=2), [(0, 0), (0, 0), (1, 0)])


def _contrasts(totals: Floats, starts: Ints, middles: Ints, stops: Ints) -> Floats:
    """(2, lines, splits) The later mean less the earlier one: in errors of independent rows, and as it is."""
    (first, earlier), (second, later) = (
        totals[..., middles] - totals[..., starts],
        totals[..., stops] - totals[..., middles],
    )
    has_both = (first > 0.5) & (second > 0.5)
    first, second = np.where(has_both, first, 1), np.where(has_both, second, 1)
    changes = np.where(has_both, later / second - earlier / first, 0)
    return np.array([changes * np.sqrt(first * second / (first + second)), changes])


def _block_variance(totals: Floats, length: int) -> Floats:
    """(lines,) Of the contrasts between neighbouring blocks of so many periods."""
    middles = np.arange(length, totals.shape[2] - length)
    squares = _contrasts(totals, middles - length, middles, middles + length)[0] ** 2
    counts = np.count_nonzero(squares, axis=1)
    ranks = np.column_stack([counts // 2, np.minimum(_SPARED_BREAKS * length, counts // 2)])
    median, high = np.take_along_axis(-np.sort(-squares, axis=1), ranks, 1).T
    most = np.maximum(_CLIPPED**2 * median / 0.455, high)[:, None]
    return np.asarray(np.minimum(squares, most).sum(axis=1) / np.maximum(counts, 1))


@lru_cache(512)
def _seeded(n_periods: int, shortest: int) -> Ints:
    """(3, splits) Starts, middles and stops in intervals that halve and overlap."""
    triples, length = [np.zeros((3, 0), np.int64)], n_periods
    while length >= 2 * shortest:
        middles = np.arange(shortest, length - shortest + 1)
        for start in np.linspace(0, n_periods - length, 2 * round(n_periods / length) - 1).astype(np.int64):
            triples.append(start + np.array([0 * middles, middles, 0 * middles + length]))
        length //= 2
    return np.hstack(triples)
