"""Regressions on neighbours that are already chosen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from elemspark.covariance.problems import Problem
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.shapes import EXACT, Shapes


def regress_all(shapes: Shapes, problems: Sequence[Problem]) -> list[Neighbourhood]:
    return [regression(problem, shapes) for problem in problems]


def regression(problem: Problem, shapes: Shapes) -> Neighbourhood:
    """Slopes R_tc R_cc⁺ (target features x candidate features) and the residual R_tt − slopes R_ct."""
    target, candidates = int(problem.members[0]), problem.members[1:]
    matrix, width = problem.local.matrix, shapes.widths[target]
    values, vectors = np.linalg.eigh(matrix[width:, width:])
    slopes = matrix[:width, width:] @ (vectors / np.where(values > EXACT, values, np.inf)) @ vectors.T
    residual = matrix[:width, :width] - slopes @ matrix[width:, :width]
    return Neighbourhood.untested(target, candidates, slopes, residual)
