"""What a row's expected cells owe to their neighbours' values, to their curves and gaps, and to factors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.plan.terms import term_values
from elemspark.util.arrays import Bools, Floats, Sparse

Cells = Mapping[tuple[str, str | None], int]  # by variable, and by modelled level

TERM_VARIANCE = 0.2  # that of the second Legendre polynomial, and the largest
_ROUNDS = 12  # in which missing cells and the factors are filled in from each other


def slopes_at(lag: int, regressions: pa.Table, cells: Cells, inputs: Cells | None = None) -> Sparse:
    """(cells, inputs) The coefficients on the inputs so many steps back, which are the cells by default."""
    inputs = cells if inputs is None else inputs
    own = regressions.filter(pc.equal(regressions["lag"].fill_null(0), lag)).to_pydict()
    rows, columns = (
        np.array([known.get(key, -1) for key in zip(own[name], own[level], strict=True)], np.int64)
        for known, name, level in ((cells, "name", "level"), (inputs, "neighbour", "neighbour_level"))
    )
    used = (rows >= 0) & (columns >= 0)
    entries = np.array(own["coefficient"])[used], (rows[used], columns[used])
    return sparse.csr_array(entries, shape=(len(cells), len(inputs)))


@dataclass(frozen=True)
class TermSlopes:
    """`terms` has the terms of each number that has any, by its cell. `slopes` is (cells, terms)."""

    terms: Mapping[int, list[str]]
    mean: Floats
    slopes: Sparse

    @classmethod
    def from_table(cls, regressions: pa.Table, cells: Cells) -> TermSlopes | None:
        if not (
            means := regressions.filter(pc.is_null(regressions["neighbour"])).sort_by("name").to_pylist()
        ):
            return None
        means, terms = [row for row in means if (row["name"], None) in cells], defaultdict(list)
        for row in means:
            terms[cells[row["name"], None]].append(row["level"])
        inputs = {(row["name"], row["level"]): at for at, row in enumerate(means)}
        return cls(
            terms, np.array([row["coefficient"] for row in means]), slopes_at(0, regressions, cells, inputs)
        )

    def expected(self, values: Floats) -> tuple[Floats, Floats]:
        """(cells, rows) What the terms add, and the variance that unknown ones add. From (numbers, rows)."""
        departures = (
            np.vstack([one for at, own in self.terms.items() for one in term_values(values[at], own)])
            - self.mean[:, None]
        )
        return self.slopes @ np.nan_to_num(departures), self.slopes.power(2) @ (
            np.isnan(departures) * TERM_VARIANCE
        )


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
    def from_table(cls, table: pa.Table, cells: Cells, slopes: Sparse, variances: Floats) -> Factors | None:
        if not len(table):
            return None
        loadings = np.zeros((len(cells), pc.max(table["factor"]).as_py()))
        for row in table.to_pylist():
            if (cell := cells.get((row["name"], row["level"]))) is not None:
                loadings[cell, row["factor"] - 1] = row["loading"]
        left, weighted = loadings - slopes @ loadings, loadings.T / variances
        doubt = np.linalg.inv(np.eye(len(weighted)) + weighted @ left)
        fitted = np.clip(((left @ doubt) * left).sum(axis=1), 0, 0.9 * variances)
        return cls(slopes, loadings, left, doubt @ weighted, fitted)

    def expected(self, residuals: Floats, unknown: Bools) -> Floats:
        """(cells, rows) What the factors add, given what the neighbours leave of each cell that is known."""
        values, through = self.gain @ np.where(unknown, 0, residuals), 0.0
        for _ in range(_ROUNDS if (unknown & self.loadings.any(axis=1, keepdims=True)).any() else 0):
            through = self.slopes @ (unknown * (self.loadings @ values))
            values = self.gain @ np.where(unknown, self.left @ values, residuals - through)
        return np.asarray(through + self.left @ values)
