"""What the user knows of causes and effects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.estimation.direction.skeleton import cycles_of
from elemspark.util.arrays import Bools, Ints, Sparse, starts
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches
from elemspark.util.notices import Notice, notice_on

Rule = tuple[str, str, bool]  # a cause and an effect, with wildcards, and whether that arrow is forbidden


@dataclass(frozen=True)
class Knowledge:
    """Rules about columns, which are numbered as their `names`.

    causes, effects   (columns, rules)  1 where the rule names the column
    is_exact          (rules,)          whether it names one pair. Such a rule overrules one with wildcards
    stated                              the pairs of those exact rules that do not forbid
    """

    names: Sequence[str]
    causes: Sparse
    effects: Sparse
    is_forbidden: Bools
    is_exact: Bools
    stated: Sequence[tuple[str, str]]

    @classmethod
    def from_rules(cls, rules: Sequence[Rule], names: Sequence[str]) -> Knowledge:
        """Refuses rules that name no column, that contradict each other, or that go round in a cycle."""
        position = {name: i for i, name in enumerate(names)}
        patterns = dict.fromkeys(pattern for rule in rules for pattern in rule[:2])
        picked = {one: {one} if one in position else matches([one], names, "--known") for one in patterns}
        sides: tuple[list[set[str]], list[set[str]]] = [], []
        for cause, effect, _ in rules:  # in `*,sales` the wildcard means the other columns
            sides[0].append(picked[cause] - {effect} if cause not in position else picked[cause])
            sides[1].append(picked[effect] - {cause} if effect not in position else picked[effect])
        causes, effects = (
            incidence([[position[name] for name in one] for one in side], len(names)) for side in sides
        )
        is_exact = np.array([cause in position and effect in position for cause, effect, _ in rules], bool)
        is_forbidden = np.array([rule[2] for rule in rules], bool)
        stated = [rules[i][:2] for i in np.flatnonzero(is_exact & ~is_forbidden).tolist()]
        if both := {rule[:2] for rule in rules if rule[2]} & {rule[:2] for rule in rules if not rule[2]}:
            cause, effect = min(both)
            raise InputError(
                f"--known both states and forbids that {cause!r} acts on {effect!r}. Remove one line."
            )
        knowledge = cls(names, causes, effects, is_forbidden, is_exact, stated)
        knowledge._require_no_cycle()
        return knowledge

    def verdicts(self, causes: pa.Array, effects: pa.Array) -> Ints:
        """For arrows by name: 1 where one is stated, -1 where it is forbidden, and otherwise 0."""
        verdicts, ranks = np.zeros(len(causes), np.int64), 1 + self.is_forbidden + 2 * self.is_exact
        causes, effects = (pc.index_in(end, pa.array(self.names)).to_numpy() for end in (causes, effects))
        arrows, rules = self.causes[causes].multiply(self.effects[effects]).nonzero()
        np.maximum.at(verdicts, arrows, ranks[rules])
        return np.asarray(np.array([0, 1, -1, 1, -1])[verdicts])

    def _require_no_cycle(self) -> None:
        """Each rule is a node between its causes and its effects, so no wildcard is spelled out in pairs."""
        stated = np.flatnonzero(~self.is_forbidden)
        if not len(stated):
            return
        graph = sparse.bmat([[None, self.causes[:, stated]], [self.effects[:, stated].T, None]], "csr")
        cycles = cycles_of(graph)
        if len(in_cycle := np.flatnonzero(cycles >= 0)):
            members = np.flatnonzero(cycles[: len(self.names)] == cycles[in_cycle[0]]).tolist()
            named = listing([self.names[i] for i in members], 8)
            raise InputError(
                f"--known goes round in a cycle through {named}, and no column can be its own cause. "
                "Remove one of those lines, or narrow its wildcard."
            )


def notice_on_pairs(code: str, pairs: Iterable[tuple[str, str]]) -> list[Notice]:
    listed = [list(pair) for pair in dict.fromkeys(pairs)]
    return notice_on(code, dict.fromkeys(name for pair in listed for name in pair), pairs=listed)


def incidence(groups: Sequence[Iterable[int]], n_columns: int) -> Sparse:
    """(columns, groups) 1 where the group has the column."""
    members = [list(group) for group in groups]
    columns = np.array([column for group in members for column in group], np.int64)
    entries = np.ones(len(columns)), columns, starts(np.array([len(group) for group in members], np.int64))
    return sparse.csr_array(sparse.csc_array(entries, shape=(n_columns, len(members))))
