"""How strange a step is: each variable's negative log-likelihood given the past and its neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.model.model import Model
from elemspark.monitoring.score_terms import slopes_at
from elemspark.monitoring.scores import Scorer, summed
from elemspark.plan.step import Step
from elemspark.summaries.temporal.calendar import DEGREE, Baseline, SeasonalBasis
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.centring import centred
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, starts


@dataclass(frozen=True, eq=False)
class StepScorer:
    """`cells` has the scorer's numbers, the `constants`, and each category with a last cell for new levels.

    pasts    for each lag, the (cells, cells) slopes on the scorer's own cells
    spread   (cells,) the variance of each one's innovation
    """

    scorer: Scorer
    cells: Cells
    pasts: list[Sparse]
    spread: Floats
    baseline: Baseline | None

    @classmethod
    def from_run(cls, run: Model, scorer: Scorer, constants: Mapping[str, str]) -> StepScorer:
        """`constants` has the kinds of those that the table holds."""
        lags, nodes = run.plan.lags, run.tables["nodes"].to_pydict()
        innovation = dict(zip(nodes["name"], nodes["innovation_std"], strict=True))
        firsts = dict(zip(scorer.categorical, scorer.level_starts.tolist(), strict=False))
        groups = {
            name: {level: cell - firsts[name] for level, cell in scorer.cell_of[name].items()}
            for name in firsts
        }
        groups |= {
            name: {scorer.constants.levels[name]: 0} for name in constants if constants[name] != "numeric"
        }
        numeric = (*scorer.numeric, *(name for name in constants if constants[name] == "numeric"))
        return cls(
            scorer,
            Cells(numeric, groups, {name: max(own.values()) + 2 for name, own in groups.items()}),
            [slopes_at(lag, run.tables["regressions"], scorer.cells) for lag in range(1, lags + 1)],
            np.append([innovation[name] ** 2 for name in scorer.numeric], scorer.mean[len(scorer.numeric) :]),
            _baseline(run, scorer),
        )

    def score(
        self, values: Floats, times: Floats, depths: Ints, sizes: Ints | None, means: Floats | None = None
    ) -> list[pa.Array]:
        """The columns of SCORES for steps (cells, n), each with `depths` steps in a row before it.

        `sizes` are those of the entities' pieces. Their `means` (cells, n) take their place, if known.
        """
        scorer, k = self.scorer, len(self.scorer.numeric)
        first = self.cells.starts[len(self.cells.numeric) :][: len(scorer.categorical) + 1]
        is_new = np.isin(lines := np.arange(first[0], first[-1]), first[1:] - 1)
        modelled = np.append(np.arange(k), lines[~is_new])
        own, new = values[modelled], values[lines[is_new]]
        usual = scorer.mean[:, None] if means is None else means[modelled]
        departures = np.where(np.isinf(own), np.nan, own) - usual
        departures[k:][np.repeat(new > 0, np.diff(scorer.level_starts), axis=0)] = np.nan
        if self.baseline:
            departures -= self.baseline.at(times)
        innovations, doubt, unknown = self._innovations(departures, depths, sizes)

        # A neighbour that is missing, or whose own past is, counts as expected, with its variance added.
        left = innovations - scorer.slopes @ np.where(unknown, 0, innovations)
        variance = scorer.residual_std[:, None] ** 2 + doubt[:k]
        if unknown.any():
            variance = variance + scorer.slopes[:k].power(2) @ (unknown * self.spread[:, None])
        if scorer.factors:
            left = left - scorer.factors.expected(left, unknown)
            variance = variance - scorer.factors.fitted[:k, None]
        with np.errstate(over="ignore"):
            surprises = [np.where(np.isinf(own[:k]), np.inf, left[:k] ** 2 / (2 * variance))]
        if len(new):
            by_level = own[k:] * scorer.level_surprises(own[k:] - scorer.mean[k:, None] - left[k:])
            known = np.add.reduceat(by_level, scorer.level_starts[:-1] - k)
            surprises.append(np.where(new > 0, new * scorer.unseen[:, None], known))
        moved, theirs = scorer.constants.moved(self._constants(values))
        surprises = [np.where(scorer.unscored[:, None], np.nan, np.vstack(surprises)), theirs]
        return summed(np.vstack(surprises).T, pa.array([*scorer.kinds, *moved], pa.string()))

    def _innovations(
        self, departures: Floats, depths: Ints, sizes: Ints | None
    ) -> tuple[Floats, Floats, Bools]:
        """(cells, n) each; the variance that an unknown past adds to them; and where that drowns them."""
        scorer = self.scorer
        departures = (
            departures if sizes is None else centred(departures, np.repeat(np.arange(len(sizes)), sizes))
        )
        innovations, doubt = departures.copy(), np.zeros(departures.shape)
        whole = np.append(scorer.std**2, scorer.mean[len(scorer.numeric) :])[:, None]
        for lag, slopes in enumerate(self.pasts, 1):
            past = np.where(depths >= lag, np.roll(departures, lag, axis=1), np.nan)
            innovations -= slopes @ np.nan_to_num(past)
            doubt += slopes.power(2) @ (np.isnan(past) * whole)
        unknown = np.isnan(innovations) | (doubt > self.spread[:, None])
        if sizes is not None:  # a slow series leaves its mean unsure, and the innovations know it better
            counts = np.repeat(
                np.add.reduceat(~unknown, starts(sizes)[:-1], axis=1, dtype=float), sizes, axis=1
            )
            again = centred(np.where(unknown, np.nan, innovations), np.repeat(np.arange(len(sizes)), sizes))
            innovations = np.where(
                np.isnan(again), innovations, again / np.sqrt(1 - 1 / np.maximum(counts, 2))
            )
        return innovations, doubt, unknown

    def _constants(self, values: Floats) -> Batch:
        cells, k, n_modelled = self.cells, len(self.scorer.numeric), len(self.scorer.categorical)
        names, first = tuple(cells.groups)[n_modelled:], cells.starts[len(cells.numeric) + n_modelled : -1]
        labels = [
            Labels((values[at + 1] > 0).astype(np.int64), [level, f"not {level}"])
            for name, at in zip(names, first, strict=True)
            for level in cells.groups[name]
        ]
        return Batch(values.shape[1], cells.numeric[k:], list(values[k : len(cells.numeric)]), names, labels)


def _baseline(run: Model, scorer: Scorer) -> Baseline | None:
    if not len(table := run.tables["baselines"]):
        return None
    seasons, terms = (
        SeasonalBasis(Step.parse(run.run["step"]), run.run["first_time"]),
        table["term"].to_numpy(),
    )
    cells = [
        scorer.cells[key] for key in zip(table["name"].to_pylist(), table["level"].to_pylist(), strict=True)
    ]
    stored = np.zeros((DEGREE + terms.max() + 1, len(scorer.cells)))
    stored[np.where(terms < 0, -1 - terms, DEGREE + terms), cells] = table["coefficient"].to_numpy()
    cycle = np.tile(stored[DEGREE:], (seasons.n_slots // (terms.max() + 1), 1))
    return Baseline(seasons, run.run["last_time"], np.vstack([stored[:DEGREE], cycle]))
