"""Numbers that enter the model as a block: their value, their curves and whether they are missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from elemspark.model.features import Features
from elemspark.model.shapes import block_diagonal
from elemspark.model.variables import USED, Terms, Variable
from elemspark.plan.terms import CURVES, LOG, MISSING_LEVEL, term_column
from elemspark.summaries.margins import Margins
from elemspark.summaries.summary import Summary
from elemspark.summaries.terms import with_missing_levels, with_missing_terms
from elemspark.util.arrays import Floats, Sparse

_LEAST_NEW = 1e-4  # the share of a curve's variance that the cells before it must leave


def with_terms(variables: Sequence[Variable], summary: Summary) -> list[Variable]:
    """Give each number those of its terms in the summary that add something to it.

    A constant that is sometimes missing does vary, in that.
    """
    if not summary.has_terms:
        return list(variables)
    margins = summary.margins_with_terms
    where = margins.numeric_position
    offset, variance, skewness = margins.offset, margins.variance, margins.skewness

    def covariance(columns: list[int]) -> Floats:
        return summary.covariance_of([(margins.numeric[i], None) for i in columns])

    def expanded(variable: Variable) -> Variable:
        names, columns = list[str](), [where[variable.name]]
        varies = variable.status == USED and covariance(columns)[0, 0] > _LEAST_NEW * variance[columns[0]]
        for term in (*CURVES, LOG) if varies else ():
            if (at := where.get(term_column(variable.name, term))) is not None:
                both = covariance([*columns, at])
                left = both[-1, -1] - both[-1, :-1] @ np.linalg.solve(both[:-1, :-1], both[-1, :-1])
                if left > _LEAST_NEW * max(variance[at], _LEAST_NEW):
                    names, columns = [*names, term], [*columns, at]
        cells = (
            covariance(columns) if names else np.array([[variance[columns[0]] * (variable.status == USED)]])
        )
        at = where.get(term_column(variable.name, MISSING_LEVEL))
        if at is not None and 1 < (variable.n_observed or 0) < margins.n_rows - 1:
            names, columns, cells = [*names, MISSING_LEVEL], [*columns, at], np.pad(cells, (0, 1))
            cells[-1, -1] = variance[at]
        if not names:
            return variable
        terms = Terms(tuple(names), (margins.centre + offset)[columns], skewness[columns], cells)
        return replace(variable, status=USED, terms=terms)

    return [
        expanded(variable)
        if variable.kind == "numeric" and variable.status in (USED, "constant") and not variable.terms
        else variable
        for variable in variables
    ]


@dataclass(frozen=True)
class Flat:
    """The `features` in which each term is a plain number of its own, as it is in the statistics.

    recipes   (features, flat features)  the model's features as sums of those; None where they are the same

    The two are as many, and each feature adds the flat one in its own position to its block.
    """

    features: Features
    recipes: Sparse | None

    @classmethod
    def from_features(cls, features: Features, margins: Margins) -> Flat:
        k, columns, blocks = features.n_numeric, [], []
        for i, variable in enumerate(features.variables[k:], k):
            if terms := variable.terms:
                std = np.sqrt(np.diagonal(terms.covariance))
                cells = zip((None, *terms.names), terms.mean.tolist(), std.tolist(), strict=True)
                columns += [
                    Variable(
                        term_column(variable.name, term),
                        "numeric",
                        USED,
                        variable.n_observed,
                        mean,
                        deviation,
                    )
                    for term, mean, deviation in cells
                    if deviation
                ]
                blocks.append((features.coding_of(i) * std[:, None])[std > 0].T)
        if not blocks:
            return cls(features, None)
        plain = [variable for variable in features.variables if not variable.terms]
        of_levels = sparse.identity(features.shapes.starts[-1] - k - len(columns))
        return cls(
            Features.from_margins(plain + columns, margins), block_diagonal(np.ones(k), [*blocks, of_levels])
        )

    def gathered(self, matrix: Floats) -> Floats:
        """From (flat features, …) to (features, …)."""
        return matrix if self.recipes is None else np.asarray(self.recipes @ matrix)


def with_missing_as_level(summary: Summary) -> Summary:
    """Carry out --missing level. A plain table's sums count the missing cells anyway, so saved ones will do.

    A series has those levels and terms from its scan, as each needs a past.
    """
    if summary.plan.missing != "level" or summary.plan.is_series:
        return summary
    numbers = [name for name in summary.margins.numeric if summary.margins.has_missing([name])]
    return summary.changed(
        lambda sums: sums.changed(with_missing_levels).changed(partial(with_missing_terms, numbers))
    )
