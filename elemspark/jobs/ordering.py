"""Find how a table's times are written and whether its rows are in order, and sort them if they are not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from elemspark.engines.base import Engine, Rows
from elemspark.jobs.screening import Screen
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.step import Step
from elemspark.summaries.temporal.frequency import REACH, infer_frequency, regular_share, with_closed_days
from elemspark.summaries.temporal.steps import repeated
from elemspark.summaries.temporal.stream import Cutting, fingerprints
from elemspark.summaries.temporal.survey import Survey, Surveying
from elemspark.table.batch import Batch
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder
from elemspark.table.time_index import KEYS, TimeIndex, as_dates, epoch_unit, in_either_order
from elemspark.table.types import is_number, is_text, plain
from elemspark.util.arrays import Ints
from elemspark.util.errors import InputError, nearest
from elemspark.util.names import first_spellings, joined_names, names_within

_MORE_REGULAR = 0.2  # of all intervals, by which segments must each keep a better beat than they do together
_LOOSE_BYTES = 2**27  # that joints may send to the driver
_ROOMY_ENTITIES = 64  # rows in the mean entity, from which a pass for their means replaces the sort


@dataclass(frozen=True)
class Surveyed:
    """`survey` is of the rows in order, and has their joints only if they came so."""

    rows: Rows
    decoder: Decoder
    survey: Survey
    dated: bool
    in_order: bool

    @property
    def time_index(self) -> TimeIndex:
        assert self.decoder.time_index
        return self.decoder.time_index

    @property
    def known_entities(self) -> Ints:
        """Without --time, those whose means a pass of their own gives: all if they are few, else the long."""
        survey = self.survey
        return (
            survey.entities
            if survey.entities is not None and _has_few_entities(survey)
            else survey.long_entities
        )

    def require_step(self) -> Step:
        if (
            step := self.time_index.every
            or self.decoder.plan.step
            or infer_frequency(self.survey, self.dated)
        ) is not None:
            return with_closed_days(step, self.survey)
        if np.isfinite(self.survey.repeat):
            raise repeated(self.survey.repeat, self.dated, self.time_index.entity)
        raise InputError(
            f"No series has two different times in {self.time_index.time!r}, so none has a past. Give rows "
            "of a longer period, check --entity, or remove --time."
        )

    def least_steps(self, cutting: Cutting) -> float:
        """That have a past, if no cell is missing."""
        if (step := cutting.stepping.step) is None:
            return 0
        bins = self.survey.intervals.bins.values()
        n_series = self.survey.n_rows - sum(count for count, _, most in bins if most < REACH * step.length)
        return max(self.survey.n_rows - n_series * (cutting.lags + 1), 0) * (
            cutting.stepping.plan.missing != "drop"
        )


def key_columns(time: str | None, entity: str | None, schema: pa.Schema) -> tuple[str | None, str | None]:
    """As the table spells them. The time may be several."""
    parts = [key_column("--time", name, schema) for name in names_within(time, schema.names)]
    return joined_names(parts) if parts else None, entity and key_column("--entity", entity, schema)


def key_column(flag: str, name: str, schema: pa.Schema) -> str:
    if name == ROW_ORDER:
        return name
    if (name := first_spellings([schema.names, [name]]).get(name, name)) not in schema.names:
        raise InputError(f"{flag} names {name!r}, but there is no such column.{nearest(name, schema.names)}")
    kind = plain(schema.field(name).type)
    is_time = types.is_temporal(kind) or is_number(kind) or is_text(kind) or types.is_null(kind)
    if types.is_nested(kind) or (flag != "--entity" and not is_time):
        raise InputError(f"{flag} names {name!r}, whose type {kind} cannot serve. Name another, or cast it.")
    return name


def surveyed(engine: Engine, rows: Rows, decoder: Decoder, screen: Screen, in_full: bool = True) -> Surveyed:
    """With the decoder's clock set to the way in which the times are written.

    Unless `in_full`, rows that are out of order are not sorted to find their step.
    """
    assert decoder.time_index
    time_index, layout = decoder.time_index.within(rows.schema.names, decoder.plan.step), decoder.layout
    dated = time_index.is_dated(rows.schema)
    if time_index.every and dated and not time_index.every.dated:
        raise InputError(
            f"--every {time_index.every} has no unit, but {time_index.time!r} holds dates. Write one, as in "
            "5min."
        )
    categories = Layout(
        tuple(column for column in layout.columns if column.kind != "numeric"), {}, weights=layout.weights
    )
    looking = Decoder(categories, decoder.plan, placed=time_index.needs_places)

    def look(time_index: TimeIndex) -> tuple[TimeIndex, Survey]:
        surveying = Surveying(dated=time_index.is_dated(rows.schema))
        return time_index, screen.aggregate(
            rows, surveying, replace(looking, time_index=time_index)
        ) or Survey.empty()

    if dated:
        time_index, survey = in_either_order(look, time_index)
    else:
        _, survey = look(replace(time_index, every=None))
    if not (time_index.needs_places or dated) and survey.n_rows:
        every = time_index.every
        is_plain = (known := decoder.plan.step) and not known.dated and not epoch_unit(survey.start)
        may_be_dates = every.dated if every else not is_plain
        if found := may_be_dates and as_dates(look, time_index, survey.start, survey.end):
            (time_index, survey), dated = found, True
        elif every and every.dated:
            raise InputError(
                f"--every {every} is a duration, but {time_index.time!r} holds plain numbers. Give --every a "
                "bare number in the same units."
            )
        elif every:
            time_index, survey = look(time_index)
    decoder, in_order = (
        replace(decoder, time_index=time_index, placed=time_index.needs_places),
        survey.spells is not None,
    )
    if not in_order and in_full and not (time_index.time is None and _has_few_entities(survey)):
        keys = _sorted(
            engine, rows, replace(looking, layout=Layout((), {}), time_index=time_index), survey.n_rows
        )
        again = keys[0].aggregate(Surveying(just_sorted=True), keys[1])[()]
        survey = replace(survey, spells=again.spells, intervals=again.intervals)
        survey = replace(survey, repeat=again.repeat, n_repeats=again.n_repeats)
    return Surveyed(rows, decoder, survey, dated, in_order)


def surveyed_by_segment(engine: Engine, rows: Rows, decoder: Decoder, screen: Screen) -> Surveyed:
    """Survey the rows, and settle whether each segment has series of its own, as stores or regions do.

    Otherwise one series passes through the segments, as it does through weekdays and weekends.
    """
    plan, time_index = decoder.plan, decoder.time_index
    assert time_index
    if plan.segment is None:
        return surveyed(engine, rows, decoder, screen)
    if plan.segment not in rows.schema.names:
        raise InputError(
            f"The segments of a series need a whole column, not {plan.segment!r}. Flatten it first."
        )
    keyed = replace(
        decoder, plan=replace(plan, segment_in_key=True), time_index=replace(time_index, segment=plan.segment)
    )
    apart = surveyed(engine, rows, keyed, screen)
    if not plan.time or plan.every or plan.segment == plan.entity:
        return apart
    together = surveyed(engine, rows, decoder, screen)
    share_times = together.survey.has_many_repeats
    cuts_no_entity = plan.entity and len(apart.survey.intervals) == len(together.survey.intervals)
    are_staggered = regular_share(apart.survey) > regular_share(together.survey) + _MORE_REGULAR
    return apart if share_times or cuts_no_entity or are_staggered else together


def ordered(engine: Engine, found: Surveyed, cutting: Cutting) -> tuple[Rows, Decoder, Cutting]:
    """The rows in an order that the cutting can take, and how to decode them."""
    survey, stepping = found.survey, cutting.stepping
    if stepping.step and survey.n_repeats and not (stepping.averaged or stepping.long):
        if survey.has_many_repeats:
            raise repeated(survey.repeat, found.dated, stepping.plan.entity)
        cutting = replace(cutting, stepping=replace(stepping, has_repeats=True))
    joints = survey.joints
    if stepping.step is None:
        cutting = replace(cutting, known=found.known_entities)
        if _has_few_entities(survey):
            return found.rows, found.decoder, cutting
        joints = joints[~np.isin(joints["entity"], cutting.known)]
    loose_bytes = np.minimum(joints["n_rows"], cutting.most_loose()).sum() * 8 * (len(stepping.cells) + 2)
    if found.in_order and loose_bytes <= _LOOSE_BYTES:
        ends = [fingerprints(joints["entity"], joints[end]) for end in ("first", "last")]
        return found.rows, found.decoder, replace(cutting, joints=np.union1d(*ends))
    return *_sorted(engine, found.rows, found.decoder, survey.n_rows), cutting


def _has_few_entities(survey: Survey) -> bool:
    return survey.entities is not None and survey.n_rows >= _ROOMY_ENTITIES * len(survey.entities)


def _sorted(engine: Engine, rows: Rows, decoder: Decoder, n_rows: int) -> tuple[Rows, Decoder]:
    stored = replace(decoder, time_index=TimeIndex(None, stored=True), placed=False)
    every_row = replace(decoder, layout=replace(decoder.layout, weights=None))  # a weight of 0 drops its row
    keyed = rows.map(_keys, KEYS, every_row, replace(stored, time_index=None).names)
    return engine.sorted(keyed, KEYS.names, n_rows * (decoder.layout.width + 2)), stored


def _keys(batch: Batch) -> Sequence[pa.Array]:
    return [pa.array(batch.entities), pa.array(batch.times, from_pandas=True)]
