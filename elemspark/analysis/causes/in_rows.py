"""All the notices that need rows. They are made with the scan, so that a slice can store them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

from elemspark.analysis.causes import codes, levels, numbers
from elemspark.analysis.side import Side
from elemspark.errors import listing
from elemspark.inference.on_rows import RowWitness
from elemspark.inference.worth import FAR_FEWER, Pairs, Witness
from elemspark.machine import one_blas_thread
from elemspark.model.sampled import SampledRows
from elemspark.statistics.quantiles import Knots
from elemspark.statistics.terms import CURVES

_PROBED = 64  # pairs
_MOST_CODES, _BENT = 100, 0.02  # values, and the share of a column's variance that gives --min-weight
NEED_CONFIRMING = (
    "A slice's rows depend on each other or have heavy tails, so they are worth far fewer than their count, "
    "and its sums alone give false edges. Summarise with --keep-sample."
)

Probed = TypeVar("Probed")


def notices(rows: SampledRows, transform: str, knots: Mapping[str, Knots]) -> list[str]:
    """Where one cause explains the others' signs, it alone is named."""
    if not len(rows.features):
        return []
    if matrix := numbers.matrix_as_rows(rows):
        return matrix
    glance = numbers.Glance.of(rows)
    sentinels = [] if transform == "clr" else codes.sentinels(rows.sample, set(glance.names), knots)
    trends, shares = numbers.trends(glance), numbers.shares(glance) if transform == "none" else []
    factor = [] if sentinels or trends or shares else numbers.common_factor(glance)
    return [*sentinels, *trends, *shares, *factor, *levels.one_hot(rows)]


def without_shared_causes(told: Sequence[str]) -> list[str]:
    """Covariates and factors may account for these, so they are looked for again in what those leave."""
    return [one for one in told if numbers.TRENDING not in one and not one.startswith(numbers.SHARING)]


def shared_causes(side: Side) -> list[str]:
    """In what covariates, segments or factors leave."""
    if side.rows is None or not side.features.n_numeric:
        return []
    with one_blas_thread():
        glance = numbers.Glance.of_residuals(side.rows, side.features.names.to_pylist())
        return numbers.trends(glance) or numbers.common_factor(glance)


def codes_as_numbers(rows: SampledRows, covariates: Collection[str], have_curves: bool) -> list[str]:
    """Covariates with a few values, whose effect is far from the straight line that a number is given."""
    names, coded = rows.features.names.to_pylist()[: rows.shapes.n_numeric], []
    if not (own := [at for at, name in enumerate(names) if name in covariates]):
        return []
    glance = numbers.Glance.of(rows)
    cells = np.delete(glance.cells, own, axis=0)
    for at in own if len(cells) else ():
        seen = ~np.isnan(glance.values[at])
        values, level = np.unique(glance.values[at, seen], return_inverse=True)
        if 2 + len(CURVES) * have_curves < len(values) <= min(_MOST_CODES, seen.sum() / 10):
            sizes, some = np.bincount(level), cells[:, seen] - cells[:, seen].mean(axis=1, keepdims=True)
            sums, centred = some @ np.eye(len(values))[level], values - values @ sizes / sizes.sum()
            between, straight = (sums**2 / sizes).sum(axis=1), (sums @ centred) ** 2 / (centred**2 @ sizes)
            bent = (between - straight) / np.maximum((some**2).sum(axis=1) - straight, 1e-9)
            if (bent > _BENT + 3 * len(values) / sizes.sum()).sum() > 1:
                coded.append(names[at])
    return [
        f"The covariates {listing(coded)} were taken as numbers, but they have few values and their effect "
        "is no straight line. What that misses makes false edges. Name them in --categorical."
    ] * bool(coded)


def probed(variables: Sequence[Probed]) -> Sequence[Probed]:
    """Evenly spaced, and enough to tell what the rows are worth."""
    return variables[:: len(variables) // _PROBED + 1]


def need_confirming(witness: Witness | None) -> list[str]:
    """For a slice that keeps no rows: whether they are worth their count, judged on a few pairs."""
    if not isinstance(witness, RowWitness):
        return []
    shapes = witness.rows.shapes
    if len(ends := np.array(probed(range(len(shapes.widths))))) < 2:
        return []
    identity = sparse.csr_array(sparse.identity(shapes.starts[-1]))
    u, v = (identity[shapes.starts[side]] for side in (ends[:-1], ends[1:]))
    worth = witness.worth(Pairs(ends[:-1], ends[1:], identity, u, v))
    return [NEED_CONFIRMING] if np.median(worth.factor) >= FAR_FEWER else []
