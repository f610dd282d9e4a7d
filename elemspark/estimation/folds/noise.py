"""What a slice notes of its numbers' noise, for equation 41, while it still has the rows."""

from __future__ import annotations

import numpy as np

from elemspark.estimation.folds.cells import FoldCells
from elemspark.estimation.search.noise import are_ratings, wild_share
from elemspark.util.arrays import Bools, Floats

_COMPARED_ROWS = 4096  # that tell which number is closest to which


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


def _less_past(own: Floats, values: Floats, past: int | None) -> Floats:
    if past is None:
        return own
    return np.asarray(own - values[past] * (own @ values[past]) / max(values[past] @ values[past], 1e-300))
