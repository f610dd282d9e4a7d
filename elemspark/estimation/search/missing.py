"""Edges that gaps may have made. Each correlation rests on its own rows, and together they need not fit.

That is harmless where cells are missing at random. Where columns start late, or a gap depends on a value,
a partial correlation can come out as anything, and often as ±1.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from elemspark.covariance.correlation import Correlation
from elemspark.covariance.problems import Covariances, Problem
from elemspark.estimation.search.edges import Edges
from elemspark.inference.conditional import ConditionalTest
from elemspark.inference.pair import pair_test
from elemspark.model.neighbourhood import Search
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Ints

_MOST_ROWS, _MOST_FEATURES = 10_000, 300
_ROWS_A_FEATURE = 5
_DISAGREEMENT = 4  # standard errors
_SUSPECT = 0.5  # a weight beyond which the correlations around it are checked for fitting together


@dataclass(frozen=True)
class _Retest:
    pair: tuple[int, int]
    weight: float
    error: float
    statistic: float
    df: float

    @classmethod
    def from_test(cls, members: Ints, test: ConditionalTest) -> _Retest:
        values = (test.effect, test.error, np.nan_to_num(test.statistic), test.df)
        return cls((int(members[0]), int(members[1])), *map(float, values))


def retested(edges: Edges, searched: Search, source: Covariances, rows: SampledRows | None) -> Edges:
    """With the figures of the complete rows, where those disagree; or tempered, where they cannot fit."""
    gaps = source.shapes.has_missing
    if not gaps.any():
        return edges
    lists = [
        _members(searched, *pair) for pair in zip(edges.first.tolist(), edges.second.tolist(), strict=True)
    ]
    retests, suspects = {}, []
    for i, members in enumerate(lists):
        if not gaps[members].any():
            continue
        retest = rows and _on_complete_rows(members, rows)
        if retest and _disagrees(retest, float(edges.weight[i]), bool(edges.signed[i]), source.shapes):
            retests[retest.pair] = retest
        elif abs(edges.weight[i]) > _SUSPECT:
            suspects.append(members)
    retests |= {one.pair: one for one in source.solve(partial(_tempered, source.shapes), suspects)}
    return _amended(edges, retests, source.shapes)


def _members(searched: Search, first: int, second: int) -> Ints:
    given = np.union1d(*(searched.neighbourhoods[end].members for end in (first, second)))
    return np.concatenate([[first, second], np.setdiff1d(given, [first, second])])


def _on_complete_rows(members: Ints, rows: SampledRows) -> _Retest | None:
    """Means in the gaps would weaken every link of a number, so one that is filled in gets no retest."""
    if any(map(rows.is_filled_in, members.tolist())):
        return None
    if (n_features := rows.shapes.widths[members].sum()) > _MOST_FEATURES:
        return None
    cells = rows.complete(members, _MOST_ROWS)
    if cells.shape[1] < _ROWS_A_FEATURE * n_features:
        return None
    problem = Problem(members, Correlation(np.cov(cells, bias=True)))
    return _Retest.from_test(members, pair_test(problem, replace(rows.shapes, n_rows=cells.shape[1])))


def _disagrees(retest: _Retest, weight: float, signed: bool, shapes: Shapes) -> bool:
    """Only a weight that is too large is mended. Chance alone gives a block's weight about √df errors."""
    retested_weight = (
        retest.weight * np.sign(weight) if (shapes.widths[list(retest.pair)] == 1).all() else retest.weight
    )
    # A rare level may be absent from the complete rows, and its dependence with it.
    error = retest.error * np.sqrt(1 + abs(weight) * np.prod(shapes.rarity[list(retest.pair)]) * 4)
    return bool(abs(weight) - retested_weight > _DISAGREEMENT * error)


def _tempered(shapes: Shapes, problems: Sequence[Problem]) -> Iterator[_Retest]:
    """A true correlation matrix has no negative eigenvalue, so one of −λ shows errors of at least that size.

    Each variable is then taken to carry noise of the variance 2λ.
    """
    for problem in problems:
        matrix = problem.local.matrix
        if (least := np.linalg.eigvalsh(matrix)[0]) < -1e-6:
            local = replace(problem.local, matrix=matrix - 2 * least * np.eye(len(matrix)))
            yield _Retest.from_test(problem.members, pair_test(Problem(problem.members, local), shapes))


def _amended(edges: Edges, retests: Mapping[tuple[int, int], _Retest], shapes: Shapes) -> Edges:
    columns: dict[str, Any] = {
        name: getattr(edges, name).copy() for name in ("weight", "error", "statistic", "df")
    }
    for i, pair in enumerate(zip(edges.first.tolist(), edges.second.tolist(), strict=True)):
        if (retest := retests.get(pair)) and abs(retest.weight) < abs(edges.weight[i]):
            for name, column in columns.items():
                column[i] = getattr(retest, name)
            if (shapes.widths[list(pair)] > 1).any():
                columns["weight"][i] *= np.sign(edges.weight[i])
    columns["n_rows"] = np.where(columns["weight"] == edges.weight, edges.n_rows, 0)
    return replace(edges, **columns, p_value=special.chdtrc(columns["df"], columns["statistic"]))
