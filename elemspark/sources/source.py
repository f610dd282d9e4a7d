"""What every source gives an engine: a schema, and files whose chunks can be read apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import pyarrow as pa

from elemspark.table.batching import batch_rows
from elemspark.table.columns import Layout
from elemspark.table.decode import common_length

_SMALL_CELLS = 2**20  # below this, a second task costs more than it saves


@dataclass(frozen=True)
class Reading:
    """How to open an input.

    CSV, JSON and pandas leave open whether text is numbers. `as_text` picks from a table's names the columns
    that stay as they were written, and `unused` those that nothing will read.
    """

    input_format: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    reader: str = "auto"
    as_text: Callable[[Sequence[str]], set[str]] = lambda names: set()
    unused: Callable[[Sequence[str]], set[str]] = lambda names: set()


@dataclass(frozen=True)
class Request:
    """The columns to read, which of them will be decoded as `categories`, and the most rows in a batch."""

    schema: pa.Schema
    batch_rows: int
    categories: frozenset[str] = frozenset()


class File(Protocol):
    """It is pickled into the tasks that read it."""

    @property
    def chunk_rows(self) -> Sequence[float]:
        """The rows in each chunk, or a guess at them."""

    @property
    def partitions(self) -> Mapping[str, pa.Scalar]: ...

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]: ...


Share = list[tuple[File, range]]  # what one task reads


@dataclass(frozen=True)
class Source:
    """Columns are planned by `schema`. Batches have it too, unless `held_as` gives them other types."""

    schema: pa.Schema
    files: Sequence[File]
    notices: Sequence[str] = ()
    reader: str = "direct"
    held_as: pa.Schema | None = None

    @property
    def n_rows(self) -> float:
        return sum(sum(file.chunk_rows) for file in self.files)

    @property
    def held(self) -> pa.Schema:
        return self.schema if self.held_as is None else self.held_as

    def request(self, names: Iterable[str], layout: Layout | None = None) -> Request:
        """For these columns, with batches that suit the `layout` if they will be decoded by one."""
        schema = pa.schema([self.held.field(name) for name in dict.fromkeys(names)])
        if layout is None:
            return Request(schema, batch_rows(8 * len(schema)))
        categories = frozenset(column.name for column in layout.columns if column.kind == "categorical")
        return Request(schema, batch_rows(layout.width), categories)

    def shares(self, n_tasks: int, width: int) -> list[Share]:
        """At most `n_tasks` runs of chunks, in order and with about equal numbers of rows."""
        total, before = self.n_rows, 0.0
        n_tasks = n_tasks if total * width > _SMALL_CELLS else 1
        shares: dict[int, Share] = {}
        for file in self.files:
            for at, n_rows in enumerate(file.chunk_rows):
                if n_rows:
                    share = shares.setdefault(int((before + n_rows / 2) * n_tasks / total), [])
                    first = share.pop()[1].start if share and share[-1][0] is file else at
                    share.append((file, range(first, at + 1)))
                    before += n_rows
        return list(shares.values())

    def batches(self, request: Request) -> Iterator[pa.RecordBatch]:
        """All the rows, in this thread."""
        return (rows for share in self.shares(1, 1) for rows in read_share(share, request))

    def width_of(self, name: str) -> int | None:
        """The length of the first arrays in a column, if they agree."""
        for rows in self.batches(replace(self.request([name]), batch_rows=100)):
            if rows[name].null_count < rows.num_rows:
                return common_length(rows[name])
        return None


def read_share(share: Share, request: Request) -> Iterator[pa.RecordBatch]:
    return (rows for file, chunks in share for rows in file.read(chunks, request) if rows.num_rows)
