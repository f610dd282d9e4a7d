"""The commit protocol, which a lake of runs and a folder of statistics share.

An attempt writes under `_staging/ID`, moves each finished file to `TABLE/KEY=ID/`, and last of all moves
one record to `RECORDS/ID.parquet`. Nothing is overwritten, and an attempt exists for readers only once its
record does, so a crash at any point leaves every earlier result as it was.
"""

from __future__ import annotations

import re
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, ClassVar

import pyarrow as pa

from elemspark.background import alongside
from elemspark.errors import InputError, listing
from elemspark.lake.files import Files, parquet_files, read_table, walk, write_table
from elemspark.schemas import FORMAT_VERSION

Record = dict[str, Any]

HEARTBEAT_SECONDS = 30.0

_ID = re.compile(r"\d{8}T\d{12}Z-[0-9a-f]{8}")


def new_id() -> str:
    return f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S%f}Z-{secrets.token_hex(4)}"


def _with_all_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A column that an older format lacks is null."""
    present = set(table.column_names)
    arrays = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.table(arrays, schema.names).cast(schema)


@dataclass(frozen=True)
class Store:
    files: Files
    root: str

    what: ClassVar[str]
    key: ClassVar[str]
    record_folder: ClassVar[str]
    record_schema: ClassVar[pa.Schema]
    schemas: ClassVar[Mapping[str, pa.Schema]]
    write_options: ClassVar[Mapping[str, object]] = {}

    def records(self) -> list[Record]:
        """Every committed record, oldest first. A column that an older format lacks is null."""
        records = []
        for entry in parquet_files(self.files, f"{self.root}/{self.record_folder}"):
            rows = read_table(self.files, entry.path).to_pylist()
            if len(rows) != 1 or self.key not in rows[0] or "format_version" not in rows[0]:
                raise InputError(
                    f"{entry.path} was not written by elemspark. Move it, or use another folder."
                )
            if rows[0]["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{self.root} holds format version {rows[0]['format_version']}, and this elemspark "
                    f"reads up to version {FORMAT_VERSION}. Upgrade elemspark."
                )
            records.append(dict.fromkeys(self.record_schema.names) | rows[0])
        return records

    def exists(self) -> bool:
        return self.files.stat(f"{self.root}/{self.record_folder}") is not None

    def folder(self, table: str, key: str) -> str:
        return f"{self.root}/{table}/{self.key}={key}"

    def read(self, table: str, key: str) -> pa.Table:
        parts = [
            read_table(self.files, entry.path) for entry in parquet_files(self.files, self.folder(table, key))
        ]
        if not parts:
            raise InputError(f"{self.folder(table, key)} has no files. Restore them, or choose another run.")
        return pa.concat_tables(_with_all_columns(part, self.schemas[table]) for part in parts)

    @contextmanager
    def attempt(self) -> Iterator[Attempt]:
        """Claim a fresh id, and show that the folder is ours to write. On leaving, what is uncommitted
        goes.
        """
        attempt = Attempt(self, new_id())
        try:
            existed = self._require_ours()
            self.files.write(f"{attempt.staging}/_started", b"")
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.root}: {error}. Choose a folder that you may write."
            ) from error
        try:
            with alongside(attempt.heartbeat):
                yield attempt
        finally:
            with suppress(OSError):  # what cannot be removed now is left for `prune`
                self.files.delete(attempt.staging)
                if not self.files.stat(self._record_path(attempt.id)):
                    self.remove(attempt.id)
                    self.files.remove_if_empty(f"{self.root}/_staging")
                    if not existed:
                        self.files.remove_if_empty(self.root)

    def remove(self, key: str) -> None:
        """The record goes first, so that no reader sees a part of what it stood for."""
        self.files.delete(self._record_path(key))
        for folder in self._folders(key):
            self.files.delete(folder)

    def abandoned(self, grace_seconds: float) -> list[str]:
        """Attempts with no record that began, and last wrote, longer ago than the grace."""
        names = [
            entry.name
            for table in (*self.schemas, "_staging")
            for entry in self.files.list(f"{self.root}/{table}")
        ]
        keys = {key for name in names if _ID.fullmatch(key := name.removeprefix(f"{self.key}="))}
        keys -= {record[self.key] for record in self.records()}
        return sorted(key for key in keys if time.time() - self._last_active(key) >= grace_seconds)

    def _last_active(self, key: str) -> float:
        began = datetime.strptime(key[:21], "%Y%m%dT%H%M%S%f").replace(tzinfo=timezone.utc).timestamp()
        written = [
            e.modified for folder in self._folders(key) for e in walk(self.files, folder) if not e.is_folder
        ]
        return max([began, *written])

    def _folders(self, key: str) -> list[str]:
        return [f"{self.root}/_staging/{key}", *(self.folder(table, key) for table in self.schemas)]

    def _record_path(self, key: str) -> str:
        return f"{self.root}/{self.record_folder}/{key}.parquet"

    def _require_ours(self) -> bool:
        root = self.files.stat(self.root)
        if root and not root.is_folder:
            raise InputError(f"{self.root} is a file, not a {self.what}. Give a folder.")
        entries = [entry for entry in self.files.list(self.root) if not entry.is_hidden]
        ours = (self.record_folder, *self.schemas)
        is_ours = (
            any(entry.name == self.record_folder and entry.is_folder for entry in entries) and self.records()
        )
        if not is_ours and (foreign := [e.name for e in entries if e.name not in ours or not e.is_folder]):
            raise InputError(
                f"{self.root} is not a {self.what}: it holds {listing(foreign, 3)}. Give a new or empty "
                "folder."
            )
        return root is not None


@dataclass(frozen=True)
class Attempt:
    store: Store
    id: str

    @property
    def staging(self) -> str:
        return f"{self.store.root}/_staging/{self.id}"

    def heartbeat(self, done: threading.Event) -> None:
        """Keep writing, so that `prune` can tell a long scan from a dead one."""
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                self.store.files.write(f"{self.staging}/_alive", b"")

    def commit(self, tables: Mapping[str, pa.Table], record: Record) -> Record:
        """Publish the tables and then the record. A table that a Spark stage has staged is not written
        again.
        """
        store, files = self.store, self.store.files
        staged = {}
        for name in store.schemas:
            if not parquet_files(files, f"{self.staging}/{name}"):
                write_table(
                    files, f"{self.staging}/{name}/part-0.parquet", tables[name], **store.write_options
                )
            staged[name] = parquet_files(files, f"{self.staging}/{name}")
        for name, entries in staged.items():
            for entry in entries:
                files.move(entry.path, f"{store.folder(name, self.id)}/{entry.name}")
        record = record | {
            store.key: self.id,
            "finished_at": datetime.now(timezone.utc),
            "format_version": FORMAT_VERSION,
        }
        write_table(files, f"{self.staging}/record", pa.Table.from_pylist([record], store.record_schema))
        if not files.stat(f"{self.staging}/_started"):
            raise InputError(
                "A prune removed this attempt while it ran. Run it again, and give prune a longer --grace."
            )
        files.move(f"{self.staging}/record", store._record_path(self.id))
        return record
