"""Whether a link that changed is a direct one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics.in_search import statuses
from elemspark.estimation.direction.structure import Structure
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.temporal.tables import leads_table, without
from elemspark.model import schemas
from elemspark.model.tables import Naming, Tables, with_values

_VERDICT = ("direct", "reason", "via")


def with_directness(tables: Tables, sides: Sequence[ResidualCovariance], criteria: EdgeCriteria) -> Tables:
    """Each link gets the verdict of the side on which it is stronger."""
    changed = {name: tables[name] for name in ("edges", "leads") if len(tables.get(name, ()))}
    judged = [_structure(side, criteria).tables for side in sides] if changed else []
    for name, table in changed.items():
        found = (row for side in judged for row in side[name].to_pylist())
        verdicts = {_key(row): row for row in sorted(found, key=lambda row: abs(row["weight"]))}
        rows = [verdicts[_key(row)] for row in table.to_pylist()]
        changed[name] = with_values(table, **{column: [row[column] for row in rows] for column in _VERDICT})
    return tables | changed


def _key(link: dict[str, Any]) -> tuple[str, str, int | None]:
    return link["source"], link["target"], link.get("lag")


def _structure(side: ResidualCovariance, criteria: EdgeCriteria) -> Structure:
    fit, leads = side.confirmed(criteria), schemas.table("leads")
    values: dict[str, Any] = {
        "weight": fit.edges.weight,
        "std_error": fit.edges.error,
        "signed": fit.edges.signed,
    }
    edges = Naming.from_features(side.features).edges(fit.edges.first, fit.edges.second, **values)
    if found := side.var_fit:
        leads = leads_table(
            found.leads, found.stack.features, weight=found.leads.weight, std_error=found.leads.error
        )
        leads = without(leads, found.stack.summary.plan.accounted)
    redundant = statuses(fit.searched, side.features)
    return Structure.from_tables(schemas.strongest_first(edges), leads, side, fit.n_effective, redundant)
