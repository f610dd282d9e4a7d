import threading
import weakref

import numpy as np
import pyarrow as pa

from elemspark.lake.checksums import from_parquet
from tests.samples import ROOT


def test_the_caller_frees_the_bytes_of_a_stored_table_so_that_exiting_at_once_is_safe():
    stored, freed_by = next((ROOT / "tests/format1").glob("*/runs/*.parquet")).read_bytes(), []

    def read():
        own = np.frombuffer(stored, np.uint8).copy()
        weakref.finalize(own, lambda: freed_by.append(threading.get_ident()))
        return pa.py_buffer(own)

    for _ in range(500):
        assert len(from_parquet(read())) == 1
    assert freed_by == [threading.get_ident()] * 500
