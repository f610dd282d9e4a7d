"""All that a scan under --time or --entity leaves, and the rows in which a slice stores it.

docs/lake.md describes the cells; changing them needs a new format version.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.model import schemas
from elemspark.plan.step import Step
from elemspark.summaries.margins import Margins, side_by_side
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.sample import Sample
from elemspark.summaries.temporal.calendar import Baseline, Calendar, SeasonalBasis
from elemspark.summaries.temporal.embedding import TimeSums
from elemspark.summaries.temporal.steps import Cell


@dataclass(frozen=True, eq=False)
class Summary:
    """`levels` counts the categories in the rows as they came. The stacked rows have `cells` at each lag."""

    cells: list[Cell]
    lags: int
    levels: Margins
    beside: TimeSums

    @property
    def margins(self) -> Margins:
        return side_by_side([self.beside.numbers, self.levels])


@dataclass(frozen=True, eq=False)
class Lagged:
    """One scan: the `statistics` are those of its stacked rows."""

    summary: Summary
    statistics: Statistics


@dataclass(frozen=True, eq=False)
class Series:
    """The evidence of one scan or of many slices, which `parts` reads again each time.

    `margins` are those of the steps as they came, and the `sample` is of stacked rows. `removed` is a
    baseline that was taken off the numeric columns of `margins` before they were summed.
    """

    margins: Margins
    parts: Callable[[], Iterable[Lagged]]
    n_parts: int
    step: Step | None
    lags: int
    by_entity: bool
    sample: Sample | None = None
    removed: Baseline | None = None


def to_table(summary: Summary) -> pa.Table:
    beside, calendar = summary.beside, summary.beside.calendar
    numbers, levels = beside.numbers, summary.levels
    about = {
        "cells": summary.cells,
        "lags": summary.lags,
        "numeric": numbers.numeric,
        "categorical": levels.categorical,
        "overflowed": sorted(levels.overflowed),
        "gaps": numbers.indicators,
        "levels": levels.indicators,
    }
    arrays: dict[str, Any] = {
        "moments": np.vstack([numbers.centre, numbers.powers]),
        "lost": beside.lost,
        "spans": beside.spans,
    }
    arrays |= {"gap_counts": numbers.counts, "level_counts": levels.counts}
    if calendar:
        about |= {
            "step": str(calendar.seasons.step),
            "n_steps": calendar.seasons.n_steps,
            "times": [calendar.seasons.origin, calendar.start, calendar.end],
        }
        gram, terms = calendar.gram.tocoo(), calendar.terms
        arrays |= {
            "blurred": sorted(calendar.blurred),
            "terms": terms,
            "gram": np.stack([gram.row, gram.col, gram.data]),
        }
        arrays |= {name: getattr(calendar, name)[terms] for name in ("products", "seen", "totals")}
    rows = [{"part": "about", "cells": json.dumps(about).encode()}] + [
        {"part": name, "shape": np.shape(array), "cells": np.asarray(array, "<f8").tobytes()}
        for name, array in arrays.items()
        if array is not None
    ]
    return pa.Table.from_pylist(rows, schemas.SERIES)


def from_table(table: pa.Table) -> Summary:
    rows = {row["part"]: row for row in table.to_pylist()}
    about = json.loads(rows.pop("about")["cells"])
    arrays: dict[str, Any] = {
        name: np.frombuffer(row["cells"], "<f8").reshape(row["shape"]) for name, row in rows.items()
    }
    moments, none = arrays["moments"], np.zeros((3, 0))
    gaps, levels = (tuple(map(tuple, about[name])) for name in ("gaps", "levels"))
    numbers = Margins(
        tuple(about["numeric"]), moments[0], moments[1:], (), gaps, arrays["gap_counts"].astype(int)
    )
    counts, overflowed = arrays["level_counts"].astype(int), frozenset(about["overflowed"])
    return Summary(
        [(name, level) for name, level in about["cells"]],
        about["lags"],
        Margins((), none[0], none, tuple(about["categorical"]), levels, counts, overflowed),
        TimeSums(numbers, _calendar(about, arrays), arrays.get("lost"), arrays.get("spans")),
    )


def _calendar(about: dict[str, Any], arrays: dict[str, Any]) -> Calendar | None:
    if "step" not in about:
        return None
    origin, start, end = about["times"]
    seasons = SeasonalBasis(Step.parse(about["step"]), origin, about["n_steps"])
    sums = []
    for name in ("products", "seen", "totals"):
        sums.append(np.zeros((seasons.n_terms, *arrays[name].shape[1:])))
        sums[-1][arrays["terms"].astype(int)] = arrays[name]
    rows, columns, values = arrays["gram"]
    gram = sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape=(seasons.n_terms,) * 2)
    blurred = frozenset(map(int, arrays.get("blurred", ())))
    return Calendar(seasons, start, end, sums[0], sums[1], sums[2], gram, blurred)
