"""Rank the suspects, or their groups, so that what broke first stands above what only followed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.estimation.direction.knowledge import Rule, incidence
from elemspark.estimation.direction.skeleton import cycles_of
from elemspark.model.directness import is_direct
from elemspark.model.model import Model
from elemspark.monitoring.runs import RUNS
from elemspark.monitoring.suspects import Suspects
from elemspark.util.arrays import Bools, Floats, Ints, Sparse
from elemspark.util.errors import InputError
from elemspark.util.names import matches

# A cause explains an effect that is up to so many times as severe. The effect gets this share of its own.
_MOST_GAIN, _MOST_GAIN_LATER, _FOLLOWING = 2, 10, 0.9
_CLEAR_SEVERITY, _CLEAR_BINS = 2, 3  # of a break, and between two breaks, from which their order is known
_MOST_ORDERED = 200  # suspects, the gravest, among which causes are looked for


@dataclass(frozen=True)
class Grouping:
    """The `names` of the groups, each variable's group, and (groups, groups) what is known of their causes.

    `known[i, j]` is above 0 where i acts on j, and below 0 where that is forbidden.
    """

    names: Sequence[str]
    owners: Ints
    known: Sparse

    @classmethod
    def from_pattern(cls, variables: Sequence[str], pattern: str | None, rules: Sequence[Rule]) -> Grouping:
        """A name's group is what the pattern's first brackets match, or else all that it matches."""
        of_variables = list(variables) if pattern is None else _group_names(variables, pattern)
        names = list(dict.fromkeys(of_variables))
        position = {name: i for i, name in enumerate(names)}
        owners = np.array([position[name] for name in of_variables], np.int64)
        position = dict(zip(variables, owners.tolist(), strict=True)) | position
        return cls(names, owners, _known(rules, position, len(names)))


@dataclass(frozen=True)
class Cause:
    """A variable or a group. `variable` is the position of its gravest member, and `onset` a bin."""

    name: str
    severity: float
    kind: str | None
    variable: int
    onset: int
    follows: str | None


def ranked_causes(
    suspects: Suspects, grouping: Grouping, model: Model, variables: Sequence[str]
) -> list[Cause]:
    """The likeliest cause first. A group is as severe as its gravest member."""
    if not suspects.departs:
        return []
    order = np.argsort(-suspects.severity, kind="stable")
    gravest = order[np.sort(np.unique(grouping.owners[order], return_index=True)[1])]
    top = gravest[[suspects.kinds[i] is not None for i in gravest]][:_MOST_ORDERED]
    severity, leaders = _held_below_causes(
        suspects.severity[top], _explains(suspects, grouping, model, variables, top)
    )
    names = [grouping.names[owner] for owner in grouping.owners]
    held = {
        i: (level, names[top[leader]] if leader >= 0 else None)
        for i, level, leader in zip(top, severity, leaders, strict=True)
    }
    causes = [
        Cause(names[i], float(level), suspects.kinds[i], int(i), int(suspects.onsets[i]), follows)
        for i in gravest
        for level, follows in [held.get(i, (suspects.severity[i], None))]
    ]
    return sorted(causes, key=lambda cause: -cause.severity)


def _explains(
    suspects: Suspects, grouping: Grouping, model: Model, variables: Sequence[str], top: Ints
) -> Bools:
    """(top, top) Whether i acts on j, or clearly broke before it. A cycle explains nothing."""
    if len(top) < 2:
        return np.zeros((len(top), len(top)), bool)
    groups, severity = grouping.owners[top], suspects.severity[top]
    gain, delay = severity / severity[:, None], suspects.onsets[top] - suspects.onsets[top, None]
    known = grouping.known[groups][:, groups].toarray()
    arrows, leads, edges = (
        _links(links, variables, grouping)[groups][:, groups].toarray() > 0
        for links in (model.tables["arrows"], model.telling_leads, model.tables["edges"])
    )
    acts = (known > 0) | ((arrows | (leads & ~leads.T)) & (known.T <= 0))
    is_clear = (severity[:, None] >= _CLEAR_SEVERITY) & (gain <= _MOST_GAIN_LATER)
    is_silent = np.array([suspects.kinds[i] in RUNS for i in top], bool)
    is_relation = np.array([suspects.kinds[i] == "relation" for i in top], bool)
    explains = acts & (gain <= _MOST_GAIN) & (delay > -_CLEAR_BINS) | (is_clear & (delay >= _CLEAR_BINS))
    explains = explains & (known >= 0) | (edges | edges.T) & is_silent[:, None] & is_relation
    np.fill_diagonal(explains, False)
    cycles = cycles_of(sparse.csr_array(explains))
    return np.asarray(explains & ((cycles != cycles[:, None]) | (cycles < 0)))


def _held_below_causes(severity: Floats, explains: Bools) -> tuple[Floats, Ints]:
    """Each severity, lowered to just under that of what explains it; and the gravest of those, or -1."""
    held, is_explained = severity, explains.any(axis=0)
    for _ in range(len(severity)):
        ceiling = np.where(is_explained, _FOLLOWING * (explains * held[:, None]).max(axis=0), np.inf)
        if np.array_equal(lower := np.minimum(severity, ceiling), held):
            break
        held = lower
    return held, np.where(is_explained, (explains * held[:, None]).argmax(axis=0) if len(held) else 0, -1)


def _links(links: pa.Table, variables: Sequence[str], grouping: Grouping) -> Sparse:
    """(groups, groups) Of the direct links."""
    links = links.filter(is_direct(links)) if "direct" in links.column_names else links
    ends = np.array(
        [
            pc.index_in(links[end], pa.array(variables, pa.string())).fill_null(-1).to_numpy()
            for end in ("source", "target")
        ]
    )
    ends = grouping.owners[ends[:, (ends >= 0).all(axis=0)]]
    return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(grouping.names),) * 2)


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--group is a regular expression, but {pattern!r} is none: {error}. {_EXAMPLE}"
        ) from error


_EXAMPLE = "For the part of a name before its first _, write '^[^_]+'."


def _group_names(variables: Sequence[str], pattern: str) -> list[str]:
    expression = compiled(pattern)
    parts = [found and found[min(expression.groups, 1)] for found in map(expression.search, variables)]
    if not any(parts):
        raise InputError(
            f"--group {pattern!r} finds nothing in any name, such as {variables[0]!r}. {_EXAMPLE}"
        )
    return [part or name for part, name in zip(parts, variables, strict=True)]


def _known(rules: Sequence[Rule], position: dict[str, int], n_groups: int) -> Sparse:
    """A call graph may have cycles, and services that were never measured. Causes act through those."""
    patterns = dict.fromkeys(pattern for rule in rules for pattern in rule[:2])
    picked = {
        one: {
            position[name]
            for name in ([one] if one in position else matches([one], list(position), "", False))
        }
        for one in patterns
    }
    if rules and not any(picked.values()):
        raise InputError(
            f"--known names no variable or group of the run, such as {next(iter(position))!r}. Use those "
            "names, or give the --group whose groups it names."
        )
    unmeasured = [one for one, groups in picked.items() if not groups]
    picked |= {one: {n_groups + i} for i, one in enumerate(unmeasured)}
    stated, forbidden = (
        _pairs(
            [(picked[cause], picked[effect]) for cause, effect, is_so in rules if is_so == wanted],
            n_groups + len(unmeasured),
        )
        for wanted in (False, True)
    )
    reached = stated[:n_groups]
    for _ in unmeasured:
        further = (reached + reached[:, n_groups:] @ stated[n_groups:]).sign()
        if further.nnz == reached.nnz:
            break
        reached = further
    return sparse.csr_array(reached[:, :n_groups] - 2 * forbidden[:n_groups, :n_groups])


def _pairs(rules: Sequence[tuple[set[int], set[int]]], size: int) -> Sparse:
    """(size, size) 1 for each cause and effect of any rule."""
    causes, effects = (incidence([rule[side] for rule in rules], size) for side in (0, 1))
    return sparse.csr_array(causes @ effects.T).sign()
