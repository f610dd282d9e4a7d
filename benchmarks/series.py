"""Series: accuracy on planted ones, false leads among unrelated ones, and speed beside tigramite's PCMCI."""

import argparse
import multiprocessing
import statistics
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter

import elemspark
from benchmarks.cliffs import cached
from benchmarks.measure import CACHE, PeakMemory, chosen_parts, f1, header, median_seconds, pairs, row, timed
from benchmarks.scan import FILES, SHAPES
from elemspark.engines.spark.session import start
from elemspark.simulation.planted import plant
from elemspark.simulation.series import PlantedSeries

STEPS = 2000


def planted(p, n, lags, n_entities=1, seed=0, graph="grid"):
    return PlantedSeries(plant(graph, "gaussian", p, seed), n, lags, n_entities, seed)


def table_of(series, rows=None):
    rows = rows or slice(0, series.n_rows)
    entities, steps = series.keys(rows)
    table = series.model.as_table(series.sample(rows)).append_column("t", pa.array(steps))
    return table.append_column("entity", pa.array(entities)) if series.n_entities > 1 else table


def crossing(leads):
    """Own lags are easy, so they do not count."""
    return {lead for lead in leads if lead[0] != lead[1]}


def leads_of(network):
    return crossing(network.leads[["source", "target", "lag"]].itertuples(index=False, name=None))


def accuracy(seeds):
    header("variables", "rows", "entities", "lags", "leads F1: mean, least", "false share", "edges F1")
    shapes = [(p, STEPS, 1, lags) for p in (20, 50, 200) for lags in (1, 3)]
    for p, n, n_entities, lags in [*shapes, (20, 40_000, 2000, 1), (50, 40_000, 2000, 3)]:
        scores = []
        for seed in range(seeds):
            series = planted(p, n, lags, n_entities, seed)
            entity = "entity" if n_entities > 1 else None
            network = elemspark.fit(table_of(series), time="t", lags=lags, entity=entity)
            found, truth = leads_of(network), crossing(series.leads)
            edges = f1(pairs(network.edges), set(series.model.edges))
            scores.append((f1(found, truth), len(found - truth) / len(found), edges))
        mean, least = np.mean(scores, axis=0), np.min(scores, axis=0)
        both = [f"{mean[at]:.3f}, {least[at]:.3f}" for at in (0, 2)]
        row(p, f"{n:,}", f"{n_entities:,}", lags, both[0], f"{mean[1]:.3f}", both[1])


def hourly(values):
    times = pa.array(3600 * np.arange(len(values)), pa.timestamp("s"))
    return pa.table({f"m{at}": column for at, column in enumerate(values.T)} | {"t": times})


