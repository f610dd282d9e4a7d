"""The correlations as one matrix on the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from elemspark.covariance.backward import BackwardMap, Wanted, backward_map
from elemspark.covariance.correlation import Correlation
from elemspark.covariance.inverse import SMALL, chosen_inverse, default_nu
from elemspark.covariance.problems import CHUNK_CELLS, Lists, Problem, Solved, Solver, chunks
from elemspark.covariance.screening import SCREENED, Entries, block_sizes, strongest
from elemspark.model.neighbourhood import Neighbourhood, as_matrix, coefficients
from elemspark.model.shapes import EXACT, Shapes, Whitening
from elemspark.util.arrays import Floats, Ints, Sparse, spans, times_dense
from elemspark.util.machine import cores, on_threads, one_blas_thread

_SCREENED_FEATURES = 200  # that a variable's first candidates have between them, on average
_CHEAP_INVERSE = 5000  # features, whose inverse takes under a second


class DenseCovariances:
    """Implements `problems.Covariances`. After `screen`, `nu` and `ridge` are the values that it used."""

    def __init__(self, correlation: Correlation, shapes: Shapes) -> None:
        self.correlation, self.shapes = correlation, shapes
        self._screened = int(np.clip(_SCREENED_FEATURES // shapes.widths.mean(), 3, SCREENED))
        self.nu: float | None = None
        self.ridge: float | None = None

    def backward_map(
        self, scale: Floats, nu: float | None, ridge: float | None, usual_nu: float, wanted: Wanted
    ) -> BackwardMap:
        matrix = self.correlation.matrix
        covariance = matrix if (scale == 1).all() else matrix * np.outer(scale, scale)
        return backward_map(covariance, nu, ridge, usual_nu, wanted)

    def screen(self) -> Sparse:
        """The strongest partial correlations of the elementary estimate. Float32 can rank many.

        In two cases the strongest correlations start the search instead, and the residuals find the rest.
        With more features than rows, the inverse ranks no better, and a large one costs more than the scan.
        With many levels, each variable is costly to test and the inverse is vast for so few of them.
        """
        shapes, p, matrix = self.shapes, len(self.shapes.widths), self.correlation.matrix
        count, scale = self._screened, None
        if len(matrix) <= (max(_CHEAP_INVERSE, shapes.n_rows) if count == SCREENED else SMALL):
            nu = default_nu(shapes.n_rows, p)
            dtype = np.float64 if len(matrix) <= SMALL else np.float32
            # Thresholding single entries of a block would depend on how its levels were coded.
            inverse = chosen_inverse(matrix, 0 if shapes.levels else nu, dtype, floor=2 * nu)
            self.nu, self.ridge, matrix, count = inverse.nu, inverse.ridge, inverse.matrix, SCREENED
            scale = np.diagonal(matrix) ** -0.5

        def best(targets: Ints) -> Entries:
            scores = matrix[rows := shapes.features_of(targets)]
            if scale is not None:
                scores *= scale[rows, None]
                scores *= scale
            return strongest(self._sizes(scores, targets), targets, count)

        return self._by_groups(best, np.arange(p))

    def residual_screen(self, regressions: Sequence[Neighbourhood], cutoff: float) -> Sparse:
        shapes, matrix = self.shapes, self.correlation.matrix
        recipes = sparse.csr_array(sparse.identity(len(matrix)) - coefficients(regressions, shapes))
        spread = np.ones(len(shapes.widths))
        spread[[regression.target for regression in regressions]] = [
            np.trace(regression.residual) / len(regression.residual) for regression in regressions
        ]
        spread = np.sqrt(np.where(spread > EXACT, spread, np.inf))

        def best(targets: Ints) -> Entries:
            covariances = times_dense(recipes[shapes.features_of(targets)], matrix)
            covariances /= np.repeat(spread[targets], shapes.widths[targets])[:, None]
            return strongest(self._sizes(covariances, targets), targets, SCREENED, cutoff)

        return self._by_groups(best, np.array([regression.target for regression in regressions]))

    def solve(self, solver: Solver[Solved], lists: Lists) -> Iterable[Solved]:
        """Only wide blocks spend enough of their time outside Python's lock to gain by threads."""
        n_threads = cores() if self._screened < SCREENED else 1
        for some in chunks(lists, self.shapes, CHUNK_CELLS):
            shares = [some[first::n_threads] for first in range(n_threads)]
            with one_blas_thread():
                parts = on_threads(lambda share: list(solver(self.problems(share))), shares)
            yield from chain.from_iterable(parts)

    def entries(self, first: Ints, second: Ints) -> Floats:
        return np.asarray(self.correlation.matrix[first, second])

    def times(self, matrix: Floats) -> Floats:
        return self.correlation.matrix @ matrix

    def partial_out(
        self, kept: Ints, loadings: Floats, slack: float = 0
    ) -> tuple[DenseCovariances, Whitening]:
        shapes, is_all = self.shapes.only(kept), len(kept) == len(self.shapes.widths)
        of_kept = self.correlation if is_all else self.correlation.among(self.shapes.features_of(kept))
        blocks = {
            i: of_kept.matrix[span, span] - loadings[span] @ loadings[span].T
            for i in shapes.levels
            for span in [slice(*shapes.starts[i : i + 2])]
        }
        whitening = Whitening.from_variances(
            shapes, np.diagonal(of_kept.matrix) - (loadings**2).sum(axis=1), blocks
        )
        inverse = whitening.inverse if shapes.levels else whitening.inverse.diagonal()
        left = of_kept.partial_out(loadings, slack, self.shapes.kappa(kept), inverse)
        single = shapes.starts[:-1][shapes.widths == 1]
        left.matrix[single, single] = 1
        return DenseCovariances(
            left, shapes.partial_out(loadings.shape[1], slack > 0).whitened(whitening)
        ), whitening

    def problems(self, lists: Lists) -> list[Problem]:
        return [
            Problem(members, self.correlation.among(self.shapes.features_of(members))) for members in lists
        ]

    def _by_groups(self, best: Callable[[Ints], Entries], targets: Ints) -> Sparse:
        size = 2**19 // int(self.shapes.starts[-1] * self.shapes.widths.mean())
        with one_blas_thread():
            entries = on_threads(best, (targets[span] for span in spans(len(targets), size)))
        return as_matrix(entries, len(self.shapes.widths))

    def _sizes(self, correlations: Floats, targets: Ints) -> Floats:
        """Targets x variables: each block of correlations as one number, less what noise alone would give."""
        shapes = self.shapes
        if shapes.levels:
            sizes = block_sizes(correlations, shapes.widths[targets], shapes.widths, shapes.n_rows)
        else:
            sizes = np.abs(correlations, out=correlations)
        sizes[np.arange(len(targets)), targets] = 0
        return np.asarray(sizes)
