"""The effect of one unit of a cause, in the data's own units."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.covariance.problems import Covariances, Problem
from elemspark.estimation.direction.families import definite
from elemspark.estimation.temporal.regressions import pseudo_inverse
from elemspark.model import schemas
from elemspark.model.features import Features
from elemspark.model.shapes import Shapes
from elemspark.plan.plan import Plan
from elemspark.util.arrays import Floats, Ints, starts

Slope = tuple[float, float]  # between two features, and its standard error from one row


def arrows_between(
    features: Features,
    plan: Plan,
    causes: Ints,
    effects: Ints,
    found: Mapping[tuple[int, int], Slope],
    n_rows: Floats,
    **values: Any,
) -> pa.Table:
    """Rows of `arrows`, from the slopes that were `found`. An earlier cause is a stacked variable."""
    if not len(causes):
        return schemas.table("arrows")
    slope, error = np.array([found[pair] for pair in zip(causes.tolist(), effects.tolist(), strict=True)]).T
    (lags, causes), sizes = np.divmod(causes, len(features)), _units(features, plan)
    ratio = sizes[effects] / sizes[causes]
    ends = {"source": features.names.take(causes), "target": features.names.take(effects), "lag": lags}
    estimates = {"effect": slope * ratio, "std_error": error * np.abs(ratio) / np.sqrt(n_rows)}
    return schemas.table("arrows", ends | estimates | values)


def slopes(source: Covariances, lists: Sequence[Ints]) -> Mapping[tuple[int, int], Slope]:
    """Regress each list's first variable on the others. The keys are one of those, and that target."""
    return dict(source.solve(partial(_regressed, source.shapes), lists)) if lists else {}


def _regressed(shapes: Shapes, problems: Sequence[Problem]) -> Iterator[tuple[tuple[int, int], Slope]]:
    for problem in problems:
        matrix, (target, *given) = definite(problem), problem.members.tolist()
        a, *begins = starts(shapes.widths[problem.members])[1:].tolist()
        precision = pseudo_inverse(matrix[a:, a:])
        values = precision @ matrix[a:, 0]
        errors = np.sqrt(np.abs((matrix[0, 0] - values @ matrix[a:, 0]) * np.diagonal(precision)))
        for variable, begin in zip(given, [a, *begins], strict=False):
            yield (variable, target), (float(values[begin - a]), float(errors[begin - a]))


def _units(features: Features, plan: Plan) -> Floats:
    """(variables,) How many of each column's own units its feature stands for; NaN where it has no one scale.

    The unit of a category with two levels is the step from one to the other. A transformed number has the
    mean slope of its transform, from one deviation below its mean to one above.
    """
    sizes, knots, floors = np.full(len(features), np.nan), plan.knots, plan.log_floors
    for i, variable in enumerate(features.variables):
        if features.shapes.widths[i] > 1 or variable.name in plan.parts_of_whole:
            continue
        sizes[i] = features.loading_of(i)[-1, 0]
        if variable.name in knots or variable.name in floors:
            ends = variable.mean + variable.std * np.array([-1, 1])
            if variable.name in knots:
                ends = np.interp(ends, knots[variable.name].scores, knots[variable.name].values)
            if variable.name in floors:
                ends = np.exp(ends) - floors[variable.name] ** 2 * np.exp(-ends) / 4
            sizes[i] *= (ends[1] - ends[0]) / (2 * variable.std) or np.nan
    return sizes
