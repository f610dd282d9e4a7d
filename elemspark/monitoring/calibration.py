"""What normal rows look like to the alarm and to `explain`: the tables `calibration` and `thresholds`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.model import schemas
from elemspark.model.tables import Tables
from elemspark.monitoring.deviations import FARTHEST, Deviations
from elemspark.monitoring.runs import RUNS
from elemspark.monitoring.signals import JUMPS, LASTING, SIGNALS, evidence, signals
from elemspark.util.arrays import Bools, Floats, stripes

SQUARES = ("marginal", "conditional", "marginal_step", "conditional_step", "surprise")
MEASURES = (*SQUARES, *SIGNALS, *RUNS)
# The fields of a calibration with a value a measure and variable.
BY_VARIABLE = ("scale", "tail", "dispersion", "drift")
RATES = np.array([0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, *10.0 ** -np.arange(3, 13)])

# benchmarks/monitoring.py judges all of these.
_FOLDS = 4
_TAIL_SHARE, _LEAST_TAIL_ROWS = 0.02, 8  # of a signal, from which its tail is fitted
_USUAL_TAIL, _USUAL_TAIL_ROWS, _LIGHTEST_TAIL = 5, 5, 8  # Pareto indices, and the weight of the usual one
_LEAST_SCALE = 1.5  # times a signal's root mean square
# Later rows go further than the fitted ones. A signal's scale grows by these factors, times:
_WANDER_ROOM = 4  # the share of the variance that lies between the folds
_SLOW_ROOM = 0.6  # the share of a lasting signal that is far slower than noise
_SHORT_ROOM = 20  # the share of the rows that one window covers
_SPREAD_ROOM = 0.3
_NOISE_RANGE = 10  # times the square of the least scale, which noise that soon fades stays within
_MOST_OPTIMISM = 2  # of a threshold from the fitted rows, in √evidence
_LEAST_EXCEEDING = 20  # rows, beyond which a threshold is extrapolated
_BATCH_ROWS = 64


@dataclass(frozen=True)
class Calibration:
    """All but the thresholds are (MEASURES, names), with NaN where a column does not apply to a measure.

    scale        a square's root mean; where a signal's tail begins; the steps from which a run is too long
    tail         a signal's Pareto index
    dispersion   n times the variance of a square's mean over n rows, relative to that mean
    drift        the variance that stays, however many the rows are
    scores, evidence   (RATES,) what those shares of normal rows exceed
    """

    scale: Floats
    tail: Floats
    dispersion: Floats
    drift: Floats
    scores: Floats
    evidence: Floats

    @classmethod
    def from_rows(
        cls,
        rows: Deviations,
        least: Floats,
        limits: Sequence[Floats],
        trends: Sequence[Floats | float] = (0, 0),
    ) -> Calibration:
        """`least` (2, names) bounds the scales of both deviations. `limits` are those of RUNS.

        The `trends` that both deviations lost show how levels wander.
        """
        scale, tail, dispersion, drift = np.full((4, len(MEASURES), len(rows.marginal)), np.nan)
        is_series, of_series = bool(rows.depths.any()), np.full(len(RATES), np.nan)
        row_scores = np.zeros(len(rows.depths))
        for stripe in stripes(*rows.marginal.shape):
            row_scores += np.fmax(rows.contributions[stripe], 0).sum(axis=0)
            for i, (square, is_seen) in enumerate(squares(rows, stripe)):
                scale[i, stripe], dispersion[i, stripe], drift[i, stripe] = _moments(square, is_seen)
        scale[: len(SQUARES)] = np.maximum(scale[: len(SQUARES)], least[[0, 1, 0, 1, 1]])
        if is_series:
            lines = slice(len(SQUARES), -len(RUNS))
            scale[lines], tail[lines], totals = _tails(rows, trends, scale[2:4])
            # A passing fault in one fold looks vast from the others, and must not blind the alarm.
            held_out, fitted = map(_upper_quantiles, np.sqrt(totals))
            of_series = np.minimum(held_out, _MOST_OPTIMISM * fitted) ** 2
        scale[-len(RUNS) :] = limits
        scores = np.expm1(_upper_quantiles(np.log1p(row_scores)))
        return cls(scale, tail, dispersion, drift, scores, of_series)

    def to_tables(self, names: Sequence[str]) -> Tables:
        measures, variables = np.nonzero(np.isfinite(self.scale))
        columns = {
            "name": pa.array(names, pa.string()).take(variables),
            "measure": pa.array(MEASURES).take(measures),
        }
        columns |= {name: getattr(self, name)[measures, variables] for name in BY_VARIABLE}
        thresholds = {"rate": RATES, "score": self.scores, "evidence": self.evidence}
        return {
            "calibration": schemas.table("calibration", columns),
            "thresholds": schemas.table("thresholds", thresholds),
        }

    @classmethod
    def from_tables(cls, table: pa.Table, thresholds: pa.Table, names: Sequence[str]) -> Calibration:
        """A variable that the tables lack gets NaN."""
        variables, measures = (
            pc.index_in(table[column], pa.array(known, pa.string())).fill_null(len(known)).to_numpy()
            for column, known in (("name", names), ("measure", MEASURES))
        )
        arrays = np.full((len(BY_VARIABLE), len(MEASURES), len(names) + 1), np.nan)
        arrays[:, measures, variables] = [table[column].to_numpy() for column in BY_VARIABLE]
        thresholds = thresholds.sort_by([("rate", "descending")])
        return cls(*arrays[:, :, :-1], *(thresholds[column].to_numpy() for column in ("score", "evidence")))


def squares(rows: Deviations, variables: slice = slice(None)) -> Iterator[tuple[Floats, Bools]]:
    """For each of SQUARES that the rows have: its values, which are 0 where they are not seen, and where."""
    is_seen, both = ~rows.is_missing[variables], (rows.marginal[variables], rows.conditional[variables])
    for lines in both:
        yield np.square(lines), is_seen
    if rows.depths.any():
        has_moved = is_seen & np.roll(is_seen, 1, axis=1) & (rows.depths > 0)
        for lines in both:
            yield np.square(lines - rows.earlier(lines, 1)) * has_moved, has_moved
        yield (
            2 * np.minimum(np.fmax(rows.contributions[variables], 0), FARTHEST**2, dtype=np.float32),
            is_seen,
        )


def chances(values: Floats, thresholds: Floats) -> Floats:
    """The share of normal rows that reach these values. Beyond the last threshold it is the last rate."""
    return np.asarray(np.exp(np.interp(np.log1p(values), np.log1p(thresholds), np.log(RATES), left=0)))


def _moments(square: Floats, is_seen: Bools) -> tuple[Floats, Floats, Floats]:
    """(names,) A square's scale, its dispersion and its drift, from batch means."""
    counts = np.maximum(is_seen.sum(axis=1), 1)
    mean = square.sum(axis=1, dtype=float) / counts
    excess, n = (square - mean[:, None].astype(np.float32)) * is_seen, square.shape[1]
    mean = np.where(mean > 1e-30, mean, 1)
    batches, folds = (
        np.square(np.add.reduceat(excess, np.arange(0, n, size), axis=1, dtype=float)).sum(axis=1)
        / counts
        / mean**2
        for size in (int(np.clip(n // 16, 1, _BATCH_ROWS)), -(-n // _FOLDS))
    )
    drift = np.maximum(folds * _FOLDS / (_FOLDS - 1) - batches, 0) * _FOLDS / counts
    return np.sqrt(mean), np.maximum(batches, 2), drift + np.maximum(batches, 2) / counts


def _tails(
    rows: Deviations, trends: Sequence[Floats | float], steps: Floats
) -> tuple[Floats, Floats, Floats]:
    """(SIGNALS, names) Their scales and tails; and (2, n) each row's evidence.

    The first evidence is under the tails of the other folds, and the second under those of all.
    `steps` (2, names) are the usual moves, which stand in where a signal is nearly always 0.
    """
    n = len(rows.depths)
    folds, totals, fits = np.array_split(np.arange(n), _FOLDS), np.zeros((2, n)), []
    wanders = [_wander(lines, folds) for lines in (rows.marginal + trends[0], rows.conditional + trends[1])]
    for name, signal in zip(SIGNALS, signals(rows), strict=True):
        is_conditional = int("relation" in name or name == "spread")
        wander = wanders[is_conditional] if name in LASTING else _wander(signal, folds)
        room, least = 1 + _WANDER_ROOM * wander, steps[is_conditional] / 2 / np.sqrt(LASTING.get(name, 1))
        if name in LASTING:
            fast_share = _NOISE_RANGE * least**2 / np.maximum(np.square(signal).mean(axis=1), 1e-30)
            room *= 1 + _SLOW_ROOM * np.maximum(1 - fast_share, 0) + _SHORT_ROOM * LASTING[name] / n
        elif name not in JUMPS:
            room *= 1 + _SPREAD_ROOM
        for fold in folds:
            scale, tail = _pareto_tail(np.delete(signal, fold, 1), least)
            totals[0, fold] += evidence(signal[:, fold], scale * room, tail).sum(axis=0)
        scale, tail = _pareto_tail(signal, least)
        totals[1] += evidence(signal, scale * room, tail).sum(axis=0)
        fits.append((scale * room, tail))
    scales, tails = np.swapaxes(fits, 0, 1)
    return scales, tails, totals


def _wander(lines: Floats, folds: Sequence[np.ndarray]) -> Floats:
    """(names,) The share of the variance that lies between the folds."""
    between = np.var([lines[:, fold[0] : fold[-1] + 1].mean(axis=1) for fold in folds], axis=0)
    return np.asarray(between / np.maximum(lines.var(axis=1), 1e-30))


def _pareto_tail(signal: Floats, least: Floats) -> tuple[Floats, Floats]:
    """(names,) Where it begins, and Hill's estimate of its index, drawn towards a usual one."""
    count = min(max(int(_TAIL_SHARE * signal.shape[1]), _LEAST_TAIL_ROWS) + 1, signal.shape[1])
    top = np.partition(signal, -count, axis=1)[:, -count:].astype(float)
    scale = np.maximum.reduce([top[:, 0], _LEAST_SCALE * np.sqrt(np.square(signal).mean(axis=1)), least])
    logs = np.log(np.maximum(top / scale[:, None], 1))
    index = ((logs > 0).sum(axis=1) + _USUAL_TAIL_ROWS) / (logs.sum(axis=1) + _USUAL_TAIL_ROWS / _USUAL_TAIL)
    return scale, np.minimum(index, _LIGHTEST_TAIL)


def _upper_quantiles(values: Floats) -> Floats:
    """(RATES,) They rise. Where too few rows exceed one, the tail goes on as an exponential."""
    last = min(max(_LEAST_EXCEEDING / len(values), _TAIL_SHARE / 4), RATES[0])
    start = np.quantile(values, 1 - last)
    excess = np.sort(values)[-max(round(last * len(values)), 1) :] - start
    # One wild row among the fitted ones must not blind the alarm.
    pace = max(min(excess.mean(), 3 * np.median(excess)), 0.05)
    further = start + pace * np.log(last / RATES)
    quantiles = np.where(last <= RATES, np.quantile(values, 1 - RATES), further)
    return np.asarray(quantiles + 1e-6 * np.arange(1, len(RATES) + 1))
