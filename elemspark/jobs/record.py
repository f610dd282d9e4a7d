"""What a run says about itself."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from typing import Any

from elemspark.engines.base import Engine, Rows
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slice, Slices, day_of
from elemspark.lake.store import Attempt
from elemspark.model.model import Model
from elemspark.model.schemas import Record
from elemspark.options.settings import Settings
from elemspark.util.files import split_uri
from elemspark.util.redaction import safe_location


@dataclass
class RunLog:
    """Where a job's rows came from, and how long each stage took. No step decides by it."""

    inputs: list[str] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)  # those in full, and those of any slices
    slices: list[str] = field(default_factory=list)
    days: list[date] = field(default_factory=list)  # of those slices that have one
    engine: str | None = None
    reader: str | None = None
    solver: str = "dense"
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - began

    def note_table(self, engine: Engine, data: Any, rows: Rows) -> None:
        self.engine, self.reader = engine.name, rows.reader
        self.note_input(engine, data)

    def note_input(self, engine: Engine, data: Any) -> None:
        if isinstance(data, str):
            self.inputs.append(data)
            host = split_uri(data)[0].partition("://")[2]  # none in a bare path, or in hdfs:/x
            is_full = host or data.startswith(("table:", "jdbc:"))
            self.locations.append(data if is_full else engine.locate(data)[1])

    def note_slices(self, folders: Sequence[Slices], slices: Sequence[Slice]) -> None:
        self.inputs += [folder.root for folder in folders]
        for record in (stored.record for stored in slices):
            self.locations += record["locations"] or record["inputs"]
            self.slices.append(record["slice_id"])
            self.days += filter(None, [day_of(record)])

    @property
    def origin(self) -> Record:
        """The columns that the record of a run and that of a slice share."""
        return {
            "engine": self.engine,
            "reader": self.reader,
            "inputs": [safe_location(name) for name in self.inputs],
            "locations": [safe_location(name) for name in dict.fromkeys(self.locations)],
        }

    def recorded(self, model: Model, settings: Settings) -> Model:
        """Complete a model's record."""
        return model.updated(
            as_of=settings.as_of or datetime.now(timezone.utc),
            method=settings.method,
            solver=self.solver,
            slices=self.slices,
            settings=settings.recorded(),
            seconds=self.seconds,
            **self.origin,
        )


@contextmanager
def publishing(engine: Engine, out: str | None) -> Iterator[Attempt | None]:
    """An attempt on the lake `out`, if there is one. It shows before the scan that it can be written."""
    with Lake(*engine.locate(out)).attempt() if out else nullcontext() as attempt:
        yield attempt


def published(model: Model, attempt: Attempt | None) -> Model:
    return Model(model.tables, attempt.commit(model.tables, dict(model.run))) if attempt else model
