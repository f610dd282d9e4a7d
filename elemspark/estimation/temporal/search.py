"""Whose past each variable's regression takes in, beside its own: screen, select stepwise, and look again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from elemspark.covariance.correlation import Correlation
from elemspark.covariance.problems import CHUNK_CELLS, Problem, chunks
from elemspark.covariance.screening import SCREENED
from elemspark.estimation.search.neighbours import MAX_FEATURES, select_all
from elemspark.estimation.search.stepwise import Admission, has_room
from elemspark.estimation.temporal.regressions import Regression, own_pasts, pseudo_inverse, regressed
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Floats, Ints

_MAX_ROUNDS = 8
_PROMISING = 0.5  # of the statistic that admits a lead


def searched_pasts(correlation: Correlation, shapes: Shapes, lags: int, min_weight: float) -> list[Ints]:
    """For each variable: itself, its own lags, and then the stacked variables that were selected."""
    p = len(shapes.widths) // (lags + 1)
    forced, candidates = own_pasts(p, lags), [set[int]() for _ in range(p)]
    admission = Admission.among(max(p * lags, 1), shapes.n_rows, min_weight)
    lists, pending = list(forced), list(range(p)) * (lags > 0 and p > 1)
    widths, back = np.unique(shapes.widths[p:], return_inverse=True)
    critical_for = cache(lambda width: special.chdtri(width * widths, admission.level)[back])
    for _ in range(_MAX_ROUNDS):
        grown = []
        for fit in regressed(correlation.matrix, shapes, [lists[target] for target in pending]):
            target = int(fit.members[0])
            singles, pair = _promising(fit, correlation.matrix, shapes, p, critical_for)
            if len(pair):
                lists[target] = np.append(lists[target], np.setdiff1d(pair, lists[target]))
                forced[target] = np.append(forced[target], np.setdiff1d(pair, forced[target]))
            wider = (candidates[target] | set(singles.tolist())) - set(forced[target].tolist())
            if len(pair) or wider != candidates[target]:
                candidates[target] = wider
                grown.append(target)
        pending = grown
        wanted = [np.append(target, _that_fit(candidates[target], lists[target], shapes)) for target in grown]
        for some in chunks([members for members in wanted if len(members) > 1], shapes, CHUNK_CELLS):
            problems = [_given(members, forced[members[0]][1:], correlation, shapes) for members in some]
            for one in select_all(replace(shapes, n_rows=shapes.n_rows - lags), admission, problems):
                lists[one.target] = np.append(forced[one.target], one.candidates[one.selected])
    return lists


def _promising(
    fit: Regression, matrix: Floats, shapes: Shapes, p: int, critical_for: Callable[[int], Floats]
) -> tuple[Ints, Ints]:
    """The pasts that go most with a regression's residual; and two lags whose difference beats them all.

    Neither of those two would enter alone, as when a column answers to the change in a price that wanders.
    """
    a, first = len(fit.slopes), int(shapes.starts[p])
    if not has_room(len(fit.given) + 2, shapes.n_rows):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    with_given = matrix[fit.given, first:]
    covariance = matrix[fit.features[:a], first:] - fit.slopes @ with_given
    through = fit.precision @ with_given
    variance = np.diagonal(matrix)[first:] - (with_given * through).sum(axis=0)
    between = np.diagonal(matrix, first)[first:] - (with_given[:, :-first] * through[:, first:]).sum(axis=0)
    weighing = pseudo_inverse(fit.residual) * shapes.n_rows
    chance, critical = a * shapes.widths[p:] - 1, critical_for(a)

    def scores(covariance: Floats, variance: Floats) -> Floats:
        """Each stacked variable's χ², over what it takes to be admitted."""
        squares = (covariance * (weighing @ covariance)).sum(axis=0) / np.where(
            variance > EXACT, variance, np.inf
        )
        n = len(chance) - p * (len(squares) < len(matrix) - first)
        sums = np.add.reduceat(squares, shapes.starts[p : p + n] - first) if n and shapes.levels else squares
        return np.asarray((sums - chance[:n]) / (critical[:n] - chance[:n]))

    single = scores(covariance, variance)
    changes = scores(
        covariance[:, :-first] - covariance[:, first:], variance[:-first] + variance[first:] - 2 * between
    )
    best = np.argsort(-single, kind="stable")[: SCREENED * (single.max() > _PROMISING)]
    is_better = len(changes) and changes.max() > max(1.5 * single.max(), 1)
    pair = p + changes.argmax() + np.array([0, p]) if is_better else best[:0]
    return p + best[single[best] > _PROMISING], pair


def _that_fit(candidates: set[int], selected: Ints, shapes: Shapes) -> Ints:
    first = candidates.intersection(selected.tolist())
    ranked = np.array([*sorted(first), *sorted(candidates - first)], np.int64)
    return np.sort(ranked[np.cumsum(shapes.widths[ranked]) <= MAX_FEATURES])


def _given(members: Ints, given: Sequence[int] | Ints, correlation: Correlation, shapes: Shapes) -> Problem:
    """The problem among the members' residuals on those `given`."""
    local, n = correlation.among(shapes.features_of(np.append(members, given))), shapes.widths[members].sum()
    recipes = np.hstack([np.eye(n), -local.matrix[:n, n:] @ pseudo_inverse(local.matrix[n:, n:])])
    matrix = recipes @ local.matrix @ recipes.T
    if local.overlap is None or local.excess is None:
        return Problem(members, Correlation(matrix))
    return Problem(members, Correlation(matrix, local.overlap[:n, :n], recipes @ local.excess @ recipes.T))
