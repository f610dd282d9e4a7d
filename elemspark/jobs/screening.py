"""A pass over the rows that sets identifiers aside as it meets them."""

from __future__ import annotations

from dataclasses import dataclass, field

from elemspark.engines.base import Rows
from elemspark.plan.plan import Plan
from elemspark.summaries.aggregation import Result, State, Statistic
from elemspark.summaries.identifiers import Screening
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder


@dataclass
class Screen:
    """Any of the `candidates` may be an identifier. `identifiers` gains those that a pass has set aside."""

    candidates: frozenset[str] = frozenset()
    max_levels: int = 0
    identifiers: set[str] = field(default_factory=set)

    @classmethod
    def from_layout(cls, layout: Layout, plan: Plan, max_levels: int) -> Screen:
        """For the categories that the user did not name. In a long table, the only one has the variables."""
        return cls(frozenset(() if plan.long else layout.categorical) - plan.named, max_levels)

    def aggregate(self, rows: Rows, statistic: Statistic[State, Result], decoder: Decoder) -> Result | None:
        """None where there is no row. A column that was set aside in error takes the pass again."""
        while self.candidates:
            if not (screened := rows.aggregate(Screening(statistic, self.candidates), decoder).get(())):
                return None
            verdicts = screened.verdicts(self.max_levels)
            if all(verdicts.values()):
                self.identifiers.update(verdicts)
                return screened.inner
            self.candidates -= {name for name, is_sure in verdicts.items() if not is_sure}
        return rows.aggregate(statistic, decoder).get(())
