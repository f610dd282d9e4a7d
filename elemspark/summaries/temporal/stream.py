"""A statistic of steps, each with its past, taken over rows that are in order but cut among tasks.

A task settles the steps whose past and whose whole piece it has seen. It sets aside those near the ends of
its share, and near the joints where a series goes on elsewhere. Those few are put in order and settled at the
end, so the rows are not shuffled, and the result does not depend on where they were cut.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic

import numpy as np

from elemspark.plan.plan import Plan
from elemspark.summaries.aggregation import Label, Mergeable, State, Statistic
from elemspark.summaries.temporal.last_steps import LastSteps
from elemspark.summaries.temporal.steps import Stepping, Steps, changes, keyed_parts
from elemspark.summaries.temporal.survey import LONG_SPELL
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, Ints

_LOOSE = (-2,)  # the label of the steps that were set aside


@dataclass(frozen=True)
class Settled:
    """The steps at the positions `due`, which are whole pieces. The others are there as their past."""

    steps: Steps
    due: Ints
    task: int = 0


class OfSteps(Mergeable[State, State]):
    """A statistic whose states are made of steps."""

    @abstractmethod
    def add(self, state: State | None, settled: Settled) -> State: ...

    def finish(self, state: State) -> State:
        return state


@dataclass(frozen=True, eq=False)
class Cutting:
    """Without entities each step is a piece. With them, a piece is an entity's steps in one long period.

    `joints` has the `fingerprints` of the steps beside which a series may go on in another place.
    Without --time, each row of the `known` entities is settled at once, as their means are known.
    """

    stepping: Stepping
    joints: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    known: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def lags(self) -> int:
        return self.stepping.plan.lags

    @property
    def by_entity(self) -> bool:
        return self.stepping.plan.is_centred

    def with_plan(self, plan: Plan) -> Cutting:
        return replace(self, stepping=replace(self.stepping, plan=plan))

    def pieces(self, entities: Ints, times: Floats) -> Bools:
        """Whether each step begins a piece."""
        if not self.by_entity:
            return np.ones(len(times), bool)
        step = self.stepping.step
        return changes(entities, np.floor(step.ticks(times) / LONG_SPELL)) if step else changes(entities)

    def most_loose(self) -> int:
        """The steps that one spell may set aside."""
        return 2 * self.lags + 3 + 3 * LONG_SPELL * self.by_entity


def fingerprints(entities: Ints, times: Floats) -> Ints:
    return np.asarray(entities ^ np.ascontiguousarray(times + 0.0).view(np.int64))


@dataclass
class Streamed(Generic[State]):
    """`held` ends with a piece that may go on, from the position `n_done`. `loose` marks steps to settle."""

    inner: State | None = None
    held: Steps | None = None
    n_done: int = 0
    opening: Ints | None = None  # the fingerprint of the task's first step
    loose: list[tuple[Steps, Bools]] = field(default_factory=list)


@dataclass(frozen=True)
class InOrder(Statistic[Streamed[State], Streamed[State]]):
    """Pass what an engine gives to `result`."""

    cutting: Cutting
    of: OfSteps[State]

    def add(self, state: Streamed[State] | None, batch: Batch) -> Streamed[State]:
        state, stepping = state or Streamed(), self.cutting.stepping
        for part in keyed_parts(batch, stepping):
            steps = stepping.steps(part)
            if (known := np.isin(steps.entities, self.cutting.known)).any():
                state.inner = self.of.add(state.inner, Settled(steps, np.flatnonzero(known), batch.task))
                steps = steps[np.flatnonzero(~known)]
            for some in self._bridged(state, steps):
                self._advance(state, some, batch.task)
        return state

    def merge(self, first: Streamed[State], second: Streamed[State]) -> Streamed[State]:
        inners = [one.inner for one in (first, second) if one.inner is not None]
        inner = self.of.merge(*inners) if len(inners) == 2 else next(iter(inners), None)
        return Streamed(inner, loose=self._all_loose(first) + self._all_loose(second))

    def finish(self, state: Streamed[State]) -> Streamed[State]:
        return Streamed(state.inner, loose=self._all_loose(state))

    def split(self, state: Streamed[State]) -> Iterable[tuple[Label, Streamed[State]]]:
        yield _LOOSE, Streamed(loose=self._all_loose(state))
        if state.inner is not None:
            yield from ((label, Streamed(part)) for label, part in self.of.split(state.inner))

    def join(self, parts: Mapping[Label, Streamed[State]]) -> Streamed[State]:
        inners = {label: part.inner for label, part in parts.items() if part.inner is not None}
        return Streamed(self.of.join(inners) if inners else None, loose=parts[_LOOSE].loose)

    def n_parts(self, n_variables: int) -> int:
        return self.of.n_parts(len(self.cutting.stepping.cells) * (self.cutting.lags + 1))

    @property
    def least_tasks(self) -> int:
        return self.of.least_tasks

    def result(
        self, state: Streamed[State], past: LastSteps | None = None
    ) -> tuple[State | None, Steps | None]:
        """Add the steps that were set aside, after any `past`. Returns the inner state and those steps.

        A series' first and last steps are always among them.
        """
        if not state.loose:
            return state.inner, None
        if past:
            earlier = past.as_steps(state.loose[0][0], self.cutting.stepping)
            state = replace(state, loose=[(earlier, np.zeros(len(earlier), bool)), *state.loose])
        steps = Steps.joined([steps for steps, _ in state.loose])
        is_due = np.concatenate([is_due for _, is_due in state.loose])
        order = np.lexsort([~is_due, steps.times, steps.entities])
        order = order[is_due[order] | changes(steps.entities[order], steps.times[order])]  # a past is a copy
        is_due = is_due[order][steps[order].begins]
        rest = self.of.add(
            None, Settled(steps := self.cutting.stepping.pooled(steps[order]), np.flatnonzero(is_due))
        )
        return rest if state.inner is None else self.of.merge(state.inner, rest), steps

    def _bridged(self, state: Streamed[State], steps: Steps) -> Iterator[Steps]:
        """What is held with the first few steps, and then the rest with no copy."""
        if not len(steps):
            return
        if state.held is None:
            state.opening = fingerprints(steps.entities[:1], steps.times[:1])
            yield steps
            return
        lags, pooled = self.cutting.lags, self.cutting.stepping.pooled
        later = np.flatnonzero(self.cutting.pieces(steps.entities, steps.times)[lags + 1 :]) + lags + 1
        cut = int(later[0]) if len(later) else len(steps)
        yield pooled(Steps.joined([state.held, steps[: cut + 1]]))
        if cut < len(steps):  # what is now held is the step at the cut, and its past
            yield steps[cut - lags :]

    def _advance(self, state: Streamed[State], steps: Steps, task: int) -> None:
        """Settle or set aside all but the last piece."""
        begins, lags = self.cutting.pieces(steps.entities, steps.times), self.cutting.lags
        assert state.opening is not None
        is_open = np.isin(fingerprints(steps.entities, steps.times), [*self.cutting.joints, *state.opening])
        n_open = np.cumsum(is_open)
        reached = n_open > np.append(np.zeros(lags + 1, int), n_open)[: len(steps)]
        piece = np.cumsum(begins) - 1
        unsettled = (np.bincount(piece, reached) > 0)[piece]
        last = max(int(np.flatnonzero(begins)[-1]), state.n_done)
        due = np.arange(state.n_done, last)
        if len(positions := due[~unsettled[due]]):
            state.inner = self.of.add(state.inner, Settled(steps, positions, task))
        if len(positions := due[unsettled[due]]):
            state.loose.append(_with_pasts(steps, positions, lags))
        state.held, state.n_done = Steps.joined([steps[max(last - lags, 0) :]]), min(last, lags)

    def _all_loose(self, state: Streamed[State]) -> list[tuple[Steps, Bools]]:
        held = state.held
        last = [_with_pasts(held, np.arange(state.n_done, len(held)), self.cutting.lags)] if held else []
        return state.loose + last


def _with_pasts(steps: Steps, due: Ints, lags: int) -> tuple[Steps, Bools]:
    needed = np.unique(np.maximum(due[:, None] - np.arange(lags + 1), 0))
    return Steps.joined([steps[needed]]), np.isin(needed, due)
