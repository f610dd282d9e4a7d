"""Covariates, factors, segments, weights and curves: how right the graphs are, and what they cost."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.covariance import LedoitWolf

import elemspark
from benchmarks.measure import CACHE, chosen_parts, f1, header, pairs, row, timed
from benchmarks.sample import on_a_grid
from benchmarks.scan import table_of
from elemspark.engines.spark.session import start
from elemspark.simulation import causes
from elemspark.simulation.planted import GRAPHS, plant
from tests.samples import PUBLIC

OPTIONS = {
    "`--adjust`": {"adjust": "age"},
    "`--factors 3`": {"factors": 3},
    "`--weights`": {"weights": "weight"},
    "`--by`": {"by": "shop"},
    "`curves`": {"transform": "curves"},
}

rng_of = np.random.default_rng


def mean_and_least(values):
    return f"{np.mean(values):.3f} ({min(values):.2f})"


def found(table, truth, **settings):
    return f1(pairs(elemspark.fit(table, **settings).edges), set(truth))


def counts(seeds):
    header("cells", "genes", "mean count", "edges, `--plan off`", "`clr` and `--adjust`, most")
    for n, p, level in ((500, 200, 3), (3000, 200, 0.5), (5000, 100, 30), (20_000, 100, 2)):
        tables = [causes.gene_counts(n, p, level, rng_of(seed)) for seed in seeds]
        adjusted = [len(elemspark.fit(one, transform="clr", adjust="depth,batch").edges) for one in tables]
        row(
            n, p, level, len(elemspark.fit(tables[0], exclude="depth,batch", plan="off").edges), max(adjusted)
        )


def factors(seeds):
    header("graph", "variables", "factors", "`--plan off`", "no flags", "K given", "`auto`")
    for graph, p in (*((graph, 100) for graph in GRAPHS), ("hub", 200)):
        model = plant(graph, "gaussian", p)
        for count in (1, 3, 8):
            tables = [causes.with_factors(model, 5000, count, 0.7, rng_of(seed)) for seed in seeds]
            fits = (
                [found(one, model.edges, **flags) for one in tables]
                for flags in ({}, {"factors": count}, {"factors": "auto"})
            )
            row(
                graph,
                p,
                count,
                f"{found(tables[0], model.edges, plan='off'):.2f}",
                *map(mean_and_least, fits),
            )


def portfolio(_):
    """Each 500 days choose the weights for the next 100."""
    returns = pd.read_parquet(PUBLIC / "sp500/data.parquet")
    returns = returns.where(returns.abs() <= 0.4, 0)
    estimators = {"Ledoit–Wolf": lambda days: LedoitWolf().fit(days).covariance_} | {
        f"`factors={k}`": lambda days, k=k: elemspark.fit(days, factors=k, transform="none").covariance()
        for k in (0, 1, 5, "auto")
    }
    header("covariance", "annual volatility")
    for name, estimator in estimators.items():
        earned = []
        for end in range(500, len(returns), 100):
            holdings = np.linalg.solve(estimator(returns[end - 500 : end]), np.ones(returns.shape[1]))
            earned.append(returns[end : end + 100] @ holdings / holdings.sum())
        row(name, f"{pd.concat(earned).std() * 252**0.5:.2%}")


def segments(seeds):
    header("graph", "rows a segment", "pooled F1", "`q_differs` F1")
    for graph, n in (("chain", 1000), ("grid", 2000)):
        model, pooled, differing = plant(graph, "gaussian", 49), [], []
        for seed in range(4 * len(seeds)):
            table, truth = causes.in_segments(model, [n] * 6, 5, rng_of(seed))
            edges = elemspark.fit(table, by="segment").edges
            pooled.append(f1(pairs(edges), set(model.edges)))
            differing.append(f1(pairs(edges.query("q_differs <= 0.05")), truth))
        row(graph, n, mean_and_least(pooled), mean_and_least(differing))


def weights(seeds):
    header("kind", "false share, unweighted", "weighted", "recall, weighted")
    for kind in ("gaussian", "discrete"):
        model = plant("chain", kind, 40)
        tables = [causes.biased_sample(model, 40_000, rng_of(seed)) for seed in range(6 * len(seeds))]
        plain, weighted = (
            [pairs(elemspark.fit(one, **{how: "weight"}).edges) for one in tables]
            for how in ("exclude", "weights")
        )
        false = (
            np.mean([len(one - set(model.edges)) / len(one) for one in own]) for own in (plain, weighted)
        )
        recall = np.mean([len(one & set(model.edges)) for one in weighted]) / len(model.edges)
        row(kind, *(f"{value:.3f}" for value in (*false, recall)))


def curves(seeds):
    header("table", "rows", "plain", "`curves`")
    drawn = {("tree", n): [causes.curved_tree(n, 60, rng_of(seed)) for seed in seeds] for n in (2000, 20_000)}
    for graph in GRAPHS:
        model = plant(graph, "gaussian", 50)
        drawn[graph, 2000] = [(model.table(2000, rng_of(seed)), model.edges) for seed in seeds]
    for label, tables in drawn.items():
        row(
            *label,
            *(mean_and_least([found(*one, transform=how) for one in tables]) for how in ("none", "curves")),
        )


def with_roles(folder):
    """The table with a weight, a covariate and 20 segments beside it."""
    out, rng = CACHE / f"{folder.name}-roles", rng_of(1)
    out.mkdir(exist_ok=True)
    for path in sorted(folder.iterdir()):
        if not (out / path.name).exists():
            table = pq.read_table(path)
            table = table.append_column("weight", pa.array(rng.lognormal(0, 0.5, len(table))))
            table = table.append_column("age", pa.array(rng.standard_normal(len(table))))
            table = table.append_column("shop", pa.array(rng.integers(0, 20, len(table)).astype(str)))
            pq.write_table(table, out / path.name, use_dictionary=["shop"])
    return out


def compare(label, folder, engine, seeds):
    """Each fit runs between two plain ones, and the ratio is the median over the turns."""
    fit = partial(elemspark.fit, with_roles(folder), columns="x*", engine=engine)
    fit()
    plain, ratios = [timed(fit)[0]], []
    for settings in OPTIONS.values():
        own = []
        for _ in seeds[:1] if settings.get("transform") else seeds:
            seconds = timed(partial(fit, **settings))[0]
            plain.append(timed(fit)[0])
            own.append(seconds / np.mean(plain[-2:]))
        ratios.append(np.median(own))
    row(label, engine, *(f"{value:.2f}" for value in (np.median(plain), *ratios)))


def cost(seeds):
    """The edges are confirmed on the driver, so a table that has some is timed on one engine only."""
    header("table", "engine", "plain s", *OPTIONS)
    compare("tall", table_of("tall"), "local", seeds)
    compare("tall, `grid`", on_a_grid("tall"), "local", seeds)
    start(conf={"spark.driver.memory": "8g"})
    compare("tall", table_of("tall"), "spark", seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parts, arguments = chosen_parts(parser, counts, factors, portfolio, segments, weights, curves, cost)
    for part in parts:
        part(range(arguments.repeats))


if __name__ == "__main__":
    main()
