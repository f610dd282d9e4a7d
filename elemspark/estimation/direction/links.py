"""The edges of a fit, as the searches for direct links and arrows take them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.covariance.problems import Covariances
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.families import Families
from elemspark.estimation.direction.order_search import THOROUGH, Dag, best_dag
from elemspark.estimation.direction.skeleton import Skeleton
from elemspark.util.arrays import Bools, Floats, Ints

_BIC = 2  # times the usual penalty, as BOSS has it
_CLEAR = 3  # standard errors. A link that is no clearer in the covariances was found in other ways, and stays


@dataclass(frozen=True)
class Links:
    """Pairs of variables. The graph's nodes follow the names, so the order of the columns does not matter.

    rows      (links,)  each one's row in the table of edges
    sign      (links,)  of its weight, or 0 where that has none
    n_rows    (links,)  the independent, complete rows that its evidence is worth
    worth               what one row is worth to the usual link
    """

    source: Covariances
    name_rank: Ints
    worth: float
    rows: Ints
    first: Ints
    second: Ints
    strength: Floats
    sign: Floats
    n_rows: Floats

    @classmethod
    def from_table(
        cls,
        edges: pa.Table,
        covariance: ResidualCovariance,
        n_effective: float | None,
        redundant: Collection[str],
    ) -> Links:
        """Without the edges of `redundant` columns, which are copies or totals of others."""
        features, n_rows = covariance.features, covariance.source.shapes.n_rows
        first, second = (features.positions(edges[end]) for end in ("source", "target"))
        strength, worth = np.abs(edges["weight"].to_numpy()), min((n_effective or n_rows) / n_rows, 1)
        errors = edges["std_error"].fill_null(0).to_numpy()
        links = cls(
            covariance.source,
            features.name_rank,
            worth,
            np.arange(len(edges)),
            first,
            second,
            strength,
            np.sign(edges["weight"].to_numpy()) * edges["signed"].fill_null(False).to_numpy(),
            np.where(errors > 0, rows_behind(strength, errors, n_rows), n_rows * worth),
        )
        is_aside = np.asarray(pc.is_in(features.names, pa.array(list(redundant), pa.string())))
        return links[~(is_aside[first] | is_aside[second])]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Bools) -> Links:
        names = ("rows", "first", "second", "strength", "sign", "n_rows")
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    @cached_property
    def variables(self) -> Ints:
        """(nodes,) Those that have a link."""
        ends = np.union1d(self.first, self.second)
        return np.asarray(ends[np.argsort(self.name_rank[ends])])

    @cached_property
    def nodes(self) -> Ints:
        """(variables,) Each one's node, or -1."""
        nodes = np.full(len(self.name_rank), -1)
        nodes[self.variables] = np.arange(len(self.variables))
        return nodes

    @cached_property
    def graph(self) -> Skeleton:
        ends = self.nodes[self.first], self.nodes[self.second]
        return Skeleton.from_links(len(self.variables), *ends, self.strength.round(6))

    def among(self, is_in: Bools) -> Links:
        """Those whose ends are both among these nodes."""
        return self[is_in[self.nodes[self.first]] & is_in[self.nodes[self.second]]]

    def with_unseen(self, first: Ints, second: Ints) -> Links:
        """And these pairs, which are no edges. They have the row -1, and no strength."""
        zeros = np.zeros(len(first))
        more = {"rows": np.full(len(first), -1), "first": first, "second": second, "strength": zeros}
        more |= {"sign": zeros, "n_rows": zeros + np.median(self.n_rows)}
        joined: dict[str, Any] = {name: np.append(getattr(self, name), more[name]) for name in more}
        return replace(self, **joined)

    def renumbered(self, positions: Ints) -> Links:
        """With each variable at its position in a longer list."""
        return replace(self, first=positions[self.first], second=positions[self.second])

    def neighbours(self, variable: int) -> Ints:
        """Strongest first."""
        node = self.nodes[variable]
        return self.variables[self.graph.neighbours(node) if node >= 0 else slice(0)]

    @cached_property
    def families(self) -> Families:
        return replace(self._unpenalised, penalty=self.least_gains[self.graph.link])

    @cached_property
    def dag(self) -> Dag:
        return best_dag(self.families, THOROUGH)

    @cached_property
    def least_gains(self) -> Floats:
        """(links,) What each must explain to be direct, where the model holds."""
        gains = np.fmin(*self.graph.by_link(self._unpenalised.gains()))
        widths = self.source.shapes.widths
        gains = np.where(self.rows < 0, np.inf, np.nan_to_num(gains))
        return least_gain(gains, widths[self.first] * widths[self.second], self.n_rows)

    @cached_property
    def _unpenalised(self) -> Families:
        return Families.from_source(self.source, self.variables, self.graph)


def rows_behind(strength: Floats, errors: Floats, n_rows: int) -> Floats:
    """So many independent rows would give these weights their errors."""
    return np.asarray(np.clip(((1 - strength**2) / np.maximum(errors, 1e-12)) ** 2, min(10, n_rows), n_rows))


def least_gain(own_gain: Floats, df: Ints, n_rows: Floats) -> Floats:
    """What a link must still explain to be direct: equation 47. No link goes merely for being weak."""
    chance = df / n_rows
    by_bic = chance + (_BIC * np.log(n_rows) * np.sqrt(df) - 1) / n_rows
    is_clear = own_gain > chance + _CLEAR * np.sqrt(2 * df) / n_rows
    return np.asarray(np.where(is_clear, np.minimum(by_bic, (own_gain + chance) / 2), 0))
