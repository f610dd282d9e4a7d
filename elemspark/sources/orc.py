"""ORC, a stripe at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyarrow import orc

from elemspark.sources.source import Request
from elemspark.table.batching import regrouped


class Orc:
    """Implements `columnar.Format`."""

    name = "ORC"
    counted = False

    def footer(self, stream: pa.NativeFile) -> tuple[pa.Schema, list[float]]:
        """pyarrow does not tell each stripe's rows, so each is given the mean."""
        file = orc.ORCFile(stream)
        return file.schema, [file.nrows / file.nstripes for _ in range(file.nstripes)]

    def batches(
        self, stream: pa.NativeFile, chunks: range, names: Sequence[str], request: Request, remote: bool
    ) -> Iterator[pa.RecordBatch]:
        file = orc.ORCFile(stream)
        # Asking by name would take a dot in a name for nesting. With no column, no rows would be counted.
        columns = None if any("." in name for name in names) or not names else list(names)
        for stripe in chunks:
            yield from regrouped([file.read_stripe(stripe, columns)], request.batch_rows)
