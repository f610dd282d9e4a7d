"""Which dependencies differ between two tables: a test of each difference, not a difference of two tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from elemspark import schemas
from elemspark.analysis.side import Side
from elemspark.arrays import Floats, Ints
from elemspark.covariance.evidence import Whole
from elemspark.errors import InputError, listing
from elemspark.inference.conditional import pair_test
from elemspark.inference.corrections import least_weight
from elemspark.inference.significance import q_values
from elemspark.inference.worth import Worth
from elemspark.model.features import Features
from elemspark.model.tables import Estimate, Naming, levels_table, nodes_table
from elemspark.model.variables import USED, Variable, describe, notices
from elemspark.refit.confirmation import Standard
from elemspark.refit.edges import Pair, trend_sign
from elemspark.refit.least_squares import regress_all
from elemspark.refit.pairs import residual_pairs
from elemspark.refit.redundancy import explained_alone
from elemspark.statistics.margins import Margins

_TWIN = 0.98  # given a variable that explains this share of an end, nothing could be seen to change


@dataclass(frozen=True)
class _Measure:
    """One pair on one side. `sign` is 0 where the weight has none, and `errors` are those of `z`."""

    weight: float
    sign: float
    error: float
    z: Floats
    errors: Floats
    df: float


def difference(
    before: Whole, after: Whole, variables: Sequence[Variable], standard: Standard, transform: str = "none"
) -> Estimate:
    """Every edge of either side is tested, given the neighbours that its ends have on either side.

    `variables` describes the columns of both sides together.
    The tests are judged among all p(p − 1)/2 pairs, which also pays for picking the pairs from the same rows.
    """
    joint = before.margins.merge(after.margins)
    wholes = [
        replace(one, statistics=one.statistics.aligned(layout, layout))
        for one in (before, after)
        for layout in [one.margins.laid_out(joint)]
    ]
    variables, on_sides = shared(variables, [one.margins for one in wholes])
    features = [Features(own, one.margins.n_rows) for own, one in zip(on_sides, wholes, strict=True)]
    require_two(len(features[0]))
    sides = [Side.of(one, own, transform, standard.fdr) for one, own in zip(wholes, features, strict=True)]
    return compared(sides, variables, standard)


def require_two(n_usable: int) -> None:
    if n_usable < 2:
        raise InputError(
            "Fewer than two columns vary on both sides. Check that both are statistics of one table."
        )


def compared(sides: Sequence[Side], variables: Sequence[Variable], standard: Standard) -> Estimate:
    """The changed edges between two sides that have the same variables."""
    features, p = [side.features for side in sides], len(sides[0].features)
    pairs, neighbours = _graph_of_either_side(sides, standard)
    lists = [_members(pair, neighbours, sides) for pair in pairs]
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    worths = [_worth(side, first, second, neighbours) for side in sides]
    measures = [list(_measures(side, lists, worth)) for side, worth in zip(sides, worths, strict=True)]
    old, new, error, signed, p_values = np.array(list(map(_change, *measures))).reshape(-1, 5).T
    q, shapes = q_values(p_values, p * (p - 1) / 2), features[0].shapes
    # Levels can change partners at the same strength, so only a single correlation must move enough.
    single = (shapes.widths[first] == 1) & (shapes.widths[second] == 1)
    floor = least_weight(standard.min_weight, shapes.rarity[first] * shapes.rarity[second])
    kept = (q <= standard.fdr) & (~single | (np.abs(new - old) >= floor))
    values = {"weight": np.clip(new - old, -1, 1), "q_value": q, "weight_before": old, "weight_after": new}
    values |= {"std_error": error, "signed": signed > 0}
    table = Naming.of(features[0]).edges(
        first[kept], second[kept], **{name: column[kept] for name, column in values.items()}
    )

    remarks = notices(variables)
    if lopsided := [variable.name for variable in variables if variable.status == "one_sided"]:
        remarks.append(f"Not compared, as they do not vary on both sides: {listing(lopsided)}.")
    tables = {
        "edges": schemas.strongest_first(table),
        "nodes": nodes_table(variables, table),
        "levels": levels_table(variables),
    }
    n_effective = None
    if all(side.witness for side in sides):
        factors = [np.median(worth.factor) if pairs else 1 for worth in worths]
        n_effective = float(
            sum(one.shapes.n_rows / factor for one, factor in zip(features, factors, strict=True))
        )
    return Estimate(
        {name: schemas.table(name) for name in schemas.TABLES} | tables, remarks, {"n_effective": n_effective}
    )


def _graph_of_either_side(sides: Sequence[Side], standard: Standard) -> tuple[list[Pair], list[set[int]]]:
    """A copy or a total is nobody's neighbour, as it would hide the changes of what determines it."""
    fits = [side.confirmed(standard) for side in sides]
    pairs = sorted({pair for fit in fits for pair in fit.edges.pairs})
    redundant = {variable for fit in fits for variable in fit.searched.redundant}
    neighbours: list[set[int]] = [set() for _ in sides[0].features.variables]
    for i, j in pairs:
        neighbours[i] |= {j} - redundant
        neighbours[j] |= {i} - redundant
    return pairs, neighbours


