"""The alarms of a table in brief: how many, in which episodes, and led by which variables."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from elemspark.model import schemas
from elemspark.monitoring.alarms import Alarms
from elemspark.monitoring.judging import JudgedRows
from elemspark.plan.step import Step
from elemspark.util.arrays import Ints

MOST_EPISODES = 10_000  # that are listed. The faintest of any more are only counted
_PAUSE_STEPS = 6.5  # without an alarm, after which an episode is over
_MOST_LEADERS = 3
_EXCESS, _EXCESS_ERRORS, _EPISODE_ROWS = 3, 5, 8  # times the expected alarms; errors; alarms that go together


@dataclass(frozen=True)
class Episode:
    """Alarms of one entity in close succession. `leaders` counts the rows that each variable led."""

    entity: int
    first: float
    last: float
    n_alarms: int
    p_value: float
    leaders: Counter[str]
    label: str | None = None

    def joined(self, later: Episode) -> Episode:
        return replace(
            self,
            last=max(self.last, later.last),
            n_alarms=self.n_alarms + later.n_alarms,
            p_value=min(self.p_value, later.p_value),
            leaders=self.leaders + later.leaders,
        )


@dataclass(frozen=True)
class Tally:
    """Tallies merge in any order. Without a `step` the rows have no episodes.

    The places of rows in a large text file skip ahead, so they are no times.
    """

    rate: float
    step: Step | None = None
    has_times: bool = True
    n_rows: int = 0
    n_alarms: int = 0
    p_value: float = 1
    leaders: Counter[str] = field(default_factory=Counter)
    episodes: Sequence[Episode] = ()
    n_unlisted: int = 0

    def of_rows(self, rows: JudgedRows, alarms: Alarms, names: Sequence[str]) -> Tally:
        """An empty tally counts these rows. Those that have entities are steps in order."""
        own = np.arange(len(alarms.p_values))[rows.own]
        raised, least = own[alarms.is_raised[own]], float(alarms.p_values[own].min(initial=1))
        leaders = _counted(alarms.leaders[raised], names)
        tally = replace(self, n_rows=len(own), n_alarms=len(raised), p_value=least, leaders=leaders)
        entities, times, labels = rows.entities, rows.times, rows.labels
        if not (self.step and len(raised)) or entities is None or times is None:
            return tally
        pauses = np.diff(self.step.ticks(times[raised])) > _PAUSE_STEPS
        episodes = [
            Episode(
                int(entities[some[0]]),
                float(times[some[0]]),
                float(times[some[-1]]),
                len(some),
                float(alarms.p_values[some].min()),
                _counted(alarms.leaders[some], names),
                None if labels is None else str(labels[int(some[0])]),
            )
            for some in np.split(raised, np.flatnonzero(pauses | (np.diff(entities[raised]) != 0)) + 1)
        ]
        return replace(tally, episodes=episodes)

    def merge(self, others: Iterable[Tally], most: int = MOST_EPISODES) -> Tally:
        tallies, episodes, leaders = [self, *others], list[Episode](), Counter[str]()
        listed = (episode for tally in tallies for episode in tally.episodes)
        for episode in sorted(listed, key=lambda episode: (episode.entity, episode.first)):
            if episodes and self._goes_on(episodes[-1], episode):
                episodes[-1] = episodes[-1].joined(episode)
            else:
                episodes.append(episode)
        episodes.sort(key=lambda episode: (episode.p_value, -episode.n_alarms, episode.first))
        for tally in tallies:
            leaders.update(tally.leaders)
        return replace(
            self,
            n_rows=sum(tally.n_rows for tally in tallies),
            n_alarms=sum(tally.n_alarms for tally in tallies),
            p_value=min(tally.p_value for tally in tallies),
            leaders=leaders,
            episodes=episodes[:most],
            n_unlisted=sum(tally.n_unlisted for tally in tallies) + len(episodes[most:]),
        )

    @property
    def stands_out(self) -> bool:
        """Whether a normal table of this size would seldom have so odd a row, or so many alarms."""
        expected = self.rate * self.n_rows
        error = math.sqrt(expected * (_EPISODE_ROWS if self.step else 1))
        return self.is_rare(self.p_value) or self.n_alarms > _EXCESS * expected + _EXCESS_ERRORS * error + 1

    def is_rare(self, p_value: float) -> bool:
        """Whether only a share `rate` of normal tables of this size have so odd a row."""
        return p_value * max(self.n_rows, 1) < self.rate

    def to_json(self) -> str:
        """Without what an empty tally has, which the reader knows."""
        counts = {
            name: value for name, value in vars(self).items() if name not in ("rate", "step", "has_times")
        }
        return json.dumps(counts, default=vars)

    def from_json(self, text: str) -> Tally:
        counts = json.loads(text)
        episodes = [Episode(**one | {"leaders": Counter(one["leaders"])}) for one in counts["episodes"]]
        return replace(self, **counts | {"leaders": Counter(counts["leaders"]), "episodes": episodes})

    def to_table(self) -> pa.Table:
        """The lake's `episodes`, gravest first. Rows with no time make one, and only if they stand out."""
        rows = [self._row(episode) for episode in self.episodes]
        if self.stands_out and not rows:
            whole = {"n_alarms": self.n_alarms, "p_value": self.p_value, "variables": leading(self.leaders)}
            rows = [whole | {"stands_out": True}]
        return pa.Table.from_pylist(rows, schemas.TABLES["episodes"])

    def _row(self, episode: Episode) -> dict[str, object]:
        ends = {"first_step": episode.first, "last_step": episode.last} if self.has_times else {}
        if self.step and self.step.dated:
            ends = {"first_time": round(episode.first), "last_time": round(episode.last)}
        alone = replace(self, n_alarms=episode.n_alarms, p_value=episode.p_value)
        about = {"entity": episode.label, "n_alarms": episode.n_alarms, "p_value": episode.p_value}
        return {**ends, **about, "stands_out": alone.stands_out, "variables": leading(episode.leaders)}

    def _goes_on(self, earlier: Episode, later: Episode) -> bool:
        assert self.step
        last, first = self.step.ticks(np.array([earlier.last, later.first]))
        return earlier.entity == later.entity and bool(first - last <= _PAUSE_STEPS)


def leading(leaders: Counter[str], most: int = _MOST_LEADERS) -> list[str]:
    return sorted(leaders, key=lambda name: (-leaders[name], name))[:most]


def _counted(leaders: Ints, names: Sequence[str]) -> Counter[str]:
    return Counter({names[i]: count for i, count in Counter(leaders.tolist()).items()})
