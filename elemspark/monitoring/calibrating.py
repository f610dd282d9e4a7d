"""Give a fit its thresholds, from the best evidence that is at hand."""

from __future__ import annotations

import numpy as np

from elemspark.model.model import Model
from elemspark.monitoring.calibration import BY_VARIABLE, Calibration
from elemspark.monitoring.cells import constant_columns
from elemspark.monitoring.contributions import Scorer
from elemspark.monitoring.runs import RUNS
from elemspark.monitoring.sampled_rows import LEAST_ROWS, calibration_on_sample
from elemspark.monitoring.simulated_rows import calibration_by_simulation, run_limits
from elemspark.summaries.folds import pooled_folds
from elemspark.summaries.summary import Summary
from elemspark.util.machine import one_blas_thread


def calibrated(model: Model, summary: Summary, earlier: Model | None = None) -> Model:
    """From the summary's sample; or else from an `earlier` run of the same table; or else from the sums."""
    scorer, plan = Scorer.from_model(model, constant_columns(model)), summary.plan
    with one_blas_thread():
        if summary.sample and len(summary.sample.rows) >= LEAST_ROWS:
            calibration = calibration_on_sample(model, scorer, summary)
        elif earlier and reads_alike(earlier, model):
            calibration = _carried_over(earlier, model, scorer, summary)
        else:
            calibration = calibration_by_simulation(model, scorer, summary)
    if plan.is_centred and not (plan.time or plan.period):
        calibration.scale[-len(RUNS) :] = (
            np.inf
        )  # scoring puts an entity's rows together, and they may be alike
    return model.updated(calibration.to_tables(scorer.names))


def reads_alike(earlier: Model, model: Model) -> bool:
    """Whether the thresholds of an earlier run mean the same for this one."""
    old, new = ((plan.time, plan.entity, plan.every) for plan in (earlier.fitted_plan, model.fitted_plan))
    return old == new and len(earlier.tables["thresholds"]) > 0


def _carried_over(earlier: Model, model: Model, scorer: Scorer, summary: Summary) -> Calibration:
    """The scales count in the model's deviations, so they stay true as it grows. A new variable has none.

    A series' runs get the longer of both limits, since the later rows may have had many.
    """
    old = Calibration.from_tables(earlier.tables["calibration"], earlier.tables["thresholds"], scorer.names)
    if scorer.is_timed:
        limits = run_limits(model, scorer, pooled_folds(summary.folds) if summary.folds else None)
        old.scale[-len(RUNS) :] = np.maximum(old.scale[-len(RUNS) :], limits)
    constants = constant_columns(earlier)
    was_constant = np.array([name in constants for name in scorer.names])
    if not (is_new := np.isnan(old.scale[0]) | (was_constant != scorer.is_constant)).any():
        return old
    new = calibration_by_simulation(model, scorer, summary)
    by_variable = {name: np.where(is_new, getattr(new, name), getattr(old, name)) for name in BY_VARIABLE}
    return Calibration(**by_variable, scores=np.maximum(old.scores, new.scores), evidence=old.evidence)
