"""Stepwise regression by the sweep operator, for many one-feature variables at once.

Sweeping index k of a covariance matrix regresses everything else on k, and sweeping it again undoes that.
Stacking the problems turns each step of all the regressions into a few array operations.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from elemspark.covariance.problems import Problem
from elemspark.estimation.search.stepwise import Admission, first_best, has_room
from elemspark.inference.conditional import ConditionalTest, Residual
from elemspark.inference.corrections import missing_excess, shared_rows
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Bools, Floats, Ints


@dataclass
class _Stack:
    """Problems padded to one size. Index 0 of each is its target.

    `swept`, `excess` and `apart` are problems x size x size, and the others problems x size.
    """

    swept: Floats
    excess: Floats | None
    apart: Bools | None
    n_rows: Floats
    skewness: Floats
    rarity: Floats
    selected: Bools

    def keep(self, rows: Bools) -> _Stack:
        arrays: list[Any] = [getattr(self, field.name) for field in fields(self)]
        arrays = [array if array is None else array[rows] for array in arrays]
        return _Stack(*arrays)

    @property
    def testable(self) -> Bools | bool:
        """A regression holds no two variables that were never seen together."""
        if self.apart is None:
            return True
        return np.asarray(~(self.apart[:, 0] | (self.apart & self.selected[:, None, :]).any(axis=2)))


def select_scalars(
    problems: Sequence[Problem], shapes: Shapes, admission: Admission
) -> Iterator[Neighbourhood]:
    """Drop the weakest selected candidate that fails the test, else add the best that passes, until done."""
    stack = _stacked(problems, shapes)
    active = np.arange(len(problems))
    size = stack.swept.shape[1]
    for steps_left in range(3 * size, -1, -1):  # with missing cells the steps could cycle
        test = _test(stack)
        statistic = np.where(stack.testable, test.statistic, np.nan)
        passes = admission.admits(test, stack.rarity[:, :1] * stack.rarity) & stack.testable
        failing = stack.selected & ~passes
        room = has_room(stack.selected.sum(axis=1), shapes.n_rows)
        entering = ~stack.selected & passes & room[:, None] & (test.other.variance[..., 0, 0] > 0)
        moving = (failing | entering).any(axis=1) & (steps_left > 0)
        if len(done := np.flatnonzero(~moving)):
            selected, residuals = stack.selected[done], stack.swept[done, :1, :1]
            statistics, effects, errors = statistic[done], test.effect[done], test.error[done]
            slopes, df = test.slopes[done, :, 0, 0], np.ones(size, np.int16)
            for row, i in enumerate(active[done].tolist()):
                end = len(members := problems[i].members)
                yield Neighbourhood(
                    int(members[0]),
                    members[1:],
                    selected[row, 1:end],
                    statistics[row, 1:end],
                    df[1:end],
                    effects[row, 1:end],
                    errors[row, 1:end],
                    slopes[row : row + 1, 1:end],
                    residuals[row],
                )
        if not moving.any():
            return
        weakest = first_best(np.where(failing, -np.nan_to_num(statistic), -1e300))
        pivots = np.where(failing.any(axis=1), weakest, first_best(np.where(entering, statistic, -1)))[moving]
        if not moving.all():
            stack, active = stack.keep(moving), active[moving]
        _sweep(stack, pivots)


def _stacked(problems: Sequence[Problem], shapes: Shapes) -> _Stack:
    shape = (len(problems), max(len(problem.members) for problem in problems))
    gaps = any(problem.local.overlap is not None for problem in problems)
    swept, members = np.zeros((*shape, shape[1])), np.concatenate([problem.members for problem in problems])
    stack = _Stack(
        swept,
        np.zeros_like(swept) if gaps else None,
        np.zeros(swept.shape, bool) if gaps else None,
        np.full(shape, float(shapes.n_rows)),
        np.zeros(shape),
        np.ones(shape),
        np.zeros(shape, bool),
    )
    is_member = np.arange(shape[1]) < np.array([len(problem.members) for problem in problems])[:, None]
    stack.skewness[is_member], stack.rarity[is_member] = shapes.skewness[members], shapes.rarity[members]
    for row, problem in enumerate(problems):
        size, local = len(problem.members), problem.local
        swept[row, :size, :size] = local.matrix
        if stack.excess is not None and stack.apart is not None and local.overlap is not None:
            stack.apart[row, :size, :size] = local.overlap == 0
            stack.excess[row, :size, :size] = missing_excess(problem, shapes)
            stack.n_rows[row, :size] = shared_rows(problem, shapes)
    return stack


def _sweep(stack: _Stack, pivots: Ints) -> None:
    rows = np.arange(len(pivots))
    column = stack.swept[rows, pivots].copy()
    pivot = column[rows, pivots]
    scaled = column / pivot[:, None]
    stack.swept -= column[:, :, None] * scaled[:, None, :]
    stack.swept[rows, pivots] = stack.swept[rows, :, pivots] = scaled * np.sign(pivot)[:, None]
    stack.swept[rows, pivots, pivots] = -1 / pivot
    stack.selected[rows, pivots] ^= True


def _test(stack: _Stack) -> ConditionalTest:
    """Each candidate given the other selected ones, from the swept matrix A: problems x size tests.

    Outside the selection, the slope is A₀ⱼ/Aⱼⱼ and the residual variance Aⱼⱼ. Inside they are A₀ⱼ and −1/Aⱼⱼ,
    and the target gets back the variance that the candidate had explained.
    """
    inside = stack.selected
    diagonal, row = np.einsum("bii->bi", stack.swept), stack.swept[:, 0]
    usable = inside | (diagonal > EXACT)
    usable[:, 0] = False
    diagonal = np.where(usable, diagonal, 1)
    own_variance = np.where(inside, -1 / diagonal, diagonal) * usable
    slopes = np.where(inside, row, row / diagonal)
    covariance = slopes * own_variance
    target_variance = np.maximum(row[:, :1], 0) + inside * slopes * covariance
    excesses = (
        (None, None) if stack.excess is None else _excess_variances(stack, stack.excess, diagonal, slopes)
    )
    cell = np.ones((1, 1))
    return ConditionalTest(
        Residual(target_variance[..., None, None], excesses[0], cell, stack.skewness[:, :1, None]),
        Residual(own_variance[..., None, None], excesses[1], cell, stack.skewness[..., None]),
        covariance[..., None, None],
        stack.n_rows,
        inside.sum(axis=1, keepdims=True) - inside,
    )


def _excess_variances(
    stack: _Stack, excess: Floats, diagonal: Floats, slopes: Floats
) -> tuple[Floats, Floats]:
    """`conditional.excess_of` for the target's and the candidate's residual in every test at once."""
    inside = stack.selected
    residuals = stack.swept * inside[:, :, None] * np.where(inside, 1 / diagonal, -1)[:, None, :]
    np.einsum("bii->bi", residuals)[:] = 1
    weighted = excess @ residuals
    explained = np.einsum("bij,bij->bj", residuals, weighted)
    cross = np.einsum("bi,bij->bj", residuals[:, :, 0], weighted)
    target = explained[:, :1] + inside * slopes * (2 * cross + slopes * explained)
    return target[..., None, None], explained[..., None, None]
