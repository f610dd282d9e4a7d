"""The same pairs measured on several sides, which may differ in their levels, for comparing them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from elemspark.covariance.problems import Problem
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.search.confirmation import Confirmed
from elemspark.estimation.search.edges import trend_sign
from elemspark.estimation.search.least_squares import regress_all
from elemspark.estimation.search.pairs import residual_pairs
from elemspark.estimation.search.redundancy import explained_alone
from elemspark.inference.inflation import VarianceInflation, chi2_p_value
from elemspark.inference.pair import pair_tests
from elemspark.model.model import Model
from elemspark.util.arrays import Floats

Named = tuple[str, str]  # a pair of variables, in the order of their names
Neighbours = Mapping[str, set[str]]

_TWIN = 0.98  # given a variable that explains this share of an end, nothing could be seen to change


@dataclass(frozen=True)
class Measure:
    """One pair on one side. `sign` is 0 where the weight has none, and `theta` NaN but for two numbers.

    `cells` has Fisher's z and its error for each pair of levels. `factor` and `df` are the rows' worth.
    The pair is `determined` where one end is a copy or a function of the other.
    """

    weight: float
    sign: float
    error: float
    theta: float
    p_value: float
    cells: Mapping[tuple[str | None, str | None], tuple[float, float]]
    factor: float
    df: float
    determined: bool


def are_one_mapping(measures: Sequence[Measure]) -> bool:
    """Whether the pair is determined on all these sides, and cells that coincide on one oppose on none.

    Its other cells' correlations then follow the levels' shares alone, so the pair has not changed.
    """
    if not all(measure.determined for measure in measures):
        return False
    cells = [(levels, np.tanh(z)) for measure in measures for levels, (z, _) in measure.cells.items()]
    coinciding = {levels for levels, r in cells if r >= np.sqrt(_TWIN)}
    return not any(r < 0 and levels in coinciding for levels, r in cells)


@dataclass(frozen=True)
class Graph:
    """A side's edges by name, each with its q-value. The `redundant` are copies or totals of others."""

    q_values: Mapping[Named, float] = field(default_factory=dict)
    redundant: frozenset[str] = frozenset()

    @classmethod
    def from_fit(cls, side: ResidualCovariance, fit: Confirmed) -> Graph:
        names = side.features.names.to_pylist()
        pairs = ((min(names[i], names[j]), max(names[i], names[j])) for i, j in fit.edges.pairs)
        redundant = frozenset(names[at] for at in fit.searched.redundant)
        return cls(dict(zip(pairs, fit.edges.q_value.tolist(), strict=True)), redundant)

    @classmethod
    def from_model(cls, model: Model) -> Graph:
        edges, nodes = model.tables["edges"].to_pylist(), model.tables["nodes"].to_pylist()
        redundant = frozenset(node["name"] for node in nodes if node["status"] in ("duplicate", "collinear"))
        return cls({(edge["source"], edge["target"]): edge["q_value"] for edge in edges}, redundant)


def neighbours_in(graphs: Sequence[Graph]) -> Neighbours:
    """A copy or a total is nobody's neighbour, as it would hide the changes of what determines it."""
    redundant, neighbours = (
        {name for graph in graphs for name in graph.redundant},
        defaultdict[str, set[str]](set),
    )
    for first, second in (pair for graph in graphs for pair in graph.q_values):
        neighbours[first] |= {second} - redundant
        neighbours[second] |= {first} - redundant
    return neighbours


def measured(
    sides: Sequence[ResidualCovariance], pairs: Iterable[Named], neighbours: Neighbours
) -> list[dict[Named, Measure]]:
    """The pairs that all these sides have, each given the neighbours of both its ends."""
    places = [{variable.name: i for i, variable in enumerate(side.features.variables)} for side in sides]
    shared = set(places[0]).intersection(*places[1:])
    pairs = [pair for pair in pairs if shared.issuperset(pair)]
    near = {end: sorted(neighbours[end] & shared) for pair in pairs for end in pair}
    lists = [[*pair, *sorted({*near[pair[0]], *near[pair[1]]} - set(pair))] for pair in pairs]
    for side, place in zip(sides, places, strict=True):
        lists = _usable(side, place, near, lists)
    return [_measures(side, place, near, lists) for side, place in zip(sides, places, strict=True)]


def _usable(
    side: ResidualCovariance,
    place: Mapping[str, int],
    near: Mapping[str, Collection[str]],
    lists: list[list[str]],
) -> list[list[str]]:
    """Without an end's twin, or what was never seen with the rest."""
    shapes, names, twins = side.source.shapes, list(place), {}
    for problem in _problems(side, place, [[end, *group] for end, group in near.items()]):
        close = problem.members[explained_alone(problem, shapes) >= _TWIN]
        twins[names[problem.members[0]]] = {names[i] for i in close}
    lists = [
        [s, t, *(one for one in given if one not in twins[s] and one not in twins[t])]
        for s, t, *given in lists
    ]
    if not shapes.has_missing.any():
        return lists
    together = {}
    for problem in _problems(side, place, lists):
        usable, widths = np.ones(len(problem.members), bool), shapes.widths[problem.members]
        if problem.local.overlap is not None:
            apart = problem.local.overlap[np.ix_(*[np.cumsum(widths) - widths] * 2)] == 0
            for i in range(2, len(usable) if apart.any() else 0):
                usable[i] = not apart[i, :i][usable[:i]].any()
        group = [names[i] for i in problem.members[usable]]
        together[group[0], group[1]] = group
    return [together[s, t] for s, t, *_ in lists]


