"""From a timeline to what happened to each variable: how severe it is, of what kind, and since when."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from elemspark.monitoring.alarms import Monitor
from elemspark.monitoring.calibration import SQUARES
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.runs import RUNS
from elemspark.monitoring.simulated_rows import persistence
from elemspark.monitoring.timeline import LED, Timeline
from elemspark.util.arrays import Bools, Floats, Ints

_COUNTS = ("n_seen", "n_seen", "n_steps", "n_steps", "n_seen")  # the rows behind each of SQUARES
# The weights of SQUARES in the severity. A follower's level moves as far as its cause's, so it counts less.
_WEIGHTS = np.array([1, 2, 2, 2, 1])
_LEAST_RATIO = 0.25  # at which a mean square counts, so that one small measure does not hide the others
_LEAST_SEVERITY = 1.1  # that stands out, however sure it is
_BRIEF_ROOM = 3.5  # times the bar, for rows that were picked for being odd
_DRIFT_QUANTILE = 0.9  # among the variables
_LEAST_RUN_SHARE = 0.05  # of the rows, that runs which are too long must cover unless they are ample
_AMPLE_ROWS, _FAINT_RATE = 32, 0.05  # from which, and at which, the rows may be found to follow the model
# The severity of a variable that is stuck or missing throughout, and the share of a bin's rows at its onset.
_RUN_SEVERITY, _RUN_SHARE = 10, 0.25
_MOST_ONSET_RATIO = 16
_ORDINARY_RATIO = 2  # of a marginal mean square, below which only a relation has changed


@dataclass(frozen=True)
class Suspects:
    """Each is (names,).

    severity     about 1 in normal rows: equation 52 of docs/inference.md
    kinds        None for a variable that does not stand out
    onsets       the first bin of its worst stretch
    departs      false only where ample rows follow the model closely
    """

    severity: Floats
    kinds: list[str | None]
    onsets: Ints
    departs: bool

    @classmethod
    def from_timeline(cls, timeline: Timeline, monitor: Monitor, tally: Tally) -> Suspects:
        calibration, n = monitor.calibration, len(SQUARES)
        counts = np.array([timeline.line(name) for name in _COUNTS])
        squares = timeline.sums[:n] / np.nan_to_num(calibration.scale[:n, :, None], nan=np.inf) ** 2
        counts[np.isnan(calibration.scale[:n])] = 0
        runs, n_rows = np.array([timeline.line(name) for name in RUNS]), timeline.rows[0]
        in_runs = runs.sum(axis=2).max(axis=0)
        severity = _severity(squares, counts, in_runs / n_rows.sum())
        bars, lasting_bars = _bars(
            counts.sum(axis=2), calibration.dispersion[:n], calibration.drift[:n], monitor.rate
        )
        stands_out = (severity > bars) | (in_runs > min(_LEAST_RUN_SHARE * n_rows.sum(), _AMPLE_ROWS))
        gains = _gains(squares, counts, runs, n_rows)

        # An incident that is brief, or on one of many hosts, moves no mean. It shows in its alarms.
        scales = np.nan_to_num(calibration.scale[:2, :, None], nan=np.inf)
        units = np.array([np.ones_like(scales[0]), *scales**2, scales[0]])
        led = np.array([timeline.line(name) for name in LED]) / units
        in_alarms = (_means(led[1], led[0]) * _means(led[2], led[0])) ** 0.25
        i = in_alarms.argmax()
        if tally.stands_out and not stands_out[i] and in_alarms[i] > _BRIEF_ROOM * lasting_bars[i]:
            stands_out[i], severity[i] = True, in_alarms[i]
            as_grave = np.sqrt(led[1, i] * led[2, i]) / in_alarms[i] ** 2
            gains[i] = as_grave - _RUN_SHARE * (led[0, i] + _RUN_SHARE)

        onsets, is_within = _worst_stretches(gains)
        signed = timeline.line("signed") / scales[0]
        kinds = _kinds(*(lines * is_within for lines in (squares, counts, runs, signed, led)))
        departs = stands_out.any() or tally.n_rows < _AMPLE_ROWS or _departs(monitor, squares, counts)
        return cls(
            severity,
            [kind if so else None for kind, so in zip(kinds, stands_out, strict=True)],
            onsets,
            bool(departs),
        )


def _severity(squares: Floats, counts: Floats, run_shares: Floats) -> Floats:
    """(names,) The geometric mean of the root mean squares, and what runs that are too long add."""
    weights = _WEIGHTS[:, None] * counts.any(axis=2)
    logs = (weights * np.log(np.maximum(_means(squares, counts), _LEAST_RATIO))).sum(axis=0)
    return np.asarray(
        np.hypot(np.exp(logs / np.maximum(2 * weights.sum(axis=0), 1)), _RUN_SEVERITY * np.sqrt(run_shares))
    )


def _bars(n_rows: Floats, dispersion: Floats, drift: Floats, rate: float) -> Floats:
    """(2, names) The severities that normal rows stay below: so many as these, and ever so many.

    A mean square is taken as lognormal. Four folds tell little of one drift, so the others count too.
    """
    weights, drift = _WEIGHTS[:, None] * (n_rows > 0), np.nan_to_num(drift)
    lasting = np.maximum(drift, np.quantile(drift, _DRIFT_QUANTILE, axis=1, keepdims=True))
    variances = np.log1p([lasting + np.nan_to_num(dispersion) / np.maximum(n_rows, 1), lasting])
    errors = np.sqrt((weights * variances).sum(axis=1) / np.maximum(weights.sum(axis=0), 1))
    return np.asarray(
        np.maximum(np.exp(-special.ndtri(max(rate, 1e-12) / n_rows.shape[1]) * errors / 2), _LEAST_SEVERITY)
    )


def _means(sums: Floats, counts: Floats) -> Floats:
    return np.asarray(sums.sum(axis=-1) / np.maximum(counts.sum(axis=-1), 1))


def _departs(monitor: Monitor, squares: Floats, counts: Floats) -> bool:
    """Whether a mean square is too large for a normal autoregression, however real rows may vary."""
    carry, n_rows, ratios = persistence(monitor.scorer) ** 2, counts.sum(axis=2), _means(squares, counts)
    dispersion = np.array([*[2 * (1 + carry) / (1 - carry)] * 2, *[np.full(len(carry), 3)] * 3])
    halves = np.maximum(1 / dispersion / (1 / np.maximum(n_rows, 1) + 1 / monitor.n_rows), 0.5)
    tails = special.gammaincc(halves, halves * ratios)[ratios > _LEAST_SEVERITY**2]
    return bool(tails.min(initial=1) * np.count_nonzero(n_rows) < _FAINT_RATE)


def _gains(squares: Floats, counts: Floats, runs: Floats, n_rows: Floats) -> Floats:
    """(names, bins) The log-likelihood ratio of a variable's being broken in each bin."""
    ratios = squares[:2] / np.maximum(counts[:2], 1)
    broken = np.clip(_means(squares[:2], counts[:2]), _ORDINARY_RATIO, _MOST_ONSET_RATIO)[..., None]
    gains = (counts[:2] * (np.minimum(ratios, 4 * broken) * (1 - 1 / broken) - np.log(broken))).sum(axis=0)
    in_runs = runs.max(axis=0)
    return np.asarray(np.where(in_runs.any(axis=1, keepdims=True), in_runs - _RUN_SHARE * n_rows, gains))


