"""What a slice of a series keeps beside its tiles: the rows of the table `series`.

docs/lake.md describes the cells; changing them needs a new format version.
"""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.model import schemas
from elemspark.plan.step import Step
from elemspark.summaries.margins import Margins, side_by_side
from elemspark.summaries.segmented import Segments
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import DEGREE, N_WAVES, Calendar, SeasonalBasis
from elemspark.util.arrays import Floats, Ints

_Parts = dict[str, Any]  # arrays by their names, and under "about" what is stored as JSON


def series_to_table(counted: Margins, segments: Segments) -> pa.Table:
    by_segment: dict[str | None, _Parts] = {None: _of_margins(counted)}
    for level, sums in segments.parts.items():
        parts, key = _of_sums(sums), None if segments.column is None else level
        shared = by_segment.get(key, {"about": {}})
        by_segment[key] = shared | parts | {"about": shared["about"] | parts["about"]}
    rows: list[dict[str, Any]] = []
    for segment, parts in by_segment.items():
        rows.append({"part": "about", "cells": json.dumps(parts.pop("about")).encode(), "segment": segment})
        rows += [
            {
                "part": name,
                "shape": np.shape(array),
                "cells": np.asarray(array, "<f8").tobytes(),
                "segment": segment,
            }
            for name, array in parts.items()
            if array is not None
        ]
    return pa.Table.from_pylist(rows, schemas.SERIES)


def series_from_table(table: pa.Table, tiles: Segments) -> tuple[Margins, Segments]:
    """Read the columns' margins, and complete the sums that were read from the `tiles`."""
    by_segment = defaultdict[str | None, _Parts](dict)
    for row in table.to_pylist():
        is_text, cells = row["part"] == "about", row["cells"]
        by_segment[row["segment"]][row["part"]] = (
            json.loads(cells) if is_text else np.frombuffer(cells, "<f8").reshape(row["shape"])
        )
    sums = {}
    for level, tile in tiles.parts.items():
        parts = by_segment[None if tiles.column is None else level]
        sums[level] = Sums(tile.statistics, _calendar(parts), parts.get("lost"), parts.get("spans"))
    return _margins(by_segment[None]), Segments(tiles.column, sums)


def _of_margins(margins: Margins) -> _Parts:
    numbers, levels = margins.select(set(margins.numeric)), margins.select(set(margins.categorical))
    names = {
        "numeric": numbers.numeric,
        "categorical": levels.categorical,
        "overflowed": sorted(levels.overflowed),
    }
    return {
        "about": names | {"gaps": numbers.indicators, "levels": levels.indicators},
        "moments": np.vstack([numbers.centre, numbers.powers]),
        "gap_counts": numbers.counts,
        "gap_tally": numbers.tally,
        "level_counts": levels.counts,
        "level_tally": levels.tally,
    }


def _margins(parts: _Parts) -> Margins:
    names, moments, none = parts["about"], parts["moments"], np.zeros((3, 0))
    gaps, levels = (tuple(map(tuple, names[sets])) for sets in ("gaps", "levels"))
    kind = float if "gap_tally" in parts else int
    numbers = Margins(
        tuple(names["numeric"]),
        moments[0],
        moments[1:],
        (),
        gaps,
        parts["gap_counts"].astype(kind),
        tally=parts.get("gap_tally"),
    )
    categories = Margins(
        (),
        none[0],
        none,
        tuple(names["categorical"]),
        levels,
        parts["level_counts"].astype(kind),
        frozenset(names["overflowed"]),
        parts.get("level_tally"),
    )
    return side_by_side([numbers, categories])


def _of_sums(sums: Sums) -> _Parts:
    parts: _Parts = {"about": {}, "lost": sums.lost, "spans": sums.spans}
    if (calendar := sums.calendar) is None:
        return parts
    seasons, gram, terms = calendar.seasons, calendar.gram.tocoo(), calendar.terms
    times = [seasons.origin, calendar.start, calendar.end]
    return parts | {
        "about": {
            "step": str(seasons.step),
            "n_steps": seasons.n_steps,
            "times": times,
            "zone": seasons.zone,
        },
        "blurred": sorted(calendar.blurred),
        "terms": _numbers(seasons)[terms],
        "gram": np.stack([*_numbers(seasons)[[gram.row, gram.col]], gram.data]),
        "products": calendar.products[terms],
        "seen": calendar.seen[terms],
        "totals": calendar.totals[terms],
    }


def _calendar(parts: _Parts) -> Calendar | None:
    if "step" not in (clock := parts["about"]):
        return None
    origin, start, end = clock["times"]
    seasons = SeasonalBasis(Step.parse(clock["step"]), origin, clock["n_steps"], clock.get("zone"))
    place = np.argsort(_numbers(seasons) % seasons.n_terms)

    def by_term(name: str) -> Floats:
        sums = np.zeros((seasons.n_terms, *parts[name].shape[1:]))
        sums[place[parts["terms"].astype(int)]] = parts[name]
        return sums

    rows, columns, values = parts["gram"]
    gram = sparse.csr_array(
        (values, (place[rows.astype(int)], place[columns.astype(int)])), shape=(seasons.n_terms,) * 2
    )
    blurred = frozenset(map(int, parts.get("blurred", ())))
    return Calendar(
        seasons,
        start,
        end,
        by_term("products"),
        by_term("seen"),
        by_term("totals"),
        gram,
        blurred,
        has_waves=bool((parts["terms"] < 0).any()),
    )


def _numbers(seasons: SeasonalBasis) -> Ints:
    """(terms,) As they are stored: the powers and then the slots count from 0, and the waves back from -1."""
    return np.r_[:DEGREE, -1 : -N_WAVES - 1 : -1, DEGREE : DEGREE + seasons.n_slots]  # type: ignore[no-any-return]
