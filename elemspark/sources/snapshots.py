"""A table at one moment, as a set of files of which any few can be opened."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from elemspark.sources.listing import Listing
from elemspark.sources.live import LiveFiles
from elemspark.sources.logs import Log
from elemspark.util.files import Entry, split_uri


@dataclass(frozen=True)
class Snapshot:
    """A file's key changes with its rows. It is a hash, since a path may hold a partition's value.

    sizes        each file's bytes by its key, in the order in which the files are read
    only         gives some of the files, as data that an engine opens
    partitions   the columns that folders or the log give
    columns      what identifies each column, where a log may rename or drop one and leave the files
    """

    sizes: Mapping[int, int]
    only: Callable[[Collection[int]], Listing | LiveFiles]
    partitions: Collection[str]
    columns: frozenset[str] = frozenset()
    log: Log | None = None
    version: int | None = None

    @classmethod
    def from_listing(cls, listed: Listing) -> Snapshot:
        entries = {
            _key(entry, entry.path.removeprefix(listed.base), ""): entry for entry in listed.entries or ()
        }

        def only(keys: Collection[int]) -> Listing:
            return replace(listed, entries=[entry for key, entry in entries.items() if key in keys])

        partitions = {name for entry in list(entries.values())[-1:] for name in listed.partitions(entry)}
        return cls({key: entry.size for key, entry in entries.items()}, only, partitions)

    @classmethod
    def from_live(cls, live: LiveFiles) -> Snapshot:
        files = {_key(file.entry, split_uri(file.entry.path)[1], file.deletes): file for file in live.files}

        def only(keys: Collection[int]) -> LiveFiles:
            return replace(live, files=[file for key, file in files.items() if key in keys])

        columns = (
            f"{name} {live.stored_as.get(name, name)} {live.ids.get((name,))}" for name in live.schema.names
        )
        partitions = {name for file in live.files[-1:] for name in file.partitions}
        return cls(
            {key: file.entry.size for key, file in files.items()}, only, partitions, frozenset(columns)
        )

    @classmethod
    def from_log(cls, log: Log, version: int) -> Snapshot:
        return replace(cls.from_live(log.files(version)), log=log, version=version)


def _key(entry: Entry, path: str, deletes: str) -> int:
    """Spark's file systems give the time in whole milliseconds."""
    about = f"{path}\n{entry.size}\n{int(entry.modified * 1000 + 1e-3)}\n{deletes}"
    return int.from_bytes(
        hashlib.blake2b(about.encode(errors="surrogateescape"), digest_size=8).digest(), "little", signed=True
    )
