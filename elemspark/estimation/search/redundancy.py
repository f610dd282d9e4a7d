"""Copies, totals and numbers that a category fixes, whether exact or rounded.

Left in, the members of such a relation would explain each other fully and hide their true neighbours.
"""

from __future__ import annotations

import numpy as np

from elemspark.covariance.correlation import Correlation
from elemspark.covariance.problems import Problem
from elemspark.estimation.search.least_squares import regression
from elemspark.estimation.search.stepwise import first_best
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Floats, Ints, starts

# The share of a variable's variance that rounding may leave: that of a step of a tenth of a deviation. Beside
# a closer copy, a neighbour's partial correlation would fall below the default --min-weight.
ROUNDED = 1e-3
_ROWS_A_MEMBER = 15  # with fewer, a search can come that close by chance
_BLURRED = 0.05  # the share that gaps may leave, as each pair's correlation then rests on other rows
_CHECKED_ROWS = 5000
_CHANGES_LEFT, _SLOW = 1e-3, 0.3  # the share of a column's changes, and the autocorrelation of what is left
_SAME_VALUE = 1e-6
_CALM_SHARE, _CALM_RESIDUAL = 0.9, 0.05  # these rows, the least extreme, must show the relation too


def tolerance(members: Ints, shapes: Shapes) -> float:
    """What a relation may leave. Less under skew, where a few rows hold much of the variance."""
    if shapes.n_rows < _ROWS_A_MEMBER * len(members):
        return EXACT
    return max(ROUNDED / (1 + float(np.max(shapes.skewness[members] ** 2))), EXACT)


def explained_alone(problem: Problem, shapes: Shapes) -> Floats:
    """(members,) The share of the target's variance that each member explains by itself."""
    widths = shapes.widths[problem.members]
    squares = (problem.local.matrix[: widths[0]] ** 2).sum(axis=0)
    return np.asarray(np.add.reduceat(squares, starts(widths)[:-1]) / widths[0])


def narrowed_to_parent(problem: Problem, shapes: Shapes) -> Problem:
    """Where one candidate alone determines a number, that one only. With gaps, others would seem to add."""
    target = int(problem.members[0])
    if target >= shapes.n_numeric or len(problem.members) < 3 or problem.local.overlap is None:
        return problem
    parent = 1 + int(first_best(explained_alone(problem, shapes)[1:]))
    members = problem.members[[0, parent]]
    if abs(1 - explained_alone(problem, shapes)[parent]) > tolerance(members, shapes):
        return problem
    edges = starts(shapes.widths[problem.members])
    return Problem(members, problem.local.among(np.r_[0, edges[parent] : edges[parent + 1]]))


def set_aside(state: Search, shapes: Shapes, name_rank: Ints, rows: SampledRows | None) -> bool:
    """Take one variable out of each relation, and return whether there was any.

    The one to go is the total and not its parts, which is the one with the largest standardised coefficient;
    the number and not the category; and of copies, the last.
    """
    before = len(state.redundant)
    close = [one for one in state.neighbourhoods.values() if _leaves_little(one.residual)]
    for found in sorted(close, key=lambda one: -name_rank[one.target]):
        if any(member in state.redundant for member in found.members.tolist()):
            continue
        if (one := _relation(found, shapes, rows)) is None:
            continue
        members, widths = one.members, shapes.widths[one.members]
        if (widths == 1).all():
            slopes = np.append(-1, one.slopes[0, np.repeat(one.selected, shapes.widths[one.candidates])])
            order = np.argsort(-name_rank[members])
            # Rounding moves the coefficients of copies apart, by about as much as it leaves unexplained.
            sizes = np.abs(slopes[order])
            leaving = order[np.argmax(sizes >= sizes.max() - 1e-5 - 3 * np.sqrt(abs(one.residual[0, 0])))]
            one = _solved_for(int(leaving), members, one, slopes) if leaving else one
        elif one.target >= shapes.n_numeric and not (len(members) == 2 and widths[0] == widths[1]):
            continue
        state.redundant[one.target] = one
        del state.neighbourhoods[one.target]
    return len(state.redundant) > before


def _leaves_little(residual: Floats) -> bool:
    return bool(residual[0, 0] <= _BLURRED and residual.max() <= _BLURRED)  # the first is the quick test


