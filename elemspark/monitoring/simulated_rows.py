"""Calibrate a model whose rows are not at hand, on deviations that are drawn from the model itself."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from elemspark.covariance.of_cells import cell_covariances
from elemspark.model.model import Model
from elemspark.monitoring.calibration import MEASURES, Calibration
from elemspark.monitoring.cells import gap_shares_of
from elemspark.monitoring.contributions import Scorer
from elemspark.monitoring.deviations import Deviations, least_scales, unit_variances
from elemspark.monitoring.optimism import as_if_new
from elemspark.monitoring.runs import limits_from_shares
from elemspark.monitoring.signals import JUMPS
from elemspark.plan.terms import split_term
from elemspark.summaries.folds import Folds, pooled_folds
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.stacked import stacked_name
from elemspark.util.arrays import Floats, stripes

_CELLS, _MOST_ROWS, _LEAST_ROWS = 2**21, 2**13, 2**8
_MOST_PERSISTENCE = 0.995
_MOST_KURTOSIS = 10  # times that of a normal variable
_BURST_STEPS, _DRIFT_STEPS, _MOST_HELD_STEPS = 8, 100, 16
_LEAST_STRETCHES = 8


def calibration_by_simulation(model: Model, scorer: Scorer, summary: Summary | None = None) -> Calibration:
    """The deviations are normal, with a volatility that makes them vary as much as those of the folds do."""
    rng, k, known = np.random.default_rng(0), len(scorer.is_flat), scorer.known
    n, is_series = int(np.clip(_CELLS // len(scorer.names), _LEAST_ROWS, _MOST_ROWS)), scorer.is_timed
    if is_series:  # a short series tells as little of its slow moves in a simulation
        n = min(n, max(model.run["n_rows"], _LEAST_ROWS))
    folds = pooled_folds(summary.folds) if summary and summary.folds else None
    repeated = _repeated_shares(scorer, folds)
    marginal, conditional, contributions = np.zeros((3, len(scorer.names), n), np.float32)
    # The noise borrows the room of `marginal`, since each of these takes a gigabyte at a million variables.
    noise, residuals = rng.standard_normal(dtype=np.float32, out=marginal[:k]), conditional[:k]
    kurtosis = np.ones(k) if folds is None else _kurtosis(scorer, folds)
    volatility = np.broadcast_to(_volatility(rng, kurtosis, n, is_series), (k, n))
    std = np.sqrt(known.residual[:k])
    partial = sparse.csr_array(sparse.diags(1 / std) @ scorer.slopes[:k, :k] @ sparse.diags(std), dtype="f4")
    for stripe in stripes(k, n):
        mixed = noise[stripe] - partial[stripe] @ noise / 2
        residuals[stripe] = mixed = mixed * volatility[stripe] / mixed.std(axis=1, keepdims=True)
        contributions[stripe] = mixed**2 / 2
    contributions[k:] = _of_categories(rng, scorer, n)
    conditional[k:] = np.sqrt(2 * contributions[k:])
    marginal[:] = conditional
    if is_series:
        variances, carries = _autoregressions(scorer, summary)
        lines = np.array([residuals, residuals]) * np.sqrt(1 - carries**2)[..., None]
        for step in range(1, n):
            lines[..., step] += carries * lines[..., step - 1]
        # That correlation may as well be a slow drift's, which moves a window's mean much further.
        phases, paces = rng.uniform([0, 1], [2 * np.pi, 2], (k, 2)).T[..., None]
        lines += np.sqrt(2 * carries)[..., None] * np.sin(phases + paces * np.arange(n) / _DRIFT_STEPS)
        marginal[:k], conditional[:k] = lines * np.sqrt(variances)[..., None]
    for lines in (marginal, conditional, contributions):
        lines[scorer.unscored | scorer.is_constant] = 0
    never = np.zeros(marginal.shape, bool)
    depths = np.arange(n) * is_series
    drawn = Deviations(marginal, conditional, contributions, never, never, never, depths)
    limits = run_limits(model, scorer, folds)
    found = Calibration.from_rows(as_if_new(drawn, model, scorer, summary), least_scales(scorer), limits)
    if folds:  # a gauge that holds its value for some steps makes all its moves at once
        found.scale[[MEASURES.index(name) for name in JUMPS]] /= np.sqrt(
            np.maximum(1 - repeated, 1 / _MOST_HELD_STEPS)
        )
    return replace(found, drift=found.drift + found.dispersion / model.run["n_rows"])


def run_limits(model: Model, scorer: Scorer, folds: Folds | None) -> list[Floats]:
    """(names,) For each of RUNS, from the share of the steps that were repeated or missing."""
    shares = _repeated_shares(scorer, folds), gap_shares_of(model, scorer.names)
    return [limits_from_shares(some, scorer.is_timed) for some in shares]


def persistence(scorer: Scorer) -> Floats:
    """(names,) The slope of the first-order autoregression that would leave as much unexplained."""
    known, k = scorer.known, len(scorer.is_flat) * bool(scorer.pasts)
    left = known.unexplained[:k] / np.where(known.variance[:k] > 0, known.variance[:k], np.inf)
    return np.append(
        np.minimum(np.sqrt(np.maximum(1 - left, 0)), _MOST_PERSISTENCE), np.zeros(len(scorer.names) - k)
    )


def _autoregressions(scorer: Scorer, summary: Summary | None) -> tuple[Floats, Floats]:
    """(2, numbers) The variances of both deviations, and their correlations with the step before.

    With no sums, the neighbours' foreseeable parts count as unrelated, which errs towards fewer alarms.
    """
    known, k, units = scorer.known, len(scorer.is_flat), unit_variances(scorer)
    carries, left = (
        np.tile(persistence(scorer)[:k], (2, 1)),
        sparse.csr_array(sparse.identity(k)) - scorer.slopes[:k, :k],
    )
    if summary is None or not summary.segments.parts or not scorer.pasts:
        foreseen = left.power(2) @ np.maximum(known.variance - known.unexplained, 0)[:k]
        return np.array([np.ones(k), 1 + foreseen / units[1]]), carries
    cells = [(stacked_name((name, None), lag), None) for lag in (0, 1) for name in scorer.names[:k]]
    covariances = cell_covariances(summary.statistics, cells)[0]
    present, lagged, past = (
        np.array([np.diagonal(block), left.multiply(left @ block).sum(axis=1)])
        for block in (covariances[:k, :k], covariances[:k, k:], covariances[k:, k:])
    )
    variances = np.maximum((present + past) / 2, [known.unexplained[:k], known.residual[:k]])
    steps = np.maximum(present + past - 2 * lagged, [known.unexplained[:k], known.residual[:k]])
    carries = 1 - steps / (2 * np.maximum(variances, np.finfo(float).tiny))
    return np.maximum(variances / units, 1e-6), np.clip(carries, 0, _MOST_PERSISTENCE)


def _volatility(rng: np.random.Generator, kurtosis: Floats, n: int, is_series: bool) -> Floats:
    """Lognormal, with a mean square of 1. A plain row has one for all its cells, and a series has bursts."""
    if is_series:
        draws = np.repeat(rng.standard_normal((len(kurtosis), n // _BURST_STEPS + 1)), _BURST_STEPS, 1)[:, :n]
        variance = np.log(kurtosis)[:, None]
    else:
        draws, variance = rng.standard_normal(n), np.log(np.median(kurtosis) if len(kurtosis) else 1)
    return np.asarray(np.exp((np.sqrt(variance) * draws - variance / 2) / 2))


def _kurtosis(scorer: Scorer, folds: Folds) -> Floats:
    """(numbers,) Over that of a normal variable, from how the residuals' squares differ among stretches."""
    k, parts, paired = len(scorer.is_flat), folds.stretches, folds.cells[: folds.n_paired]
    if len(parts) < _LEAST_STRETCHES or not paired:
        return np.ones(k)
    left = sparse.identity(len(scorer.cells), format="csr") - scorer.slopes
    by_lag, recipes = [left[:k], *(-left[:k] @ slopes for slopes in scorer.pasts)], np.zeros((k, len(paired)))
    for i, (column, level, lag) in enumerate(paired):
        if (line := scorer.known.position.get((column, level) if level else split_term(column))) is not None:
            recipes[:, i] = by_lag[lag][:, [line]].toarray()[:, 0]
    names = {column for column, _, _ in paired}
    is_paired = np.array([name in names for name in scorer.names[:k]], bool)
    squares = np.einsum("ji,kji->kj", recipes[is_paired], recipes[is_paired] @ parts.products)
    squares = np.maximum(squares, 0)  # an exact relation leaves only rounding, of either sign
    shares = parts.mass[:, None] / parts.mass.sum()
    ratios = squares / shares / np.maximum(squares.sum(axis=0), np.finfo(float).tiny)
    dispersion = (shares * (ratios - 1) ** 2).sum(axis=0) * folds.n_sampled / (len(parts) - 1)
    kurtosis = np.full(k, np.median(dispersion) if len(dispersion) else 2)
    kurtosis[is_paired] = dispersion
    return np.asarray(np.clip((kurtosis + 1) / 3, 1, _MOST_KURTOSIS))


def _of_categories(rng: np.random.Generator, scorer: Scorer, n: int) -> Floats:
    """(categories, n) As if no neighbour told anything of them, which errs towards fewer alarms."""
    by_category = np.split(scorer.known.mean, scorer.cells.starts[len(scorer.cells.numeric) : -1])[1:]
    drawn = [rng.choice(shares, n, p=shares / shares.sum()) for shares in by_category]
    return np.maximum(-np.log(np.reshape(drawn, (-1, n))), 0)


def _repeated_shares(scorer: Scorer, folds: Folds | None) -> Floats:
    """(names,) Of the steps, that equal the one before. It is 1 where that is not known."""
    if folds is None:
        return np.ones(len(scorer.names))
    shares = folds.repeated / np.maximum(folds.stretches.seen.sum(axis=0), np.finfo(float).tiny)
    by_name = {
        column: share for (column, level, lag), share in zip(folds.cells, shares, strict=True) if not lag
    }
    return np.array([by_name.get(name, 1) for name in scorer.names])
