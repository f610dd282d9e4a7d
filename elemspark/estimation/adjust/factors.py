"""Hidden factors: R = Θ⁻¹ + LLᵀ, with Θ sparse and L of a few columns. Equation 31 of docs/inference.md.

L and Θ are found in turns. R is only ever multiplied by a few columns, so the tile solver can do it too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from elemspark.covariance.problems import Covariances
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.search.least_squares import regress_all
from elemspark.estimation.search.neighbours import search
from elemspark.model.neighbourhood import Neighbourhood, coefficients
from elemspark.model.residual_rows import Inputs, Nuisance
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import Shapes, Whitening
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans

_LEAST_WEIGHTS = (0.2, 0.1, 0.05, 0.02, 0.02)  # strong edges first, or the graph would absorb L
_SPARE = 6  # directions that are carried beyond K, so that the subspace settles quickly
_FIRST_STEPS = 5  # of subspace iteration, before the eigenvalues are looked at
_MAX_TURNS = 12  # on one graph. Planted models settle within 8
_LEAST_LEFT = 0.005  # of a feature's variance, that the factors must leave
_LEAST_RESIDUAL = 0.01  # caps the weight of a variable that its neighbours all but fix
_HUB_SHARE = 0.5  # of what is known of a factor
_CLEAR_GAP = 2.5  # the ratio of R's eigenvalues from which a factor stands out
_SHARE_TURNS = (0, 0, 1, 1, 2, 3)  # the graphs, each with weaker edges, that the amounts are found on
_SETTLED = 3e-3  # a move of the weights below which another turn would change nothing
_MOST_TRIED, _LEAST_GAP, _MOST_AUTO = 3, 1.15, 20  # for `auto`: counts, their eigenvalues' ratio, factors


@dataclass(frozen=True)
class _Model:
    """In the features of the source.

    basis       (features, K + spare)  whose first columns the loadings follow
    loadings    (features, K)          L
    precision   (features, features)   Θ
    modelled    (variables,)           all but the copies, which would count twice
    lists                              each variable that has neighbours, and then those
    """

    basis: Floats
    loadings: Floats
    precision: Sparse
    modelled: Bools
    lists: Sequence[Ints] = ()

    @property
    def gain(self) -> Floats:
        """(K, features) G = (I + LᵀΘL)⁻¹LᵀΘ, which takes a row to the factors' expected values."""
        weighted = (self.precision @ self.loadings).T
        return np.asarray(np.linalg.solve(np.eye(len(weighted)) + weighted @ self.loadings, weighted))


def without_factors(covariance: ResidualCovariance, count: int | None) -> ResidualCovariance:
    """Less `count` factors, or as many as the data show. Those that explain nothing are dropped."""
    if whole := covariance.composition:  # the amounts behind shares, and their factors, are found in turns
        amounts, units = whole.of_amounts(np.zeros((len(whole.units), 0)), _SHARE_TURNS[0])
        for n_graphs in _SHARE_TURNS[1:]:
            loadings = _chosen(replace(covariance, source=amounts), count).loadings
            amounts, units = whole.of_amounts(loadings * units[:, None], n_graphs)
        covariance = replace(covariance, source=amounts)
    model, everyone = _chosen(covariance, count), np.arange(len(covariance.features))
    loadings = model.loadings[:, model.loadings.any(axis=0)]
    if not loadings.shape[1]:
        return covariance
    loadings = loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)
    gain = replace(model, loadings=loadings).gain
    left = covariance.partial_out(
        everyone, loadings, Nuisance(loadings, _estimates(gain)), lambda x: gain @ x
    )
    return replace(left, loadings=covariance.features.loading @ loadings)


