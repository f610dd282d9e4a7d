"""Which rows raise the alarm, and which variable leads each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from elemspark.model.model import Model
from elemspark.monitoring.calibration import SQUARES, Calibration, chances
from elemspark.monitoring.cells import gap_shares_of
from elemspark.monitoring.contributions import Judged, Scorer
from elemspark.monitoring.deviations import Deviations, find_missing, find_moved
from elemspark.monitoring.runs import RUNS, overlong, repeats
from elemspark.monitoring.signals import evidence, signals
from elemspark.monitoring.simulated_rows import calibration_by_simulation
from elemspark.util.arrays import Bools, Floats, Ints

_SELDOM_MISSING = 0.01  # of the fitted rows. A gap is a surprise only in a column that had fewer


@dataclass(frozen=True)
class Alarms:
    """Of n rows.

    p_values    (n,)        the share of normal rows that are as odd
    leaders     (n,)        the oddest variable, where the alarm is raised
    scores      (n,)        with what any unusual gaps add
    runs        (names, n)  for each of RUNS, where one is too long
    """

    p_values: Floats
    is_raised: Bools
    leaders: Ints
    scores: Floats
    runs: Sequence[Bools]


@dataclass(frozen=True, eq=False)
class Monitor:
    """A scorer with its calibration, and the share of normal rows that may raise the alarm.

    `gap_costs` (names,) are the surprises of missing cells. The model was fitted on `n_rows`.
    """

    scorer: Scorer
    calibration: Calibration
    gap_costs: Floats
    n_rows: int
    rate: float

    @classmethod
    def from_model(cls, model: Model, constants: Mapping[str, str], rate: float) -> Monitor:
        scorer, tables = Scorer.from_model(model, constants), model.tables
        shares = gap_shares_of(model, scorer.names)
        is_seldom = (shares < _SELDOM_MISSING) & (model.fitted_plan.missing != "drop")  # which counts no gaps
        if len(tables["thresholds"]):
            calibration = Calibration.from_tables(tables["calibration"], tables["thresholds"], scorer.names)
        else:
            calibration = calibration_by_simulation(model, scorer)
        return cls(scorer, calibration, -np.log(shares) * is_seldom, model.run["n_rows"], rate)

    def alarms(self, judged: Judged, deviations: Deviations | None = None) -> Alarms:
        """A step is judged with those before it. A row with none on either side is judged by its score."""
        scorer, calibration, depths = self.scorer, self.calibration, judged.depths
        is_lone = (depths == 0) & (np.append(depths[1:], 0) == 0) | np.isnan(calibration.evidence[0])
        if deviations is None and not is_lone.all():
            deviations = Deviations.from_judged(scorer, judged)
        is_missing = deviations.is_missing if deviations else find_missing(scorer, judged)
        is_repeat = deviations.is_repeat if deviations else repeats(scorer, judged)
        runs = [
            overlong(is_so, limits, depths if scorer.is_timed else None)
            for is_so, limits in zip((is_repeat, is_missing), calibration.scale[-len(RUNS) :], strict=True)
        ]
        has_moved = deviations.has_moved if deviations else find_moved(scorer, judged)
        surprises = np.fmax(judged.contributions, 0)
        if is_missing.any():
            surprises += is_missing * self.gap_costs[:, None]
        scores = surprises.sum(axis=0)
        p_values, leaders = self._ranked(surprises, scores, has_moved | runs[0] | runs[1], calibration.scores)
        if deviations and not is_lone.all():
            parts, stays = (
                self._evidence(deviations),
                has_moved & np.roll(has_moved, 1, axis=1) & (depths > 0),
            )
            in_series = self._ranked(
                parts, parts.sum(axis=0), stays | runs[0] | runs[1], calibration.evidence
            )
            p_values, leaders = (
                np.where(is_lone, p_values, in_series[0]),
                np.where(is_lone, leaders, in_series[1]),
            )
        return Alarms(p_values, p_values < self.rate, leaders, scores, runs)

    def _ranked(
        self, parts: Floats, totals: Floats, is_broken: Bools, thresholds: Floats
    ) -> tuple[Floats, Ints]:
        """(n,) The p-values of the `totals`, and the largest of the `parts` (names, n) where they alarm.

        A variable that `is_broken` in a way that normal rows never are counts as the last threshold.
        """
        p_values = np.where(is_broken.any(axis=0), 0, chances(totals, thresholds))
        leaders, raised = np.zeros(len(totals), np.int64), np.flatnonzero(p_values < self.rate)
        leaders[raised] = np.maximum(parts[:, raised], is_broken[:, raised] * thresholds[-1]).argmax(axis=0)
        return p_values, leaders

    def _evidence(self, deviations: Deviations) -> Floats:
        """(names, n) Equation 51 of docs/inference.md. A constant has no tail, and so adds none."""
        lines, parts = slice(len(SQUARES), -len(RUNS)), np.zeros(deviations.marginal.shape, np.float32)
        scales = np.nan_to_num(self.calibration.scale[lines], nan=np.inf)
        tails = np.nan_to_num(self.calibration.tail[lines]) * ~self.scorer.is_constant
        for signal, scale, tail in zip(signals(deviations), scales, tails, strict=True):
            parts += evidence(signal, scale, tail)
        return parts
