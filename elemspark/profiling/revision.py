"""Where a slice's rows no longer suit the plan that it inherits. docs/plan.md has the rules."""

from __future__ import annotations

from collections.abc import Collection
from itertools import compress

import numpy as np

from elemspark.plan.decision import FLAG, Decision
from elemspark.plan.plan import Plan
from elemspark.plan.transforms import LOG_ABOVE
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import standardised
from elemspark.profiling.misled import beyond_knots
from elemspark.profiling.preview import Preview
from elemspark.profiling.rules import transforms
from elemspark.summaries.quantiles import frozen_knots


def revisions(preview: Preview, topics: Collection[str], is_young: bool) -> list[Decision]:
    """Give new knots or a lower floor to the columns that have left theirs, and a transform where needed.

    Once the folder is no longer young, the plan must not waver. It then heeds only wild cells, and a series
    whose range has grown enough to show that it moves by ratios.
    """
    plan, reason = preview.plan, "its values have left the range of the earlier slices"
    decisions = [
        Decision(name, "transform", "normal_scores", origin=FLAG)  # the scan fits those of --transform
        if plan.is_ranked
        else Decision(name, "transform", "normal_scores", reason, knots=frozen_knots(preview.numbers[name]))
        for name in beyond_knots(preview, thresholds.STALE_KNOTS_SHARE)
    ]
    for name, floor in plan.log_floors.items():
        values = preview.numbers.get(name, np.zeros(1))
        if len(preview) >= thresholds.LEAST_ROWS and (values < 0).any():
            decisions.append(Decision(name, "transform", "normal_scores", reason, knots=frozen_knots(values)))
        elif 0 < np.fmin.reduce(values, initial=np.inf) < 2 * floor:
            decisions.append(Decision(name, "transform", str(transforms.logarithm_of(values)), reason))
    if "transform" not in topics or len(preview) < thresholds.LEAST_ROWS:
        return decisions
    names = [name for name in preview.numeric if name not in plan.bent | plan.covariates]
    with np.errstate(all="ignore"):
        values = preview.matrix(names)
        is_wild = np.abs(standardised(values)).max(axis=1) > thresholds.WILD_DEVIATIONS
        needy = {*compress(names, is_wild | is_young), *preview.findings.skewed.intersection(names)}
        growing = set(compress(names, np.ravel(~(values <= 0).any(axis=1)))) if plan.time else set()
        return decisions + [
            made
            for made in (transforms.decide(preview) if needy or growing else ())
            if made.name in needy or (made.name in growing and made.value.startswith(LOG_ABOVE))
        ]


def finds_more(own: Collection[Decision], inherited: Plan) -> bool:
    """Whether a slice's `own` decisions have a time, an entity or shares of which the plan knows nothing."""
    known = {"time": inherited.time, "entity": inherited.entity, "log_ratio": inherited.parts_of_whole}
    known["cluster"] = inherited.cluster or inherited.time or inherited.entity
    return any(made.decision in ("role", "transform") and not known.get(made.value, True) for made in own)
