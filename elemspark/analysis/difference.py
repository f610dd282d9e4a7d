"""Which dependencies differ between two tables: a test of each difference, not a difference of two tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from elemspark import schemas
from elemspark.arrays import Ints
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.evidence import Whole
from elemspark.errors import InputError, listing
from elemspark.inference.conditional import pair_test
from elemspark.inference.significance import q_values
from elemspark.model.features import Features
from elemspark.model.tables import Estimate, Naming, levels_table, nodes_table
from elemspark.model.variables import USED, Variable, describe, notices
from elemspark.refit.edges import confirm
from elemspark.refit.search import search
from elemspark.statistics.margins import Margins
from elemspark.statistics.pairs import Statistics


def difference(
    before: Statistics,
    after: Statistics,
    variables: Sequence[Variable],
    fdr: float,
    min_weight: float,
    memory_bytes: float = np.inf,
) -> Estimate:
    """Every edge of either side is tested, given the neighbours that its ends have on either side.

    `variables` describes the columns of both sides together.
    The tests are judged among all p(p − 1)/2 pairs, which also pays for picking the pairs from the same rows.
    """
    joint = before.margins.merge(after.margins)
    sides = [
        side.aligned(layout, layout) for side in (before, after) for layout in [side.margins.laid_out(joint)]
    ]
    variables, on_sides = _shared(variables, [side.margins for side in sides])
    features = [Features(own, side.margins.n_rows) for own, side in zip(on_sides, sides, strict=True)]
    if len(features[0]) < 2:
        raise InputError(
            "Fewer than two columns vary on both sides. Check that both are statistics of one table."
        )
    sources = [Whole(side, memory_bytes).covariances(own) for side, own in zip(sides, features, strict=True)]

    neighbours = _neighbours_on_either_side(sources, features[0].name_rank, fdr, min_weight)
    listed = [(i, j) for i, own in enumerate(neighbours) for j in sorted(own) if i < j]
    tests = [
        _changes(sources, np.array([i, j, *sorted((neighbours[i] | neighbours[j]) - {i, j})]))
        for i, j in listed
    ]
    pairs, (old, new, p_values) = np.array(listed, int).reshape(-1, 2), np.array(tests).reshape(-1, 3).T
    q = q_values(p_values, len(neighbours) * (len(neighbours) - 1) / 2)
    signed = (features[0].shapes.widths[pairs] == 1).all(axis=1)
    # Levels can change partners while the strength stays the same, so only signed edges must move enough.
    kept = (q <= fdr) & (~signed | (np.abs(new - old) >= min_weight))
    values = {"weight": np.clip(new - old, -1, 1), "q_value": q, "weight_before": old, "weight_after": new}
    table = Naming.of(features[0]).edges(
        *pairs[kept].T, **{name: column[kept] for name, column in values.items()}
    )

    remarks = notices(variables)
    if lopsided := [variable.name for variable in variables if variable.status == "one_sided"]:
        remarks.append(f"Not compared, as they do not vary on both sides: {listing(lopsided)}.")
    tables = {
        "edges": schemas.strongest_first(table),
        "nodes": nodes_table(variables, table, {}, {}),
        "levels": levels_table(variables),
    }
    return Estimate({name: schemas.table(name) for name in schemas.TABLES} | tables, remarks, {})


def _neighbours_on_either_side(
    sources: Sequence[DenseCovariances], name_rank: Ints, fdr: float, min_weight: float
) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in name_rank]
    for source in sources:
        edges = confirm(search(source, min_weight, name_rank), source.shapes, fdr, min_weight)
        for i, j in zip(edges.first.tolist(), edges.second.tolist(), strict=True):
            neighbours[i].add(j)
            neighbours[j].add(i)
    return neighbours


def _shared(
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


def _changes(sources: Sequence[DenseCovariances], members: Ints) -> tuple[float, float, float]:
    """For the first two members given the rest: the weight before, the weight after, and a p-value.

    Each pair of cells has (z₁ − z₀) / √(s₀² + s₁²), and Bonferroni's rule joins them: equation 14 of
    docs/inference.md.
    """
    before, after = (pair_test(source.problems([members])[0], source.shapes) for source in sources)
    first, second = (members[:2] >= sources[0].shapes.n_numeric).tolist()
    error = np.hypot(before.std_error((first, second)), after.std_error((first, second)))
    tails = 2 * special.ndtr(-np.abs(after.fisher_z - before.fisher_z) / error)
    return float(before.effect), float(after.effect), min(1.0, float(tails.min()) * tails.size)
