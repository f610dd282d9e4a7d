"""What the rest of the job needs of an input, and the general reader, which gives it for any DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql import types as t
from pyspark.sql.pandas.types import to_arrow_type

from elemspark.errors import InputError
from elemspark.spark.session import collect, map_batches
from elemspark.spark.task import Batches, headline
from elemspark.statistics.batch import Batch
from elemspark.table import columns
from elemspark.table.columns import Layout, is_number
from elemspark.table.decode import batch_rows, decode, regrouped

Fold = Callable[[Iterator[Batch]], Iterable[pa.RecordBatch]]
Reader = Callable[[Batches], Iterator[tuple[Batch, list[pa.Array]]]]

_PACKED = "\x00numbers"
_VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


class Source(Protocol):
    @property
    def spark(self) -> SparkSession: ...

    @property
    def reader(self) -> str: ...

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def notices(self) -> Sequence[str]: ...

    def width_of(self, name: str) -> int | None:
        """The length of the first arrays in a column, if they agree."""

    def scan(self, layout: Layout, fold: Fold, schema: pa.Schema) -> DataFrame:
        """The rows that `fold` makes in each task from that task's batches."""


@dataclass(frozen=True)
class FrameSource:
    """The general reader. `frame` has positional column names, so that no name needs quoting."""

    frame: DataFrame
    schema: pa.Schema
    notices: Sequence[str] = ()
    reader: str = "general"

    @classmethod
    def of(cls, frame: DataFrame, where: str | None = None) -> FrameSource:
        schema = pa.schema([(field.name, _arrow_type(field.dataType)) for field in frame.schema])
        columns.require_distinct(schema.names)
        return cls(filtered(frame, where).toDF(*(f"c{at}" for at in range(len(schema)))), schema)

    @property
    def spark(self) -> SparkSession:
        return self.frame.sparkSession

    def column(self, name: str) -> Column:
        at = self.schema.get_field_index(name)
        return (
            f.unwrap_udt(f"c{at}")
            if isinstance(self.frame.schema[at].dataType, t.UserDefinedType)
            else f.col(f"c{at}")
        )

    def width_of(self, name: str) -> int | None:
        array = self.column(name)
        length = (
            f.size(array)
            if not columns.is_vector(self.schema.field(name).type)
            else (f.when(array["type"] == 0, array["size"]).otherwise(f.size(array["values"])))
        )
        first = self.frame.where(array.isNotNull()).select(length.alias("n")).limit(100)
        lengths = set(collect(first, pa.schema({"n": pa.int32()}))["n"].to_pylist())
        return lengths.pop() or None if len(lengths) == 1 else None

    def scan(self, layout: Layout, fold: Fold, schema: pa.Schema) -> DataFrame:
        frame, read = self.batches(layout)
        return map_batches(frame, lambda rows: fold(batch for batch, _ in read(rows)), schema)

    def batches(self, layout: Layout, extra: Sequence[str] = ()) -> tuple[DataFrame, Reader]:
        """The columns to send to Python, and how a task turns them into batches and the `extra` columns.

        Plain numbers cross as one array column, which Spark writes far faster than many columns.
        """
        position = {name: at for at, name in enumerate(self.schema.names)}
        kinds = self.schema.types
        packed = [
            c.name for c in layout.columns if c.kind == "numeric" and is_number(kinds[position[c.name]])
        ]
        in_array = set(packed)
        rest = [column for column in layout.columns if column.name not in in_array]
        names = list(dict.fromkeys(column.name for column in rest))
        selected = [self.column(name) for name in names]
        if packed:
            cells = ", ".join(f"double(c{position[name]})" for name in packed)
            selected, names = [f.expr(f"array({cells})"), *selected], [_PACKED, *names]
            array = columns.Column(_PACKED, "numeric", len(packed), tuple(range(len(packed))), tuple(packed))
            layout = replace(layout, columns=(array, *rest))
        selected += [f.col(f"c{position[name]}") for name in extra]
        size = batch_rows(layout.width)
        size = max(size, 2**16) if any(map(columns.is_vector, kinds)) else size

        def read(batches: Batches) -> Iterator[tuple[Batch, list[pa.Array]]]:
            for rows in regrouped(batches, size, most_bytes=2**28):
                named = pa.RecordBatch.from_arrays(rows.columns[: len(names)], names)
                yield decode(named, layout), rows.columns[len(names) :]

        return self.frame.select([column.alias(f"s{at}") for at, column in enumerate(selected)]), read


def filtered(frame: DataFrame, where: str | None) -> DataFrame:
    try:
        kept = frame.where(where) if where else frame
        if where:
            kept.selectExpr("1").schema  # noqa: B018 - Spark Connect checks a plan only when asked
    except (AnalysisException, ParseException) as error:
        raise InputError(
            f"--where is not a valid condition: {headline(error)} Write Spark SQL, with odd names in "
            "backticks."
        ) from error
    return kept


def _arrow_type(kind: t.DataType) -> pa.DataType:
    """Enough of the type to plan with; whatever cannot be a variable only has to look nested or unknown."""
    if isinstance(kind, t.UserDefinedType):
        kind = kind.sqlType()
    if isinstance(kind, t.StructType):
        return _VECTOR if kind.names == [field.name for field in _VECTOR] else pa.struct([])
    if isinstance(kind, t.ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, t.TimestampType):
        return pa.timestamp("us", "UTC")
    try:
        return to_arrow_type(kind)
    except TypeError:
        return pa.struct([])
