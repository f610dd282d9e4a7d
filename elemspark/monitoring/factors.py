"""What a row's expected cells owe to the hidden factors, which the row's own cells reveal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.summaries.temporal.stacked import Cell
from elemspark.util.arrays import Bools, Floats, Sparse

_ROUNDS = 12  # in which missing cells and the factors are filled in from each other


@dataclass(frozen=True)
class Factors:
    """Equation 37 of docs/inference.md, for the slopes B and the residual variances D.

    loadings   (cells, K)  L
    left       (cells, K)  M = (I − B)L
    gain       (K, cells)  C LᵀD⁻¹, with C = (I + LᵀD⁻¹M)⁻¹
    fitted     (cells,)    the diagonal of M C Mᵀ: the variance that a cell's own part in the factors hides
    """

    slopes: Sparse
    loadings: Floats
    left: Floats
    gain: Floats
    fitted: Floats

    @classmethod
    def from_table(
        cls, table: pa.Table, cells: Mapping[Cell, int], slopes: Sparse, variances: Floats
    ) -> Factors | None:
        if not len(table):
            return None
        loadings = np.zeros((len(variances), pc.max(table["factor"]).as_py()))
        for row in table.to_pylist():
            if (cell := cells.get((row["name"], row["level"]))) is not None:
                loadings[cell, row["factor"] - 1] = row["loading"]
        left, weighted = loadings - slopes @ loadings, loadings.T / variances
        posterior = np.linalg.inv(np.eye(len(weighted)) + weighted @ left)
        fitted = np.clip(((left @ posterior) * left).sum(axis=1), 0, 0.9 * variances)
        return cls(slopes, loadings, left, posterior @ weighted, fitted)

    def expected(self, residuals: Floats, unknown: Bools) -> Floats:
        """(cells, rows) What the factors add, given what the neighbours leave of each cell that is known."""
        values, through = self.gain @ np.where(unknown, 0, residuals), 0.0
        for _ in range(_ROUNDS if (unknown & self.loadings.any(axis=1, keepdims=True)).any() else 0):
            through = self.slopes @ (unknown * (self.loadings @ values))
            values = self.gain @ np.where(unknown, self.left @ values, residuals - through)
        return np.asarray(through + self.left @ values)
