"""The commit protocol, which a lake of runs and a folder of statistics share.

An attempt writes under `_staging/ID`, moves each finished file to `TABLE/KEY=ID/`, and last of all moves
one record to `RECORDS/ID.parquet`. Nothing is overwritten, and an attempt exists for readers only once its
record does, so a crash at any point leaves every earlier result as it was. The tables and the record's bytes
are synced before that move, so the same holds for a power cut.
"""

from __future__ import annotations

import json
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import ClassVar, TypeVar

import pyarrow as pa

from elemspark.lake.checksums import as_parquet, checksum, from_parquet, is_sealed, sealed
from elemspark.lake.upgrade import has_checksums, lacks_table
from elemspark.model.schemas import FORMAT_VERSION, MOST_DAYS_AHEAD, Record
from elemspark.util.background import alongside
from elemspark.util.errors import InputError, listing
from elemspark.util.files import Files, parquet_files, walk

Outcome = TypeVar("Outcome")

HEARTBEAT_SECONDS = 30.0
_MOST_STARTS = 100

_CHANGED = "its checksum shows that it has changed since it was written"
ID = re.compile(r"\d{8}T\d{12}Z-[0-9a-f]{8}")


class Pruned(InputError):
    """What a reader had chosen is no longer committed."""


def despite_pruning(reading: Callable[[], Outcome]) -> Outcome:
    """`reading` must choose its run or its slices afresh each time that it is called."""
    for _ in range(_MOST_STARTS - 1):
        with suppress(Pruned):
            return reading()
    return reading()


def new_id() -> str:
    return f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S%f}Z-{secrets.token_hex(4)}"


