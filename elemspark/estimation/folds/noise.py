"""What a slice notes of its numbers' noise, for equation 41, while it still has the rows."""

from __future__ import annotations

import numpy as np
from scipy import special

from elemspark.estimation.folds.cells import FoldCells
from elemspark.estimation.search.noise import are_ratings, wild_share
from elemspark.plan.plan import Plan
from elemspark.util.arrays import Bools, Floats

_COMPARED_ROWS = 4096  # that tell which number is closest to which
_KNOT_ERROR = 5  # times 1/rows. A normal column has 2.4 on average, and the worst columns make the edges


def noise_of(cells: FoldCells, values: Floats) -> tuple[Bools, Floats]:
    """(cells,) each: which are ratings; and the variance that the paired ones have of lone wild values."""
    numbers = [i for i, (_, level, lag) in enumerate(cells.names) if level is None and not lag]
    is_rounded, wild = np.zeros(len(values), bool), np.zeros(len(values))
    is_rounded[numbers] = [are_ratings(cells.raw(i)) for i in numbers]
    if len(paired := [i for i in numbers if i < cells.n_paired]) < 2:
        return is_rounded, wild
    position = {name: i for i, name in enumerate(cells.names)}
    news = [_less_past(values[i], values, position.get((cells.names[i][0], None, 1))) for i in paired]
    some = np.array([own[:: len(own) // _COMPARED_ROWS + 1] for own in news])
    sizes = np.abs(some @ some.T) / np.maximum(np.linalg.norm(some, axis=1), 1e-150)
    np.fill_diagonal(sizes, -1)
    for i, own, closest in zip(paired, news, sizes.argmax(axis=1).tolist(), strict=True):
        wild[i] = wild_share(own, news[closest]) * (own @ own) / len(own)
    return is_rounded, wild


def repeated_shares(cells: FoldCells) -> Floats:
    """(cells,) Of the sampled rows, in which a present number equals the row before."""
    shares = np.zeros(len(cells.names))
    for i, (_, level, lag) in enumerate(cells.names):
        if level is None and not lag and len(values := cells.raw(i)) > 1:
            shares[i] = np.mean(values[1:] == values[:-1])
    return shares


def _less_past(own: Floats, values: Floats, past: int | None) -> Floats:
    if past is None:
        return own
    return np.asarray(own - values[past] * (own @ values[past]) / max(values[past] @ values[past], 1e-300))


def knot_noise(cells: FoldCells, plan: Plan, n_rows: int) -> Floats:
    """(cells,) The variance of a normal score's error, where its knots came from few rows.

    Those were about as many as this slice's `n_rows`, or as its outer scores imply.
    """
    noise = np.zeros(len(cells.names))
    for i, (name, _, lag) in enumerate(cells.names):
        if not lag and name in plan.knots and len(scores := plan.knots[name].scores):
            noise[i] = _KNOT_ERROR / max(0.5 / special.ndtr(-np.ptp(scores) / 2), n_rows)
    return noise
