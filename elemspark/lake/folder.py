"""A new folder of Parquet files that appears whole, and that only one of several jobs can fill.

A job writes in a staging folder of its own, and the first to finish publishes. It also removes the other
jobs' staging, so those that were killed leave nothing, and those that still run are refused.

Where the store can rename a folder at once, the staging lies beside the target and that rename is the commit.
Elsewhere it lies inside, the files move one by one under the job's id, and `_SUCCESS` moves last.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from elemspark.lake.store import ID, new_id
from elemspark.util.errors import InputError
from elemspark.util.files import Files, parquet_files, writing

_INSIDE = "_staging-"
_TOKEN = "_started"  # a job may publish for as long as its staging has this file


@contextmanager
def new_folder(files: Files, root: str) -> Iterator[str]:
    """Yields the path of a folder to make. Its files are at `root` once the block ends without an error."""
    target, existed = _Target(files, root), files.stat(root)
    was_marked = existed and existed.is_folder and target.is_published()
    target.require_free()
    if was_marked:  # by a job whose files the user has removed
        files.delete(f"{root}/_SUCCESS")
    holds_others = any(not entry.name.startswith(_INSIDE) for entry in files.list(root))
    at_once = files.can_rename_to(root) and not holds_others
    key = new_id()
    staging = (target.beside if at_once else target.inside) + key
    with writing(root):
        files.write(f"{staging}/{_TOKEN}", b"")
    try:
        if at_once:
            files.share_access(root, staging)
        yield f"{staging}/rows"
        target.require_token(staging)
        parts = [entry.path for entry in parquet_files(files, f"{staging}/rows")]
        files.sync(*parts, f"{staging}/rows")
        if at_once:
            target.rename(staging)
        else:
            target.fill(staging, parts)
        files.sync(root, root.rpartition("/")[0])
    except Exception:
        target.require_token(staging)  # a job whose staging was removed may fail in any way
        target.require_free()
        raise
    finally:
        with suppress(OSError):  # what cannot be removed now is left for the next job
            target.clear(staging)
            if not existed:
                files.remove_if_empty(root)
    for other in target.stagings(target.beside):
        with suppress(OSError):
            target.clear(other)


@dataclass(frozen=True)
class _Target:
    files: Files
    root: str

    @property
    def inside(self) -> str:
        """With a job's id after it, this is its staging folder; and so is `beside`."""
        return f"{self.root}/{_INSIDE}"

    @property
    def beside(self) -> str:
        parent, _, name = self.root.rpartition("/")
        return f"{parent}/.{name}.staging-"

    def stagings(self, prefix: str) -> list[str]:
        folder, _, stem = prefix.rpartition("/")
        with suppress(OSError):  # a user may see a folder, and not the one above it
            names = (entry.name for entry in self.files.list(folder))
            return [f"{folder}/{name}" for name in names if re.fullmatch(re.escape(stem) + ID.pattern, name)]
        return []

    def require_free(self) -> None:
        """Files that an unfinished job has moved in do not count."""
        entry = self.files.stat(self.root)
        if entry and (not entry.is_folder or self._holds_rows()):
            raise InputError(
                f"{self.root} is not empty, and nothing is overwritten. Remove it, or choose another --out."
            )

    def require_token(self, staging: str) -> None:
        if not self.files.stat(f"{staging}/{_TOKEN}"):
            raise InputError(f"Another job has taken {self.root}. Give each job its own --out.")

    def rename(self, staging: str) -> None:
        self._clear_inside(staging)
        self.files.share_access(self.root, f"{staging}/rows")
        self.files.rename_folder(f"{staging}/rows", self.root)

    def fill(self, staging: str, parts: list[str]) -> None:
        self._clear_inside(staging)
        for i, part in enumerate(parts):
            self.files.move(part, f"{self.root}/part-{i:05}-{_key_of(staging)}.parquet")
        self.files.sync(self.root)
        self.files.move(f"{staging}/{_TOKEN}", f"{self.root}/_SUCCESS")

    def clear(self, staging: str) -> None:
        """The token goes first: after that the job has either published, or never will."""
        self.files.delete(f"{staging}/{_TOKEN}")
        for entry in () if self.is_published() else self.files.list(self.root):
            if not entry.is_hidden and _key_of(entry.name) == _key_of(staging):
                self.files.delete(entry.path)
        self.files.delete(staging)

    def _clear_inside(self, staged: str) -> None:
        self.require_free()
        for other in set(self.stagings(self.inside)) - {staged}:
            self.clear(other)
        self.require_free()

    def _holds_rows(self) -> bool:
        unfinished = set() if self.is_published() else set(map(_key_of, self.stagings(self.inside)))
        visible = (entry for entry in self.files.list(self.root) if not entry.is_hidden)
        return any(_key_of(entry.name) not in unfinished for entry in visible)

    def is_published(self) -> bool:
        return self.files.stat(f"{self.root}/_SUCCESS") is not None


def _key_of(path: str) -> str | None:
    found = ID.search(path.rpartition("/")[2])
    return found[0] if found else None
