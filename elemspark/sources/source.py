"""What every source gives an engine: a schema, and files whose chunks can be read apart."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.table.batching import batch_rows
from elemspark.table.columns import Layout
from elemspark.table.decode import PLACE, common_length, levels_of
from elemspark.table.predicate import Term, passing
from elemspark.util.arrays import spans, starts
from elemspark.util.errors import NeedsSpark
from elemspark.util.notices import Notice

_SMALL_CELLS = 2**20  # below this, a second task costs more than it saves

# Where rows are not counted before the scan, each file and each of its chunks has this many places.
FILE_PLACES, CHUNK_PLACES = 2**42, 2**27
# A large chunk is shared by one task for so many columns, whose products then outweigh decoding it again.
_COLUMNS_A_PART, _MOST_PARTS = 50, 16
_PILOT = 1 / 8  # of a task's rows
_FEW_TESTED = 0.25  # up to this share of the columns, those of a condition are looked at first
# A glance decodes a page of each column for each run, which takes as long as scanning 30,000 rows.
_GLANCE_CELLS, _LEAST_GLANCE_ROWS, _MOST_GLANCE_ROWS = 2**20, 512, 2**13
_WHOLE_CELLS, _MOST_WHOLE_ROWS = 2**21, 2**16
_GLANCE_PAGES, _MOST_RUNS, _ROWS_A_RUN = 1024, 8, 2**21
_MOST_PASSED = 8  # rows that it reads for each one that it wants, under a condition
Filter = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
_WORST_GUESS = 2  # how many times too high a guess at the rows is allowed to be


@dataclass(frozen=True)
class Reading:
    """How to open an input.

    CSV, JSON and pandas leave open whether text is numbers. `as_text` picks from a table's names the columns
    that stay as they were written, and `unused` those that nothing will read. `missing_words` are the user's,
    and `codes` has those of single columns. `as_numbers` picks the columns whose value labels are not wanted.
    `named` picks those that an option names, since dates and times are read only then.
    With `names_first`, text has one row of names, whatever they and the rows under them look like.
    Unless `placed`, no pass will ask for the rows' places, which take Spark two more copies of each row.
    """

    input_format: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    reader: str = "auto"
    as_text: Callable[[Sequence[str]], set[str]] = lambda names: set()
    unused: Callable[[Sequence[str]], set[str]] = lambda names: set()
    missing_words: tuple[str, ...] = ()
    placed: bool = True
    named: Callable[[Sequence[str]], set[str]] = set
    codes: Callable[[Sequence[str]], Mapping[str, Collection[str]]] = lambda names: {}
    as_numbers: Callable[[Sequence[str]], set[str]] = lambda names: set()
    names_first: bool = False

    @property
    def lower_options(self) -> dict[str, str]:
        """Their names are matched without regard to case, as in Spark."""
        return {key.lower(): value for key, value in self.options.items()}


@dataclass(frozen=True)
class Request:
    """The columns to read, which of them will be decoded as `categories`, and the most rows in a batch.

    With `placed`, batches also have the column PLACE. They have only the rows that meet all `conditions`.
    """

    schema: pa.Schema
    batch_rows: int
    categories: frozenset[str] = frozenset()
    placed: bool = False
    conditions: tuple[Term, ...] = ()


@dataclass(frozen=True)
class GlanceSize:
    """A table of up to `whole_rows` is read whole, and of a longer one `sampled_rows` in a few runs."""

    whole_rows: int
    sampled_rows: int
    most_runs: int

    @classmethod
    def for_width(cls, width: int) -> GlanceSize:
        sampled = int(np.clip(_GLANCE_CELLS // width, _LEAST_GLANCE_ROWS, _MOST_GLANCE_ROWS))
        whole = int(np.clip(_WHOLE_CELLS // width, sampled, _MOST_WHOLE_ROWS))
        return cls(whole, sampled, int(np.clip(_GLANCE_PAGES // width, 1, _MOST_RUNS)))

    def n_runs(self, n_rows: float) -> int:
        return min(int(n_rows // _ROWS_A_RUN) + 1, self.most_runs)


class File(Protocol):
    """It is pickled into the tasks that read it."""

    @property
    def chunk_rows(self) -> Sequence[float]:
        """The rows in each chunk, or a guess at them."""

    @property
    def partitions(self) -> Mapping[str, pa.Scalar]: ...

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class Stretch:
    """Consecutive chunks of a file. `place` is that of their first row, and the rest follow if `counted`.

    Of one large chunk, it may be only the rows `part`.
    """

    file: File
    chunks: range
    place: int
    counted: bool
    part: slice | None = None

    @property
    def n_rows(self) -> float:
        return (
            self.part.stop - self.part.start
            if self.part
            else sum(self.file.chunk_rows[i] for i in self.chunks)
        )

    def only(self, chunk: int) -> Stretch:
        before = range(self.chunks.start, chunk)
        skipped = sum(self.file.chunk_rows[i] for i in before) if self.counted else len(before) * CHUNK_PLACES
        return replace(self, chunks=range(chunk, chunk + 1), place=self.place + int(skipped))

    def read(self, request: Request) -> Iterator[pa.RecordBatch]:
        if not request.conditions:
            return self.every_row(request)
        stretches = self.with_hits(request) if self.counted else [self]
        return (
            rows.filter(passing(request.conditions, rows))
            for stretch in stretches
            for rows in stretch.every_row(request)
        )

    def with_hits(self, request: Request) -> Iterator[Stretch]:
        """Without the chunks in which no row passes, as the conditions' own columns show."""
        tested = {field.name for term in request.conditions for field in term.fields}
        schema = pa.schema([field for field in request.schema if field.name in tested])
        if len(schema) > _FEW_TESTED * len(request.schema):
            yield self
            return
        ends = starts(np.array([self.file.chunk_rows[i] for i in self.chunks]))
        has_hits, seen = np.zeros(len(self.chunks), bool), 0
        for rows in self.file.read(self.chunks, replace(request, schema=schema)):
            hits = seen + np.asarray(pc.indices_nonzero(passing(request.conditions, rows)), np.int64)
            has_hits |= np.diff(np.searchsorted(hits, ends)) > 0
            seen += rows.num_rows
        for begin, end in (
            np.flatnonzero(np.diff(has_hits, prepend=False, append=False)).reshape(-1, 2).tolist()
        ):
            yield replace(self, chunks=self.chunks[begin:end], place=self.place + int(ends[begin]))

    def every_row(self, request: Request) -> Iterator[pa.RecordBatch]:
        if not request.placed:
            yield from self._within_part(self.file.read(self.chunks, request))
            return
        for i, chunks in enumerate([self.chunks] if self.counted else [range(c, c + 1) for c in self.chunks]):
            place = self.place + i * CHUNK_PLACES + (self.part.start if self.part else 0)
            for rows in self._within_part(self.file.read(chunks, request)):
                yield rows.append_column(PLACE, pa.array(np.arange(place, place := place + rows.num_rows)))

    def _within_part(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """pyarrow cannot begin inside a row group, so the rows before the part are decoded and dropped."""
        if not self.part:
            yield from batches
            return
        seen = 0
        for rows in batches:
            yield rows[max(self.part.start - seen, 0) : self.part.stop - seen]
            if (seen := seen + rows.num_rows) >= self.part.stop:
                return


Share = list[Stretch]  # what one task reads


@dataclass(frozen=True)
class Source:
    """Columns are planned by `schema`. Batches have it too, unless `held_as` gives them other types.

    With `counted`, the files' `chunk_rows` are exact. Those at the positions `pruned` are not read,
    and the rows of the others count where they meet all the `conditions`.
    `doubts` has the columns that Spark may read otherwise, each with the reason.
    """

    schema: pa.Schema
    files: Sequence[File]
    notices: Sequence[Notice] = ()
    reader: str = "direct"
    held_as: pa.Schema | None = None
    counted: bool = False
    pruned: frozenset[int] = frozenset()
    conditions: tuple[Term, ...] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)

    def require_sure(self, reading: Reading) -> None:
        """Raises NeedsSpark where a doubtful column will be read."""
        if not self.doubts:
            return
        tested = {field.name for term in self.conditions for field in term.fields}
        if doubtful := sorted(self.doubts.keys() & (tested | reading.named(self.held.names))):
            raise NeedsSpark(f"the column {doubtful[0]!r} is used, and {self.doubts[doubtful[0]]}")

    @property
    def n_rows(self) -> float:
        return sum(sum(file.chunk_rows) for i, file in enumerate(self.files) if i not in self.pruned)

    @property
    def least_rows(self) -> float:
        return 0 if self.conditions else self.n_rows / (1 if self.counted else _WORST_GUESS)

    @cached_property
    def first_places(self) -> list[int]:
        """The place of each file's first row."""
        sizes = [int(sum(file.chunk_rows)) if self.counted else FILE_PLACES for file in self.files]
        return list(accumulate(sizes, initial=0))[:-1]

    @property
    def held(self) -> pa.Schema:
        return self.schema if self.held_as is None else self.held_as

    def request(self, names: Iterable[str], layout: Layout | None = None, placed: bool = False) -> Request:
        """For these columns, with batches that suit the `layout` if they will be decoded by one."""
        tested = (field.name for term in self.conditions for field in term.fields)
        schema = pa.schema([self.held.field(name) for name in dict.fromkeys([*names, *tested])])
        if layout is None:
            return Request(schema, batch_rows(8 * len(schema)), conditions=self.conditions)
        categories = frozenset(
            column.name for column in layout.columns if column.kind == "categorical" and not column.path
        )
        return Request(schema, batch_rows(layout.width), categories, placed, self.conditions)

    def shares(self, n_tasks: int, width: int, n_pilots: int = 0) -> list[Share]:
        """At most `n_tasks` runs of chunks, in order and with about equal numbers of rows.

        Up to `n_pilots` short ones come before them.
        """
        total, before = self.n_rows, 0.0
        n_tasks = n_tasks if total * width > _SMALL_CELLS else 1
        ends = list(accumulate([_PILOT] * (n_pilots * (n_tasks > 1)) + [1] * n_tasks))
        shares: dict[int, Share] = {}
        most_parts = min(max(width // _COLUMNS_A_PART, 2), _MOST_PARTS) if self.counted else 1
        for position, (file, place) in enumerate(zip(self.files, self.first_places, strict=True)):
            for i, n_rows in enumerate(() if position in self.pruned else file.chunk_rows):
                n_parts = min(round(n_rows * n_tasks / total), most_parts) if n_rows else 0
                parts: Sequence[slice | None] = (
                    list(spans(int(n_rows), -(-int(n_rows) // n_parts)))
                    if n_parts > 1
                    else [None] * bool(n_rows)
                )
                for part in parts:
                    stretch = Stretch(file, range(i, i + 1), place, self.counted, part)
                    share = shares.setdefault(
                        bisect(ends, (before + stretch.n_rows / 2) * ends[-1] / total), []
                    )
                    if share and share[-1].file is file and not (part or share[-1].part):
                        share[-1] = replace(share[-1], chunks=range(share[-1].chunks.start, i + 1))
                    else:
                        share.append(stretch)
                    before += stretch.n_rows
                place += int(n_rows) if self.counted else CHUNK_PLACES
        return list(shares.values())

    def batches(self, request: Request) -> Iterator[pa.RecordBatch]:
        """All the rows, in this thread."""
        return (rows for share in self.shares(1, 1) for rows in read_share(share, request))

    def glance(
        self, request: Request, size: GlanceSize, kept: Filter = iter
    ) -> tuple[list[pa.RecordBatch], bool]:
        """Read a small table whole, and the first rows of a few chunks of any other. Also say which it was.

        The chunks are evenly spaced, and follow from the files alone. `kept` applies any other condition.
        """
        chunks = [
            (stretch, chunk) for share in self.shares(1, 1) for stretch in share for chunk in stretch.chunks
        ]
        is_small = self.n_rows <= size.whole_rows
        n_runs = 1 if is_small else min(size.n_runs(self.n_rows), len(chunks))
        wanted = size.whole_rows * _WORST_GUESS if is_small else size.sampled_rows // n_runs
        request = replace(request, batch_rows=min(request.batch_rows, wanted), placed=True)
        runs = [
            _first_rows((stretch.only(chunk) for stretch, chunk in chunks[begin:end]), request, wanted, kept)
            for begin, end in pairwise(run * len(chunks) // n_runs for run in range(n_runs + 1))
        ]
        return [rows for batches, _ in runs for rows in batches], all(is_all for _, is_all in runs)

    @cached_property
    def orders(self) -> dict[str, Sequence[str]]:
        """The levels of each ordered category, as the first rows list them."""
        names = [one.name for one in self.schema if pa.types.is_dictionary(one.type) and one.type.ordered]
        request = replace(self.request(names), batch_rows=100, categories=frozenset(names))
        for rows in self.batches(request) if names else ():
            return {name: levels_of(rows[name], name) for name in names}
        return {}

    def width_of(self, name: str) -> int | None:
        """The length of the first arrays in a column, if they agree."""
        for rows in self.batches(replace(self.request([name]), batch_rows=100)):
            if rows[name].null_count < rows.num_rows:
                return common_length(rows[name])
        return None


def read_share(share: Share, request: Request) -> Iterator[pa.RecordBatch]:
    return (rows for stretch in share for rows in stretch.read(request) if rows.num_rows)


def _first_rows(
    chunks: Iterable[Stretch], request: Request, wanted: int, kept: Filter
) -> tuple[list[pa.RecordBatch], bool]:
    """Up to `wanted` rows, and whether the chunks have no more. A narrow condition ends it early."""
    batches: list[pa.RecordBatch] = []
    n_read, n_kept = 0.0, 0
    for chunk in chunks:
        if n_read >= _MOST_PASSED * wanted:
            return batches, False
        if request.conditions and chunk.counted and not list(chunk.with_hits(request)):
            n_read += chunk.n_rows
            continue
        for rows in chunk.every_row(request):
            n_read += rows.num_rows
            passed = rows.filter(passing(request.conditions, rows)) if request.conditions else rows
            for some in kept([passed] if passed.num_rows else []):
                batches.append(some[: wanted - n_kept])
                n_kept += batches[-1].num_rows
            if n_kept >= wanted or n_read >= _MOST_PASSED * wanted:
                return batches, False
    return batches, True
