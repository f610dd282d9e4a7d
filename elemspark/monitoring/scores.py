"""How strange a row is: the sum of its cells' contributions, and the largest of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from elemspark.monitoring.contributions import Scorer, Surroundings
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats, spans, starts

SCORES = pa.schema(
    {"score": pa.float64(), "top_variables": pa.list_(pa.string()), "top_shares": pa.list_(pa.float64())}
)
SCORED_CELLS = 2**21  # at once, as scoring holds about ten copies of them

_TOP = 3


def row_scores(scorer: Scorer, batch: Batch) -> list[pa.Array]:
    """Make the columns of SCORES for rows that are each judged by themselves."""
    parts = [[pa.array([], kind) for kind in SCORES.types]]
    for rows in spans(batch.n_rows, SCORED_CELLS // len(scorer.cells)):
        values = scorer.cells.values_of(batch.take(rows))
        scorer.cells.fill_terms(values)
        alone = np.arange(values.shape[1])
        surroundings = (
            Surroundings(None, 0 * alone, alone if scorer.is_centred else None)
            if scorer.is_series
            else Surroundings()
        )
        parts.append(scores_from(scorer.contributions(values, surroundings), scorer.names))
    return [pa.concat_arrays(column) for column in zip(*parts, strict=True)]


def scores_from(contributions: Floats, names: Sequence[str]) -> list[pa.Array]:
    """Make the columns of SCORES from `contributions` (names, rows). A row with none has no score."""
    by_row = contributions.T
    score, ranked = np.nansum(by_row, axis=1), np.where(np.isnan(by_row), -1, by_row)
    top = np.argpartition(-ranked, min(_TOP, len(names)) - 1, axis=1)[:, :_TOP]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(ranked, top, 1), axis=1), 1)
    largest = np.take_along_axis(ranked, top, 1)
    seen = largest > -1
    with np.errstate(invalid="ignore", divide="ignore"):
        infinite = np.isinf(largest) / np.isinf(by_row).sum(axis=1, keepdims=True)
        shares = np.nan_to_num(np.where(np.isinf(score[:, None]), infinite, largest / score[:, None]))
    offsets = starts(seen.sum(axis=1)).astype(np.int32)
    return [
        pa.array(score, mask=~seen[:, 0]),
        pa.ListArray.from_arrays(offsets, pa.array(names, pa.string()).take(top[seen])),
        pa.ListArray.from_arrays(offsets, shares[seen]),
    ]
