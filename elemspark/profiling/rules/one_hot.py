"""Flags of which no two are ever set together. They are one category, such as colour_red and colour_blue."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling.preview import Preview
from elemspark.util.arrays import Floats

_MOST_FLAGS = 1000
_SURPRISING = 8  # coincidences that independence would give, where there are none
_SEPARATOR = re.compile(r"[_.=:\[ ]")
_TRUTHS = {"true", "false"}


def decide(preview: Preview) -> list[Decision]:
    """A group shares the start of its names; or else it has three or more flags, and one in every row."""
    flags = _flags(preview)
    if not 1 < len(names := list(flags)) <= _MOST_FLAGS:
        return []
    hot = np.array(list(flags.values()), np.float32)
    both, decisions, taken = hot @ hot.T, [], set(preview.types)
    for group in _groups(names, both, len(preview)):
        members = [names[i] for i in group]
        category = _common_stem(members) or "|".join(members)
        while category in taken:
            category += "_"
        taken.add(category)
        decisions += [Decision(name, "one_hot", category, "no two are ever set together") for name in members]
    return decisions


def _flags(preview: Preview) -> dict[str, Floats]:
    flags = {}
    for name in filter(preview.is_free, set(preview.whole_numbered).intersection(preview.numeric)):
        if not ((values := preview.numbers[name]) < 0).any() and not (values > 1).any():
            flags[name] = values == 1
    for name in filter(preview.is_free, preview.categorical):
        labels = preview.labels[name]
        if labels.levels and _TRUTHS.issuperset(levels := [level.lower() for level in labels.levels]):
            flags[name] = np.array([*(level == "true" for level in levels), False])[labels.codes]
    return {name: flags[name] for name in preview.types if name in flags}


def _groups(names: list[str], both: Floats, n_rows: int) -> Iterator[list[int]]:
    """`both` counts the rows that have two flags set."""
    counts, by_stem = np.diagonal(both), defaultdict(list)
    for i, name in enumerate(names):
        for stem in _stems(name):
            by_stem[stem].append(i)

    free = np.ones(len(names), bool)
    for group in sorted(by_stem.values(), key=len, reverse=True):
        expected = (counts[group].sum() ** 2 - (counts[group] ** 2).sum()) / 2 / n_rows
        is_exclusive = both[np.ix_(group, group)].sum() == counts[group].sum()
        is_sure = expected >= _SURPRISING or counts[group].sum() == n_rows
        if len(group) > 1 and free[group].all() and is_exclusive and is_sure:
            free[group] = False
            yield group

    for first in (order := np.argsort(-counts, kind="stable")):
        group = [int(first)]
        for other in order[(free & (both[first] == 0) & (counts > 0))[order]].tolist() if free[first] else ():
            group += [] if both[other, group].any() else [other]
        if len(group) > 2 and counts[group].sum() == n_rows:
            free[group] = False
            yield sorted(group)


def _common_stem(names: list[str]) -> str:
    """The longest start that all the names have before a separator."""
    return max(set.intersection(*(set(_stems(name)) for name in names)), key=len, default="")


def _stems(name: str) -> list[str]:
    return [name[: separator.start()] for separator in _SEPARATOR.finditer(name, 1)]
