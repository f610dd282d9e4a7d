"""Series that several tests share."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from elemspark.simulation.planted import plant
from elemspark.simulation.series import PlantedSeries
from tests.samples import weights


def planted_series(p=6, n=1200, lags=1, n_entities=1, seed=0, freq="h"):
    """A frame with the time `t` and, for a panel, the entity `host`; and what was planted in it."""
    series = PlantedSeries(plant("grid", "gaussian", p, seed), n, lags, n_entities, seed)
    frame = pd.DataFrame(series.sample(), columns=series.model.names)
    entities, steps = series.keys(slice(0, n))
    frame["t"] = pd.date_range("2026-01-05", periods=series.n_steps, freq=freq)[steps]
    return frame.assign(host=[f"h{at}" for at in entities]) if n_entities > 1 else frame, series


def carried(rng, n, p, carry=0.5):
    return lfilter([1], [1, -carry], rng.standard_normal((n, p)), axis=0)


def timed(values, freq="h"):
    times = pd.date_range("2026-01-05", periods=len(values), freq=freq) if freq else np.arange(len(values))
    return pd.DataFrame(values).add_prefix("m").assign(t=times)


def leads(network, column="weight"):
    table = network.leads
    return dict(zip(zip(table.source, table.target, table.lag, strict=True), table[column], strict=True))


def crossing(found):
    return {lead for lead in found if lead[0] != lead[1]}


def f1(found, truth):
    return 2 * len(set(found) & set(truth)) / (len(found) + len(truth))


def assert_same_series(actual, expected, tolerance=1e-8):
    assert crossing(leads(expected)) and len(expected.edges)
    assert leads(actual) == pytest.approx(leads(expected), abs=tolerance)
    assert weights(actual) == pytest.approx(weights(expected), abs=tolerance)
