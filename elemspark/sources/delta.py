"""A Delta table's files, as the package `deltalake` lists them. It needs no JVM."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from elemspark.sources.listing import Listing
from elemspark.sources.live import LiveFile, LiveFiles, delta_names, on_store
from elemspark.util.arrays import Bools
from elemspark.util.errors import NeedsSpark
from elemspark.util.files import Entry, split_uri

_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
_MOST_COMMITS = 10_000  # whose logs are searched for compactions


class DeltaLog:
    """Implements `logs.Log`. A version is the number of a commit."""

    def __init__(self, listed: Listing) -> None:
        self._listed, self._latest = listed, self._table(listed.base, None)
        self.version = self._latest.version()

    def files(self, version: int) -> LiveFiles:
        base = self._listed.base
        table = self._latest if version == self.version else self._table(base, version)
        if unknown := sorted(set(table.protocol().reader_features or ()) - _FEATURES):
            raise NeedsSpark(f"the Delta table has the feature {unknown[0]}")
        actions = pa.table(table.get_add_actions(flatten=False))
        columns = dict(zip(actions.column_names, actions.columns, strict=True))
        paths = [self._path(path) for path in columns["path"].to_pylist()]
        nothing = [None] * len(paths)
        partitions = columns.get("partition", nothing)
        deletes = columns["deletion_vector"].to_pylist() if "deletion_vector" in columns else nothing
        files = [
            LiveFile(Entry(path, False, size, 0), dict(values.items()) if values else {}, str(vector or ""))
            for path, size, values, vector in zip(
                paths, columns["size_bytes"].to_pylist(), partitions, deletes, strict=True
            )
        ]

        def kept(some: Sequence[LiveFile], sizes: Sequence[int]) -> Iterator[Bools]:
            vectors = pa.table(table.deletion_vectors())
            by_path = dict(
                zip(
                    map(self._path, vectors["filepath"].to_pylist()), vectors["selection_vector"], strict=True
                )
            )
            for file, n_rows in zip(some, sizes, strict=True):
                marks = np.asarray(by_path[file.entry.path].values, bool)
                yield np.pad(marks, (0, n_rows - len(marks)), constant_values=True)

        is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        return LiveFiles(
            self._listed.files,
            "parquet",
            pa.schema(one.remove_metadata() for one in pa.schema(table.schema().to_arrow())),
            sorted(files, key=lambda file: file.entry.path),
            kept,
            stored_as=delta_names(json.loads(table.schema().to_json())) if is_mapped else {},
        )

    def compactions(self, since: int) -> list[tuple[int, int]]:
        """A commit that moves rows between files says that it changes no data."""
        found = []
        for version in range(max(since, self.version - _MOST_COMMITS) + 1, self.version + 1):
            try:
                lines = self._listed.files.read(
                    f"{self._listed.base}/_delta_log/{version:020}.json"
                ).to_pybytes()
            except FileNotFoundError:  # it has expired
                continue
            actions = (json.loads(line) for line in lines.splitlines() if line.strip())
            moves = [move for action in actions if (move := action.get("add") or action.get("remove"))]
            if moves and not any(move["dataChange"] for move in moves):
                found.append((version - 1, version))
        return found

    def _path(self, written: str) -> str:
        base, path = self._listed.base, unquote(written)
        return on_store(base, path) if split_uri(written)[0] or path.startswith("/") else f"{base}/{path}"

    @staticmethod
    def _table(base: str, version: int | None) -> DeltaTable:
        is_plain = base.startswith("s3") and os.environ.get("AWS_ENDPOINT_URL", "").startswith("http:")
        try:
            return DeltaTable(base, version, {"allow_http": "true"} if is_plain else None)
        except (DeltaError, OSError) as error:
            raise NeedsSpark(
                f"deltalake cannot read {base} ({str(error).splitlines()[0].rstrip('.')})"
            ) from error
