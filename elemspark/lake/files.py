"""The few things done to files, and how pyarrow does them. `HadoopFiles` is the other way."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
from pyarrow import fs

from elemspark.errors import InputError


@dataclass(frozen=True)
class Entry:
    path: str
    is_folder: bool
    size: int
    modified: float

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]

    @property
    def is_hidden(self) -> bool:
        """Spark's rule, under which `_x=1` is still a partition folder."""
        return self.name.startswith(".") or (self.name.startswith("_") and "=" not in self.name)


class Files(Protocol):
    """Paths are absolute or URIs. Failures are OSErrors."""

    def stat(self, path: str) -> Entry | None: ...

    def list(self, folder: str) -> list[Entry]:
        """The folder's own entries, and none where it is absent."""

    def read(self, path: str, most: int | None = None) -> pa.Buffer:
        """The file's bytes; or its first `most`, unpacked if its extension is that of a compression."""

    def write(self, path: str, data: pa.Buffer | bytes) -> None: ...

    def move(self, source: str, target: str) -> None:
        """Move one file so that it appears whole or not at all."""

    def delete(self, path: str) -> None:
        """Remove a file or a tree, if it is there."""

    def remove_if_empty(self, folder: str) -> None: ...

    def for_tasks(self) -> ArrowFiles | None:
        """The same files as a Python task can open them, if it can."""


class Openable(Protocol):
    """Files that a task can read. Those with a `prefix` are on a store that may stumble."""

    @property
    def prefix(self) -> str: ...

    def open(self, path: str) -> pa.NativeFile: ...

    def unpacked(self, path: str) -> pa.NativeFile:
        """A stream, decompressed if the file's extension is that of a compression."""


@dataclass(frozen=True)
class ArrowFiles:
    """`prefix` is the part of each path that pyarrow does not want, such as `s3a://`."""

    system: fs.FileSystem
    prefix: str = ""

    def inner(self, path: str) -> str:
        return path.removeprefix(self.prefix)

    def open(self, path: str) -> pa.NativeFile:
        return self.system.open_input_file(self.inner(path))

    def unpacked(self, path: str) -> pa.NativeFile:
        return self.system.open_input_stream(self.inner(path), compression="detect")

    def create(self, path: str) -> pa.NativeFile:
        self._make_parent(path)
        return self.system.open_output_stream(self.inner(path), compression=None)

    def stat(self, path: str) -> Entry | None:
        info = self.system.get_file_info(self.inner(path))
        return None if info.type == fs.FileType.NotFound else self._entry(info)

    def list(self, folder: str) -> list[Entry]:
        infos = self.system.get_file_info(fs.FileSelector(self.inner(folder), allow_not_found=True))
        return sorted(map(self._entry, infos), key=lambda entry: entry.path)

    def read(self, path: str, most: int | None = None) -> pa.Buffer:
        with self.unpacked(path) if most else self.system.open_input_stream(self.inner(path), None) as stream:
            return pa.py_buffer(stream.read(most))

    def write(self, path: str, data: pa.Buffer | bytes) -> None:
        with self.create(path) as stream:
            stream.write(data)

    def move(self, source: str, target: str) -> None:
        self._make_parent(target)
        self.system.move(self.inner(source), self.inner(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):  # another prune may be at it
            if entry := self.stat(path):
                (self.system.delete_dir if entry.is_folder else self.system.delete_file)(self.inner(path))

    def remove_if_empty(self, folder: str) -> None:
        if not self.prefix:
            with suppress(OSError):  # the system refuses where another run has just written there
                os.rmdir(folder)

    def for_tasks(self) -> ArrowFiles:
        return self

    def _make_parent(self, path: str) -> None:
        if not self.prefix:  # an object store has no folders to make
            os.makedirs(path.rsplit("/", 1)[0], exist_ok=True)

    def _entry(self, info: fs.FileInfo) -> Entry:
        path = self.prefix + info.path.rstrip("/")
        return Entry(path, info.type == fs.FileType.Directory, info.size or 0, (info.mtime_ns or 0) / 1e9)


def is_local(location: str) -> bool:
    return "://" not in location or location.startswith("file:")


def locate(location: str) -> tuple[ArrowFiles, str]:
    """The file system of a path or URI, and its full form. pyarrow takes credentials from the environment."""
    if not location:
        raise InputError("A path is empty. Give a folder or a URI.")
    if is_local(location):
        path = os.path.expanduser(location.removeprefix("file://").removeprefix("file:"))
        return ArrowFiles(fs.LocalFileSystem()), os.path.abspath(path).replace(os.sep, "/")
    scheme, rest = location.rstrip("/").split("://", 1)
    try:
        if scheme in ("s3", "s3a"):
            # pyarrow takes its keys from the environment, but not its endpoint.
            store = fs.S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL"))
            return ArrowFiles(store, f"{scheme}://"), f"{scheme}://{rest}"
        system, inner = fs.FileSystem.from_uri(f"{scheme}://{rest}")
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot open {location} without Spark: {error}. Use spark-submit with jobs/."
        ) from error
    return ArrowFiles(system, f"{scheme}://{rest}".removesuffix(inner)), f"{scheme}://{rest}"


def walk(files: Files, folder: str) -> list[Entry]:
    """Every entry below a folder, hidden ones too."""
    entries = files.list(folder)
    return entries + [below for entry in entries if entry.is_folder for below in walk(files, entry.path)]


def parquet_files(files: Files, folder: str) -> list[Entry]:
    return [entry for entry in files.list(folder) if entry.name.endswith(".parquet") and not entry.is_hidden]


def write_output(files: Files, path: str, content: bytes) -> None:
    """Write to a place that the user named."""
    try:
        files.write(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose a folder that you may write.") from error
