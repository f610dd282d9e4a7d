"""What the pipeline asks of an engine. It does not know which one it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from elemspark.engines.scratch import Folder, ScratchStore, SharedScratch
from elemspark.estimation.elementary.shrinkage import Shrinkage, run_here
from elemspark.lake.store import Attempt
from elemspark.model.tables import Tables
from elemspark.model.variables import Orders
from elemspark.sources.snapshots import Snapshot
from elemspark.sources.source import Filter, GlanceSize, Reading, Source
from elemspark.summaries.aggregation import Result, State, Statistic
from elemspark.table.batch import Batch, Key
from elemspark.table.batching import sized_for
from elemspark.table.decode import Decoder
from elemspark.util.files import Files
from elemspark.util.notices import Notice
from elemspark.util.progress import Meter

RowFunction = Callable[[Batch], Sequence[pa.Array]]  # gives a value for each row, in each of its columns
# From one task's batches, each with its kept columns, to runs of rows that have those and then new columns.
StreamFunction = Callable[[Iterator[tuple[Batch, list[pa.Array]]]], Iterable[Sequence[pa.Array]]]


def is_spark_frame(data: Any) -> bool:
    """Told without importing pyspark, and for classic and Connect sessions alike."""
    return hasattr(type(data), "sparkSession")


def glance_at(
    source: Source, decoder: Decoder, kept: Filter = iter, tested: Sequence[str] = ()
) -> tuple[list[Batch], bool]:
    """`Rows.glance` of a source. `kept` is a condition on the columns `tested`."""
    request = source.request([*decoder.names, *tested], decoder.layout)
    batches, is_whole = source.glance(request, GlanceSize.for_width(decoder.layout.width), kept)
    return list(map(decoder, sized_for(decoder.layout, batches))), is_whole


class Output(ABC):
    """Rows that tasks make once they are asked for."""

    @abstractmethod
    def write(self, folder: str) -> None:
        """As Parquet files in a new folder, which is a path from `Engine.locate`."""

    @abstractmethod
    def write_all_but(self, name: str, folder: str) -> list[Any]:
        """`write` without this column, and return those of its values that are not null."""

    @abstractmethod
    def without(self, name: str) -> Output: ...

    @abstractmethod
    def in_order_of(self, name: str) -> Output: ...

    @abstractmethod
    def collect(self) -> pa.Table: ...


class Rows(ABC):
    """An opened table, with --where applied. Each pass reads it again."""

    schema: pa.Schema
    reader: str
    notices: Sequence[Notice]
    least_rows: float = 0  # that it is known to have
    likely_rows = float("inf")  # by its footers or its size, where it has either
    source: Source | None = None  # where pyarrow decodes the files
    orders: Orders = MappingProxyType({})
    former_columns: Sequence[str] = ()  # of the tidy or transposed table that it was made from

    @property
    @abstractmethod
    def local_tasks(self) -> int:
        """How many of its tasks share this machine's memory."""

    @abstractmethod
    def width_of(self, name: str) -> int | None:
        """The length of the first arrays in a column, if they agree."""

    @abstractmethod
    def glance(self, decoder: Decoder) -> tuple[list[Batch], bool]:
        """Decode a few thousand rows in this process, and say whether they are all. It makes no pass."""

    @abstractmethod
    def aggregate(
        self, statistic: Statistic[State, Result], decoder: Decoder, by: Sequence[str] = ()
    ) -> dict[Key, Result]:
        """The statistic for each combination of levels that the columns `by` have; with none, under ()."""

    @abstractmethod
    def stream(
        self, function: StreamFunction, schema: pa.Schema, decoder: Decoder, keep: Sequence[str]
    ) -> Output:
        """The columns `keep`, and beside them those of `schema`. The decoder must drop no row."""

    def in_place_of(self, given: Rows) -> Rows:
        """Mark these rows as the `given` ones in another shape, with their reader and their notices."""
        self.reader, self.notices, self.former_columns = given.reader, given.notices, given.schema.names
        return self

    def narrowed(self, change: Callable[[Source], Source]) -> Rows | None:
        """With fewer files or more conditions in its source; or None where Spark reads the rows."""
        return None

    def map(self, function: RowFunction, schema: pa.Schema, decoder: Decoder, keep: Sequence[str]) -> Output:
        """`stream`, for a function that needs no other row."""
        return self.stream(
            lambda batches: ([*kept, *function(batch)] for batch, kept in batches), schema, decoder, keep
        )

    @abstractmethod
    def gathered(self, long: Sequence[str]) -> Gathered:
        """For a table of one cell a line, whose columns `long` are ROW, VARIABLE and perhaps VALUE."""


@dataclass(frozen=True)
class Gathered:
    """`rows` has a line for each ROW, with a list of its (name, value) in the column VARIABLE.

    `variables(most)` gives up to that many distinct names.
    """

    rows: Rows
    variables: Callable[[int], list[str]]


class Engine(ABC):
    name: str
    shares_disk: bool  # whether they all run on this machine
    result_limit: float  # bytes that a pass may bring back

    @property
    @abstractmethod
    def slots(self) -> int:
        """The tasks that run at once."""

    @abstractmethod
    def locate(self, location: str) -> tuple[Files, str]:
        """The file system of a path or URI, and its full form."""

    @abstractmethod
    def open(self, data: Any, reading: Reading) -> Rows:
        """`data` is a path, `table:NAME`, a Spark DataFrame, a table in memory, or files of a snapshot."""

    @abstractmethod
    def snapshot(self, data: str, reading: Reading) -> Snapshot:
        """List the files of a path or `table:NAME`. Raises NeedsSpark where its rows are not just those."""

    @abstractmethod
    def run(self, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """`function` of each piece, as one task each."""

    @abstractmethod
    def generate(
        self, function: Callable[[Any], Iterable[pa.RecordBatch]], pieces: Sequence[Any], schema: pa.Schema
    ) -> Output:
        """The rows that `function` makes of each piece."""

    @abstractmethod
    def sorted(self, rows: Output, keys: Sequence[str], n_cells: float, whole: int = 0) -> Rows:
        """Each task gets one stretch of the order. Rows that share the first `whole` keys stay together."""

    @abstractmethod
    def meter(self) -> Meter:
        """Follow the tasks that start from now on."""

    def scratch(self, files: Files, folder: str, rows: Rows, decoder: Decoder) -> ScratchStore:
        """For the tile solver's copy of these rows, in a new folder from `locate`."""
        shared = files.for_tasks(writing=True)
        assert shared is not None
        return SharedScratch(Folder(shared, folder), self.run, self.slots)

    def remove_scratch(self, files: Files, folder: str) -> None:
        files.delete(folder)

    def shrink(self, attempt: Attempt | None, job: Shrinkage) -> Tables:
        """The last step of the elementary method. An engine may stage its tables in the attempt."""
        return run_here(job)