def _problems(
    side: ResidualCovariance, place: Mapping[str, int], lists: Iterable[Sequence[str]]
) -> Iterable[Problem]:
    return side.source.solve(list, [np.array([place[name] for name in members]) for members in lists])


def _measures(
    side: ResidualCovariance,
    place: Mapping[str, int],
    near: Mapping[str, Collection[str]],
    lists: list[list[str]],
) -> dict[Named, Measure]:
    shapes, names = side.source.shapes, list(place)
    first, second = (np.array([place[members[end]] for members in lists], np.int64) for end in (0, 1))
    inflation = VarianceInflation.full(len(lists))
    if side.variance_estimator and lists:
        around = [np.array([place[name] for name in (end, *listed)]) for end, listed in near.items()]
        regressions = {one.target: one for one in side.source.solve(partial(regress_all, shapes), around)}
        inflation = side.variance_estimator.inflation(residual_pairs(regressions, first, second, shapes))
    position = {pair: i for i, pair in enumerate(zip(first.tolist(), second.tolist(), strict=True))}

    def solver(problems: Sequence[Problem]) -> Iterator[tuple[Named, Measure]]:
        alike = defaultdict(list)
        for problem in problems:
            ends = problem.members[:2].tolist()
            alike[(len(problem.local.matrix), *(_form(side, end) for end in ends))].append(problem)
        for group in alike.values():
            ends = [(int(one.members[0]), int(one.members[1])) for one in group]
            listed = _of_alike(side, group, inflation[np.array([position[pair] for pair in ends])])
            yield from zip(((names[s], names[t]) for s, t in ends), listed, strict=True)

    return dict(side.source.solve(solver, [np.array([place[name] for name in members]) for members in lists]))


def _form(side: ResidualCovariance, variable: int) -> tuple[int, int, bool]:
    shapes = side.source.shapes
    is_category = side.features.variables[variable].kind != "numeric"
    return int(shapes.widths[variable]), len(shapes.cells_of(variable)[1]), is_category


def _of_alike(
    side: ResidualCovariance, problems: Sequence[Problem], inflation: VarianceInflation
) -> Iterator[Measure]:
    shapes, features = side.source.shapes, side.features
    test, (s, t) = pair_tests(problems, shapes), problems[0].members[:2].tolist()
    errors = test.std_error((_form(side, s)[2], _form(side, t)[2]))
    # The term for skew and the factor for tails measure one thing, so the larger counts.
    errors = np.maximum(
        errors, np.sqrt(inflation.kurtosis_factor / np.maximum(test.n_rows, 1))[:, None, None]
    )
    cells = np.stack([test.fisher_z, errors * np.sqrt(inflation.design_effect)[:, None, None]], axis=-1)
    statistic = inflation.statistic(np.nan_to_num(test.statistic), test.effect, test.n_rows)
    p_values, error = chi2_p_value(statistic, test.df, inflation.df), test.error * np.sqrt(inflation.factor)
    theta = _thetas(test.target.variance[:, 0, 0], test.other.variance[:, 0, 0], test.covariance[:, 0, 0])
    determined = test.explained >= _TWIN
    for i, problem in enumerate(problems):
        s, t = problem.members[:2].tolist()
        levels = [(left, right) for left in _levels(side, s) for right in _levels(side, t)]
        yield Measure(
            abs(float(test.effect[i])),
            trend_sign(s, t, test.slopes[i], test.slopes[i].T, shapes),
            float(error[i]),
            theta[i] / (features.std[s] * features.std[t]) if max(s, t) < features.n_numeric else np.nan,
            float(p_values[i]),
            dict(zip(levels, cells[i].reshape(-1, 2).tolist(), strict=True)),
            float(inflation.factor[i]),
            float(inflation.df[i]),
            bool(determined[i]),
        )


def _thetas(first: Floats, second: Floats, covariance: Floats) -> Floats:
    """The entry off the diagonal of the inverse of each 2 x 2 matrix."""
    determinant = first * second - covariance**2
    return np.asarray(-covariance / np.where(determinant > 0, determinant, np.nan))


def _levels(side: ResidualCovariance, variable: int) -> Sequence[str | None]:
    """Those of `Shapes.cells_of`, where the last stands for both of two."""
    column = side.features.variables[variable]
    levels: Sequence[str | None] = (
        (None, *column.terms.names) if column.terms else column.group_names or (None,)
    )
    return levels if side.source.shapes.widths[variable] > 1 else levels[-1:]
