"""Alarms, root causes and change points on public incidents, beside three peers; and what they cost."""

import argparse
import itertools
import tempfile
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage, signal

import elemspark
from benchmarks import incidents
from benchmarks.incidents import PEERS, TEP_FAULTS, TEP_START
from benchmarks.measure import chosen_parts, header, median_seconds, row
from benchmarks.scan import table_of
from elemspark.jobs.score import write_scores
from elemspark.options.settings import Settings


def own_alarm(system, fit=elemspark.fit):
    network = fit(system.normal)
    return lambda rows: network.score(rows).alarm.to_numpy()


def from_slices(rows, count=10):
    with tempfile.TemporaryDirectory() as folder:
        for day, some in enumerate(np.array_split(np.arange(len(rows)), np.clip(len(rows) // 400, 1, count))):
            elemspark.summarize(rows.iloc[some], folder, as_of=f"2026-01-{day + 1:02}")
        return elemspark.fit(stats=folder)


def alarms(arguments):
    methods = {
        "elemspark": own_alarm,
        "elemspark, from saved statistics": partial(own_alarm, fit=from_slices),
    }
    methods |= {name: partial(incidents.peer_alarm, peer) for name, peer in PEERS.items()}
    sets = [incidents.asd_labelled(), incidents.skab_labelled(), incidents.tep_labelled()]
    header("", "ASD, false", "caught", "SKAB, F1", "false", "TEP, false", f"caught, faults {TEP_FAULTS}")
    for name, method in methods.items():
        asd, skab, tep = (
            [
                (alarm(rows), labels)
                for system in systems
                for alarm in [method(system)]
                for rows, labels in system.later
            ]
            for systems in sets
        )
        caught = [
            raised[span].any()
            for raised, labels in asd
            for span in ndimage.find_objects(ndimage.label(labels)[0])
        ]
        raised, labels = np.concatenate(skab, axis=1)
        false = [
            np.concatenate([raised[~labels] for raised, labels in runs]).mean() for runs in (asd, skab, tep)
        ]
        row(
            name,
            f"{false[0]:.2%}",
            f"{np.mean(caught):.0%}",
            f"{2 * (raised & labels).sum() / (raised.sum() + labels.sum()):.3f}",
            f"{false[1]:.1%}",
            f"{false[2]:.1%}",
            " ".join(f"{100 * raised[TEP_START:].mean():.0f}" for raised, _ in tep[1:]),
        )
        if arguments.verbose:
            print([f"{raised[~labels].mean():.3f}" for raised, labels in asd])


def own_ranking(system, **settings):
    network = elemspark.fit(system.normal)
    return lambda rows: list(network.explain(rows, system.group, **settings).name)


def causes(arguments):
    sets = {
        "Sock Shop": incidents.sockshop(),
        "PetShop": incidents.petshop(),
        "PetShop, all metrics": incidents.petshop(whole=True),
        "ASD": incidents.asd(),
    }
    methods = {
        "elemspark": own_ranking,
        "with the call graph": partial(own_ranking, known=incidents.petshop_calls()),
    }
    methods |= {name: partial(incidents.peer_ranking, peer) for name, peer in PEERS.items()}
    header("first, among three", *sets)
    for name, method in methods.items():
        cells = []
        for label, systems in sets.items():
            hits = [
                [not set(truth).isdisjoint(ranked[:top]) for top in (1, 3)]
                for system in (systems if "graph" not in name or "PetShop" in label else ())
                for ranking in [method(system)]
                for rows, truth in system.later
                for ranked in [ranking(rows)]
            ]
            cells.append(", ".join(f"{share:.2f}" for share in np.mean(hits, axis=0)) if hits else "")
        row(name, *cells)


def broken_servers():
    """From a random time on, one column with neighbours has the values of other times."""
    for seed, rows in enumerate(incidents.asd_servers()):
        rng, rows = np.random.default_rng(seed), rows.drop(columns="anomaly")
        nodes = elemspark.fit(rows).nodes
        name, at = rng.choice(nodes.name[nodes.degree >= 2]), int(rng.integers(2000, len(rows) - 2000))
        column = rows[name].to_numpy()
        yield (
            rows,
            name,
            at,
            {
                "shuffled": np.append(column[:at], rng.permutation(column[at:])),
                "a day late": np.append(column[:at], column[at - 288 : -288]),
            },
        )


def calm_series(seed, n_rows=5000, n_columns=12):
    """A chain whose relations never change. The seed chooses its persistence, its cycle and its tails."""
    rng = np.random.default_rng(seed)
    carry, period, degrees = (
        (0, 0.5, 0.9, 0.99, 1)[seed % 5],
        (24, 288, 2016, None)[seed % 4],
        (3, 5, None)[seed % 3],
    )
    cells = rng.standard_normal((n_rows, n_columns))
    if degrees:
        cells /= np.sqrt(rng.chisquare(degrees, (n_rows, 1 if seed % 2 else n_columns)) / degrees)
    for j in range(1, n_columns):
        cells[:, j] = 0.6 * cells[:, j - 1] + 0.8 * cells[:, j]
    cells = signal.lfilter([1], [1, -carry], cells, axis=0)
    if period:
        cells += 3 * np.sin(2 * np.pi * np.arange(n_rows)[:, None] / period + rng.uniform(0, 1, n_columns))
    times = pd.date_range("2026-01-05", periods=n_rows, freq="5min")
    return pd.DataFrame(cells).add_prefix("v").assign(at=times)


def peer_break(peer, rows):
    """The split that most moves the mean of one column's share, with the peer fitted on the first week."""
    shares = peer(rows[:2016])(rows)[-1]
    n_before = np.arange(1, len(rows))[:, None]
    moves = np.abs(np.cumsum((shares - shares.mean()) / shares.std(), axis=0))[:-1] / np.sqrt(
        n_before * n_before[::-1]
    )
    return moves.max().idxmax(), int(moves.max(axis=1).argmax())


def own_break(rows):
    found = elemspark.changes(rows)
    return (found.name[0], found["at"][0]) if len(found) else (None, 0)


def breaks(arguments):
    servers = list(broken_servers())
    header("surest break, of 6 servers", *servers[0][3])
    for label, method in (
        {"elemspark": own_break} | {name: partial(peer_break, peer) for name, peer in PEERS.items()}
    ).items():
        hits = []
        for rows, name, at, columns in servers:
            found = [method(rows.assign(**{name: column})) for column in columns.values()]
            hits.append([named == name and abs(placed - at) <= 72 for named, placed in found])
            if arguments.verbose:
                print(name, at, found)
        row(label, *np.sum(hits, axis=0))
    header("calm series", "with any break")
    counts = [len(elemspark.changes(calm_series(seed))) for seed in range(100)]
    row(len(counts), np.count_nonzero(counts))
    if arguments.verbose:
        print(np.flatnonzero(counts))


def normal(arguments):
    """How often normal rows raise the alarm, or are said to stand out."""
    header(
        "rows", "fitted", "alarms at 0.01", "at 0.001", "from saved statistics", "`explain` finds something"
    )
    for kind, n_rows, n_columns in (
        ("gaussian", 5000, 20),
        ("gaussian", 200, 200),
        ("heavy", 5000, 20),
        ("skewed", 500, 20),
        ("series", 5000, 20),
    ):
        figures = []
        for seed in range(5):
            rows = normal_rows(kind, n_rows + 20_000, n_columns, seed)
            fitted, later = rows[:n_rows], rows[n_rows:]
            network = elemspark.fit(fitted)
            rates = [network.score(later, alarm_rate=rate).alarm.mean() for rate in (0.01, 0.001)]
            found = [
                network.explain(later[first : first + 300]).kind.notna().any()
                for first in range(0, 6000, 300)
            ]
            figures.append([*rates, from_slices(fitted).score(later).alarm.mean(), np.mean(found)])
        row(kind, f"{n_rows:,} × {n_columns}", *(f"{share:.2%}" for share in np.mean(figures, axis=0)))

    header("pairs of real normal periods", "count", "`explain` finds something", "`diff` does")
    pairs = {
        "Sock Shop, halves": [
            [*np.array_split(np.arange(len(one.normal)), 2), one.normal] for one in incidents.sockshop()
        ],
        "ASD, a day after a week": [
            [np.arange(2016) + first, np.arange(2016, 2304) + first, one.normal]
            for one in incidents.asd()
            for first in (0, 2016, 4032, 6048)
        ],
        "ASD, weeks": [
            [np.arange(2016) + first, np.arange(2016, 4032) + first, one.normal]
            for one in incidents.asd()
            for first in (0, 4032)
        ],
    }
    for label, some in pairs.items():
        found = [
            (
                elemspark.fit(rows.iloc[before]).explain(rows.iloc[after]).kind.notna().any(),
                any(
                    notice.code == "changed_most"
                    for notice in elemspark.diff(rows.iloc[before], rows.iloc[after]).diagnostics
                ),
            )
            for before, after, rows in some
        ]
        row(label, len(some), *np.sum(found, axis=0))


def normal_rows(kind, n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    cells = rng.standard_normal((n_rows, n_columns))
    for j in range(1, n_columns):
        cells[:, j] = 0.6 * cells[:, j - 1] + 0.8 * cells[:, j]
    cells = {
        "gaussian": lambda: cells,
        "heavy": lambda: cells / np.sqrt(rng.chisquare(4, (n_rows, 1)) / 4),
        "skewed": lambda: np.exp(cells),
        "series": lambda: signal.lfilter([1], [1, -0.8], cells, axis=0),
    }[kind]()
    return pd.DataFrame(cells).add_prefix("v")


def cost(arguments):
    header("table", "engine", "fit, s", "of that, calibrating", "changes", "score", "explain")
    with tempfile.TemporaryDirectory() as folder:
        calm_series(1, 1_000_000, 50).to_parquet(f"{folder}/series.parquet", row_group_size=100_000)
        incidents.asd_servers()[0].drop(columns="anomaly").to_parquet(f"{folder}/asd.parquet")
        tables = {name: str(table_of(name)) for name in ("tall", "medium")}
        tables |= {
            "series, 1,000,000 × 50": f"{folder}/series.parquet",
            "one ASD server": f"{folder}/asd.parquet",
        }
        for (name, path), engine in itertools.product(tables.items(), arguments.engines):
            network, settings = elemspark.fit(path, engine=engine), Settings.validated({"engine": engine})
            jobs = [
                partial(elemspark.fit, path, engine=engine),
                partial(elemspark.changes, path, engine=engine),
                partial(written_scores, network, path, settings),
                partial(network.explain, path, engine=engine),
            ]
            seconds = [f"{median_seconds(job, 3 if engine == 'spark' else 5):.2f}" for job in jobs]
            row(name, engine, seconds[0], f"{network.run['seconds']['calibrate']:.2f}", *seconds[1:])


def written_scores(network, path, settings):
    with tempfile.TemporaryDirectory() as folder:
        write_scores(network, path, (), settings, f"{folder}/scores")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print each system's figures")
    parser.add_argument("--engines", nargs="*", default=["local", "spark"], help="those whose cost to time")
    parts, arguments = chosen_parts(parser, alarms, causes, breaks, normal, cost)
    for part in parts:
        part(arguments)


if __name__ == "__main__":
    main()
