"""One variable's regression on its candidates, and all the regressions as one matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.arrays import Bools, Floats, Ints, Sparse
from elemspark.model.features import Shapes


@dataclass(frozen=True)
class Neighbourhood:
    """The outcome of a stepwise regression.

    Each candidate is tested given the other selected ones. Its `statistic` is χ² with `df` degrees of
    freedom, or NaN where nothing was left to explain. `slopes` (target features x candidate features) has
    the coefficients that a candidate has, or would have if it were added.
    """

    target: int
    candidates: Ints
    selected: Bools
    statistic: Floats
    df: Ints
    slopes: Floats
    residual: Floats


def as_matrix(entries: Iterable[tuple[Floats, Ints, Ints]], size: int) -> Sparse:
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(size, size))


def coefficients(regressions: Iterable[Neighbourhood], shapes: Shapes) -> Sparse:
    """Features x features: each target's slopes on its selected neighbours."""
    entries: list[tuple[Floats, Ints, Ints]] = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    for one in regressions:
        columns = shapes.features_of(one.candidates[one.selected])
        rows = np.arange(shapes.starts[one.target], shapes.starts[one.target + 1])
        slopes = one.slopes[:, np.repeat(one.selected, shapes.widths[one.candidates])]
        entries.append((slopes.ravel(), np.repeat(rows, len(columns)), np.tile(columns, len(rows))))
    return as_matrix(entries, int(shapes.starts[-1]))
