"""Which leads are direct: each is tested again given hidden factors and what moves with its two ends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.explanations import Explanation, Paths
from elemspark.estimation.direction.lead_gains import StackWithScores
from elemspark.estimation.direction.links import Links, least_gain, rows_behind
from elemspark.estimation.direction.misfit import Misfit
from elemspark.estimation.direction.separation import MOST_GIVEN
from elemspark.estimation.temporal.leads import VarFit
from elemspark.model.schemas import EXPLAINED_BY
from elemspark.util.arrays import Floats

Lead = tuple[int, int]  # a target and a stacked variable

_OF_TARGET, _OF_SOURCE = 8, 3  # the strongest neighbours of each that may explain a lead
_MOST_FEATURES = 300  # that they have between them, with their pasts
_MOSTLY = 0.75  # of a weak lead must outlast the factors
_MUCH = 2  # times as much of a lead must be left without the factors, for them to be named


def separated_leads(
    covariance: ResidualCovariance, direct: Links, misfit: Misfit, strongest: Floats
) -> tuple[dict[Lead, Explanation], dict[Lead, float]]:
    """Explain the leads that are not direct, and give the others their chance of being so in a resample.

    Here variables are those of the stack, which has the covariates too. In `via` the factors follow them.
    """
    assert covariance.var_fit
    search = _Separation(covariance, covariance.var_fit, direct, misfit, strongest)
    return dict(search.explanations()), search.support


class _Separation:
    def __init__(
        self,
        covariance: ResidualCovariance,
        var_fit: VarFit,
        direct: Links,
        misfit: Misfit,
        strongest: Floats,
    ) -> None:
        stack, leads = var_fit.stack, var_fit.leads
        self.shapes, self.p = stack.shapes, len(stack.features)
        self.n_lags, self.misfit = stack.summary.plan.lags, misfit
        modelled = stack.features.positions(covariance.features.names)
        self.strongest = np.zeros(self.p)
        self.strongest[modelled] = strongest
        self.paths = Paths(direct.renumbered(modelled))
        self.same_time = {end: dict(others) for end, others in self.paths.strengths.items()}

        # For each target, the sources that lead it, with the positions of their leads.
        self.sources = defaultdict[int, dict[int, list[int]]](dict)
        for i, (target, source) in enumerate(
            zip(leads.first.tolist(), (leads.second % self.p).tolist(), strict=True)
        ):
            if source != target:
                self.sources[target].setdefault(source, []).append(i)
        self.stacked, self.strength = leads.second, np.abs(leads.weight)
        self.n_rows = rows_behind(self.strength, leads.error, stack.shapes.n_rows)
        self.support: dict[Lead, float] = {}
        self.is_modelled = np.isin(np.arange(self.p), modelled)
        self.covariance = StackWithScores.from_fit(covariance, var_fit, modelled)

    def explanations(self) -> Iterator[tuple[Lead, Explanation]]:
        """Weakest first, so that a lead is explained by those that outlast it.

        A source's lags are tested together, as a change has two that only count side by side.
        """
        pairs = sorted(
            (float(self.strength[leads].max()), target, source)
            for target, sources in self.sources.items()
            for source, leads in sources.items()
            if self.is_modelled[target] and self.is_modelled[source]
        )
        vias: dict[tuple[int, int], list[int]] = {}
        for strength, target, source in pairs:
            self.paths.add(target, source, strength)
        for _, target, source in pairs:
            leads = self.sources[target][source]
            barred = [
                other for other in self.same_time.get(target, ()) if target in vias.get((other, source), ())
            ]
            if via := self._via(target, source, leads, barred):
                vias[target, source] = via
                del self.sources[target][source]
                if source not in self.same_time.get(target, ()) and target not in self.sources[source]:
                    self.paths.remove(target, source)
                yield from (((target, int(self.stacked[i])), Explanation(EXPLAINED_BY, via)) for i in leads)
                continue
            for i in sorted(leads, key=lambda i: self.strength[i])[:-1]:
                if via := self._via(target, source, [i], barred):
                    leads.remove(i)
                    yield (target, int(self.stacked[i])), Explanation(EXPLAINED_BY, via)

    def _via(self, target: int, source: int, leads: Sequence[int], barred: Collection[int]) -> list[int]:
        """What explains these leads, if anything does. Neighbours are added greedily, each with its past."""
        others = {
            other: [int(self.stacked[i]) for i in of_other if i not in leads]
            for other, of_other in self.sources[target].items()
        }
        candidates = [one for one in self._candidates(target, source) if one not in barred]
        fixed = [*self._series(target)[1:], *others.pop(source)]
        groups = {one: self._series(one) if one != source else [source] for one in candidates}
        tested = self.stacked[leads].tolist()
        local = self.covariance.around(
            target, tested, [fixed, *others.values(), *groups.values(), self._series(source)]
        )

        given = [*fixed, *(lag for lags in others.values() for lag in lags)]
        df = int(self.shapes.widths[target] * self.shapes.widths[tested].sum())
        n_rows = self.n_rows[leads].min()
        own = local.gain(given, with_factors=False)
        least = float(least_gain(np.array(own), np.array(df), n_rows))
        if len(leads) == len(self.sources[target][source]):
            ends = self.strongest[target], self.strongest[source]
            remainder = float(self.misfit.least_gain(*ends))
            if (
                self.covariance.n_factors
            ):  # which are only estimates, and so leave a remainder of the factors' part
                remainder = max(
                    remainder, min(float(replace(self.misfit, degree=1).least_gain(*ends)), _MOSTLY * own)
                )
            least = max(least, remainder + (df - 1) / n_rows * bool(remainder))
        # Where the model is rough, false leads may prop each other up. So each is also tested alone.
        if self.misfit.degree or self.covariance.n_factors:
            loose = [
                *fixed,
                *(lag for other, lags in others.items() if not self.is_modelled[other] for lag in lags),
            ]
            given = min(given, loose, key=local.gain)
        via, gain = list[int](), local.gain(given)
        while gain >= least and groups and len(via) < MOST_GIVEN:
            gain, best = min((local.gain(given + group), one) for one, group in groups.items())
            given, via = given + groups.pop(best), [*via, best]
        chance = float(special.ndtr((gain**0.5 - least**0.5) * n_rows**0.5))
        self.support |= {(target, lag): min(chance, self.support.get((target, lag), 1)) for lag in tested}
        if gain >= least:
            return []
        if self.covariance.n_factors and local.gain(given, with_factors=False) > max(
            _MUCH * gain, least * bool(via)
        ):
            via += range(self.p, self.p + self.covariance.n_factors)
        return via or self.paths.between(source, target)

    def _candidates(self, target: int, source: int) -> list[int]:
        def strongest_of(end: int, count: int) -> list[int]:
            strengths = {
                other: self.strength[leads].max()
                for other, leads in self.sources[end].items()
                if other != source
            }
            strengths |= {
                other: max(w, strengths.get(other, 0)) for other, w in self.same_time.get(end, {}).items()
            }
            return sorted(strengths.keys() - {target}, key=lambda other: -strengths[other])[:count]

        near = np.array(
            [*dict.fromkeys(strongest_of(target, _OF_TARGET) + strongest_of(source, _OF_SOURCE))], int
        )
        near = near[self.is_modelled[near]]
        return list(near[self.shapes.widths[near].cumsum() * (self.n_lags + 1) <= _MOST_FEATURES].tolist())

    def _series(self, variable: int) -> list[int]:
        """Its present, and then its past."""
        return list(range(variable, (self.n_lags + 1) * self.p, self.p))
