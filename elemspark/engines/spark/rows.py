"""The aggregation on Spark: states are made in tasks, and merged part by part on executors."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import spark_partition_id

from elemspark.engines.base import Rows
from elemspark.engines.spark.compat import collect, is_local_mode, slots
from elemspark.engines.spark.jobs import PARCELS, map_batches, parcel, spool_folder, unpacked
from elemspark.engines.spark.session import configured
from elemspark.engines.spark.task import Batches, plain_errors
from elemspark.summaries.aggregation import Label, Result, State, Statistic, fold
from elemspark.summaries.runs import MOST_CROWDED
from elemspark.table.batch import Batch, Key
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder

Fold = Callable[[Iterator[Batch]], Iterable[pa.RecordBatch]]

_FEW_TASKS = 4  # in local mode, the driver merges their states in less time than a second stage takes
_WAVES = 4  # of tasks, that a pass is taken to have where that is not known


class SparkRows(Rows):
    """A reader supplies `folded`, and the rest is the same for all."""

    spark: SparkSession

    @property
    def local_tasks(self) -> int:
        return slots(self.spark) if is_local_mode(self.spark) else 0

    @abstractmethod
    def folded(self, decoder: Decoder, fold: Fold, schema: pa.Schema) -> DataFrame:
        """The rows that `fold` makes in each task from that task's batches."""

    def n_tasks(self, layout: Layout) -> float:
        """Of a pass; infinite where that is not known before the job."""
        return math.inf

    def settings(self, layout: Layout) -> dict[str, object]:
        """Session settings for a pass. Spark's own batches are sized by rows, however wide those are."""
        width = max(layout.width, 1)
        return {
            "spark.sql.execution.arrow.maxRecordsPerBatch": min(max(2**17 // width, 16), 2**14),
            # Spark walks these row by row, so all the columns should lie in the cache together.
            "spark.sql.parquet.columnarReaderBatchSize": min(max(2**18 // width, 200), 1000),
            "parquet.page.verify-checksum.enabled": "true",
            # Generated code for thousands of columns is too large for the JVM to compile well.
            **({"spark.sql.codegen.factoryMode": "NO_CODEGEN"} if len(layout.columns) > 2000 else {}),
        }

    def aggregate(
        self, statistic: Statistic[State, Result], decoder: Decoder, by: Sequence[str] = ()
    ) -> dict[Key, Result]:
        parts: dict[Key, dict[Label, Result]] = defaultdict(dict)
        with (
            plain_errors(),
            spool_folder(self.spark) as spool,
            configured(self.spark, self.settings(decoder.layout)),
        ):
            if spool and not by and self.n_tasks(decoder.layout) <= _FEW_TASKS:
                wholes = collect(self.folded(decoder, partial(_wholes, statistic, spool), PARCELS))
                return {
                    tuple(key): statistic.finish(state)
                    for key, state in _merged(statistic, wholes.to_batches())
                }
            parcels = collect(self.finished_parts(statistic, replace(decoder, by=tuple(by)), spool))
            for (key, label), result in unpacked(parcels.to_batches()):
                parts[tuple(key)][tuple(label)] = result
        return {key: statistic.join(key_parts) for key, key_parts in parts.items()}

    def finished_parts(
        self, statistic: Statistic[State, Result], decoder: Decoder, spool: str | None = None
    ) -> DataFrame:
        """One parcel for each part of each key, so the driver's traffic does not grow with the partitions."""
        least_tasks = 1 if spool else statistic.least_tasks
        alone = (n_tasks := self.n_tasks(decoder.layout)) == 1 and least_tasks == 1
        partials = self.folded(decoder, partial(_parts, statistic, alone, spool), PARCELS)
        if alone:
            return partials
        n_slots = slots(self.spark)
        n_parts = n_slots if decoder.by else min(n_slots, statistic.n_parts(decoder.layout.width))
        n_mergers = max(n_parts, least_tasks)
        if (n_groups := _n_groups(n_tasks, n_slots, n_mergers)) > 1:
            grouped = partials.repartition(n_groups * n_mergers, "key", spark_partition_id() % n_groups)
            partials = _merging(grouped, statistic, False, spool)
        return _merging(partials.repartition(n_mergers, "key"), statistic, True, spool)


def _n_groups(n_tasks: float, n_slots: int, n_mergers: int) -> int:
    """A narrow table has few parts. So that more cores share their merging, groups of tasks merge first.

    A group passes on a whole sample, as MOST_CROWDED tasks do. The root gives both rounds as much to read.
    """
    n_likely = int(n_tasks) if n_tasks < math.inf else _WAVES * n_slots
    return min(math.isqrt(n_likely // MOST_CROWDED), n_slots // n_mergers)


def _parts(
    statistic: Statistic[State, Result], finish: bool, spool: str | None, batches: Iterator[Batch]
) -> Batches:
    for key, state in fold(statistic, batches).items():
        for label, part in statistic.split(state):
            yield parcel((key, label), statistic.finish(part) if finish else part, spool)


def _wholes(statistic: Statistic[State, Result], spool: str, batches: Iterator[Batch]) -> Batches:
    return (parcel(key, state, spool) for key, state in fold(statistic, batches).items())


def _merging(
    parcels: DataFrame, statistic: Statistic[State, Result], finish: bool, spool: str | None
) -> DataFrame:
    """One parcel for each key that a partition has."""

    def task(batches: Batches) -> Batches:
        for key, state in _merged(statistic, batches):
            yield parcel(key, statistic.finish(state) if finish else state, spool)

    return map_batches(parcels.sortWithinPartitions("key"), task, PARCELS)


def _merged(statistic: Statistic[State, Result], batches: Batches) -> Iterator[tuple[Any, State]]:
    for key, parcels in itertools.groupby(unpacked(batches), key=lambda pair: pair[0]):
        yield key, reduce(statistic.merge, (part for _, part in parcels))
