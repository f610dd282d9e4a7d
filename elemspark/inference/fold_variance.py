"""A pair's worth from saved folds, with no rows. Equations 18 and 43 of docs/inference.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import Correlation
from elemspark.inference.inflation import (
    Pairs,
    VarianceInflation,
    cut_off,
    exceeds,
    settled_scale,
    with_slopes_paid,
)
from elemspark.inference.moderation import moderated
from elemspark.inference.part_sums import PartSums
from elemspark.model.shapes import Shapes
from elemspark.summaries.folds import SHUFFLED, Folds, Parts
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans, times_dense

LEAST_PARTS = 4  # with fewer, nothing is confirmed
_PRESENT = 0.5  # of a cell's best share of a part's rows, from which that part has the cell
_THIN = 0.02  # of the rows, that lay in slices where a cell was thin
_RIDGE = 1e-6
_LEAST_GROUPS = 7
_MOST_PROBES = 64
_TYPICAL_DF = 30.0  # of a factor that other pairs gave, which stands for how much pairs differ
_UNEVEN = 1.15  # the factor that the parts' own variances must give, for it to count


@dataclass(frozen=True)
class FoldVariance:
    """Implements `VarianceEstimator`. `free` is the share of the rows that the entities' means leave.

    coding    (features, paired cells)  the features, as far as those cells make them
    sums      (features, parts)         of the stretches, and then of each grouping's groups
    leading   (variables,)              one cell of each variable, or -1
    is_thin   (variables,)              whether all its cells were too rare to be told apart by part
    probes    (k, features)             residuals whose products show what a typical pair is worth
    """

    folds: Folds
    coding: Floats
    sums: Floats
    leading: Ints
    is_thin: Bools
    correlation: Correlation
    shapes: Shapes
    free: float = 1
    probes: Sparse | None = None

    @classmethod
    def from_folds(
        cls, folds: Folds, coding: Sparse, correlation: Correlation, shapes: Shapes, free: float = 1
    ) -> FoldVariance:
        """`coding` (features, cells) makes the features of the `folds`, which have no means."""
        entries, is_thin = sparse.coo_array(coding), folds.thin > _THIN * folds.stretches.mass.sum()
        owners = np.repeat(np.arange(len(shapes.widths)), shapes.widths)
        leading, n_told = np.full(len(shapes.widths), -1), np.zeros(len(shapes.widths))
        np.maximum.at(leading, owners[entries.row], entries.col)
        np.add.at(n_told, owners[entries.row], ~is_thin[entries.col])
        sums = np.concatenate([parts.sums for parts in (folds.stretches, *folds.groups.values())])
        paired = sparse.csr_array(coding)[:, : folds.n_paired].toarray()
        if (is_unpaired := leading[owners] >= folds.n_paired).any():
            paired[is_unpaired] = (
                _slopes(correlation.matrix, is_unpaired, paired.any(axis=1)) @ paired[paired.any(axis=1)]
            )
        is_thin = is_thin[: folds.n_paired]
        paired[:, ~is_thin] += paired[:, is_thin] @ _slopes(
            folds.stretches.products.sum(axis=0), is_thin, ~is_thin
        )
        return cls(folds, paired * ~is_thin, coding @ sums.T, leading, n_told == 0, correlation, shapes, free)

    def through(
        self, recipe: Callable[[Floats], Floats], kept: Ints, correlation: Correlation, shapes: Shapes
    ) -> FoldVariance:
        """For the variables `kept`, whose features `recipe` makes of these, along the first axis."""
        return FoldVariance(
            self.folds,
            recipe(self.coding),
            recipe(self.sums),
            self.leading[kept],
            self.is_thin[kept],
            correlation,
            shapes,
            self.free,
        )

    def inflation(self, pairs: Pairs) -> VarianceInflation:
        """A pair that the folds cannot show is worth no more than others, nor than its ends' means say."""
        if not len(pairs):
            return VarianceInflation.full(0)
        (u, v), (probes, probed), asked = pairs.sides(), self._probes(pairs), slice(len(pairs))
        u, v = sparse.vstack([u, probes[:-1]], "csr"), sparse.vstack([v, probes[1:]], "csr")
        ends = np.hstack([[pairs.first, pairs.second], [probed[:-1], probed[1:]]])
        shown, factors = np.flatnonzero(self.are_paired(ends)), np.tile([[1], [1], [np.inf]], ends.shape[1])
        is_sure = np.zeros(ends.shape[1], bool)
        if len(shown):
            by_parts = list(self.part_sums(u[shown], v[shown], ends[:, shown]))
            is_sure[shown] = by_parts[0].n_parts >= LEAST_PARTS
            factors[:, shown] = self._measured(by_parts, ends[:, shown], is_sure[shown])
        typical = float(np.median(factors[:2, is_sure].prod(axis=0))) if is_sure.any() else 1
        fine, lasting, df = factors[:, asked]
        if len(unsure := np.flatnonzero(~is_sure[asked])):
            by_means, means_df = self._by_means(u[unsure], v[unsure], ends[:, unsure])
            least, own = np.maximum(by_means, typical), fine[unsure] * lasting[unsure]
            df[unsure] = np.select([least <= own, by_means > typical], [df[unsure], means_df], _TYPICAL_DF)
            lasting[unsure] *= np.maximum(least / own, 1)
        fitted = np.diff(pairs.residuals.indptr)[self.shapes.starts[:-1]] - 1
        slopes_a_row = (fitted[pairs.first] + fitted[pairs.second]) / self.folds.n_rows
        return VarianceInflation(fine, with_slopes_paid(lasting, slopes_a_row), df)

    def part_sums(self, u: Sparse, v: Sparse, ends: Ints) -> Iterator[PartSums]:
        """Sum the residuals u and v of some pairs of paired variables: by stretch, and then by each group.

        A pair counts in the stretches that have both its ends, with the neighbours that all of those have.
        """
        folds, (first, second), stretches = self.folds, self.leading[ends], self.folds.stretches
        shares = stretches.seen / stretches.mass[:, None]
        is_present = shares >= _PRESENT * shares.max(axis=0)
        is_used = (is_present[:, first] & is_present[:, second]).T
        is_lacked = is_used.astype(float) @ ~is_present[:, : folds.n_paired] > 0
        left, right = (sparse.csr_array(side @ self.coding * ~is_lacked) for side in (u, v))
        totals = stretches.seen.sum(axis=0)
        both = np.minimum(totals[first], totals[second])
        if (overlap := self.correlation.overlap) is not None:
            at = self.shapes.starts[ends]
            both = overlap[at[0], at[1]] * totals[first] * totals[second] / stretches.mass.sum()
        unit = folds.squares / stretches.mass.sum() / self.free
        for parts in (stretches, *folds.groups.values()):
            counted = is_used if parts is stretches else is_used.all(axis=1, keepdims=True)
            means = np.stack([side @ parts.sums[:, : folds.n_paired].T for side in (left, right)])
            seen = parts.seen.T[np.array([first, second])]
            products, mass = _products(parts, left, right), parts.mass[None, None]
            yield PartSums(products * counted, means * counted, seen * counted, mass * counted, both * unit)

    @cached_property
    def _is_paired(self) -> Bools:
        return np.asarray((self.leading >= 0) & (self.leading < self.folds.n_paired))

    def are_paired(self, ends: Ints) -> Bools:
        """(pairs,) Whether the folds have all that tells the parts apart, for both `ends` (2, pairs)."""
        return np.asarray((self._is_paired & ~self.is_thin)[ends].all(axis=0))

    def _probes(self, pairs: Pairs) -> tuple[Sparse, Ints]:
        """Pick the residuals of some paired variables, and those variables. Each is paired with the next."""
        residuals = pairs.residuals if self.probes is None else self.probes
        is_probe = self._is_paired & ~self.is_thin & (self.shapes.starts[:-1] < residuals.shape[0])
        ends = np.flatnonzero(is_probe)[:_MOST_PROBES]
        return sparse.csr_array(residuals[self.shapes.starts[ends]]), ends

    def _measured(self, by_parts: list[PartSums], ends: Ints, is_sure: Bools) -> Floats:
        """(3, pairs) The factor of the finest stretches, what longer ones or groups add, and their df."""
        stretches, by_name = by_parts[0], dict(zip(self.folds.groups, by_parts[1:], strict=True))
        ones, counts = np.ones(len(is_sure)), _scales(len(self.folds.stretches))
        alone = ones
        if shuffled := by_name.pop(SHUFFLED, None):  # the model's own test allows for the tails of counts
            alone = np.where(self.shapes.discrete[ends].all(axis=0), np.maximum(shuffled.ratio, 1), 1)
        scales = [stretches.in_stretches(count) for count in counts]
        ratios = [ones, *(one.ratio / alone for one in scales)]
        scale = settled_scale(ratios, [ones * np.inf, *(one.n_parts for one in scales)])
        shrunk = [moderated(ratio, one.df, is_sure) for ratio, one in zip(ratios[1:], scales, strict=True)]
        estimates = np.array([(ones, ones * np.inf), *shrunk])
        factor, df = estimates[scale, :, np.arange(len(scale))].T
        uneven = stretches.unevenness / alone
        finest = np.minimum(estimates[np.minimum(scale, 1), 0, np.arange(len(scale))], factor)
        fine = np.maximum(finest, np.where(uneven > _UNEVEN, uneven, 1))
        factor *= cut_off(np.transpose(ratios), scale * (scale > 1), [self.folds.n_rows, *counts])
        factor, reach = np.maximum(factor, fine), self.folds.n_rows / self.folds.n_sampled
        columns = np.array([self.folds.cells[cell][0].lower() for cell in self.leading[ends].ravel()])
        for name, groups in by_name.items():
            applies = (columns != name).reshape(ends.shape).all(axis=0) & (groups.n_parts >= _LEAST_GROUPS)
            ratio, own_df = moderated(groups.ratio / alone, groups.df, is_sure & applies)
            is_heeded = exceeds(groups.ratio / alone / factor, groups.n_parts * applies) & (ratio > factor)
            factor, df = np.where(is_heeded, [factor + (ratio - factor) * reach, own_df], [factor, df])
        return np.array([fine, factor / fine, df])

    def _by_means(self, u: Sparse, v: Sparse, ends: Ints) -> tuple[Floats, Floats]:
        """Equation 43: the factor, and its df, that the residuals' means give a pair with no products."""
        folds, factor, df = self.folds, np.ones(u.shape[0]), np.full(u.shape[0], np.inf)
        unit, applies = folds.squares / folds.stretches.mass.sum(), ~self._is_paired[ends].all(axis=0)
        variances = np.array([_forms(side, self.correlation.matrix) for side in (u, v)])
        every, start = [folds.stretches, *folds.groups.values()], 0
        for parts in every:
            sums = [side @ self.sums[:, start : start + len(parts)] for side in (u, v)]
            seen, start = parts.seen.sum(axis=0)[self.leading[ends]], start + len(parts)
            for count in _scales(len(parts)) if parts is folds.stretches else _scales(len(parts))[:1]:
                first = np.arange(count) * len(parts) // count
                spreads = np.array([(np.add.reduceat(side, first, axis=1) ** 2).sum(axis=1) for side in sums])
                ratios = spreads / np.maximum(variances * seen * unit, 1e-300) * count / (count - 1)
                left, right = (
                    np.where(exceeds(side, np.full(len(side), count)), np.maximum(side, 1), 1)
                    for side in ratios
                )
                joint = (left * right + 1) / (left + right)
                is_larger = applies & (joint > _UNEVEN * factor)
                factor, df = np.where(is_larger, joint, factor), np.where(is_larger, count - 1, df)
        return factor, df


