"""The source for listed files, by their format."""

from __future__ import annotations

from elemspark.sources.columnar import Format, open_columnar
from elemspark.sources.csv import read_heads
from elemspark.sources.json_lines import open_json
from elemspark.sources.listing import Listing
from elemspark.sources.orc import Orc
from elemspark.sources.parquet import Parquet
from elemspark.sources.source import Reading, Source
from elemspark.util.arrays import Runner
from elemspark.util.errors import NeedsSpark, listing

COLUMNAR: dict[str, Format] = {"parquet": Parquet(), "orc": Orc()}


def open_files(listed: Listing, reading: Reading, run: Runner, slots: int) -> Source:
    """Raises NeedsSpark for what pyarrow cannot reach or read. `run` spreads JSON's first pass."""
    assert listed.entries is not None
    if (files := listed.files.for_tasks()) is None:
        raise NeedsSpark(f"pyarrow cannot open {listed.base}")
    if listed.format == "csv":
        return read_heads(listed, reading).source(files)
    if reading.options:
        raise NeedsSpark(f"the option {listing(reading.options)} is for its {listed.format} reader")
    if listed.format == "json":
        return open_json(files, listed, reading, run, slots)
    if listed.format not in COLUMNAR:
        raise NeedsSpark(f"the files are {listed.format}")
    return open_columnar(files, listed, COLUMNAR[listed.format]).source