def _members(pair: Pair, neighbours: Sequence[set[int]], sides: Sequence[Side]) -> Ints:
    """The pair and its conditioning set, without an end's twin or what was never seen with the rest."""
    given = sorted((neighbours[pair[0]] | neighbours[pair[1]]) - set(pair))
    members, usable = np.array([*pair, *given]), np.ones(len(given) + 2, bool)
    for side in sides:
        for ends in (pair, pair[::-1]):
            [problem] = side.source.solve(list, [np.array([*ends, *given])])
            usable[2:] &= explained_alone(problem, side.source.shapes)[2:] < _TWIN
        if problem.local.overlap is not None:
            first = np.cumsum(side.source.shapes.widths[problem.members]) - 1
            apart = problem.local.overlap[np.ix_(first, first)] == 0
            for at in range(2, len(members)):
                usable[at] &= not apart[at, :at][usable[:at]].any()
    return members[usable]


def _worth(side: Side, first: Ints, second: Ints, neighbours: Sequence[set[int]]) -> Worth:
    if side.witness is None or not len(first):
        return Worth.full(len(first))
    shapes = side.source.shapes
    lists = [np.array([end, *sorted(neighbours[end])]) for end in np.union1d(first, second).tolist()]
    regressions = {one.target: one for one in side.source.solve(partial(regress_all, shapes), lists)}
    return side.witness.worth(residual_pairs(regressions, first, second, shapes))


def _measures(side: Side, lists: Sequence[Ints], worth: Worth) -> Iterator[_Measure]:
    shapes = side.source.shapes
    for at, members in enumerate(lists):
        [problem] = side.source.solve(list, [members])
        test, (s, t) = pair_test(problem, shapes), members[:2].tolist()
        errors = test.std_error((s >= shapes.n_numeric, t >= shapes.n_numeric))
        # The term for skew and the factor for tails measure one thing, so the larger counts.
        errors = np.maximum(errors, np.sqrt(worth.tails[at] / max(float(test.n_rows), 1)))
        sign = trend_sign(s, t, test.slopes, test.slopes.T, shapes)
        error = float(test.error * np.sqrt(worth.factor[at]))
        yield _Measure(
            abs(float(test.effect)),
            sign,
            error,
            test.fisher_z,
            errors * np.sqrt(worth.dependence[at]),
            worth.df[at],
        )


def _change(before: _Measure, after: _Measure) -> tuple[float, ...]:
    """The weight before and after, the error of their difference, whether they are signed, and a p-value.

    Each pair of cells has (z₁ − z₀) / √(s₀² + s₁²), and Bonferroni's rule joins them: equation 14 of
    docs/inference.md.
    """
    ratios = np.abs(after.z - before.z) / np.hypot(before.errors, after.errors)
    p_value = 2 * special.stdtr(min(before.df, after.df), -ratios.max()) * ratios.size
    sign = max(before, after, key=lambda one: one.weight).sign
    old, new = (one.weight * ((one.sign or sign) if sign else 1) for one in (before, after))
    return old, new, float(np.hypot(before.error, after.error)), abs(sign), min(1.0, float(p_value))


def shared(
    variables: Sequence[Variable], sides: Sequence[Margins]
) -> tuple[list[Variable], list[list[Variable]]]:
    """The variables with only the levels that both sides have, and each side's own means and counts for
    them.
    """
    numeric = [
        {v.name: v for v in describe(side.select(set(side.numeric)), 2, set(side.numeric))} for side in sides
    ]
    joint, on_sides = [], list[list[Variable]]([[], []])
    for variable in variables:
        if variable.status != USED:
            joint.append(variable)
            continue
        if variable.kind == "numeric":
            own = [side[variable.name] for side in numeric]
        else:
            counts = [
                [int(side.counts[side.position[variable.name, level]]) for level in variable.levels]
                for side in sides
            ]
            own = [replace(variable, counts=tuple(side)) for side in counts]
            enough = np.minimum(own[0].group_counts, own[1].group_counts) > 1
            variable, *own = (one.keeping(enough.tolist()) for one in (variable, *own))
        usable = all(one.status == USED for one in own)
        joint.append(variable if usable else replace(variable, status="one_sided"))
        for side, one in zip(on_sides, own if usable else (), strict=False):
            side.append(one)
    return joint, on_sides
