"""Columns that stand beside a number: its curves, its log, and whether it is missing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from elemspark.util.arrays import Floats

CURVES = ("curve 2", "curve 3", "curve 4")
LOG = "log"  # which is 0 where a number has none
MISSING_LEVEL = "(missing)"  # the level, or the term, of a cell that is missing
_JOINT = "\x00"
_STEEPNESS = 0.85  # at which tanh is closest to 2Φ − 1


def term_column(name: str, term: str | None) -> str:
    return name if term is None else f"{name}{_JOINT}{term}"


def split_term(column: str) -> tuple[str, str | None]:
    """The inverse of `term_column`."""
    name, _, term = column.partition(_JOINT)
    return name, term or None


def is_term(column: str) -> bool:
    return _JOINT in column


def ranks_of(scores: Floats) -> Floats:
    """From normal scores to t in (−1, 1), which is nearly uniform."""
    return np.asarray(np.tanh(_STEEPNESS * scores.astype(np.float32)))


def curves_of(scores: Floats) -> list[Floats]:
    """Legendre's polynomials of t, of the degrees 2 to 4. The score itself stands for the first."""
    t = ranks_of(scores)
    square = t * t
    return [1.5 * square - 0.5, t * (2.5 * square - 1.5), square * (4.375 * square - 3.75) + 0.375]


def term_values(values: Floats, terms: Sequence[str]) -> list[Floats]:
    """Each term's, in float32. Those of a missing cell are NaN, but for the one that says so."""
    known = dict(zip(CURVES, curves_of(values), strict=True)) if set(terms) & set(CURVES) else {}
    if LOG in terms:
        known[LOG] = np.log(np.where(values <= 0, 1, values)).astype(np.float32)
    return [np.isnan(values).astype(np.float32) if term == MISSING_LEVEL else known[term] for term in terms]
