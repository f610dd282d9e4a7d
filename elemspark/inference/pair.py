"""The conditional test of one pair by itself, where no stepwise search has the residuals at hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from elemspark.covariance.problems import Problem
from elemspark.inference.conditional import ConditionalTest, Residual, excess_of, rank_of, whitening_of
from elemspark.inference.corrections import missing_excess, shared_rows
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import starts


def pair_test(problem: Problem, shapes: Shapes) -> ConditionalTest:
    """The first two members given all the others, straight from equations 2 and 6.

    The stepwise searches reach the same residuals by updates, and are tested against this.
    """
    return _pair_test([problem], shapes, lambda arrays: arrays[0])


def pair_tests(problems: Sequence[Problem], shapes: Shapes) -> ConditionalTest:
    """`pair_test` as a stack, for problems of one size whose ends are alike in their widths and cells."""
    return _pair_test(problems, shapes, np.array)


def _pair_test(problems: Sequence[Problem], shapes: Shapes, stack: Callable[[Any], Any]) -> ConditionalTest:
    matrix, excesses = (
        stack([problem.local.matrix for problem in problems]),
        [missing_excess(problem, shapes) for problem in problems],
    )
    excess = None if excesses[0] is None else stack(excesses)
    _, split, end = starts(shapes.widths[problems[0].members[:2]])
    given = whitening_of(matrix[..., end:, end:])
    slopes = given @ given.swapaxes(-1, -2) @ matrix[..., end:, :end]
    recipes = np.concatenate([np.broadcast_to(np.eye(end), (*slopes.shape[:-2], end, end)), -slopes], axis=-2)
    covariance = matrix[..., :end, :] @ recipes
    target, other = (
        Residual(
            covariance[..., end_features, end_features],
            excess_of(recipes[..., end_features], excess),
            *map(
                stack, zip(*(shapes.cells_of(int(problem.members[i])) for problem in problems), strict=True)
            ),
        )
        for i, end_features in enumerate((slice(split), slice(split, end)))
    )
    n_rows = stack([shared_rows(problem, shapes)[1] for problem in problems])
    return ConditionalTest(target, other, covariance[..., :split, split:], n_rows, rank_of(given))
