"""Find whether a table is tidy, and give it the form that every job takes: a column for each variable."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from elemspark.engines.base import Engine, Output, Rows
from elemspark.options.settings import Settings
from elemspark.plan.decision import INHERITED, Decision
from elemspark.profiling.tidiness import REASON, Candidates, Lines
from elemspark.sources.source import Reading
from elemspark.summaries.lines import CountingNames, SamplingByKey, carried_table
from elemspark.table.batch import Batch
from elemspark.table.columns import Column, Layout
from elemspark.table.decode import Decoder
from elemspark.table.tidy import (
    FIRST_PLACE,
    NAME,
    ROW_HASH,
    VALUE,
    Tidy,
    column_with,
    in_whole_rows,
    row_columns,
    row_hashes,
    widened,
)
from elemspark.table.types import is_text
from elemspark.util.errors import NO_ROWS, InputError, NoRows
from elemspark.util.names import names_within, numbered
from elemspark.util.notices import Notice

MOST_NAMES = 50_000
_HELD_LINES = 2**22  # up to which a tidy table is made wide in this process. A longer one is sorted on disk


def shaping_decisions(rows: Rows, settings: Settings, known: Tidy | None) -> list[Decision]:
    """Those of a `known` shape, or else what the lines show. A flag that names a column bars it as it is."""
    if settings.plan == "off" or known == {} or settings.long or settings.transpose:
        return []
    if own := applicable(known or {}, rows.schema):
        return [Decision(name, "tidy", role, REASON, INHERITED) for name, role in own.items()]
    if settings.plan_file or (settings.columns and set(rows.schema.names).issuperset(settings.columns)):
        return []
    picked = (
        *settings.columns,
        *settings.exclude,
        *settings.categorical,
        *settings.numeric,
        *settings.adjust,
    )
    keys = (settings.by, settings.weights, settings.entity, settings.by_day, *names_within(settings.time, ()))
    flagged = {name.lower() for name in (*picked, *keys) if name}
    return tidy_decisions(rows, {name for name in rows.schema.names if name.lower() in flagged})


def tidy_decisions(rows: Rows, barred: Collection[str]) -> list[Decision]:
    """Find whether these rows are a tidy table's lines. A long table that may be takes a pass."""
    if not (candidates := Candidates.from_schema(rows.schema, barred)):
        return []
    names = tuple(candidates.schema.names)
    decoder = replace(_value_decoder(candidates.value), carried=names)
    batches, is_whole = rows.glance(decoder)
    if not batches:
        return []
    lines = Lines(pa.concat_tables(carried_table(batch, names) for batch in batches), candidates)
    if not is_whole and (key := lines.key_to_sample_by()):
        lines = Lines(rows.aggregate(SamplingByKey(names, key), decoder)[()], candidates)
    if not (decisions := lines.decisions()) and lines.only_look_tidy():
        rows.notices = [*rows.notices, Notice("untidy", [candidates.names[0], candidates.value])]
    return decisions


def applicable(tidy: Tidy, schema: pa.Schema) -> Tidy:
    """What holds for this table of another one's roles. It is empty if this one is wide already."""
    own = {name: role for name, role in tidy.items() if name in schema.names}
    return own if {NAME, VALUE} < set(own.values()) else {}


def pivoted(engine: Engine, lines: Rows, tidy: Tidy, wanted: Collection[str] = ()) -> Rows:
    """Make a row of each combination of keys, in the order of their first lines.

    If it has some of the `wanted` names, the others are missing throughout.
    """
    keys, decoder = row_columns(tidy), _value_decoder(column_with(VALUE, tidy))
    naming = replace(decoder, carried=(column_with(NAME, tidy),))
    counts = lines.aggregate(CountingNames(MOST_NAMES), naming).get(())
    if not counts:
        raise NoRows(NO_ROWS)
    if len(counts) > MOST_NAMES:
        raise InputError(
            f"The table has over {MOST_NAMES:,} names in {column_with(NAME, tidy)!r}, the limit for a "
            "tidy one. Choose fewer with --where, or use --long."
        )
    absent = set(wanted).difference(keys) if counts.keys() & set(wanted) else set()
    names = sorted(counts.keys() | absent)
    columns = numbered([*keys, FIRST_PLACE, *names])
    numbers = [
        pa.field(FIRST_PLACE, pa.int64()),
        *(pa.field(name, pa.float64()) for name in columns[len(keys) + 1 :]),
    ]
    hashed = lines.map(
        lambda batch: [pa.array(row_hashes(batch.carried)), pa.array(batch.places)],
        pa.schema({ROW_HASH: pa.int64(), FIRST_PLACE: pa.int64()}),
        replace(decoder, carried=tuple(keys), placed=True),
        list(tidy),
    )
    if counts.total() <= _HELD_LINES:
        table = hashed.collect()
        kinds = [(field.name, pa.string() if is_text(field.type) else field.type) for field in table.schema]
        [held] = table.cast(pa.schema(kinds)).sort_by(ROW_HASH).combine_chunks().to_batches()
        table = pa.concat_tables(pa.table(arrays, columns) for arrays in widened(held, tidy, names))
        wide = engine.open(table.sort_by(FIRST_PLACE).drop_columns(FIRST_PLACE), Reading())
    else:
        n_cells = counts.total() * (len(tidy) + 2)
        ordered = engine.sorted(hashed, [ROW_HASH], n_cells, whole=1)
        wide = engine.sorted(_widened(ordered, tidy, names, numbers), [FIRST_PLACE], n_cells)
    wide.schema = pa.schema([*map(lines.schema.field, keys), *numbers[1:]])
    return wide.in_place_of(lines)


def _value_decoder(value: str) -> Decoder:
    return Decoder(Layout((Column(value, "numeric"),), {}))


def _widened(ordered: Rows, tidy: Tidy, names: Sequence[str], numbers: Sequence[pa.Field]) -> Output:
    keys, carried = row_columns(tidy), (*tidy, ROW_HASH, FIRST_PLACE)

    def task(batches: Iterator[tuple[Batch, list[pa.Array]]]) -> Iterator[Sequence[pa.Array]]:
        for lines in in_whole_rows(
            pa.record_batch(list(batch.carried), list(carried)) for batch, _ in batches
        ):
            yield from widened(lines, tidy, names)

    decoder = replace(_value_decoder(column_with(VALUE, tidy)), carried=carried)
    return ordered.stream(task, pa.schema(numbers), decoder, keys)
