"""Decide from a schema which columns are read, and as what: by the user's choice, or for a fitted model."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from pyarrow import types

from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.plan import Plan
from elemspark.table.columns import ELEMENT, Choice, Column, Layout, holders, require_distinct
from elemspark.table.parts import Leaf, fields_within, is_annotation, own_names
from elemspark.table.types import is_array, is_number, is_text, is_vector, plain
from elemspark.util.errors import InputError, listing
from elemspark.util.names import IDENTIFIER_NAME, first_spellings, matches, names_within

UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_MOST_IDENTIFIERS = 4

WidthOf = Callable[[str], int | None]  # an array column's length, or None where its first rows differ in that


def chosen_layout(schema: pa.Schema, choice: Choice, width_of: WidthOf) -> Layout:
    require_distinct(schema.names)
    widths = {field.name: width_of(field.name) for field in schema if is_array(field.type)}
    leaves, unnamed = _leaves(schema, [*choice.columns, *choice.roles])
    owned = [_variables(leaf.field, widths.get(leaf.field.name)) for leaf in leaves]
    names = [variable for variables in owned for variable in variables]
    require_distinct(names)
    picked = _picked(choice, names)
    in_roles = picked["adjust"] | picked["by"] | picked["weights"]
    asked = picked["categorical"] | picked["numeric"] | (picked["columns"] & set(choice.columns)) | in_roles
    wanted = choice.wanted(names) - (unnamed - asked) | in_roles

    columns, left_out, weights = [], {}, None
    for leaf, variables in zip(leaves, owned, strict=True):
        field, width = leaf.field, widths.get(leaf.field.name)
        elements = [i for i, name in enumerate(variables) if name in wanted]
        kind = _natural_kind(field, width, variables[0] in asked) if elements else "excluded"
        if kind not in ("numeric", "categorical"):
            if elements and variables[0] in asked:
                raise InputError(
                    f"Column {field.name!r} has the type {field.type}, which is neither a number, a "
                    "category nor an array of numbers of one length. Flatten or cast it first, or leave it "
                    "out."
                )
            left_out[field.name] = kind
            continue
        for chosen in ("numeric", "categorical", "weights"):
            if kind_elements := tuple(i for i in elements if _kind(variables[i], kind, picked) == chosen):
                as_kind = "numeric" if chosen == "weights" else chosen
                own_variables = tuple(variables[i] for i in kind_elements)
                column = Column(
                    leaf.column,
                    as_kind,
                    width,
                    kind_elements,
                    own_variables,
                    is_vector(field.type),
                    path=leaf.path,
                )
                if chosen == "weights":
                    weights, left_out[own_variables[0]] = column, "weight"
                else:
                    columns.append(column)
    if all(in_roles.issuperset(column.variables) for column in columns):
        reasons = ", ".join(f"{name!r} ({why})" for name, why in list(left_out.items())[:8])
        raise InputError(
            f"No column is usable{' but covariates' * bool(columns)}: {reasons or 'the table has none'}. "
            "A network needs numbers or categories; name columns in --numeric or --categorical to use them."
        )
    identifiers = [
        name
        for name in schema.names
        if left_out.get(name) == "identifier" and IDENTIFIER_NAME.fullmatch(name)
    ]
    return Layout(
        tuple(columns),
        left_out,
        tuple(sorted(asked & wanted)),
        tuple(identifiers[:_MOST_IDENTIFIERS]),
        tuple(sorted(picked["adjust"] - picked["by"] - picked["weights"])),
        min(picked["by"], default=None),
        weights,
    )


def key_roles(plan: Plan, names: Collection[str]) -> dict[str, str]:
    """For each of a table's columns that holds the plan's entity or its time, which of these."""
    roles = dict.fromkeys(filter(None, [plan.entity]), "entity") | dict.fromkeys(
        names_within(plan.time, names), "time"
    )
    return {name: role for name, role in roles.items() if name != ROW_ORDER}


def planned_layout(layout: Layout, plan: Plan) -> Layout:
    """Take a plan's keys out of the variables, and give the others the kinds that it has decided."""
    keys = key_roles(plan, [*layout.left_out, *(column.name for column in layout.columns)])
    left_out, columns = {**layout.left_out, **keys}, []
    if plan.cluster:
        left_out[plan.cluster] = "identifier"
    for column in layout.columns:
        if column.name in plan.one_hot:
            columns.append(_flag(column.name, column.name, plan))
            left_out[column.name] = "one_hot"
        elif column.name in plan.categories:
            columns.append(replace(column, kind="categorical"))
        elif column.name not in (*keys, plan.cluster):
            columns.append(column)
    identifiers = tuple(dict.fromkeys(filter(None, [plan.cluster, *layout.identifiers])))
    return replace(
        layout, columns=tuple(columns), left_out=left_out, identifiers=() if plan.is_series else identifiers
    )


def with_flags(layout: Layout, schema: pa.Schema, plan: Plan, categories: Collection[str]) -> Layout:
    """Add the one-hot columns that a fitted model's `categories` are read from."""
    flags = [name for name, category in plan.one_hot.items() if category in categories]
    columns = layout_for(schema, dict.fromkeys(flags, "numeric"), lambda name: None, {}).columns
    added = (_flag(column.name, column.variables[0], plan) for column in columns)
    return replace(layout, columns=(*layout.columns, *added))


