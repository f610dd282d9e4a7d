"""Where the features' covariances come from: a summary's whole sums, or its rows in scratch files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from elemspark.covariance.correlation import correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.covariance.scratch_rows import Coded, Scratch, ScratchRows, are_sparse
from elemspark.covariance.tiled import TiledCovariances
from elemspark.model.features import Features
from elemspark.summaries.row_block import tag
from elemspark.summaries.shards import Shard
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError

# Matrices of the size of the correlations that the dense solver holds at its peak.
DENSE_COPIES = 3


class Solver(Protocol):
    @property
    def memory_bytes(self) -> float: ...

    def covariances(self, summary: Summary, features: Features) -> Covariances: ...


@dataclass(frozen=True)
class DenseSolver:
    """Implements `Solver`."""

    memory_bytes: float = np.inf

    def covariances(self, summary: Summary, features: Features) -> DenseCovariances:
        self.require_room(features)
        return DenseCovariances(correlation(summary.statistics, features), features.shapes)

    def require_room(self, features: Features) -> None:
        size = int(features.shapes.starts[-1])
        if (needed := DENSE_COPIES * 8 * size**2) > self.memory_bytes:
            raise InputError(
                f"The columns and their levels make {size:,} features, whose matrices need "
                f"{needed / 2**30:.3g} GiB. Lower --max-levels, leave columns out with --exclude, raise "
                "--memory, or use --solver tiles."
            )


@dataclass(frozen=True)
class TileSolver:
    """Implements `Solver`."""

    scratch: Scratch
    shards: Sequence[Shard]
    memory_bytes: float = np.inf

    def covariances(self, summary: Summary, features: Features) -> TiledCovariances:
        margins, k, shapes = summary.margins, features.n_numeric, features.shapes
        where = {
            name: i for columns in (margins.numeric, margins.categorical) for i, name in enumerate(columns)
        }
        names = [variable.name for variable in features.variables]
        coded = [
            Coded(
                np.array([tag(level) for level in variable.levels], np.uint32),
                np.pad(features.coding_of(i), ((0, 1), (0, 0)))[list(variable.groups)],  # zeros for group −1
            )
            for i, variable in enumerate(features.variables[k:], k)
        ]
        data = ScratchRows(
            self.shards,
            shapes,
            np.array([where[name] for name in names]),
            np.array([variable.mean for variable in features.variables[:k]]),
            features.std,
            coded,
            np.repeat(margins.observed(names) @ margins.counts / margins.counts[0], shapes.widths),
            margins.n_effective,
            margins.unit,
            are_sparse(self.shards, len(margins.numeric)),
        )
        return TiledCovariances(data, shapes, self.scratch)
