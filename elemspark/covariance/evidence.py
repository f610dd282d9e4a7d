"""What a scan leaves for the estimators: whole statistics, or the rows in scratch files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from elemspark.covariance.correlation import correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.covariance.scratch_rows import Coded, Scratch, ScratchRows, are_sparse
from elemspark.covariance.tiled import TiledCovariances
from elemspark.model.features import Features
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.row_block import tag
from elemspark.summaries.sample import Sample
from elemspark.summaries.segmented import Segments
from elemspark.summaries.shards import Shard
from elemspark.summaries.terms import without_terms
from elemspark.util.arrays import Sparse
from elemspark.util.errors import InputError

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
    """Implements `Evidence`. With no sample, `slices` may read again the many that were merged.

    Under --by, `statistics` is the sum of the `segments`.
    """

    statistics: Statistics
    memory_bytes: float = np.inf
    sample: Sample | None = None
    slices: Callable[[], Iterable[Statistics]] | None = None
    segments: Segments | None = None

    @cached_property
    def margins(self) -> Margins:
        return without_terms(self.statistics.margins)

    @property
    def has_terms(self) -> bool:
        return self.margins is not self.statistics.margins

    def changed(self, change: Callable[[Statistics], Statistics]) -> Whole:
        """With this change to its sums, and to those of each slice and segment."""
        slices, segments = self.slices, self.segments
        return replace(
            self,
            statistics=change(self.statistics),
            slices=slices and (lambda: map(change, slices())),
            segments=segments and segments.changed(change),
        )

    def covariances(self, features: Features) -> DenseCovariances:
        self.require_room(features)
        return DenseCovariances(correlation(self.statistics, features), features.shapes)

    def require_room(self, features: Features) -> None:
        size = int(features.shapes.starts[-1])
        if (needed := DENSE_COPIES * 8 * size**2) > self.memory_bytes:
            raise InputError(
                f"The columns and their levels make {size:,} features, whose matrices need "
                f"{needed / 2**30:.3g} GiB. Lower --max-levels, leave columns out with --exclude, raise "
                "--memory, or use --solver tiles."
            )

    def cell_counts(self, features: Features) -> Sparse:
        pooling = features.pooling(self.statistics.margins)
        return (pooling @ self.statistics.pair_counts @ pooling.T).tocsr() / self.margins.unit


@dataclass(frozen=True)
class Spilled:
    """Implements `Evidence`."""

    margins: Margins
    scratch: Scratch
    shards: Sequence[Shard]
    sample: Sample | None = None

    def covariances(self, features: Features) -> TiledCovariances:
        margins, k, shapes = self.margins, features.n_numeric, features.shapes
        where = {name: at for own in (margins.numeric, margins.categorical) for at, name in enumerate(own)}
        names = [variable.name for variable in features.variables]
        coded = [
            Coded(
                np.array([tag(level) for level in one.levels], np.uint32),
                np.pad(features.coding_of(at), ((0, 1), (0, 0)))[list(one.groups)],  # zeros for group −1
            )
            for at, one in enumerate(features.variables[k:], k)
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

    def cell_counts(self, features: Features) -> Sparse:
        raise NotImplementedError
