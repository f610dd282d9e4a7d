"""What a user should know about columns that were left out or changed."""

from __future__ import annotations

from collections.abc import Sequence

from elemspark.model.schemas import COVARIATES
from elemspark.model.variables import USED, Variable
from elemspark.summaries.identifiers import ROWS_TO_JUDGE
from elemspark.summaries.margins import MAX_DISTINCT
from elemspark.util.notice_texts import LEFT_OUT
from elemspark.util.notices import Notice, notice_on


def notices(variables: Sequence[Variable]) -> list[Notice]:
    notices = []
    for status in LEFT_OUT:
        limit = {"limit": MAX_DISTINCT} if status == "too_many_levels" else {}
        notices += notice_on(
            status, (column.name for column in variables if column.status == status), **limit
        )
    used = [column for column in variables if column.status == USED]
    modelled = [column for column in variables if column.status not in COVARIATES]
    return [
        *notices,
        *notice_on("pooled_levels", (column.name for column in used if column.pooled_level)),
        *notice_on("single_levels", (column.name for column in used if -1 in column.groups)),
        *notice_on("nearly_constant", _nearly_constant(used)),
        *notice_on(
            "numbers_as_categories", (column.name for column in modelled if _mostly_numbers(column.levels))
        ),
    ]


def _nearly_constant(used: Sequence[Variable]) -> list[str]:
    """For a two-valued numeric column, n / (skewness^2 + 4) is close to the count of the rarer value."""
    names = []
    for variable in used:
        n = variable.n_observed or 0
        if variable.levels:
            differing = float(n - max(variable.counts))
        else:
            differing = n / (variable.skewness**2 + 4) if abs(variable.skewness) > 3 else n
        if differing < 4.5 and n >= ROWS_TO_JUDGE:
            names.append(variable.name)
    return names


def _mostly_numbers(levels: Sequence[str]) -> bool:
    n_numbers = sum(level.strip(" +-").replace(".", "", 1).isdigit() for level in levels)
    return len(levels) > ROWS_TO_JUDGE and n_numbers > len(levels) / 2
