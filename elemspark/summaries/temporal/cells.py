"""The cells of a step: its numbers, their terms, and an indicator for each level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from elemspark.plan.terms import split_term, term_column, term_values
from elemspark.summaries.margins import Indicator
from elemspark.summaries.temporal.stacked import Cell
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Floats, Ints, starts
from elemspark.util.names import meaning


@dataclass(frozen=True)
class Cells:
    """A step's cells: its numbers, and then an indicator for each group of each category's levels.

    `groups` gives each known level its group. Any other level is in the last of the column's `widths`.
    The last of the `numeric` may be terms of the others. A level in `joins` counts as another, or as missing.
    """

    numeric: tuple[str, ...]
    groups: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    widths: Mapping[str, int] = field(default_factory=dict)
    joins: Mapping[Indicator, Indicator] = field(default_factory=dict)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return (*self.numeric, *self.groups)

    @cached_property
    def starts(self) -> Ints:
        return starts(np.array([1] * len(self.numeric) + [self.widths[name] for name in self.groups], int))

    @cached_property
    def named(self) -> list[Cell]:
        """Where each known level has a group of its own."""
        named: list[Cell] = [(name, None) for name in self.numeric]
        for name, groups in self.groups.items():
            named += [(name, level) for level in [*groups, None][: self.widths[name]]]
        return named

    @cached_property
    def terms(self) -> list[tuple[int, int, str]]:
        """Each term's position, that of its number, and its name."""
        where = {name: i for i, name in enumerate(self.numeric)}
        parts = enumerate(map(split_term, self.numeric))
        return [(i, where[name], term) for i, (name, term) in parts if term]

    @cached_property
    def sources(self) -> Ints:
        """For each variable, a cell that is NaN where it is missing. That of a term is its number's."""
        sources = self.starts[:-1].copy()
        for i, number, _ in self.terms:
            sources[i] = number
        return sources

    @cached_property
    def of_columns(self) -> Ints:
        """The positions of the cells that are no terms."""
        return np.setdiff1d(np.arange(len(self)), [line for line, _, _ in self.terms])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def with_terms(self, terms: Mapping[str, Sequence[str]]) -> Cells:
        added = (term_column(name, term) for name in self.numeric for term in terms.get(name, ()))
        return replace(self, numeric=(*self.numeric, *added))

    def fill_terms(self, values: Floats) -> None:
        """Work out the terms in `values` (cells, rows) from their numbers, in place."""
        for number, terms in groupby(self.terms, lambda term: term[1]):
            lines, _, names = zip(*terms, strict=True)
            values[list(lines)] = term_values(values[number], names)

    def values_of(self, batch: Batch) -> Floats:
        """(cells, rows) A missing category has NaN in all its cells, and a term still has its number."""
        numbers = batch.dense().T
        if batch.numeric != self.numeric:
            where = {name: i for i, name in enumerate(batch.numeric)}
            numbers = numbers[[where[split_term(name)[0]] for name in self.numeric]]
        labels = dict(zip(batch.categorical, batch.labels, strict=True))
        indicators = [self._indicators(name, labels[name]) for name in self.groups]
        return np.vstack([numbers, *indicators]) if indicators else numbers

    @cached_property
    def _groups_by_meaning(self) -> dict[str, dict[object, int]]:
        """For levels that a table spells otherwise than they are known, such as 1 for true."""
        return {
            name: {meaning(level): group for level, group in groups.items()}
            for name, groups in self.groups.items()
        }

    def _indicators(self, name: str, labels: Labels) -> Floats:
        groups, alike, width = self.groups[name], self._groups_by_meaning[name], self.widths[name]

        def group_of(level: str | None) -> int:
            if (level := self.joins.get((name, level), (name, level))[1]) is None:
                return width
            return groups[level] if level in groups else alike.get(meaning(level), width - 1)

        of_code = [group_of(level) for level in [*labels.levels, None]]
        by_code = np.where(np.equal(of_code, width), np.nan, np.arange(width)[:, None] == of_code)
        return np.asarray(by_code.take(labels.codes, 1))
