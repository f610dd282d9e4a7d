"""Whether two scans saw the same rows, as far as their sums tell. docs/nightly.md gives the rule."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import special

from elemspark.summaries.pairs import Statistics

# A few estimates by name, each with the variance that it has over independent rows.
Profile = Mapping[str, Sequence[float]]

_PICKED = 20  # numeric columns, and as many levels
_ROUNDING = 1e-6  # of a standard error
_MOST_FREEDOM = 6  # since the estimates depend on each other


def profile_of(statistics: Statistics) -> Profile:
    """Of some columns: their means, Fisher's z of each one's correlation with the next, and levels' shares.

    They are picked by a hash of their names, so scans of one table pick alike.
    """
    margins, n = statistics.margins, statistics.margins.n_effective
    variance, offset = margins.variance, margins.offset

    def name_of(*words: str | None) -> str:
        return f"{zlib.crc32(json.dumps(words).lower().encode()):08x}"

    numbers = sorted((name_of(name), at) for at, name in enumerate(margins.numeric) if variance[at] > 0)
    profile = {name: (margins.centre[at] + offset[at], variance[at] / n) for name, at in numbers[:_PICKED]}
    for (first, i), (second, j) in pairwise(numbers[:_PICKED]):
        covariance = statistics.products[i, j] / margins.counts[0] - offset[i] * offset[j]
        if abs(r := covariance / np.sqrt(variance[i]) / np.sqrt(variance[j])) < 1 - _ROUNDING:
            profile[first + second] = np.arctanh(r), 1 / n
    shares = margins.counts / margins.counts[0]
    common = np.flatnonzero((shares > 0.01) & (shares < 0.99))
    for name, at in sorted((name_of(*margins.indicators[at]), at) for at in common)[:_PICKED]:
        profile[name] = shares[at], shares[at] * (1 - shares[at]) / n
    return profile


def chance_of_likeness(first: Profile, second: Profile) -> float:
    """How often scans of different rows would be this alike: 0 if they agree in all, 1 if they share none.

    For each shared estimate z = (a − b) / √(var a + var b). Different rows give a mean z² of about 1 or more,
    and a copy with a share s of rows added gives about s/2. This is the lower tail of that mean, as χ²/ν with
    ν half the number of estimates. Those that agree exactly are left out: a design or a scaling fixed them.
    """
    if not (shared := first.keys() & second.keys()):
        return 1
    a, b = (np.array([profile[name] for name in shared]).T for profile in (first, second))
    z = np.abs(a[0] - b[0]) / np.sqrt(np.maximum(a[1] + b[1], np.finfo(float).tiny))
    if not len(z := z[z > _ROUNDING]):
        return 0
    freedom = np.clip(len(z) / 2, 1, _MOST_FREEDOM)
    return float(special.chdtr(freedom, freedom * np.mean(np.minimum(z, 100) ** 2)))


def are_same(first: Statistics, second: Statistics) -> bool:
    """But for rounding, and the order of the columns."""
    mine, other = first.margins, second.margins
    if (set(mine.numeric), set(mine.indicators)) != (set(other.numeric), set(other.indicators)):
        return False
    second, size = second.aligned(mine, mine), _ROUNDING * np.sqrt(mine.powers[1] + np.finfo(float).tiny)
    return bool(
        abs(first.pair_counts - second.pair_counts).max() <= _ROUNDING * mine.unit
        and (np.abs(first.products - second.products) <= np.outer(size, size) / _ROUNDING).all()
        and (np.abs(first.left_by_level[0] - second.left_by_level[0]) <= size[:, None]).all()
    )


def signature_of(statistics: Statistics) -> list[float]:
    """A few numbers that any change to the rows moves, whatever their order and that of the columns."""
    margins, deviation = statistics.margins, np.sqrt(statistics.margins.variance)
    deviation = np.where(deviation > 0, deviation, 1)
    by_number, by_set = (
        np.array([1 + zlib.crc32(json.dumps(key).encode()) / 2**32 for key in keys])
        for keys in (margins.numeric, margins.indicators)
    )
    sums, weights = statistics.about_means(margins), by_number / deviation
    return [
        float(total / margins.counts[0])
        for total in (
            weights @ (margins.centre + margins.offset) * margins.counts[0],
            by_number @ np.log(deviation) * margins.counts[0],
            weights @ sums.products @ weights,
            weights @ sums.left_by_level[0] @ by_set,
            by_set @ sums.pair_counts @ by_set,
        )
    ] + [margins.n_rows]


def have_one_signature(first: Sequence[float], second: Sequence[float]) -> bool:
    return first[-1] == second[-1] and bool(np.allclose(first, second, rtol=1e-10, atol=1e-10))
