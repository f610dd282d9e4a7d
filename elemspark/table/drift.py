"""One schema for files that differ in their columns, in the letter case of names and in types."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from elemspark.table.types import converted, is_array, is_number, is_text, plain
from elemspark.util.names import first_spellings
from elemspark.util.notices import Notice, notice_on

# Given a column and, for each type that it has, the files in which it does: the type to use.
Referee = Callable[[str, Mapping[pa.DataType, Sequence[str]]], pa.DataType]


def joint_schema(
    schemas: Iterable[tuple[str, pa.Schema]], referee: Referee
) -> tuple[pa.Schema, dict[str, str]]:
    """The columns of all these (path, schema), and for each other spelling of a name the one in use.

    Types of one nature are widened to hold each other. The `referee` settles the others.
    """
    alike: dict[bytes, tuple[pa.Schema, list[str]]] = {}
    for path, schema in schemas:
        alike.setdefault(schema.serialize().to_pybytes(), (schema, []))[1].append(path)
    spelled = first_spellings(schema.names for schema, _ in alike.values())
    if len(alike) == 1:
        return schema, spelled
    holders: dict[str, dict[pa.DataType, list[str]]] = {}
    for schema, paths in alike.values():
        for name, kind in zip(schema.names, schema.types, strict=True):
            holders.setdefault(spelled.get(name, name), {}).setdefault(kind, []).extend(paths)
    kinds = {name: common_type(column_kinds) for name, column_kinds in holders.items()}
    return pa.schema(
        {name: referee(name, holders[name]) if kind is None else kind for name, kind in kinds.items()}
    ), spelled


def common_type(kinds: Collection[pa.DataType]) -> pa.DataType | None:
    """The type that holds all of these, or None where they are of different natures."""
    kinds = [kind for kind in kinds if not types.is_null(kind)] or [pa.null()]
    if len(kinds) == 1:
        return kinds[0]
    if len(natures := {nature(kind) for kind in kinds}) > 1:
        return None
    if natures == {"time"}:  # nanoseconds would not reach all the dates that coarser units do
        return pa.timestamp("us", "UTC" if any(getattr(kind, "tz", None) for kind in kinds) else None)
    try:
        return pa.unify_schemas(
            [pa.schema({"": plain(kind)}) for kind in kinds], promote_options="permissive"
        )[0].type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.float64() if natures == {"number"} else plain(kinds[0])


def nature(kind: pa.DataType) -> str:
    tests = {
        "number": is_number,
        "text": is_text,
        "array": is_array,
        "duration": types.is_duration,
        "time of day": types.is_time,
        "time": types.is_temporal,
        "nested": types.is_nested,
    }
    return next((name for name, test in tests.items() if test(plain(kind))), str(kind))


def spelling_notice(spelled: Mapping[str, str]) -> list[Notice]:
    return notice_on("names_in_two_cases", spelled.values(), spellings=list(spelled.items()))


def conformed(columns: Mapping[str, Any], n_rows: int, schema: pa.Schema) -> pa.RecordBatch:
    """One file's arrays, or scalars for its partitions, as the columns of `schema`. An absent one is null.

    Text and nested values keep their own encoding, which the decoder takes as it is.
    """
    arrays = []
    for name, kind in zip(schema.names, schema.types, strict=True):
        array = columns[name] if name in columns else pa.nulls(n_rows, kind)
        if isinstance(array, pa.Scalar):
            array = pa.repeat(array, n_rows)
        array_type = array.type
        if array_type != kind and (
            array.null_count == n_rows or not (types.is_nested(array_type) or is_text(plain(array_type)))
        ):
            array = converted(array, kind)
        arrays.append(array)
    if not arrays:  # a pass may need only the rows' places
        return pa.record_batch([pa.nulls(n_rows)], [""]).select([])
    return pa.RecordBatch.from_arrays(arrays, schema.names)
