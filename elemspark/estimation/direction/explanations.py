"""What explains a link that is not direct."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from elemspark.estimation.direction.links import Links
from elemspark.model.tables import with_values

_MOST_NAMED = 6
_MOST_STEPS = _MOST_NAMED + 1  # in a path that explains a link


@dataclass(frozen=True)
class Explanation:
    """`reason` is one of those in `schemas`, and `via` has variables."""

    reason: str
    via: Sequence[int]


def with_explanations(
    table: pa.Table, explanations: Mapping[int, Explanation], names: Sequence[str]
) -> pa.Table:
    """Fill `direct`, `reason` and `via`. The rows that have no explanation are direct."""
    of_rows = [explanations.get(row) for row in range(len(table))]
    return with_values(
        table,
        direct=[one is None for one in of_rows],
        reason=[one and one.reason for one in of_rows],
        via=[one and [names[variable] for variable in one.via[:_MOST_NAMED]] for one in of_rows],
    )


class Paths:
    """Through the direct links. A path is as strong as the product of their weights."""

    def __init__(self, links: Links) -> None:
        self.strengths = defaultdict[int, dict[int, float]](dict)
        self.signs: dict[tuple[int, int], float] = {}
        columns = links.first, links.second, links.strength, links.sign
        for link in zip(*(column.tolist() for column in columns), strict=True):
            self.add(*link)

    def add(self, first: int, second: int, strength: float, sign: float = 0) -> None:
        strength = max(strength, self.strengths[first].get(second, 0))
        self.strengths[first][second] = self.strengths[second][first] = strength
        self.signs[first, second] = self.signs[second, first] = sign

    def remove(self, first: int, second: int) -> None:
        del self.strengths[first][second], self.strengths[second][first]

    def sign(self, first: int, middle: int, second: int) -> float:
        return self.signs[first, middle] * self.signs[middle, second]

    def common(self, first: int, second: int) -> list[int]:
        """Their common neighbours, with that of the strongest path first."""
        of_first, of_second = self.strengths[first], self.strengths[second]
        return sorted(of_first.keys() & of_second.keys(), key=lambda one: -of_first[one] * of_second[one])

    def between(self, first: int, second: int) -> list[int]:
        """Their common neighbours, or else the variables along a shortest path other than their own link."""
        if common := self.common(first, second):
            return common
        # From both ends at once, since the variables within reach of one grow fast with the steps.
        routes: list[dict[int, list[int]]] = [{first: []}, {second: []}]
        fringes = [[first], [second]]
        for _ in range(_MOST_STEPS):
            side = int(len(fringes[1]) < len(fringes[0]))
            mine, theirs, further = routes[side], routes[1 - side], []
            for end in fringes[side]:
                for step in sorted(
                    self.strengths[end].keys() - mine.keys(), key=lambda one: -self.strengths[end][one]
                ):
                    if {end, step} == {first, second}:
                        continue
                    if step in theirs:
                        path = mine[end] + theirs[step][::-1]
                        return path[::-1] if side else path
                    mine[step] = [*mine[end], step]
                    further.append(step)
            fringes[side] = further
        return []
