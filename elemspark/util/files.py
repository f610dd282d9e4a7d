"""The few things done to files, and how pyarrow does them. `HadoopFiles` is the other way."""

from __future__ import annotations

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
from pyarrow import fs

from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.redaction import redact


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

    def replace(self, path: str, data: bytes) -> None:
        """Write a file that may exist, so that it is the old one or the new one at every moment."""

    def can_rename_to(self, folder: str) -> bool:
        """Whether a folder beside this one, which is absent or empty, can take its place in one step."""

    def rename_folder(self, source: str, target: str) -> None:
        """That step. It fails where the target holds anything."""

    def share_access(self, model: str, folder: str) -> None:
        """Give a folder the group and the permissions of `model`, if that exists."""

    def sync(self, *paths: str) -> None:
        """Have these files, and the names in these folders, outlast a power cut."""

    def delete(self, path: str) -> None:
        """Remove a file or a tree, if it is there."""

    def remove_if_empty(self, folder: str) -> None: ...

    def for_tasks(self, *, writing: bool = False) -> ArrowFiles | None:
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
    """Where a path has `prefix`, as in `abfss://CONTAINER@ACCOUNT`, pyarrow wants `top`: the container."""

    system: fs.FileSystem
    prefix: str = ""
    top: str = ""

    def inner(self, path: str) -> str:
        return self.top + path.removeprefix(self.prefix) or "/"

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
        try:
            self.system.move(self.inner(source), self.inner(target))
        except NotImplementedError:  # Azure with no hierarchical namespace, where a copy appears whole
            self.system.copy_file(self.inner(source), self.inner(target))
            self.system.delete_file(self.inner(source))

    def replace(self, path: str, data: bytes) -> None:
        is_old = not self.prefix and os.path.exists(path)
        if is_old and not os.path.isfile(path):  # such as a pipe
            return self.write(path, data)
        draft = draft_of(path := os.path.realpath(path) if is_old else path)
        try:
            self.write(draft, data)
            self.sync(draft)
            if is_old:
                shutil.copymode(path, draft)
            self.move(draft, path)
        finally:
            self.delete(draft)

    def can_rename_to(self, folder: str) -> bool:
        if self.prefix or not os.path.lexists(folder):
            return not self.prefix
        is_pinned = os.path.islink(folder) or os.path.ismount(folder) or os.path.samefile(folder, os.curdir)
        return not is_pinned and os.access(os.path.dirname(folder), os.W_OK)

    def rename_folder(self, source: str, target: str) -> None:
        self.remove_if_empty(target)
        os.rename(source, target)

    def share_access(self, model: str, folder: str) -> None:
        with suppress(FileNotFoundError):
            if (group := os.stat(model).st_gid) != os.stat(folder).st_gid:
                shutil.chown(folder, group=group)
            shutil.copystat(model, folder)

    def sync(self, *paths: str) -> None:
        for path in () if self.prefix else paths:  # a remote store has a file once it is closed
            is_file = os.path.isfile(path)
            with nullcontext() if is_file else suppress(OSError):  # Windows and some mounts sync no folder
                descriptor = os.open(path, os.O_RDWR if is_file else os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):  # another prune may be at it
            if entry := self.stat(path):
                (self.system.delete_dir if entry.is_folder else self.system.delete_file)(self.inner(path))

    def remove_if_empty(self, folder: str) -> None:
        if not self.prefix:
            with suppress(OSError):  # the system refuses where another run has just written there
                os.rmdir(folder)

    def for_tasks(self, *, writing: bool = False) -> ArrowFiles:
        return self

    def _make_parent(self, path: str) -> None:
        if self.system.type_name not in ("s3", "gcs"):  # which have no folders to make
            self.system.create_dir(self.inner(path.rsplit("/", 1)[0]))

    def _entry(self, info: fs.FileInfo) -> Entry:
        path = self.prefix + info.path.removeprefix(self.top).rstrip("/")
        return Entry(path, info.type == fs.FileType.Directory, info.size or 0, (info.mtime_ns or 0) / 1e9)


def split_uri(location: str) -> tuple[str, str]:
    """Its scheme with any authority, and its path. `dbfs:/x` is a URI, and `C:/x` is not."""
    store = re.match(r"(?:[A-Za-z][\w+.-]+:(?://[^/]*|(?=/)))?", location)
    assert store
    return store[0], location[store.end() :]


def is_local(location: str) -> bool:
    return location.startswith("file:") or not split_uri(location)[0]


def locate(location: str) -> tuple[ArrowFiles, str]:
    """The file system of a path or URI, and its full form. pyarrow takes credentials from the environment."""
    if not location:
        raise InputError("A path is empty. Give a folder or a URI.")
    if is_local(location):
        path = os.path.expanduser(re.sub(r"^file:(//(localhost(?=/))?)?", "", location))
        path = path[1:] if path.startswith("/") and os.path.splitdrive(path[1:])[0].endswith(":") else path
        return ArrowFiles(fs.LocalFileSystem()), os.path.abspath(path).replace(os.sep, "/")
    store, path = split_uri(location.rstrip("/"))
    scheme, _, authority = store.partition("://")
    try:
        if scheme in ("s3", "s3a"):
            # pyarrow takes its keys from the environment, but not its endpoint.
            endpoint = os.environ.get("AWS_ENDPOINT_URL")
            system = fs.S3FileSystem(endpoint_override=endpoint, region=s3_region(authority, endpoint))
            return ArrowFiles(system, store, authority), store + path
        system, top = fs.FileSystem.from_uri(f"{store}/")
    except (pa.ArrowException, OSError) as error:
        raise NeedsSpark(f"pyarrow cannot open {redact(location)} ({str(error).rstrip('.')})") from error
    return ArrowFiles(system, store, top.rstrip("/")), store + path


def s3_region(bucket: str, endpoint: str | None) -> str | None:
    """As AWS tells it, or as the endpoint's name does. With None, pyarrow takes that of the environment."""
    if endpoint and (
        named := re.search(r"[.-]([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?amazonaws\.com", endpoint)
    ):
        return named[1]
    if not endpoint or "s3.amazonaws.com" in endpoint:
        with suppress(OSError):
            return str(fs.resolve_s3_region(bucket))
    return None


def draft_of(path: str) -> str:
    """A hidden name beside it."""
    return f"{path.rsplit('/', 1)[0]}/.elemspark-{secrets.token_hex(4)}"


def walk(files: Files, folder: str) -> list[Entry]:
    """Every entry below a folder, hidden ones too."""
    entries = files.list(folder)
    return entries + [below for entry in entries if entry.is_folder for below in walk(files, entry.path)]


def parquet_files(files: Files, folder: str) -> list[Entry]:
    return [entry for entry in files.list(folder) if entry.name.endswith(".parquet") and not entry.is_hidden]


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Around a write to a place that the user named."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose a folder that you may write.") from error


def write_output(files: Files, path: str, content: bytes) -> None:
    with writing(path):
        files.replace(path, content)
