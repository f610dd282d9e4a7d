"""Stepwise regression by the sweep operator, for many one-feature variables at once.

Sweeping index k of a covariance matrix regresses everything else on k, and sweeping it again undoes that.
Stacking the problems turns each step of all the regressions into a few array operations.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from elemspark.arrays import Bools, Floats, Ints
from elemspark.covariance.problems import Problem
from elemspark.inference.significance import Entry, first_best, log_unexplained, tempered, wilks
from elemspark.model.features import EXACT, Shapes
from elemspark.model.neighbourhood import Neighbourhood


@dataclass
class _Stack:
    """Problems padded to one size. Index 0 of each is its target."""

    swept: Floats
    excess: Floats | None
    n_rows: Floats
    skew_product: Floats
    selected: Bools

    def keep(self, rows: Bools) -> _Stack:
        excess = None if self.excess is None else self.excess[rows]
        return _Stack(
            self.swept[rows], excess, self.n_rows[rows], self.skew_product[rows], self.selected[rows]
        )


def select_scalars(problems: Sequence[Problem], shapes: Shapes, entry: Entry) -> Iterator[Neighbourhood]:
    """Drop the weakest selected candidate that fails the test, else add the best that passes, until done."""
    stack = _stacked(problems, shapes)
    active = np.arange(len(problems))
    threshold = special.chdtri(1, entry.level)
    size = stack.swept.shape[1]
    for steps_left in range(3 * size, -1, -1):  # with missing cells the steps could cycle
        statistic, slopes, squared = _tests(stack)
        passes = (statistic >= threshold) & (squared >= entry.min_weight**2)
        failing = stack.selected & ~passes
        room = stack.selected.sum(axis=1) < shapes.n_rows / 3
        entering = ~stack.selected & passes & room[:, None]
        moving = (failing | entering).any(axis=1) & (steps_left > 0)
        for row in np.flatnonzero(~moving):
            members = problems[active[row]].members
            own = (row, slice(1, len(members)))
            yield Neighbourhood(
                int(members[0]),
                members[1:],
                stack.selected[own].copy(),
                statistic[own].copy(),
                np.ones(len(members) - 1, np.int16),
                slopes[own][None].copy(),
                stack.swept[row, :1, :1].copy(),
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
    swept = np.zeros((*shape, shape[1]))
    stack = _Stack(
        swept,
        np.zeros_like(swept) if gaps else None,
        np.full(shape, float(shapes.n_rows)),
        np.zeros(shape),
        np.zeros(shape, bool),
    )
    for row, problem in enumerate(problems):
        size, local = len(problem.members), problem.local
        swept[row, :size, :size] = local.matrix
        stack.skew_product[row, :size] = (
            shapes.skewness[problem.members] * shapes.skewness[problem.members[0]]
        )
        if stack.excess is not None and local.overlap is not None:
            stack.excess[row, :size, :size] = problem.excess(shapes)
            stack.n_rows[row, :size] *= local.overlap[0]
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


def _tests(stack: _Stack) -> tuple[Floats, Floats, Floats]:
    """Each candidate's statistic, slope and squared partial correlation, given the other selected ones."""
    inside = stack.selected
    diagonal, row = np.einsum("bii->bi", stack.swept), stack.swept[:, 0]
    usable = inside | (diagonal > EXACT)
    usable[:, 0] = False
    diagonal = np.where(usable, diagonal, 1)
    own_variance = np.where(inside, -1 / diagonal, diagonal)
    slopes = np.where(inside, row, row / diagonal) * usable
    target_variance = np.maximum(row[:, :1], 0) + inside * slopes**2 * own_variance
    covariance = slopes * own_variance
    squared = covariance * slopes / np.maximum(target_variance, EXACT)
    if stack.excess is not None:
        target_excess, own_excess = _excess_variances(stack, stack.excess, diagonal, slopes)
        target_variance, own_variance = target_variance + target_excess, own_variance + own_excess
    informative = usable & (target_variance > EXACT)
    correlation = covariance / np.sqrt(np.where(informative, target_variance * own_variance, np.inf))
    correlation = tempered(correlation, stack.n_rows, stack.skew_product)
    n_given = inside.sum(axis=1, keepdims=True) - inside
    statistic = wilks(log_unexplained(correlation**2), stack.n_rows, n_given)
    # A candidate that the selected ones explain exactly has been tested, and adds nothing.
    return np.where(target_variance > EXACT, statistic, np.nan), slopes, squared


def _excess_variances(
    stack: _Stack, excess: Floats, diagonal: Floats, slopes: Floats
) -> tuple[Floats, Floats]:
    """What missing cells add to the two residual variances of each test: bᵀ (excess) b for residual b."""
    inside = stack.selected
    residuals = stack.swept * inside[:, :, None] * np.where(inside, 1 / diagonal, -1)[:, None, :]
    np.einsum("bii->bi", residuals)[:] = 1
    weighted = excess @ residuals
    own = np.einsum("bij,bij->bj", residuals, weighted)
    cross = np.einsum("bi,bij->bj", residuals[:, :, 0], weighted)
    target = own[:, :1] + inside * slopes * (2 * cross + slopes * own)
    return np.maximum(target, 0), np.maximum(own, 0)
