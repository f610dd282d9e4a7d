"""One variable's regression on its candidates, and all the regressions as one matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from elemspark.arrays import Bools, Floats, Ints, Sparse
from elemspark.model.shapes import Shapes


@dataclass(frozen=True)
class Neighbourhood:
    """The outcome of a stepwise regression.

    Each candidate is tested given the other selected ones. Its `statistic` is χ² with `df` degrees of
    freedom, or NaN where it could not be tested. `effect` and `error` are its weight and that weight's
    standard error. `slopes` (target features x candidate features) has the coefficients that a candidate has,
    or would have if it were added.
    """

    target: int
    candidates: Ints
    selected: Bools
    statistic: Floats
    df: Ints
    effect: Floats
    error: Floats
    slopes: Floats
    residual: Floats

    @classmethod
    def untested(cls, target: int, neighbours: Ints, slopes: Floats, residual: Floats) -> Neighbourhood:
        ones, unknown = np.ones(len(neighbours), np.int16), np.full(len(neighbours), np.nan)
        return cls(target, neighbours, ones > 0, unknown, ones, unknown, unknown, slopes, residual)

    @property
    def members(self) -> Ints:
        """The target, and then the selected candidates."""
        return np.append(self.target, self.candidates[self.selected])

    def selecting(self, selected: Bools) -> Neighbourhood:
        return replace(self, selected=selected)

    def slopes_on(self, candidate: int, shapes: Shapes) -> Floats:
        """The block of slopes on one candidate, which is empty for any other variable."""
        return np.asarray(
            self.slopes[:, np.repeat(self.candidates == candidate, shapes.widths[self.candidates])]
        )


@dataclass(frozen=True)
class Search:
    """Each variable's regression. `redundant` has those set aside as functions of others, with theirs.

    `capped` has the variables whose search was stopped by a limit.
    """

    neighbourhoods: dict[int, Neighbourhood]
    redundant: dict[int, Neighbourhood]
    capped: set[int] = field(default_factory=set)

    @property
    def n_pairs(self) -> float:
        return len(self.neighbourhoods) * (len(self.neighbourhoods) - 1) / 2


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
