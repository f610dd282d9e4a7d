"""A fit's edges and leads, with `direct` and `via` filled in."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.direct import separated
from elemspark.estimation.direction.direct_leads import separated_leads
from elemspark.estimation.direction.explanations import with_explanations
from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.misfit import Misfit
from elemspark.model import schemas
from elemspark.model.tables import Tables
from elemspark.util.arrays import Floats


@dataclass(frozen=True)
class Structure:
    """`tables` has `edges` and `leads`.

    links          the edges that were judged, and `direct` some of those
    copied         the columns that have an exact copy
    strongest      (variables,)  each one's largest weight
    lead_support   (leads,)      the chance that each is direct in a resample
    """

    tables: Tables
    links: Links
    direct: Links
    misfit: Misfit
    copied: set[str]
    strongest: Floats
    lead_support: Floats

    @classmethod
    def from_tables(
        cls,
        edges: pa.Table,
        leads: pa.Table,
        covariance: ResidualCovariance,
        n_effective: float | None,
        redundant: Mapping[str, str],
    ) -> Structure:
        """`redundant` has the status of each column that is a copy or a total. Its edges are direct."""
        features, links = covariance.features, Links.from_table(edges, covariance, n_effective, redundant)
        sources, targets = (features.positions(leads[end]) for end in ("source", "target"))
        strongest, of_leads = (
            np.zeros(len(features)),
            np.abs(leads["weight"].to_numpy()) * (sources != targets),
        )
        np.maximum.at(
            strongest,
            np.concatenate([links.first, links.second, sources, targets]),
            np.concatenate([links.strength, links.strength, of_leads, of_leads]),
        )
        found = separated(links, strongest)
        direct = links[~np.isin(links.rows, list(found.explanations))]
        support: Floats = np.zeros(0)
        edges = with_explanations(edges, found.explanations, features.names.to_pylist())
        if len(leads):
            leads, support = _judged_leads(leads, covariance, direct, found.misfit, strongest)
        copies = pa.array([name for name, status in redundant.items() if status == "duplicate"], pa.string())
        twins = edges.filter(pc.field("source").isin(copies) | pc.field("target").isin(copies))
        copied = {*twins["source"].to_pylist(), *twins["target"].to_pylist()}
        return cls({"edges": edges, "leads": leads}, links, direct, found.misfit, copied, strongest, support)


def with_directness(edges: pa.Table, covariance: ResidualCovariance, redundant: Collection[str]) -> pa.Table:
    """For edges that were measured on one segment. Their errors tell what its rows are worth."""
    links = Links.from_table(edges, covariance, None, redundant)
    n_effective = float(np.median(links.n_rows)) if len(links) else None
    statuses = dict.fromkeys(redundant, "")
    return Structure.from_tables(edges, schemas.table("leads"), covariance, n_effective, statuses).tables[
        "edges"
    ]


def _judged_leads(
    leads: pa.Table, covariance: ResidualCovariance, direct: Links, misfit: Misfit, strongest: Floats
) -> tuple[pa.Table, Floats]:
    assert covariance.var_fit
    stacked = covariance.var_fit.stack.features
    explanations, support = separated_leads(covariance, direct, misfit, strongest)
    sources, targets = (stacked.positions(leads[end]) for end in ("source", "target"))
    keys = list(
        zip(targets.tolist(), (leads["lag"].to_numpy() * len(stacked) + sources).tolist(), strict=True)
    )
    n_factors = 0 if covariance.loadings is None else covariance.loadings.shape[1]
    names = stacked.names.to_pylist() + [f"factor {number + 1}" for number in range(n_factors)]
    by_row = {row: explanations[key] for row, key in enumerate(keys) if key in explanations}
    return with_explanations(leads, by_row, names), np.array([support.get(key, 1.0) for key in keys])
