"""A few infinite cells, as a change from a price of 0 gives, are taken as missing."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from elemspark.jobs.opening import Table
from elemspark.plan.decision import INFINITIES, Decision
from elemspark.plan.plan import Plan
from elemspark.profiling.thresholds import INFINITE_SHARE
from elemspark.summaries.aggregation import Statistic
from elemspark.table.batch import Batch
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder
from elemspark.util.arrays import Ints
from elemspark.util.errors import InputError, listing
from elemspark.util.notices import Notice, notice_on


class _Counting(Statistic[Ints, Ints]):
    """(2, columns) The infinite cells, and all that are not missing."""

    def add(self, state: Ints | None, batch: Batch) -> Ints:
        cells = batch.compressed() if batch.is_sparse else batch.dense()
        infinite, missing = (np.ravel(marks.sum(axis=0)) for marks in (abs(cells) == np.inf, cells != cells))
        counts = np.array([infinite, batch.n_rows - missing])
        return counts if state is None else state + counts

    def merge(self, first: Ints, second: Ints) -> Ints:
        return first + second

    def finish(self, state: Ints) -> Ints:
        return state


def as_missing(table: Table, names: Collection[str]) -> tuple[list[Decision], list[Notice]]:
    """Count them in a pass over these columns. Many are refused, as they are then no accident."""
    columns = tuple(
        replace(
            column,
            elements=tuple(
                i for i, name in zip(column.elements, column.variables, strict=False) if name in names
            ),
            variable_names=tuple(name for name in column.variables if name in names),
        )
        if not column.row_key
        else column
        for column in table.layout.columns
        if column.kind == "numeric" and any(name in names for name in column.variables)
    )
    if not columns:
        return [], []
    decoder = Decoder(
        Layout(columns, {}), Plan().with_missing_codes(table.plan.codes, table.plan.missing_words)
    )
    counts = table.rows.aggregate(_Counting(), decoder)[()].T.tolist()
    found = {name: pair for name, pair in zip(decoder.layout.numeric, counts, strict=True) if pair[0]}
    if many := [name for name, (count, total) in found.items() if count > max(INFINITE_SHARE * total, 1)]:
        raise InputError(
            f"Over {INFINITE_SHARE:.0%} of the cells of {listing(many)} are infinite. If those mean "
            "missing, add --missing-codes inf,-inf; or leave the column out with --exclude."
        )
    decisions = [
        Decision(name, "missing_code", code, "a few cells are infinite")
        for name in found
        for code in INFINITIES
    ]
    return decisions, notice_on("infinite_cells", found, n_cells=sum(count for count, _ in found.values()))
