"""Planted series: a vector autoregression, whose innovations have a planted graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.simulation.planted import Planted
from elemspark.util.arrays import Floats, Ints, Sparse
from elemspark.util.errors import InputError

_OWN, _CROSS = (0.2, 0.5), (0.2, 0.35)  # the ranges of the slopes. A variable's two add up to less than 1
_LANE = 2048  # steps that are drawn from one seed
_MEANS = 3  # the deviation of the entities' means, in those of the innovations


@dataclass(frozen=True)
class PlantedSeries:
    """Each variable follows its own last value, and one other variable at a lag from 1 to `lags`.

    The `n_rows` are shared equally among `n_entities`, one after another. If several, each has its own means.
    """

    model: Planted
    n_rows: int
    lags: int = 1
    n_entities: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model.categorical.any():
            raise InputError("Only numbers can be simulated with --time or --entity. Use --kind gaussian.")
        if not 1 <= self.n_entities <= max(self.n_rows, 1):
            raise InputError("--entities must lie between 1 and --rows. Change one of them.")

    @cached_property
    def slopes(self) -> Sparse:
        """(variables, lags x variables) The past at lag k starts in the column (k − 1)p."""
        p, rng = len(self.model.names), np.random.default_rng([self.seed, 1])
        if not self.lags:
            return sparse.csr_array((p, p))
        at = np.arange(p)
        sources = (at + rng.integers(1, p, p)) % p + p * rng.integers(0, self.lags, p)
        values = np.append(rng.uniform(*_OWN, p), rng.uniform(*_CROSS, p) * rng.choice([-1, 1], p))
        return sparse.csr_array((values, (np.tile(at, 2), np.append(at, sources))), shape=(p, p * self.lags))

    @property
    def leads(self) -> list[tuple[str, str, int]]:
        """(source, target, lag), with each variable's own."""
        names, p = self.model.names, len(self.model.names)
        pairs = zip(*(side.tolist() for side in self.slopes.nonzero()), strict=True)
        return sorted((names[past % p], names[target], past // p + 1) for target, past in pairs)

    @property
    def n_steps(self) -> int:
        return -(-self.n_rows // self.n_entities)

    def keys(self, rows: slice) -> tuple[Ints, Ints]:
        """Each row's entity and step."""
        return np.divmod(np.arange(rows.start, rows.stop), self.n_steps)

    def sample(self, rows: slice | None = None) -> Floats:
        """(rows, variables) The same however the table is cut.

        All rows are one run of the process, so an entity starts where the last one ended, from other means.
        """
        rows, p = rows or slice(0, self.n_rows), len(self.model.names)
        warm = min(200 * self.lags, _LANE)  # steps after which the start is forgotten
        lanes = range(rows.start // _LANE, (rows.stop - 1) // _LANE + 1)
        noise = np.stack([self._drawn(lane, 2) for lane in range(lanes.start, lanes.stop + 1)], axis=2)
        values = np.concatenate([noise[_LANE - warm :, :, :-1], noise[:, :, 1:]])
        for t in range(self.lags, len(values) if self.lags else 0):
            values[t] += self.slopes @ values[t - self.lags : t][::-1].reshape(p * self.lags, -1)
        first = rows.start - lanes.start * _LANE
        values = values[warm:].transpose(2, 0, 1).reshape(-1, p)[first : first + rows.stop - rows.start]
        if self.n_entities == 1:
            return values
        group, within = np.divmod(self.keys(rows)[0], _LANE)
        means = np.stack([self._drawn(i, 3) for i in range(group[0], group[-1] + 1)])
        # Rolled, so that the means go together in another graph than the innovations.
        return np.asarray(values + _MEANS * np.roll(means[group - group[0], within], p // 2, axis=1))

    def _drawn(self, number: int, purpose: int) -> Floats:
        return self.model.sample(_LANE, np.random.default_rng([self.seed, purpose, number]))
