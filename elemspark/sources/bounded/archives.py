"""The files inside a zip archive, and the bytes inside a compressed file."""

from __future__ import annotations

import io
import lzma
import zipfile
from collections.abc import Iterator

import pyarrow as pa

from elemspark.sources.bounded.limit import Allowance
from elemspark.sources.formats import CODECS, format_by_extension, without_compression
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches

_PIECE_BYTES = 2**24
_NOTES = ("readme", "license", "licence", "metadata_")


def decompressed(content: bytes, path: str, allowance: Allowance) -> bytes:
    if path == without_compression(path):
        return content
    extension, unpacked = path.rsplit(".", 1)[-1].lower(), io.BytesIO()
    with (
        lzma.open(io.BytesIO(content))
        if extension == "xz"
        else pa.input_stream(pa.py_buffer(content), CODECS.get(extension, extension))
    ) as stream:
        while piece := stream.read(_PIECE_BYTES):
            unpacked.write(piece)
            allowance.require(unpacked.tell(), path)
    return unpacked.getvalue()


def unpacked_size(content: bytes) -> int:
    """Of a file that may be a zip archive, as most workbooks are."""
    if not content.startswith(b"PK"):
        return len(content)
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())


def members(
    content: bytes, path: str, pattern: str | None, allowance: Allowance
) -> Iterator[tuple[str, bytes]]:
    """The name and the bytes of the archive's one data file, or of those that match the `pattern`."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    files = {
        member.filename: member
        for member in archive.infolist()
        if not (
            member.is_dir() or any(part.startswith((".", "__MACOSX")) for part in member.filename.split("/"))
        )
    }
    tables = [name for name in files if format_by_extension(name)] or list(files)
    tables = [name for name in tables if not name.rsplit("/", 1)[-1].lower().startswith(_NOTES)]
    chosen = sorted(matches([pattern], list(files), "", required=False)) if pattern else tables
    if not chosen or (len(chosen) > 1 and not pattern):
        raise InputError(
            f"{path} holds {listing(tables or files) or 'no file'}. Choose the table with --option "
            "member=NAME, or its parts with a pattern such as --option 'member=*.csv'."
        )
    if any(files[name].flag_bits & 1 for name in chosen):
        raise InputError(f"{path} has a password. Unpack it first.")
    allowance.require(sum(files[name].file_size for name in chosen), path)
    return ((name, archive.read(name)) for name in chosen)
