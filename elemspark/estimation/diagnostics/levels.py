"""Causes that show in categories and flags."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from elemspark.model.sampled import SampledRows
from elemspark.model.variables import Variable
from elemspark.plan.terms import MISSING_LEVEL
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats
from elemspark.util.notices import Notice, notice_on

_MOST_NAMED = 5  # groups of each kind
_MOST_FLAGS, _MOST_PRODUCTS = 1000, 2**30
_SURPRISING = 8  # coincidences that independence would give, where there are none
_AFTER_STEM = re.compile(r"[_.=:\[ ]")  # as in colour_red
_SAME_ROWS, _LEAST_ROWS = 0.99, 20


def one_hot(rows: SampledRows) -> list[Notice]:
    """Flags of which no two are ever set together."""
    shapes = rows.shapes
    flags = np.flatnonzero(shapes.discrete & (shapes.widths == 1))[:_MOST_FLAGS].tolist()
    if len(flags) < 2:
        return []
    picked = slice(0, None, -(-len(rows) * len(flags) ** 2 // _MOST_PRODUCTS))
    hot = np.array([rows.levels(flag)[picked] == 1 for flag in flags], np.float32)
    both, notices = hot @ hot.T, []
    for group in _exclusive(both, hot.shape[1]):
        names = [rows.features.variables[flags[i]].name for i in group]
        is_whole = np.diagonal(both)[group].sum() == hot.shape[1]
        if (len(names) > 2 and is_whole) or len({_AFTER_STEM.split(name)[0] for name in names}) == 1:
            notices.append(Notice("one_hot", names))
    return notices[:_MOST_NAMED]


def _exclusive(both: Floats, n_rows: int) -> Iterator[list[int]]:
    """Groups, each grown from its commonest flag. `both` counts the rows that have two flags set."""
    counts = np.diagonal(both)
    free = counts > 0
    for first in (order := np.argsort(-counts, kind="stable")):
        group = [int(first)]
        for other in order[(free & (both[first] == 0))[order]].tolist() if free[first] else ():
            if not both[other, group].any() and counts[other] * counts[group].sum() >= _SURPRISING * n_rows:
                group.append(other)
        if len(group) > 1:
            free[group] = False
            yield sorted(group)


def spellings(variables: Sequence[Variable]) -> list[Notice]:
    examples = []
    for variable in variables:
        first: dict[str, str] = {}
        twins = ((first.setdefault(_folded(level), level), level) for level in variable.levels)
        if pair := next((pair for pair in twins if pair[0] != pair[1]), None):
            examples.append((variable.name, *pair))
    return notice_on("level_spellings", (name for name, _, _ in examples), examples=examples)


def _folded(level: str) -> str:
    return "".join(unicodedata.normalize("NFKC", level).casefold().split())


def shared_level(summary: Summary, variables: Sequence[Variable]) -> list[Notice]:
    """A level that several columns have in just the same rows, while their other levels go their own ways."""
    holders, cells = defaultdict(list), set(summary.cells) if summary.plan.is_series else None
    for variable in variables:
        for level, count in zip(variable.levels, variable.counts, strict=True):
            if (
                len(variable.levels) > 2
                and count >= _LEAST_ROWS
                and (cells is None or (variable.name, level) in cells)
            ):
                holders[level].append(variable)
    matching, alike = defaultdict(list), Counter[tuple[str, str]]()
    for level, having_level in holders.items():
        if len(having_level) > 1:
            both = _together(summary, [(variable.name, level) for variable in having_level])
            alone = np.diagonal(both)
            same = np.triu((both >= _SAME_ROWS * np.maximum.outer(alone, alone)) & (both > 0), 1)
            for i, j in zip(*np.nonzero(same), strict=True):
                matching[level].append((having_level[i].name, having_level[j].name))
                alike[having_level[i].name, having_level[j].name] += 1
    notices = []
    for level, pairs in matching.items():
        names = dict.fromkeys(name for pair in pairs if alike[pair] == 1 for name in pair)
        notices += notice_on(
            "missing_together" if level == MISSING_LEVEL else "shared_level", names, level=level
        )
    return notices[:_MOST_NAMED]


def _together(summary: Summary, levels: Sequence[tuple[str, str]]) -> Floats:
    """(levels, levels) The rows that have both. A series has their covariance, which tells the same."""
    if summary.plan.is_series:
        return summary.covariance_of(levels)
    sets = np.array([summary.statistics.margins.position[level] for level in levels])
    return np.asarray(summary.statistics.pair_counts[sets][:, sets].toarray())
