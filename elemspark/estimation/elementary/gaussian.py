"""Elem-GGM: the precision matrix is soft(T⁻¹, λ) off the diagonal, where T is the thresholded covariance."""

from __future__ import annotations

from functools import partial

import numpy as np

from elemspark.covariance.backward import BackwardMap, Wanted
from elemspark.covariance.screening import Entries
from elemspark.covariance.thresholds import soft_threshold
from elemspark.estimation.elementary.shrinkage import Shrinkage
from elemspark.model.tables import Naming, Tables
from elemspark.util.arrays import Floats, spans


def shrinkage(backward: BackwardMap, lam: float, units: Floats, naming: Naming) -> Shrinkage:
    """Entries within λ of zero shrink to nothing, so only the others travel to the stage."""
    values, rows, columns = Wanted(lam, 0).among(backward.entries)
    pieces = [(values[span], rows[span], columns[span]) for span in spans(len(values), 2**19)]
    return Shrinkage(partial(_shrink, lam, np.sqrt(backward.diagonal), units, naming), pieces, ("edges",))


def _shrink(lam: float, root_diagonal: Floats, units: Floats, naming: Naming, entries: Entries) -> Tables:
    values, i, j = entries
    theta = soft_threshold(values, lam)
    weight = -theta / (root_diagonal[i] * root_diagonal[j])
    return {
        "edges": naming.edges(
            i, j, weight=weight, theta=theta / (units[i] * units[j]), signed=np.ones(len(i), bool)
        )
    }
