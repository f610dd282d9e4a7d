"""The column that tells whose each row is, by what its values do: each has its own level of the others."""

from __future__ import annotations

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import upper_quartile
from elemspark.profiling.grouping import GroupEffect, group_effect
from elemspark.profiling.preview import Preview
from elemspark.profiling.rules.time_columns import time_columns
from elemspark.profiling.series import persistence
from elemspark.util.arrays import Ints
from elemspark.util.names import IDENTIFIER_NAME

_MOST_JUDGED = 64  # columns
_LEAST_HUB_LEVELS = 20  # of a numeric variable. With fewer it is a category, however much it explains
_SMOOTH = 0.5  # of the groups' share, that neighbouring values of a number have in common
_OUTSIZE, _OUTSIZE_SHARE = 10, 0.05  # times the usual size, and of the rows
_LEAST_SIZE = 3  # rows of the mean row's entity


def decide(preview: Preview) -> list[Decision]:
    """Where its means would take most rows or columns with them, it is only a cluster for the tests."""
    times = {name for name, one in time_columns(preview) if one.dated}
    names = [
        name
        for name in [*preview.labels, *preview.whole_numbered]
        if preview.is_free(name) and name not in times
    ]
    names = sorted(
        set(names) - preview.plan.one_hot.keys(), key=lambda name: (name not in preview.spare, name)
    )
    found, n_judged = [], 0
    for name in names:
        groups = preview.groups(name)
        if n_judged < _MOST_JUDGED and _could_name(preview, name, groups):
            n_judged, effect = n_judged + 1, group_effect(preview, _without_outsize(groups), name)
            if _holds_levels(preview, name, groups, effect):
                found.append((effect.mean + effect.n_fixed, name, groups, effect))
    if not found:
        return []
    _, name, groups, effect = max(found, key=lambda one: one[0])
    reason = f"rows with one value are alike: their means hold {effect.shares.mean():.0%} of the variance"
    is_marked = bool(len(effect.shares) and np.median(effect.shares) > thresholds.SLICE_ENTITY_SHARE)
    if len(effect.shares) >= max(effect.n_fixed, 2) and _keeps_rows(
        preview, groups, preview.is_slice and is_marked
    ):
        return [Decision(name, "role", "entity", reason)]
    if name in preview.categorical or (name in preview.numeric and not effect.n_fixed):
        return []
    return [
        Decision(name, "role", "cluster", f"{reason}, but too little varies within them to take those out")
    ]


def _is_variable(preview: Preview, name: str) -> bool:
    return name in preview.numeric or name in preview.categorical


def _could_name(preview: Preview, name: str, groups: Ints) -> bool:
    sizes = np.bincount(groups + 1)[1:]
    least = _LEAST_HUB_LEVELS if _is_variable(preview, name) else thresholds.LEAST_ENTITIES
    return bool(
        np.count_nonzero(sizes > 1) >= least and sizes.max() <= thresholds.LARGEST_ENTITY_SHARE * sizes.sum()
    )


def _without_outsize(groups: Ints) -> Ints:
    """One value that many rows share, such as 0 for a guest, must not speak for all the others."""
    sizes = np.bincount(groups + 1)
    is_outsize = (sizes > _OUTSIZE * np.median(sizes[1:])) & (sizes > _OUTSIZE_SHARE * len(groups))
    return np.where(is_outsize[groups + 1], -1, groups)


def _holds_levels(preview: Preview, name: str, groups: Ints, effect: GroupEffect) -> bool:
    """A measure such as an age also has groups, but its neighbouring values are alike too."""
    if effect.mean < thresholds.ENTITY_SHARE:
        return False
    if IDENTIFIER_NAME.fullmatch(name):
        return True
    if preview.holds_numbers(name) and effect.smoothness > _SMOOTH * effect.shares.mean():
        return False
    if name in preview.numeric and _is_gauge(preview, name, groups):
        return False
    if groups.max() >= preview.max_levels:
        return True
    return name not in preview.categorical and bool(np.median(effect.shares) > thresholds.SMALL_ENTITY_SHARE)


def _is_gauge(preview: Preview, name: str, groups: Ints) -> bool:
    """A gauge holds each value for a stretch of a series too, but the other columns go on where it moves."""
    names, cells = preview.probes
    moves = np.diff(groups, prepend=groups[0]) != 0
    if moves.mean() > 0.5 or len(cells := cells[[other != name for other in names]]) < 2:
        return False
    chance = thresholds.CHANCE_ERRORS / np.sqrt(moves.sum())
    return bool(
        upper_quartile(persistence(cells, moves)) > np.clip(chance, thresholds.FOLLOWS_ROW_ORDER, 0.8)
    )


def _keeps_rows(preview: Preview, groups: Ints, will_recur: bool) -> bool:
    """A row with no entity, or alone in its own, would be left out."""
    sizes = np.bincount(groups + 1)[1:]
    n_free = sizes.sum() - np.count_nonzero(sizes)
    if will_recur and n_free >= thresholds.FREE_ROWS_SHARE * len(groups):
        return bool(sizes.sum() >= thresholds.KEPT_ROWS_SHARE * len(groups))
    if preview.is_whole or sizes[sizes > 1].sum() >= thresholds.KEPT_ROWS_SHARE * len(groups):
        return bool(sizes[sizes > 1].sum() >= thresholds.KEPT_ROWS_SHARE * len(groups))
    partners = sizes @ (sizes - 1) / len(groups) * preview.table_rows / len(groups)
    return bool(sizes.sum() >= thresholds.KEPT_ROWS_SHARE * len(groups) and 1 + partners >= _LEAST_SIZE)
