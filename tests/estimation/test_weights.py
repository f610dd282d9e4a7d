import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import elemspark
from elemspark import InputError
from elemspark.simulation.causes import biased_sample
from elemspark.simulation.planted import plant
from tests.samples import (
    assert_same_network,
    assert_same_statistics,
    planted,
    statistics_of,
    weights,
    with_missing,
    write,
)


def test_whole_weights_give_the_sums_of_repeated_rows(way, tmp_path):
    rng = np.random.default_rng(0)
    table = planted(kind="mixed", n=900)[0].append_column(
        "many", pa.array(rng.integers(0, 40, 900).astype(str))
    )
    table, counts = with_missing(table, 0.1), rng.integers(0, 5, 900)
    path = write(table.append_column("w", pa.array(counts)), tmp_path / "t.parquet", row_group_size=200)
    weighted = statistics_of(path, weights="w", **way)
    repeated = statistics_of(table.take(np.repeat(np.arange(900), counts)))
    assert_same_statistics(weighted, repeated, count_rtol=1e-12)
    assert weighted.margins.n_rows == np.count_nonzero(counts)
    assert weighted.margins.n_effective == round(counts.sum() ** 2 / (counts @ counts))


@pytest.mark.parametrize("kind", ["gaussian", "discrete"])
def test_a_biased_sample_gives_the_populations_graph(kind):
    model, false, found = plant("chain", kind, 24), 0, 0
    for seed in range(4):
        table = biased_sample(model, 15_000, np.random.default_rng(seed))
        edges = set(weights(elemspark.fit(table, weights="weight")))
        assert edges >= set(model.edges)
        false, found = false + len(edges - set(model.edges)), found + len(edges)
    assert false <= 0.05 * found
    assert len(elemspark.fit(table, exclude="weight").edges) >= len(model.edges) + 3


def test_weights_that_follow_the_values_are_paid_for_by_the_rows():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(60_000, 16))
    chance = 0.5 * np.exp(-0.1 * (cells**2).sum(axis=1))  # so the far rows, which matter most, weigh most
    frame = pd.DataFrame(cells).add_prefix("x").assign(w=1 / chance)[rng.random(60_000) < chance]
    network = elemspark.fit(frame, weights="w", min_weight=0)
    assert len(network.edges) <= 1


@pytest.mark.parametrize("settings", [{}, {"transform": "rank"}, {"by": "half"}, {"missing": "level"}])
def test_the_scale_of_the_weights_changes_nothing(settings):
    table = biased_sample(plant("chain", "mixed", 8, n_levels=3), 4000, np.random.default_rng(0))
    frame = (
        with_missing(table, 0.05).to_pandas().assign(weight=table["weight"], half=np.arange(len(table)) % 2)
    )
    usual, *others = (
        elemspark.fit(frame.assign(weight=frame.weight * by), weights="weight", **settings)
        for by in (1, 1e-9, 1e9)
    )
    for other in others:
        for name in ("edges", "nodes", "levels", "segments"):
            pd.testing.assert_frame_equal(getattr(other, name), getattr(usual, name), rtol=1e-5)


def test_tiles_sparse_rows_and_slices_are_weighted_alike(tmp_path):
    frame = biased_sample(plant("chain", "gaussian", 12), 9000, np.random.default_rng(0)).to_pandas()
    frame.iloc[:, :12] = frame.iloc[:, :12].clip(lower=0.3) - 0.3
    dense, matrix = elemspark.fit(frame, weights="weight", plan="off"), sparse.csr_array(frame.to_numpy())
    assert dense.nodes.set_index("name")["mean"]["x03"] == pytest.approx(
        np.average(frame.x03, weights=frame.weight)
    )
    for data, names in ((frame, None), (matrix, frame.columns)):
        for solver in ("dense", "tiles"):
            assert_same_network(
                elemspark.fit(data, names=names, weights="weight", solver=solver, plan="off"), dense, 1e-5
            )
    for day, part in enumerate((frame[:1000], frame[1000:]), 1):
        elemspark.summarize(
            part, tmp_path, weights="weight", keep_sample=True, plan="off", as_of=f"2026-01-0{day}"
        )
    pd.testing.assert_frame_equal(elemspark.fit(stats=tmp_path).edges, dense.edges, rtol=1e-5)


def test_a_weighted_sample_does_not_differ_from_its_population():
    model, rng = plant("chain", "gaussian", 16), np.random.default_rng(0)
    sample, population = biased_sample(model, 30_000, rng), model.table(20_000, rng)
    assert len(elemspark.diff(population, sample).edges) >= 2
    ones = population.append_column("weight", pa.repeat(1e6, 20_000))
    assert elemspark.diff(ones, sample, weights="weight").edges.empty


@pytest.mark.parametrize(("value", "word"), [(-1, "negative"), (None, "missing"), (np.inf, "infinite")])
def test_a_bad_weight_is_refused_by_name(value, word):
    frame = planted()[0].to_pandas().assign(share=1.0)
    frame.loc[400, "share"] = value
    with pytest.raises(InputError, match=f"'share', which has {word} values"):
        elemspark.fit(frame, weights="share")
