"""The direct reader: Spark schedules and retries the tasks, and each decodes its own files with pyarrow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from elemspark.engines.base import Gathered, Output, Rows, StreamFunction, glance_at
from elemspark.engines.spark.compat import slots
from elemspark.engines.spark.handed import ONE_AT_A_TIME, Contents, HandedFiles, map_files
from elemspark.engines.spark.jobs import map_pieces
from elemspark.engines.spark.output import SparkOutput
from elemspark.engines.spark.readers.general import of_this_task
from elemspark.engines.spark.readers.places import within_store
from elemspark.engines.spark.rows import Fold, SparkRows
from elemspark.engines.spark.task import Batches
from elemspark.sources.source import Request, Share, Source, read_share
from elemspark.table.batch import Batch
from elemspark.table.batching import sized_for
from elemspark.table.columns import Layout
from elemspark.table.decode import PLACE, Decoder
from elemspark.table.types import is_vector, portable, portable_type
from elemspark.util import progress

# Each task ends by shuffling a p x p partial, so tasks are few and long; but no longer than this many
# cells, so that a retry is cheap.
_TASK_CELLS = 2**31
# Before tasks that take seconds, a wave of short ones shows the progress bar their speed.
_LONG_ROWS, _LONG_CELLS = 2**16, 2**29
_COLUMNS_A_DECODING = 500  # whose products with a cell take as long as reading it

Task = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]]


class DirectRows(SparkRows):
    """`general` opens the same table for the general reader, for what Spark itself must do.

    That includes scoring, where a kept column's type is one for which `keeps_better` holds.
    With `handed`, which the source's files are opened by, Spark fetches the bytes.
    """

    source: Source

    def __init__(
        self,
        spark: SparkSession,
        source: Source,
        general: Callable[[], Rows],
        handed: HandedFiles | None = None,
        keeps_better: Callable[[pa.DataType], bool] = is_vector,
    ) -> None:
        self.spark, self.source, self.general = spark, source, general
        self.handed, self.keeps_better = handed, keeps_better
        self.schema, self.reader, self.notices = source.schema, source.reader, source.notices
        self.least_rows, self.likely_rows = source.least_rows, source.n_rows

    def width_of(self, name: str) -> int | None:
        return self.source.width_of(name)

    def narrowed(self, change: Callable[[Source], Source]) -> DirectRows | None:
        if self.handed:
            return None
        return DirectRows(self.spark, change(self.source), self.general, None, self.keeps_better)

    def glance(self, decoder: Decoder) -> tuple[list[Batch], bool]:
        """Bytes that only Hadoop reaches would come to this process too slowly."""
        return self.general().glance(decoder) if self.handed else glance_at(self.source, decoder)

    def n_tasks(self, layout: Layout) -> float:
        return len(_shares(self.spark, self.source, layout.width))

    def settings(self, layout: Layout) -> dict[str, object]:
        return super().settings(layout) | {"spark.sql.adaptive.enabled": "false"} | self._handing

    def folded(self, decoder: Decoder, fold: Fold, schema: pa.Schema) -> DataFrame:
        is_filtered = bool(self.source.conditions)

        def task(batches: Iterator[pa.RecordBatch]) -> Batches:
            decoded = map(decoder, sized_for(decoder.layout, batches))
            return fold(map(of_this_task, decoded) if is_filtered else decoded)

        request = self.source.request(decoder.names, decoder.layout, decoder.placed)
        return self._mapped(task, request, decoder.layout.width, schema)

    def stream(
        self, function: StreamFunction, schema: pa.Schema, decoder: Decoder, keep: Sequence[str]
    ) -> Output:
        kinds = [portable_type(self.source.held.field(name).type) for name in keep]
        if any(map(self.keeps_better, kinds)):
            return self.general().stream(function, schema, decoder, keep)
        positional = _positional([*kinds, *schema.types])

        def task(batches: Iterator[pa.RecordBatch]) -> Batches:
            pairs = (
                (decoder(rows), [portable(rows[name], kind) for name, kind in zip(keep, kinds, strict=True)])
                for rows in sized_for(decoder.layout, batches)
            )
            return (pa.record_batch(columns, schema=positional) for columns in function(pairs))

        request = self.source.request([*decoder.names, *keep], decoder.layout, decoder.placed)
        frame = self._mapped(task, request, decoder.layout.width, positional)
        return SparkOutput(frame.toDF(*keep, *schema.names), self._handing)

    def gathered(self, long: Sequence[str]) -> Gathered:
        return self.general().gathered(long)

    @property
    def _handing(self) -> dict[str, object]:
        return dict(ONE_AT_A_TIME) if self.handed else {}

    def _mapped(self, task: Task, request: Request, width: int, schema: pa.Schema) -> DataFrame:
        shares, handed = _shares(self.spark, self.source, width), self.handed
        if not (handed and shares):
            progress.note_tasks([sum(stretch.n_rows for stretch in share) for share in shares])
            return map_pieces(self.spark, lambda share: task(read_share(share, request)), shares, schema)
        paths = dict(zip(map(id, self.source.files), handed.sizes, strict=True))
        [whole] = self.source.shares(1, width)
        stretches = {within_store(paths[id(one.file)]): (paths[id(one.file)], one) for one in whole}

        def read(files: Contents) -> Iterator[pa.RecordBatch]:
            for name, content in files:
                path, stretch = stretches[within_store(name)]
                handed.holds = {path: pa.py_buffer(content)}
                yield from read_share([stretch], request)
            handed.holds = {}

        needed = [path for path, _ in stretches.values()]
        return map_files(self.spark, needed, len(shares), lambda files: task(read(files)), schema)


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
    n_tasks = wave * max(math.ceil(source.n_rows * width / _TASK_CELLS / wave), 1)
    n_rows = source.n_rows / n_tasks
    is_long = n_rows >= _LONG_ROWS and n_rows * width * (1 + width / _COLUMNS_A_DECODING) >= _LONG_CELLS
    return source.shares(n_tasks, width, wave * is_long)


def _positional(kinds: Sequence[pa.DataType]) -> pa.Schema:
    return pa.schema([(f"c{i}", kind) for i, kind in enumerate(kinds)])
