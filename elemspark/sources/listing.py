"""Which files a path or glob means, and in which format."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.sources.formats import FORMATS, extension_of, format_by_extension
from elemspark.sources.paths import data_files, enclosing_tables, fixed_part, glob
from elemspark.util.errors import InputError, NoRows, listing
from elemspark.util.files import Entry, Files
from elemspark.util.names import first_spellings
from elemspark.util.notices import Notice

# Narrower than Arrow's own casts, which would take 0x1f and inf for numbers.
_PARTITION_TYPES = {
    r"-?\d{1,18}": pa.int64(),
    r"-?\d*\.?\d+([eE]-?\d+)?": pa.float64(),
    r"\d{4}-\d\d-\d\d": pa.date32(),
    r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?": pa.timestamp("us"),
}


@dataclass(frozen=True)
class Listing:
    """`entries` is None for a table whose own log, and so Spark alone, knows its files."""

    files: Files
    base: str
    format: str
    entries: list[Entry] | None
    notices: tuple[Notice, ...] = ()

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
        values = [{spelled.get(key, key): value for key, value in partition.items()} for partition in values]
        keys = dict.fromkeys(key for value in values for key in value)
        return pa.table(
            {key: _typed(pa.array([value.get(key) for value in values], pa.string())) for key in keys}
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
    input_format = input_format and FORMATS.get(input_format.lower(), input_format)
    try:
        tables: dict[str, str] = {}
        if found := files.stat(path):
            roots, base = [found], path if found.is_folder else path.rsplit("/", 1)[0]
            tables = {root: form for form, root in enclosing_tables(files, base)}
        else:
            roots, base = glob(files, path, tables), fixed_part(path)
        if not roots:
            raise InputError(
                f"Nothing exists at {path}. Check the path; quote a glob so that the shell leaves it."
            )
        if found and (form := tables.get(path)):
            return Listing(files, base, (input_format or "parquet") if form == "streaming" else form, None)
        _require_outside(tables, roots, path, input_format)
        if input_format and input_format not in FORMATS.values() and found:
            return Listing(files, path, input_format, None)
        entries = [
            entry for root in roots for entry in (data_files(files, root) if root.is_folder else [root])
        ]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}. Check the path and your access to it.") from error
    # Excel keeps a file such as ~$sales.xlsx beside a workbook that is open.
    entries = [entry for entry in entries if not entry.name.startswith("~$")]
    filled, empty = (
        [entry for entry in entries if entry.size],
        [entry.path for entry in entries if not entry.size],
    )
    # Text and ORC may have no rows in this way, but the shortest Parquet file has a footer.
    if cut := [one for one in empty if format_by_extension(one) == "parquet"]:
        raise InputError(
            f"{listing(cut, 3)} has 0 bytes, as a failed upload does. Write it again, or remove it."
        )
    if not filled:
        cause = f"no rows, as {listing(empty, 3)} has 0 bytes" if empty else "no data files"
        raise NoRows(f"{path} holds {cause}. Check the path, or the job that writes it.")
    notices = (Notice("empty_files", values={"files": empty}),) if empty else ()
    return Listing(files, base, input_format or _format_of(filled, files, path), filled, notices)


def _require_outside(tables: dict[str, str], roots: list[Entry], path: str, input_format: str | None) -> None:
    """Text that lies in a table's folder is no part of it, unless a stream wrote that."""
    for table, form in tables.items():
        within = [root for root in roots if root.path.startswith(f"{table}/")]
        formats = {input_format or format_by_extension(root.name) for root in within}
        if formats - (set() if form == "streaming" else {"csv", "json"}):
            raise InputError(
                f"{path} lies inside the {form} table {table}, whose folder also holds rows that are not "
                "current. Give the table's own path, with --where to choose a part."
            )


def _format_of(entries: list[Entry], files: Files, path: str) -> str:
    formats = {format_by_extension(entry.name): entry.name for entry in entries}
    # Hive and Trino add no extension, and some say nothing of the format.
    is_open = list(formats) == [None] or extension_of(entries[0].name) in ("dat", "data")
    if is_open and files.read(entries[0].path, 4) == b"PAR1":
        return "parquet"
    if len(formats) > 1 or None in formats:
        raise InputError(
            f"Cannot tell one format from the files in {path} ({listing(formats.values(), 3)}). Add "
            "--input-format parquet, csv, json, orc, excel, spss, stata, sas or arrow, or give a glob of "
            "the data files."
        )
    return str(next(iter(formats)))
