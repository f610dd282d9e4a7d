"""Settings that a table's columns cannot meet. They are refused before the scan, where there is one."""

from __future__ import annotations

from collections.abc import Collection

from elemspark.options.settings import Settings
from elemspark.plan.conflicts import ON_CATEGORIES, require_compatible
from elemspark.plan.plan import Plan
from elemspark.table.cells import LEAST_PARTS
from elemspark.util.errors import InputError


def require_suitable(
    plan: Plan, numeric: Collection[str], categorical: Collection[str], settings: Settings
) -> None:
    """Of the columns that may enter the model."""
    n_numeric, n_categorical = (len(set(names) - plan.accounted) for names in (numeric, categorical))
    require_compatible(options_for(settings, n_categorical))
    if plan.factors != "auto" and 3 * plan.factors > n_numeric + n_categorical:
        raise InputError(
            f"--factors needs three columns for each factor, and the table has "
            f"{n_numeric + n_categorical:,}. Lower it, or give auto."
        )
    if plan.transform == "clr" and n_numeric < LEAST_PARTS:
        raise InputError(
            f"--transform clr needs at least {LEAST_PARTS} numeric columns that are parts of one whole. With "
            "fewer, remove it and --exclude one of the parts."
        )


def options_for(settings: Settings, n_categorical: int) -> set[str]:
    is_on_categories = settings.method == "elementary" and n_categorical
    return settings.given | {ON_CATEGORIES} if is_on_categories else settings.given
