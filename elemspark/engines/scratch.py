"""The tile solver's scratch files, in a folder that tasks can open by themselves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from elemspark.covariance.scratch_rows import Scratch
from elemspark.summaries.shards import Read, Shard, Shards, Spill
from elemspark.util.arrays import Runner
from elemspark.util.files import ArrowFiles


class ScratchStore(Scratch, Protocol):
    @property
    def spill(self) -> Spill:
        """The statistic for the scan."""

    def shards(self, scanned: Shards) -> Sequence[Shard]:
        """From what the scan gave, to shards whose files are all written."""


@dataclass(frozen=True)
class Folder:
    files: ArrowFiles
    path: str

    def read(self, name: str) -> pa.Buffer:
        with self.files.open(f"{self.path}/{name}") as stream:
            return stream.read_buffer()

    def write(self, name: str, content: pa.Buffer) -> None:
        self.files.write(f"{self.path}/{name}", content)


@dataclass(frozen=True)
class SharedScratch:
    """Implements `ScratchStore`."""

    folder: Folder
    runner: Runner
    slots: int

    @property
    def spill(self) -> Spill:
        return Spill(self.folder.write)

    def shards(self, scanned: Shards) -> Sequence[Shard]:
        return scanned.files

    def run(
        self, function: Callable[[Read, Any], Any], pieces: Sequence[Any], needs: Callable[[Any], list[str]]
    ) -> list[Any]:
        return self.runner(partial(function, self.folder.read), pieces)
