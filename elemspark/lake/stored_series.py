"""What a slice of a series keeps beside its tiles: the rows of the table `series`.

docs/storage.md describes the cells; changing them needs a new format version.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.lake.stored_arrays import Arrays, arrays_from_table, arrays_to_table
from elemspark.plan.step import Step
from elemspark.summaries.margins import Margins, side_by_side
from elemspark.summaries.segmented import Segments
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import DEGREE, N_WAVES, Calendar, SeasonalBasis
from elemspark.summaries.temporal.last_steps import LastSteps
from elemspark.util.arrays import Floats, Ints


def series_to_table(counted: Margins, segments: Segments, last: LastSteps | None) -> pa.Table:
    by_segment: dict[str | None, Arrays] = {None: _of_margins(counted)}
    if last:
        by_segment[None] |= {"last_times": last.times, "last_values": last.values}
        by_segment[None]["about"]["last_cells"] = last.cells
    for level, sums in segments.parts.items():
        parts, key = _of_sums(sums), None if segments.column is None else level
        shared = by_segment.get(key, {"about": {}})
        by_segment[key] = shared | parts | {"about": shared["about"] | parts["about"]}
    return arrays_to_table(by_segment)


def series_from_table(table: pa.Table, tiles: Segments) -> tuple[Margins, Segments]:
    """Read the columns' margins, and complete the sums that were read from the `tiles`."""
    by_segment, sums = arrays_from_table(table), {}
    for level, tile in tiles.parts.items():
        parts = by_segment[None if tiles.column is None else level]
        sums[level] = Sums(tile.statistics, _calendar(parts), parts.get("lost"), parts.get("spans"))
    return _margins(by_segment[None]), Segments(tiles.column, sums)


def last_steps_in(table: pa.Table) -> LastSteps | None:
    if "last_times" not in (arrays := arrays_from_table(table)[None]):
        return None
    cells = [(name, level) for name, level in arrays["about"]["last_cells"]]
    return LastSteps(cells, arrays["last_times"], arrays["last_values"])


def _of_margins(margins: Margins) -> Arrays:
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


def _margins(parts: Arrays) -> Margins:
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


def _of_sums(sums: Sums) -> Arrays:
    parts: Arrays = {"about": {}, "lost": sums.lost, "spans": sums.spans}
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


def _calendar(parts: Arrays) -> Calendar | None:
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
