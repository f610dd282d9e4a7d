"""The terms of numbers, as they lie in the statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from elemspark.plan.terms import (
    MISSING_LEVEL,
    is_term,
    term_column,
    term_values,
)
from elemspark.summaries.margins import Margins
from elemspark.summaries.moments import Moments
from elemspark.summaries.pairs import Statistics
from elemspark.table.batch import Batch


def without_terms(margins: Margins) -> Margins:
    plain = {name for name in margins.numeric if not is_term(name)}
    return margins if len(plain) == len(margins.numeric) else margins.select(plain.union(margins.categorical))


@dataclass(frozen=True)
class TermMoments(Moments):
    """With each number's `terms`, which follow the table's own columns."""

    terms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def add(self, state: Statistics | None, batch: Batch) -> Statistics:
        names, parts = list(batch.numeric), list(batch.parts)
        positions = np.flatnonzero([name in self.terms for name in names])
        columns = (
            batch.compressed()[:, positions].toarray().T if batch.is_sparse else batch.columns(positions)
        )
        for name, values in zip([names[i] for i in positions], columns, strict=True):
            names += [term_column(name, term) for term in self.terms[name]]
            parts += term_values(values, self.terms[name])
        return super().add(state, replace(batch, numeric=tuple(names), parts=parts))


def with_missing_terms(numbers: Sequence[str], statistics: Statistics) -> Statistics:
    """A whole table with one more column for each of these `numbers`, which is 1 where that is missing."""
    margins, counts = statistics.margins, statistics.pair_counts
    at = np.array([margins.position.get((name, None), -1) for name in numbers], np.int64)
    by_level = counts[np.maximum(at, 0)].toarray() * (at >= 0)[:, None].astype(float)
    across = statistics.left_by_level[0][:, at] * (at >= 0)
    margins = replace(
        margins,
        numeric=(*margins.numeric, *(term_column(name, MISSING_LEVEL) for name in numbers)),
        centre=np.pad(margins.centre, (0, len(at))),
        powers=np.hstack([margins.powers, np.tile(by_level[:, 0], (3, 1))]),
    )
    products = np.block([[statistics.products, across], [across.T, by_level[:, at] * (at >= 0)]])
    return Statistics.whole(margins, products, np.hstack([statistics.left_by_level, [by_level] * 2]), counts)


def with_missing_levels(statistics: Statistics) -> Statistics:
    """A whole table in which each category's missing cells have the level MISSING_LEVEL."""
    return statistics.relabelled(
        {(name, None): (name, MISSING_LEVEL) for name in statistics.margins.categorical}
    )
