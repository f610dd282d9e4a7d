"""The default method's edges: both directions' tests joined, and cut at a false discovery rate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse, special

from elemspark.inference.conditional import block_weight
from elemspark.inference.corrections import least_weight
from elemspark.inference.significance import q_values
from elemspark.model.neighbourhood import Search, side_by_side
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, starts

Pair = tuple[int, int]  # the lower position first

_TREND_SHARE = 0.5  # of a dependence that must follow the levels' order, for it to have a sign
_CLEAR_CELL = 4  # standard errors at which one pair of levels speaks for its edge


@dataclass(frozen=True)
class Edges:
    """Pairs of variables, each once. `statistic` and `df` are the model's χ², and `error` is the weight's.

    `n_rows` is how many complete normal rows would give the test's effect its error.
    """

    first: Ints
    second: Ints
    weight: Floats
    signed: Bools
    error: Floats
    n_rows: Floats
    statistic: Floats
    df: Floats
    p_value: Floats
    q_value: Floats

    @classmethod
    def none(cls) -> Edges:
        ends, values = np.zeros(0, np.int64), np.zeros(0)
        return cls(ends, ends, values, np.zeros(0, bool), *[values] * 6)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, which: Ints | Bools) -> Edges:
        return Edges(*(getattr(self, field.name)[which] for field in fields(self)))

    def __add__(self, other: Edges) -> Edges:
        return Edges(*(np.concatenate([getattr(one, f.name) for one in (self, other)]) for f in fields(self)))

    @property
    def pairs(self) -> list[Pair]:
        ends = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        return list(zip(*(end.tolist() for end in ends), strict=True))

    def signed_weights(self, n_variables: int) -> Sparse:
        """(variables, variables) Symmetric, with 0 for an edge that has no sign."""
        half = sparse.csr_array(
            (self.weight * self.signed, (self.first, self.second)), shape=(n_variables,) * 2
        )
        return sparse.csr_array(half + half.T)

    def benjamini_hochberg(self, p_value: Floats, n_tests: float, fdr: float) -> Edges:
        """With these p-values, those that survive Benjamini and Hochberg's rule."""
        q = q_values(p_value, n_tests)
        return replace(self, p_value=p_value, q_value=q)[q <= fdr]


def significant(searched: Search, shapes: Shapes, fdr: float, min_weight: float) -> Edges:
    """The pairs that the model's tests accept among all p(p − 1)/2, and that are large enough to matter."""
    fits, p = list(searched.neighbourhoods.values()), len(shapes.widths)
    # No p-value above this can pass the rule, and a pair's is below it only if one of its directions' is.
    level = fdr * min(sum(len(fit.candidates) for fit in fits) / max(searched.n_pairs, 1), 1)
    hopeful = [
        _keys(source, target, p)[statistic >= special.chdtri(dfs, level)[which]]
        for _, (source, target, statistic, df) in side_by_side(fits, "candidates", "statistic", "df")
        for dfs, which in [np.unique(df, return_inverse=True)]
    ]
    directions = _Directions.from_search(searched, shapes, np.concatenate(hopeful))
    q = q_values(directions.p_value, searched.n_pairs)
    edges = replace(directions.edges(q <= fdr, searched, shapes), q_value=q[q <= fdr])
    return edges[large_enough(edges, searched, shapes, min_weight)]


def among(searched: Search, shapes: Shapes, pairs: Collection[Pair]) -> Edges:
    """Those of these pairs that could be tested, however weak they are."""
    first, second = np.array(list(pairs), np.int64).reshape(-1, 2).T
    directions = _Directions.from_search(searched, shapes, _keys(first, second, len(shapes.widths)))
    return directions.edges(np.ones(len(directions.one), bool), searched, shapes)


