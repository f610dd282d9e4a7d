"""The time of a series, where the columns really follow it; and the entity that it runs within."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elemspark.plan.decision import ROW_ORDER, Decision
from elemspark.plan.step import Step
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import residuals, standardised, upper_quartile
from elemspark.profiling.preview import Preview, Times
from elemspark.profiling.rules.lags import lags_with_links
from elemspark.profiling.rules.time_columns import TIME_NAME, possible_times, time_columns
from elemspark.profiling.series import Series, entities_of, indicators, persistence, sort_keys
from elemspark.summaries.temporal.survey import FEW_REPEATS
from elemspark.util.arrays import Bools, Floats
from elemspark.util.names import names_within

_MOST_KEYS = 16
_LARGEST_SERIES = 0.75  # of the rows
_BETTER = 0.05  # by which a key must bring rows closer to the rows before them
_FAR = 8  # rows, over which a series must move further than over one
_ROWS_A_FAR = 50  # in a small table that reach is shorter, or it would often span two groups of rows
_USUAL_INTERVAL = 0.85  # the quantile of uneven intervals that makes a step in which most steps have a row


@dataclass(frozen=True)
class _Reading:
    """One way to read the rows as series. `closeness` counts the entities' means, unlike `following`."""

    time: str
    entity: str | None
    every: Step | None
    following: float
    closeness: float


def decide(preview: Preview, may_choose_entity: bool) -> list[Decision]:
    readings = [
        reading
        for name, times in possible_times(preview)
        for reading in _readings(preview, name, times, may_choose_entity)
    ]
    best = None
    for reading in sorted(
        readings, key=lambda reading: (reading.every is not None, reading.entity is not None)
    ):
        if best is None or reading.closeness > best.closeness + _BETTER:
            best = reading
    if best is None:
        return []
    if best.following:
        reason = f"the columns follow it, with a correlation of {best.following:.2f} from step to step"
    else:
        reason = "some columns follow others' earlier steps"
    decisions = [Decision(best.time, "role", "time", reason), *_as_entity(best.entity)]
    if best.every:
        decisions.append(
            Decision(None, "every", str(best.every), "the times are uneven, or some are repeated")
        )
    return decisions


def decide_row_order(preview: Preview, may_choose_entity: bool) -> list[Decision]:
    """For a table with no time. It may take turns among a few series, which a column then names."""
    rows, given = Times(preview.places.astype(float), False), entities_of(preview)
    for key in [None, *(_keys(preview, ROW_ORDER) if given is None and may_choose_entity else [])]:
        series = Series.from_keys(preview, rows, preview.groups(key) if key else given)
        if series.beat[1] < thresholds.REGULAR_SHARE or (key and series.beat[0] < 2):
            continue
        if following := _follow_row_order(preview, series):
            reason = f"each row follows the one before, with a correlation of {following:.2f}"
            return [Decision(ROW_ORDER, "role", "time", reason), *_as_entity(key)]
    return []


def _follow_row_order(preview: Preview, series: Series) -> float:
    """A table that is only sorted is no series."""
    names, cells = preview.probes
    n_probes = len(cells := cells[[name in preview.numbers for name in names]])
    if not _follow(series, cells, thresholds.FOLLOWS_ROW_ORDER):
        return 0
    numbers, categories = sort_keys(preview)
    if numbers or categories:
        cells = residuals(
            cells, np.vstack([standardised(preview.matrix(numbers[:1])), indicators(preview, categories)])
        )
        cells = cells[cells.var(axis=1) > 1e-9]
    cells = cells[_move_gradually(series.centred(cells))]
    if len(cells) < 2 or _turn_like_noise(series.centred(cells)):
        return 0
    return _follow(series, cells, thresholds.FOLLOWS_ROW_ORDER, n_probes - len(numbers[:1]))


def _as_entity(key: str | None) -> list[Decision]:
    return [Decision(key, "role", "entity", "each has a series of its own")] if key else []


def decide_entity(preview: Preview) -> list[Decision]:
    """Under --time: the column that tells apart the rows that share a time."""
    time, plan = preview.plan.time, preview.plan
    if plan.every or plan.segment or time == ROW_ORDER or not (times := preview.times(time or "")):
        return []
    if not (repeated := Series.from_keys(preview, times).repeated_share):
        return []
    keyed = {key: Series.from_keys(preview, times, preview.groups(key)) for key in _keys(preview, time or "")}
    keyed = {
        key: series
        for key, series in keyed.items()
        if series.repeated_share <= FEW_REPEATS * repeated and _is_regular(series, preview)
    }
    best = max(keyed, key=lambda key: keyed[key].beat[1], default=None)
    return _as_entity(best)


