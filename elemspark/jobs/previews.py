"""Read the rows that a plan is made from: a glance at a few, or an excerpt of them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyarrow as pa

from elemspark.jobs.opening import Table
from elemspark.plan.applying import with_decisions
from elemspark.plan.decision import Decision
from elemspark.plan.plan import Plan
from elemspark.profiling.preview import Preview
from elemspark.profiling.thresholds import MOST_COLUMNS, MOST_SPARE_COLUMNS
from elemspark.sources.source import GlanceSize
from elemspark.summaries.excerpt import Excerpting, joined
from elemspark.table.batch import Batch
from elemspark.table.columns import Column, Layout
from elemspark.table.decode import Decoder
from elemspark.table.layouts import key_roles
from elemspark.table.parts import is_annotation
from elemspark.table.types import is_number, plain
from elemspark.util.errors import InputError
from elemspark.util.names import IDENTIFIER_NAME

Read = Callable[[Decoder], tuple[Sequence[Batch], bool, float]]  # rows, whether they are all, and the table's


def glance_at(table: Table, decisions: Sequence[Decision], max_levels: int) -> Preview | None:
    """It makes no pass. None where the table is long, or too wide."""
    return _preview(
        table, decisions, max_levels, lambda decoder: (*table.rows.glance(decoder), table.rows.likely_rows)
    )


def excerpt_of(table: Table, decisions: Sequence[Decision], max_levels: int) -> Preview | None:
    def read(decoder: Decoder) -> tuple[Sequence[Batch], bool, float]:
        size = GlanceSize.for_width(decoder.layout.width).whole_rows
        if (excerpt := table.rows.aggregate(Excerpting(size), decoder).get(())) is None:
            return [], True, 0
        return [excerpt.rows], excerpt.n_rows <= size, excerpt.n_rows

    return _preview(table, decisions, max_levels, read)


def _preview(table: Table, decisions: Sequence[Decision], max_levels: int, read: Read) -> Preview | None:
    if table.plan.long or table.layout.width > MOST_COLUMNS:
        return None
    spare, codes = (
        _spare_columns(table),
        Plan().with_missing_codes(table.plan.codes, table.plan.missing_words),
    )

    def decoder(columns: Sequence[Column]) -> Decoder:
        return Decoder(Layout((*table.layout.columns, *columns), {}), codes, placed=True)

    try:
        batches, is_whole, n_rows = read(decoder(spare))
    except InputError:  # a column that is left out need not be readable
        if not spare:
            raise
        batches, is_whole, n_rows = read(decoder(spare := []))

    rows = joined(batches or [Batch(0, (), [])])
    whole_columns = {
        column.name for column in (*table.layout.columns, *spare) if column.variables == (column.name,)
    }
    whole_columns &= {*rows.numeric, *rows.categorical}
    return Preview(
        rows,
        is_whole,
        rows.n_rows if is_whole else n_rows if n_rows < float("inf") else 2 * rows.n_rows,
        with_decisions(table.plan, decisions),
        frozenset(column.name for column in spare),
        {field.name: field.type for field in table.rows.schema if field.name in whole_columns},
        max_levels,
    )


def _spare_columns(table: Table) -> list[Column]:
    """Those that are not in the network, and might be its keys. The likeliest come first."""
    keys, left_out, columns = key_roles(table.plan, table.rows.schema.names), table.layout.left_out, []
    for field in (field for field in table.rows.schema if field.name != table.plan.segment):
        kind = plain(field.type)
        if left_out.get(field.name) in (
            "time",
            "entity",
            "date",
            "identifier",
            "excluded",
        ) and not is_annotation(field):
            is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind) or str(kind) == "string_view"
            if is_text or is_number(kind) or pa.types.is_temporal(kind):
                is_unlikely = not (pa.types.is_temporal(kind) or IDENTIFIER_NAME.fullmatch(field.name))
                rank = field.name not in keys, is_unlikely, pa.types.is_floating(kind)
                columns.append(
                    (
                        rank,
                        Column(field.name, "categorical" if is_text or pa.types.is_date(kind) else "numeric"),
                    )
                )
    return [column for _, column in sorted(columns, key=lambda pair: pair[0])[:MOST_SPARE_COLUMNS]]
