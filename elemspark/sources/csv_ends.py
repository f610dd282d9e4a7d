"""What is read of a text file before the scan: its start, its last lines, and any spreadsheet errors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from elemspark.sources.csv_dialect import HEAD_BYTES, Dialect, cut_rows
from elemspark.sources.lines import CHUNK_BYTES, is_packed, unreadable
from elemspark.sources.listing import Listing
from elemspark.table.text import ERROR_WORDS
from elemspark.util.files import Entry
from elemspark.util.notices import Notice, notice_on

_TAIL_BYTES = 2**16
_FEW_FILES = 16  # that people save from a spreadsheet. Of more, only the starts are read
_ERROR = re.compile("|".join(map(re.escape, ERROR_WORDS)).encode())


@dataclass(frozen=True)
class Ends:
    """`start` is the first MiB, or all of a lone small file. `tail` is empty where it was not read."""

    start: bytes
    tail: str
    is_whole: bool

    @classmethod
    def from_file(cls, listed: Listing, entry: Entry, options: Mapping[str, str]) -> Ends:
        n_files = len(listed.entries or ())
        is_long = entry.size >= HEAD_BYTES and not is_packed(entry.path) and n_files <= _FEW_FILES
        try:
            if not (is_long and (files := listed.files.for_tasks())):
                start = listed.files.read(entry.path, HEAD_BYTES).to_pybytes()
                return cls(start, "", len(start) < HEAD_BYTES)
            with files.open(entry.path) as stream:
                start = stream.read(entry.size if entry.size * n_files <= CHUNK_BYTES else HEAD_BYTES)
                tail = stream.read_at(_TAIL_BYTES, entry.size - _TAIL_BYTES).partition(b"\n")[2]
        except OSError as error:
            raise unreadable(entry.path, error) from error
        return cls(start, _text(tail, options.get("encoding", "utf-8")), len(start) == entry.size)

    @property
    def head(self) -> bytes:
        return self.start[:HEAD_BYTES]

    def error_cells(self, dialect: Dialect) -> Counter[str]:
        """Count them by column."""
        if b"#" not in self.start or not _ERROR.search(self.start):
            return Counter()
        lines = b"\n".join(filter(_ERROR.search, self.start.splitlines()))
        rows = cut_rows(_text(lines, "latin-1"), dialect.quoting)
        return Counter(
            name
            for row in rows
            for name, cell in zip(dialect.names, row, strict=False)
            if cell in ERROR_WORDS
        )


def error_notice(counts: Mapping[str, int], is_all: bool) -> list[Notice]:
    return notice_on("error_cells", counts, n_cells=sum(counts.values()), at_least="at least " * (not is_all))


def _text(lines: bytes, encoding: str) -> str:
    """The scan refuses what is not text."""
    try:
        return lines.decode(encoding)
    except (UnicodeError, LookupError):
        return ""