def unrelated(seeds):
    hours = np.arange(STEPS)[:, None]
    shared = {
        "a daily sine": np.sin(2 * np.pi * hours / 24),
        "office hours on weekdays": (hours % 24 > 8) & (hours % 24 < 18) & (hours // 24 % 7 < 5),
        "a trend": 3 * hours / STEPS,
    }
    header("50 independent columns", "leads", "edges", "edges with no flags")
    for label, shape in {"random walks": None, **shared}.items():
        counts = []
        for rng in map(np.random.default_rng, range(seeds)):
            noise = lfilter([1], [1, -1 if shape is None else -0.5], rng.standard_normal((STEPS, 50)), axis=0)
            table = hourly(noise if shape is None else noise + shape * rng.uniform(1, 4, 50))
            network = elemspark.fit(table, time="t")
            counts.append((len(leads_of(network)), len(network.edges), len(elemspark.fit(table).edges)))
        row(label, *(f"{mean:.2f}" for mean in np.mean(counts, axis=0)))
    changes = []
    for seed in range(seeds):
        table = table_of(planted(50, 2 * STEPS, 2, seed=seed))
        changed = elemspark.diff(table[:STEPS], table[STEPS:], time="t", lags=2)
        changes.append(len(changed.edges) + len(changed.leads))
    print(f"\nA diff of two periods of one process finds {np.mean(changes):.2f} changes.")


def pcmci(series):
    """With partial correlations, and its false discovery rate at our default."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    peer, names = PCMCI(DataFrame(series.sample()), ParCorr()), series.model.names
    found = peer.run_pcmci(tau_min=1, tau_max=series.lags, pc_alpha=0.05, fdr_method="fdr_bh")
    return crossing((names[i], names[j], k) for i, j, k in np.argwhere(found["p_matrix"] <= 0.05).tolist())


def peer(seeds):
    header("lags", "elemspark F1", "s", "PCMCI F1", "s", "times as fast")
    for lags in (1, 3):
        figures = []
        for series in (planted(50, STEPS, lags, seed=seed) for seed in range(min(seeds, 2))):
            fit, truth = partial(elemspark.fit, table_of(series), time="t", lags=lags), crossing(series.leads)
            theirs, found = timed(partial(pcmci, series))
            figures.append((f1(leads_of(fit()), truth), median_seconds(fit, 5), f1(found, truth), theirs))
        mean = np.mean(figures, axis=0)
        row(lags, *(f"{value:.3f}" for value in mean), f"{mean[3] / mean[1]:.0f}")


def lags(_):
    """The two fits take turns."""

    def write(folder):
        series, size = planted(80, 400_000, 1, graph="chain"), 400_000 // FILES
        for part in range(FILES):
            table = table_of(series, slice(part * size, (part + 1) * size))
            pq.write_table(table, folder / f"{part}.parquet", use_dictionary=False)

    fits = [partial(elemspark.fit, cached("series-400000x80", write), time="t", lags=k) for k in (1, 12)]
    one, twelve = np.array([[timed(fit)[0] for fit in fits] for _ in range(6)])[1:].T
    header("400,000 × 80: one lag, s", "12 lags, s", "ratio")
    row(*(f"{statistics.median(own):.2f}" for own in (one, twelve, twelve / one)))


def tall(times):
    """A planted series in time order. The longer one has the same cells again, at later times."""
    (n, p, _), folder = SHAPES["tall"], CACHE / f"series-x{times}"
    folder.mkdir(parents=True, exist_ok=True)
    for part in range(len(list(folder.iterdir())), FILES * times):
        rows = slice(part * n // FILES, (part + 1) * n // FILES)
        if part < FILES:
            table = table_of(planted(p, n, 1), rows)
        else:
            table = pq.read_table(folder / f"part-{part % FILES:03}.parquet")
            table = table.set_column(p, "t", pa.array(np.arange(rows.start, rows.stop)))
        pq.write_table(table, folder / f"part-{part:03}.parquet", use_dictionary=False)
    return folder


def _peak(folder):
    with PeakMemory() as memory:
        seconds, _ = timed(partial(elemspark.fit, folder, time="t", engine="local"))
    return seconds, memory.gb["driver"]


def scale(_):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        folders = [pool.apply(tall, [times]) for times in (1, 10)]
        header("rows", "s", "peak GB")
        for times, folder in zip((1, 10), folders, strict=True):
            row(f"{times * SHAPES['tall'][0]:,}", *(f"{value:.2f}" for value in pool.apply(_peak, [folder])))
    # Without --time the series gives a thousand edges to confirm. The bare fit is spared them.
    unplanned = {"exclude": "t", "plan": "off"}
    kinds = unplanned, unplanned | {"min_weight": 0.9}, {"time": "t"}
    header("engine", "plain s", "with no edges s", "`--time` s", "over plain", "over no edges")
    for engine in ("local", "spark"):
        if engine == "spark":
            start(conf={"spark.driver.memory": "1g"})
        fits = [partial(elemspark.fit, folders[0], engine=engine, **kind) for kind in kinds]
        plain, bare, whole = np.array([[timed(fit)[0] for fit in fits] for _ in range(4)])[1:].T
        figures = plain, bare, whole, whole / plain, whole / bare
        row(engine, *(f"{statistics.median(own):.2f}" for own in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parts, arguments = chosen_parts(parser, accuracy, unrelated, peer, lags, scale)
    for part in parts:
        part(arguments.seeds)


if __name__ == "__main__":
    main()
