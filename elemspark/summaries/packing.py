"""One batch of rows as bytes, in Arrow's stream format."""

from __future__ import annotations

import pyarrow as pa


def as_bytes(rows: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return sink.getvalue()


def from_bytes(content: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(content).read_next_batch()
