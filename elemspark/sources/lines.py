"""Text files as blocks of whole lines, so that several tasks can share one file."""

from __future__ import annotations

import codecs
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from elemspark.sources.formats import CODECS
from elemspark.util.errors import InputError
from elemspark.util.files import Entry, Openable

CHUNK_BYTES = 2**25
_BLOCK_BYTES = 2**23
_LONGEST_CELL = 2**20  # past this, an odd number of quotes is taken for a stray one


@dataclass(frozen=True)
class TextFile:
    """With `whole`, lines may continue each other, so it is one chunk. `encoding` is None for UTF-8."""

    files: Openable
    entry: Entry
    encoding: str | None = None
    whole: bool = False

    @property
    def n_chunks(self) -> int:
        unsplit = self.whole or self.encoding or is_packed(self.entry.path)
        return 1 if unsplit else max(1, math.ceil(self.entry.size / CHUNK_BYTES))

    def blocks(self, chunks: range, quote: bytes = b"") -> Iterator[bytes]:
        """UTF-8: the lines that begin in these chunks. A block does not end between two `quote`s."""
        position = chunks.start * CHUNK_BYTES
        stop = chunks.stop * CHUNK_BYTES if chunks.stop < self.n_chunks else math.inf
        try:
            with self._open(max(position - 1, 0)) as stream:
                position += len(stream.readline()) - 1 if position else 0
                while position < stop and (block := stream.read(int(min(_BLOCK_BYTES, stop - position)))):
                    block += b"" if block.endswith(b"\n") else stream.readline()
                    position += len(block)
                    if quote and position < stop:
                        rest = _rest_of_cell(block, stream, quote, min(_LONGEST_CELL, stop - position))
                        block, position = block + rest, position + len(rest)
                    yield block.removeprefix(codecs.BOM_UTF8)
        except UnicodeError as error:
            raise not_text(self.entry.path, self.encoding) from error
        except (OSError, pa.ArrowInvalid) as error:
            if self.files.prefix:  # the store may only have stumbled, and Spark will retry
                raise
            raise unreadable(self.entry.path, error) from error

    def _open(self, position: int) -> io.BufferedReader:
        if position:
            stream = self.files.open(self.entry.path)
            stream.seek(position)
        else:
            stream = self.files.unpacked(self.entry.path)
        return io.BufferedReader(pa.transcoding_input_stream(stream, self.encoding or "utf-8", "utf-8"))


def is_packed(path: str) -> bool:
    return path.rpartition(".")[2] in CODECS


def not_text(path: str, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, as in "
        "--option encoding=ISO-8859-1."
    )


def unreadable(path: str, error: Exception) -> InputError:
    return InputError(f"Cannot read {path}: {error}. Write it again, or remove it.")


def _rest_of_cell(block: bytes, stream: io.BufferedReader, quote: bytes, most: float) -> bytes:
    """The lines that close a quoted cell, if the block leaves one open."""

    def is_odd(text: bytes) -> bool:
        return quote in text and (text.count(quote) - text.count(b"\\" + quote)) % 2 == 1

    rest, is_open = bytearray(), is_odd(block)
    while is_open and len(rest) < most and (line := stream.readline()):
        rest += line
        is_open ^= is_odd(line)
    return bytes(rest)
