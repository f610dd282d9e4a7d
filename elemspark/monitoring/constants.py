"""Columns that were constant in a fit. They have no regression, and yet one that moves is a surprise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.plan.knots import Knots
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats
from elemspark.util.names import meaning
from elemspark.util.redaction import LEAST_ROWS

_SAME = 2e-7  # float32's rounding, as the scored table may store a column otherwise


@dataclass(frozen=True)
class Constants:
    """`surprise` is log(n + 1) + p/2: that of a level unseen in n rows, and an ordinary row's whole score.

    Without the second term, it would drown in the sum over p variables.
    """

    numbers: Mapping[str, float]
    levels: Mapping[str, str]
    surprise: Mapping[str, float]

    @classmethod
    def from_tables(
        cls, tables: Mapping[str, pa.Table], knots: Mapping[str, Knots], n_variables: int
    ) -> Constants:
        constant = (row for row in tables["nodes"].to_pylist() if row["status"] == "constant")
        # The value of a constant that fewer rows have is not stored.
        rows = [row for row in constant if row["n_observed"] >= LEAST_ROWS]
        only = dict(zip(*tables["levels"].select(["name", "level"]).to_pydict().values(), strict=True))
        means = {row["name"]: row["mean"] for row in rows if row["kind"] == "numeric"}
        return cls(
            {name: knots[name].values[0] if name in knots else mean for name, mean in means.items()},
            {row["name"]: only[row["name"]] for row in rows if row["kind"] != "numeric"},
            {row["name"]: np.log(row["n_observed"] + 1) + n_variables / 2 for row in rows},
        )

    @property
    def kinds(self) -> dict[str, str]:
        return dict.fromkeys(self.numbers, "numeric") | dict.fromkeys(self.levels, "categorical")

    def moved(self, batch: Batch) -> tuple[list[str], Floats]:
        """Those that move in this batch, and their surprises (those, rows), which are NaN where they stay."""
        moves = {}
        if here := [at for at, name in enumerate(batch.numeric) if name in self.numbers]:
            cells, usual = batch.dense()[:, here], [self.numbers[batch.numeric[at]] for at in here]
            differs = ~np.isclose(cells, usual, rtol=_SAME, atol=0) & ~np.isnan(cells)
            moves = {batch.numeric[here[at]]: differs[:, at] for at in np.flatnonzero(differs.any(axis=0))}
        for name, labels in zip(batch.categorical, batch.labels, strict=True):
            if name in self.levels:
                is_new = [meaning(level) != meaning(self.levels[name]) for level in labels.levels]
                moves[name] = np.array([*is_new, False])[labels.codes]
        surprises = [np.where(rows, self.surprise[name], np.nan) for name, rows in moves.items()]
        return list(moves), np.reshape(surprises, (len(moves), batch.n_rows))
