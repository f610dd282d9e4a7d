"""The rules that both stepwise searches follow."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from elemspark.inference.conditional import ConditionalTest
from elemspark.inference.corrections import least_weight
from elemspark.util.arrays import Bools, Floats, Ints

_CAUTION = 3.0


@dataclass(frozen=True)
class Admission:
    """What a candidate needs to enter a regression: a tail below `level`, and this partial correlation."""

    level: float
    min_weight: float

    @classmethod
    def among(cls, n_variables: int, n_rows: int, min_weight: float) -> Admission:
        """A tenth of the regressions may take in a stranger.

        With few rows a stranger explains so much that the next one seems sure, and the three then confirm
        each other. So the level falls once a stranger's squared correlation nears a half.
        """
        level = 0.1 / n_variables
        stranger = special.chdtri(1, level) / n_rows
        return cls(level * 10 ** -min(_CAUTION * stranger**2, 1.5), min_weight / 2)

    def admits(self, test: ConditionalTest, rarity: Floats) -> Bools:
        """The statistic is compared with its quantile, which is far cheaper than a tail for each test."""
        usual = test.df.max()
        critical = special.chdtri(usual if (test.df == usual).all() else test.df, self.level)
        # Gaps can push a residual variance to zero or below. Then there is no effect, and the tail decides.
        large = (np.abs(test.effect) >= least_weight(self.min_weight, rarity)) | (test.effect == 0)
        return np.asarray((test.statistic >= critical) & large)


EVERYONE = Admission(level=1, min_weight=0)


def has_room(n_selected: Ints | int, n_rows: int) -> Any:
    """A regression takes features up to a third of its rows; beyond that, its tests lose their meaning."""
    return n_selected < n_rows / 3


def first_best(scores: Floats) -> Ints:
    """argmax along the last axis, with ties broken by position and not by rounding error."""
    best = scores.max(axis=-1, keepdims=True)
    return np.asarray((scores >= best - 1e-9 * np.abs(best)).argmax(axis=-1))
