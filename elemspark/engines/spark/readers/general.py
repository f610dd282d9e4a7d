"""The general reader: Spark reads any DataFrame, and hands its rows to Python as Arrow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import getitem

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql import types as t
from pyspark.sql.pandas.types import to_arrow_type

from elemspark.engines.base import Gathered, Output, StreamFunction, glance_at
from elemspark.engines.spark.compat import collect, slots
from elemspark.engines.spark.jobs import map_batches, spark_schema
from elemspark.engines.spark.output import SparkOutput
from elemspark.engines.spark.readers.places import HIDDEN, Placing
from elemspark.engines.spark.rows import Fold, SparkRows
from elemspark.engines.spark.session import configured
from elemspark.engines.spark.task import Batches, guarded, headline, plain_errors
from elemspark.sources.source import GlanceSize, Source
from elemspark.table.batch import Batch
from elemspark.table.batching import sized_for
from elemspark.table.columns import Column, require_distinct
from elemspark.table.decode import PLACE, Decoder
from elemspark.table.types import from_seconds, is_number, is_span, is_vector
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice

Read = Callable[[Batches], Iterator[tuple[Batch, list[pa.Array]]]]

_PACKED = "\x00numbers"
_VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


class FrameRows(SparkRows):
    """Where the frame stands for files, `schema` has the types that those give its columns.

    Such a frame has the column PLACE, or those from which `placing` makes it. Any other is in Spark's order.
    """

    reader = "general"
    files: Source | None = None  # the same rows, where this process can read them too

    def __init__(
        self,
        frame: DataFrame,
        where: str | None = None,
        schema: pa.Schema | None = None,
        notices: Sequence[Notice] = (),
        placing: Placing | None = None,
    ) -> None:
        names = frame.columns
        require_distinct(names)
        self.spark, self.notices, self._placing = frame.sparkSession, notices, placing
        self.schema = arrow_schema(frame) if schema is None else schema
        self._alias = {name: f"c{i}" for i, name in enumerate(names)}  # so that no name needs quoting
        self._frame = filtered(frame, where).toDF(*self._alias.values())

    def width_of(self, name: str) -> int | None:
        array = self._column(name)
        if is_vector(self.schema.field(name).type):
            length = f.when(array["type"] == 0, array["size"]).otherwise(f.size(array["values"]))
        else:
            length = f.size(array)
        lengths = set(collect(self._frame.where(array.isNotNull()).select(length).limit(100))[0].to_pylist())
        return lengths.pop() or None if len(lengths) == 1 else None

    def glance(self, decoder: Decoder) -> tuple[list[Batch], bool]:
        """Spark can only give the first rows without a pass."""
        if self.files:
            return glance_at(self.files, decoder)
        most, (frame, read) = GlanceSize.for_width(decoder.layout.width).whole_rows, self._sent(decoder, ())
        with plain_errors(), configured(self.spark, self.settings(decoder.layout)):
            first = collect(frame.limit(most + 1))
        return [batch for batch, _ in read(first.to_batches()) if batch.n_rows], len(first) <= most

    def folded(self, decoder: Decoder, fold: Fold, schema: pa.Schema) -> DataFrame:
        frame, read = self._sent(decoder, ())
        return map_batches(
            frame, lambda batches: fold(of_this_task(batch) for batch, _ in read(batches)), schema
        )

    def stream(
        self, function: StreamFunction, schema: pa.Schema, decoder: Decoder, keep: Sequence[str]
    ) -> Output:
        frame, read = self._sent(decoder, keep)
        kept = frame.schema.fields[len(frame.columns) - len(keep) :]
        fields = [t.StructField(f"k{i}", field.dataType) for i, field in enumerate(kept)]
        whole = t.StructType(fields + spark_schema(schema).fields)
        positional = whole.names

        def task(batches: Batches) -> Batches:
            return (pa.record_batch(columns, positional) for columns in function(read(batches)))

        return SparkOutput(
            frame.mapInArrow(guarded(task), whole).toDF(*keep, *schema.names), self.settings(decoder.layout)
        )

    def gathered(self, long: Sequence[str]) -> Gathered:
        row, variable, *value = map(self._column, long)
        cells = self._frame.select(
            row.alias("row"), variable.cast("string").alias("name"), *(v.alias("value") for v in value)
        )
        n_tasks = max(slots(self.spark), min(len(cells.inputFiles()), 4 * slots(self.spark)))
        groups = cells.repartitionByRange(n_tasks, "row").groupBy("row")
        lists = groups.agg(f.collect_list(f.struct(*cells.columns[1:]))).sortWithinPartitions("row")
        names = cells.select("name").where("name IS NOT NULL").distinct()
        rows = FrameRows(lists.toDF(*long[:2]), notices=self.notices)
        return Gathered(rows, lambda most: collect(names.limit(most))[0].to_pylist())

    def _column(self, name: str) -> SparkColumn:
        alias = self._alias[name]
        is_udt = isinstance(self._frame.schema[int(alias[1:])].dataType, t.UserDefinedType)
        return f.unwrap_udt(alias) if is_udt else f.col(alias)

    def _origins(self) -> dict[str, SparkColumn]:
        """The columns that tell each row's place."""
        hidden = {name: f.col(self._alias[name]) for name in HIDDEN if name in self._alias}
        return hidden or {PLACE: f.monotonically_increasing_id()}

    def _sent(self, decoder: Decoder, extra: Sequence[str]) -> tuple[DataFrame, Read]:
        """The columns to send to Python, and how a task turns them into batches and the `extra` columns.

        Plain numbers cross as one array column, which Spark writes far faster than many columns.
        """
        layout, kinds = decoder.layout, dict(zip(self.schema.names, self.schema.types, strict=True))
        fields: dict[str, SparkColumn] = {}

        def flat(column: Column) -> Column:
            """A struct's field is sent by itself."""
            if not column.path:
                return column
            fields[name := f"\x00field {len(fields)}"] = reduce(
                getitem, column.path, self._column(column.name)
            )
            return replace(column, name=name, path=())

        packed = {
            c.name: c.variables[0] for c in layout.columns if c.kind == "numeric" and is_number(kinds[c.name])
        }
        columns = [flat(column) for column in layout.columns if column.name not in packed]
        if packed:
            columns.insert(
                0, Column(_PACKED, "numeric", len(packed), tuple(range(len(packed))), tuple(packed.values()))
            )
        layout = replace(layout, columns=tuple(columns), weights=layout.weights and flat(layout.weights))
        decoder = replace(decoder, layout=layout)
        names = decoder.names
        array = f"array({', '.join(f'double({self._alias[name]})' for name in packed)})"
        fields[_PACKED] = f.expr(array)
        selected = [fields[name] if name in fields else self._column(name) for name in names]
        placing, origins = (self._placing, self._origins()) if decoder.placed else (None, {})
        selected += [*origins.values(), *(f.col(self._alias[name]) for name in extra)]
        sent = [*names, *origins, *(f"\x00{i}" for i in range(len(extra)))]
        spans = {i: kinds[name] for i, name in enumerate(names) if name in kinds and is_span(kinds[name])}

        def read(batches: Batches) -> Iterator[tuple[Batch, list[pa.Array]]]:
            if placing:
                batches = placing(pa.RecordBatch.from_arrays(rows.columns, sent) for rows in batches)
            for rows in sized_for(decoder.layout, batches):
                arrays, names_sent = rows.columns, [*names, *[PLACE] * decoder.placed]
                for i, kind in spans.items():  # those of files are in seconds while Spark has them
                    arrays[i] = from_seconds(arrays[i], kind) if is_number(arrays[i].type) else arrays[i]
                yield (
                    decoder(pa.RecordBatch.from_arrays(arrays[: len(names_sent)], names_sent)),
                    arrays[len(names_sent) :],
                )

        return self._frame.select([column.alias(f"s{i}") for i, column in enumerate(selected)]), read


def of_this_task(batch: Batch) -> Batch:
    context = TaskContext.get()
    return replace(batch, task=context.partitionId() if context else 0)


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


def arrow_schema(frame: DataFrame) -> pa.Schema:
    return pa.schema([(field.name, _arrow_type(field.dataType)) for field in frame.schema])


def _arrow_type(kind: t.DataType) -> pa.DataType:
    """Enough of the type to plan with; whatever cannot be a variable only has to look nested or unknown."""
    if isinstance(kind, t.UserDefinedType):
        kind = kind.sqlType()
    if isinstance(kind, t.StructType):
        fields = [(field.name, _arrow_type(field.dataType)) for field in kind]
        return _VECTOR if kind.names == [field.name for field in _VECTOR] else pa.struct(fields)
    if isinstance(kind, t.ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, t.TimestampType):
        return pa.timestamp("us", "UTC")
    try:
        return to_arrow_type(kind)
    except TypeError:
        return pa.struct([])
