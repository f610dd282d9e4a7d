"""What the estimators take from one table's evidence: its correlations, and a witness of its rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from elemspark.arrays import Floats, Ints
from elemspark.covariance.evidence import Evidence, Whole
from elemspark.covariance.problems import Covariances
from elemspark.inference.on_rows import RowWitness
from elemspark.inference.on_slices import SliceWitness
from elemspark.inference.worth import Witness
from elemspark.model.features import Features
from elemspark.model.residual_rows import Cause, ResidualRows
from elemspark.model.sampled import SampledRows
from elemspark.model.tables import Given
from elemspark.refit.confirmation import Confirmed, Standard, confirmed
from elemspark.refit.curves import confirmed_curves


@dataclass(frozen=True)
class Side:
    """The features may be what is left of the variables. Then these say what was taken out of them.

    given       the covariates' and segments' part of each cell
    loadings    (cells, factors) in the data's units
    explained   the variables of which nothing was left
    """

    features: Features
    source: Covariances
    witness: Witness | None
    given: Given | None = None
    loadings: Floats | None = None
    explained: tuple[str, ...] = ()

    @classmethod
    def of(cls, evidence: Evidence, features: Features) -> Side:
        witness: Witness | None = None
        if evidence.sample:
            witness = RowWitness(SampledRows(evidence.sample, features))
        elif isinstance(evidence, Whole) and evidence.slices:
            witness = SliceWitness.of(evidence.slices, evidence.statistics.margins, features)
        return cls(features, evidence.covariances(features), witness)

    @property
    def rows(self) -> SampledRows | None:
        return self.witness.rows if isinstance(self.witness, RowWitness) else None

    def less(
        self, kept: Ints, loadings: Floats, cause: Cause, inputs: Callable[[Floats], Floats], slack: float = 0
    ) -> Side:
        """The variables `kept`, less a `cause`, which explains the part `loadings` x its transpose.

        `inputs` makes the cause's inputs (k, …) of all the features (features, …).
        """
        source, whitening = self.source.less(kept, loadings, slack)
        features = self.features.only(kept)
        features = features.of_residuals(whitening, features.shapes)
        features.shapes, own, witness = source.shapes, self.source.shapes.features_of(kept), self.witness
        if isinstance(witness, RowWitness):
            rows = ResidualRows(witness.rows, kept, cause, whitening.inverse, source.shapes)
            witness = witness.of_residuals(rows)
        elif isinstance(witness, SliceWitness):
            witness = witness.through(
                lambda x: np.asarray(whitening.inverse @ (x[own] - cause.slopes @ inputs(x)))
            )
        return replace(self, features=features, source=source, witness=witness)

    def confirmed(self, standard: Standard) -> Confirmed:
        curved = np.array([variable.is_curved for variable in self.features.variables])
        if curved.any():
            return confirmed_curves(self.source, self.features.name_rank, standard, self.witness, curved)
        return confirmed(self.source, self.features.name_rank, standard, self.witness)
