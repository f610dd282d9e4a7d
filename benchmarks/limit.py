"""The limit of a scan: the same files decoded by pyarrow and multiplied by BLAS in plain processes.

It centres nothing, checks nothing and knows the levels beforehand.
"""

import numpy as np
import pyarrow.parquet as pq
from scipy.linalg import blas
from threadpoolctl import threadpool_limits

LEVELS = 4


def gram(paths, categorical):
    total = None
    with threadpool_limits(1):
        for path in paths:
            names = pq.read_schema(path).names
            reader = pq.ParquetFile(path, memory_map=True, read_dictionary=names if categorical else None)
            for batch in reader.iter_batches(8192, use_threads=False):
                cells = _indicators(batch) if categorical else _numbers(batch)
                if total is None:
                    total = np.zeros((len(cells), len(cells)), cells.dtype, order="F")
                syrk = blas.ssyrk if categorical else blas.dsyrk
                total = syrk(1.0, cells.T, beta=1.0, c=total, trans=1, overwrite_c=1)
    return total


def _numbers(batch):
    cells = np.empty((batch.num_columns, batch.num_rows))
    for at, column in enumerate(batch.columns):
        cells[at] = column.to_numpy()
    return cells


def _indicators(batch):
    cells = np.empty((batch.num_columns, LEVELS, batch.num_rows), np.float32)
    codes = np.arange(LEVELS, dtype=np.int32)[:, None]
    for at, column in enumerate(batch.columns):
        np.equal(column.indices.to_numpy(), codes, out=cells[at], casting="unsafe")
    return cells.reshape(-1, batch.num_rows)
