"""The table `arrows`: from the data, from time and from what the user knows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.effects import arrows_between, slopes
from elemspark.estimation.direction.knowledge import Knowledge, notice_on_pairs
from elemspark.estimation.direction.links import rows_behind
from elemspark.estimation.direction.misfit import POOR
from elemspark.estimation.direction.orientation import TIME
from elemspark.estimation.direction.same_time import same_time_arrows
from elemspark.estimation.direction.stable import LEAST_SUPPORT, is_firm
from elemspark.estimation.direction.structure import Structure
from elemspark.model import schemas
from elemspark.plan.plan import Plan
from elemspark.util.notices import Notice


def arrows_table(
    structure: Structure, covariance: ResidualCovariance, plan: Plan, knowledge: Knowledge
) -> tuple[pa.Table, list[Notice]]:
    """Surest first. The notices say why arrows are lacking, and where the rows contradict `knowledge`."""
    same_time, of_edges = same_time_arrows(structure, covariance.features, plan, knowledge)
    lagged, of_leads = _lagged_arrows(structure, covariance, plan, knowledge)
    order = [("support", "descending"), *((name, "ascending") for name in ("target", "source", "lag"))]
    table = pa.concat_tables([same_time, lagged]).sort_by(order)
    return table, of_edges + of_leads + _unlinked(structure, covariance, knowledge)


def _lagged_arrows(
    structure: Structure, covariance: ResidualCovariance, plan: Plan, knowledge: Knowledge
) -> tuple[pa.Table, list[Notice]]:
    """Those of the direct leads that are clear, or known."""
    var_fit, leads = covariance.var_fit, structure.tables["leads"]
    if var_fit is None or not len(leads):
        return schemas.table("arrows"), []
    features, strength = var_fit.stack.features, np.abs(leads["weight"].to_numpy())
    n_rows = rows_behind(strength, leads["std_error"].to_numpy(), var_fit.stack.shapes.n_rows)
    first, second = (covariance.features.positions(leads[end]) for end in ("source", "target"))
    is_rough = structure.misfit.degree > 0 or covariance.loadings is not None
    is_clear = is_firm(strength, n_rows, structure.strongest[first] * structure.strongest[second], is_rough)
    is_clear &= structure.lead_support >= LEAST_SUPPORT
    if structure.misfit.degree >= POOR:  # a lead with no edge beside it then often skips a column
        is_clear &= [
            cause in structure.direct.neighbours(end) for cause, end in zip(first, second, strict=True)
        ]
    verdicts = knowledge.verdicts(leads["source"], leads["target"])
    is_clear = (is_clear | (verdicts > 0)) & leads["direct"].to_numpy() & (first != second)

    forbidden, is_drawn = leads.filter(is_clear & (verdicts < 0)).to_pylist(), is_clear & (verdicts >= 0)
    drawn = leads.filter(is_drawn)
    sources, targets = (features.positions(drawn[end]) for end in ("source", "target"))
    table = arrows_between(
        features,
        plan,
        drawn["lag"].to_numpy() * len(features) + sources,
        targets,
        slopes(var_fit.source, [var_fit.lists[target] for target in np.unique(targets)]),
        n_rows[is_drawn],
        basis=[TIME] * len(drawn),
        support=structure.lead_support[is_drawn],
    )
    return table, notice_on_pairs(
        "known_forbidden_lead", ((row["source"], row["target"]) for row in forbidden)
    )


def _unlinked(structure: Structure, covariance: ResidualCovariance, knowledge: Knowledge) -> list[Notice]:
    """Of the pairs that were stated by name, and that neither a direct edge nor a direct lead joins."""
    linked = set[tuple[str, str]]()
    for name, table in structure.tables.items():
        ends = [table.filter(table["direct"])[end].to_pylist() for end in ("source", "target")]
        linked.update(zip(*ends, strict=True), zip(*ends[::-1], strict=True) if name == "edges" else ())
    modelled = set(covariance.features.names.to_pylist())
    stated = (pair for pair in knowledge.stated if pair not in linked and modelled.issuperset(pair))
    return notice_on_pairs("known_unlinked", stated)
