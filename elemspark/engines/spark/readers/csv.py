"""CSV for the general reader: Spark cuts the files into text cells, and `Cells` gives them their meaning."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from elemspark.engines.spark.hadoop import to_load
from elemspark.engines.spark.jobs import map_batches
from elemspark.engines.spark.readers.general import FrameRows, of_this_task
from elemspark.engines.spark.readers.places import FILE, OFFSET, SAME_CHUNKS, Placing, with_origins
from elemspark.engines.spark.rows import Fold
from elemspark.engines.spark.session import mind_case
from elemspark.engines.spark.task import Batches
from elemspark.sources.csv import OWN_OPTIONS, Heads
from elemspark.sources.csv_cells import Cells, ragged_row
from elemspark.sources.csv_dialect import Dialect
from elemspark.sources.csv_typing import Typing
from elemspark.sources.source import FILE_PLACES
from elemspark.table.batching import sized_for
from elemspark.table.columns import Layout
from elemspark.table.decode import PLACE, Decoder
from elemspark.util.arrays import Ints


@dataclass(frozen=True)
class _Group:
    """Files that are cut and named alike, and lie in one partition."""

    dialect: Dialect
    partitions: tuple[tuple[str, pa.Scalar], ...]


@dataclass(frozen=True)
class _Typer:
    groups: list[_Group]
    typing: Typing
    placing: Placing

    def __call__(self, batches: Batches, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The columns `names`, and PLACE."""
        for rows, places in self.placing.counted(self._typed(batches, names)):
            yield rows.append_column(PLACE, pa.array(places))

    def _typed(self, batches: Batches, names: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, Ints]]:
        for rows in batches:
            if not rows.num_rows:
                continue
            group = self.groups[rows["group"][0].as_py()]  # a task reads one side of the union
            by_row = pc.fill_null(rows["cells"].flatten(), "")
            cells = Cells.from_columns(
                by_row.take(np.arange(len(by_row)).reshape(rows.num_rows, -1).T.ravel()), group.dialect
            )
            if len(ragged := np.flatnonzero(cells.is_data & np.asarray(rows["ragged"].is_valid()))):
                raise ragged_row(
                    rows["file"][ragged[0]].as_py(), rows["ragged"][ragged[0]].as_py(), group.dialect
                )
            typed = cells.typed(self.typing, names, dict(group.partitions))
            yield typed, self.placing.origins(rows["file"], rows["offset"])[cells.is_data]


class CsvRows(FrameRows):
    """The typed frame crosses to Python twice. With no condition to evaluate, a scan spares itself that."""

    def __init__(self, spark: SparkSession, heads: Heads, where: str | None) -> None:
        paths = defaultdict(list)
        for head in heads.heads:
            paths[_Group(head.dialect, tuple(head.partitions.items()))].append(to_load(head.entry.path))
        raws = [
            _raw(spark, group_paths, group.dialect, i, heads)
            for i, (group, group_paths) in enumerate(paths.items())
        ]
        in_order = [head.entry.path for head in heads.heads]
        placing = Placing.from_paths(
            in_order, range(0, len(in_order) * FILE_PLACES, FILE_PLACES), by_row=False
        )
        typer, names = _Typer(list(paths), heads.typing, placing), heads.schema.names
        self._raw, self._typer, self._where = reduce(lambda a, b: a.union(b), raws), typer, where
        mind_case(spark, names)
        schema = heads.typing.schema(names).append(pa.field(PLACE, pa.int64()))
        frame = map_batches(self._raw, partial(typer, names=names), schema)
        super().__init__(frame, where, heads.schema, heads.notices)

    def settings(self, layout: Layout) -> dict[str, object]:
        return {**super().settings(layout), **SAME_CHUNKS}

    def folded(self, decoder: Decoder, fold: Fold, schema: pa.Schema) -> DataFrame:
        if self._where:
            return super().folded(decoder, fold, schema)
        typer = self._typer

        def task(batches: Batches) -> Batches:
            decoded = map(decoder, sized_for(decoder.layout, typer(batches, decoder.names)))
            return fold(map(of_this_task, decoded))

        return map_batches(self._raw, task, schema)


def _raw(spark: SparkSession, paths: list[str], dialect: Dialect, group: int, heads: Heads) -> DataFrame:
    cells, quoting = [f"c{i}" for i in range(len(dialect.names))], dialect.quoting
    reader = spark.read.schema(", ".join(f"{name} string" for name in [*cells, "ragged"]))
    reader = reader.options(
        sep=quoting.delimiter,
        escape=quoting.escape or quoting.quote,
        multiLine=heads.whole_lines,
        columnNameOfCorruptRecord="ragged",
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        recursiveFileLookup=True,
    )
    frame = reader.options(
        **{key: value for key, value in heads.options.items() if key not in OWN_OPTIONS}
    ).csv(paths)
    return with_origins(frame, by_row=False).select(
        f.expr(f"array({', '.join(cells)})").alias("cells"),
        "ragged",
        f.col(FILE).alias("file"),
        f.col(OFFSET).alias("offset"),
        f.lit(group).alias("group"),
    )
