"""The correlations computed tile by tile where they are needed, so that no process holds p x p.

Tiles are thresholded where they are made, and capped for each variable, because one common factor makes
everything correlate.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse, special

from elemspark.covariance.backward import BackwardMap, Wanted
from elemspark.covariance.local_sums import holds_sums, problems_of
from elemspark.covariance.passes import Passes
from elemspark.covariance.problems import Lists, Problem, Solved, Solver
from elemspark.covariance.removed import Removed
from elemspark.covariance.scratch_rows import Scratch, ScratchRows
from elemspark.covariance.screening import SCREENED, Leaders
from elemspark.covariance.sparse_inverse import sparse_backward_map
from elemspark.model.neighbourhood import Neighbourhood, as_matrix, coefficients
from elemspark.model.shapes import EXACT, Shapes, Whitening
from elemspark.summaries.shards import Read
from elemspark.util import progress
from elemspark.util.arrays import Floats, Ints, Sparse, runs_within, spans
from elemspark.util.errors import InputError

_MOST_KEPT = 256  # correlations a variable, from the first pass
_KEPT_IN_ALL, _LEAST_KEPT = 2**23, 32  # so wider tables keep fewer
# The trial of the second pass takes this share of the variables, or as many as cost so many products (a
# second's worth), and no fewer than the third.
_TRIED, _CHEAP, _LEAST_TRIED = 0.02, 1e11, 500
_STRANGERS = 0.03  # a variable, that would count as hidden neighbours by chance
_TOLERATED = 0.005  # hidden neighbours for each one that is known
_HIDDEN = 2  # times the cutoff: what the correlations that were not kept may add up to, in a residual
_ROUND_SHARE, _PRODUCT_SHARE = 0.4, 0.01  # of the time left, for the progress bar
_TASK_CELLS = 2**25  # that one task's regressions hold: 256 MiB


class TiledCovariances:
    """Implements `problems.Covariances`."""

    def __init__(
        self, data: ScratchRows, shapes: Shapes, scratch: Scratch, removed: Removed | None = None
    ) -> None:
        self.data, self.shapes, self.scratch = data, shapes, scratch
        self.removed = removed or Removed.nothing(shapes.starts[-1])
        self.passes = Passes(data, self.removed, scratch)
        self.size = len(shapes.widths)
        self.nu: float | None = None
        self.ridge: float | None = None

    def screen(self) -> Sparse:
        """The strongest correlations, at a threshold that about ten pass by chance for each variable."""
        self.nu = self._passed_by(10)
        return self._screened(self.nu, np.arange(self.size))

    def residual_screen(self, regressions: Sequence[Neighbourhood], cutoff: float) -> Sparse:
        """A residual is a sum Σ wₖxₖ, so its correlations are sums of those that the first pass kept.

        What that left out is below a floor fₖ. The rows are multiplied again for the residuals in which it
        weighs much, by ‖w ∘ f‖, and for a trial of the others. If that finds neighbours that the sums hid,
        they are multiplied for all; and likewise where variables are blocks, whose signs were not kept.
        """
        shapes, spread = self.shapes, np.zeros(self.size)
        regressions = [regression for regression in regressions if regression.selected.any()]
        spread[[regression.target for regression in regressions]] = [
            regression.residual.trace() / len(regression.residual) for regression in regressions
        ]
        targets = np.flatnonzero(spread > EXACT)
        scale = sparse.diags(np.repeat(np.maximum(spread, EXACT) ** -0.5, shapes.widths))
        recipes = sparse.csr_array(
            scale @ (sparse.identity(shapes.starts[-1]) - coefficients(regressions, shapes))
        )
        exactly = partial(self.passes.residuals, recipes, cutoff)
        n_tried = int(
            max(self.size * _TRIED, _CHEAP / (self.data.feature_bytes / 4 * self.size), _LEAST_TRIED)
        )
        if shapes.levels or len(targets) <= 2 * n_tried:
            return exactly(targets)
        kept, floors = self._first_pass
        hides = (recipes.power(2) @ floors**2)[targets] > (_HIDDEN * cutoff) ** 2
        others = np.random.default_rng(0).permutation(targets[~hides])
        tried, rest = np.sort(others[:n_tried]), np.sort(others[n_tried:])
        found, proposed = exactly(np.union1d(tried, targets[hides])), _summed(recipes, kept, others, cutoff)
        known = proposed[tried] + self._screened(self._passed_by(10), tried)
        beyond = found[tried] > max(self._passed_by(_STRANGERS), cutoff)
        n_hidden = (beyond > known.astype(bool)).sum() - _STRANGERS * len(tried)
        if n_hidden > max(
            _TOLERATED * (recipes[tried].nnz - len(tried)), 3 * np.sqrt(_STRANGERS * len(tried))
        ):
            return found + exactly(rest)
        return found.maximum(proposed)

    def solve(self, solver: Solver[Solved], lists: Lists) -> Iterator[Solved]:
        """A wave of tasks at a time, so that what they bring back can be let go before the next."""
        sizes, slots = self.shapes.n_features(lists), self.scratch.slots
        held = sizes**2 * (4 if (self.data.seen < 1).any() else 1) if holds_sums(self.data) else 4 * sizes
        cells = held + 256  # with Python's own objects
        n_tasks = slots * math.ceil(cells.sum() / _TASK_CELLS / slots)
        pieces = [
            (np.concatenate(lists[span]), np.cumsum([*map(len, lists[span])]))
            for span in runs_within(cells, cells.sum() / max(n_tasks, 1) + cells.max(initial=0))
        ]
        task = partial(_solved, self.shapes, self.removed, solver, self.data)
        share = 1 - (1 - _ROUND_SHARE) ** (min(len(lists) / self.size, 1) * slots / max(len(pieces), slots))
        for wave in spans(len(pieces), slots):
            with progress.stage("", share):
                parts = self.scratch.run(
                    task, pieces[wave], lambda one: self.data.file_names(np.unique(one[0]))
                )
            yield from chain.from_iterable(parts)

    def entries(self, first: Ints, second: Ints) -> Floats:
        if not len(first):
            return np.zeros(0)
        order = np.argsort(first, kind="stable")
        targets, begins = np.unique(first[order], return_index=True)
        lists = np.split(np.insert(second[order], begins, targets), (begins + np.arange(len(begins)))[1:])
        owners, values = map(np.concatenate, zip(*self.solve(_first_lines, lists), strict=True))
        return np.asarray(values[np.argsort(owners, kind="stable")][np.argsort(order)])

    def times(self, matrix: Floats) -> Floats:
        """With gaps, R is that of cells at their means, scaled up by the shares that each pair has."""
        data, loadings, whitening = self.data, self.removed.loadings, self.removed.whitening
        seen, matrix = data.seen[:, None], whitening.T @ matrix
        n_tasks = min(self.scratch.slots, len(data.shards))
        pieces = [replace(data, shards=data.shards[first::n_tasks]) for first in range(n_tasks)]
        with progress.stage("", _PRODUCT_SHARE):
            sums = self.scratch.run(
                partial(_times, matrix / seen), pieces, lambda piece: piece.file_names(np.arange(self.size))
            )
        product = np.sum(sums, axis=0) / data.n_rows - np.outer(data.offset, data.offset @ (matrix / seen))
        product = product / seen + matrix * (1 - 1 / seen)
        return np.asarray(whitening @ (product - loadings @ (loadings.T @ matrix)))

    def partial_out(
        self, kept: Ints, loadings: Floats, slack: float = 0
    ) -> tuple[TiledCovariances, Whitening]:
        shapes = self.shapes.only(kept)
        blocks = {
            i: np.eye(len(features)) - features @ features.T
            for i in shapes.levels
            for features in [loadings[slice(*shapes.starts[i : i + 2])]]
        }
        whitening = Whitening.from_variances(shapes, 1 - (loadings**2).sum(axis=1), blocks)
        removed = self.removed.also(self.shapes.features_of(kept), loadings, whitening, slack)
        shapes = shapes.partial_out(loadings.shape[1], slack > 0).whitened(whitening)
        return TiledCovariances(self.data.only(kept), shapes, self.scratch, removed), whitening

    def backward_map(
        self, scale: Floats, nu: float | None, ridge: float | None, usual_nu: float, wanted: Wanted
    ) -> BackwardMap:
        if not (scale == 1).all():
            raise InputError(
                "The tile solver works on correlations. Remove --no-standardize, or use --solver dense."
            )
        threshold = usual_nu if nu is None else nu
        kept, floors = self.passes.triangle(_MOST_KEPT + 1, max(threshold, 1e-30), exact=True)
        if (np.diff(kept.indptr) > _MOST_KEPT).any():
            threshold = float(floors.max())
            if nu is not None:
                raise InputError(
                    f"With nu = {nu:g}, some variable keeps over {_MOST_KEPT} correlations, the limit of the "
                    f"tile solver, which needs {threshold * 1.01:.3g} or more. Remove --nu, and it is chosen "
                    "for you; or use the default method."
                )

        def run(function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
            return self.scratch.run(lambda _, piece: function(piece), pieces, lambda _: [])

        ridge = nu if ridge is None else ridge
        return sparse_backward_map(kept.astype(np.float64), threshold, ridge, wanted, run, self.scratch.slots)

    def _screened(self, cutoff: float, variables: Ints) -> Sparse:
        leaders, kept = (
            Leaders(np.full(len(variables), cutoff, np.float32), SCREENED),
            self._first_pass[0][variables].tocoo(),
        )
        leaders.add((kept.data, kept.row, kept.col))
        values, rows, columns = leaders.entries()
        return sparse.csr_array((np.abs(values), (rows, columns)), shape=kept.shape)

    def _passed_by(self, n_strangers: float) -> float:
        """The correlation that so many of all the variables exceed by chance."""
        return float(-special.ndtri(min(n_strangers / 2 / self.size, 0.49)) / np.sqrt(self.shapes.n_rows))

    @cached_property
    def _first_pass(self) -> tuple[Sparse, Floats]:
        count = int(np.clip(_KEPT_IN_ALL // self.size, _LEAST_KEPT, _MOST_KEPT))
        return self.passes.triangle(count, self._passed_by(count / 3))


def _summed(recipes: Sparse, kept: Sparse, targets: Ints, cutoff: float) -> Sparse:
    """Each target's strongest sums of the correlations `kept`, with variables outside its own recipe."""
    leaders = Leaders(np.full(kept.shape[0], cutoff, np.float32), SCREENED)
    for some in np.array_split(np.sort(targets), 1 + kept.nnz // 2**20):
        sums = recipes[some] @ kept
        sums = sparse.coo_array(sums - sums.multiply(recipes[some] != 0))
        leaders.add((sums.data.astype(np.float32), some[sums.row], sums.col))
    return abs(as_matrix([leaders.entries()], kept.shape[0]))


def _first_lines(problems: Sequence[Problem]) -> list[tuple[Ints, Floats]]:
    """Each target's correlations with its candidates, and beside each of those the target."""
    owners = np.repeat(
        [problem.members[0] for problem in problems], [len(problem.members) - 1 for problem in problems]
    )
    return [(owners, np.concatenate([problem.local.matrix[0, 1:] for problem in problems]))]


def _times(matrix: Floats, read: Read, data: ScratchRows) -> Floats:
    total, everyone = np.zeros(matrix.shape), np.arange(len(data.columns))
    for shard in data.shards:
        cells = data.filled(read, everyone, [shard])
        total += cells @ (cells.T @ matrix.astype(cells.dtype))
    return total


def _solved(
    shapes: Shapes,
    removed: Removed,
    solver: Solver[Solved],
    data: ScratchRows,
    read: Read,
    joined: tuple[Ints, Ints],
) -> list[Solved]:
    lists = [joined[0][begin:end] for begin, end in pairwise([0, *joined[1].tolist()])]
    return [
        solved
        for problems in problems_of(data, read, lists)
        for solved in solver([removed.taken_from(problem, shapes) for problem in problems])
    ]
