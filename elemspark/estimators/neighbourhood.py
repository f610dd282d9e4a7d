"""One variable's regression on its candidates: the problem, and what comes of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.arrays import Bools, Floats, Ints, Sparse
from elemspark.estimators.correlation import Correlation
from elemspark.estimators.features import Shapes
from elemspark.estimators.significance import EXACT


@dataclass(frozen=True)
class Problem:
    """`members` is the target and then its candidates; `local` is the correlation of their features."""

    members: Ints
    local: Correlation

    def excess(self, shapes: Shapes) -> Floats | None:
        """What missing cells add to the variance of a residual with coefficients b, as bᵀ (excess) b.

        For normal data, feature k adds b² (1/π − 1), where π is its observed share. A rare level rests on a
        few rows, so a gap costs it more: by Cauchy and Schwarz, up to the root of its kurtosis, γ² + 1.
        """
        if self.local.overlap is None:
            return None
        kurtosis = [np.mean(shapes.cells_of(member)[1] ** 2) + 1 for member in self.members.tolist()]
        scale = np.repeat(kurtosis, shapes.widths[self.members]) ** 0.25
        return np.asarray(self.local.matrix * (self.local.overlap - 1) * np.outer(scale, scale))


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


def regression(problem: Problem, shapes: Shapes) -> Neighbourhood:
    """Least squares on all the candidates, with no test. Directions that do not vary are left out."""
    target, candidates = int(problem.members[0]), problem.members[1:]
    matrix, width = problem.local.matrix, shapes.widths[target]
    values, vectors = np.linalg.eigh(matrix[width:, width:])
    slopes = matrix[:width, width:] @ (vectors / np.where(values > EXACT, values, np.inf)) @ vectors.T
    residual = matrix[:width, :width] - slopes @ matrix[width:, :width]
    ones = np.ones(len(candidates), np.int16)
    return Neighbourhood(target, candidates, ones > 0, ones * np.nan, ones, slopes, residual)


def as_matrix(entries: Iterable[tuple[Floats, Ints, Ints]], size: int) -> Sparse:
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(size, size))


def coefficients(found: Iterable[Neighbourhood], shapes: Shapes) -> Sparse:
    """Features x features: each target's slopes on its selected neighbours."""
    entries: list[tuple[Floats, Ints, Ints]] = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    for one in found:
        columns = shapes.features_of(one.candidates[one.selected])
        rows = np.arange(shapes.starts[one.target], shapes.starts[one.target + 1])
        slopes = one.slopes[:, np.repeat(one.selected, shapes.widths[one.candidates])]
        entries.append((slopes.ravel(), np.repeat(rows, len(columns)), np.tile(columns, len(rows))))
    return as_matrix(entries, int(shapes.starts[-1]))
