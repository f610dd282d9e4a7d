"""The local engine: threads of this process, and no JVM. pyarrow and BLAS both work outside Python's lock."""

from __future__ import annotations

import math
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from elemspark.engines.base import Engine, Gathered, Output, Rows, StreamFunction, glance_at
from elemspark.sources.bounded.opening import is_bounded, open_bounded
from elemspark.sources.listing import Listing, list_input
from elemspark.sources.live import LiveFiles
from elemspark.sources.logs import Log, log_of
from elemspark.sources.memory import open_memory
from elemspark.sources.opening import open_files
from elemspark.sources.snapshots import Snapshot
from elemspark.sources.source import Reading, Request, Share, Source, read_share
from elemspark.summaries.aggregation import Result, State, Statistic, fold
from elemspark.table.batch import Batch, Key
from elemspark.table.batching import regrouped, sized_for
from elemspark.table.columns import Layout, require_distinct
from elemspark.table.decode import Decoder
from elemspark.table.types import converted, plain, portable
from elemspark.util.errors import NeedsSpark, listing
from elemspark.util.files import Files, Openable, locate
from elemspark.util.machine import cores
from elemspark.util.progress import Meter, Reached

if TYPE_CHECKING:
    from elemspark.engines.where.condition import Condition


class LocalEngine(Engine):
    """Its temporary files last until `closing` ends."""

    name = "local"
    shares_disk = True
    result_limit = math.inf

    def __init__(self, closing: ExitStack) -> None:
        self.closing = closing
        self._stopped = threading.Event()
        self._done: list[float] = []  # the share of its work that each running or finished task has done
        self._task = threading.local()

    @property
    def slots(self) -> int:
        return cores()

    def locate(self, location: str) -> tuple[Files, str]:
        return locate(location)

    def open(self, data: Any, reading: Reading) -> Rows:
        if isinstance(data, str):
            data = self._files_of(data, reading)
            data = data if isinstance(data, Listing) else data.files(data.version)
        if isinstance(data, LiveFiles):
            source = data.source(cast(Openable, data.store))
        elif isinstance(data, Listing) and is_bounded(data, reading):
            source = open_bounded(data, reading)
        elif isinstance(data, Listing):
            source = open_files(data, reading, self.run, self.slots)
            source = replace(source, notices=[*data.notices, *source.notices])
        else:
            source = open_memory(data, reading)
        source.require_sure(reading)
        if not reading.where:
            return LocalRows(self, source)
        from elemspark.engines.where.condition import Condition

        require_distinct(source.schema.names)
        condition = Condition.parse(reading.where, source.held)
        return LocalRows(self, replace(source, pruned=condition.pruned(source.files)), condition)

    def snapshot(self, data: str, reading: Reading) -> Snapshot:
        files = self._files_of(data, reading)
        return (
            Snapshot.from_listing(files)
            if isinstance(files, Listing)
            else Snapshot.from_log(files, files.version)
        )

    def _files_of(self, data: str, reading: Reading) -> Listing | Log:
        if data.startswith("table:") or reading.input_format == "jdbc":
            raise NeedsSpark("the input is a table of a catalog or a database")
        if reading.reader == "general":
            raise NeedsSpark("--reader general is its own")
        if (listed := list_input(*locate(data), reading.input_format)).entries is not None:
            return listed
        if reading.options:
            raise NeedsSpark(f"the option {listing(reading.options)} is for its {listed.format} reader")
        return log_of(listed)

    def run(self, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """In the order of the pieces. The first failure stops the other tasks at their next `advance`."""
        self._done = [0.0] * len(pieces)
        self._stopped.clear()

        def task(i: int) -> Any:
            self._task.at = i
            result = function(pieces[i])
            self._done[i] = 1
            return result

        if (n_threads := min(self.slots, len(pieces))) <= 1:  # BLAS then has all the cores
            return [task(i) for i in range(len(pieces))]
        with threadpool_limits(self.slots // n_threads, "blas"), ThreadPoolExecutor(n_threads) as pool:
            futures = [pool.submit(task, i) for i in range(len(pieces))]
            try:
                finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
                return [future.result() for future in futures if future in finished]
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)

    def advance(self, share: float) -> None:
        """The calling task has done this much more of its work."""
        if self._stopped.is_set():
            raise CancelledError
        self._done[self._task.at] += share

    def generate(
        self, function: Callable[[Any], Iterable[pa.RecordBatch]], pieces: Sequence[Any], schema: pa.Schema
    ) -> Output:
        return LocalOutput(self, function, pieces, schema)

    def sorted(self, rows: Output, keys: Sequence[str], n_cells: float, whole: int = 0) -> Rows:
        from elemspark.engines.sorting import sorted_source

        assert isinstance(rows, LocalOutput)
        return LocalRows(self, sorted_source(rows, keys, whole, self.temporary_folder()))

    def temporary_folder(self) -> str:
        return self.closing.enter_context(tempfile.TemporaryDirectory(prefix="elemspark-"))

    def meter(self) -> Meter:
        self._done = []
        return lambda sizes: Reached(sum(self._done) / max(len(self._done), 1))


@dataclass(frozen=True)
class LocalOutput(Output):
    engine: LocalEngine
    function: Callable[[Any], Iterable[pa.RecordBatch]]
    pieces: Sequence[Any]
    schema: pa.Schema

    def write(self, folder: str, **options: Any) -> None:
        """A file a piece, in their order. They are hidden until all are whole."""
        files, _ = locate(folder)

        def write_piece(i: int) -> str:
            name = f"part-{i:05}.parquet"
            with (
                files.create(f"{folder}/.{name}") as stream,
                pq.ParquetWriter(stream, self.schema, write_page_checksum=True, **options) as writer,
            ):
                for rows in self.function(self.pieces[i]) if self.pieces else ():
                    writer.write_batch(rows)
            return name

        for name in self.engine.run(write_piece, range(max(len(self.pieces), 1))):
            files.move(f"{folder}/.{name}", f"{folder}/{name}")
        files.write(f"{folder}/_SUCCESS", b"")

    def write_all_but(self, name: str, folder: str) -> list[Any]:
        values = list[Any]()

        def function(piece: Any) -> Iterator[pa.RecordBatch]:
            for rows in self.function(piece):
                values.extend(rows[name].drop_null().to_pylist())
                yield rows

        replace(self, function=function).without(name).write(folder)
        return values

    def without(self, name: str) -> LocalOutput:
        def function(piece: Any) -> Iterator[pa.RecordBatch]:
            return (rows.drop_columns([name]) for rows in self.function(piece))

        return replace(self, function=function, schema=self.schema.remove(self.schema.get_field_index(name)))

    def in_order_of(self, name: str) -> Output:
        rows = self.engine.sorted(self, [name], 0)
        return rows.map(lambda batch: [], pa.schema([]), Decoder(Layout((), {})), self.schema.names)

    def collect(self) -> pa.Table:
        parts = self.engine.run(lambda piece: list(self.function(piece)), self.pieces)
        return pa.Table.from_batches([rows for part in parts for rows in part], self.schema)


class LocalRows(Rows):
    source: Source

    def __init__(self, engine: LocalEngine, source: Source, condition: Condition | None = None) -> None:
        self.engine, self.source, self.condition = engine, source, condition
        self.schema, self.reader, self.notices = source.schema, source.reader, source.notices
        self.least_rows, self.orders = 0 if condition else source.least_rows, source.orders
        self.likely_rows = source.n_rows

    @property
    def local_tasks(self) -> int:
        return len(self._shares(2**30))

    def width_of(self, name: str) -> int | None:
        return self.source.width_of(name)

    def narrowed(self, change: Callable[[Source], Source]) -> LocalRows:
        return LocalRows(self.engine, change(self.source), self.condition)

    def glance(self, decoder: Decoder) -> tuple[list[Batch], bool]:
        if self.condition:
            return glance_at(self.source, decoder, self.condition.filtered, self.condition.names)
        return glance_at(self.source, decoder)

    def aggregate(
        self, statistic: Statistic[State, Result], decoder: Decoder, by: Sequence[str] = ()
    ) -> dict[Key, Result]:
        keyed = replace(decoder, by=tuple(by))
        request = self._request(keyed.names, keyed.layout, keyed.placed)

        def task(share: Share) -> dict[Key, State]:
            return fold(statistic, map(keyed, sized_for(keyed.layout, self._read(share, request))))

        partials, totals = self.engine.run(task, self._shares(keyed.layout.width)), dict[Key, State]()
        while partials:  # each is let go once it is merged
            for key, state in partials.pop(0).items():
                totals[key] = statistic.merge(totals[key], state) if key in totals else state
        return {key: statistic.finish(state) for key, state in totals.items()}

    def stream(
        self, function: StreamFunction, schema: pa.Schema, decoder: Decoder, keep: Sequence[str]
    ) -> Output:
        request = self._request([*decoder.names, *keep], decoder.layout, decoder.placed)
        kinds = {name: plain(self.source.held.field(name).type) for name in keep}
        whole = pa.schema([*kinds.items(), *schema])

        def task(share: Share) -> Iterator[pa.RecordBatch]:
            batches = (
                (decoder(rows), [converted(rows[name], kind) for name, kind in kinds.items()])
                for rows in sized_for(decoder.layout, self._read(share, request))
            )
            return (pa.record_batch(columns, schema=whole) for columns in function(batches))

        return self.engine.generate(task, self._shares(decoder.layout.width), whole)

    def gathered(self, long: Sequence[str]) -> Gathered:
        from elemspark.engines import gather

        request = self._request(long)
        lines = gather.line_schema([self.source.held.field(name).type for name in long])

        def task(share: Share) -> Iterator[pa.RecordBatch]:
            for rows in regrouped(self._read(share, request), gather.LINES_A_GROUP):
                arrays = [portable(rows[name], kind) for name, kind in zip(long, lines.types, strict=True)]
                yield pa.record_batch(arrays, schema=lines)

        folder = self.engine.temporary_folder()
        self.engine.generate(task, self._shares(len(long)), lines).write(f"{folder}/lines")
        path = gather.write_gathered(folder, long)
        source = open_files(list_input(*locate(path), None), Reading(), self.engine.run, 1)
        rows = LocalRows(self.engine, replace(source, reader=self.reader, notices=self.notices))
        return Gathered(rows, partial(gather.distinct_names, folder))

    def _shares(self, width: int) -> list[Share]:
        return self.source.shares(self.engine.slots, width)

    def _request(self, names: Sequence[str], layout: Layout | None = None, placed: bool = False) -> Request:
        return self.source.request(
            [*names, *(self.condition.names if self.condition else ())], layout, placed
        )

    def _read(self, share: Share, request: Request) -> Iterator[pa.RecordBatch]:
        n_rows = sum(stretch.n_rows for stretch in share)

        def counted() -> Iterator[pa.RecordBatch]:
            for rows in read_share(share, request):
                yield rows
                self.engine.advance(rows.num_rows / n_rows)

        return self.condition.filtered(counted()) if self.condition else counted()
