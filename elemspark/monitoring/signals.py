"""What the alarm watches in a series. Each signal needs two odd steps or more, so that one pages nobody."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from elemspark.monitoring.deviations import Deviations
from elemspark.util.arrays import Floats

JUMPS = ("jump", "relation_jump")
LASTING = {
    "level": 8,
    "slow_level": 32,
    "relation": 8,
    "slow_relation": 32,
}  # with the steps that they average
SIGNALS = (*JUMPS, *LASTING, "spread")
_SPREAD_STEPS = 4


def signals(deviations: Deviations) -> Iterator[Floats]:
    """(names, n) for each of SIGNALS in turn. All are sizes, and 0 where a cell is missing.

    jump       how far both of the last two steps lie from the median of the three before them
    lasting    the mean of the last steps' running medians
    spread     the same of the conditional deviation's moves from step to step
    """
    medians = [_median_of_three(deviations, lines, 1) for lines in deviations.held]
    is_seen, is_settled = ~deviations.is_missing, deviations.depths >= 4
    for lines, median in zip(deviations.held, medians, strict=True):
        before = deviations.earlier(median, 2)
        now, last = lines - before, deviations.earlier(lines, 1) - before
        yield np.maximum(np.maximum(np.minimum(now, last), -np.maximum(now, last)), 0) * (
            is_seen & is_settled
        )
    for median in medians:
        yield np.abs(lately := _window_mean(deviations, median, 1, LASTING["level"])) * is_seen
        yield np.abs(_window_mean(deviations, lately, LASTING["level"], LASTING["slow_level"])) * is_seen
    moves = np.abs(deviations.held[1] - deviations.earlier(deviations.held[1], 1)) * (deviations.depths > 0)
    yield _window_mean(deviations, _median_of_three(deviations, moves, 2), 1, _SPREAD_STEPS) * is_seen


def evidence(signal: Floats, scale: Floats, tail: Floats) -> Floats:
    """(names, n) The square of −log of a signal's chance, among those beyond its `scale` in a Pareto tail."""
    ratios = np.maximum(signal * (1 / scale[:, None]).astype(np.float32), 1)
    return np.asarray(np.square(np.log(ratios, out=ratios) * tail[:, None].astype(np.float32)))


def _median_of_three(deviations: Deviations, lines: Floats, spacing: int) -> Floats:
    last, before = deviations.earlier(lines, spacing), deviations.earlier(lines, 2 * spacing)
    return np.asarray(np.maximum(np.minimum(lines, last), np.minimum(np.maximum(lines, last), before)))


def _window_mean(deviations: Deviations, means: Floats, width: int, wanted: int) -> Floats:
    """From `means` of `width` steps. It doubles them, since a running total would carry one vast value on."""
    factor = width / wanted
    while width < wanted:
        means, width = means + deviations.earlier(means, width), 2 * width
    return means * factor
