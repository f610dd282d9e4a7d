"""Sample a planted graph in tasks, so that a table can be any length."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from elemspark.engines.base import Engine
from elemspark.options.settings import Settings
from elemspark.plan.step import DAY, Step
from elemspark.simulation.rows import Process
from elemspark.simulation.series import PlantedSeries
from elemspark.util import progress
from elemspark.util.arrays import spans
from elemspark.util.errors import InputError
from elemspark.util.files import write_output

# Spark plans slowly for more columns than this, so a wider numeric table is one array column, `x`.
MAX_COLUMNS = 10_000
_FILE_CELLS = 2**24
_GROUP_ROWS = 2**16
_FIRST_DAY = 20_454 * DAY  # 2026-01-01


@dataclass(frozen=True)
class Keyed:
    """A planted series, with the names of its key columns. Its times are dates if its step is a duration."""

    series: PlantedSeries
    time: str | None
    entity: str | None
    step: Step

    @classmethod
    def from_settings(cls, process: Process, settings: Settings, n_entities: int | None) -> Keyed | None:
        time = settings.time or ("time" if settings.lags is not None or settings.every else None)
        entity = settings.entity or (None if n_entities is None else "entity")
        if not (time or entity):
            return None
        if process.kind != "independent" or time == entity or {time, entity} & {*process.model.names, "x"}:
            raise InputError("Give --time and --entity names that no other column has, and no --row-kind.")
        lags = settings.model_copy(update={"time": time}).flagged_plan().lags
        n_entities = min(100, process.n_rows) if entity and n_entities is None else n_entities
        series = PlantedSeries(
            process.model, process.n_rows, lags, 1 if n_entities is None else n_entities, process.seed
        )
        return cls(series, time, entity, Step.parse(settings.every or "1min"))

    def columns(self, rows: slice) -> dict[str, pa.Array]:
        entities, steps = self.series.keys(rows)
        times = pa.array(steps * self.step.length)
        if self.step.dated:  # from the middle of each step, as months differ
            first = self.step.floor(_FIRST_DAY + (steps + 0.5) * self.step.length)
            times = pa.array(first.astype(np.int64), pa.timestamp("us", "UTC"))
        return {
            name: values for name, values in ((self.entity, pa.array(entities)), (self.time, times)) if name
        }


def simulate(engine: Engine, process: Process, out: str, keyed: Keyed | None = None) -> str:
    """Write `out/data/`, `out/truth.csv` and any `out/leads.csv`. The rows depend on the seed alone."""
    files, root = engine.locate(out)
    model, n_rows, p = process.model, process.n_rows, len(process.model.names)
    process = replace(process, piece_rows=max(_FILE_CELLS // p, 1))
    packed = p > MAX_COLUMNS
    if n_rows < 1 or (packed and model.categorical.any()):
        raise InputError(
            f"Give at least 1 row, and at most {MAX_COLUMNS:,} variables unless they are Gaussian."
        )
    if any(files.stat(f"{root}/{name}") for name in ("data", "truth.csv", "leads.csv")):
        raise InputError(f"{root} already holds data/ or its truth. Remove them, or choose another --out.")
    kinds = [pa.string() if categorical else pa.float64() for categorical in model.categorical]
    keys = [(name, array.type) for name, array in keyed.columns(slice(0, 1)).items()] if keyed else []
    schema = pa.schema(
        keys + ([("x", pa.list_(pa.float32()))] if packed else [*zip(model.names, kinds, strict=True)])
    )

    def sample(rows: slice) -> Iterator[pa.RecordBatch]:
        drawn, n = (keyed.series if keyed else process).sample(rows), rows.stop - rows.start
        if packed:
            cells = drawn.astype(np.float32).ravel()
            columns = [pa.ListArray.from_arrays(p * np.arange(n + 1, dtype=np.int32), cells)]
        else:
            columns = model.as_table(drawn).columns
        columns = [*(keyed.columns(rows).values() if keyed else ()), *columns]
        yield from pa.table(columns, schema=schema).to_batches(_GROUP_ROWS)

    name = {old: f"x[{i}]" if packed else old for i, old in enumerate(model.names)}
    truths: dict[str, list[Sequence[object]]] = {
        "truth": [("a", "b"), *(sorted((name[a], name[b])) for a, b in model.edges)]
    }
    if keyed and keyed.time:
        truths["leads"] = [
            ("source", "target", "lag"),
            *((name[a], name[b], k) for a, b, k in keyed.series.leads),
        ]
    for stem, lines in truths.items():
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
        write_output(files, f"{root}/{stem}.csv", text.getvalue().encode())
    with progress.stage("Sampling", 1, n_rows):
        engine.generate(sample, list(spans(n_rows, process.piece_rows)), schema).write(f"{root}/data")
    return root
