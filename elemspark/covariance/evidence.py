"""What a scan leaves for the estimators: whole statistics, or the rows in scratch files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from elemspark.arrays import Runner, Sparse
from elemspark.covariance.correlation import correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.covariance.scratch_rows import ScratchRows
from elemspark.covariance.tiled import TiledCovariances
from elemspark.errors import InputError
from elemspark.model.features import Features
from elemspark.statistics.margins import Margins
from elemspark.statistics.pairs import Statistics
from elemspark.statistics.sample import Sample
from elemspark.statistics.shards import Scratch, Shard

# Matrices of the size of the correlations that the dense solver holds at its peak.
DENSE_COPIES = 3


class Evidence(Protocol):
    @property
    def margins(self) -> Margins: ...

    @property
    def sample(self) -> Sample | None: ...

    def covariances(self, features: Features) -> Covariances: ...

    def cell_counts(self, features: Features) -> Sparse: ...


@dataclass(frozen=True)
class Whole:
    """Implements `Evidence`. With no sample, `slices` may read again the many that were merged."""

    statistics: Statistics
    memory_bytes: float = np.inf
    sample: Sample | None = None
    slices: Callable[[], Iterable[Statistics]] | None = None

    @property
    def margins(self) -> Margins:
        return self.statistics.margins

    def covariances(self, features: Features) -> DenseCovariances:
        size = int(features.shapes.starts[-1])
        if (needed := DENSE_COPIES * 8 * size**2) > self.memory_bytes:
            raise InputError(
                f"The columns and their levels make {size:,} features, whose matrices need "
                f"{needed / 2**30:.3g} GiB. Lower --max-levels, leave columns out with --exclude, or raise "
                "--memory."
            )
        return DenseCovariances(correlation(self.statistics, features), features.shapes)

    def cell_counts(self, features: Features) -> Sparse:
        pooling = features.pooling(self.margins)
        return (pooling @ self.statistics.pair_counts @ pooling.T).tocsr()


@dataclass(frozen=True)
class Spilled:
    """Implements `Evidence`. `run` spreads pieces of work over `slots` executors."""

    margins: Margins
    files: Scratch
    shards: Sequence[Shard]
    run: Runner
    slots: int
    sample: Sample | None = None

    def covariances(self, features: Features) -> TiledCovariances:
        where = {name: at for at, name in enumerate(self.margins.numeric)}
        names = [variable.name for variable in features.variables]
        mean = np.array([variable.mean for variable in features.variables])
        used = np.array([where[name] for name in names])
        data = ScratchRows(self.files, self.shards, used, mean, features.std, self.margins.has_gaps(names))
        return TiledCovariances(data, features.shapes, self.run, self.slots)

    def cell_counts(self, features: Features) -> Sparse:
        raise InputError("The tile solver takes numeric variables only. Use --solver dense.")
