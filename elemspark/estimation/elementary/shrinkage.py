"""The last step of the elementary estimators, as pieces of work that can run anywhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from elemspark.model import schemas
from elemspark.model.tables import Tables


@dataclass(frozen=True)
class Shrinkage:
    """`shrink(piece)` soft-thresholds a part of the backward map, and gives its rows of each of `tables`."""

    shrink: Callable[[Any], Tables]
    pieces: Sequence[Any]
    tables: tuple[str, ...]


Stage = Callable[[Shrinkage], Tables]


def run_here(job: Shrinkage) -> Tables:
    parts = [job.shrink(piece) for piece in job.pieces]
    return {
        name: pa.concat_tables([schemas.table(name), *(part[name] for part in parts)]) for name in job.tables
    }
