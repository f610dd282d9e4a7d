"""Spark's casts, for the types and values on which its versions agree, with ANSI mode on or off.

A value is an Arrow array or a scalar. Times are in UTC.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from elemspark.table.types import is_number

INSTANT, WALL_CLOCK = pa.timestamp("us", "UTC"), pa.timestamp("us")
DAY = r"\d{4}-\d\d-\d\d"

_WHOLE, _REAL = r"-?\d{1,15}", r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?"
_TIME = rf"{DAY}([ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?)?"
_ZONED = rf"{DAY}[ T]\d\d:\d\d:\d\d(\.\d{{1,6}})?(Z|[-+](0\d|1[0-7]):[0-5]\d)"
_DIGITS = {8: 3, 16: 5, 32: 10, 64: 20}  # of the decimal that Spark takes a whole number for
_MOST_DIGITS = 38
_EXACT_IN_FLOAT = 2**24


class Unproven(Exception):
    """Spark might give another value, or none."""


def require(holds: object) -> None:
    if not holds:
        raise Unproven


@dataclass(frozen=True)
class Casts:
    """Only the rows that are `needed` must be within what is proven. The others may come out null."""

    needed: Any = True

    def where_proven(self, value: Any, is_proven: Any) -> Any:
        require(not pc.any(pc.and_(pc.invert(is_proven), self.needed)).as_py())
        return pc.if_else(is_proven, value, pa.scalar(None, value.type))

    def matching(self, text: Any, pattern: str) -> Any:
        require(text.type == pa.string())
        return self.where_proven(text, pc.match_substring_regex(text, f"^({pattern})$"))

    def alike(self, values: Sequence[Any], from_text: bool = False) -> list[Any]:
        """As the one type that Spark gives them all. With `from_text`, text takes the type of the other."""
        kinds = {value.type for value in values} - {pa.null()}
        if from_text and len(kinds) == 2 and pa.string() in kinds:
            [kind] = kinds - {pa.string()}
            require(kind != pa.float32())
            kind = pa.float64() if types.is_decimal(kind) else kind
        else:
            kind = _widest(kinds)
        return [self.cast(value, kind) for value in values]

    def cast(self, value: Any, kind: pa.DataType) -> Any:
        source_type = value.type
        if source_type == kind or types.is_null(source_type):
            return value.cast(kind)
        if source_type == pa.string():
            return self._from_text(value, kind)
        if types.is_temporal(source_type) and types.is_temporal(kind):
            return value.cast(WALL_CLOCK).cast(kind, safe=False)
        require(is_number(source_type) and is_number(kind))
        if kind == pa.float32():  # which ANSI mode makes a double
            value = self.where_proven(
                value, pc.less_equal(pc.abs(value.cast(pa.float64(), safe=False)), _EXACT_IN_FLOAT)
            )
        if types.is_decimal(source_type) and types.is_floating(
            kind
        ):  # Arrow's own cast may miss the nearest double
            value = value.cast(pa.string())
        return value.cast(kind, safe=not types.is_floating(kind))

    def _from_text(self, text: Any, kind: pa.DataType) -> Any:
        if is_number(kind):
            return self.matching(text, _WHOLE if types.is_integer(kind) else _REAL).cast(kind)
        require(types.is_temporal(kind))
        if kind != INSTANT:
            return self.matching(text, _TIME).cast(WALL_CLOCK).cast(kind, safe=False)
        text = self.matching(text, f"{_TIME}|{_ZONED}")
        is_zoned, nothing = pc.match_substring_regex(text, _ZONED), pa.scalar(None, pa.string())
        zoned, plain = pc.if_else(is_zoned, text, nothing), pc.if_else(is_zoned, nothing, text)
        return pc.coalesce(zoned.cast(INSTANT), plain.cast(WALL_CLOCK).cast(INSTANT))


def as_decimal(kind: pa.DataType) -> pa.DataType:
    return kind if types.is_decimal(kind) else pa.decimal128(_DIGITS[kind.bit_width], 0)


def _widest(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) <= 1:
        [kind] = kinds or {pa.bool_()}
        require(is_number(kind) or types.is_temporal(kind) or kind in (pa.string(), pa.bool_()))
        return kind
    if all(map(types.is_temporal, kinds)):
        return INSTANT if INSTANT in kinds else WALL_CLOCK
    require(all(map(is_number, kinds)))
    has_decimal = any(map(types.is_decimal, kinds))
    if any(map(types.is_floating, kinds)):
        return pa.float64() if has_decimal or pa.float64() in kinds else pa.float32()
    if not has_decimal:
        return max(kinds, key=lambda kind: kind.bit_width)
    decimals = list(map(as_decimal, kinds))
    scale = max(decimal.scale for decimal in decimals)
    digits = scale + max(decimal.precision - decimal.scale for decimal in decimals)
    require(digits <= _MOST_DIGITS)  # past which Spark rounds
    return pa.decimal128(digits, scale)
