"""Variances that rest on a few parts each, shrunk towards their common value (Smyth, 2004)."""

from __future__ import annotations

import numpy as np
from scipy import special

from elemspark.util.arrays import Bools, Floats

_LEAST_PAIRS = 8
_SHARED = 4  # pairs that tell as much as one, since they share their ends and their rows
_MOST_DF = 100
_OWN_LEVEL = 1e-3  # at which a variance is too large to be one of the others, and stays as it is


def moderated(ratios: Floats, df: Floats, is_peer: Bools) -> tuple[Floats, Floats]:
    """(pairs,) each: the new ratios and their df. The peers tell how much true ratios differ."""
    if not (count := np.count_nonzero(is_peer := is_peer & (ratios > 0))) >= _LEAST_PAIRS:
        return ratios, df
    halves = df[is_peer] / 2
    logs = np.log(ratios[is_peer]) - special.digamma(halves) + np.log(halves)
    excess = logs.var(ddof=1) * (1 + np.sqrt(2 / count)) - special.polygamma(1, halves).mean()
    prior_df = min(2 / max(excess, 1e-9), df[is_peer].sum() / _SHARED, _MOST_DF)
    prior = np.exp(logs.mean())
    borrowed = np.where(special.fdtrc(df, prior_df, ratios / prior) < _OWN_LEVEL, 0, prior_df)
    return (borrowed * prior + df * ratios) / (borrowed + df), borrowed + df
