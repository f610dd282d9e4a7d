"""What the estimators take from one table's evidence: its correlations, and a witness of its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.evidence import Evidence, Whole
from elemspark.covariance.problems import Covariances
from elemspark.inference.on_rows import RowWitness
from elemspark.inference.on_slices import SliceWitness
from elemspark.inference.worth import Witness
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.refit.composition import of_amounts
from elemspark.refit.confirmation import Confirmed, Standard, confirmed


@dataclass(frozen=True)
class Side:
    features: Features
    source: Covariances
    witness: Witness | None

    @classmethod
    def of(cls, evidence: Evidence, features: Features, transform: str, fdr: float) -> Side:
        witness: Witness | None = None
        if evidence.sample:
            witness = RowWitness(SampledRows(evidence.sample, features))
        elif isinstance(evidence, Whole) and evidence.slices:
            witness = SliceWitness.of(evidence.slices, evidence.margins, features)
        return cls(features, evidence.covariances(features), witness).under(transform, fdr)

    def under(self, transform: str, fdr: float) -> Side:
        if transform == "clr" and self.features.n_numeric > 1 and isinstance(self.source, DenseCovariances):
            return replace(self, source=of_amounts(self.source, self.features, fdr))
        return self

    def confirmed(self, standard: Standard) -> Confirmed:
        return confirmed(self.source, self.features.name_rank, standard, self.witness)
