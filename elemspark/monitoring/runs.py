"""Runs of steps in which a variable is stuck or missing, and when such a run is too long."""

from __future__ import annotations

import numpy as np

from elemspark.monitoring.contributions import Judged, Scorer
from elemspark.util.arrays import Bools, Floats, Ints

RUNS = ("stuck", "missing")
MEMORY = 48  # steps, before which nothing counts for an alarm
BRIDGED_STEPS = 6.5  # a shorter gap in the times does not make the alarm forget
_USUAL_SHARE, _ROOM = 0.001, 3  # a run is too long at so many times the length that this share of steps has
_LEAST_STEPS, _LEAST_ROWS = 3, 8  # of a series, and of a plain table
_STEPS_A_SHARE = 400  # where only the share of such steps is known, as they come in bursts


def repeats(scorer: Scorer, judged: Judged) -> Bools:
    """(names, n) Whether a number equals its step before; in a plain table, its row before."""
    k, is_repeat = len(judged.residuals), np.zeros(judged.contributions.shape, bool)
    np.equal(judged.values[:k, 1:], judged.values[:k, :-1], out=is_repeat[:k, 1:])
    if scorer.is_timed:
        is_repeat &= judged.depths > 0
    is_repeat[scorer.unscored | scorer.is_constant] = False
    return is_repeat


def overlong(is_so: Bools, limits: Floats, depths: Ints | None) -> Bools:
    """(names, n) A series has `depths`, and its runs count from their limit on. Other runs count whole."""
    found, lines = np.zeros(is_so.shape, bool), np.asarray(is_so.any(axis=1))
    lines[lines] = np.count_nonzero(is_so[lines], axis=1) >= limits[lines]
    if lines.any():
        lengths = _ages(is_so[lines], depths)
        if depths is None:
            lengths = lengths + _ages(is_so[lines, ::-1], None)[:, ::-1] - 1
        found[lines] = lengths >= limits[lines, None]
    return found


def limits_from_rows(is_so: Bools, depths: Ints | None) -> Floats:
    """(names,) Infinite where normal rows have runs that are too long to tell.

    A very long run among only brief ones is an outage. It is passed over, so that it hides no later one.
    """
    usual, lines = np.zeros(len(is_so)), is_so.any(axis=1)
    if lines.any():
        ages = _ages(is_so[lines], depths)
        ends, longest, steps = (
            ages.argmax(axis=1)[:, None],
            ages.max(axis=1)[:, None],
            np.arange(is_so.shape[1]),
        )
        is_longest = (steps <= ends) & (steps > ends - longest)
        is_outage = (longest > MEMORY) & (
            np.where(is_longest, 0, ages).max(axis=1, keepdims=True) <= _LEAST_STEPS
        )
        ages[is_longest & is_outage] = 0
        usual[lines] = (
            (ages > 0).mean(axis=1)
            if depths is None
            else np.quantile(ages, 1 - _USUAL_SHARE, axis=1, method="higher")
        )
    if depths is None:
        return limits_from_shares(usual, is_series=False)
    limits = _LEAST_STEPS + _ROOM * usual
    return np.where(limits <= MEMORY, limits, np.inf)


def limits_from_shares(shares: Floats, is_series: bool) -> Floats:
    """A plain table may come in another order, so only a column with hardly any such cell gets a limit."""
    if not is_series:
        return np.where(shares < _USUAL_SHARE, _LEAST_ROWS, np.inf)
    limits = _LEAST_STEPS + np.round(_STEPS_A_SHARE * shares)
    return np.where(limits <= MEMORY, limits, np.inf)


def _ages(is_so: Bools, depths: Ints | None) -> Ints:
    """(lines, n) For how many steps in a row it has been so."""
    steps = np.arange(1, is_so.shape[1] + 1, dtype=np.int32)
    ages = steps - np.maximum.accumulate(np.where(is_so, 0, steps), axis=1)
    return np.asarray(ages if depths is None else np.minimum(ages, depths + 1))
