"""Numbers that stand for a missing cell, such as −999 for a dead sensor or 99 for a refusal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from elemspark.plan.knots import Knots
from elemspark.summaries.sample import Sample
from elemspark.util.arrays import Floats, Ints
from elemspark.util.notices import Notice

_NINES = [10.0**digits - less for digits in range(1, 11) for less in (1, 2, 3)]
_REPEATED = [digit * (10**digits - 1) / 9 for digit in (6, 7, 8) for digits in range(2, 9)]
_FRACTIONS = [10.0**digits - part for digits in range(2, 7) for part in (0.1, 0.01)]
_LIMITS = [
    255,
    32767,
    32768,
    65535,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2.0**63,
    1e20,
    1e30,
    9.96921e36,
    3.4028235e38,
]
_SIZES = [*_NINES, *_REPEATED, *_FRACTIONS, *_LIMITS]
_CODES = np.array(sorted({-1.0, *_SIZES, *(-size for size in _SIZES)}))

_MOST_A_SIDE = 4  # codes, as in 97, 98 and 99
_LEAST_ROWS = 3  # that have a short code. A real value is rarely 999 exactly, but may well be 9
_LONG = 999
_DEVIATIONS, _STEPS = 2, 3  # how far a code lies from all real values, in their deviations and their steps


def sentinels(sample: Sample, used: Collection[str], knots: Mapping[str, Knots]) -> list[Notice]:
    """A code is one of the usual numbers, and lies alone beyond the column's other values."""
    numbers, holders = sample.rows.numbers, defaultdict(list)
    if not numbers.size:
        return []
    ends = np.stack([np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1)]).astype(float)
    ends = np.stack([np.fmin(ends[0], sample.extremes[0]), np.fmax(ends[1], sample.extremes[1])])
    for i, name in enumerate(sample.rows.numeric if knots else ()):
        ends[:, i] = _raw(ends[:, i], knots.get(name))
    for i in np.flatnonzero(~np.isnan(_as_code(ends)).all(axis=0)).tolist():
        if (name := sample.rows.numeric[i]) in used:
            values = _raw(numbers[i][~np.isnan(numbers[i])].astype(float), knots.get(name))
            unsampled = [end for end in ends[:, i] if not np.isclose(end, values, rtol=1e-6).any()]
            for code in _codes_in(np.append(values, unsampled * _LEAST_ROWS)):
                holders[f"{code:.10g}" if abs(code) >= 1e10 or code % 1 else str(int(code))].append(name)
    return [Notice("missing_code", names, {"value": code}) for code, names in sorted(holders.items())]


def _raw(scores: Floats, knots: Knots | None) -> Floats:
    """Undoes the rank transform."""
    return (
        np.asarray(np.interp(scores, knots.scores, knots.values)) if knots and len(knots.values) else scores
    )


def _as_code(values: Floats) -> Floats:
    """The code that each value is, to float32's accuracy, or else NaN."""
    above = np.clip(np.searchsorted(_CODES, values), 1, len(_CODES) - 1)
    nearest = np.where(values - _CODES[above - 1] < _CODES[above] - values, _CODES[above - 1], _CODES[above])
    return np.where(np.isclose(values, nearest, rtol=2e-6, atol=0), nearest, np.nan)


def _codes_in(values: Floats) -> Iterator[float]:
    distinct, counts = np.unique(values, return_counts=True)
    codes = _as_code(distinct)
    n_low, n_high = (int(np.cumprod(~np.isnan(side[:_MOST_A_SIDE])).sum()) for side in (codes, codes[::-1]))
    # The other side's outermost codes are kept out of the comparison, or −999 and 999 would hide each other.
    is_long = np.abs(codes) >= _LONG
    for sign, n_own, n_other in ((1, n_high, n_low), (-1, n_low, n_high)):
        signed_values, weights, names = sign * distinct[::sign], counts[::sign], codes[::sign]
        first = int(is_long[::sign][:n_other].sum())
        for cut in range(max(len(signed_values) - n_own, first + 2), len(signed_values)):
            if _is_apart(
                signed_values[first:cut], weights[first:cut], signed_values[cut], weights[cut:].sum(), sign
            ):
                yield from names[cut:].tolist()
                break


def _is_apart(others: Floats, counts: Ints, code: float, n_rows: int, sign: int) -> bool:
    """`others` rise towards the code. With `sign` −1, all have been negated."""
    if code <= 0 or (n_rows < _LEAST_ROWS and code < _LONG):
        return False
    mean = np.average(others, weights=counts)
    deviation, gap = np.sqrt(np.average((others - mean) ** 2, weights=counts)), code - others[-1]
    is_lone_negative = sign < 0 and others[-1] <= 0 and len(others) > 10
    return bool(
        gap >= _STEPS * np.median(np.diff(others)) and (gap >= _DEVIATIONS * deviation or is_lone_negative)
    )
