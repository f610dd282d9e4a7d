"""A model fits the rows that it has seen better than it will fit new ones."""

from __future__ import annotations

import numpy as np

from elemspark.model.model import Model
from elemspark.monitoring.contributions import Scorer
from elemspark.monitoring.deviations import Deviations
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats


def as_if_new(seen: Deviations, model: Model, scorer: Scorer, summary: Summary | None) -> Deviations:
    """Enlarge the deviations of fitted rows, in place, to the size that those of rows left out would have."""
    own, given_others = _optimism(model, scorer, summary)
    seen.contributions[seen.has_moved] = 0
    for lines, factors in (
        (seen.marginal, np.sqrt(own, dtype=np.float32)),
        (seen.conditional, np.sqrt(given_others, dtype=np.float32)),
        (seen.contributions, given_others),
    ):
        lines *= factors
    return seen


def _optimism(model: Model, scorer: Scorer, summary: Summary | None) -> tuple[Floats, Floats]:
    """(names, 1) A new row's squared deviations over a fitted row's: (n + k)/(n − k), for k coefficients.

    The first is for the marginal deviations, and the second for the conditional ones.
    """
    n_rows = dict(
        zip(*model.tables["nodes"].select(["name", "n_observed"]).to_pydict().values(), strict=True)
    )
    n, k = np.array([n_rows[name] for name in scorer.names], float), len(scorer.is_flat)
    n_slopes, of_means = np.zeros(len(n)), 1.0
    n_slopes[:k] = np.sum([np.diff(slopes.indptr) for slopes in (scorer.slopes, *scorer.pasts)], axis=0)[:k]
    if summary and summary.plan.is_centred and (lost := summary.sums.lost) is not None:
        share = min(lost.max() / summary.sums.margins.counts[0], 0.5)
        of_means = (1 + share * bool(scorer.entity_means)) / (1 - share)
    # A neighbour that was picked among far more columns than there are rows fits its own rows the better.
    for_each = 2 + 2 * np.log(np.maximum(len(n) / np.maximum(n, 1), 1))
    counts = (np.minimum(count, n / 2) for count in (2, 2 + for_each * n_slopes))
    own, given_others = (
        np.where(np.arange(len(n)) < k, (n + count) / (n - count) * of_means, 1)[:, None] for count in counts
    )
    return own, given_others
