"""Categories that are coded as small whole numbers, such as a region from 1 to 5.

As a number, such a column is given a straight line to each other one. That suits a rating or a count, whose
relations are monotone. It is a category where its strongest relations are not.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling.columnwise import group_sums, spaced, standardised
from elemspark.profiling.preview import Preview
from elemspark.profiling.series import Series, persistence
from elemspark.profiling.thresholds import MONOTONE_PART, MOST_PROBES, NOMINAL_SHARE, STRAIGHT_PART
from elemspark.util.arrays import Floats, Ints

_ROWS_A_LEVEL = 10
_LARGEST_CODE = 1000
_PERSISTENT = 0.5  # a gauge that moves this slowly follows any other for a while, in no order
_MOST_JUDGED = 256  # columns
_MOST_CROSSED = 12  # levels of a column whose own coding may be in any order too
_TELLING_SHARE = 0.05  # of the coded columns, which show that the table codes its categories
_DETERMINED = 0.99


@dataclass(frozen=True)
class _Relation:
    """The shares of a `partner`'s variance that a column explains: as levels, in order, and as a line."""

    partner: str
    explained: float
    monotone: float
    straight: float
    chance: float

    @property
    def is_unordered(self) -> bool:
        is_clear = self.explained - self.monotone > NOMINAL_SHARE + self.chance
        return is_clear and self.monotone < MONOTONE_PART * self.explained

    @property
    def is_bent(self) -> bool:
        return self.straight + self.chance < STRAIGHT_PART * self.explained


def decide(preview: Preview) -> list[Decision]:
    coded = {}
    for name in spaced(_candidates(preview), _MOST_JUDGED):
        groups = preview.groups(name)
        groups = _without_rare(groups)
        if 2 < (n_levels := groups.max() + 1) <= min(preview.max_levels, len(preview) / _ROWS_A_LEVEL):
            coded[name] = groups, n_levels
    if not coded:
        return []
    names, probes = preview.probes
    crossed = {
        name: coded[name][0] for name in spaced(list(coded), MOST_PROBES) if coded[name][1] <= _MOST_CROSSED
    }

    relations = {}
    for name, (groups, n_levels) in coded.items():
        others, seen = (
            [i for i, other in enumerate(names) if other != name and other not in crossed],
            groups >= 0,
        )
        sizes = np.bincount(groups[seen])
        means = group_sums(probes[others][:, seen], groups[seen]) / sizes
        profiles = {names[i]: (line, float(n_levels)) for i, line in zip(others, means, strict=True)}
        profiles |= {
            other: _best_profile(groups, theirs) for other, theirs in crossed.items() if other != name
        }
        values = np.bincount(groups[seen], preview.numbers[name][seen]) / sizes
        relations[name] = _strongest_relations(profiles, sizes, values)

    reasons = {
        name: f"its values bear on {relation.partner!r} in no rising or falling order"
        for name, found in relations.items()
        for relation in found[::-1]
        if relation.is_unordered and not _is_gauge(preview, name)
    }
    if len(reasons) >= _TELLING_SHARE * len(coded):
        reason = "its relations are not straight, in a table that codes other categories as numbers"
        reasons = {
            name: reason
            for name, found in relations.items()
            if any(one.is_bent for one in found) and not _is_gauge(preview, name)
        } | reasons
    return [Decision(name, "kind", "categorical", reasons[name]) for name in coded if name in reasons]


def _without_rare(groups: Ints) -> Ints:
    """The few rows of a rare value could show anything. Where those are many, the column is a count."""
    is_common = np.append(np.bincount(groups + 1)[1:] >= _ROWS_A_LEVEL, False)
    if 4 * np.count_nonzero(~is_common[:-1]) > len(is_common):
        return np.full(len(groups), -1)
    return np.where(is_common, np.cumsum(is_common) - 1, -1)[groups]


def _is_gauge(preview: Preview, name: str) -> bool:
    if (series := Series.from_plan(preview)) is None:
        return False
    cells = series.centred(standardised(preview.matrix([name])))
    return bool(persistence(cells, series.follows())[0] > _PERSISTENT)


def _candidates(preview: Preview) -> list[str]:
    plan, numeric = preview.plan, set(preview.numeric) - preview.plan.parts_of_whole
    return [
        name
        for name in preview.whole_numbered
        if name in numeric
        and not (np.abs(preview.numbers[name]) >= _LARGEST_CODE).any()
        and (preview.is_free(name) or (name in plan.covariates and name in preview.types))
    ]


def _best_profile(groups: Ints, others: Ints) -> tuple[Floats, float]:
    """The mean, at each level, of the scoring of another coded column that correlates most with the levels.

    Also the χ² that chance would give it.
    """
    both = (groups >= 0) & (others >= 0)
    shape = groups.max() + 1, others.max() + 1
    table = np.bincount(groups[both] * shape[1] + others[both], minlength=shape[0] * shape[1]).reshape(shape)
    table = table / max(table.sum(), 1)
    rows, columns = np.maximum(table.sum(axis=1), 1e-12), np.maximum(table.sum(axis=0), 1e-12)
    left, values, _ = np.linalg.svd((table - np.outer(rows, columns)) / np.sqrt(np.outer(rows, columns)))
    return left[:, 0] * values[0] / np.sqrt(rows), (shape[0] ** 0.5 + shape[1] ** 0.5) ** 2


def _strongest_relations(
    profiles: dict[str, tuple[Floats, float]], sizes: Ints, values: Floats
) -> list[_Relation]:
    """`profiles` has each other variable's standardised mean at the `values`, and the χ² of chance."""
    shares, relations = sizes / sizes.sum(), []
    values = values - shares @ values
    explained = {name: shares @ (means - shares @ means) ** 2 for name, (means, _) in profiles.items()}
    explained = {name: share for name, share in explained.items() if share < _DETERMINED}
    for name in sorted(explained, key=explained.__getitem__, reverse=True):
        if 2 * explained[name] < max(explained.values()):
            break
        means, chance = profiles[name]
        monotone = max(_monotone_variance(sign * means, shares) for sign in (1, -1))
        straight = (shares @ (values * means)) ** 2 / (shares @ values**2)
        relations.append(
            _Relation(name, explained[name], monotone, straight, (2 * chance + 20) / sizes.sum())
        )
    return relations


def _monotone_variance(means: Floats, shares: Floats) -> float:
    """That of the best rising fit, by pooling adjacent violators."""
    pools: list[tuple[float, float]] = []
    for mean, share in zip(means - shares @ means, shares, strict=True):
        while pools and pools[-1][0] > mean:
            last, weight = pools.pop()
            mean, share = (last * weight + mean * share) / (weight + share), weight + share
        pools.append((mean, share))
    return float(sum(share * mean**2 for mean, share in pools))
