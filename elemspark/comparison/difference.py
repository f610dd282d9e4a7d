"""Which dependencies differ between two tables: a test of each difference, not a difference of two tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from elemspark.comparison.measures import Graph, Measure, are_one_mapping, measured, neighbours_in
from elemspark.covariance.evidence import Whole
from elemspark.estimation.adjust.accounting import Accounting
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import in_columns, in_rows
from elemspark.inference.corrections import least_weight
from elemspark.inference.significance import q_values
from elemspark.model import schemas
from elemspark.model.tables import Estimate, Naming, levels_table, nodes_table
from elemspark.model.variables import USED, Variable, in_part
from elemspark.summaries.margins import Margins
from elemspark.util.errors import InputError


def difference(
    before: Whole, after: Whole, variables: Sequence[Variable], accounting: Accounting
) -> Estimate:
    """Every edge of either side is tested, given the neighbours that its ends have on either side.

    `variables` describes the columns of both sides together.
    The tests are judged among all p(p − 1)/2 pairs, which also pays for picking the pairs from the same rows.
    """
    variables, on_sides = shared(variables, [before.margins, after.margins])
    require_two(len(on_sides[0]))
    sides = [accounting.covariance(whole, own) for whole, own in zip((before, after), on_sides, strict=True)]
    changes = compared(sides, variables, accounting)
    left = [one for side in sides if side.given or accounting.factors for one in in_rows.shared_causes(side)]
    return replace(changes, notices=[*changes.notices, *left])


def require_two(n_usable: int) -> None:
    if n_usable < 2:
        raise InputError(
            "Fewer than two columns vary on both sides. Check that both are statistics of one table."
        )


def compared(
    sides: Sequence[ResidualCovariance], variables: Sequence[Variable], accounting: Accounting
) -> Estimate:
    """The changed edges between two sides."""
    criteria, features = accounting.criteria, sides[0].features
    variables = accounting.with_statuses(variables, sides)
    require_two(p := sum(variable.status == USED for variable in variables))
    graphs = [Graph.from_fit(side, side.confirmed(criteria)) for side in sides]
    before, after = measured(sides, sorted({*graphs[0].q_values, *graphs[1].q_values}), neighbours_in(graphs))
    changes = [_change(measure, after[pair]) for pair, measure in before.items()]
    old, new, error, signed, p_values = np.array(changes).reshape(-1, 5).T
    place = {variable.name: at for at, variable in enumerate(features.variables)}
    first, second = (np.array([place[pair[end]] for pair in before], np.int64) for end in (0, 1))
    q, shapes = q_values(p_values, p * (p - 1) / 2), features.shapes
    # Levels can change partners at the same strength, so only a single correlation must move enough.
    single = (shapes.widths[first] == 1) & (shapes.widths[second] == 1)
    floor = least_weight(criteria.min_weight, shapes.rarity[first] * shapes.rarity[second])
    kept = (q <= criteria.fdr) & (~single | (np.abs(new - old) >= floor))
    values = {"weight": np.clip(new - old, -1, 1), "q_value": q, "weight_before": old, "weight_after": new}
    values |= {"std_error": error, "signed": signed > 0}
    table = Naming.from_features(features).edges(
        first[kept], second[kept], **{name: column[kept] for name, column in values.items()}
    )

    remarks = in_columns.notices(variables)
    tables = {
        "edges": schemas.strongest_first(table),
        "nodes": nodes_table(variables, table),
        "levels": levels_table(variables),
    }
    n_effective = None
    if all(side.variance_estimator for side in sides):
        factors = [np.median([one.factor for one in own.values()] or 1) for own in (before, after)]
        n_effective = float(sum(np.divide([side.features.shapes.n_rows for side in sides], factors)))
    return Estimate(
        {name: schemas.table(name) for name in schemas.TABLES} | tables, remarks, {"n_effective": n_effective}
    )


def _change(before: Measure, after: Measure) -> tuple[float, ...]:
    """The weight before and after, the error of their difference, whether they are signed, and a p-value.

    Each pair of cells has (z₁ − z₀) / √(s₀² + s₁²), and Bonferroni's rule joins them: equation 14 of
    docs/inference.md.
    """
    cells = [(*own, *after.cells[levels]) for levels, own in before.cells.items() if levels in after.cells]
    if are_one_mapping([before, after]):
        cells = []
    ratio = max((abs(new - old) / np.hypot(first, second) for old, first, new, second in cells), default=0)
    p_value = 2 * special.stdtr(min(before.df, after.df), -ratio) * max(len(cells), 1)
    sign = max(before, after, key=lambda one: one.weight).sign
    old, new = (one.weight * ((one.sign or sign) if sign else 1) for one in (before, after))
    return old, new, float(np.hypot(before.error, after.error)), abs(sign), min(1.0, float(p_value))


def shared(
    variables: Sequence[Variable], sides: Sequence[Margins]
) -> tuple[list[Variable], list[list[Variable]]]:
    """The variables with only the levels that both sides have, and each side's own means and counts for
    them.
    """
    joint = list(variables)
    for at, variable in enumerate(joint):
        if variable.status == USED and variable.levels:
            counts = [variable.in_rows_of(side).group_counts for side in sides]
            joint[at] = variable.keeping((np.min(counts, axis=0) > 1).tolist())
    on_sides = [in_part(joint, side) for side in sides]
    for at, variable in enumerate(variables):
        if variable.status == USED and any(side[at].status != USED for side in on_sides):
            joint[at] = replace(joint[at], status="one_sided")
    usable = [at for at, variable in enumerate(joint) if variable.status == USED]
    return joint, [[side[at] for at in usable] for side in on_sides]
