"""How strange a row is: each variable's negative log-likelihood given its neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from elemspark.model.schemas import COVARIATES
from elemspark.monitoring.constants import Constants
from elemspark.monitoring.score_terms import Cells, Factors, TermSlopes, slopes_at
from elemspark.plan.knots import Knots, knots_in
from elemspark.plan.terms import MISSING_LEVEL
from elemspark.table.batch import Batch
from elemspark.table.cells import to_normal_scores
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans, starts
from elemspark.util.names import meaning

SCORES = pa.schema(
    {"score": pa.float64(), "top_variables": pa.list_(pa.string()), "top_shares": pa.list_(pa.float64())}
)

_TOP = 3
_LEAST_RESIDUAL = 1e-3  # of a variable's deviation, so that rounding in an exact relation raises no alarm
_LEAST_PROBABILITY = 0.01  # of a level's overall share: a linear prediction can fall below zero
_MISSING, _UNSEEN = -1, -2


@dataclass(frozen=True)
class Scorer:
    """A run's regressions as matrices over cells: the numeric variables, and then the modelled levels.

    Covariates are among them, and are `unscored`. A gap is a level only in the columns of `gap_cell`.
    """

    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    mean: Floats  # of each cell; for a level, its share
    std: Floats
    residual_std: Floats
    slopes: Sparse
    cell_of: Mapping[str, Mapping[str, int]]
    gap_cell: Mapping[str, int]
    level_starts: Ints
    unseen: Floats
    knots: Mapping[str, Knots]
    constants: Constants
    cells: Cells
    unscored: Bools
    terms: TermSlopes | None
    factors: Factors | None

    @classmethod
    def from_tables(
        cls, tables: Mapping[str, pa.Table], variables: list[str], gaps_are_levels: bool
    ) -> Scorer:
        nodes = {row["name"]: row for row in tables["nodes"].to_pylist()}
        n_modelled = len(variables)
        variables = variables + [name for name, row in nodes.items() if row["status"] in COVARIATES]
        numeric = tuple(name for name in variables if nodes[name]["kind"] == "numeric")
        categorical = tuple(name for name in variables if nodes[name]["kind"] != "numeric")
        levels: dict[str, list[tuple[str, str, float]]] = {name: [] for name in categorical}
        for row in tables["levels"].to_pylist():
            group = nodes[row["name"]]["pooled_level"] if row["pooled"] else row["level"]
            levels.get(row["name"], []).append((row["level"], group, np.exp(row["theta"])))
        cells: dict[tuple[str, str | None], int] = {(name, None): at for at, name in enumerate(numeric)}
        mean, cell_of, widths = [nodes[name]["mean"] for name in numeric], {}, []
        for name in categorical:
            before = len(cells)
            for _, group, share in levels[name]:
                if cells.setdefault((name, group), len(cells)) == len(mean):
                    mean.append(0.0)
                mean[cells[name, group]] += share
            cell_of[name] = {level: cells[name, group] for level, group, _ in levels[name]}
            widths.append(len(cells) - before)

        std = np.array([nodes[name]["std"] for name in numeric])
        knots = knots_in(tables["quantiles"])
        # A number that varies only by being missing has no value to score.
        unscored = [
            nodes[name]["status"] in COVARIATES or nodes[name]["std"] == 0 for name in numeric + categorical
        ]
        residual_std = [nodes[name]["residual_std"] or nodes[name]["std"] or 1 for name in numeric]
        residual_std, slopes = (
            np.maximum(residual_std, _LEAST_RESIDUAL * std),
            slopes_at(0, tables["regressions"], cells),
        )
        return cls(
            numeric,
            categorical,
            np.array(mean),
            std,
            residual_std,
            slopes,
            cell_of,
            {
                name: own[MISSING_LEVEL]
                for name, own in cell_of.items()
                if MISSING_LEVEL in own and (gaps_are_levels or nodes[name]["status"] == "segment")
            },
            len(numeric) + starts(np.array(widths, np.int64)),
            np.log([nodes[name]["n_observed"] + 1.0 for name in categorical]),
            knots,
            Constants.from_tables(tables, knots, n_modelled),
            cells,
            np.array(unscored),
            TermSlopes.from_table(tables["regressions"], cells),
            Factors.from_table(
                tables["loadings"], cells, slopes, np.append(np.square(residual_std), mean[len(numeric) :])
            ),
        )

    @property
    def kinds(self) -> dict[str, str]:
        return dict.fromkeys(self.numeric, "numeric") | dict.fromkeys(self.categorical, "categorical")

    def score(self, batch: Batch) -> list[pa.Array]:
        """The columns of SCORES. A missing cell adds nothing, and an infinite one makes the score so too."""
        where = {name: at for at, name in enumerate(batch.numeric)}
        order = np.array([where[name] for name in self.numeric], np.int64)
        cells, parts = self._cells(batch), [[pa.array([], kind) for kind in SCORES.types]]
        for rows in spans(batch.n_rows, 2**22 // (len(self.mean) + len(self.constants.surprise))):
            values = batch.dense(rows)
            values = to_normal_scores(Batch(len(values), batch.numeric, [values]), self.knots).parts[0]
            surprise, names = self._surprise(values[:, order].T, cells[:, rows]), [*self.kinds]
            if self.constants.surprise:
                moved, theirs = self.constants.moved(batch.take(rows))
                surprise, names = np.vstack([surprise, theirs]), names + moved
            parts.append(summed(surprise.T, pa.array(names, pa.string())))
        return [pa.concat_arrays(column) for column in zip(*parts, strict=True)]

    @cached_property
    def _cell_by_meaning(self) -> dict[str, dict[object, int]]:
        """For levels that a table spells otherwise than the fitted one did, such as 1 for true."""
        return {
            name: {meaning(level): cell for level, cell in own.items()} for name, own in self.cell_of.items()
        }

    def _cells(self, batch: Batch) -> Ints:
        """Categorical variables x rows: the cell that each holds."""
        labels = dict(zip(batch.categorical, batch.labels, strict=True))
        cells = np.empty((len(self.categorical), batch.n_rows), np.int64)
        for at, name in enumerate(self.categorical):
            exact, alike = self.cell_of[name], self._cell_by_meaning[name]
            known = [exact[x] if x in exact else alike.get(meaning(x), _UNSEEN) for x in labels[name].levels]
            cells[at] = np.array([*known, self.gap_cell.get(name, _MISSING)])[labels[name].codes]
        return cells

    def _surprise(self, values: Floats, cells: Ints) -> Floats:
        """Variables x rows, NaN where missing. An unknown neighbour counts as its mean, with its variance
        added.
        """
        k, n = len(self.numeric), values.shape[1]
        departure = np.zeros((len(self.mean), n))
        departure[:k] = np.where(np.isfinite(values), values - self.mean[:k, None], 0)
        variable, row = np.nonzero(cells >= 0)
        departure[cells[variable, row], row] = 1
        expected = self.slopes @ departure

        unknown = np.vstack([~np.isfinite(values), np.repeat(cells < 0, np.diff(self.level_starts), axis=0)])
        variance = self.residual_std[:, None] ** 2
        if unknown.any():
            variance = variance + self.slopes[:k].power(2) @ (
                unknown * np.append(self.std**2, self.mean[k:])[:, None]
            )
        if self.terms:
            more, doubt = self.terms.expected(values)
            expected, variance = expected + more, variance + doubt[:k]
        if self.factors:
            departure[k:] -= self.mean[k:, None]
            expected += self.factors.expected(departure - expected, unknown)
            variance = variance - self.factors.fitted[:k, None]
        with np.errstate(over="ignore"):
            numeric = (values - self.mean[:k, None] - expected[:k]) ** 2 / (2 * variance)

        categorical = np.where(cells == _UNSEEN, self.unseen[:, None], np.nan)
        if len(cells):
            categorical[variable, row] = self.level_surprises(expected[k:])[cells[variable, row] - k, row]
        surprise = np.vstack([numeric, categorical])
        surprise[self.unscored] = np.nan
        return surprise

    def level_surprises(self, departures: Floats) -> Floats:
        """(levels, rows) −log of each level's chance, from its expected departure from its share."""
        k, shares = len(self.numeric), self.mean[len(self.numeric) :, None]
        chance = np.maximum(shares + departures, _LEAST_PROBABILITY * shares)
        totals = np.add.reduceat(chance, self.level_starts[:-1] - k)
        return np.asarray(np.log(np.repeat(totals, np.diff(self.level_starts), axis=0) / chance))


def summed(surprise: Floats, names: pa.Array) -> list[pa.Array]:
    """The columns of SCORES, from surprises (rows, variables). A row with none has no score."""
    score, ranked = np.nansum(surprise, axis=1), np.where(np.isnan(surprise), -1, surprise)
    top = np.argpartition(-ranked, min(_TOP, len(names)) - 1, axis=1)[:, :_TOP]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(ranked, top, 1), axis=1), 1)
    largest = np.take_along_axis(ranked, top, 1)
    seen = largest >= 0
    with np.errstate(invalid="ignore", divide="ignore"):
        infinite = np.isinf(largest) / np.isinf(surprise).sum(axis=1, keepdims=True)
        shares = np.nan_to_num(np.where(np.isinf(score[:, None]), infinite, largest / score[:, None]))
    offsets = starts(seen.sum(axis=1)).astype(np.int32)
    lists = (pa.ListArray.from_arrays(offsets, own) for own in (names.take(top[seen]), shares[seen]))
    return [pa.array(score, mask=~seen[:, 0]), *lists]
