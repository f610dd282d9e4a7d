"""Public incidents as tables, and three simple peers that rank variables and raise alarms."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.samples import public

TEP_FAULTS, TEP_START = (1, 2, 3, 4, 5, 6, 7, 11, 14), 160


@dataclass
class System:
    """Its normal rows, and later rows with their truth: the right answers, or each row's label."""

    normal: pd.DataFrame
    later: list
    group: str | None = None

    def group_of(self, name):
        return re.search(self.group, name)[0] if self.group else name


def _read(folder, name):
    return (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(public(f"incidents-{folder}/{name}"))


def _system(rows, cases, group=None):
    first = cases.iloc[0]
    later = [
        (rows[one.incident_start : one.incident_stop], one.root_cause.split("|"))
        for one in cases.itertuples()
    ]
    return System(rows[first.normal_start : first.normal_stop], later, group)


def sockshop():
    rows, cases = _read("sockshop", "data.parquet"), _read("sockshop", "cases.csv")
    return [
        _system(rows[one["columns"].iloc[0].split("|")], one, "^[^_]+") for _, one in cases.groupby("case")
    ]


def petshop(whole=False):
    """Each service's mean of the metric that was breached; or with `whole`, all its metrics."""
    rows, cases = _read("petshop", "low_traffic.parquet"), _read("petshop", "cases.csv")
    if whole:
        return [_system(rows.drop(columns="case"), cases, "^[^|]+")]
    by_metric = cases.groupby("target_metric")
    return [_system(rows.filter(like=f"|{metric}|Average"), some, "^[^|]+") for metric, some in by_metric]


def petshop_calls():
    """A service that is called acts on its caller."""
    calls = _read("petshop", "low_traffic_graph.csv").set_index("Unnamed: 0").stack()
    return [(called, caller) for caller, called in calls[calls > 0].index]


def asd_servers():
    return [_read("asd", f"omi-{i}.parquet") for i in range(1, 7)]


def asd():
    by_file = _read("asd", "cases.csv").groupby("file")
    return [_system(_read("asd", file).drop(columns="anomaly"), cases) for file, cases in by_file]


def _labelled(rows, n_normal):
    rows, labels = rows.drop(columns=["anomaly", "changepoint", "case"], errors="ignore"), rows.anomaly
    return System(rows[:n_normal], [(rows[n_normal:], labels[n_normal:].to_numpy() > 0)])


def asd_labelled():
    return [_labelled(rows, 8640) for rows in asd_servers()]


def skab_labelled():
    rows, cases = _read("skab", "data.parquet"), _read("skab", "cases.csv")
    return [_labelled(rows[one.normal_start : one.stop], 400) for one in cases.itertuples()]


def tep_labelled():
    runs = {fault: pd.read_parquet(public(f"tep/d{fault:02}_te.parquet")) for fault in (0, *TEP_FAULTS)}
    later = [(rows, (np.arange(len(rows)) >= TEP_START) & (fault > 0)) for fault, rows in runs.items()]
    return [System(pd.read_parquet(public("tep/data.parquet")), later)]


def _scaled(normal, centre, spread):
    """A column that never moved is left out, as these methods cannot scale it."""
    used = spread.index[spread > 0]
    return lambda rows: ((rows[used] - centre[used]) / spread[used]).fillna(0)


def largest_z(normal):
    """Each peer gives a function from rows to each cell's share of its statistics."""
    scaled = _scaled(normal, normal.mean(numeric_only=True), normal.std(numeric_only=True))
    return lambda rows: [scaled(rows).abs()]


def baro(normal):
    """The rise above the median, in interquartile ranges. One of 0 counts as 1, or as 1 MB of memory."""
    low, median, high = (normal.quantile(share, numeric_only=True) for share in (0.25, 0.5, 0.75))
    scaled = _scaled(
        normal, median, (high - low).where(high > low, np.where(median.index.str.endswith("_mem"), 1e6, 1))
    )
    return lambda rows: [scaled(rows)]


def pca(normal):
    """Hotelling's T² in the components that hold 90% of the variance, and the squared error beside them."""
    scaled = _scaled(normal, normal.mean(numeric_only=True), normal.std(numeric_only=True))
    _, sizes, axes = np.linalg.svd(scaled(normal) / np.sqrt(len(normal)), full_matrices=False)
    count = min(np.searchsorted(np.cumsum(sizes**2), 0.9 * (sizes**2).sum()) + 1, len(sizes) - 1)
    whitening, rest = (
        axes[:count].T / sizes[:count] @ axes[:count],
        np.eye(axes.shape[1]) - axes[:count].T @ axes[:count],
    )

    def shares(rows):
        cells = scaled(rows)
        return [
            pd.DataFrame((cells.to_numpy() @ matrix) ** 2, columns=cells.columns)
            for matrix in (whitening, rest)
        ]

    return shares


PEERS = {"largest z-score": largest_z, "BARO's rule": baro, "PCA": pca}


def peer_ranking(peer, system):
    """By each column's largest distance; for PCA, by its mean share of the squared error."""
    shares = peer(system.normal)

    def ranking(rows):
        cells = shares(rows)[-1]
        by_name = cells.mean() if peer is pca else cells.max()
        return list(dict.fromkeys(map(system.group_of, by_name.sort_values(ascending=False).index)))

    return ranking


def peer_alarm(peer, system):
    """Where the size of any statistic passes the 99th percentile of the normal rows."""
    shares = peer(system.normal)

    def statistics(rows):
        return np.array(
            [cells.sum(axis=1) if peer is pca else cells.abs().max(axis=1) for cells in shares(rows)]
        )

    limits = np.quantile(statistics(system.normal), 0.99, axis=1, keepdims=True)
    return lambda rows: (statistics(rows) > limits).any(axis=0)
