"""A sample's rows in the model's terms: as features, and as the levels of variables that have few values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.model.features import Features
from elemspark.plan.terms import MISSING_LEVEL
from elemspark.summaries.row_block import MISSING, RowBlock, positions_of, tag
from elemspark.summaries.sample import Sample
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans, times_dense

Column = tuple[Ints, int]  # each row's level, and their number, which is also the code of a missing cell

_ROWS_A_SLOPE = 5
_CACHED_CELLS = 2**17
_FEW_FEATURES = 4


class SampledRows:
    """Rows `kept` from a table, which are the sample's own unless others are given."""

    is_centred = False  # within entities

    def __init__(self, sample: Sample, features: Features, kept: RowBlock | None = None) -> None:
        self.sample, self.features, self.shapes = sample, features, features.shapes
        self.kept = sample.rows if kept is None else kept
        numeric, tagged = (
            {name: i for i, name in enumerate(columns)} for columns in (self.kept.numeric, self.kept.tagged)
        )
        lines = [
            (numeric if variable.kind == "numeric" else tagged)[variable.name]
            for variable in features.variables
        ]
        self._line = np.array(lines, np.int64)
        self._mean = np.array([variable.mean for variable in features.variables[: features.n_numeric]])
        self._levels: dict[int, Ints] = {}

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def weights(self) -> Floats | None:
        """(rows,) Scaled so that the sample's own have the mean 1."""
        kept, usual = self.kept.weights, self.sample.rows.weights
        return None if kept is None or usual is None else kept / usual.mean()

    @property
    def given(self) -> list[Column] | None:
        """The columns that every stratum is cut by; None where what was taken out has no levels."""
        return []

    def outlying(self) -> SampledRows:
        return SampledRows(self.sample, self.features, self.sample.outliers)

    def n_levels(self, variable: int) -> int:
        return int(self.shapes.widths[variable]) + 1

    def levels(self, variable: int) -> Ints:
        """(rows,) For a category or a flag: each row's modelled level, or `n_levels` where it has none."""
        if variable not in self._levels:
            self._levels[variable] = self._find_levels(variable).astype(np.int16)
        return self._levels[variable]

    def stratum(self, variable: int) -> Column:
        """To condition on. Its being missing tells nothing of its level, even where that is a level."""
        levels, count, names = (
            self.levels(variable),
            self.n_levels(variable),
            self.features.variables[variable].group_names,
        )
        if MISSING_LEVEL in names:
            levels = np.where(levels == names.index(MISSING_LEVEL), count, levels)
        return levels, count

    def numbers(self, variables: Ints, rows: slice) -> Floats:
        """(variables, rows) Numeric ones, as the table has them."""
        return np.asarray(self.kept.numbers[:, rows][self._line[variables]])

    def scores(self, variable: int) -> Floats:
        """(rows,) One numeric variable, as the table has it."""
        return np.asarray(self.kept.numbers[self._line[variable]])

    def is_filled_in(self, variable: int) -> bool:
        """Whether it has a term for being missing. Every row then has it, with its mean in the gaps."""
        terms = self.features.variables[variable].terms
        return terms is not None and MISSING_LEVEL in terms.names

    def seen(self, variable: int, rows: slice = slice(None)) -> Bools:
        """Where the variable has any cell."""
        if self.features.variables[variable].kind != "numeric":
            return np.asarray(self.levels(variable)[rows] < self.n_levels(variable))
        return np.asarray(~np.isnan(self.scores(variable)[rows]) | self.is_filled_in(variable))

    def cells(self, variables: Ints, rows: slice | Ints = slice(None), kind: type = np.float32) -> Floats:
        """(features, rows) of these variables, which rise. A missing cell is at its mean, which is 0."""
        numeric = variables[variables < self.shapes.n_numeric]
        n_rows = len(self.kept.places[rows])
        out: Floats = np.empty((int(self.shapes.widths[variables].sum()), n_rows), kind)
        for span in spans(len(numeric), _CACHED_CELLS // max(n_rows, 1)):
            some, lines = numeric[span], self._line[numeric[span]]
            values = self.kept.numbers[lines if isinstance(rows, slice) else lines[:, None], rows]
            mean, std = self._mean[some, None], self.features.std[some, None]
            work = kind if values.dtype == kind and (np.abs(mean) <= std).all() else np.float64
            values = values.astype(work, copy=False)
            values -= mean.astype(work)
            np.divide(values, std.astype(work), out=out[span], casting="same_kind")
            if self.shapes.has_missing[some].any():
                np.copyto(out[span], 0, where=np.isnan(values))
        at = len(numeric)
        for variable in variables[len(numeric) :].tolist():
            coding = self.features.coding_of(variable).T
            feature_rows = out[at : (at := at + len(coding))]
            if terms := self.features.variables[variable].terms:
                centred = terms.departures(self.scores(variable)[rows])
                feature_rows[:] = coding @ (
                    np.nan_to_num(centred) if self.shapes.has_missing[variable] else centred
                )
            else:
                np.pad(coding, ((0, 0), (0, 1))).astype(kind).take(
                    self.levels(variable)[rows], 1, feature_rows, "clip"
                )
        return out

    def sums(self, recipes: Sparse) -> Callable[[slice], Floats]:
        """For some rows, recipes @ cells in float32. `recipes` is (k, features).

        A category that has more features than it has uses is looked up by its level instead.
        """
        shapes, by_feature = self.shapes, sparse.csc_array(recipes)
        needed = shapes.variables_of(recipes.indices)
        tables = {}
        for variable in needed[shapes.widths[needed] > _FEW_FEATURES].tolist():
            block = by_feature[:, shapes.starts[variable] : shapes.starts[variable + 1]]
            users = np.unique(block.indices)
            if len(users) < shapes.widths[variable] and (coding := self.level_coding(variable)) is not None:
                tables[variable] = users, (block[users] @ coding).astype(np.float32)
        needed = np.setdiff1d(needed, list(tables))
        rest = sparse.csr_array(recipes[:, shapes.features_of(needed)], dtype=np.float32)

        def summed(rows: slice) -> Floats:
            total = times_dense(rest, self.cells(needed, rows))
            for variable, (users, table) in tables.items():
                total[users] += table.take(self.levels(variable)[rows], 1, mode="clip")
            return total

        return summed

    def level_coding(self, variable: int) -> Floats | None:
        """(features, levels + 1) A category's cells at its `levels`, or None if those do not fix them."""
        if self.features.variables[variable].kind == "numeric":
            return None
        return np.pad(self.features.coding_of(variable).T, ((0, 0), (0, 1)))

    def complete(self, members: Ints, most: int) -> Floats:
        """(features, rows) in float64 and in the members' order: up to `most` rows that have them all.

        Under weights they are centred and scaled, so that their plain covariance is the weighted one.
        """
        rows = np.flatnonzero(np.logical_and.reduce([self.seen(member) for member in members.tolist()]))
        rows = rows[:: max(1, -(-len(rows) // most))]
        order = np.argsort(np.argsort(self.shapes.features_of(members)))
        cells, given = self.cells(np.sort(members), rows, np.float64)[order], self.taken_out(rows)
        if len(rows) > _ROWS_A_SLOPE * (len(given) + 1) and (len(given) or self.weights is not None):
            roots = (
                np.ones(len(rows))
                if self.weights is None
                else np.sqrt(self.weights[rows] / self.weights[rows].mean())
            )
            cells, given = cells * roots, np.vstack([roots, given * roots])
            cells -= np.linalg.lstsq(given @ given.T, given @ cells.T, rcond=1e-9)[0].T @ given
        return cells

    def taken_out(self, rows: Ints) -> Floats:
        """(k, rows) What the cells are residuals of, for `complete` to regress out again on its own rows."""
        return np.zeros((0, len(rows)))

    def pasts(self, variable: int) -> list[Floats]:
        """(rows,) each: the `scores` of the curved numbers in a variable's regression on the past."""
        return []

    def innovation(self, variable: int) -> Floats:
        """(features, rows) A variable's cells, in a series: there they are no function of its `scores`."""
        return np.zeros((0, len(self)), np.float32)

    def expected(self, variable: int) -> Floats | None:
        """(features, rows) In a series, the part of a curved number that its innovation lacks."""
        return None

    def within_entities(self, cells: Floats) -> Floats:
        """(k, rows) Take out the means that the features have lost, over the sample's own rows."""
        return cells

    def _find_levels(self, variable: int) -> Ints:
        if variable < self.shapes.n_numeric:
            values = self.scores(variable)
            return np.where(np.isnan(values), 2, values > self._mean[variable])
        category, none = self.features.variables[variable], self.n_levels(variable)
        tags = self.kept.tags[self._line[variable]]
        groups = np.append(category.groups, -1)[
            level_positions(tags, category.levels, not self.shapes.has_missing[variable])
        ]
        return np.where(groups >= 0, groups, none)


def level_positions(tags: Ints, levels: Sequence[str], missing_has_level: bool) -> Ints:
    """Where each row's level stands among `levels`, or -1."""
    tags = np.where(tags == MISSING, tag(MISSING_LEVEL), tags) if missing_has_level else tags
    return positions_of(tags, np.array([tag(level) for level in levels], np.uint32))
