"""The correlations computed tile by tile where they are needed, so that no process holds p x p.

A tile is some variables, or their residuals, against all the others. It is thresholded where it is made and
capped for each variable, because one common factor makes everything correlate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from elemspark.arrays import Floats, Ints, Runner, Sparse, spans, stripes
from elemspark.covariance.backward import BackwardMap, Entries, Wanted
from elemspark.covariance.correlation import normalised
from elemspark.covariance.problems import CHUNK_CELLS, Lists, Problem, Solved, Solver, chunks
from elemspark.covariance.scratch_rows import ScratchRows
from elemspark.covariance.screening import SCREENED, strongest
from elemspark.covariance.sparse_inverse import sparse_backward_map
from elemspark.errors import InputError
from elemspark.model.features import EXACT, Shapes
from elemspark.model.neighbourhood import Neighbourhood, as_matrix, coefficients

_TILE_CELLS = 2**27  # 512 MiB of float32
_MAX_KEPT = 256  # entries a variable in the thresholded covariance of the elementary method


class TiledCovariances:
    """Implements `problems.Covariances`."""

    def __init__(self, data: ScratchRows, shapes: Shapes, run: Runner, slots: int) -> None:
        self.data, self.shapes, self.run, self.slots = data, shapes, run, slots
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
        solved = self.run(partial(_solve, self.data, self.shapes, solver), pieces) if pieces else []
        return (one for part in solved for one in part)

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
        return as_matrix(self.run(partial(_tiles, self.data, count, cutoff), pieces), self.size)


def _tiles(data: ScratchRows, count: int, cutoff: float, piece: tuple[Ints, Sparse]) -> Entries:
    """The largest covariances of each recipe (a weighted sum of variables) with every variable."""
    targets, recipes = piece

    def prepare(cells: Any) -> tuple[Any, Any]:
        cells = data.imputed(cells)
        return cells, cells.T if isinstance(cells, np.ndarray) else sparse.csr_array(cells.T)

    parts, offset = data.reader(prepare), data.offset.astype(np.float32)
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
            stripe -= means[rows, None] * offset
            stripe[np.arange(len(own)), own] = 0
            _, local, columns = strongest(np.abs(stripe), np.arange(len(own)), count, cutoff)
            entries.append((stripe[local, columns].astype(np.float64), own[local], columns))
    values, owners, columns = map(np.concatenate, zip(*entries, strict=True))
    return values, owners.astype(np.int32), columns.astype(np.int32)


def _solve(data: ScratchRows, shapes: Shapes, solver: Solver[Solved], lists: Lists) -> list[Solved]:
    parts = data.reader()
    return [
        one for some in chunks(lists, shapes, CHUNK_CELLS) for one in solver(_problems(data, parts, some))
    ]


def _problems(data: ScratchRows, parts: Callable[[], Iterator[Any]], lists: Lists) -> list[Problem]:
    """Each list's correlations, in float64, from its own columns of the data."""
    totals: list[Any] = [0.0] * len(lists)
    for cells in parts():
        for at, members in enumerate(lists):
            totals[at] = totals[at] + _sums(cells[members], data.has_gaps)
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


def _sums(cells: Any, has_gaps: bool) -> Floats:
    """The four matrices that `normalised` takes; or, with no gaps, the sums and beside them the products."""
    if not isinstance(cells, np.ndarray) and not has_gaps:
        return np.column_stack([cells.sum(axis=1), (cells @ cells.T).toarray()])
    y = cells.astype(np.float64) if isinstance(cells, np.ndarray) else cells.toarray()
    if not has_gaps:
        return np.column_stack([y.sum(axis=1), y @ y.T])
    seen = (~np.isnan(y)).astype(np.float64)
    y = np.nan_to_num(y, copy=False)
    return np.stack([y @ y.T, y @ seen.T, (y * y) @ seen.T, seen @ seen.T])
