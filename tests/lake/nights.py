"""Planted rows, saved day by day."""

import numpy as np
import pandas as pd

import elemspark
from tests.samples import weights

P = 24
NAMES = [f"x{i:02}" for i in range(P)]


def chained(noise):
    """Each column follows the one before it, whatever the noise (rows, columns) is like."""
    x = noise.copy()
    for j in range(1, x.shape[1]):
        x[:, j] = 0.5 * x[:, j - 1] + np.sqrt(0.75) * x[:, j]
    return pd.DataFrame(x, columns=[f"x{i:02}" for i in range(x.shape[1])])


def day(i):
    return pd.Timestamp("2026-01-01") + pd.Timedelta(days=i)


def cut(frame, count):
    return [frame.iloc[rows].reset_index(drop=True) for rows in np.array_split(np.arange(len(frame)), count)]


def saved(days, folder, **settings):
    for i, rows in enumerate(days):
        elemspark.summarize(rows, folder, as_of=day(i), **settings)
    return folder


def errors(network):
    """Count the chain's edges that are missed, and those that are false."""
    found = {tuple(sorted(int(name[1:]) for name in pair)) for pair in weights(network)}
    truth = {(i, i + 1) for i in range(network.nodes.name.str.fullmatch(r"x\d+").sum() - 1)}
    return len(truth - found), len(found - truth)