def _flag(column: str, name: str, plan: Plan) -> Column:
    """The level of colour_red, in the category colour, is red."""
    category = plan.one_hot[name]
    level = name[len(category) + 1 :] if name.startswith(category) else name
    return Column(column, "categorical", variable_names=(category,), level=level or name)


def columns_for(variables: Sequence[str], names: Sequence[str]) -> set[str]:
    """Those of a table's `names` that may hold a fitted model's variables."""
    folded = {name.lower() for name in (*variables, *holders(variables))}
    return {name for name in names if name.lower() in folded}


def layout_for(
    schema: pa.Schema, kinds: Mapping[str, str], width_of: WidthOf, optional: Mapping[str, str]
) -> Layout:
    """The layout that reads these variables with these kinds, as a fitted model needs.

    The `optional` ones are read where the table has them, of that kind. A name may differ in letter case.
    """
    require_distinct(schema.names)
    kinds = {**kinds, **optional}
    owners = {name: element[1] for name in kinds if (element := ELEMENT.fullmatch(name))}
    leaves = {leaf.field.name: leaf for field in schema for leaf in fields_within(field)}
    leaves |= {field.name: Leaf(field, field.name) for field in schema}
    named = {name: (field.name, i) for field in schema for i, name in enumerate(own_names(field))}
    spelled = first_spellings([list(leaves), list({*kinds, *owners.values()})])
    columns, elements, absent = [], dict[tuple[str, str], dict[int, str]](), []
    for name, kind in kinds.items():
        owner = spelled.get(owners.get(name, name), owners.get(name, name))
        if name in named:
            elements.setdefault((named[name][0], kind), {})[named[name][1]] = name
        elif leaf := leaves.get(spelled.get(name, name)):
            if name not in optional or _can_be(kind, leaf.field.type):
                columns.append(Column(leaf.column, kind, variable_names=(name,), path=leaf.path))
        elif owner in leaves and not leaves[owner].path and is_array(leaves[owner].field.type):
            elements.setdefault((owner, kind), {})[int(name[len(owners[name]) + 1 : -1])] = name
        else:
            absent.append(name)
    for (array, kind), taken in elements.items():
        width = width_of(array) or max(taken) + 1
        absent += [name for i, name in taken.items() if i >= width]
        if inside := tuple(i for i in sorted(taken) if i < width):
            names = tuple(taken[i] for i in inside)
            columns.append(Column(array, kind, width, inside, names, is_vector(schema.field(array).type)))
    if absent := [name for name in absent if name not in optional]:
        raise InputError(
            f"The model needs the column {listing(absent)}, which the input lacks. Add it, if only as nulls."
        )
    return Layout(tuple(columns), {})


def _leaves(schema: pa.Schema, patterns: Sequence[str]) -> tuple[list[Leaf], set[str]]:
    """The columns, with its fields in place of each struct that a pattern reaches into.

    Also the names of those that are not read by default, and that no pattern picks.
    """
    opened, present, leaves, unnamed = holders(patterns), set(schema.names), [], []
    for field in schema:
        within = [leaf for leaf in fields_within(field) if leaf.field.name not in present]
        if within and field.name in opened:
            leaves += within
            unnamed += [leaf.field.name for leaf in within]
        else:
            leaves.append(Leaf(field, field.name))
            unnamed += [field.name] * is_annotation(field)
    return leaves, set(unnamed) - matches(
        [pattern for pattern in patterns if pattern != "*"], unnamed, "", False
    )


def _variables(field: pa.Field, width: int | None) -> list[str]:
    return own_names(field) or [f"{field.name}[{i}]" for i in range(width or 0)] or [field.name]


def _picked(choice: Choice, names: Sequence[str]) -> dict[str, set[str]]:
    options = ("columns", "categorical", "numeric", "adjust", "by", "weights")
    picked = {option: matches(getattr(choice, option), names, f"--{option}") for option in options}
    for option in ("by", "weights"):
        if len(picked[option]) > 1:
            raise InputError(f"--{option} takes one column, not {listing(sorted(picked[option]))}. Name one.")
    for first, second in (("categorical", "numeric"), ("by", "weights")):
        if both := sorted(picked[first] & picked[second]):
            raise InputError(f"Both --{first} and --{second} name {listing(both)}. Keep one.")
    return picked


def _can_be(kind: str, stored: pa.DataType) -> bool:
    return not types.is_nested(stored) and not (kind == "numeric" and is_text(plain(stored)))


def _kind(name: str, natural: str, picked: Mapping[str, set[str]]) -> str:
    kinds = {"weights": "weights", "by": "categorical", "categorical": "categorical", "numeric": "numeric"}
    return next((kind for option, kind in kinds.items() if name in picked[option]), natural)


def _natural_kind(field: pa.Field, width: int | None, asked: bool) -> str:
    """A kind, or else why the column is left out."""
    kind = plain(field.type)
    if width:
        return "numeric"
    if types.is_nested(kind):
        return "nested"
    if not asked and (
        UNNAMED.fullmatch(field.name) or (types.is_integer(kind) and IDENTIFIER_NAME.fullmatch(field.name))
    ):
        return "identifier"
    if types.is_dictionary(field.type):  # as pandas marks a category, whatever its values are
        return "categorical"
    if is_number(kind) or types.is_null(kind) or types.is_duration(kind):
        return "numeric"
    if types.is_temporal(kind):
        return "categorical" if asked else "date"
    return "categorical" if is_text(kind) or types.is_boolean(kind) else "unsupported"
