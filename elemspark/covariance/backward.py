"""The entries of B = T⁻¹ that Elem-GGM needs, where T is the thresholded covariance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.covariance.inverse import chosen_inverse, threshold_and_invert
from elemspark.covariance.screening import Entries
from elemspark.util.arrays import Floats, Ints, stripes


@dataclass(frozen=True)
class Wanted:
    """Which entries of the backward map matter: those beyond `lam`, or else the largest `count` and one
    more.
    """

    lam: float | None
    count: int

    def among(self, entries: Entries) -> Entries:
        sizes = np.abs(entries[0])
        if self.lam is None and len(sizes) <= self.count + 1:
            return entries
        kept = np.argpartition(-sizes, self.count)[: self.count + 1] if self.lam is None else sizes > self.lam
        return entries[0][kept], entries[1][kept], entries[2][kept]

    def above_diagonal(self, stripe: Floats, rows: Ints, columns: Ints, floor: float = 0.0) -> Entries:
        i, j = np.nonzero((np.abs(stripe) > max(self.lam or 0, floor)) & (rows[:, None] < columns))
        return self.among((stripe[i, j], rows[i], columns[j]))

    def joined(self, parts: list[Entries]) -> Entries:
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return self.among((values, rows, columns))


@dataclass(frozen=True)
class BackwardMap:
    """B = T⁻¹: its diagonal, and the wanted entries above it."""

    diagonal: Floats
    entries: Entries
    nu: float
    ridge: float


def backward_map(
    covariance: Floats, nu: float | None, ridge: float | None, usual_nu: float, wanted: Wanted
) -> BackwardMap:
    """Where ν is given and the ridge is not, ridge = ν. Where neither is, both are chosen."""
    if nu is None and ridge is None:
        inverse = chosen_inverse(covariance, usual_nu)
    else:
        nu = usual_nu if nu is None else nu
        inverse = threshold_and_invert(covariance, nu, nu if ridge is None else ridge)
    everyone = np.arange(len(covariance))
    parts, floor = [], 0.0
    for rows in stripes(*covariance.shape):
        parts.append(wanted.above_diagonal(inverse.matrix[rows], everyone[rows], everyone, floor))
        if wanted.lam is None:
            parts = [wanted.joined(parts)]
            floor = float(np.abs(parts[0][0]).min()) if len(parts[0][0]) > wanted.count else 0.0
    return BackwardMap(np.diagonal(inverse.matrix).copy(), wanted.joined(parts), inverse.nu, inverse.ridge)
