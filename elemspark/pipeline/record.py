"""What a run says about itself."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark import schemas
from elemspark.model.tables import Estimate
from elemspark.model.variables import Variable
from elemspark.network import MODELLED, Network
from elemspark.settings import Settings, redact
from elemspark.statistics.quantiles import Knots


@dataclass
class Provenance:
    """Filled in as a job goes along."""

    inputs: list[str] = field(default_factory=list)
    slices: list[str] = field(default_factory=list)
    reader: str | None = None
    solver: str = "dense"
    asked: Sequence[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    quantiles: pa.Table = field(default_factory=lambda: schemas.table("quantiles"))
    notices: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - began

    @property
    def unread(self) -> list[Variable]:
        return [Variable(name, None, status) for name, status in self.left_out.items()]

    def keep_knots(self, knots: Mapping[str, Knots]) -> None:
        names = [name for name, one in knots.items() for _ in one.values]
        values, scores = (
            np.concatenate([[], *(getattr(k, part) for k in knots.values())]) for part in ("values", "scores")
        )
        self.quantiles = schemas.table("quantiles", {"name": names, "value": values, "score": scores})

    def network(self, found: Estimate, n_rows: int, settings: Settings, kind: str = "fit") -> Network:
        run: dict[str, Any] = dict.fromkeys(schemas.RUNS.names) | found.chosen
        run |= {
            "kind": kind,
            "as_of": settings.as_of or datetime.now(timezone.utc),
            "method": settings.method,
            "reader": self.reader,
            "solver": self.solver,
            "inputs": [redact(name) for name in self.inputs],
            "slices": self.slices,
            "n_rows": n_rows,
            "n_variables": sum(status in MODELLED for status in found.tables["nodes"]["status"].to_pylist()),
            "n_edges": len(found.tables["edges"]),
            "settings": settings.recorded(),
            "notices": list(dict.fromkeys(self.notices + found.notices)),
            "seconds": self.seconds,
        }
        return Network(found.tables | {"quantiles": self.quantiles}, run)