def _slopes(products: Floats, targets: Bools, given: Bools) -> Floats:
    """(targets, given) What cannot be told apart by part is replaced by its regression on what can."""
    if not (targets.any() and given.any()):
        return np.zeros((targets.sum(), given.sum()))
    among = products[np.ix_(given, given)]
    ridge = np.diag(_RIDGE * np.diagonal(among) + (np.diagonal(among) <= 0))
    return np.asarray(np.linalg.solve(among + ridge, products[np.ix_(given, targets)]).T)


def _scales(n_stretches: int) -> list[int]:
    """Count the stretches at each scale, from the finest."""
    return [
        count for count in (n_stretches, n_stretches // 4) if count >= LEAST_PARTS + 2 * (count < n_stretches)
    ]


def _products(parts: Parts, left: Sparse, right: Sparse) -> Floats:
    """(3, pairs, parts) The sums of u², v² and uv."""
    sums, dense = np.empty((3, left.shape[0], len(parts))), (left.toarray(), right.toarray())
    for i, products in enumerate(parts.products):
        by_left, by_right = times_dense(left, products), times_dense(right, products)
        for term, (one, other) in enumerate(((by_left, dense[0]), (by_right, dense[1]), (by_left, dense[1]))):
            sums[term, :, i] = np.einsum("ij,ij->i", one, other)
    return sums


def _forms(sides: Sparse, matrix: Floats) -> Floats:
    """The diagonal of sides · matrix · sidesᵀ."""
    some = (sides[rows] for rows in spans(sides.shape[0], 2**22 // len(matrix)))
    return np.concatenate([np.ravel(side.multiply(times_dense(side, matrix)).sum(axis=1)) for side in some])
