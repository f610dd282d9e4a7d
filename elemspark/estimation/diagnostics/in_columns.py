"""What a user should know about columns that were left out or changed."""

from __future__ import annotations

from collections.abc import Sequence

from elemspark.model.schemas import COVARIATES
from elemspark.model.variables import USED, Variable
from elemspark.summaries.identifiers import ROWS_TO_JUDGE
from elemspark.summaries.margins import MAX_DISTINCT
from elemspark.util.errors import listing

_REASONS = {
    "empty": "have no values",
    "constant": "are constant",
    "explained": "are fixed by their entity, the clock, their own past, their segment or the covariates",
    "sporadic": "are never seen in enough steps in a row (lower --lags, or give a longer --every)",
    "rare": "vary only by values seen once",
    "identifier": "look like identifiers or free text (name them in --categorical or --numeric to use them)",
    "too_many_levels": f"have more than {MAX_DISTINCT:,} distinct values",
    "date": "are dates or times (name them in --categorical or --numeric to use them)",
    "nested": "are nested, or arrays of varying length",
    "unsupported": "have a type that is neither a number nor a category",
}


def notices(variables: Sequence[Variable]) -> list[str]:
    found = [
        f"Left out, as they {reason}: {listing(names)}."
        for status, reason in _REASONS.items()
        if (names := [variable.name for variable in variables if variable.status == status])
    ]
    used = [variable for variable in variables if variable.status == USED]
    for text, names in (
        ("The rarest levels were pooled (see --max-levels) in", [v.name for v in used if v.pooled_level]),
        ("Levels seen once were not modelled in", [v.name for v in used if -1 in v.groups]),
        (
            "A few rows (rare values, or outliers: see --transform) carry most of the variation in",
            _nearly_constant(used),
        ),
        (
            "Text that is mostly numbers was taken as categories (see --numeric) in",
            [v.name for v in variables if v.status not in COVARIATES and _mostly_numbers(v.levels)],
        ),
    ):
        if names:
            found.append(f"{text} {listing(names)}.")
    return found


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
