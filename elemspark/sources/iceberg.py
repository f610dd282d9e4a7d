"""An Iceberg table's files, as the package `pyiceberg` lists them. It needs no JVM."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table import StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.table.snapshots import Operation, ancestors_of
from pyiceberg.transforms import IdentityTransform

from elemspark.sources.listing import Listing
from elemspark.sources.live import LiveFile, LiveFiles, iceberg_ids, on_store
from elemspark.util.arrays import Bools, Ints
from elemspark.util.errors import NeedsSpark
from elemspark.util.files import Entry

_METADATA = re.compile(r"v?(\d+)[-.].*metadata\.json(\.gz)?")
_NO_SNAPSHOT = -1


class IcebergLog:
    """Implements `logs.Log`. A version is the id of a snapshot."""

    def __init__(self, listed: Listing) -> None:
        self._listed, endpoint = listed, os.environ.get("AWS_ENDPOINT_URL")
        try:
            self._table = StaticTable.from_metadata(
                _newest(listed), {"s3.endpoint": endpoint} if endpoint else {}
            )
        except (OSError, ValueError) as error:
            raise _unreadable(listed, error) from error
        current = self._table.current_snapshot()
        self.version = current.snapshot_id if current else _NO_SNAPSHOT

    def files(self, version: int) -> LiveFiles:
        table, base = self._table, self._listed.base
        try:
            tasks = [] if version == _NO_SNAPSHOT else list(table.scan(snapshot_id=version).plan_files())
        except (OSError, ValueError, NotImplementedError) as error:  # as for equality deletes
            raise _unreadable(self._listed, error) from error
        if any(task.file.file_format != FileFormat.PARQUET for task in tasks):
            raise NeedsSpark("the Iceberg table has files that are not Parquet")
        by_path = dict(sorted((on_store(base, task.file.file_path), task) for task in tasks))
        files = [
            LiveFile(
                Entry(path, False, task.file.file_size_in_bytes, 0),
                deletes=" ".join(sorted(one.file_path for one in task.delete_files)),
            )
            for path, task in by_path.items()
        ]

        def kept(some: Sequence[LiveFile], sizes: Sequence[int]) -> Iterator[Bools]:
            deleted = cache(self._deleted)
            for file, n_rows in zip(some, sizes, strict=True):
                task, marks = by_path[file.entry.path], np.ones(n_rows, bool)
                for deletes in task.delete_files:
                    marks[deleted(deletes).get(task.file.file_path, [])] = False
                yield marks

        partitions = (one for spec in table.specs().values() for one in spec.fields)
        return LiveFiles(
            self._listed.files,
            "parquet",
            pa.schema(one.remove_metadata() for one in table.schema().as_arrow()),
            files,
            kept,
            ids=dict(iceberg_ids(json.loads(table.schema().model_dump_json()))),
            from_manifests=frozenset(
                one.source_id for one in partitions if isinstance(one.transform, IdentityTransform)
            ),
        )

    def compactions(self, since: int) -> list[tuple[int, int]]:
        """None where that snapshot is no longer among the current one's ancestors."""
        found: list[tuple[int, int]] = []
        for snapshot in ancestors_of(self._table.current_snapshot(), self._table.metadata):
            if snapshot.snapshot_id == since:
                return found[::-1]
            if (
                snapshot.summary
                and snapshot.summary.operation == Operation.REPLACE
                and snapshot.parent_snapshot_id
            ):
                found.append((snapshot.parent_snapshot_id, snapshot.snapshot_id))
        return []

    def _deleted(self, deletes: DataFile) -> dict[str, Ints]:
        """Read the positions of the deleted rows, by their data file."""
        content = self._listed.files.read(on_store(self._listed.base, deletes.file_path))
        if deletes.file_format == FileFormat.PUFFIN:
            vectors = deletion_vectors_from_puffin_file(PuffinFile(content.to_pybytes()))
            return {
                vector.referenced_data_file: np.asarray(vector.to_vector(), np.int64) for vector in vectors
            }
        if deletes.file_format != FileFormat.PARQUET or deletes.equality_ids:
            raise NeedsSpark(
                "the Iceberg table deletes rows by their values, or lists them in no Parquet file"
            )
        positions = pq.ParquetFile(pa.BufferReader(content)).read(["file_path", "pos"])
        by_file = positions.group_by("file_path").aggregate([("pos", "list")])
        return {
            path.as_py(): np.asarray(rows.values)
            for path, rows in zip(by_file["file_path"], by_file["pos_list"], strict=True)
        }


def _newest(listed: Listing) -> str:
    """Find the metadata with the highest number. A commit that failed may have left a second such file."""
    entries = listed.files.list(f"{listed.base}/metadata")
    numbered = sorted(
        (int(name[1]), entry.path) for entry in entries if (name := _METADATA.fullmatch(entry.name))
    )
    if not numbered or (len(numbered) > 1 and numbered[-1][0] == numbered[-2][0]):
        raise NeedsSpark(
            f"only its catalog knows which metadata of {listed.base} is current; give table:NAME"
        )
    return numbered[-1][1]


def _unreadable(listed: Listing, error: Exception) -> NeedsSpark:
    return NeedsSpark(f"pyiceberg cannot read {listed.base} ({str(error).splitlines()[0].rstrip('.')})")