def is_misdated(record: Record) -> bool:
    """Whether its `as_of` lay far in the future when it was written."""
    as_of: datetime | None = record["as_of"]
    return bool(as_of and as_of > record["finished_at"] + timedelta(days=MOST_DAYS_AHEAD))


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
    remaking: ClassVar[str]  # how to replace what a record stood for
    key: ClassVar[str]
    record_folder: ClassVar[str]
    record_schema: ClassVar[pa.Schema]
    schemas: ClassVar[Mapping[str, pa.Schema]]
    write_options: ClassVar[Mapping[str, object]] = {}

    def records(self) -> list[Record]:
        """Every committed record at one moment, oldest first. A column that an older format lacks is null.

        A listing beside a commit and a prune may show neither the new record nor the old, so two must agree.
        """
        known: dict[str, Record] = {}
        earlier, paths = None, self._record_paths()
        while paths != earlier:
            for path in set(paths) - known.keys():
                with suppress(FileNotFoundError):
                    known[path] = self._record(path)
            earlier, paths = paths, self._record_paths()
        return [known[path] if path in known else self._record(path) for path in paths]

    def committed(self) -> list[str]:
        """List the records' ids, oldest first. No record is read."""
        return [path.rpartition("/")[2].removesuffix(".parquet") for path in self._record_paths()]

    def record(self, key: str) -> Record:
        try:
            return self._record(self._record_path(key))
        except FileNotFoundError as error:
            raise Pruned(f"A prune removed {self._record_path(key)}. Run this again.") from error

    def latest(self) -> Record | None:
        """The record whose attempt began last."""
        return despite_pruning(lambda: next(map(self.record, self.committed()[-1:]), None))

    def exists(self) -> bool:
        with suppress(OSError):  # as for a table that only Spark may read
            return self.files.stat(f"{self.root}/{self.record_folder}") is not None
        return False

    def folder(self, table: str, key: str) -> str:
        return f"{self.root}/{table}/{self.key}={key}"

    def read(self, table: str, record: Record) -> pa.Table:
        """Raises Pruned where the record has gone since it was read."""
        if lacks_table(record, table):
            return self.schemas[table].empty_table()
        key = record[self.key]
        folder, parts = self.folder(table, key), []
        path = folder
        try:
            if has_checksums(record):
                listed = json.loads(record["checksums"])[table]
            else:
                listed = dict.fromkeys(entry.name for entry in parquet_files(self.files, folder))
                if not (listed and self.files.stat(self._record_path(key))):
                    raise OSError("it has no files")
            for name, expected in listed.items():
                content = self.files.read(path := f"{folder}/{name}")
                if expected and checksum(content) != expected:
                    raise OSError(_CHANGED)
                parts.append(_with_all_columns(from_parquet(content), self.schemas[table]))
        except (pa.ArrowException, OSError) as error:
            if not self.files.stat(self._record_path(key)):
                raise Pruned(f"A prune removed {folder} while it was read. Run this again.") from error
            raise self._unreadable(path, error, self._record_path(key)) from error
        return pa.concat_tables(parts)

    @contextmanager
    def attempt(self) -> Iterator[Attempt]:
        """Claim a fresh id, and show that the folder is ours to write. On leaving, what is uncommitted
        goes.
        """
        attempt = Attempt(self, new_id())
        try:
            existed = self._require_ours()
            self.remove_empty_records()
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
                if self.discard(attempt.id):
                    self.files.remove_if_empty(f"{self.root}/_staging")
                    if not existed:
                        self.files.remove_if_empty(self.root)

    def remove(self, key: str) -> None:
        """The record goes first, so that no reader sees a part of what it stood for."""
        self.files.delete(self._record_path(key))
        self.files.sync(f"{self.root}/{self.record_folder}")
        for folder in self._folders(key):
            self.files.delete(folder)

    def discard(self, key: str) -> bool:
        """End an attempt, and remove it unless it committed, which it cannot do once its staging is gone."""
        self.files.delete(f"{self.root}/_staging/{key}")
        if self.files.stat(self._record_path(key)):
            return False
        self.remove(key)
        return True

    def remove_empty_records(self) -> None:
        """A record of 0 bytes committed nothing. It is passed over here, but would stop other engines."""
        for entry in parquet_files(self.files, f"{self.root}/{self.record_folder}"):
            if not entry.size and ID.fullmatch(entry.name.removesuffix(".parquet")):
                self.files.delete(entry.path)

    def abandoned(self, grace_seconds: float) -> list[str]:
        """Attempts with no record that began, and last wrote, longer ago than the grace."""
        names = [
            entry.name
            for table in (*self.schemas, "_staging")
            for entry in self.files.list(f"{self.root}/{table}")
        ]
        keys = {key for name in names if ID.fullmatch(key := name.removeprefix(f"{self.key}="))}
        keys -= set(self.committed())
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

    def _record_paths(self) -> list[str]:
        entries = parquet_files(self.files, f"{self.root}/{self.record_folder}")
        return [entry.path for entry in entries if entry.size]

    def _record(self, path: str) -> Record:
        try:
            content = self.files.read(path)
            rows = from_parquet(content).to_pylist()
        # A damaged time overflows, and a damaged zone is an unknown key.
        except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
            if not self.files.stat(path):
                raise FileNotFoundError(path) from error
            raise self._unreadable(path, error, "it") from error
        if len(rows) != 1 or self.key not in rows[0] or not isinstance(rows[0].get("format_version"), int):
            raise InputError(
                f"{path} is damaged, or was not written by elemspark. Move it, or use another folder."
            )
        if (version := rows[0]["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{self.root} holds format version {version}, and this elemspark reads up to version "
                f"{FORMAT_VERSION}. Upgrade elemspark."
            )
        if has_checksums(rows[0]) and not is_sealed(content.to_pybytes()):
            raise self._unreadable(path, _CHANGED, "it")
        return dict.fromkeys(self.record_schema.names) | dict(rows[0])

    def _unreadable(self, path: str, cause: object, record: str) -> InputError:
        gist = str(cause).strip().split("\n")[0].rstrip(".")
        return InputError(f"Cannot read {path}: {gist}. Restore it; or remove {record}, and {self.remaking}.")

    def _require_ours(self) -> bool:
        root = self.files.stat(self.root)
        if root and not root.is_folder:
            raise InputError(f"{self.root} is a file, not a {self.what}. Give a folder.")
        entries = [entry for entry in self.files.list(self.root) if not entry.is_hidden]
        ours = (self.record_folder, *self.schemas)
        is_ours = (
            any(entry.name == self.record_folder and entry.is_folder for entry in entries) and self.latest()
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
        checksums: dict[str, dict[str, str]] = {}
        for name in store.schemas:
            staged = parquet_files(files, f"{self.staging}/{name}")
            checksums[name] = {entry.name: checksum(files.read(entry.path)) for entry in staged}
            if not staged:
                content = as_parquet(tables[name], **store.write_options)
                files.write(f"{self.staging}/{name}/part-0.parquet", content)
                checksums[name] = {"part-0.parquet": checksum(content)}
        for name, parts in checksums.items():
            folder = store.folder(name, self.id)
            for part in parts:
                files.move(f"{self.staging}/{name}/{part}", f"{folder}/{part}")
            files.sync(*(f"{folder}/{part}" for part in parts), folder, f"{store.root}/{name}")
        record = record | {
            store.key: self.id,
            "finished_at": datetime.now(timezone.utc),
            "format_version": FORMAT_VERSION,
            "checksums": json.dumps(checksums),
        }
        files.write(f"{self.staging}/record", sealed(pa.Table.from_pylist([record], store.record_schema)))
        if not files.stat(f"{self.staging}/_started"):
            raise InputError(
                "A prune removed this attempt while it ran. Run it again, and give prune a longer --grace."
            )
        files.sync(f"{self.staging}/record", store.root)
        files.move(f"{self.staging}/record", store._record_path(self.id))
        files.sync(f"{store.root}/{store.record_folder}", store.root, store.root.rpartition("/")[0])
        return record
