"""A sample's rows with covariates, segments or hidden factors taken out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elemspark.model.sampled import Column, SampledRows
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse

_MOST_REGRESSED = 100  # inputs that are regressed out again on the complete rows of each edge

Inputs = Callable[[slice | Ints], Floats]  # (k, rows) for some rows


@dataclass(frozen=True)
class Nuisance:
    """Something that moves the features by `slopes` (features, k) times its k inputs.

    inputs       makes those for a set of rows
    covariates   the variables that they are made of, in which a row must have no gap
    strata       gives the columns of levels that fix the inputs, or None where there are none
    """

    slopes: Floats
    inputs: Callable[[SampledRows], Inputs]
    covariates: Sequence[int] = ()
    strata: Callable[[SampledRows], list[Column] | None] = lambda rows: None


class ResidualRows(SampledRows):
    """W(x − Bz), for the `variables` of the `base` rows, the `nuisance`'s B and z, and a `whitening` W."""

    def __init__(
        self, base: SampledRows, variables: Ints, nuisance: Nuisance, whitening: Sparse, shapes: Shapes
    ) -> None:
        self.sample, self.kept, self.shapes = base.sample, base.kept, shapes
        self.is_centred = base.is_centred
        self.base, self.variables, self.nuisance, self.whitening = base, variables, nuisance, whitening

    @cached_property
    def _inputs(self) -> Inputs:
        return self.nuisance.inputs(self.base)

    @cached_property
    def given(self) -> list[Column] | None:
        earlier = self.base.given
        strata_here = None if earlier is None else self.nuisance.strata(self.base)
        return None if earlier is None or strata_here is None else earlier + strata_here

    def outlying(self) -> ResidualRows:
        return ResidualRows(self.base.outlying(), self.variables, self.nuisance, self.whitening, self.shapes)

    def levels(self, variable: int) -> Ints:
        return self.base.levels(int(self.variables[variable]))

    def stratum(self, variable: int) -> Column:
        return self.base.stratum(int(self.variables[variable]))

    def scores(self, variable: int) -> Floats:
        return self.base.scores(int(self.variables[variable]))

    def is_filled_in(self, variable: int) -> bool:
        return self.base.is_filled_in(int(self.variables[variable]))

    def seen(self, variable: int, rows: slice = slice(None)) -> Bools:
        gappy = [i for i in self.nuisance.covariates if self.base.shapes.has_missing[i]]
        return np.asarray(
            np.all([self.base.seen(i, rows) for i in (self.variables[variable], *gappy)], axis=0)
        )

    def cells(self, variables: Ints, rows: slice | Ints = slice(None), kind: type = np.float32) -> Floats:
        features, widths = self.shapes.features_of(variables), self.shapes.widths[variables]
        cells = self.base.cells(self.variables[variables], rows, kind)
        cells = cells - self.nuisance.slopes[features].astype(kind) @ self._inputs(rows)
        for i in np.flatnonzero(self.shapes.has_missing[variables]):
            seen = self.seen(variables[i], rows) if isinstance(rows, slice) else self.seen(variables[i])[rows]
            cells[widths[:i].sum() : widths[: i + 1].sum(), ~seen] = 0
        return np.asarray(self.whitening[features][:, features].astype(kind) @ cells)

    def level_coding(self, variable: int) -> None:
        return None

    def pasts(self, variable: int) -> list[Floats]:
        return self.base.pasts(int(self.variables[variable]))

    def innovation(self, variable: int) -> Floats:
        return self.base.innovation(int(self.variables[variable]))

    def expected(self, variable: int) -> Floats | None:
        features, expected = (
            self.shapes.features_of(np.array([variable])),
            self.base.expected(int(self.variables[variable])),
        )
        return None if expected is None else self.whitening[features][:, features] @ expected

    def within_entities(self, cells: Floats) -> Floats:
        return self.base.within_entities(cells)

    def taken_out(self, rows: Ints) -> Floats:
        inputs = [self._inputs(rows)] if self.nuisance.slopes.shape[1] <= _MOST_REGRESSED else []
        return np.vstack([self.base.taken_out(rows), *inputs])
