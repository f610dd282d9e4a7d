import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import elemspark
from tests.samples import (
    assert_same_network,
    assert_same_statistics,
    planted,
    statistics_of,
    weights,
    with_missing,
)


def agreement(first, second):
    a, b = set(weights(first)), set(weights(second))
    return len(a & b) / len(a | b)


@pytest.mark.slow
@pytest.mark.parametrize(("graph", "n", "gaps"), [("random", 800, 0), ("grid", 1000, 0.05), ("hub", 5000, 0)])
def test_both_solvers_find_the_same_edges(engine, tmp_path, graph, n, gaps):
    table = with_missing(planted(graph, p=500, n=n)[0], gaps)
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=400)
    tiles = elemspark.fit(
        tmp_path / "t.parquet", memory=0.004, scratch=str(tmp_path / "scratch"), engine=engine
    )
    assert tiles.run["solver"] == "tiles" and not list((tmp_path / "scratch").iterdir())
    assert agreement(tiles, elemspark.fit(table)) >= 0.98


def test_elementary_on_tiles_equals_the_dense_formula_despite_offsets(engine, tmp_path):
    frame = planted("grid", p=200, n=1500)[0].to_pandas() * 1e3 + 1e12
    frame.to_parquet(tmp_path / "t.parquet")
    given = {"method": "elementary", "nu": 0.06, "lam": 0.05}
    assert_same_network(
        elemspark.fit(tmp_path, solver="tiles", engine=engine, **given), elemspark.fit(frame, **given), 1e-5
    )


def test_a_common_factor_is_found_and_then_gives_no_edges(engine, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 600)) + 2 * rng.normal(size=(400, 1))
    x[:, 1] += x[:, 0]
    pd.DataFrame({"x": list(x)}).to_parquet(tmp_path / "t.parquet")
    assert elemspark.fit(x[:, :100], solver="tiles").run["n_factors"] == 1
    network = elemspark.fit(tmp_path, solver="tiles", engine=engine, factors=1)
    assert ("x[0]", "x[1]") in weights(network) and len(network.edges) <= 3


@pytest.fixture
def baskets(tmp_path):
    rng = np.random.default_rng(0)
    bought = rng.random((6000, 60)) < 0.03
    bought[:, 1::2] |= bought[:, ::2] & (rng.random((6000, 30)) < 0.5)
    wide = pd.DataFrame(bought * 1.0, columns=[f"item {at:02}" for at in range(60)])[bought.any(axis=1)]
    cells = wide.stack().rename_axis(["basket", "item"]).rename("n").reset_index().query("n > 0")
    cells.sample(frac=1, random_state=0).to_parquet(tmp_path / "long.parquet", index=False)
    return wide, cells


@pytest.mark.parametrize(("solver", "long"), [("dense", "basket,item,n"), ("tiles", "basket,item")])
def test_a_long_table_equals_its_wide_twin(engine, tmp_path, baskets, solver, long):
    network = elemspark.fit(tmp_path / "long.parquet", long=long, solver=solver, engine=engine)
    assert_same_network(network, elemspark.fit(baskets[0]), 1e-6)
    assert set(weights(network)) >= {(f"item {at:02}", f"item {at + 1:02}") for at in range(0, 60, 2)}


def test_a_cell_on_two_lines_is_refused(engine, tmp_path, baskets):
    baskets[1].head(1).to_parquet(tmp_path / "again.parquet", index=False)
    with pytest.raises(elemspark.InputError, match="more than one line"):
        elemspark.fit(tmp_path, long="basket,item,n", engine=engine)


def test_long_statistics_merge_and_long_rows_score(engine, cli, tmp_path, baskets):
    wide, cells = baskets
    second = cells.basket.isin(cells.basket[cells.item == "item 00"])  # so the first day never sees item 00
    for day, part in (("2026-01-01", cells[~second]), ("2026-01-02", cells[second])):
        part.to_csv(tmp_path / "day.csv", index=False)
        cli(
            "summarize",
            tmp_path / "day.csv",
            "--long",
            "basket,item,n",
            "--keep-sample",  # or an item that is in one basket of a day would lose that basket's other items
            "--as-of",
            day,
            "--out",
            tmp_path / "stats",
            "--engine",
            engine,
        )
    cli("fit", "--stats", tmp_path / "stats", "--out", tmp_path / "lake")
    assert_same_network(elemspark.load(tmp_path / "lake"), elemspark.fit(wide))
    cli(
        "score",
        tmp_path / "long.parquet",
        "--model",
        tmp_path / "lake",
        "--out",
        tmp_path / "scores",
        "--engine",
        engine,
    )
    scores = pd.read_parquet(tmp_path / "scores").set_index("basket").score.sort_index()
    pd.testing.assert_series_equal(scores, elemspark.fit(wide).score(wide).score, check_names=False)


def test_what_tiles_cannot_do_is_refused(engine, cli, tmp_path):
    pq.write_table(planted(kind="mixed")[0], tmp_path / "t.parquet")
    common = (tmp_path / "t.parquet", "--out", tmp_path / "out", "--memory", "1e-7", "--engine", engine)
    assert "do not merge" in cli("summarize", *common, expect=2).err
    assert "elementary on categories" in cli("fit", *common, "--method", "elementary", expect=2).err
    assert "cannot go with --transform curves" in cli("fit", *common, "--transform", "curves", expect=2).err
    assert "--solver auto" in cli("fit", *common, "--solver", "dense", expect=2).err


def test_a_table_in_memory_takes_tiles_and_the_long_form(baskets):
    wide, cells = baskets
    network = elemspark.fit(cells, long="basket,item,n", memory=1e-5)
    assert (network.run["solver"], network.run["engine"]) == ("tiles", "local")
    assert_same_network(network, elemspark.fit(wide), 1e-6)


@pytest.mark.slow
def test_a_row_whose_lines_span_the_batches_of_the_sort_stays_whole():
    """DuckDB hands over a million lines at a time, and seven does not divide that."""
    lines = np.random.default_rng(0).permutation(7 * 300_000)
    table = pa.table({"row": lines // 7, "name": lines % 7, "value": np.sin(lines)})
    wide = pd.DataFrame(np.sin(np.arange(len(lines))).reshape(-1, 7))
    assert_same_statistics(statistics_of(table, long="row,name,value"), statistics_of(wide))
