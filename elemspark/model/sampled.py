"""A sample's rows in the model's terms: as features, and as the levels of variables that have few values."""

from __future__ import annotations

import numpy as np

from elemspark.arrays import Bools, Floats, Ints
from elemspark.model.features import Features
from elemspark.statistics.kept import Kept, tag
from elemspark.statistics.sample import Sample


class SampledRows:
    """Rows `kept` from a table, which are the sample's own unless others are given."""

    def __init__(self, sample: Sample, features: Features, kept: Kept | None = None) -> None:
        self.sample, self.features, self.shapes = sample, features, features.shapes
        self.kept = sample.rows if kept is None else kept
        k, names = features.n_numeric, [variable.name for variable in features.variables]
        lines = [{name: at for at, name in enumerate(own)} for own in (self.kept.numeric, self.kept.tagged)]
        self._line = np.array([lines[at >= k][name] for at, name in enumerate(names)], np.int64)
        self._mean = np.array([variable.mean for variable in features.variables[:k]])
        self._levels: dict[int, Ints] = {}

    def __len__(self) -> int:
        return len(self.kept)

    def wildest(self) -> SampledRows:
        return SampledRows(self.sample, self.features, self.sample.wild)

    def n_levels(self, variable: int) -> int:
        return int(self.shapes.widths[variable]) + 1

    def levels(self, variable: int) -> Ints:
        """(rows,) For a category or a flag: each row's modelled level, or `n_levels` where it has none."""
        if variable not in self._levels:
            self._levels[variable] = self._find_levels(variable).astype(np.int16)
        return self._levels[variable]

    def numbers(self, variables: Ints, rows: slice) -> Floats:
        """(variables, rows) Numeric ones, as the table has them."""
        return np.asarray(self.kept.numbers[:, rows][self._line[variables]])

    def seen(self, variable: int, rows: slice = slice(None)) -> Bools:
        if variable < self.shapes.n_numeric:
            return np.asarray(~np.isnan(self.kept.numbers[self._line[variable], rows]))
        return np.asarray(self.levels(variable)[rows] < self.n_levels(variable))

    def cells(self, variables: Ints, rows: slice | Ints = slice(None), kind: type = np.float32) -> Floats:
        """(features, rows) of these variables, which rise. A missing cell is at its mean, which is 0."""
        numeric = variables[variables < self.shapes.n_numeric]
        source = self.kept.numbers[:, rows] if isinstance(rows, slice) else None
        n_rows = len(self.kept.places[rows])
        out: Floats = np.empty((int(self.shapes.widths[variables].sum()), n_rows), kind)
        for at, variable in enumerate(numeric.tolist()):
            line = self._line[variable]
            values = self.kept.numbers[line, rows] if source is None else source[line]
            if abs(self._mean[variable]) > self.features.std[variable] or values.dtype != kind:
                out[at] = (
                    np.subtract(values, self._mean[variable], dtype=np.float64) / self.features.std[variable]
                )
            else:
                np.subtract(values, kind(self._mean[variable]), out=out[at])
                out[at] /= kind(self.features.std[variable])
            if self.shapes.has_gaps[variable]:
                out[at, np.isnan(values)] = 0
        at = len(numeric)
        for variable in variables[len(numeric) :].tolist():
            coding: Floats = np.pad(self.features.coding_of(variable).T, ((0, 0), (0, 1))).astype(kind)
            coding.take(self.levels(variable)[rows], 1, out[at : (at := at + len(coding))], "clip")
        return out

    def complete(self, members: Ints, most: int) -> Floats:
        """(features, rows) in float64 and in the members' order: up to `most` rows that have them all."""
        rows = np.flatnonzero(np.logical_and.reduce([self.seen(member) for member in members.tolist()]))
        rows = rows[:: max(1, -(-len(rows) // most))]
        return np.vstack([self.cells(member, rows, np.float64) for member in members[:, None]])

    def _find_levels(self, variable: int) -> Ints:
        if variable < self.shapes.n_numeric:
            values = self.kept.numbers[self._line[variable]]
            return np.where(np.isnan(values), 2, values > self._mean[variable])
        own, none = self.features.variables[variable], self.n_levels(variable)
        known, groups = np.array([tag(level) for level in own.levels], np.uint32), np.array(own.groups)
        order, tags = np.argsort(known), self.kept.tags[self._line[variable]]
        nearest = order[np.minimum(np.searchsorted(known[order], tags), len(known) - 1)]
        return np.where((known[nearest] == tags) & (groups[nearest] >= 0), groups[nearest], none)