def large_enough(edges: Edges, searched: Search, shapes: Shapes, min_weight: float) -> Bools:
    """A rare level lowers the floor for its own pairs of cells only, and not for all of its variable's."""
    size, rarity = np.abs(edges.weight), shapes.rarity
    large = (size >= least_weight(min_weight, rarity[edges.first] * rarity[edges.second])) & (size > 0)
    for i in np.flatnonzero(large & (size < min_weight) & _are_wide(edges.first, edges.second, shapes)):
        s, t = int(edges.first[i]), int(edges.second[i])
        (left, left_skew), (right, right_skew) = shapes.cells_of(s), shapes.cells_of(t)
        cells = np.abs(left @ searched.neighbourhoods[s].slopes_on(t, shapes) @ right.T)
        rarities = (
            np.minimum(np.hypot(left_skew / 2, 1), rarity[s]),
            np.minimum(np.hypot(right_skew / 2, 1), rarity[t]),
        )
        floor = np.maximum(least_weight(min_weight, np.outer(*rarities)), _CLEAR_CELL * edges.error[i])
        large[i] = (cells >= floor).any()
    return np.asarray(large)


def determined(searched: Search, shapes: Shapes) -> Edges:
    """Each redundant variable joined to those that determine it, with a weight of 1 or -1, or all but."""
    ends, weights, signed = [], [], []
    for regression in searched.redundant.values():
        size = np.sqrt(1 - np.clip(np.trace(regression.residual) / len(regression.residual), 0, 1))
        for parent in regression.candidates[regression.selected].tolist():
            slopes = regression.slopes_on(parent, shapes)
            sign = trend_sign(regression.target, parent, slopes, slopes.T, shapes)
            ends.append((regression.target, parent))
            weights.append(size * (sign or 1))
            signed.append(sign != 0)
    first, second = np.array(ends, np.int64).reshape(-1, 2).T
    zeros = np.zeros(len(first))
    return Edges(
        first,
        second,
        np.array(weights),
        np.array(signed, bool),
        zeros,
        zeros + shapes.n_rows,
        zeros + np.inf,
        zeros + 1,
        zeros,
        zeros,
    )


@dataclass(frozen=True)
class _Directions:
    """The tests of some pairs. `one` and `other` are the positions of a pair's two directions.

    Where only one could be tested, it counts twice. A pair's statistic is the mean of the two.
    """

    source: Ints
    target: Ints
    slope: Floats
    effect: Floats
    error: Floats
    one: Ints
    other: Ints
    statistic: Floats
    df: Floats

    @classmethod
    def from_search(cls, searched: Search, shapes: Shapes, wanted: Ints) -> _Directions:
        """For the pairs whose `_keys` are `wanted`."""
        wanted, parts, names = (
            np.sort(np.append(wanted, -1)),
            [],
            ("candidates", "statistic", "df", "effect", "error"),
        )
        for some, columns in side_by_side(list(searched.neighbourhoods.values()), *names):
            source, target, statistic = columns[:3]
            slope = np.concatenate([one.slopes[0] for one in some])[starts(shapes.widths[target])[:-1]]
            keys = _keys(source, target, len(shapes.widths))
            tested = ~np.isnan(statistic) & ~np.isin(target, list(searched.redundant))
            tested &= wanted[np.searchsorted(wanted, keys, "right") - 1] == keys
            parts.append([column[tested] for column in (keys, slope, *columns)])
        keys, slope, source, target, statistic, df, effect, error = map(
            np.concatenate, zip(*parts, strict=True)
        )
        order = np.argsort(keys, kind="stable")
        _, first, count = np.unique(keys[order], return_index=True, return_counts=True)
        one, other = order[first], order[first + count - 1]
        joint = (statistic[one] + statistic[other]) / 2
        return cls(source, target, slope, effect, error, one, other, joint, (df[one] + df[other]) / 2)

    @property
    def p_value(self) -> Floats:
        return np.asarray(special.chdtrc(self.df, self.statistic))

    def edges(self, which: Bools, searched: Search, shapes: Shapes) -> Edges:
        one, other, fits = self.one[which], self.other[which], searched.neighbourhoods
        first, second = self.source[one], self.target[one]
        # A partial correlation is the geometric mean of the two slopes, and that holds for blocks too.
        product = np.clip(self.slope[one] * self.slope[other], 0, 1)
        weight = np.where(one == other, self.effect[one], np.sign(self.slope[one]) * np.sqrt(product))
        signed = ~_are_wide(first, second, shapes)
        for i in np.flatnonzero(~signed):
            s, t = int(first[i]), int(second[i])
            forth = fits[s].slopes_on(t, shapes)
            back = forth.T if one[i] == other[i] else fits[t].slopes_on(s, shapes)
            if one[i] != other[i]:
                weight[i] = block_weight(_within_rarity(s, t, forth, back, shapes))
            sign = trend_sign(s, t, forth, back, shapes)
            weight[i], signed[i] = weight[i] * (sign or 1), sign != 0
        error = (self.error[one] + self.error[other]) / 2
        error *= _saving(weight, self.effect[one], self.effect[other])
        n_rows = ((1 - self.effect**2) / np.where(self.error > 0, self.error, np.inf)) ** 2
        n_rows = (n_rows[one] + n_rows[other]) / 2
        statistic, df = self.statistic[which], self.df[which]
        p_value, q_value = special.chdtrc(df, statistic), np.full(len(df), np.nan)
        return Edges(first, second, weight, signed, error, n_rows, statistic, df, p_value, q_value)


