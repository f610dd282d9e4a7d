"""How many rows travel together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from elemspark.table.columns import Layout

_AMPLE_ROWS, _AMPLE_CELLS = 2**11, 2**22  # a batch with both would gain less than joining it costs


def batch_rows(n_variables: int) -> int:
    """Rows in a batch: enough that its product outweighs the p x p merge after it, within 256 MiB.

    A quarter of that will do while it holds 8,192 rows, and fresh memory is dear.
    Only tiles take the widths at which 256 rows would pass twice that, and they merge no p x p.
    """
    fitting = 2**25 // max(n_variables, 1)
    return int(np.clip(fitting, min(256, 2 * fitting + 1), np.clip(fitting // 4, 2**13, 2**16)))


def regrouped(
    batches: Iterable[pa.RecordBatch], n_rows: int, most_bytes: float = np.inf
) -> Iterator[pa.RecordBatch]:
    """The same rows: small batches are joined until they near either limit, and long ones are cut."""
    held: list[pa.RecordBatch] = []

    def joined() -> Iterator[pa.RecordBatch]:
        if held:
            whole = held[:] if len(held) == 1 else pa.Table.from_batches(held).combine_chunks().to_batches()
            held.clear()
            yield from (part.slice(i, n_rows) for part in whole for i in range(0, part.num_rows, n_rows))

    count = 0
    for batch in batches:
        if held and (count + batch.num_rows > n_rows or batch.schema != held[0].schema):
            yield from joined()
        count = batch.num_rows + (count if held else 0)
        held.append(batch)
        is_ample = count > n_rows / 2 or (count >= _AMPLE_ROWS and count * batch.num_columns >= _AMPLE_CELLS)
        if is_ample or (most_bytes < np.inf and len(held) * batch.get_total_buffer_size() > most_bytes):
            yield from joined()
    yield from joined()


def sized_for(layout: Layout, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Regrouped for the kernels. Sparse rows are small however wide they are, so bytes bound them."""
    if any(column.row_key for column in layout.columns):
        return regrouped(batches, 2**19, 2**28)
    if any(column.may_be_sparse for column in layout.columns):
        return regrouped(batches, 2**16, 2**28)
    return regrouped(batches, batch_rows(layout.width))
