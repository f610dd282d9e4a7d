"""Sort a table into the blocks in which a run under --time or --entity judges it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from elemspark.engines.base import Engine, Rows
from elemspark.jobs.opening import Table
from elemspark.jobs.ordering import key_columns, surveyed
from elemspark.jobs.screening import Screen
from elemspark.monitoring.alarms import Monitor
from elemspark.monitoring.blocks import BlockJudging
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.judging import Judging
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.step import Step
from elemspark.sources.source import CHUNK_PLACES
from elemspark.summaries.temporal.centring import Averaging
from elemspark.summaries.temporal.frequency import infer_frequency
from elemspark.summaries.temporal.steps import Stepping, repeated
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder
from elemspark.table.long import lines_layout, long_columns
from elemspark.table.time_index import KEYS, TimeIndex
from elemspark.util.errors import InputError, listing
from elemspark.util.names import first_spellings

ROW = "\x00row"  # each scored row's place in the input
OWNER = "\x00owner"  # each row's entity, once its block stands in that place


@dataclass(frozen=True)
class Judgeable:
    """`rows` that `judging` can judge once they are decoded, with the columns `keep` beside them.

    It `adds` any further columns, and no output has those that are `hidden`. The `empty` tally counts its
    alarms. A row's time is `dated`, or else a number of the column `clock`, or else the row's place.
    """

    rows: Rows
    decoder: Decoder
    judging: Judging
    monitor: Monitor
    keep: Sequence[str]
    empty: Tally
    clock: str | None = None
    dated: bool = False
    adds: Sequence[pa.Field] = ()
    hidden: Sequence[str] = ()
    is_reshaped: bool = False  # so that its rows are not those of the input


def series_in_blocks(
    engine: Engine, monitor: Monitor, table: Table, keep: Sequence[str], names_entities: bool
) -> Judgeable:
    """The layout has the model's variables that the table holds. `keep` may end with ROW."""
    rows, layout, plan, scorer = table.rows, table.layout, table.plan, monitor.scorer
    time, entity = key_columns(plan.time, plan.entity, rows.schema)
    step, is_named = plan.step, entity not in (None, ROW_ORDER) and (names_entities or entity in keep)
    segment = plan.segment if plan.segment_in_key else None
    if (
        segment
        and (segment := first_spellings([rows.schema.names, [segment]]).get(segment, segment))
        not in rows.schema.names
    ):
        raise InputError(f"The model needs the column {segment!r}, which the input lacks. Add it.")
    stepping = Stepping(scorer.cells, plan)
    decoder = Decoder(
        layout, plan, time_index=TimeIndex(time, entity, plan.every, segment=segment, period=plan.period)
    )
    if plan.long:
        _, variable, value = long_columns(plan.long, rows.schema.names)
        decoder = replace(decoder, layout=lines_layout(variable, value), plan=replace(plan, chains={}))

    found = surveyed(engine, rows, replace(decoder, layout=Layout((), {})), Screen(), in_full=not time)
    survey, decoder = found.survey, replace(decoder, time_index=found.time_index, placed=True)
    if time == ROW_ORDER:
        step = infer_frequency(survey, dated=False) or Step(1, False)
        stepping = replace(stepping, plan=replace(plan, step=step))
    if step and survey.n_rows and step.dated != found.dated:
        raise InputError(
            f"The model's step is {step}, but {time!r} holds {'dates' if found.dated else 'plain numbers'}. "
            "Give the times as they were in the fit."
        )
    if not (stepping.averaged or stepping.long):
        if survey.has_many_repeats and not plan.has_decided("role", "time"):
            raise repeated(survey.repeat, found.dated, entity)
        stepping = replace(stepping, keeps_rows=True)
    judging = BlockJudging(scorer, stepping, *((survey.start, survey.end) if survey.n_rows else (0, 0)))
    if not time and len(known := found.known_entities):
        judging = replace(judging, means=rows.aggregate(Averaging(stepping, known), decoder)[()])

    adds = []
    if stepping.averaged or stepping.long:
        if others := set(keep) - {*found.time_index.names, ROW}:
            raise InputError(
                f"Under --every or --long a score is that of a whole step, which has a time and an entity "
                f"but no one value of {listing(sorted(others))}. Remove --keep."
            )
        times = [] if stepping.averaged else found.time_index.time_columns
        keep = list(dict.fromkeys(filter(None, (segment, entity, *times))))
    if stepping.averaged:
        judging = replace(judging, start_type=pa.timestamp("us", "UTC") if found.dated else pa.float64())
        adds = [pa.field(time, judging.start_type)]
    hidden = [entity] if entity and is_named and entity not in keep else []
    if entity and is_named:
        keep = [*keep, *hidden]
        judging = replace(judging, labelled=keep.index(entity))
    carried = [
        name for name in dict.fromkeys([*replace(decoder, time_index=None).names, *keep]) if name != ROW
    ]
    blocked = rows.stream(
        judging.blocked, pa.schema([*KEYS, (ROW, pa.int64()), (OWNER, pa.int64())]), decoder, carried
    )
    in_order = engine.sorted(blocked, KEYS.names, survey.n_rows * (decoder.layout.width + len(keep)), whole=1)
    stored = replace(decoder, time_index=TimeIndex(None, stored=True), placed=False)
    clock = None if time == ROW_ORDER else time
    empty = Tally(monitor.rate, stepping.step, has_times=bool(clock or survey.end < CHUNK_PLACES))
    return Judgeable(
        in_order, stored, judging, monitor, [*keep, OWNER], empty, clock, found.dated, adds, [*hidden, OWNER]
    )
