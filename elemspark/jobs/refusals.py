"""Settings that a table's columns cannot meet. They are refused before the scan, where there is one."""

from __future__ import annotations

from collections.abc import Collection

from elemspark.model.features import Features
from elemspark.options.settings import Settings
from elemspark.table.cells import LEAST_PARTS
from elemspark.table.columns import Layout
from elemspark.util.errors import InputError, listing


def require_suitable(layout: Layout, settings: Settings) -> None:
    given = {*layout.covariates, layout.segment}
    numeric, categorical = (set(names) - given for names in (layout.numeric, layout.categorical))
    require_accountable(len(numeric), categorical, settings)
    if settings.transform == "clr" and len(numeric) < LEAST_PARTS:
        raise InputError(
            f"--transform clr needs at least {LEAST_PARTS} numeric columns that are parts of one whole. With "
            "fewer, remove it and --exclude one of the parts."
        )


def require_accountable(n_numeric: int, categorical: Collection[str], settings: Settings) -> None:
    """Of the columns that are no covariates."""
    if settings.factors != "auto" and 3 * settings.factors > (width := n_numeric + len(categorical)):
        raise InputError(
            f"--factors needs three columns for each factor, and the table has {width:,}. Lower it, or "
            "give auto."
        )
    if settings.method == "elementary" and categorical and (settings.adjust or settings.factors):
        raise InputError(
            "With --adjust or --factors, --method elementary takes numeric columns only, not "
            f"{listing(sorted(categorical), 4)}. Use the default method."
        )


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
