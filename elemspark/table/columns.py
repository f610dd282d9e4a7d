"""Decide from a schema and the settings which columns are read, and as what."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pyarrow import types

from elemspark.errors import InputError, listing, nearest
from elemspark.settings import Settings, flag

_IDENTIFIER = re.compile(r"(?i:(.*[_ .])?id)|.*[a-z](Id|ID)")
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)


@dataclass(frozen=True)
class Column:
    """A column to read. An array column has a `width`, and `elements` says which of them are taken."""

    name: str
    kind: str
    width: int | None = None
    elements: tuple[int, ...] = ()
    element_names: tuple[str, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        if self.width is None:
            return (self.name,)
        return self.element_names or tuple(f"{self.name}[{at}]" for at in self.elements)


@dataclass(frozen=True)
class Layout:
    """`left_out` maps each column that is not read to why, and `asked` has those chosen by name."""

    columns: tuple[Column, ...]
    left_out: Mapping[str, str]
    asked: tuple[str, ...] = ()

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns if column.kind == "numeric" for name in column.variables)

    @cached_property
    def categorical(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns if column.kind != "numeric" for name in column.variables)

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.categorical)


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_vector(kind: pa.DataType) -> bool:
    """MLlib's vector, as it lies in Parquet and Arrow."""
    return bool(types.is_struct(kind) and [f.name for f in kind] == ["type", "size", "indices", "values"])


def is_array(kind: pa.DataType) -> bool:
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_vector(kind) or bool(
        listed and (is_number(kind.value_type) or types.is_boolean(kind.value_type))
    )


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")


def matches(patterns: Sequence[str], names: Sequence[str], option: str, required: bool = True) -> set[str]:
    """The names that the patterns pick. Only * and ? are wildcards, and an exact name wins over them."""
    known, picked = set(names), set()
    for pattern in patterns:
        if pattern in known:
            picked.add(pattern)
            continue
        wild = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
        found = set(filter(re.compile(rf"{wild}(\[\d+\])?", re.DOTALL).fullmatch, names))
        if required and not found:
            hint = nearest(pattern, names[:5000]) or f" The columns are {listing(names)}."
            raise InputError(f"{option} names {pattern!r}, but no column matches it.{hint}")
        picked |= found
    return picked


def require_distinct(names: Sequence[str], where: str = "The table") -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} has more than one column named {listing(repeated)}. Rename all but one.")


def plan(schema: pa.Schema, settings: Settings, width_of: Callable[[str], int | None]) -> Layout:
    """`width_of` gives an array column's length, or None where its first rows differ in that."""
    require_distinct(schema.names)
    widths = {field.name: width_of(field.name) for field in schema if is_array(field.type)}
    owned = {
        name: [f"{name}[{at}]" for at in range(widths.get(name) or 0)] or [name] for name in schema.names
    }
    names = [variable for variables in owned.values() for variable in variables]
    require_distinct(names)
    picked = {
        option: matches(getattr(settings, option), names, flag(option))
        for option in ("columns", "exclude", "categorical", "numeric")
    }
    if both := sorted(picked["categorical"] & picked["numeric"]):
        raise InputError(f"Both --categorical and --numeric name {listing(both)}. Keep one.")
    asked = picked["categorical"] | picked["numeric"] | (picked["columns"] & set(settings.columns))
    wanted = (picked["columns"] if settings.columns else set(names)) - picked["exclude"]

    columns, left_out = [], {}
    for field in schema:
        variables = owned[field.name]
        elements = [at for at, name in enumerate(variables) if name in wanted]
        kind = _natural_kind(field, widths.get(field.name), variables[0] in asked) if elements else "excluded"
        if kind not in ("numeric", "categorical"):
            if elements and variables[0] in asked:
                raise InputError(
                    f"Column {field.name!r} has the type {field.type}, which is neither a number, a "
                    "category nor an array of numbers of one length. Flatten or cast it first, or leave it "
                    "out."
                )
            left_out[field.name] = kind
            continue
        for chosen in ("numeric", "categorical"):
            own = tuple(at for at in elements if _kind(variables[at], kind, picked) == chosen)
            if own:
                columns.append(Column(field.name, chosen, widths.get(field.name), own))
    if not columns:
        reasons = ", ".join(f"{name!r} ({why})" for name, why in list(left_out.items())[:8])
        raise InputError(
            f"No column is usable: {reasons or 'the table has none'}. A network needs numbers or categories; "
            "name columns in --numeric or --categorical to use them."
        )
    return Layout(tuple(columns), left_out, tuple(sorted(asked & wanted)))


def plan_for(schema: pa.Schema, kinds: Mapping[str, str], width_of: Callable[[str], int | None]) -> Layout:
    """The layout that reads exactly these variables, with these kinds, as a fitted model needs."""
    require_distinct(schema.names)
    present = set(schema.names)
    columns, elements, absent = [], dict[tuple[str, str], list[int]](), []
    for name, kind in kinds.items():
        element = _ELEMENT.fullmatch(name)
        if name in present:
            columns.append(Column(name, kind))
        elif element and element[1] in present and is_array(schema.field(element[1]).type):
            elements.setdefault((element[1], kind), []).append(int(name[len(element[1]) + 1 : -1]))
        else:
            absent.append(name)
    for (name, kind), taken in elements.items():
        width = width_of(name) or max(taken) + 1
        absent += [f"{name}[{at}]" for at in taken if at >= width]
        columns.append(Column(name, kind, width, tuple(taken)))
    if absent:
        raise InputError(
            f"The model needs the column {listing(absent)}, which the input lacks. Add it, if only as nulls."
        )
    return Layout(tuple(columns), {})


def _kind(name: str, natural: str, picked: Mapping[str, set[str]]) -> str:
    return next((kind for kind in ("categorical", "numeric") if name in picked[kind]), natural)


def _natural_kind(field: pa.Field, width: int | None, asked: bool) -> str:
    """A kind, or else why the column is left out."""
    kind = field.type.value_type if types.is_dictionary(field.type) else field.type
    if width:
        return "numeric"
    if types.is_nested(kind):
        return "nested"
    if not asked and (
        _UNNAMED.fullmatch(field.name) or (types.is_integer(kind) and _IDENTIFIER.fullmatch(field.name))
    ):
        return "identifier"
    if types.is_dictionary(field.type):  # as pandas marks a category, whatever its values are
        return "categorical"
    if is_number(kind) or types.is_null(kind) or types.is_duration(kind):
        return "numeric"
    if types.is_temporal(kind):
        return "categorical" if asked else "date"
    return "categorical" if is_text(kind) or types.is_boolean(kind) else "unsupported"