def _saving(weight: Floats, forth: Floats, back: Floats) -> Floats:
    """(pairs,) By how much two slopes know a weight better than their tests' effects do: equation 23.

    Each regression leaves out the other end's neighbours, so more of that end's variance is at work in it.
    """
    squares = np.clip([forth**2, back**2], EXACT, 1 - EXACT)
    first, second = (1 - squares) * np.minimum(weight**2 / squares, 1)
    variance = first + second + 2 * first * second - 2 * weight**2 * np.sqrt(first * second)
    return np.asarray(np.minimum(np.sqrt(np.maximum(variance, 0)) / (1 - squares).sum(axis=0), 1))


def _within_rarity(s: int, t: int, forth: Floats, back: Floats, shapes: Shapes) -> Floats:
    """The squared canonical correlations, each held to what its rows can tell: equation 40.

    A direction that is one rare level has a correlation of 1 with its twin, however few rows those have.
    """
    if shapes.widths[s] == 1:
        s, forth, back = t, back, forth
    squares, directions = np.linalg.eig((forth @ back).T)
    cells, skewness = shapes.cells_of(s)
    shares = (1 - skewness / np.sqrt(skewness**2 + 4)) / 2
    if not shapes.discrete[s]:
        return np.asarray(squares.real)
    values = (cells @ directions.real) * np.sqrt((1 - shares) / shares)[:, None]
    kurtosis = shares @ values**4 / np.maximum(shares @ values**2, EXACT) ** 2
    spread = np.clip(1 / (kurtosis + 3), EXACT, 0.24)  # q(1 − q), of two levels with that kurtosis
    rare = (1 - np.sqrt(1 - 4 * spread)) / 2
    information = (special.entr(rare) + special.entr(1 - rare)) / (1 - 4 * spread) ** 2
    return np.asarray(np.minimum(squares.real, -np.expm1(-2 * information)))


def trend_sign(s: int, t: int, forth: Floats, back: Floats, shapes: Shapes) -> float:
    """1 or -1 where both ends have an order and the dependence mostly follows it; otherwise 0."""
    left, right = shapes.trend_of(s), shapes.trend_of(t)
    if left is None or right is None:
        return 0
    along = left @ forth @ right
    return (
        float(np.sign(along)) if along * (right @ back @ left) >= _TREND_SHARE * np.trace(forth @ back) else 0
    )


def neighbours_of(pairs: Collection[Pair]) -> dict[int, set[int]]:
    neighbours = defaultdict(set)
    for first, second in pairs:
        neighbours[first].add(second)
        neighbours[second].add(first)
    return neighbours


def disjoint(pairs: list[Pair]) -> Iterator[Pair]:
    """Those that share no end with one before them."""
    taken: set[int] = set()
    for pair in pairs:
        if taken.isdisjoint(pair):
            yield pair
        taken.update(pair)


def _are_wide(first: Ints, second: Ints, shapes: Shapes) -> Bools:
    return np.asarray((shapes.widths[first] > 1) | (shapes.widths[second] > 1))


def _keys(first: Ints, second: Ints, n_variables: int) -> Ints:
    """One number for each pair, whichever end comes first."""
    return np.asarray(np.minimum(first, second).astype(np.int64) * n_variables + np.maximum(first, second))
