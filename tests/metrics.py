"""Days of a server's metrics, which are a chain v0 - v1 - …, and ways in which they break."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

STEPS = 288
START = pd.Timestamp("2026-01-05", tz="UTC")


def days(first, count=1, carry=0.0, width=8, seed=0):
    """Each day's rows depend on its number alone. `errors` is a counter that stays at 0."""
    n_rows, rng = STEPS * count, np.random.default_rng([seed, first])
    cells = lfilter([np.sqrt(1 - carry**2)], [1, -carry], rng.normal(size=(n_rows, width)), axis=0)
    for j in range(1, width):
        cells[:, j] = 0.6 * cells[:, j - 1] + 0.8 * cells[:, j]
    times = START + pd.to_timedelta(5 * (STEPS * first + np.arange(n_rows)), "min")
    return pd.DataFrame(cells).add_prefix("v").assign(errors=0.0, at=times)


def broken(frame, kind, name="v3", since=0):
    """From the row `since` on."""
    own, rng = frame[name].to_numpy(), np.random.default_rng(1)
    later = {
        "level": own + 5,
        "spread": own * 4,
        "relation": rng.permutation(own),
        "stuck": own[since],
        "missing": np.nan,
    }[kind]
    return frame.assign(**{name: np.where(np.arange(len(frame)) >= since, later, own)})


def hosts(first, count=1, n_hosts=4):
    """Each host has its own level."""
    parts = [days(first, count, seed=host).assign(host=f"web-{host}") for host in range(n_hosts)]
    return pd.concat([part.assign(v2=part.v2 + 10 * i) for i, part in enumerate(parts)], ignore_index=True)
