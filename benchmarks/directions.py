"""Direct links and arrows, beside causal-learn's PC and BOSS, FLOP and PCMCI+; and what they cost."""

import argparse
import statistics
from functools import partial
from itertools import combinations

import numpy as np

import elemspark
from benchmarks import causal_peers
from benchmarks.measure import chosen_parts, header, row, timed, timed_calls
from benchmarks.solve import fit
from elemspark.estimation.direction.structure import Structure
from elemspark.simulation.planted import plant
from tests.dags import direct, ends, f1, public_arrows, random_dag, undirected
from tests.samples import public_table, summary_of

SYSTEMS = ("danube-daily", "petshop-latency", "it-web", "netsim4", "assembly", "finance")
NETWORKS = ("bn-ecoli70", "bn-magic-irri", "bn-alarm", "bn-hepar2", "bn-hailfinder")
PEERS = {
    "PC": causal_peers.pc,
    "BOSS": causal_peers.boss,
    "FLOP": causal_peers.flop,
    "PCMCI+": causal_peers.pcmci_plus,
}
PEER_ROWS = {"danube-daily": 730}  # the last two years, as the peers do worse with all fifty


def scored(found, truth):
    return f"{f1(undirected(found), undirected(truth)):.3f}"


def right(arrows, truth):
    return f"{len(arrows & truth)} of {len(arrows)}"


def of_peer(peer, frame, truth, limit):
    if (result := causal_peers.run(peer, frame, limit)) is None:
        return f"over {limit} s"
    return f"{scored(result[1], truth)}; {right(result[2], truth)}"


def watched(function):
    """What the function gives; and of its search for direct links, the seconds and the misfit."""
    with timed_calls(Structure, "from_tables") as calls:
        return function(), calls[0][0], calls[0][1].misfit


def systems(limit):
    header("system", "spread", "F1: edges", "and leads", "direct", "direct leads", "right arrows", *PEERS)
    for name in SYSTEMS:
        table, truth = public_table(name), public_arrows(name)
        network, _, misfit = watched(partial(elemspark.fit, table, directions=True))
        edges, leads = network.edges, network.leads
        frame = table.to_pandas().drop(columns="time", errors="ignore").tail(PEER_ROWS.get(name, len(table)))
        row(
            f"`{name}`",
            f"{misfit.spread:.1f}",
            scored(ends(edges), truth),
            scored(ends(edges) | ends(leads), truth),
            scored(direct(edges, leads), truth),
            f"{f1(ends(leads[leads.direct]), {(a, b) for a, b in truth if a != b}):.3f}",
            right(ends(network.arrows), truth),
            *(
                of_peer(peer, frame, truth, limit) if network.run["step"] or label != "PCMCI+" else ""
                for label, peer in PEERS.items()
            ),
        )


def networks(limit):
    header("network", "rows", "spread", "F1: edges", "direct", "right arrows", "recall", *list(PEERS)[:3])
    for name in NETWORKS:
        truth, compelled = public_arrows(name), public_arrows(name, compelled=True)
        for n_rows in (20_000, 500):
            table = public_table(name).slice(0, n_rows)
            network, _, misfit = watched(partial(elemspark.fit, table, directions=True))
            arrows, frame = ends(network.arrows), table.to_pandas()
            are_numbers = len(frame.select_dtypes("number").columns)
            row(
                f"`{name}`",
                f"{n_rows:,}",
                f"{misfit.spread:.1f}",
                scored(ends(network.edges), truth),
                scored(direct(network.edges), truth),
                right(arrows, truth),
                f"{len(arrows & compelled) / len(compelled):.2f}",
                *(
                    of_peer(PEERS[label], frame, truth, limit) if are_numbers or label == "PC" else ""
                    for label in list(PEERS)[:3]
                ),
            )


def small_samples(_):
    header("ten samples of 500 rows", "right arrows")
    for name in NETWORKS:
        table, truth = public_table(name), public_arrows(name)
        found = [ends(elemspark.fit(table.slice(500 * i, 500), directions=True).arrows) for i in range(1, 11)]
        row(f"`{name}`", f"{sum(len(arrows & truth) for arrows in found)} of {sum(map(len, found))}")


