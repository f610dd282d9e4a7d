"""One decision on how a table is read, as a rule returns it and the table `plan` stores it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from elemspark.plan.knots import Knots

ROW_ORDER = "(row)"  # stands for a column that numbers the rows in the table's order
INFINITIES = ("inf", "-inf")  # as missing codes
FLAG, PROFILE, INHERITED = "flag", "profile", "inherited"


@dataclass(frozen=True)
class Decision:
    """`name` is a column, or None for the whole table. docs/lake.md lists each `decision` and its values.

    Two decisions are equal if they have the same effect, whatever their reasons and their `knots`.
    """

    name: str | None
    decision: str
    value: str
    reason: str = field(default="", compare=False)
    origin: str = field(default=PROFILE, compare=False)
    knots: Knots | None = field(default=None, compare=False)

    @property
    def topic(self) -> str:
        """The option that would have made this decision, by its name in Python."""
        if self.decision == "role":
            return "entity" if self.value == "cluster" else self.value
        return _TOPICS.get(self.decision, self.decision)


def followed_by(earlier: Iterable[Decision], later: Sequence[Decision]) -> tuple[Decision, ...]:
    """Join them, each once. A column's later transform replaces its earlier one."""
    revised = {made.name for made in later if made.decision == "transform"}
    kept = (made for made in earlier if made.decision != "transform" or made.name not in revised)
    return tuple(dict.fromkeys([*kept, *later]))


_TOPICS = {"zone": "time", "step": "time", "lags": "time", "every": "time", "period": "entity"}
_TOPICS |= {"missing_code": "missing_codes", "terms": "transform", "gauge": "transform"}
