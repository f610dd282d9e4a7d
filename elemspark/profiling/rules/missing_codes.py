"""Numbers that stand for a missing cell, such as −999 for a dead sensor or 99 for a refusal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling.preview import Preview
from elemspark.profiling.thresholds import CODE_GAP_DEVIATIONS, ODD_CODE_GAP_DEVIATIONS, ODD_CODE_ROWS
from elemspark.table.text import FEW_VALUES
from elemspark.util.arrays import Bools, Floats, Ints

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
_STEPS = 3  # of the usual step between a column's values, that lie between a code and them all
_LEAST_ODD_NEGATIVE = 9
_HEAP = 4  # times the rows of any value nearby


def decide(preview: Preview) -> list[Decision]:
    """A code lies alone beyond a column's other values. Once known, it counts wherever it is heaped up."""
    names = [name for name in preview.numeric if name not in preview.plan.codes]
    holders = defaultdict[float, list[str]](list)
    for name in _with_suspect_ends(preview, names):
        values = preview.numbers[name][np.isfinite(preview.numbers[name])]
        unsampled = [end for end in preview.findings.extremes.get(name, ()) if end not in values]
        for code in [*_codes_in(np.append(values, unsampled * _LEAST_ROWS))] or _odd_codes(values):
            holders[code].append(name)
    if len(holders.get(0, ())) == 1:  # in one column alone, 0 is more likely a value
        del holders[0]

    decisions = []
    for code, found in sorted(holders.items()):
        text = f"{code:.10g}" if abs(code) >= 1e10 or code % 1 else str(int(code))
        rows = np.logical_or.reduce([preview.numbers[name] == code for name in found])
        heaped = [
            name
            for name in names
            if code and name not in found and _is_heap(preview.numbers[name], code, rows)
        ]
        decisions += [
            Decision(name, "missing_code", text, "it lies far from all other values")
            for name in found + heaped
        ]
    return decisions


def _with_suspect_ends(preview: Preview, names: list[str]) -> list[str]:
    """Those whose least or greatest value is a usual code, or is repeated."""
    suspects = []
    for name in names:
        values = preview.numbers[name]
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
        n_repeated = max(np.count_nonzero(values == least), np.count_nonzero(values == most))
        suspects.append((least, most, *preview.findings.extremes.get(name, (least, most)), n_repeated))
    ends = np.array(suspects).reshape(-1, 5)
    is_suspect = ~np.isnan(_as_code(ends[:, :4])).all(axis=1) | (ends[:, 4] >= ODD_CODE_ROWS)
    return [name for name, suspect in zip(names, is_suspect, strict=True) if suspect]


def _odd_codes(values: Floats) -> list[float]:
    """Any round number at one end, in a column that is otherwise spread over many values."""
    distinct, counts = np.unique(values, return_counts=True)
    codes = []
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))) if len(distinct) > FEW_VALUES else ():
        code, others = float(distinct[end]), distinct[rest]
        deviation = np.sqrt(np.cov(others, fweights=counts[rest]))
        is_far = abs(code - others[end]) >= ODD_CODE_GAP_DEVIATIONS * deviation
        is_lone_negative = code <= -_LEAST_ODD_NEGATIVE and others[0] >= 0
        is_round = code == float(f"{code:.3g}") and code % 1 == 0
        if ODD_CODE_ROWS <= counts[end] < len(values) / 2 and is_round and (is_far or is_lone_negative):
            codes.append(code)
    return codes


def _is_heap(values: Floats, code: float, coded_rows: Bools) -> bool:
    """Whether far more rows have a code than any value near it, and mostly where other columns have it."""
    if (count := np.count_nonzero(is_code := values == code)) < ODD_CODE_ROWS:
        return False
    distinct, counts = np.unique(values[~is_code & ~np.isnan(values)], return_counts=True)
    nearest = counts[np.argsort(np.abs(distinct - code))[:FEW_VALUES]]
    is_together = 2 * np.count_nonzero(is_code & coded_rows) > count
    return bool(
        len(distinct) > FEW_VALUES and count > _HEAP * nearest.max() and (is_together or abs(code) >= _LONG)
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
        gap >= _STEPS * np.median(np.diff(others))
        and (gap >= CODE_GAP_DEVIATIONS * deviation or is_lone_negative)
    )
