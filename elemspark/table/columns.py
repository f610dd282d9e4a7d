"""The columns that are read and their kinds, and the patterns by which users choose them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches

ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)


@dataclass(frozen=True)
class Column:
    """A column to read. An array column has a `width`, and `elements` says which of them are taken.

    `may_be_sparse` marks vectors. A long table's lists of cells have the column of their rows in `row_key`.
    A field of a struct has the `path` to it. A flag that stands for one `level` has its category's name.
    """

    name: str
    kind: str
    width: int | None = None
    elements: tuple[int, ...] = ()
    variable_names: tuple[str, ...] = ()
    may_be_sparse: bool = False
    row_key: str | None = None
    path: tuple[str, ...] = ()
    level: str | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        if self.width is None:
            return self.variable_names or (self.name,)
        return self.variable_names or tuple(f"{self.name}[{i}]" for i in self.elements)


@dataclass(frozen=True)
class Layout:
    """`left_out` maps each column that is not read to why, and `asked` has those chosen by name.

    `identifiers` are columns that were left out, and may tell which rows belong together.
    The `covariates` and the `segment` are among the columns, and `weights` is not.
    """

    columns: tuple[Column, ...]
    left_out: Mapping[str, str]
    asked: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    segment: str | None = None
    weights: Column | None = None

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns if column.kind == "numeric" for name in column.variables)

    @cached_property
    def categorical(self) -> tuple[str, ...]:
        names = (name for column in self.columns if column.kind != "numeric" for name in column.variables)
        return tuple(dict.fromkeys(names))

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.categorical)


@dataclass(frozen=True)
class Choice:
    """The patterns of --columns, --exclude, --categorical and --numeric, and of those that give roles."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    adjust: Sequence[str] = ()
    by: Sequence[str] = ()
    weights: Sequence[str] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        """These are read whatever --columns and --exclude say."""
        return (*self.adjust, *self.by, *self.weights)

    def wanted(self, names: Sequence[str], required: bool = True) -> set[str]:
        """With `required`, a pattern that matches nothing is an error."""
        chosen = matches(self.columns, names, "--columns", required) if self.columns else set(names)
        return chosen - matches(self.exclude, names, "--exclude", required)

    def as_text(self, names: Sequence[str]) -> set[str]:
        """The columns whose cells stay as they were written."""
        return matches([*self.categorical, *self.by], names, "", required=False)

    def as_numbers(self, names: Sequence[str]) -> set[str]:
        return matches([*self.numeric, *self.weights], names, "", required=False)

    def named(self, names: Sequence[str]) -> set[str]:
        """The columns that are read even if they are dates or times."""
        picked = matches([*self.categorical, *self.numeric, *self.roles], names, "", required=False)
        return picked | {*self.columns} | holders([*self.columns, *self.roles])

    def touched(self, names: Sequence[str]) -> set[str]:
        """The columns that may be read, before their types are known: x is, if x[3] or x.y is asked for."""
        in_roles = matches(self.roles, names, "", required=False)
        return self.wanted(names, required=False) | in_roles | holders([*self.columns, *self.roles])


def holders(variables: Sequence[str]) -> set[str]:
    """The names that a column would have, if these were its elements or its fields."""
    arrays = {element[1] for name in variables if (element := ELEMENT.fullmatch(name))}
    return arrays | {name[: dot.start()] for name in variables for dot in re.finditer(r"\.", name)}


def require_distinct(names: Sequence[str], where: str = "The table") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{where} has more than one column named {listing(repeated)}. Rename all but one.")


def numeric_layout(names: Sequence[str]) -> Layout:
    """For variables that are not columns of the table."""
    return Layout((Column("", "numeric", variable_names=tuple(names)),), {})
