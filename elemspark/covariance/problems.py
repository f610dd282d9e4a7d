"""What the regressions ask of the correlations: candidates, and small matrices among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from elemspark.covariance.backward import BackwardMap, Wanted
from elemspark.covariance.correlation import Correlation
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.shapes import Shapes, Whitening
from elemspark.util.arrays import Floats, Ints, Sparse

Lists = Sequence[Ints]  # each is a target and then its candidates

CHUNK_CELLS = 2**23  # numbers in the matrices of the problems that are solved together: 64 MiB


@dataclass(frozen=True)
class Problem:
    """`members` is the target and then its candidates; `local` is the correlation of their features."""

    members: Ints
    local: Correlation


Solved = TypeVar("Solved")
Solver = Callable[[Sequence[Problem]], Iterable[Solved]]


class Covariances(Protocol):
    """Access to the correlations, whether they are held whole or computed from tiles of the data."""

    shapes: Shapes
    nu: float | None
    ridge: float | None

    def backward_map(
        self, scale: Floats, nu: float | None, ridge: float | None, usual_nu: float, wanted: Wanted
    ) -> BackwardMap:
        """Elem-GGM's inverse, for variables whose deviations are `scale`."""

    def screen(self) -> Sparse:
        """Variables x variables: a positive strength for each variable's likeliest neighbours."""

    def residual_screen(self, regressions: Sequence[Neighbourhood], cutoff: float) -> Sparse:
        """Likewise, the variables that correlate with these residuals by more than `cutoff`."""

    def solve(self, solver: Solver[Solved], lists: Lists) -> Iterable[Solved]:
        """Hand `solver` the problem of each list, a few at a time and wherever the correlations are."""

    def entries(self, first: Ints, second: Ints) -> Floats:
        """The correlation of each of these pairs of plain numbers."""

    def times(self, matrix: Floats) -> Floats:
        """R times a matrix (features, k)."""

    def partial_out(self, kept: Ints, loadings: Floats, slack: float = 0) -> tuple[Covariances, Whitening]:
        """`Correlation.partial_out` for the rising variables `kept`, whose features have the `loadings`.

        Each direction that is taken out costs a row.
        """


def chunks(lists: Lists, shapes: Shapes, cells: int) -> Iterator[Lists]:
    """Runs of lists, shortest first, whose matrices hold about `cells` numbers between them."""
    sizes = shapes.n_features(lists).tolist()
    run: list[Ints] = []
    for i in np.argsort(sizes, kind="stable").tolist():
        if run and (len(run) + 1) * sizes[i] ** 2 > cells:
            yield run
            run = []
        run.append(lists[i])
    if run:
        yield run
