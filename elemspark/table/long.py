"""Input with one cell a line. An engine gathers each row's cells, and they stay sparse from there on."""

from __future__ import annotations

from collections.abc import Sequence

from elemspark.table.columns import Choice, Column, Layout
from elemspark.util.errors import InputError, NoRows, nearest
from elemspark.util.names import first_spellings, matches

MAX_VARIABLES = 2_000_000


def long_columns(long: Sequence[str], names: Sequence[str]) -> list[str]:
    """ROW, VARIABLE and perhaps VALUE, as the table spells them."""
    spelled = first_spellings([names, long])
    for name in long:
        if spelled.get(name, name) not in names:
            raise InputError(f"--long names {name!r}, but there is no such column.{nearest(name, names)}")
    return [spelled.get(name, name) for name in long]


def chosen_variables(names: Sequence[str], choice: Choice) -> list[str]:
    """From the distinct values of VARIABLE."""
    if len(names) > MAX_VARIABLES:
        raise InputError(
            f"--long finds over {MAX_VARIABLES:,} variables, the limit. Check that its order is "
            "ROW,VARIABLE,VALUE."
        )
    if not (wanted := choice.wanted(sorted(names))):
        raise NoRows(
            "The input has no rows, or all its variables were excluded. Check it, --where and --exclude."
        )
    return sorted(wanted | matches(choice.adjust, names, "--adjust"))


def long_layout(long: Sequence[str], variables: Sequence[str]) -> Layout:
    """For gathered rows, which have the column ROW and, in place of VARIABLE, the lists of cells."""
    width = len(variables)
    return Layout(
        (Column(long[1], "numeric", width, tuple(range(width)), tuple(variables), row_key=long[0]),), {}
    )


def lines_layout(variable: str, value: str) -> Layout:
    """For the lines as they are, which a series turns into steps as it goes."""
    return Layout((Column(value, "numeric"), Column(variable, "categorical")), {})
