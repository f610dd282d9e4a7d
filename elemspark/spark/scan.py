"""The passes over the rows: partial results are made in tasks and merged on executors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from elemspark.spark.direct import DirectSource
from elemspark.spark.session import collect, map_batches, slots
from elemspark.spark.source import Source
from elemspark.spark.task import Batches
from elemspark.statistics import stored
from elemspark.statistics.batch import Batch
from elemspark.statistics.kernel import require_room, summarize
from elemspark.statistics.pairs import TILE_WIDTH, Statistics, merge_all
from elemspark.statistics.quantiles import Histogram, Knots, histograms
from elemspark.table.columns import Layout

Prepare = Callable[[Batch], Batch]

_HISTOGRAMS = pa.schema(
    {
        "name": pa.string(),
        "keys": pa.binary(),
        "counts": pa.binary(),
        "shift": pa.int32(),
        "capacity": pa.int32(),
    }
)
_KNOTS = pa.schema({"name": pa.string(), "values": pa.binary(), "scores": pa.binary()})


def scan_settings(layout: Layout, source: Source) -> Mapping[str, object]:
    """Session settings for a scan. Spark's own batches are sized by rows, however wide those are."""
    width = max(layout.width, 1)
    return {
        "spark.sql.execution.arrow.maxRecordsPerBatch": min(max(2**21 // width, 16), 2**14),
        "spark.sql.parquet.columnarReaderBatchSize": min(max(2**23 // width, 16), 4096),
        # Generated code for thousands of columns is too large for the JVM to compile well.
        **({"spark.sql.codegen.factoryMode": "NO_CODEGEN"} if len(layout.columns) > 2000 else {}),
        **({"spark.sql.adaptive.enabled": "false"} if source.reader == "direct" else {}),
    }


def merged_tiles(source: Source, layout: Layout, prepare: Prepare, level_budget: float) -> DataFrame:
    """One row for each tile of the statistics, so the driver's traffic does not grow with the partitions."""

    def fold(batches: Iterator[Batch]) -> Batches:
        statistics = summarize(map(prepare, batches), level_budget)
        return stored.to_rows(statistics) if statistics else ()

    def merge(batches: Batches) -> Batches:
        for (row, column), tiles in itertools.groupby(
            stored.from_rows(batches), key=lambda placed: placed[:2]
        ):
            tile = merge_all(tile for _, _, tile in tiles)
            require_room(tile, level_budget)
            yield stored.to_row(row, column, tile)

    partials = source.scan(layout, fold, stored.TILES)
    if isinstance(source, DirectSource) and len(source.tasks(layout)) == 1:
        return partials
    side = math.ceil(layout.width / TILE_WIDTH)
    return _reduced(
        partials,
        ["tile_row", "tile_column"],
        min(side * (side + 1) // 2, slots(source.spark)),
        merge,
        stored.TILES,
    )


def scan_statistics(
    source: Source, layout: Layout, prepare: Prepare, level_budget: float
) -> Statistics | None:
    """The statistics of all rows, or None where there is none."""
    tiles = collect(merged_tiles(source, layout, prepare, level_budget), stored.TILES)
    return stored.from_table(tiles) if len(tiles) else None


def scan_quantiles(source: Source, layout: Layout, prepare: Prepare) -> dict[str, Knots]:
    def fold(batches: Iterator[Batch]) -> Batches:
        for name, h in histograms(map(prepare, batches)).items():
            cells = [
                [name],
                stored.binary_cell(h.keys, "<i8"),
                stored.binary_cell(h.counts, "<i8"),
                [h.shift],
                [h.capacity],
            ]
            yield pa.record_batch(cells, schema=_HISTOGRAMS)

    def histogram(row: Mapping[str, Any]) -> Histogram:
        keys, counts = (stored.cell_array(pa.scalar(row[name]), "<i8") for name in ("keys", "counts"))
        return Histogram(keys, counts, row["shift"], row["capacity"])

    def merge(batches: Batches) -> Batches:
        rows = (row for batch in batches for row in batch.to_pylist())
        for name, parts in itertools.groupby(rows, key=lambda row: row["name"]):
            knots = reduce(Histogram.merge, map(histogram, parts)).normal_scores()
            yield pa.record_batch(
                [[name], stored.binary_cell(knots.values, "<f8"), stored.binary_cell(knots.scores, "<f8")],
                schema=_KNOTS,
            )

    merged = _reduced(source.scan(layout, fold, _HISTOGRAMS), ["name"], slots(source.spark), merge, _KNOTS)
    rows = zip(*collect(merged, _KNOTS).columns, strict=True)
    return {
        name.as_py(): Knots(stored.cell_array(values), stored.cell_array(scores))
        for name, values, scores in rows
    }


def _reduced(
    partials: DataFrame, keys: list[str], n_tasks: int, merge: Callable[[Batches], Batches], schema: pa.Schema
) -> DataFrame:
    return map_batches(partials.repartition(n_tasks, *keys).sortWithinPartitions(*keys), merge, schema)
