"""Named arrays as the rows of a table, for each segment. `series` and `folds` have this form."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.model import schemas

Arrays = dict[str, Any]  # by their names, and under "about" what is stored as JSON


def arrays_to_table(by_segment: Mapping[Any, Arrays]) -> pa.Table:
    """An array is stored as float64 unless it is float32, and None is left out."""
    rows = [
        {"part": name, "segment": segment} | _cells(name, array)
        for segment, arrays in by_segment.items()
        for name, array in arrays.items()
        if array is not None
    ]
    return pa.Table.from_pylist(rows, schemas.ARRAYS)


def arrays_from_table(table: pa.Table) -> dict[str | None, Arrays]:
    by_segment = defaultdict[str | None, Arrays](dict)
    for row in table.to_pylist():
        cells, shape = row["cells"], row["shape"]
        by_segment[row["segment"]][row["part"]] = (
            json.loads(cells)
            if row["part"] == "about"
            else np.frombuffer(cells, "<f8" if len(cells) == 8 * math.prod(shape) else "<f4").reshape(shape)
        )
    return by_segment


def _cells(name: str, array: Any) -> dict[str, Any]:
    if name == "about":
        return {"cells": json.dumps(array).encode()}
    kind = "<f4" if getattr(array, "dtype", None) == np.float32 else "<f8"
    return {"shape": np.shape(array), "cells": np.asarray(array, kind).tobytes()}
