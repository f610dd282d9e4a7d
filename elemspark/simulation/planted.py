"""Planted graphs and samples from them, for simulations and tests."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import linalg, sparse

from elemspark.util.arrays import Floats, Ints, Sparse, spans
from elemspark.util.errors import InputError

GRAPHS = ("random", "chain", "grid", "hub")
KINDS = ("gaussian", "discrete", "mixed")

_DENSE_FACTOR = 3000
_SWEEPS = 40


@dataclass(frozen=True)
class Planted:
    """A pairwise model. Its `coupling` is the negative of the precision matrix off the diagonal."""

    coupling: Sparse
    diagonal: Floats
    categorical: Any  # a mask over the variables
    n_levels: int = 2

    @cached_property
    def names(self) -> list[str]:
        return [f"x{i:0{len(str(len(self.diagonal) - 1))}d}" for i in range(len(self.diagonal))]

    @property
    def precision(self) -> Sparse:
        return sparse.csr_array(sparse.diags(self.diagonal) - self.coupling)

    @property
    def edges(self) -> list[tuple[str, str]]:
        rows, columns = sparse.triu(self.coupling, 1).nonzero()
        return sorted((self.names[i], self.names[j]) for i, j in zip(rows, columns, strict=True))

    def table(self, n_rows: int, rng: np.random.Generator) -> pa.Table:
        return self.as_table(self.sample(n_rows, rng))

    def as_table(self, cells: Floats) -> pa.Table:
        labels = pa.array([f"v{level}" for level in range(self.n_levels)])
        columns = [
            labels.take(values.astype(np.int32)) if categorical else pa.array(values)
            for values, categorical in zip(cells.T, self.categorical, strict=True)
        ]
        return pa.Table.from_arrays(columns, self.names)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Independent rows. A categorical cell holds the number of its level."""
        if not self.categorical.any() and len(self.diagonal) <= _DENSE_FACTOR:
            noise = rng.standard_normal((len(self.diagonal), n_rows))
            return np.asarray(np.ascontiguousarray(linalg.solve_triangular(self._factor, noise)).T)
        rows = spans(n_rows, max(16, 2**20 // len(self.diagonal)))
        return np.hstack([self._gibbs(span.stop - span.start, rng) for span in rows]).T

    @cached_property
    def _factor(self) -> Floats:
        return np.asarray(linalg.cholesky(self.precision.toarray()))

    @cached_property
    def _classes(self) -> list[Ints]:
        """Sets of variables of one kind with no edge among them, which can be redrawn together."""
        colours = np.full(len(self.diagonal), -1)
        for i, neighbours in enumerate(np.split(self.coupling.indices, self.coupling.indptr[1:-1])):
            colours[i] = min(set(range(len(neighbours) + 1)) - set(colours[neighbours].tolist()))
        colours = 2 * colours + self.categorical
        return [np.flatnonzero(colours == colour) for colour in np.unique(colours)]

    def _gibbs(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Variables x rows, each row the end of its own chain. A level acts as its score, from -1 to 1."""
        scores = np.linspace(-1, 1, self.n_levels, dtype=np.float32)
        state = np.zeros((len(self.diagonal), n_rows), np.float32)
        couplings = [self.coupling[members].astype(np.float32) for members in self._classes]
        for _ in range(_SWEEPS):
            for members, coupling in zip(self._classes, couplings, strict=True):
                field = coupling @ state
                if self.categorical[members[0]]:
                    reached = np.cumsum(np.exp(scores[:, None, None] * field), axis=0)
                    drawn = rng.random(field.shape, np.float32) * reached[-1]
                    state[members] = scores[(reached[:-1] < drawn).sum(axis=0)]
                else:
                    diagonal = self.diagonal[members, None].astype(np.float32)
                    state[members] = (
                        field + rng.standard_normal(field.shape, np.float32) * diagonal**0.5
                    ) / diagonal
        state[self.categorical] = np.round((state[self.categorical] + 1) * (self.n_levels - 1) / 2)
        return state.astype(np.float64)


def plant(
    graph: str, kind: str, n_variables: int, seed: int = 0, n_levels: int = 2, degree: int = 60
) -> Planted:
    """`random` is UᵀU + I for 3p random ±1 entries in U, scaled to a largest diagonal entry of 1.

    A `hub` graph is stars of `degree` leaves. In a `mixed` model every other variable is categorical.
    """
    if n_variables < 2 or n_levels < 2:
        raise InputError(
            "A planted graph needs at least 2 variables and 2 levels. Raise --variables or --levels."
        )
    p, rng, at = n_variables, np.random.default_rng(seed), np.arange(n_variables)
    categorical = {"gaussian": at < 0, "discrete": at >= 0, "mixed": at % 2 == 1}[kind]
    if graph == "random":
        cells = rng.choice(p * p, min(3 * p, p * p), replace=False)
        u = sparse.csr_array((rng.choice([-1.0, 1.0], len(cells)), np.divmod(cells, p)), shape=(p, p))
        precision = sparse.csr_array(u.T @ u + sparse.identity(p))
        diagonal = precision.diagonal()
        coupling = sparse.csr_array(sparse.diags(diagonal) - precision)
        coupling.eliminate_zeros()
        if kind == "gaussian":
            return Planted(coupling / diagonal.max(), diagonal / diagonal.max(), categorical)
        scale = sparse.diags(diagonal**-0.5)
        return Planted(sparse.csr_array(scale @ coupling @ scale), np.ones(p), categorical, n_levels)
    if graph == "chain":
        first, second, weight = at[:-1], at[1:], 0.4
    elif graph == "grid":
        side = math.isqrt(p - 1) + 1
        across, down = at[:-1][at[1:] % side > 0], at[:-side]
        first, second = np.concatenate([across, down]), np.concatenate([across + 1, down + side])
        weight = 0.3 if kind == "discrete" else 0.24
    else:
        second = at[at % (degree + 1) > 0]
        first, weight = second - second % (degree + 1), 0.85 / math.sqrt(min(degree, p - 1))
    upper = sparse.csr_array((np.full(len(first), weight), (first, second)), shape=(p, p))
    return Planted(sparse.csr_array(upper + upper.T), np.ones(p), categorical, n_levels)
