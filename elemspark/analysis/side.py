"""What the estimators take from one table's evidence: its correlations, and a witness of its rows."""

from __future__ import annotations

from dataclasses import dataclass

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
        source, witness = evidence.covariances(features), None
        if transform == "clr" and features.n_numeric > 1 and isinstance(source, DenseCovariances):
            source = of_amounts(source, features, fdr)
        if evidence.sample:
            return cls(features, source, RowWitness(SampledRows(evidence.sample, features)))
        if isinstance(evidence, Whole) and evidence.slices:
            witness = SliceWitness(evidence.slices, evidence.margins, features)
        return cls(features, source, witness)

    def confirmed(self, standard: Standard) -> Confirmed:
        return confirmed(self.source, self.features.name_rank, standard, self.witness)
