"""The loop that confirms links, whether they are edges or leads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from elemspark.covariance.problems import Covariances
from elemspark.estimation.search import missing
from elemspark.estimation.search.edges import Edges, large_enough
from elemspark.inference.inflation import VarianceInflation, chi2_p_value
from elemspark.model.neighbourhood import Search
from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Floats

_MAX_ROUNDS = 6


@dataclass(frozen=True)
class EdgeCriteria:
    """What an edge or a lead must meet."""

    fdr: float
    min_weight: float


class Candidates(ABC):
    """Links that the sums propose, each tested in regressions that have the others."""

    def __init__(self, source: Covariances, rows: SampledRows | None, criteria: EdgeCriteria) -> None:
        self.source, self.rows, self.criteria = source, rows, criteria

    @abstractmethod
    def judged(self, is_last: bool) -> Edges:
        """Test those that are left. Before the last round the sums may judge alone, if they drop some."""

    @abstractmethod
    def narrow(self, judged: Edges, kept: Edges) -> None:
        """Regress again without the links that were not kept."""

    def confirmed(self, n_tests: float) -> tuple[Edges, Edges]:
        """Drop what fails at the rows' real worth, and try the rest again in their smaller regressions.

        Returns the links of the last round, and those of them that were kept.
        """
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            judged = self.judged(not rounds_left)
            kept = judged.benjamini_hochberg(judged.p_value, n_tests, self.criteria.fdr)
            if len(kept) == len(judged) or not rounds_left:
                break
            self.narrow(judged, kept)
        return judged, kept

    def at_real_worth(self, links: Edges, searched: Search, inflation: VarianceInflation) -> Edges:
        """Give links their p-values under the `inflation`. One that is too small gets the p-value 1."""
        links = missing.retested(links, searched, self.source, self.rows)
        return replace(links, p_value=self.p_values(links, searched, inflation))

    def p_values(self, links: Edges, searched: Search, inflation: VarianceInflation) -> Floats:
        statistic = inflation.statistic(links.statistic, links.weight, links.n_rows)
        large = large_enough(links, searched, self.source.shapes, self.criteria.min_weight)
        return np.where(large, chi2_p_value(statistic, links.df, inflation.df), 1)
