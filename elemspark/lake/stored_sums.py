"""Statistics as Arrow rows, one a tile: the form in which they lie on disk.

Arrays are little-endian and row-major in binary cells.
docs/storage.md describes the cells; changing them needs a new format version.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.segmented import UNDIVIDED, Segments
from elemspark.summaries.sums import Sums

_SIDE = {"names": pa.string(), "moments": pa.binary(), "by_level": pa.binary()}
TILES = pa.schema(
    {"tile_row": pa.int32(), "tile_column": pa.int32()}
    | {f"{side}_{name}": kind for side in ("left", "right") for name, kind in _SIDE.items()}
    | dict.fromkeys(("products", "pair_counts", "pair_weights", "left_tally", "right_tally"), pa.binary())
    | {"segment": pa.string()}
)

Placed = tuple[int, int, Statistics]


def to_row(row: int, column: int, tile: Statistics, segment: str | None = None) -> pa.RecordBatch:
    counts, is_weighted = tile.pair_counts.tocoo(), tile.left.tally is not None
    weighted = counts.data, tile.left.tally, tile.right.tally
    cells = [
        pa.array([row], pa.int32()),
        pa.array([column], pa.int32()),
        *_side_cells(tile.left, tile.left_by_level),
        *_side_cells(tile.right, tile.right_by_level),
        _binary_cell(tile.products, "<f8"),
        _binary_cell(np.stack([counts.row, counts.col, np.where(is_weighted, 0, counts.data)]), "<i8"),
        *(_binary_cell(values, "<f8") if is_weighted else pa.nulls(1, pa.binary()) for values in weighted),
        pa.array([segment], pa.string()),
    ]
    return pa.RecordBatch.from_arrays(cells, schema=TILES)


def from_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Placed]:
    """The tiles of these rows. Their arrays are views of the Arrow buffers."""
    for batch in batches:
        for i in range(batch.num_rows):
            cells = {name: batch[name][i] for name in TILES.names}
            rows, columns, counts = _cell_array(cells["pair_counts"], "<i8").reshape(3, -1)
            counts = _cell_array(cells["pair_weights"]) if cells["pair_weights"].is_valid else counts
            sizes = [_sizes(counts, columns, rows), _sizes(counts, rows, columns)]
            left, right = _margins(cells, "left", sizes[0]), _margins(cells, "right", sizes[1])
            tile = Statistics(
                left,
                right,
                _cell_array(cells["products"]).reshape(len(left.numeric), len(right.numeric)),
                _cell_array(cells["left_by_level"]).reshape(2, len(left.numeric), len(right.indicators)),
                _cell_array(cells["right_by_level"]).reshape(2, len(right.numeric), len(left.indicators)),
                sparse.csr_array((counts, (rows, columns)), (len(left.indicators), len(right.indicators))),
            )
            yield cells["tile_row"].as_py(), cells["tile_column"].as_py(), tile


def segments_to_table(segments: Segments) -> pa.Table:
    rows = (
        to_row(*placed, None if segments.column is None else level)
        for level, sums in segments.parts.items()
        for placed in sums.statistics.tiles()
    )
    return pa.Table.from_batches(rows, TILES)


def segments_from(table: pa.Table, column: str | None) -> Segments:
    tiles = defaultdict(list)
    for level, placed in zip(table["segment"].to_pylist(), from_rows(table.to_batches()), strict=True):
        tiles[level or UNDIVIDED].append(placed)
    return Segments(column, {level: Sums(Statistics.from_tiles(tiles[level])) for level in sorted(tiles)})


def n_rows_in(table: pa.Table) -> int:
    first = table.filter((pc.field("tile_row") == 0) & (pc.field("tile_column") == 0))
    return sum(tile.left.n_rows for _, _, tile in from_rows(first.to_batches()))


def _binary_cell(values: Any, dtype: str) -> pa.Array:
    """An Arrow array of one binary cell that holds these numbers."""
    data = pa.py_buffer(np.ascontiguousarray(values, dtype=dtype).ravel())
    return pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(np.array([0, data.size], "i4")), data])


def _cell_array(cell: pa.Scalar, dtype: str = "<f8") -> Any:
    return np.frombuffer(cell.as_buffer(), dtype)


def _side_cells(margins: Margins, by_level: Any) -> list[pa.Array]:
    names = {
        "numeric": margins.numeric,
        "categorical": margins.categorical,
        "indicators": margins.indicators,
        "overflowed": sorted(margins.overflowed),
    }
    moments = np.vstack([margins.centre, margins.powers])
    return [pa.array([json.dumps(names)]), _binary_cell(moments, "<f8"), _binary_cell(by_level, "<f8")]


def _sizes(counts: Any, other: Any, index: Any) -> Any:
    """Each indicator's size, which is its count with EVERY_ROW."""
    return counts[other == 0][np.argsort(index[other == 0])]


def _margins(cells: dict[str, pa.Scalar], side: str, sizes: Any) -> Margins:
    names = json.loads(cells[f"{side}_names"].as_py())
    moments = _cell_array(cells[f"{side}_moments"]).reshape(4, -1)
    return Margins(
        tuple(names["numeric"]),
        moments[0],
        moments[1:],
        tuple(names["categorical"]),
        tuple((name, level) for name, level in names["indicators"]),
        sizes,
        frozenset(names["overflowed"]),
        _cell_array(cells[f"{side}_tally"]).reshape(2, -1) if cells[f"{side}_tally"].is_valid else None,
    )