def _relation(one: Neighbourhood, shapes: Shapes, rows: SampledRows | None) -> Neighbourhood | None:
    """The regression as a relation among just the members that take part in it, if it is one."""
    members = one.members
    if len(members) < 2:
        return None
    is_blurred_category = one.target >= shapes.n_numeric and np.abs(one.residual).max() > EXACT
    if rows is not None and is_blurred_category and shapes.has_missing[members].any():
        return _twin(one, shapes, rows)
    allowed = tolerance(members, shapes) if one.target < shapes.n_numeric else EXACT
    blurred = rows is not None and bool(shapes.has_missing[members].any()) and len(members) > 2
    if not blurred and np.abs(one.residual).max() > allowed:
        return None
    if rows is not None and one.target < shapes.n_numeric:
        cells = rows.complete(members, _CHECKED_ROWS)
        if cells.shape[1] >= _ROWS_A_MEMBER * len(members):
            if not _holds_when_calm(cells, members, shapes) or _is_shared_trend(cells, members, shapes):
                return None
            one = _on_cells(cells, members, shapes) if blurred else one
    if np.abs(one.residual).max() > allowed:
        return None
    sizes = np.add.reduceat((one.slopes**2).sum(axis=0), starts(shapes.widths[one.candidates])[:-1])
    return one.selecting(one.selected & (sizes > np.abs(one.residual).max()))


def _twin(one: Neighbourhood, shapes: Shapes, rows: SampledRows) -> Neighbourhood | None:
    """A category as the copy of one neighbour, in the rows that have both. Gaps blur that in the sums."""
    for other in one.members[1:][shapes.widths[one.members[1:]] == shapes.widths[one.target]]:
        cells = rows.complete(pair := np.array([one.target, other]), _CHECKED_ROWS)
        if cells.shape[1] >= _ROWS_A_MEMBER * len(cells) and cells.std(axis=1).min() > EXACT:
            copy = _on_cells(cells, pair, shapes)
            if np.abs(copy.residual).max() <= EXACT:
                return copy
    return None


def _holds_when_calm(cells: Floats, members: Ints, shapes: Shapes) -> bool:
    """A few wild rows make any columns look like copies, and a true relation does without them."""
    extremity = np.abs(cells[0] - np.median(cells[0]))
    calm = cells[:, extremity <= np.quantile(extremity, _CALM_SHARE)]
    if not (spread := calm[0].std()) > 1e-6 * np.abs(calm[0]).max():
        return True
    calm = (calm - calm.mean(axis=1, keepdims=True)) / spread
    return bool(_on_cells(calm, members, shapes).residual[0, 0] <= _CALM_RESIDUAL)


def _is_shared_trend(cells: Floats, members: Ints, shapes: Shapes) -> bool:
    """Series that grow explain each other almost fully, but what they leave moves slowly and is no rounding.

    A true relation also holds for the changes from row to row.
    """
    if (shapes.widths[members] > 1).any():
        return False
    cells = cells - cells.mean(axis=1, keepdims=True)
    slopes = np.linalg.lstsq(cells[1:].T, cells[0], rcond=None)[0]
    left = cells[0] - slopes @ cells[1:]
    if left.var() <= EXACT or np.diff(left).var() <= _CHANGES_LEFT * np.diff(cells[0]).var():
        return False
    steps = np.diff(np.sort(cells, axis=1), axis=1)
    steps = np.where(steps > _SAME_VALUE, steps, np.inf).min(axis=1)
    rounding = np.nan_to_num(np.append(1, slopes) * steps, posinf=0, neginf=0) ** 2 / 12
    is_slow = left[1:] @ left[:-1] > _SLOW * (left @ left)
    return bool(is_slow and left.var() > 2 * rounding.sum())


def _on_cells(cells: Floats, members: Ints, shapes: Shapes) -> Neighbourhood:
    return regression(Problem(members, Correlation(np.cov(cells, bias=True))), shapes)


def _solved_for(leaving: int, members: Ints, one: Neighbourhood, slopes: Floats) -> Neighbourhood:
    """The relation Σ slope · member = 0, as a regression of one member on the rest."""
    rest = np.arange(len(members)) != leaving
    solved = -slopes[None, rest] / slopes[leaving]
    return Neighbourhood.untested(
        int(members[leaving]), members[rest], solved, one.residual / slopes[leaving] ** 2
    )
