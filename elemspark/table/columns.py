"""Decide from a schema and the user's choice which columns are read, and as what."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pyarrow import types

from elemspark.errors import InputError, listing, nearest
from elemspark.statistics.spelling import first_spellings
from elemspark.table.types import is_array, is_number, is_text, is_vector, plain

_IDENTIFIER = re.compile(r"(?i:(.*[_ .])?id)|.*[a-z](Id|ID)")
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)
_MOST_IDENTIFIERS = 4


@dataclass(frozen=True)
class Column:
    """A column to read. An array column has a `width`, and `elements` says which of them are taken.

    `may_be_sparse` marks vectors. A long table's lists of cells have the column of their rows in `row_key`.
    """

    name: str
    kind: str
    width: int | None = None
    elements: tuple[int, ...] = ()
    variable_names: tuple[str, ...] = ()
    may_be_sparse: bool = False
    row_key: str | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        if self.width is None:
            return self.variable_names or (self.name,)
        return self.variable_names or tuple(f"{self.name}[{at}]" for at in self.elements)


@dataclass(frozen=True)
class Layout:
    """`left_out` maps each column that is not read to why, and `asked` has those chosen by name.

    `identifiers` are columns of whole numbers that were left out, and may tell which rows belong together.
    """

    columns: tuple[Column, ...]
    left_out: Mapping[str, str]
    asked: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns if column.kind == "numeric" for name in column.variables)

    @cached_property
    def categorical(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns if column.kind != "numeric" for name in column.variables)

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.categorical)


@dataclass(frozen=True)
class Choice:
    """The patterns of --columns, --exclude, --categorical and --numeric."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()

    def wanted(self, names: Sequence[str], required: bool = True) -> set[str]:
        """With `required`, a pattern that matches nothing is an error."""
        chosen = matches(self.columns, names, "--columns", required) if self.columns else set(names)
        return chosen - matches(self.exclude, names, "--exclude", required)

    def touched(self, names: Sequence[str]) -> set[str]:
        """The columns that may be read, before their types are known: x is, if x[3] is asked for."""
        arrays = {element[1] for pattern in self.columns if (element := _ELEMENT.fullmatch(pattern))}
        return self.wanted(names, required=False) | arrays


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


def plan(schema: pa.Schema, choice: Choice, width_of: Callable[[str], int | None]) -> Layout:
    """`width_of` gives an array column's length, or None where its first rows differ in that."""
    require_distinct(schema.names)
    widths = {field.name: width_of(field.name) for field in schema if is_array(field.type)}
    owned = {
        name: [f"{name}[{at}]" for at in range(widths.get(name) or 0)] or [name] for name in schema.names
    }
    names = [variable for variables in owned.values() for variable in variables]
    require_distinct(names)
    picked = {
        option: matches(getattr(choice, option), names, f"--{option}")
        for option in ("columns", "categorical", "numeric")
    }
    if both := sorted(picked["categorical"] & picked["numeric"]):
        raise InputError(f"Both --categorical and --numeric name {listing(both)}. Keep one.")
    asked = picked["categorical"] | picked["numeric"] | (picked["columns"] & set(choice.columns))
    wanted = choice.wanted(names)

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
                columns.append(
                    Column(field.name, chosen, widths.get(field.name), own, (), is_vector(field.type))
                )
    if not columns:
        reasons = ", ".join(f"{name!r} ({why})" for name, why in list(left_out.items())[:8])
        raise InputError(
            f"No column is usable: {reasons or 'the table has none'}. A network needs numbers or categories; "
            "name columns in --numeric or --categorical to use them."
        )
    identifiers = [
        name for name in left_out if left_out[name] == "identifier" and _IDENTIFIER.fullmatch(name)
    ]
    return Layout(
        tuple(columns), left_out, tuple(sorted(asked & wanted)), tuple(identifiers[:_MOST_IDENTIFIERS])
    )


def numeric_layout(names: Sequence[str]) -> Layout:
    """For variables that are not columns of the table."""
    return Layout((Column("", "numeric", variable_names=tuple(names)),), {})


def columns_for(variables: Sequence[str], names: Sequence[str]) -> set[str]:
    """Those of a table's `names` that may hold a fitted model's variables."""
    owners = {element[1] for name in variables if (element := _ELEMENT.fullmatch(name))}
    folded = {name.lower() for name in (*variables, *owners)}
    return {name for name in names if name.lower() in folded}


def plan_for(
    schema: pa.Schema,
    kinds: Mapping[str, str],
    width_of: Callable[[str], int | None],
    optional: Mapping[str, str],
) -> Layout:
    """The layout that reads these variables with these kinds, as a fitted model needs.

    The `optional` ones are read where the table has them, of that kind. A name may differ in letter case.
    """
    require_distinct(schema.names)
    kinds = {**kinds, **optional}
    owners = {name: element[1] for name in kinds if (element := _ELEMENT.fullmatch(name))}
    present, spelled = set(schema.names), first_spellings([schema.names, list({*kinds, *owners.values()})])
    columns, elements, absent = [], dict[tuple[str, str], dict[int, str]](), []
    for name, kind in kinds.items():
        own, owner = spelled.get(name, name), owners.get(name, name)
        if own in present:
            if name not in optional or _can_be(kind, schema.field(own).type):
                columns.append(Column(own, kind, variable_names=(name,)))
        elif (array := spelled.get(owner, owner)) in present and is_array(schema.field(array).type):
            elements.setdefault((array, kind), {})[int(name[len(owner) + 1 : -1])] = name
        else:
            absent.append(name)
    for (array, kind), taken in elements.items():
        width = width_of(array) or max(taken) + 1
        absent += [name for at, name in taken.items() if at >= width]
        if inside := tuple(at for at in sorted(taken) if at < width):
            names = tuple(taken[at] for at in inside)
            columns.append(Column(array, kind, width, inside, names, is_vector(schema.field(array).type)))
    if absent := [name for name in absent if name not in optional]:
        raise InputError(
            f"The model needs the column {listing(absent)}, which the input lacks. Add it, if only as nulls."
        )
    return Layout(tuple(columns), {})


def _can_be(kind: str, stored: pa.DataType) -> bool:
    return not types.is_nested(stored) and not (kind == "numeric" and is_text(plain(stored)))


def _kind(name: str, natural: str, picked: Mapping[str, set[str]]) -> str:
    return next((kind for kind in ("categorical", "numeric") if name in picked[kind]), natural)


def _natural_kind(field: pa.Field, width: int | None, asked: bool) -> str:
    """A kind, or else why the column is left out."""
    kind = plain(field.type)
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
