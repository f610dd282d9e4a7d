"""A table's plan from its sample alone."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from elemspark.engines.base import Engine
from elemspark.estimation.fit import fit_summary
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import Table
from elemspark.jobs.planning import Planning
from elemspark.jobs.record import RunLog
from elemspark.jobs.scan import sums_of
from elemspark.options.settings import Settings
from elemspark.plan.decision import ROW_ORDER, Decision
from elemspark.plan.plan import Plan
from elemspark.profiling.preview import Preview
from elemspark.sources.source import Reading
from elemspark.table.columns import Column, Layout
from elemspark.table.layouts import planned_layout
from elemspark.util.errors import InputError


def planned_decisions(data: Any, settings: Settings) -> list[Decision]:
    def job(engine: Engine) -> list[Decision]:
        planning = Planning(engine, data, settings, RunLog())
        if not (planning.preview and settings.leaves_open("factors")):
            return planning.decisions
        return planning.decisions + _factors(planning.preview, planning.table.plan, settings)

    return on_engine(job, settings, data)


def _factors(preview: Preview, plan: Plan, settings: Settings) -> list[Decision]:
    """A fit judges them on all the rows. Here a fit of the sample stands in, if the sample bears one."""
    rows, plan = preview.rows, replace(plan, weights=None)
    arrays = dict(zip(rows.numeric, map(pa.array, rows.parts[0].T), strict=True))
    for name, labels in zip(rows.categorical, rows.labels, strict=True):
        arrays[name] = labels.to_arrow()
    for key in filter(None, [plan.time, plan.entity if plan.period else None]):
        if key != ROW_ORDER and (times := preview.times(key)):
            arrays[key] = pa.array(times.values, from_pandas=True)
            arrays[key] = (
                arrays[key].cast(pa.int64(), safe=False).cast(pa.timestamp("us"))
                if times.dated
                else arrays[key]
            )
    kinds = dict.fromkeys(rows.numeric, "numeric") | dict.fromkeys(rows.categorical, "categorical")
    columns = tuple(Column(name, kind) for name, kind in kinds.items() if name not in preview.spare)

    def job(engine: Engine) -> list[Decision]:
        table = Table(
            engine.open(pa.table(arrays), Reading()), planned_layout(Layout(columns, {}), plan), plan
        )
        model = fit_summary(sums_of(engine, table, settings, RunLog(), is_slice=False), settings.fitting())
        return [made for made in model.fitted_plan.decisions if made.topic == "factors"]

    with suppress(InputError):
        return on_engine(job, Settings(engine="local"))
    return []
