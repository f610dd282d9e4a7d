"""Settings that a table's columns cannot meet. They are refused before the scan, where there is one."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from elemspark.estimation.direction.knowledge import Knowledge
from elemspark.options.settings import Settings
from elemspark.plan.conflicts import ON_CATEGORIES, SAME_COLUMN, require_compatible
from elemspark.plan.plan import Plan
from elemspark.table.cells import LEAST_PARTS
from elemspark.util.errors import InputError


def require_suitable(
    plan: Plan, numeric: Collection[str], categorical: Collection[str], settings: Settings
) -> None:
    """Of the columns that may enter the model."""
    n_numeric, n_categorical = (len(set(names) - plan.accounted) for names in (numeric, categorical))
    require_compatible(options_for(settings, plan, n_categorical))
    if plan.factors != "auto" and 3 * plan.factors > n_numeric + n_categorical:
        raise InputError(
            f"--factors needs three columns for each factor, and the table has "
            f"{n_numeric + n_categorical:,}. Lower it, or give auto."
        )
    if (plan.transform == "clr" and n_numeric < LEAST_PARTS) or 0 < len(plan.parts_of_whole) < LEAST_PARTS:
        raise InputError(
            f"--transform clr needs at least {LEAST_PARTS} numeric columns that are parts of one whole. With "
            "fewer, remove it and --exclude one of the parts."
        )


def require_known_columns(names: Iterable[str], settings: Settings) -> None:
    """The rules of --known must be about these columns, and free of cycles."""
    if settings.known:
        Knowledge.from_rules(settings.known, list(dict.fromkeys(names)))


def options_for(settings: Settings, plan: Plan, n_categorical: int) -> set[str]:
    """The flags that were given, and those that would have made the plan's other decisions."""
    implied = {
        "--time": plan.time,
        "--entity": plan.entity,
        "--transform clr": plan.parts_of_whole,
        ON_CATEGORIES: settings.method == "elementary" and n_categorical,
    }
    given = settings.given - {SAME_COLUMN} | (
        {SAME_COLUMN} if plan.time and plan.time == plan.entity else set()
    )
    return given | {option for option, holds in implied.items() if holds}
