"""A pair's worth, from the products of its two residuals row by row. Equations are in docs/inference.md."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.inference.groups import Grouping, groupings
from elemspark.inference.inflation import (
    Pairs,
    VarianceInflation,
    cut_off,
    exceeds,
    settled_scale,
    tail_factor,
    with_slopes_paid,
)
from elemspark.model.residual_rows import ResidualRows
from elemspark.model.sampled import SampledRows
from elemspark.summaries.runs import N_RUNS
from elemspark.util.arrays import Floats, spans
from elemspark.util.machine import on_threads, one_blas_thread

_BLOCKS, _LEAST_BLOCK = (2048, 512, 128, 32, 8), 3
_CACHED_CELLS = 2**20  # pairs x rows in one step. With fewer, the threads wait for Python's lock
_CACHED_ROWS = 2**13  # whose residuals are made together
_ONE_SIDED = 2  # where one direction's variance is this many times the other's, the table is sorted by an end
_LONG_BLOCK, _BLOCKS_A_PRODUCT = 24, 32
_TINY = 1e-30


@dataclass(frozen=True)
class _Sums:
    """Of the terms t = (u², v², uv), for some pairs.

    count     (pairs,)             rows that have both ends
    totals    (pairs, 3)           Σt
    gram      (pairs, 3, 3)        Σ t tᵀ
    largest   (pairs,)             of (uv)²
    blocks    (pairs, scales, 2)   the sum of squared block sums, of each direction's score
    filled    (pairs, scales)      blocks that hold any of the rows
    groups    (pairs, groupings)   likewise for groups, of the mean of the two scores
    """

    count: Floats
    totals: Floats
    gram: Floats
    largest: Floats
    blocks: Floats
    filled: Floats
    groups: Floats


class SandwichVariance:
    """Implements `VarianceEstimator`. The columns that are `accounted` for do not group the rows.

    `plain` are the rows as they came, and `places` the variables' positions there.
    """

    def __init__(self, rows: SampledRows, accounted: Collection[str] = ()) -> None:
        self.rows, self.sample, self.accounted = rows, rows.sample, accounted
        self.plain, self.places = rows, np.arange(len(rows.shapes.widths))
        self.scales = [count for count in _BLOCKS if len(rows) >= _LEAST_BLOCK * count]

    @cached_property
    def groupings(self) -> list[Grouping]:
        return list(groupings(self.plain, self.accounted))

    def of_residuals(self, rows: ResidualRows) -> SandwichVariance:
        variance_estimator = copy(self)
        variance_estimator.rows, variance_estimator.places = rows, self.places[rows.variables]
        return variance_estimator

    def inflation(self, pairs: Pairs) -> VarianceInflation:
        if not len(pairs):
            return VarianceInflation.full(0)
        terms, some = _Terms(self.rows, pairs), spans(len(pairs), _CACHED_CELLS // len(self.rows))
        groups = self.groupings
        with one_blas_thread():
            parts = on_threads(lambda span: self._sums(*terms.for_pairs(span), groups), some)
        sums = _Sums(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(_Sums)))
        discrete = self.rows.shapes.discrete
        ratio = self._tail_ratio(pairs, sums)
        applies = ~(discrete[pairs.first] & discrete[pairs.second])
        if (weights := self.rows.weights) is None:
            kurtosis_factor = tail_factor(ratio, sums.count, applies)
        else:  # the sums have paid for weights that have nothing to do with the pair: equation 33
            kish = np.mean(weights**2)
            kurtosis_factor = tail_factor(ratio / kish, sums.count / kish, applies | True)
        design_effect, df = self._in_order(sums)
        alone = _quadratic(sums.gram, _scores(sums.totals).mean(axis=1, keepdims=True))[:, 0]
        for grouping, together in zip(groups, sums.groups.T, strict=True):
            is_end = (self.places[[pairs.first, pairs.second]] == grouping.variable).any(axis=0)
            count = np.where(is_end, 0, grouping.n_groups)
            ratio = together / alone * grouping.n_groups / max(grouping.n_groups - 1, 1)
            factor = np.where(exceeds(ratio, count), 1 + (ratio - 1) * grouping.reach, 0)
            df = np.where(factor > design_effect, grouping.n_groups - 1, df)
            design_effect = np.maximum(design_effect, factor)
        fitted = np.diff(pairs.residuals.indptr)[self.rows.shapes.starts[:-1]] - 1
        used = (fitted[pairs.first] + fitted[pairs.second]) / self.sample.n_rows
        return VarianceInflation(kurtosis_factor, with_slopes_paid(design_effect, used), df)

    def _sums(self, terms: Floats, count: Floats, groupings: Sequence[Grouping]) -> _Sums:
        n_pairs, _, m = terms.shape
        finest = self.scales[0] if self.scales else 1
        by_block = _block_sums(terms.reshape(-1, m), finest).reshape(n_pairs, 3, finest)
        totals = by_block.sum(axis=2)
        scores = _scores(totals)
        blocks, filled = np.empty((n_pairs, len(self.scales), 2)), np.empty((n_pairs, len(self.scales)))
        for i, n_blocks in enumerate(self.scales):
            if (merged := by_block.shape[2] // n_blocks) > 1:
                by_block = (by_block.reshape(-1, merged) @ np.ones(merged)).reshape(n_pairs, 3, n_blocks)
            blocks[:, i] = np.einsum("psb,psb->ps", by_score := scores @ by_block, by_score)
            filled[:, i] = np.count_nonzero(by_block[:, 0] > 0, axis=1)
        groups = np.empty((n_pairs, len(groupings)))
        for i, grouping in enumerate(groupings):
            score = (scores.mean(axis=1, keepdims=True).astype(np.float32) @ terms)[:, 0]
            by_group = np.add.reduceat(score.take(grouping.order, 1), grouping.first, axis=1)
            groups[:, i] = np.einsum("ij,ij->i", by_group, by_group, dtype=np.float64)
        largest = np.zeros(n_pairs)
        if not self.sample.is_whole:
            largest = np.maximum(terms[:, 2].max(axis=1), -terms[:, 2].min(axis=1)).astype(np.float64) ** 2
        return _Sums(count, totals, _gram(terms), largest, blocks, filled, groups)

    def _tail_ratio(self, pairs: Pairs, sums: _Sums) -> Floats:
        """Equation 16, from the wild rows as they are and the sample's other rows scaled up to the table."""
        sample, sample_sums = self.sample, np.column_stack([sums.count, sums.totals, sums.gram[:, 2, 2]])
        outliers, sampled, largest = (
            np.zeros_like(sample_sums),
            np.zeros_like(sample_sums),
            np.zeros(len(pairs)),
        )
        inside, scale = sample.outliers_in_rows, 1.0
        if len(sample.outliers):
            rows = self.rows.outlying()
            terms = _Terms(rows, pairs)
            for span in spans(len(pairs), _CACHED_CELLS // len(rows)):
                some = terms.for_pairs(span)[0].astype(np.float64)
                some = np.concatenate([some[:, :1] > 0, some, some[:, 2:] ** 2], axis=1)
                outliers[span], sampled[span] = some.sum(axis=2), some[:, :, inside].sum(axis=2)
                largest[span] = some[:, 4, inside].max(axis=1, initial=0)
        tame = sample_sums - sampled
        if not sample.is_whole:
            scale = (sample.n_rows - len(inside)) / max(len(self.rows) - inside.sum(), 1)
            # The sample's largest product stands for itself alone, or one rare event would count as many.
            is_tame = sums.largest > 1.01 * largest
            tame[:, 4] = np.maximum(tame[:, 4] - is_tame * sums.largest * (1 - 1 / scale), 0)
        count, uu, vv, uv, fourth = (scale * tame + outliers).T
        spread = np.maximum(uu * vv, _TINY)
        squared = uv**2 / spread
        return np.asarray((count * fourth / spread - squared) / (1 + squared))

    def _in_order(self, sums: _Sums) -> tuple[Floats, Floats]:
        """The factor for dependence between rows that lie near each other, and its degrees of freedom."""
        alone = _quadratic(sums.gram, _scores(sums.totals))[:, None, :]
        both = sums.blocks / alone * (sums.filled / np.maximum(sums.filled - 1, 1))[..., None]
        low, high = both.min(axis=2), both.max(axis=2)
        ones = np.ones((len(low), 1))
        ratios = np.hstack([ones, np.where(high > _ONE_SIDED * low, low, (low + high) / 2)])
        n_blocks = np.hstack([ones * np.inf, sums.filled])
        scale, pair = settled_scale(list(ratios.T), list(n_blocks.T)), np.arange(len(low))
        factor = np.maximum(ratios[pair, scale], 1) * cut_off(ratios, scale, [len(self.rows), *self.scales])
        # Where the variance still grows at the length of a run, the rows outside the sample get no credit.
        beyond_runs = np.array([np.inf, *self.scales])[scale] < N_RUNS
        unsampled = max(self.sample.n_rows / len(self.rows), 1)
        factor = np.where(beyond_runs & (factor > 1), factor * unsampled, factor)
        return factor, np.maximum(n_blocks[pair, scale] - 1, 1)


class _Terms:
    """The pairs' terms, made a few pairs at a time from residuals that they share."""

    def __init__(self, rows: SampledRows, pairs: Pairs) -> None:
        shapes, ends = rows.shapes, np.union1d(pairs.first, pairs.second)
        features = np.union1d(pairs.u.indices, pairs.v.indices)
        sides = sparse.vstack([pairs.u, pairs.v], format="csr")[:, features]
        recipes = sparse.csr_array(pairs.residuals[features])
        if sides.shape[0] < len(features):  # variables of many levels have more features than edges
            recipes, sides = sides @ recipes, sparse.identity(sides.shape[0], format="csr")
        self.pairs, self.residuals = pairs, np.empty((recipes.shape[0], len(rows)), np.float32)
        summed = rows.sums(sparse.csr_array(recipes))

        def fill(span: slice) -> None:
            self.residuals[:, span] = summed(span)
            if rows.weights is not None:
                self.residuals[:, span] *= np.sqrt(rows.weights[span])

        on_threads(fill, spans(len(rows), _CACHED_ROWS))
        self.u, self.v = (
            sparse.csr_array(side, dtype=np.float32) for side in (sides[: len(pairs)], sides[len(pairs) :])
        )
        self.seen = {end: rows.seen(end) for end in ends[shapes.has_missing[ends]].tolist()}

    def for_pairs(self, span: slice) -> tuple[Floats, Floats]:
        """u², v² and uv (pairs, 3, rows), which are 0 where an end is missing; and the rows with both."""
        left, right = self.u[span] @ self.residuals, self.v[span] @ self.residuals
        count = np.full(len(left), float(left.shape[1]))
        ends = zip(self.pairs.first[span].tolist(), self.pairs.second[span].tolist(), strict=True)
        for i, pair in enumerate(ends if self.seen else ()):
            if masks := [self.seen[end] for end in pair if end in self.seen]:
                both = masks[0] & masks[-1]
                left[i], right[i], count[i] = left[i] * both, right[i] * both, np.count_nonzero(both)
        terms = np.empty((len(left), 3, left.shape[1]), np.float32)
        for i, (one, other) in enumerate(((left, left), (right, right), (left, right))):
            np.multiply(one, other, out=terms[:, i])
        return terms, count


def _block_sums(lines: Floats, n_blocks: int) -> Floats:
    """(lines, blocks) in float64, for blocks of nearly one length. BLAS adds up short ones the faster."""
    bounds = np.arange(n_blocks + 1) * lines.shape[1] // n_blocks
    if bounds[1] >= _LONG_BLOCK:
        return np.add.reduceat(lines, bounds[:-1], axis=1).astype(np.float64)
    sums = np.empty((len(lines), n_blocks))
    for span in spans(n_blocks, _BLOCKS_A_PRODUCT):
        own = bounds[span.start : span.stop + 1]
        members = np.eye(len(own) - 1, dtype=np.float32).repeat(np.diff(own), axis=0)
        sums[:, span] = lines[:, own[0] : own[-1]] @ members
    return sums


def _gram(terms: Floats) -> Floats:
    gram: Any = np.empty((len(terms), 3, 3))
    for i, j in ((0, 0), (1, 1), (2, 2), (0, 2), (1, 2)):
        gram[:, i, j] = gram[:, j, i] = (terms[:, i, None, :] @ terms[:, j, :, None])[:, 0, 0]
    gram[:, 0, 1] = gram[:, 1, 0] = gram[:, 2, 2]
    return np.asarray(gram)


def _scores(totals: Floats) -> Floats:
    """(pairs, 2, 3) The scores u(v − βu) and v(u − β′v), as sums of the three terms."""
    scores = np.zeros((len(totals), 2, 3))
    scores[:, [0, 1], [0, 1]] = -totals[:, 2:] / np.maximum(totals[:, :2], _TINY)
    scores[:, :, 2] = 1
    return scores


def _quadratic(gram: Floats, scores: Floats) -> Floats:
    """(pairs, scores) Each score's sum of squares. Float32 cannot tell one below a millionth of its terms."""
    return np.asarray(np.maximum(((scores @ gram) * scores).sum(axis=2), 1e-6 * gram[:, 2:, 2] + _TINY))
