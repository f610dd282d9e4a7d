"""The correlations computed tile by tile where they are needed, so that no process holds p x p.

A tile is some variables, or their residuals, against all the others. It is thresholded where it is made and
capped for each variable, because one common factor makes everything correlate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from elemspark.arrays import Floats, Ints, Runner, Sparse, spans, stripes
from elemspark.covariance.backward import BackwardMap, Entries, Wanted
from elemspark.covariance.correlation import normalised
from elemspark.covariance.problems import CHUNK_CELLS, Lists, Problem, Solved, Solver, chunks
from elemspark.covariance.scratch_rows import Part, ScratchRows
from elemspark.covariance.screening import SCREENED, strongest
from elemspark.covariance.sparse_inverse import sparse_backward_map
from elemspark.errors import InputError
from elemspark.model.neighbourhood import Neighbourhood, as_matrix, coefficients
from elemspark.model.shapes import EXACT, Shapes, Whitening

_TILE_CELLS = 2**27  # 512 MiB of float32
_MAX_KEPT = 256  # entries a variable in the thresholded covariance of the elementary method


@dataclass(frozen=True)
class Removed:
    """The correlations are S (R − AAᵀ) S, for the `loadings` A (features, k) and the diagonal `scale` S."""

    loadings: Floats
    scale: Floats
    slack: float = 0

    def of(self, problem: Problem, shapes: Shapes) -> Problem:
        if not self.loadings.size:
            return problem
        members = problem.members
        left = problem.local.less(
            self.loadings[members], self.slack, shapes.kappa(members), self.scale[members]
        )
        np.fill_diagonal(left.matrix, 1)
        return Problem(members, left)


class TiledCovariances:
    """Implements `problems.Covariances`. Categories may only be covariates, which `less` takes out."""

    def __init__(
        self, data: ScratchRows, shapes: Shapes, run: Runner, slots: int, removed: Removed | None = None
    ) -> None:
        self.data, self.shapes, self.run, self.slots = data, shapes, run, slots
        self.removed = removed or Removed(np.zeros((shapes.starts[-1], 0)), np.ones(shapes.starts[-1]))
        self.size = len(shapes.widths)
        self.nu: float | None = None
        self.ridge: float | None = None

    def screen(self) -> Sparse:
        """The strongest correlations, at a threshold that about ten pass by chance for each variable."""
        self.nu = float(-special.ndtri(min(5 / self.size, 0.49)) / np.sqrt(self.shapes.n_rows))
        return abs(self._thresholded(np.arange(self.size), self._identity(), SCREENED, self.nu))

    def residual_screen(self, regressions: Sequence[Neighbourhood], cutoff: float) -> Sparse:
        regressions = [one for one in regressions if one.selected.any() and one.residual[0, 0] > EXACT]
        targets = np.array([one.target for one in regressions], dtype=np.int64)
        scale = (
            sparse.diags(np.array([one.residual[0, 0] for one in regressions]) ** -0.5)
            if regressions
            else None
        )
        if scale is None:
            return sparse.csr_array((self.size, self.size))
        recipes = sparse.csr_array(
            scale @ (self._identity() - coefficients(regressions, self.shapes))[targets]
        )
        return abs(self._thresholded(targets, recipes, SCREENED, cutoff))

    def solve(self, solver: Solver[Solved], lists: Lists) -> Iterable[Solved]:
        n_tasks = min(self.slots * -(-len(lists) // (50_000 * self.slots)), len(lists))
        pieces = [lists[first::n_tasks] for first in range(n_tasks)]
        task = partial(_solve, self.data, self.shapes, self.removed, solver)
        solved = self.run(task, pieces) if pieces else []
        return (one for part in solved for one in part)

    def entries(self, first: Ints, second: Ints) -> Floats:
        order = np.argsort(first, kind="stable")
        targets, begins = np.unique(first[order], return_index=True)
        lists = list(map(np.append, targets, np.split(second[order], begins[1:])))
        solved = dict(self.solve(_first_lines, lists))
        return np.concatenate([[], *(solved[target] for target in targets.tolist())])[np.argsort(order)]

    def times(self, matrix: Floats) -> Floats:
        """With gaps, R is that of cells at their means, scaled up by the shares that each pair has."""
        data, loadings, scale = self.data, self.removed.loadings, self.removed.scale[:, None]
        seen, matrix = data.seen[:, None], matrix * scale
        n_tasks = min(self.slots, len(data.shards))
        pieces = [replace(data, shards=data.shards[first::n_tasks]) for first in range(n_tasks)]
        product = np.sum(self.run(partial(_times, matrix / seen), pieces), axis=0) / data.n_rows
        product = (product - np.outer(data.offset, data.offset @ (matrix / seen))) / seen + matrix * (
            1 - 1 / seen
        )
        return np.asarray((product - loadings @ (loadings.T @ matrix)) * scale)

    def less(self, kept: Ints, loadings: Floats, slack: float = 0) -> tuple[TiledCovariances, Whitening]:
        shapes, before = self.shapes.only(kept), self.removed
        whitening = Whitening.of(shapes, 1 - (loadings**2).sum(axis=1), {})
        removed = Removed(
            np.hstack([before.loadings[kept], loadings / before.scale[kept, None]]),
            before.scale[kept] * whitening.inverse.diagonal(),
            max(before.slack, slack),
        )
        shapes = shapes.less(loadings.shape[1], slack > 0)
        return TiledCovariances(self.data.only(kept), shapes, self.run, self.slots, removed), whitening

    def backward_map(
        self, scale: Floats, nu: float | None, ridge: float | None, usual_nu: float, wanted: Wanted
    ) -> BackwardMap:
        if not (scale == 1).all():
            raise InputError(
                "The tile solver works on correlations. Remove --no-standardize, or use --solver dense."
            )
        threshold = usual_nu if nu is None else nu
        kept = self._thresholded(np.arange(self.size), self._identity(), _MAX_KEPT + 1, max(threshold, 1e-30))
        full = np.diff(kept.indptr) > _MAX_KEPT
        if full.any():
            threshold = float(
                np.abs(kept[np.flatnonzero(full)].data).reshape(-1, _MAX_KEPT + 1).min(axis=1).max()
            )
            if nu is not None:
                raise InputError(
                    f"With nu = {nu:g}, some variable keeps over {_MAX_KEPT} correlations, the limit of the "
                    f"tile solver. --nu {threshold * 1.01:.3g} works; or use the default method."
                )
        ridge = nu if ridge is None else ridge
        return sparse_backward_map(kept, threshold, ridge, wanted, self.run, self.slots)

    def _identity(self) -> Sparse:
        return sparse.csr_array(sparse.identity(self.size))

    def _thresholded(self, targets: Ints, recipes: Sparse, count: int, cutoff: float) -> Sparse:
        # Every task reads the data, so there are few; but none runs for much over a minute.
        cost = len(targets) * sum(shard.n_bytes for shard in self.data.shards) / 2
        n_tasks = self.slots * int(np.ceil(cost / 2e13 / self.slots))
        pieces = [(targets[span], recipes[span]) for span in spans(len(targets), -(-len(targets) // n_tasks))]
        return as_matrix(self.run(partial(_tiles, self.data, self.removed, count, cutoff), pieces), self.size)


def _tiles(
    data: ScratchRows, removed: Removed, count: int, cutoff: float, piece: tuple[Ints, Sparse]
) -> Entries:
    """The largest covariances of each recipe (a weighted sum of variables) with every variable."""
    targets, recipes = piece[0], sparse.csr_array(piece[1] @ sparse.diags(removed.scale))

    def prepare(part: Part) -> tuple[Any, Any]:
        cells = data.rooted(part)
        return cells, cells.T if isinstance(cells, np.ndarray) else sparse.csr_array(cells.T)

    parts, scale = data.reader(prepare), removed.scale.astype(np.float32)
    offset = np.column_stack([data.offset, removed.loadings * data.seen[:, None]]).astype(np.float32)
    height = min(1024, max(1, _TILE_CELLS // len(offset)))
    space, entries = np.empty((height, len(offset)), np.float32), []
    for span in spans(len(targets), height):
        tile, weights = space[: span.stop - span.start], (recipes[span] / data.n_rows).astype(np.float32)
        for at, (cells, transposed) in enumerate(parts()):
            if at == 0 and isinstance(cells, np.ndarray):
                np.matmul(weights @ cells, transposed, out=tile)
            else:
                product = weights @ cells @ transposed
                product = product if isinstance(product, np.ndarray) else product.toarray()
                tile[:] = tile + product if at else product
        means = (recipes[span] @ offset).astype(np.float32)
        for rows in stripes(len(tile), 2 * len(offset)):
            own, stripe = targets[span][rows], tile[rows]
            if removed.loadings.size:
                stripe -= means[rows] @ offset.T
                stripe *= scale
            else:
                stripe -= means[rows] * offset.T
            stripe[np.arange(len(own)), own] = 0
            _, local, columns = strongest(np.abs(stripe), np.arange(len(own)), count, cutoff)
            entries.append((stripe[local, columns].astype(np.float64), own[local], columns))
    values, owners, columns = map(np.concatenate, zip(*entries, strict=True))
    return values, owners.astype(np.int32), columns.astype(np.int32)


def _first_lines(problems: Sequence[Problem]) -> list[tuple[int, Floats]]:
    return [(int(problem.members[0]), problem.local.matrix[0, 1:].copy()) for problem in problems]


def _times(matrix: Floats, data: ScratchRows) -> Floats:
    total = np.zeros(matrix.shape)
    for part in data.parts():
        cells = data.rooted(part)
        total += cells @ (cells.T @ matrix.astype(cells.dtype))
    return total


def _solve(
    data: ScratchRows, shapes: Shapes, removed: Removed, solver: Solver[Solved], lists: Lists
) -> list[Solved]:
    parts, solved = data.reader(), list[Solved]()
    for some in chunks(lists, shapes, CHUNK_CELLS):
        solved += solver([removed.of(problem, shapes) for problem in _problems(data, parts, some)])
    return solved


def _problems(data: ScratchRows, parts: Callable[[], Iterator[Part]], lists: Lists) -> list[Problem]:
    """Each list's correlations, in float64, from its own columns of the data."""
    totals: list[Any] = [0.0] * len(lists)
    for part in parts():
        for at, members in enumerate(lists):
            totals[at] = totals[at] + _sums(part.cells[members], part.weights, data.has_gaps)
    problems, n = [], data.n_rows
    for members, total in zip(lists, totals, strict=True):
        widths = np.ones(len(members), np.int64)
        if data.has_gaps:
            local = normalised(total[0], total[1], total[2], total[3], widths, n)
        else:
            local = normalised(
                total[:, 1:], total[:, :1], np.diagonal(total, 1)[:, None], np.array([[n]]), widths, n
            )
        problems.append(Problem(members, local))
    return problems


def _sums(cells: Any, weights: Floats | None, has_gaps: bool) -> Floats:
    """The four matrices that `normalised` takes; or, with no gaps, the sums and beside them the products."""
    if not isinstance(cells, np.ndarray) and not has_gaps:
        weighted = cells if weights is None else cells @ sparse.diags(weights)
        return np.column_stack([weighted.sum(axis=1), (weighted @ cells.T).toarray()])
    y = cells.astype(np.float64) if isinstance(cells, np.ndarray) else cells.toarray()
    if not has_gaps:
        weighted = y if weights is None else y * weights
        return np.column_stack([weighted.sum(axis=1), weighted @ y.T])
    seen = (~np.isnan(y)).astype(np.float64)
    y = np.nan_to_num(y, copy=False)
    weighted, counted = (y, seen) if weights is None else (y * weights, seen * weights)
    return np.stack([weighted @ y.T, weighted @ seen.T, (weighted * y) @ seen.T, counted @ seen.T])
