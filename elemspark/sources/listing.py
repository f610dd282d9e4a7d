"""Which files a path or glob means, and in which format."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.errors import InputError, listing
from elemspark.lake.files import Entry, Files
from elemspark.statistics.spelling import first_spellings

_FORMATS = {"parquet": "parquet", "parq": "parquet", "pq": "parquet", "orc": "orc", "avro": "avro"}
_FORMATS |= {
    "csv": "csv",
    "tsv": "csv",
    "tab": "csv",
    "txt": "csv",
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
}
# A folder with one of these holds files that are no longer, or not yet, part of the table.
_MANAGED = {"_delta_log": "delta", ".hoodie": "hudi", "_spark_metadata": "parquet"}
# Narrower than Arrow's own casts, which would take 0x1f and inf for numbers.
_PARTITION_TYPES = {
    r"-?\d{1,18}": pa.int64(),
    r"-?\d*\.?\d+([eE]-?\d+)?": pa.float64(),
    r"\d{4}-\d\d-\d\d": pa.date32(),
    r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?": pa.timestamp("us"),
}
_WILD = re.compile(r"[*?\[{]")


@dataclass(frozen=True)
class Listing:
    """`entries` is None for a table whose own log, and so Spark alone, knows its files."""

    files: Files
    base: str
    format: str
    entries: list[Entry] | None

    def folder_values(self, entry: Entry) -> dict[str, str]:
        """The NAME=VALUE of the folders between the base and a file, still escaped."""
        folders = entry.path[len(self.base) :].split("/")[:-1]
        return dict(folder.split("=", 1) for folder in folders if "=" in folder)

    def partitions(self, entry: Entry) -> dict[str, str | None]:
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in self.folder_values(entry).items()
        }

    def typed_partitions(self) -> pa.Table:
        """A row for each file. A column is whole numbers, numbers, dates or times if all its values are."""
        values = [self.partitions(entry) for entry in self.entries or []]
        spelled = first_spellings(map(list, values))
        values = [{spelled.get(key, key): value for key, value in own.items()} for own in values]
        keys = dict.fromkeys(key for own in values for key in own)
        return pa.table(
            {key: _typed(pa.array([own.get(key) for own in values], pa.string())) for key in keys}
        )


def scalars(table: pa.Table, row: int) -> dict[str, pa.Scalar]:
    return {name: table[name][row] for name in table.column_names}


def _typed(values: pa.Array) -> pa.Array:
    for pattern, kind in _PARTITION_TYPES.items():
        if pc.all(pc.match_substring_regex(values, f"^({pattern})$")).as_py():
            with suppress(pa.ArrowInvalid):  # as for 0000-00-00
                return values.cast(kind)
    return values


def list_input(files: Files, path: str, input_format: str | None) -> Listing:
    input_format = input_format and _FORMATS.get(input_format.lower(), input_format)
    try:
        found = files.stat(path)
        roots = [found] if found else _glob(files, path)
        if not roots:
            raise InputError(
                f"Nothing exists at {path}. Check the path; quote a glob so that the shell leaves it."
            )
        base = (
            path if found and found.is_folder else _fixed_part(path) if not found else path.rsplit("/", 1)[0]
        )
        if managed := _managed_format(files, base):
            if not (found and found.is_folder and managed[1] == path):
                raise InputError(
                    f"{path} lies inside the {managed[0]} table {managed[1]}, whose folder also holds rows "
                    "that are not current. Give the table's own path, with --where to choose a part."
                )
            return Listing(
                files, base, input_format if managed[0] == "parquet" and input_format else managed[0], None
            )
        if input_format and input_format not in _FORMATS.values() and found:
            return Listing(files, path, input_format, None)
        entries = [
            entry for root in roots for entry in (_data_files(files, root) if root.is_folder else [root])
        ]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}. Check the path and your access to it.") from error
    if not entries:
        raise InputError(f"{path} holds no data files. Check the path, or the job that writes it.")
    return Listing(files, base, input_format or _format_of(entries, files, path), entries)


def _fixed_part(pattern: str) -> str:
    return _WILD.split(pattern)[0].rsplit("/", 1)[0]


def _glob(files: Files, pattern: str) -> list[Entry]:
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        options = (
            pattern[: choice.start()] + option + pattern[choice.end() :] for option in choice[1].split(",")
        )
        return list({entry.path: entry for option in options for entry in _glob(files, option)}.values())
    base = _fixed_part(pattern)
    found = [Entry(base, True, 0, 0)]
    for part in pattern[len(base) + 1 :].split("/"):
        below = (entry for folder in found if folder.is_folder for entry in files.list(folder.path))
        found = [entry for entry in below if fnmatchcase(entry.name, part) and not entry.is_hidden]
    return found if _WILD.search(pattern) else [entry for entry in found if entry.path == pattern]


def _managed_format(files: Files, folder: str) -> tuple[str, str] | None:
    """The table format that governs a folder, and that table's root."""
    while True:
        for marker, name in _MANAGED.items():
            if files.stat(f"{folder}/{marker}"):
                return name, folder
        metadata = files.stat(f"{folder}/metadata")
        if (
            metadata
            and metadata.is_folder
            and any(e.name.endswith(".metadata.json") for e in files.list(metadata.path))
        ):
            return "iceberg", folder
        parent, name = folder.rsplit("/", 1) if "/" in folder else ("", "")
        if "=" not in name and name != "data":
            return None
        folder = parent


def _data_files(files: Files, folder: Entry) -> list[Entry]:
    everything = files.list(folder.path)
    entries = [entry for entry in everything if not entry.is_hidden and not entry.name.endswith("._COPYING_")]
    odd = [entry.name for entry in entries if entry.is_folder and "=" not in entry.name]
    if odd or any(entry.name in _MANAGED for entry in everything):
        raise InputError(
            f"{folder.path} holds folders that are not partitions (NAME=VALUE): "
            f"{listing(odd or _MANAGED, 3)}. Give the folder of one table, or a glob of the files to read."
        )
    return [
        found for e in entries for found in (_data_files(files, e) if e.is_folder else [e] if e.size else [])
    ]


def _format_of(entries: list[Entry], files: Files, path: str) -> str:
    names = (re.sub(r"\.(gz|bz2)$", "", entry.name.lower()) for entry in entries)
    formats = {_FORMATS.get(name.rsplit(".", 1)[-1]): name for name in names}
    if (
        list(formats) == [None] and files.read(entries[0].path, 4) == b"PAR1"
    ):  # Hive and Trino add no extension
        return "parquet"
    if len(formats) > 1 or None in formats:
        raise InputError(
            f"Cannot tell one format from the files in {path} ({listing(formats.values(), 3)}). Add "
            "--input-format parquet, csv, json or orc, or give a glob of the data files."
        )
    return str(next(iter(formats)))
