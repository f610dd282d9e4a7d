"""Arrow's types as this product sees them, and in the forms that SQL engines take."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}


def plain(kind: pa.DataType) -> pa.DataType:
    """Without dictionary encoding."""
    return kind.value_type if types.is_dictionary(kind) else kind


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def is_span(kind: pa.DataType) -> bool:
    """A duration, or a time of day."""
    return bool(types.is_duration(kind) or types.is_time(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_vector(kind: pa.DataType) -> bool:
    """MLlib's vector, as it lies in Parquet and Arrow."""
    return bool(types.is_struct(kind) and [f.name for f in kind] == ["type", "size", "indices", "values"])


def is_array(kind: pa.DataType) -> bool:
    return is_vector(kind) or bool(
        is_list(kind) and (is_number(kind.value_type) or types.is_boolean(kind.value_type))
    )


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")


def nested_fields(field: pa.Field) -> Iterator[pa.Field]:
    """The field, and all those within it."""
    yield field
    for i in range(field.type.num_fields):
        yield from nested_fields(field.type.field(i))


def has_times(kind: pa.DataType) -> bool:
    """Whether it is, or holds, dates or timestamps."""
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return bool(types.is_date(kind) or types.is_timestamp(kind) or any(map(has_times, inner)))


def per_second(kind: pa.DataType) -> float:
    return _PER_SECOND[kind.unit]


def seconds(array: pa.Array) -> pa.Array:
    """Float64: the length of a duration, or the time since midnight or since 1970."""
    if not is_span(array.type):
        array = array.cast(pa.timestamp("us"), safe=False)
    ticks = array.view(pa.int64() if array.type.bit_width == 64 else pa.int32())
    return pc.divide(ticks.cast(pa.float64(), safe=False), per_second(array.type))


def from_seconds(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A duration or a time of day back from `seconds`."""
    ticks = pc.round(pc.multiply(array, per_second(kind)))
    return ticks.cast(pa.int64() if kind.bit_width == 64 else pa.int32(), safe=False).view(kind)


def portable_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark and DuckDB both hold. A duration or a time of day is its seconds."""
    kind = plain(getattr(kind, "storage_type", kind))
    if is_span(kind) or types.is_null(kind):
        return pa.float64()
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_date(kind):
        return pa.date32()
    if types.is_float16(kind):
        return pa.float32()
    if types.is_unsigned_integer(kind):
        return _SIGNED[kind.bit_width]
    if types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.float64()
    if is_text(kind) or types.is_fixed_size_binary(kind):
        return pa.string() if "string" in str(kind) else pa.binary()
    if types.is_map(kind):
        return pa.map_(portable_type(kind.key_type), portable_type(kind.item_type))
    if is_list(kind):
        return pa.list_(portable_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, portable_type(field.type)) for field in kind])
    return kind


def portable(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """As `kind`, which is a `portable_type`."""
    array = array.dictionary_decode() if types.is_dictionary(array.type) else array
    return converted(seconds(array) if is_span(array.type) else array, kind)


def converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """As `kind`, which is of the same nature unless the array has no value."""
    if array.type == kind:
        return array
    return pa.nulls(len(array), kind) if array.null_count == len(array) else array.cast(kind, safe=False)


def holds(kind: pa.DataType, stored: pa.DataType) -> bool:
    """Whether a table's column of this type has the very values that a file has stored."""
    if kind == stored or types.is_null(stored) or kind == pa.struct([]):  # the last is never read
        return True
    if types.is_float16(stored) or types.is_duration(stored) or types.is_time(stored):
        return False
    if types.is_timestamp(stored):
        return bool(types.is_timestamp(kind))
    kind, stored = portable_type(kind), portable_type(stored)
    if types.is_decimal(kind) and types.is_decimal(stored):
        return bool(kind.scale == stored.scale and kind.precision >= stored.precision)
    if any(test(kind) and test(stored) for test in (types.is_integer, types.is_floating)):
        return bool(kind.bit_width >= stored.bit_width)
    return bool(kind == stored or (is_text(kind) and is_text(stored)))