def _worst_stretches(gains: Floats) -> tuple[Ints, Bools]:
    """(names,) The first bin of the stretch with the largest sum, and (names, bins) the bins of that."""
    totals = np.cumsum(gains, axis=1)
    before, bins = totals - gains, np.arange(gains.shape[1])
    last = (totals - np.minimum.accumulate(before, axis=1)).argmax(axis=1)[:, None]
    first = np.where(bins <= last, before, np.inf).argmin(axis=1)
    return first, (bins >= first[:, None]) & (bins <= last)


def _kinds(squares: Floats, counts: Floats, runs: Floats, signed: Floats, led: Floats) -> list[str]:
    """By the worst stretch. A level has moved if its mean holds most of the marginal deviation's excess.

    The same goes for the rows whose alarms it led, where those hold most of the excess.
    """
    (marginal, conditional), (stuck, missing) = _means(squares[:2], counts[:2]), runs.sum(axis=2)
    shift, led_shift = _means(signed, counts[0]) ** 2, _means(led[3], led[0]) ** 2
    excess = np.maximum((squares[0] - counts[0]).sum(axis=1), _AMPLE_ROWS)
    causes = {
        "missing": missing > stuck,
        "stuck": stuck > 0,
        "level": (shift > (marginal - 1) / 2) & (marginal > _LEAST_SEVERITY**2) & (shift > _LEAST_RATIO)
        | (led_shift * led[0].sum(axis=1) > excess / 2),
        "relation": (marginal < _ORDINARY_RATIO) & (conditional > marginal),
    }
    return list(np.select(list(causes.values()), list(causes), "spread").tolist())
