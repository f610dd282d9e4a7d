"""Settings that a table's columns cannot meet. They are refused before the scan, where there is one."""

from __future__ import annotations

from collections.abc import Collection

from elemspark.model.features import Features
from elemspark.options.settings import Settings
from elemspark.plan.conflicts import ON_CATEGORIES, require_compatible
from elemspark.plan.plan import Plan
from elemspark.table.cells import LEAST_PARTS
from elemspark.util.errors import InputError, listing


def require_suitable(
    plan: Plan, numeric: Collection[str], categorical: Collection[str], settings: Settings
) -> None:
    """Of the columns that may enter the model."""
    accounted = {*plan.covariates, plan.segment}
    n_numeric, n_categorical = (len(set(names) - accounted) for names in (numeric, categorical))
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


def require_one_kind(features: Features, settings: Settings) -> None:
    if settings.method == "refit":
        return
    names = [variable.name for variable in features.variables]
    k = features.n_numeric
    if 0 < k < len(names):
        raise InputError(
            f"--method elementary takes one kind of column, but these are numeric: {listing(names[:k], 4)}; "
            f"and these categorical: {listing(names[k:], 4)}. Use the default method, or --exclude or "
            "--categorical."
        )
    others = ("rho", "pseudocount", "penalty", "group_norm") if k else ("nu", "ridge", "standardize")
    if unused := [name for name in others if getattr(settings, name) != Settings.model_fields[name].default]:
        kind = "numeric" if k else "categorical"
        raise InputError(f"The setting {listing(unused)} does not apply to {kind} columns. Remove it.")
