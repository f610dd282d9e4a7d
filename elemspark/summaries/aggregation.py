"""What an engine needs to know of a statistic, and the one loop that feeds rows to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from elemspark.table.batch import Batch, Key

State = TypeVar("State")
Result = TypeVar("Result")
Label = tuple[int, ...]  # of one part of a state


class Mergeable(ABC, Generic[State, Result]):
    """States merge in any order and grouping, and a state becomes a result.

    A statistic and its states are pickled on their way between tasks. One whose states are large can `split`
    them: Spark then merges and finishes each part on an executor, and `join` puts the results together.
    """

    @abstractmethod
    def merge(self, first: State, second: State) -> State:
        """Two whole states, or two parts with one label."""

    @abstractmethod
    def finish(self, state: State) -> Result:
        """Of a whole state, or of a part."""

    def split(self, state: State) -> Iterable[tuple[Label, State]]:
        return [((), state)]

    def join(self, parts: Mapping[Label, Result]) -> Result:
        return parts[()]

    def n_parts(self, n_variables: int) -> int:
        return 1

    @property
    def least_tasks(self) -> int:
        """Among which the parts should be merged, as a task's whole result must fit in the JVM's heap."""
        return 1


class Statistic(Mergeable[State, Result]):
    """Its states are made of rows."""

    @abstractmethod
    def add(self, state: State | None, batch: Batch) -> State:
        """The state after one more batch, which has at least one row. The earlier state is used up."""


def fold(statistic: Statistic[State, Result], batches: Iterable[Batch]) -> dict[Key, State]:
    """One task's states, by key. A key that no row has is absent."""
    states: dict[Key, State] = {}
    for batch in batches:
        for key, rows in batch.groups():
            states[key] = statistic.add(states.get(key), rows)
    return states


def either(first: State | None, second: State | None, merge: Callable[[State, State], State]) -> State | None:
    """Merge two states, of which one or both may be absent."""
    if first is None or second is None:
        return second if first is None else first
    return merge(first, second)
