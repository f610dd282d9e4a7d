"""Input with one cell a line. Spark gathers each row's cells, and they stay sparse from there on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from scipy import sparse

from elemspark.arrays import starts
from elemspark.errors import InputError, nearest
from elemspark.settings import Settings
from elemspark.spark.session import collect, map_batches, slots
from elemspark.spark.source import Fold, FrameSource
from elemspark.spark.task import Batches
from elemspark.statistics.batch import Batch
from elemspark.table.columns import Column, Layout, matches
from elemspark.table.decode import numbers, regrouped

MAX_VARIABLES = 2_000_000


@dataclass(frozen=True)
class LongSource:
    """`cells` has the columns row, name and, unless a line only marks presence, value."""

    cells: DataFrame
    schema: pa.Schema
    notices: Sequence[str]
    reader: str = "general"

    @classmethod
    def of(cls, source: FrameSource, names: Sequence[str]) -> LongSource:
        for name in names:
            if name not in source.schema.names:
                raise InputError(
                    f"--long names {name!r}, but there is no such column.{nearest(name, source.schema.names)}"
                )
        row, variable, *value = map(source.column, names)
        cells = source.frame.select(
            row.alias("row"), variable.cast("string").alias("name"), *(v.alias("value") for v in value)
        )
        return cls(cells, source.schema, source.notices)

    @property
    def spark(self) -> SparkSession:
        return self.cells.sparkSession

    def width_of(self, name: str) -> int | None:
        return None

    def plan(self, settings: Settings) -> Layout:
        """Find the variables, in a pass over their column alone."""
        if settings.categorical:
            raise InputError("The variables of a --long table are numeric. Remove --categorical.")
        distinct = self.cells.select("name").where("name IS NOT NULL").distinct().limit(MAX_VARIABLES + 1)
        names = sorted(collect(distinct, pa.schema({"name": pa.string()}))["name"].to_pylist())
        if len(names) > MAX_VARIABLES:
            raise InputError(
                f"--long finds over {MAX_VARIABLES:,} variables, the limit. Check that its order is "
                "ROW,VARIABLE,VALUE."
            )
        wanted = matches(settings.columns, names, "--columns") if settings.columns else set(names)
        wanted -= matches(settings.exclude, names, "--exclude")
        if not wanted:
            raise InputError(
                "The input has no rows, or all its variables were excluded. Check it, --where and --exclude."
            )
        return layout_of(sorted(wanted))

    def scan(self, layout: Layout, fold: Fold, schema: pa.Schema) -> DataFrame:
        names = layout.numeric
        return map_batches(
            self.rows(), lambda rows: fold(batch for batch, _ in long_batches(rows, names)), schema
        )

    def rows(self) -> DataFrame:
        """One line a row, with lists of its names and values."""
        tasks = max(slots(self.spark), min(len(self.cells.inputFiles()), 4 * slots(self.spark)))
        cell = f.struct(*self.cells.columns[1:])
        return self.cells.repartition(tasks, "row").groupBy("row").agg(f.collect_list(cell).alias("cells"))


def layout_of(names: Sequence[str]) -> Layout:
    whole = Column("", "numeric", len(names), tuple(range(len(names))), tuple(names))
    return Layout((whole,), {})


def long_batches(batches: Batches, names: tuple[str, ...]) -> Iterator[tuple[Batch, list[pa.Array]]]:
    """Sparse batches, each with its row keys. A cell of a variable that is not in `names` is passed over."""
    known = pa.array(names, pa.string())
    for rows in regrouped(batches, 2**19, 2**28):
        name, *value = rows["cells"].flatten().flatten()
        if rows["row"].null_count or name.null_count:
            raise InputError(
                "A line of the --long table has no ROW or no VARIABLE. Filter such lines with --where."
            )
        data = numbers(value[0], "VALUE").astype(np.float64) if value else np.ones(len(name))
        places = pc.index_in(name, known).fill_null(-1).to_numpy()
        owners = pc.list_parent_indices(rows["cells"]).to_numpy()[places >= 0]
        entries = (
            data[places >= 0],
            places[places >= 0],
            starts(np.bincount(owners, minlength=rows.num_rows)),
        )
        cells = sparse.csr_array(entries, shape=(rows.num_rows, len(names)))
        cells.sort_indices()
        if len(twice := np.flatnonzero((np.diff(cells.indices) == 0) & (np.diff(owners) == 0))):
            if value:
                raise InputError(
                    f"Row {rows['row'][owners[twice[0]]].as_py()!r} has the variable "
                    f"{names[cells.indices[twice[0]]]!r} on more than one line. Aggregate them first, or "
                    "give --long ROW,VARIABLE to count presence."
                )
            cells.sum_duplicates()
            cells.data[:] = 1
        yield Batch(rows.num_rows, names, [cells]), [rows["row"]]
