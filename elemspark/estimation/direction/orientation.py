"""The arrows that colliders give, and those that follow from them by Meek's (1995) rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import combinations

Arrow = tuple[int, int]  # from a cause to its effect
Triple = tuple[int, int, int]  # two nodes that are not linked, and between them a common neighbour

COLLIDER, MEEK, KNOWN, TIME = "collider", "meek", "known", "time"


class Pattern:
    """A graph in which some links have a direction. `bases` says for each arrow what gave it."""

    def __init__(self, links: Iterable[tuple[int, int]]) -> None:
        self.open, self.causes, self.effects = (defaultdict[int, set[int]](set) for _ in range(3))
        self.bases: dict[Arrow, str] = {}
        for first, second in links:
            self.open[first].add(second)
            self.open[second].add(first)

    def draw(self, arrows: Iterable[Arrow], basis: str) -> None:
        """Those whose links are there, and have no direction yet."""
        for cause, effect in arrows:
            if effect in self.open[cause]:
                self.open[cause].remove(effect)
                self.open[effect].remove(cause)
                self.causes[effect].add(cause)
                self.effects[cause].add(effect)
                self.bases[cause, effect] = basis

    def draw_colliders(self, dag: Iterable[Arrow], colliders: Container[Triple]) -> None:
        """Those of a `dag` that are among the `colliders`, unless an arrow already runs against them."""
        parents = defaultdict(list)
        for cause, effect in dag:
            if cause not in self.effects[effect]:
                parents[effect].append(cause)
        for child, causes in parents.items():
            for one, other in combinations(causes, 2):
                if (one, child, other) in colliders:
                    self.draw([(one, child), (other, child)], COLLIDER)

    def propagate(
        self, wanted: Sequence[Arrow], passages: Container[Triple], doubtful: Container[Triple] = ()
    ) -> None:
        """Draw each of the `wanted` arrows whose opposite would make a cycle, or a collider of a passage.

        An arrow is not passed on from a node if one of its causes makes a `doubtful` triple with the next.
        """
        n_drawn = -1
        while n_drawn < len(self.bases):
            n_drawn = len(self.bases)
            wanted = [(cause, effect) for cause, effect in wanted if effect in self.open[cause]]
            self.draw((arrow for arrow in wanted if self._follows(*arrow, passages, doubtful)), MEEK)

    def _follows(
        self, cause: int, effect: int, passages: Container[Triple], doubtful: Container[Triple]
    ) -> bool:
        before, undecided = self.causes[effect], self.open[cause]
        through = [(one, cause, effect) for one in self.causes[cause]]
        return (
            (any(one in passages for one in through) and not any(one in doubtful for one in through))
            or not self.effects[cause].isdisjoint(before)
            or any((one, cause, other) in passages for one, other in combinations(undecided & before, 2))
            or any(
                (one, cause, effect) in passages
                for middle in before
                for one in self.causes[middle] & undecided
            )
        )