def steadiness(_):
    """Fit each table whole, and in six windows that each hold nine tenths of its rows."""
    header("table", "direct edges: least, most", "verdicts that differ: mean, most")
    for name in ("bn-alarm", "bn-ecoli70", "danube-daily", "petshop-latency", "adult", "bfi", "it-web"):
        table = public_table(name)
        windows = [table.slice(i * len(table) // 50, len(table) * 9 // 10) for i in range(6)]
        verdicts = [
            elemspark.fit(rows).edges.set_index(["source", "target"]).direct for rows in (table, *windows)
        ]
        shares = [of_fit.mean() for of_fit in verdicts]
        differing = [np.not_equal(*a.align(b, join="inner")).mean() for a, b in combinations(verdicts, 2)]
        row(
            f"`{name}`",
            f"{min(shares):.0%}, {max(shares):.0%}",
            f"{np.mean(differing):.0%}, {max(differing):.0%}",
        )


def planted(_):
    header("undirected graph", "rows", "true edges that stay direct", "arrows")
    for graph in ("grid", "random"):
        for kind in ("gaussian", "discrete", "mixed"):
            for n_rows in (500, 5000):
                model = plant(graph, kind, 100)
                network = elemspark.fit(model.table(n_rows, np.random.default_rng(0)), directions=True)
                found = ends(network.edges) & set(model.edges)
                row(
                    f"`{graph}`, {kind}",
                    f"{n_rows:,}",
                    right(found, direct(network.edges)),
                    len(network.arrows),
                )

    header("ten directed graphs", "F1: edges", "direct", "right arrows")
    kinds = {
        "10 variables, 1,000 rows": {"p": 10, "n_rows": 1000},
        "30 variables, 5,000 rows": {},
        "with 2.5 causes each": {"n_causes": 2.5},
        "with curved effects": {"curve": lambda x: 1.4 * np.tanh(1.5 * x)},
        "with noisy gauges": {"blur": 0.4},
    }
    for label, settings in kinds.items():
        figures = []
        for table, truth in (
            random_dag(**{"p": 30, "n_rows": 5000} | settings, seed=seed) for seed in range(10)
        ):
            network = elemspark.fit(table, directions=True)
            arrows, edges = ends(network.arrows), network.edges
            scores = (f1(found, undirected(truth)) for found in (ends(edges), direct(edges)))
            figures.append((*scores, len(arrows & truth) * 10, len(arrows) * 10))
        mean = np.mean(figures, axis=0)
        row(label, f"{mean[0]:.3f}", f"{mean[1]:.3f}", f"{mean[2]:.0f} of {mean[3]:.0f}")


def speed(limit):
    header("graph", "solve s", "`direct` s", "share", "with arrows s", "F1: direct", "right arrows", "BOSS s")
    for graph, p in (("directed", 1000), ("directed", 10_000), ("random", 10_000), ("grid", 10_000)):
        if graph == "directed":
            table, truth = random_dag(p, 5000)
        else:
            model = plant(graph, "gaussian", p)
            table, truth = model.table(5000, np.random.default_rng(0)), set(model.edges)
        solve = partial(fit, summary_of(table, sample=0))
        runs = [watched(partial(timed, solve)) for _ in range(3)]
        whole, added = (
            statistics.median(times) for times in zip(*((r[0][0], r[1]) for r in runs), strict=True)
        )
        seconds, network = timed(partial(solve, directions=True))
        del runs, solve
        theirs = ""
        if p == 1000:
            patience = max(limit, round(25 * seconds))
            result = causal_peers.run(causal_peers.boss, table, patience)
            theirs = f"{result[0]:.0f}" if result else f"over {patience}"
        row(
            f"{graph}, {p:,}",
            *(f"{value:.2f}" for value in (whole - added, added, added / (whole - added))),
            f"{seconds:.1f}",
            scored(direct(network.edges), truth),
            right(ends(network.arrows), truth),
            theirs,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=120, help="the seconds that a peer gets for one table")
    parts, arguments = chosen_parts(parser, systems, networks, small_samples, steadiness, planted, speed)
    for part in parts:
        part(arguments.limit)


if __name__ == "__main__":
    main()
