"""One level in several spellings, such as north, North and "north " with a space."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy import special

from elemspark.plan.decision import Decision
from elemspark.profiling.columnwise import group_sums
from elemspark.profiling.preview import Preview
from elemspark.util.errors import listing
from elemspark.util.names import folded
from elemspark.util.redaction import LEAST_ROWS

_SHORT = 3  # letters, up to which case may tell levels apart, as in the genotypes AA, Aa and aa
_LEVEL = 1e-4  # of the test that such levels differ


def decide(preview: Preview) -> list[Decision]:
    decisions = []
    for name in preview.categorical:
        counts = preview.findings.levels.get(name) or level_counts(preview, name)
        twins = [levels for levels in twin_levels(counts) if counts[levels[0]] >= LEAST_ROWS]
        short = [levels for levels in twins if len(folded(levels[0])) <= _SHORT]
        if any(_differ(preview, name, levels) for levels in short):
            twins = [levels for levels in twins if levels not in short]
        decisions += [
            Decision(name, "spelling", usual, f"also written {listing(rest, 3)}") for usual, *rest in twins
        ]
    return decisions


def level_counts(preview: Preview, name: str) -> dict[str, int]:
    labels = preview.labels[name]
    return dict(zip(labels.levels, np.bincount(labels.codes).tolist(), strict=False))


def twin_levels(counts: Mapping[str, int]) -> list[list[str]]:
    """The spellings of each level that has several, with the commonest first."""
    by_form = defaultdict(list)
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        by_form[folded(level)].append(level)
    return [levels for levels in by_form.values() if len(levels) > 1]


def _differ(preview: Preview, name: str, spellings: list[str]) -> bool:
    """Whether any other variable has another mean for one spelling than for the rest."""
    labels, (names, probes) = preview.labels[name], preview.probes
    position = [spellings.index(level) if level in spellings else -1 for level in labels.levels]
    groups = np.array([*position, -1])[labels.codes]
    cells = probes[[other != name for other in names]][:, groups >= 0]
    if not cells.size:
        return False
    groups, cells = groups[groups >= 0], cells - cells.mean(axis=1, keepdims=True)
    between = (group_sums(cells, groups) ** 2 / np.maximum(np.bincount(groups), 1)).sum(axis=1)
    statistic = (between / np.maximum(cells.var(axis=1), 1e-9)).max()
    return bool(special.chdtrc(len(spellings) - 1, statistic) * len(cells) < _LEVEL)
