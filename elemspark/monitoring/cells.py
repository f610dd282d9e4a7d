"""The cells that a model needs of a table, and what it knows of each on its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.model.model import Model
from elemspark.model.schemas import COVARIATES, MODELLED
from elemspark.plan.terms import MISSING_LEVEL, term_column
from elemspark.summaries.margins import Indicator
from elemspark.summaries.temporal.calendar import N_SMOOTH, Baseline, SeasonalBasis
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.stacked import Cell
from elemspark.util.arrays import Floats, Sparse
from elemspark.util.redaction import LEAST_ROWS

_TERM_VARIANCE = 0.2  # that of the second Legendre polynomial, and the largest
_LEAST_RESIDUAL = 1e-3  # of a variable's deviation, so that rounding in an exact relation raises no alarm


def needed_columns(model: Model) -> dict[str, str]:
    """The kind of each column that is modelled or accounted for. A segment that is a key has no cells."""
    key = model.fitted_plan.segment if model.fitted_plan.segment_in_key else None
    nodes = model.tables["nodes"].to_pylist()
    return {
        node["name"]: node["kind"]
        for statuses in (MODELLED, COVARIATES)
        for node in nodes
        if node["status"] in statuses and node["name"] != key
    }


def constant_columns(model: Model) -> dict[str, str]:
    """The kind of each column that was constant. Its value is not stored where too few rows had it."""
    nodes = model.tables["nodes"].to_pylist()
    return {
        node["name"]: node["kind"]
        for node in nodes
        if node["status"] == "constant" and node["n_observed"] >= LEAST_ROWS
    }


def gap_shares_of(model: Model, names: Sequence[str]) -> Floats:
    """(names,) The share of the fitted rows that lacked each, and at least that of one row."""
    nodes, n_rows = model.tables["nodes"], model.run["n_rows"]
    n_observed = dict(zip(nodes["name"].to_pylist(), nodes["n_observed"].to_pylist(), strict=True))
    return np.array([max(n_rows - n_observed[name], 1) / (n_rows + 1) for name in names])


@dataclass(frozen=True, eq=False)
class ModelCells:
    """The `cells` are the numbers, their terms, and each category's levels with a last cell for new ones.

    position     of each cell that the tables name, by its column and its level or term
    mean         (cells,) for a level, its share
    centre       (cells,) what the slopes count from: the mean, but 0 for the segments of a plain table
    variance     (cells,)
    unexplained  (cells,) the variance that the past leaves; without a past, all of it
    residual     (cells,) the variance that the past and the neighbours leave; for a level, its share
    """

    cells: Cells
    position: Mapping[Cell, int]
    mean: Floats
    centre: Floats
    variance: Floats
    unexplained: Floats
    residual: Floats

    @classmethod
    def from_model(cls, model: Model, kinds: Mapping[str, str]) -> ModelCells:
        """For the columns of these `kinds`."""
        nodes = {node["name"]: node for node in model.tables["nodes"].to_pylist()}
        numbers = [name for name, kind in kinds.items() if kind == "numeric"]
        means: dict[Cell, float] = {(name, None): nodes[name]["mean"] for name in numbers}
        for row in model.tables["regressions"].filter(pc.field("neighbour").is_null()).to_pylist():
            if row["name"] in kinds:
                means[row["name"], row["level"]] = row["coefficient"]
        numeric = tuple(term_column(*cell) for cell in means)

        groups: dict[str, dict[str, int]] = {name: {} for name, kind in kinds.items() if kind != "numeric"}
        shares = {name: defaultdict[str, float](float) for name in groups}
        for row in model.tables["levels"].to_pylist():
            if (name := row["name"]) in groups:
                group = nodes[name]["pooled_level"] if row["pooled"] else row["level"]
                shares[name][group] += np.exp(row["theta"])
                groups[name][row["level"]] = (
                    list(shares[name]).index(group) if row["pooled"] else len(shares[name]) - 1
                )
        for name, by_group in shares.items():
            means |= {(name, group): share for group, share in [*by_group.items(), (None, 0.0)]}
        joins: dict[Indicator, Indicator] = {
            (name, None): (name, MISSING_LEVEL)
            for name, levels in groups.items()
            if MISSING_LEVEL in levels
            and (model.fitted_plan.missing == "level" or name == model.fitted_plan.segment)
        }

        mean = np.array(list(means.values()))
        of_the_rest = np.append(np.full(len(numeric) - len(numbers), _TERM_VARIANCE), mean[len(numeric) :])
        std = np.array([nodes[name]["std"] for name in numbers])
        innovation_std = (
            [nodes[name]["innovation_std"] or 0 for name in numbers] if model.fitted_plan.is_series else std
        )
        residual_std = [nodes[name]["residual_std"] or nodes[name]["std"] or 1 for name in numbers]
        return cls(
            Cells(numeric, groups, {name: len(by_group) + 1 for name, by_group in shares.items()}, joins),
            {cell: i for i, cell in enumerate(means)},
            mean,
            mean * [model.fitted_plan.is_series or name != model.fitted_plan.segment for name, _ in means],
            np.append(std**2, of_the_rest),
            np.append(np.square(innovation_std), of_the_rest),
            np.append(np.maximum(residual_std, _LEAST_RESIDUAL * std) ** 2, of_the_rest),
        )

    def slopes(self, regressions: pa.Table, lag: int) -> Sparse:
        """(cells, cells) The coefficients on the cells so many steps back."""
        at_lag = regressions.filter(pc.equal(regressions["lag"].fill_null(0), lag)).to_pydict()
        rows, columns = (
            np.array(
                [self.position.get(cell, -1) for cell in zip(at_lag[name], at_lag[level], strict=True)],
                np.int64,
            )
            for name, level in (("name", "level"), ("neighbour", "neighbour_level"))
        )
        used = (rows >= 0) & (columns >= 0)
        entries = np.array(at_lag["coefficient"])[used], (rows[used], columns[used])
        return sparse.csr_array(entries, shape=(len(self.mean), len(self.mean)))

    def baseline(self, model: Model) -> Baseline | None:
        if not len(table := model.tables["baselines"]) or model.fitted_plan.step is None:
            return None
        seasons, terms = (
            SeasonalBasis(model.fitted_plan.step, model.run["first_time"], zone=model.fitted_plan.zone),
            table["term"].to_numpy(),
        )
        named = zip(table["name"].to_pylist(), table["level"].to_pylist(), strict=True)
        lines = np.array([self.position.get(cell, -1) for cell in named])
        stored = np.zeros((N_SMOOTH + terms.max() + 1, len(self.mean) + 1))  # the last takes what has no cell
        stored[np.where(terms < 0, -1 - terms, N_SMOOTH + terms), lines] = table["coefficient"].to_numpy()
        cycle = np.tile(stored[N_SMOOTH:], (seasons.n_slots // (terms.max() + 1), 1))
        return Baseline(seasons, model.run["last_time"], np.vstack([stored[:N_SMOOTH], cycle])[:, :-1])
