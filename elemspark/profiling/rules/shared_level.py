"""A level such as "no internet", which several columns have in the same rows because they do not apply."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling.preview import Preview
from elemspark.profiling.thresholds import LEAST_ROWS, SAME_ROWS_SHARE
from elemspark.util.arrays import Ints

_MOST_HOLDERS = 1000  # columns that have one level
_LEAST_SHARE = 0.02  # of the rows. A rarer level gives its columns little weight
# In two columns alone, a shared level may as well be real, unless it is worded as an absence.
_ABSENT = re.compile(
    r"(?i)^\W*$|^-\d|^9+$|(^|[\W_])(no|not|non|none|never|without|n\W?a|missing|unknown|skip(ped)?|inapplicable|absent|null)($|[\W_])"
)
_NEAR_COPY = 0.5  # the share of one column's other levels that the other's tell, beyond a guess


def decide(preview: Preview) -> list[Decision]:
    """It is missing there, unless the columns are near copies: those agree in their other levels too."""
    holders = defaultdict(list)
    for name in preview.categorical:
        labels = preview.labels[name]
        if len(labels.levels) > 2 and name != preview.plan.segment:
            for code in np.flatnonzero(
                np.bincount(labels.codes)[: len(labels.levels)]
                >= max(LEAST_ROWS, _LEAST_SHARE * len(preview))
            ):
                holders[labels.levels[int(code)]].append((name, code))

    matching = []
    for level, having in holders.items():
        if 1 < len(having) <= _MOST_HOLDERS:
            flags = np.array([preview.labels[name].codes == code for name, code in having], np.float32)
            both = flags @ flags.T
            same = np.triu(both >= SAME_ROWS_SHARE * np.maximum.outer(both.diagonal(), both.diagonal()), 1)
            matching += [(level, having[i][0], having[j][0], flags[i] == 0) for i, j in np.argwhere(same)]

    n_shared, decisions = Counter((first, second) for _, first, second, _ in matching), []
    for level, first, second, rest in matching:
        codes = (preview.labels[name].codes[rest] for name in (first, second))
        if n_shared[first, second] == 1 and not _tell_each_other(*codes):
            reason = "several columns have it in the same rows, where they do not apply"
            decisions += [Decision(name, "missing_code", level, reason) for name in (first, second)]
    n_holders = Counter(made.value for made in dict.fromkeys(decisions))
    return [
        made for made in dict.fromkeys(decisions) if n_holders[made.value] > 2 or _ABSENT.search(made.value)
    ]


def _tell_each_other(first: Ints, second: Ints) -> bool:
    """By Goodman and Kruskal's λ, in either direction."""
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    guessed = (table.sum(axis=0).max(), table.sum(axis=1).max())
    told = (table.max(axis=1).sum(), table.max(axis=0).sum())
    return any(
        best - guess > _NEAR_COPY * (len(first) - guess) for best, guess in zip(told, guessed, strict=True)
    )
