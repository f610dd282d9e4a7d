"""The direct reader: Spark schedules and retries the tasks, and each reads its own chunks with pyarrow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from elemspark.engines.base import Gathered, Output, Rows, StreamFunction
from elemspark.engines.spark.compat import slots
from elemspark.engines.spark.jobs import SparkOutput, map_pieces
from elemspark.engines.spark.rows import Fold, SparkRows
from elemspark.engines.spark.task import Batches
from elemspark.sources.source import Share, Source, read_share
from elemspark.table.batching import sized_for
from elemspark.table.columns import Layout
from elemspark.table.decode import PLACE, Decoder
from elemspark.table.types import is_vector, portable, portable_type

# Each task ends by shuffling a p x p partial, so tasks are few and long; but no longer than this many
# cells, so that a retry is cheap and progress shows.
_TASK_CELLS = 2**31


class DirectRows(SparkRows):
    """`general` opens the same table for the general reader, for what Spark itself must do."""

    def __init__(self, spark: SparkSession, source: Source, general: Callable[[], Rows]) -> None:
        self.spark, self.source, self.general = spark, source, general
        self.schema, self.reader, self.notices = source.schema, source.reader, source.notices
        self.least_rows, self.likely_rows = source.least_rows, source.n_rows

    def width_of(self, name: str) -> int | None:
        return self.source.width_of(name)

    def is_one_task(self, layout: Layout) -> bool:
        return len(_shares(self.spark, self.source, layout.width)) == 1

    def settings(self, layout: Layout) -> dict[str, object]:
        return super().settings(layout) | {"spark.sql.adaptive.enabled": "false"}

    def folded(self, decoder: Decoder, fold: Fold, schema: pa.Schema) -> DataFrame:
        request = self.source.request(decoder.names, decoder.layout, decoder.placed)

        def task(share: Share) -> Batches:
            return fold(map(decoder, sized_for(decoder.layout, read_share(share, request))))

        return map_pieces(self.spark, task, _shares(self.spark, self.source, decoder.layout.width), schema)

    def stream(
        self, function: StreamFunction, schema: pa.Schema, decoder: Decoder, keep: Sequence[str]
    ) -> Output:
        kinds = [portable_type(self.source.held.field(name).type) for name in keep]
        if any(map(is_vector, kinds)):  # only Spark knows them for vectors, and writes them as such
            return self.general().stream(function, schema, decoder, keep)
        request = self.source.request([*decoder.names, *keep], decoder.layout, decoder.placed)
        positional = _positional([*kinds, *schema.types])

        def task(share: Share) -> Batches:
            batches = (
                (decoder(rows), [portable(rows[name], kind) for name, kind in zip(keep, kinds, strict=True)])
                for rows in sized_for(decoder.layout, read_share(share, request))
            )
            return (pa.record_batch(columns, schema=positional) for columns in function(batches))

        frame = map_pieces(
            self.spark, task, _shares(self.spark, self.source, decoder.layout.width), positional
        )
        return SparkOutput(frame.toDF(*keep, *schema.names), {})

    def gathered(self, long: Sequence[str]) -> Gathered:
        return self.general().gathered(long)


def as_frame(spark: SparkSession, source: Source) -> DataFrame:
    """A DataFrame of what pyarrow reads, for tables that Spark's own readers would refuse or misread.

    Its last column is PLACE.
    """
    request = replace(source.request(source.schema.names), placed=True)
    positional = _positional([*map(portable_type, request.schema.types), pa.int64()])

    def task(share: Share) -> Batches:
        for rows in read_share(share, request):
            yield pa.record_batch(list(map(portable, rows.columns, positional.types)), schema=positional)

    return map_pieces(spark, task, _shares(spark, source, len(positional)), positional).toDF(
        *source.schema.names, PLACE
    )


def _shares(spark: SparkSession, source: Source, width: int) -> list[Share]:
    wave = slots(spark)
    return source.shares(wave * math.ceil(source.n_rows * width / _TASK_CELLS / wave), width)


def _positional(kinds: Sequence[pa.DataType]) -> pa.Schema:
    return pa.schema([(f"c{at}", kind) for at, kind in enumerate(kinds)])