def _readings(preview: Preview, time: str, times: Times, may_choose_entity: bool) -> Iterator[_Reading]:
    names, probes = preview.probes
    given = entities_of(preview)
    if (
        given is None
        and preview.plan.segment in preview.labels
        and Series.from_keys(preview, times).repeated_share
    ):
        given = preview.groups(preview.plan.segment or "")
    for key in [None, *(_keys(preview, time) if given is None and may_choose_entity else [])]:
        series = Series.from_keys(preview, times, preview.groups(key) if key else given)
        cells = probes[[name not in (*names_within(time, preview.types), key) for name in names]]
        if len(series.lengths) < max(thresholds.LEAST_ROWS, len(preview) / 2) or len(cells) < 2:
            continue
        every, follows = None, series.follows()
        if _is_regular(series, preview):
            if series.repeated_share > FEW_REPEATS:
                continue
            if series.repeated_share:
                every = Step.near(series.beat[0], times.dated, 0.1)
        elif (
            key
            or given is not None
            or not times.dated
            or (time in preview.numeric and not TIME_NAME.fullmatch(time))
        ):
            continue
        else:
            usual = float(np.quantile(series.intervals[1:], _USUAL_INTERVAL))
            every, follows = Step.near(usual, True, 0.5), series.follows(usual)
            if series.scattered or 2 * _move_gradually(series.centred(cells)).sum() < len(cells):
                continue
        following = _follow(series, cells, thresholds.FOLLOWS_TIME, follows=follows)
        if following or (not every and not series.scattered and lags_with_links(series, cells)):
            closeness = float(persistence(cells[:, series.order], follows).mean())
            yield _Reading(time, key, every, following, closeness)


def _keys(preview: Preview, time: str) -> list[str]:
    """The columns that could name the series: text or whole numbers, with several rows to a value."""
    times, keys = {name for name, _ in time_columns(preview)} | {*names_within(time, preview.types)}, []
    for name in filter(preview.is_free, [*preview.labels, *preview.whole_numbered]):
        if name not in times and name not in preview.plan.one_hot:
            sizes = np.bincount(preview.groups(name) + 1)[1:]
            if (
                1 < len(sizes) <= len(preview) / 3
                and sizes.max() <= _LARGEST_SERIES * len(preview)
                and sizes.sum() >= thresholds.KEPT_ROWS_SHARE * len(preview)
            ):
                keys.append((sizes.std() / sizes.mean(), name))
    return [name for _, name in sorted(keys)[:_MOST_KEYS]]


def _is_regular(series: Series, preview: Preview) -> bool:
    """Among scattered rows, the shortest interval is as common as their share of the table makes it."""
    if not series.scattered or not len(lengths := series.lengths):
        return series.beat[1] >= thresholds.REGULAR_SHARE
    n_shortest = np.count_nonzero(lengths < 1.5 * lengths[0])
    expected = len(lengths) * len(preview) / preview.table_rows
    return bool(
        n_shortest >= expected / 2 - thresholds.CHANCE_ERRORS * np.sqrt(expected)
        and np.abs(np.round(lengths / lengths[0]) * lengths[0] - lengths)[: 2 * n_shortest + 20].max()
        < lengths[0] / 4
    )


def _follow(
    series: Series, cells: Floats, least: float, n_probes: int = 0, follows: Bools | None = None
) -> float:
    """How closely the columns follow their last step; or 0 if too few of `n_probes` columns pass `least`."""
    follows = series.follows() if follows is None else follows
    if follows.sum() < thresholds.LEAST_ROWS or len(cells) < 2:
        return 0
    values = np.sort(persistence(series.centred(cells), follows))
    chance = thresholds.CHANCE_ERRORS / np.sqrt(follows.sum())
    usual = min(upper_quartile(np.append(np.zeros(max(n_probes - len(values), 0)), values)), values[-2])
    if usual > max(least, chance):
        return float(usual)
    return float(values[-2]) if values[-2] > max(thresholds.WANDERS, chance) else 0


def _turn_like_noise(cells: Floats) -> bool:
    """Independent values turn from rising to falling, or back, at two rows in three."""
    turns = np.diff(cells)[:, 1:] * np.diff(cells)[:, :-1]
    share = (turns < 0).sum() / max(int((turns != 0).sum()), 1)
    return bool(
        share > 2 / 3 - thresholds.CHANCE_ERRORS * np.sqrt(8 / 45 / cells.shape[1] / min(len(cells), 4))
    )


def _move_gradually(cells: Floats) -> Bools:
    """(columns,) Whether each moves further in many rows than in one. Noise about a few levels does not."""
    far = int(np.clip(cells.shape[1] // _ROWS_A_FAR, 3, _FAR))
    near, further = (np.quantile(np.abs(cells[:, k:] - cells[:, :-k]), 0.7, axis=1) for k in (1, far))
    return np.asarray(near**2 < 0.7 * further**2)
