"""Variables that lie inside a column: the elements of an array, and the fields of a struct."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from elemspark.table.types import is_vector

# Keys of a field's metadata, by which a table in memory says more than its types can.
_NAMES, _ANNOTATION = b"elemspark.names", b"elemspark.annotation"


@dataclass(frozen=True)
class Leaf:
    """What lies at `path` in the table's `column`. The `field` is named as users write it: a.b."""

    field: pa.Field
    column: str
    path: tuple[str, ...] = ()


def fields_within(field: pa.Field) -> Iterator[Leaf]:
    """Of a struct, at any depth; none of any other column."""
    for child in field.type if _is_struct(field.type) else ():
        dotted = child.with_name(f"{field.name}.{child.name}")
        for leaf in fields_within(dotted) if _is_struct(child.type) else [Leaf(dotted, "")]:
            yield Leaf(leaf.field, field.name, (child.name, *leaf.path))


def field_of(array: pa.Array, path: Sequence[str]) -> pa.Array:
    """Null where the struct is null, or where a file's struct lacks the field."""
    for name in path:
        at = array.type.get_field_index(name) if types.is_struct(array.type) else -1
        array = pc.struct_field(array, [at]) if at >= 0 else pa.nulls(len(array))
    return array


def named_array(kind: pa.DataType, names: Sequence[str]) -> pa.Field:
    """An array column whose elements have names of their own."""
    return pa.field("(matrix)", kind, metadata={_NAMES: json.dumps(names)})


def own_names(field: pa.Field) -> list[str]:
    return list(json.loads((field.metadata or {}).get(_NAMES, "[]")))


def annotation(name: str, kind: pa.DataType) -> pa.Field:
    """A column that describes the rows, and is no variable unless it is named."""
    return pa.field(name, kind, metadata={_ANNOTATION: b""})


def is_annotation(field: pa.Field) -> bool:
    return _ANNOTATION in (field.metadata or {})


def _is_struct(kind: pa.DataType) -> bool:
    return bool(types.is_struct(kind) and not is_vector(kind))
