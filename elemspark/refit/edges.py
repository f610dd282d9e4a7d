"""The default method's edges: both directions' tests joined, and cut at a false discovery rate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from elemspark.arrays import Floats, Ints, starts
from elemspark.inference.conditional import block_weight
from elemspark.inference.significance import q_values
from elemspark.model.features import Shapes
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.refit.search import Search


@dataclass(frozen=True)
class Edges:
    """Pairs of variables, each once."""

    first: Ints
    second: Ints
    weight: Floats
    q_value: Floats

    def __len__(self) -> int:
        return len(self.first)


def confirm(searched: Search, shapes: Shapes, fdr: float, min_weight: float) -> Edges:
    """The pairs whose joint test survives Benjamini and Hochberg's rule over all p(p − 1)/2 pairs.

    A pair's joint statistic is the mean of equation 8 (docs/inference.md) in its two directions.
    """
    p, fits = len(shapes.widths), searched.neighbourhoods
    source = np.repeat(list(fits), [len(one.candidates) for one in fits.values()])
    target = np.concatenate([one.candidates for one in fits.values()])
    statistic = np.concatenate([one.statistic for one in fits.values()])
    df = np.concatenate([one.df for one in fits.values()])
    slope = np.concatenate([_leading_slopes(one, shapes) for one in fits.values()])
    tested = ~np.isnan(statistic) & ~np.isin(target, list(searched.redundant))
    source, target, statistic, df, slope = (a[tested] for a in (source, target, statistic, df, slope))

    # `one` and `other` are the two directions of a pair; where only one could be tested it counts twice.
    keys = np.minimum(source, target).astype(np.int64) * p + np.maximum(source, target)
    order = np.argsort(keys, kind="stable")
    _, first, count = np.unique(keys[order], return_index=True, return_counts=True)
    one, other = order[first], order[first + count - 1]
    joint = (statistic[one] + statistic[other]) / 2
    q = q_values(special.chdtrc((df[one] + df[other]) / 2, joint), len(fits) * (len(fits) - 1) / 2)
    accepted = q <= fdr
    one, other, q, joint = one[accepted], other[accepted], q[accepted], joint[accepted]

    # A partial correlation is the geometric mean of the two slopes, and that holds for blocks too.
    weight = np.sign(slope[one]) * np.sqrt(np.clip(slope[one] * slope[other], 0, 1))
    wide = (shapes.widths[source[one]] > 1) | (shapes.widths[target[one]] > 1)
    for at in np.flatnonzero(wide & (one != other)):
        s, t = int(source[one[at]]), int(target[one[at]])
        squared = np.linalg.eigvals(slopes_on(fits[s], t, shapes) @ slopes_on(fits[t], s, shapes)).real
        weight[at] = block_weight(squared)
    alone = np.where(wide, 1, np.sign(slope[one])) * np.sqrt(-np.expm1(-joint / shapes.n_rows))
    weight = np.where(one == other, alone, weight)
    kept = (np.abs(weight) >= min_weight) & (weight != 0)
    return _with_exact(Edges(source[one][kept], target[one][kept], weight[kept], q[kept]), searched, shapes)


def slopes_on(one: Neighbourhood, candidate: int, shapes: Shapes) -> Floats:
    """The block of slopes on one candidate."""
    return np.asarray(one.slopes[:, np.repeat(one.candidates == candidate, shapes.widths[one.candidates])])


def _leading_slopes(one: Neighbourhood, shapes: Shapes) -> Floats:
    return np.asarray(
        one.slopes[0, starts(shapes.widths[one.candidates])[:-1]] if shapes.levels else one.slopes[0]
    )


def _with_exact(edges: Edges, searched: Search, shapes: Shapes) -> Edges:
    """Also join each redundant variable to those that determine it, with a weight of 1 or -1."""
    parts = [(edges.first, edges.second, edges.weight, edges.q_value)]
    for one in searched.redundant.values():
        parents = one.candidates[one.selected]
        signs = np.sign(_leading_slopes(one, shapes)[one.selected])
        weight = signs if shapes.widths[one.target] == 1 else np.ones(len(parents))
        parts.append((np.full(len(parents), one.target), parents, weight, np.zeros(len(parents))))
    return Edges(*map(np.concatenate, zip(*parts, strict=True)))
