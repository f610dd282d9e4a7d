"""ORC, a stripe at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import orc

from elemspark.sources.columnar import Footer
from elemspark.sources.source import Request
from elemspark.table.batching import regrouped
from elemspark.table.types import has_times, nested_fields
from elemspark.util.errors import NeedsSpark

_SPARK_TYPE, _AS_STORED = b"spark.sql.catalyst.type", (b"timestamp_ntz", b"interval", b"time(", b"char(")
_FIRST_GREGORIAN = date(1582, 10, 15)  # Spark reads earlier dates as Julian
_FAR_TIME = "an ORC file has a time before 1678, after 2261 or with a fraction of a microsecond"


class Orc:
    """Implements `columnar.Format`."""

    name = "ORC"
    counted = False

    def footer(self, stream: pa.NativeFile) -> Footer:
        """pyarrow does not tell each stripe's rows, so each is given the mean.

        Nor does it tell the zone of the writer's clock, which only its own library is known to keep in UTC.
        """
        file = orc.ORCFile(stream)
        schema = file.schema
        for field in (inner for top in schema for inner in nested_fields(top)):
            if (field.metadata or {}).get(_SPARK_TYPE, b"").startswith(_AS_STORED):
                raise NeedsSpark(f"has the column {field.name!r}, whose type only Spark knows")
        doubts = {
            field.name: "ORC holds it in the time zone of its writer"
            for field in (schema if file.writer != "ORC_CPP" else ())
            if has_times(field.type) and field.type != pa.date32()
        }
        return Footer(schema, [file.nrows / file.nstripes for _ in range(file.nstripes)], doubts)

    def batches(
        self, stream: pa.NativeFile, chunks: range, names: Sequence[str], request: Request, remote: bool
    ) -> Iterator[pa.RecordBatch]:
        file = orc.ORCFile(stream)
        # Asking by name would take a dot in a name for nesting. With no column, no rows would be counted.
        positions = {name: i for i, name in enumerate(file.schema.names)}
        untimed = [i for i, kind in enumerate(file.schema.types) if not has_times(kind)]
        columns = [positions[name] for name in names] or untimed[:1] or None
        for stripe in chunks:
            yield from regrouped([_stripe(file, stripe, columns)], request.batch_rows)


def _stripe(file: orc.ORCFile, stripe: int, columns: list[int] | None) -> pa.RecordBatch:
    try:
        rows = file.read_stripe(stripe, columns)
    except pa.ArrowInvalid as error:
        if "out of range" not in str(error):
            raise
        raise NeedsSpark(_FAR_TIME) from error
    for column in rows.columns:
        _require_plain_times(column)
    return rows


def _require_plain_times(column: pa.Array) -> None:
    """An old pyarrow wraps a far time around 2⁶⁴ nanoseconds in silence, which leaves it such a fraction."""
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            _require_plain_times(field)
    elif pa.types.is_timestamp(column.type) and pc.any(pc.not_equal(pc.nanosecond(column), 0)).as_py():
        raise NeedsSpark(_FAR_TIME)
    elif column.type == pa.date32() and pc.any(pc.less(column, _FIRST_GREGORIAN)).as_py():
        raise NeedsSpark("an ORC file has a date before 1583, which may be Julian")
