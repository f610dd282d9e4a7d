"""The files that a table's log or catalog lists, as one source. Any doubt raises NeedsSpark."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from elemspark.sources.columnar import ColumnarFile, doubts_among, read_footers
from elemspark.sources.opening import COLUMNAR
from elemspark.sources.source import Source
from elemspark.table.predicate import Term
from elemspark.table.types import has_times, holds, plain
from elemspark.util.arrays import Bools
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import Entry, Files, Openable, split_uri

Path = tuple[str, ...]  # a column, or a field within it
_LAST_OWN_ID = 2**31 - 201  # Iceberg's ids beyond it are for columns that no file holds
_DROPPED = "\x00"  # begins the name under which a file's column is passed over


@dataclass(frozen=True)
class LiveFile:
    """`deletes` identifies the set of its rows that are deleted, and is empty where there are none."""

    entry: Entry
    partitions: Mapping[str, pa.Scalar] = field(default_factory=dict)
    deletes: str = ""


@dataclass(frozen=True)
class LiveFiles:
    """The `files` of a table, on a `store`. Their rows count where the `conditions` hold.

    kept            marks the rows that are not deleted, for some files with these numbers of rows
    stored_as       the name that Delta's column mapping gives each column in the files
    ids             Iceberg's number of each column, by which it is known whatever a file calls it
    from_manifests  the numbers that Iceberg takes from its manifests where a file lacks them
    options         of Spark's reader, in lower case
    """

    store: Files
    format: str
    schema: pa.Schema
    files: Sequence[LiveFile]
    kept: Callable[[Sequence[LiveFile], Sequence[int]], Iterable[Bools]]
    conditions: tuple[Term, ...] = ()
    stored_as: Mapping[str, str] = field(default_factory=dict)
    ids: Mapping[Path, int] = field(default_factory=dict)
    from_manifests: frozenset[int] = frozenset()
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def entries(self) -> list[Entry]:
        return [file.entry for file in self.files]

    def source(self, files: Openable, any_case: bool = True) -> Source:
        """With `any_case`, a file may spell a name in another."""
        format, paths = COLUMNAR[self.format], [entry.path for entry in self.entries]
        tested = {one.name: one for term in self.conditions for one in term.fields}
        fields = tested | {one.name: one for one in self.schema}
        try:
            footers = read_footers(files, format, paths)
        except InputError as error:
            raise NeedsSpark(
                getattr(error, "reason", f"pyarrow says that {str(error).split('. ')[0]}")
            ) from error
        layouts: dict[bytes, tuple[list[str], dict[str, str]]] = {}
        readable = []
        for file, (schema, chunk_rows, _) in zip(self.files, footers.values(), strict=True):
            if (key := schema.serialize().to_pybytes()) not in layouts:
                spelled = self._spelled(schema, list(fields), any_case)
                _require_types(schema, spelled, {k: v for k, v in fields.items() if k not in file.partitions})
                layouts[key] = schema.names, spelled
            names, spelled = layouts[key]
            readable.append(
                ColumnarFile(files, file.entry.path, format, names, chunk_rows, file.partitions, spelled)
            )
        if marked := [i for i, file in enumerate(self.files) if file.deletes]:
            masks = self.kept(
                [self.files[i] for i in marked], [int(sum(readable[i].chunk_rows)) for i in marked]
            )
            for i, mask in zip(marked, masks, strict=True):
                readable[i] = readable[i].keeping(mask)
        doubts = doubts_among(footers.values(), list(fields))
        if (self.stored_as or self.ids) and (
            doubted := [one.doubts for one in footers.values() if one.doubts]
        ):
            doubts = {name: min(doubted[0].values()) for name, one in fields.items() if has_times(one.type)}
        held = pa.schema(fields.values())
        return Source(
            self.schema,
            readable,
            held_as=held,
            counted=format.counted,
            conditions=self.conditions,
            doubts=doubts,
        )

    def _spelled(self, schema: pa.Schema, names: Sequence[str], any_case: bool) -> dict[str, str]:
        """Map those of a file's columns that the table calls otherwise, or has dropped."""
        if self.ids:
            spelled = self._by_ids(schema)
        elif self.stored_as:
            logical = {stored: name for name, stored in self.stored_as.items()}
            spelled = {name: logical.get(name, _DROPPED + name) for name in schema.names}
        else:
            usual = {name.lower(): name for name in names if any_case} | {name: name for name in names}
            spelled = {name: usual.get(name) or usual.get(name.lower(), name) for name in schema.names}
        if len(set(spelled.values())) < len(spelled) or (
            spelled and all(n.startswith("_col") for n in spelled)
        ):
            raise NeedsSpark("the files do not name their columns as the table does")
        return {name: usual_name for name, usual_name in spelled.items() if name != usual_name}

    def _by_ids(self, schema: pa.Schema) -> dict[str, str]:
        held, paths = dict(_ids_in(schema)), {number: path for path, number in self.ids.items()}
        if None in held.values() or not self.from_manifests & paths.keys() <= set(held.values()):
            raise NeedsSpark("the Iceberg table has imported files; rewriting its files mends that")
        spelled = {name: paths.get(held[name,] or 0, (_DROPPED + name,))[0] for name in schema.names}
        for (name, *within), number in held.items():
            if (spelled[name],) in self.ids and self.ids.get((spelled[name], *within)) != number:
                raise NeedsSpark("the Iceberg table has renamed or dropped fields within a column")
        return spelled


def _require_types(schema: pa.Schema, spelled: Mapping[str, str], fields: Mapping[str, pa.Field]) -> None:
    """That a file holds the table's columns as their types, or not at all."""
    for name, stored in zip((spelled.get(name, name) for name in schema.names), schema.types, strict=True):
        if name in fields and not holds(fields[name].type, stored):
            raise NeedsSpark(f"the table's column {name!r} is {plain(stored)} in some file")


def _ids_in(fields: Any, above: Path = ()) -> Iterator[tuple[Path, int | None]]:
    for one in fields:
        number = (one.metadata or {}).get(b"PARQUET:field_id")
        yield (path := (*above, one.name)), number and int(number)
        if pa.types.is_struct(one.type):
            yield from _ids_in(one.type, path)


def iceberg_ids(struct: Any, above: Path = ()) -> Iterator[tuple[Path, int]]:
    """From the JSON of a schema."""
    for one in struct.get("fields", ()) if isinstance(struct, dict) else ():
        if one["id"] > _LAST_OWN_ID or one.get("initial-default") is not None:
            raise NeedsSpark(f"the column {one['name']!r} is not all in the files")
        yield (path := (*above, one["name"])), one["id"]
        yield from iceberg_ids(one["type"], path)


def delta_names(struct: Mapping[str, Any]) -> dict[str, str]:
    """From the JSON of a schema with column mapping: each column's name in the files."""
    if any('"struct"' in json.dumps(one["type"]) for one in struct["fields"]):
        raise NeedsSpark("the Delta table maps the names of fields within a column")
    return {one["name"]: one["metadata"]["delta.columnMapping.physicalName"] for one in struct["fields"]}


def on_store(base: str, path: str) -> str:
    """Spell a file's path or URI as the table's own `base` is spelled."""
    (store, _), (own_store, within) = split_uri(base), split_uri(path)
    if own_store.partition("://")[2] != store.partition("://")[2]:
        raise NeedsSpark("some of the table's files lie on another store")
    return store + within