def _chosen(covariance: ResidualCovariance, count: int | None) -> _Model:
    """Start from plain factor analysis, which has no edges.

    Unless its factors stand out, R's leading directions may be the graph's own. Then start from the strong
    edges too, and take the likelier model.
    """
    source, name_rank = covariance.source, covariance.features.name_rank
    # With fewer variables or rows for each factor, nothing could tell it from the graph.
    most = min(len(name_rank) // 3, source.shapes.n_rows // 4, _MOST_AUTO if count is None else count)
    identity, basis = sparse.identity(source.shapes.starts[-1]), _start(covariance, most + _SPARE)
    empty = _Model(basis, basis[:, :0], sparse.csr_array(identity), np.ones(len(name_rank), bool))

    def from_graph(graph: _Model, least_weights: Sequence[float]) -> tuple[list[_Model], Floats]:
        """Fit the likely counts of factors. Also returns the eigenvalues that suggest them."""
        values, vectors = _leading(source, graph.precision, basis, _FIRST_STEPS)
        starts = (
            replace(graph, basis=vectors[:, : k + _SPARE], loadings=_loadings(values, vectors, k))
            for k in (_likely_counts(values, most, source) if count is None else [most])
        )
        models = [_fitted(source, name_rank, _settled(source, start), least_weights) for start in starts]
        return models, values

    def likeliest(models: Sequence[_Model]) -> _Model:
        return models[0] if len(models) == 1 else min(models, key=lambda one: _criterion(one, source))

    if not most:
        return empty
    plain = [_fitted(source, name_rank, empty, _LEAST_WEIGHTS[-1:])] if count is None else []
    models, values = from_graph(empty, _LEAST_WEIGHTS)
    best = likeliest(plain + models)
    if (k := best.loadings.shape[1]) and values[k - 1] >= _CLEAR_GAP * values[k]:
        return best
    graph = _fitted(source, name_rank, empty, _LEAST_WEIGHTS[1:2])
    return likeliest([best, *from_graph(graph, _LEAST_WEIGHTS[1:])[0]])


def _start(covariance: ResidualCovariance, n_columns: int) -> Floats:
    """Random columns, which follow the variables' names so that their order does not matter."""
    shapes = covariance.source.shapes
    order = np.argsort(np.repeat(covariance.features.name_rank, shapes.widths), kind="stable")
    columns = np.random.default_rng(0).standard_normal((len(order), min(n_columns, len(order))))
    return columns[np.argsort(order)]


def _fitted(source: Covariances, name_rank: Ints, model: _Model, least_weights: Sequence[float]) -> _Model:
    """Go through graphs that take in ever weaker edges."""
    everyone = np.arange(len(name_rank))
    for least in least_weights:
        left, whitening = source.partial_out(everyone, model.loadings)
        fits = list(search(left, 2 * least, name_rank).neighbourhoods.values())
        lists = [fit.members for fit in fits if fit.selected.any()]
        if len(lists) != len(model.lists) or not all(map(np.array_equal, lists, model.lists)):
            modelled = np.isin(everyone, [fit.target for fit in fits])
            model = replace(
                model,
                precision=_precision(fits, modelled, left.shapes, whitening),
                lists=lists,
                modelled=modelled,
            )
            model = _settled(source, model) if model.loadings.size else model
    return model


def _settled(source: Covariances, model: _Model) -> _Model:
    """On one graph: L for this Θ, and Θ for what that L leaves, until neither moves."""
    everyone, count = np.arange(len(model.modelled)), model.loadings.shape[1]
    for _ in range(_MAX_TURNS):
        values, basis = _leading(source, model.precision, model.basis, 1)
        left, whitening = source.partial_out(everyone, loadings := _loadings(values, basis, count))
        fits = list(left.solve(partial(regress_all, left.shapes), model.lists))
        precision, before = _precision(fits, model.modelled, left.shapes, whitening), model.precision
        model = replace(model, basis=basis, loadings=loadings, precision=precision)
        scale = sparse.diags(np.maximum(precision.diagonal(), 1) ** -0.5)
        if abs(scale @ (precision - before) @ scale).max() < _SETTLED:
            break
    return model


def _precision(
    fits: Sequence[Neighbourhood], modelled: Bools, shapes: Shapes, whitening: Whitening
) -> Sparse:
    """V⁻¹(I − B) from each regression's slopes and residual, made symmetric."""
    inverse = modelled.astype(float)
    inverse[[fit.target for fit in fits]] = [
        1 / max(abs(np.trace(fit.residual)) / len(fit.residual), _LEAST_RESIDUAL) for fit in fits
    ]
    recipes = sparse.identity(shapes.starts[-1]) - coefficients(fits, shapes)
    rows = sparse.diags(np.repeat(inverse, shapes.widths)) @ recipes
    return sparse.csr_array(whitening.inverse @ (rows + rows.T) @ whitening.inverse / 2)


def _leading(source: Covariances, precision: Sparse, basis: Floats, steps: int) -> tuple[Floats, Floats]:
    """The largest λ of RΘv = λv and their v, with vᵀΘv = 1, by subspace iteration from `basis`."""
    for _ in range(steps):
        weighted = precision @ basis
        sizes, turn = np.linalg.eigh(basis.T @ weighted)
        usable = sizes > 1e-10 * sizes[-1]  # Θ from regressions need not be definite
        weighted = weighted @ (turn * usable / np.sqrt(np.where(usable, sizes, 1)))
        images = source.times(weighted)
        values, vectors = np.linalg.eigh(weighted.T @ images)
        values, basis = values[::-1], (images @ vectors / np.maximum(values, 1e-3))[:, ::-1]
    return values, basis


def _loadings(values: Floats, basis: Floats, count: int) -> Floats:
    """L = v √(λ − 1), and no more than leaves each feature some variance of its own."""
    loadings = basis[:, :count] * np.sqrt(np.maximum(values[:count] - 1, 0))
    explained = (loadings**2).sum(axis=1, keepdims=True)
    return np.asarray(loadings / np.sqrt(np.maximum(explained / (1 - _LEAST_LEFT), 1)))


def _likely_counts(values: Floats, most: int, source: Covariances) -> list[int]:
    """Those after which the eigenvalues fall furthest, above what noise alone would give."""
    noise = (1 + np.sqrt(source.shapes.starts[-1] / source.shapes.n_rows)) ** 2
    left = np.maximum(1 - np.cumsum(values[:most]) / source.shapes.starts[-1], 0)
    gaps = values[:most] / np.maximum(values[1 : most + 1], 1e-12) * (values[:most] > noise * left)
    return [int(i) + 1 for i in np.argsort(-gaps)[:_MOST_TRIED] if gaps[i] >= _LEAST_GAP]


def _criterion(model: _Model, source: Covariances) -> float:
    """Extended BIC, on the log pseudo-likelihood halved, as that counts each edge twice.

    A factor that one column mostly gives away is a way to write a hub's edges, and costs as much as those.
    """
    shapes, diagonal = source.shapes, model.precision.diagonal()
    shared = ((model.precision @ model.loadings) * model.gain.T).sum(axis=1)
    conditional = np.maximum(diagonal - shared, 1e-3 * diagonal)[diagonal > 0]
    slopes = sum(shapes.widths[members[0]] * shapes.widths[members[1:]].sum() for members in model.lists) / 2
    n_hubs = np.count_nonzero(shared > _HUB_SHARE * diagonal + 1e-9)
    log_n, log_p = np.log(shapes.n_rows), np.log(len(shapes.widths))
    penalty = (slopes + model.loadings.size) * log_n + (slopes + n_hubs * len(diagonal)) * 2 * log_p
    return float(penalty - shapes.n_rows / 2 * np.log(conditional).sum())


def _estimates(gain: Floats) -> Callable[[SampledRows], Inputs]:
    def inputs(rows: SampledRows) -> Inputs:
        everyone, narrow = np.arange(len(rows.shapes.widths)), gain.astype(np.float32)
        some = spans(len(rows), 2**21 // gain.shape[1])
        values = np.hstack([narrow[:, :0], *(narrow @ rows.cells(everyone, span) for span in some)])
        return lambda which: values[:, which]

    return inputs
