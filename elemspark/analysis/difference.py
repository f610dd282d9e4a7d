"""Which dependencies differ between two tables: a test of each difference, not a difference of two tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from elemspark import schemas
from elemspark.arrays import Floats, Ints
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.evidence import Whole
from elemspark.errors import InputError, listing
from elemspark.inference.significance import log_unexplained, q_values
from elemspark.model.features import EXACT, Features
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

    neighbours: list[set[int]] = [set() for _ in features[0].variables]
    for source in sources:
        edges = confirm(
            search(source, min_weight, features[0].name_rank),
            source.shapes,
            fdr,
            min_weight,
        )
        for i, j in zip(edges.first.tolist(), edges.second.tolist(), strict=True):
            neighbours[i].add(j)
            neighbours[j].add(i)
    pairs = np.array([(i, j) for i, own in enumerate(neighbours) for j in sorted(own) if i < j], int).reshape(
        -1, 2
    )
    tests = np.zeros((len(pairs), 3))
    for at, (i, j) in enumerate(pairs):
        members = np.array([i, j, *sorted((neighbours[i] | neighbours[j]) - {i, j})])
        (z0, variance0, tests[at, 0]), (z1, variance1, tests[at, 1]) = (
            _partial(source, members, features[0].n_numeric) for source in sources
        )
        tests[at, 2] = min(
            1, 2 * special.ndtr(-np.abs(z1 - z0) / np.sqrt(variance0 + variance1)).min() * z0.size
        )
    q = q_values(tests[:, 2], len(neighbours) * (len(neighbours) - 1) / 2)
    signed = (features[0].shapes.widths[pairs] == 1).all(axis=1)
    change = tests[:, 1] - tests[:, 0]
    # Levels can change partners while the strength stays the same, so only signed edges must move enough.
    kept = (q <= fdr) & (~signed | (np.abs(change) >= min_weight))
    values = {
        "weight": np.clip(change, -1, 1),
        "q_value": q,
        "weight_before": tests[:, 0],
        "weight_after": tests[:, 1],
    }
    table = Naming.of(features[0]).edges(
        *pairs[kept].T, **{name: column[kept] for name, column in values.items()}
    )

    found = notices(variables)
    if lopsided := [variable.name for variable in variables if variable.status == "one_sided"]:
        found.append(f"Not compared, as they do not vary on both sides: {listing(lopsided)}.")
    tables = {
        "edges": schemas.strongest_first(table),
        "nodes": nodes_table(variables, table, {}, {}),
        "levels": levels_table(variables),
    }
    return Estimate({name: schemas.table(name) for name in schemas.TABLES} | tables, found, {})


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


def _partial(source: DenseCovariances, members: Ints, n_numeric: int) -> tuple[Floats, Floats, float]:
    """For the first two members given the rest: Fisher's z of each pair of cells, its variance, and the
    weight.
    """
    shapes, local = source.shapes, source.problems([members])[0].local
    split, end = int(shapes.widths[members[0]]), int(shapes.widths[members[:2]].sum())
    values, vectors = np.linalg.eigh(local.matrix[end:, end:])
    slopes = (vectors / np.where(values > EXACT, values, np.inf)) @ vectors.T @ local.matrix[end:, :end]
    residual = local.matrix[:end, :end] - local.matrix[:end, end:] @ slopes

    (first, first_skew), (second, second_skew) = (shapes.cells_of(int(member)) for member in members[:2])
    cells = np.block([[first, np.zeros((len(first), end - split))], [np.zeros((len(second), split)), second]])
    covariance, k = cells @ residual @ cells.T, len(first)
    share = np.maximum(np.diagonal(covariance), EXACT)
    r = np.clip(covariance[:k, k:] / np.sqrt(np.outer(share[:k], share[k:])), -1 + 1e-6, 1 - 1e-6)
    n, inflation = float(shapes.n_rows), np.ones(len(share))
    if local.overlap is not None:
        recipes = np.vstack([np.eye(end), -slopes]) @ cells.T
        inflation += (
            np.maximum(((local.matrix * (local.overlap - 1)) @ recipes * recipes).sum(axis=0), 0) / share
        )
        n *= local.overlap[0, split]

    # Fisher's variance is for normal data. Skew adds to it, as in the delta method for the φ coefficient; and
    # a level that the others nearly determine leaves a residual that is rarer than the level itself.
    discrete = np.repeat(members[:2] >= n_numeric, [k, len(second)])
    skew = np.abs(np.concatenate([first_skew, second_skew]))
    skew = np.where(discrete, np.sqrt((skew**2 + 4) / np.minimum(share, 1) - 4), skew)
    spread = 1 + np.abs(r) * np.outer(skew[:k], skew[k:])
    if discrete.all():
        spread /= 1 - r**2
    elif discrete.any():
        spread += r**2 * np.add.outer(skew[:k] ** 2, skew[k:] ** 2) / 4
    if local.overlap is not None:
        spread += (np.outer(inflation[:k], inflation[k:]) - 1) / (1 - r**2) ** 2
        spread = np.maximum(spread, 1)
    variance = spread / max(n - len(slopes) - 3, 1e-9)
    variance[(share[:k, None] <= EXACT) | (share[k:] <= EXACT)] = np.inf

    if r.size == 1:
        return np.arctanh(r), variance, float(r[0, 0])
    a, c, b = residual[:split, :split], residual[:split, split:], residual[split:, split:]
    squared = np.linalg.eigvals(
        np.linalg.pinv(a, EXACT, hermitian=True) @ c @ np.linalg.pinv(b, EXACT, hermitian=True) @ c.T
    )
    return np.arctanh(r), variance, float(np.sqrt(-np.expm1(log_unexplained(squared.real).sum())))
