"""Which leads are direct: each is tested again given hidden factors and what moves with its two ends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.explanations import Explanation, Paths
from elemspark.estimation.direction.links import Links, least_gain, rows_behind
from elemspark.estimation.direction.misfit import Misfit
from elemspark.estimation.direction.separation import MOST_GIVEN
from elemspark.estimation.temporal.leads import VarFit
from elemspark.inference.conditional import log_unexplained, whitening_of
from elemspark.model.schemas import EXPLAINED_BY
from elemspark.util.arrays import Floats, Ints, starts

Lead = tuple[int, int]  # a target and a stacked variable

_OF_TARGET, _OF_SOURCE = 8, 3  # the strongest neighbours of each that may explain a lead
_MOST_FEATURES = 300  # that they have between them, with their pasts
_LEAST_UNIQUE = 0.02  # of a variable's innovation, that the factors are taken to leave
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
        self.matrix, self.shapes, self.p = (
            var_fit.source.correlation.matrix,
            stack.shapes,
            len(stack.features),
        )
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
        self.scores = _factor_scores(covariance, var_fit, modelled)
        self.with_scores = self.matrix @ self.scores
        self.among_scores = self.scores.T @ self.with_scores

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
        local = _Local(
            self, target, source, tested, [fixed, *others.values(), *groups.values(), self._series(source)]
        )

        given = [*fixed, *(lag for lags in others.values() for lag in lags)]
        df = int(self.shapes.widths[target] * self.shapes.widths[tested].sum())
        n_rows = self.n_rows[leads].min()
        own = local.gain(given, with_factors=False)
        least = float(least_gain(np.array(own), np.array(df), n_rows))
        if len(leads) == len(self.sources[target][source]):
            ends = self.strongest[target], self.strongest[source]
            remainder = float(self.misfit.least_gain(*ends))
            if self.scores.size:  # which are only estimates, and so leave a remainder of the factors' part
                remainder = max(
                    remainder, min(float(replace(self.misfit, degree=1).least_gain(*ends)), _MOSTLY * own)
                )
            least = max(least, remainder + (df - 1) / n_rows * bool(remainder))
        # Where the model is rough, false leads may prop each other up. So each is also tested alone.
        if self.misfit.degree or self.scores.size:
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
        if self.scores.size and local.gain(given, with_factors=False) > max(_MUCH * gain, least * bool(via)):
            via += range(self.p, self.p + self.scores.shape[1] // (self.n_lags + 1))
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


class _Local:
    """The covariance of a lead's ends, the variables near them, and the factors' scores.

    The scores leave out the lead's own ends, which they would otherwise join.
    """

    def __init__(
        self, search: _Separation, target: int, source: int, tested: list[int], near: Sequence[Sequence[int]]
    ) -> None:
        members = np.array([*dict.fromkeys([target, *tested, *(one for group in near for one in group)])])
        widths, features = search.shapes.widths[members], search.shapes.features_of(members)
        self.bounds = starts(widths)
        self.features = {
            member: list(range(*self.bounds[i : i + 2])) for i, member in enumerate(members.tolist())
        }
        self.a, self.b = int(widths[0]), int(self.bounds[1 + len(tested)])
        matrix = search.matrix[np.ix_(features, features)]
        own = (
            search.scores[features]
            * np.repeat(np.isin(members % search.p, [target, source]), widths)[:, None]
        )
        whole = search.with_scores[features]
        across = whole - matrix @ own
        self.matrix = np.block(
            [[matrix, across], [across.T, search.among_scores - whole.T @ own - own.T @ across]]
        )
        self.factors = list(range(len(features), len(self.matrix)))

    def gain(self, given: Sequence[int], with_factors: bool = True) -> float:
        """−Σ log(1 − ρ²) over the partial canonical correlations of the target and the tested lags."""
        picked = sorted({feature for member in given for feature in self.features[member]})
        picked += self.factors * with_factors
        through = self.matrix[: self.b, picked] @ whitening_of(self.matrix[picked][:, picked])
        left, a = self.matrix[: self.b, : self.b] - through @ through.T, self.a
        between = whitening_of(left[:a, :a]).T @ left[:a, a:] @ whitening_of(left[a:, a:])
        squares = (
            (between**2).sum() if min(between.shape) == 1 else np.linalg.svd(between, compute_uv=False) ** 2
        )
        return float(-log_unexplained(squares).sum())


def _factor_scores(covariance: ResidualCovariance, var_fit: VarFit, modelled: Ints) -> Floats:
    """(stacked features, factors × steps) Bartlett's weights, for the present and for each lag."""
    features, n_steps = var_fit.stack.features, var_fit.stack.summary.plan.lags + 1
    if covariance.loadings is None:
        return np.zeros((len(var_fit.source.correlation.matrix), 0))
    loadings = features.coding[features.cells_of(modelled)].T @ covariance.loadings
    variances = np.concatenate([np.abs(np.diagonal(fit.residual)) for fit in var_fit.regressions])
    unique = np.maximum(variances - (loadings**2).sum(axis=1), _LEAST_UNIQUE * variances + 1e-12)
    weights = loadings / unique[:, None]
    return np.kron(np.eye(n_steps), weights / np.linalg.norm(weights, axis=0))
