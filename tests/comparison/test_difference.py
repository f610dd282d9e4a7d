import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import elemspark
from elemspark.simulation.planted import Planted, plant
from tests.samples import planted, public_table, with_missing, write
from tests.series.tables import carried, timed


def changes(before, after):
    return elemspark.diff(before, after).edges.set_index(["source", "target"])


@pytest.mark.parametrize(("kind", "p"), [("gaussian", 200), ("mixed", 40)])
def test_ten_changed_edges_are_found(kind, p):
    model, rng = plant("chain", kind, p, n_levels=3), np.random.default_rng(0)
    coupling = model.coupling.toarray() / 2
    changed = {(i, i + 1): 0 for i in range(0, 20, 4)} | {(i, i + 7): 0.2 for i in range(2, 22, 4)}
    later = coupling.copy()
    for (i, j), value in changed.items():
        later[i, j] = later[j, i] = value
    before, after = (
        Planted(sparse.csr_array(c), model.diagonal, model.categorical, 3).table(20_000, rng)
        for c in (coupling, later)
    )
    found, truth = changes(before, after), {(model.names[i], model.names[j]) for i, j in changed}
    assert len(set(found.index) & truth) >= 9 and len(set(found.index) - truth) <= 2
    if kind == "gaussian":
        assert found.loc[
            ("x000", "x001"), ["weight_before", "weight_after", "weight"]
        ].tolist() == pytest.approx([0.2, 0, -0.2], abs=0.03)


@pytest.mark.slow
@pytest.mark.full
def test_two_halves_of_one_table_do_not_differ():
    tables = (planted("random", p=30, n=2000, seed=seed)[0] for seed in range(100))
    assert sum(changes(table.slice(0, 1000), table.slice(1000)).empty for table in tables) >= 90


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "gaps"), [("bn-alarm", 0), ("adult", 0), ("bn-ecoli70", 0.1), ("bn-alarm", 0.1)]
)
def test_halves_with_rare_levels_skew_or_gaps_do_not_differ(name, gaps):
    table = with_missing(public_table(name), gaps)
    assert len(changes(table.slice(0, len(table) // 2), table.slice(len(table) // 2))) <= 1


def periods(network):
    return [tuple(side.values()) for side in json.loads(network.run["periods"])]


def test_a_diff_names_the_inputs_rows_and_days_of_each_side(tmp_path, engine):
    table, folders = planted(n=900)[0], [str(tmp_path / name) for name in ("north", "south")]
    for at, (folder, day) in enumerate(zip(folders, ("2026-03-09", "2026-03-02"), strict=True)):
        elemspark.summarize(table.slice(300 * at, 300), folder, as_of=day, engine="local")
    later = str(write(table.slice(600), tmp_path / "later.parquet"))
    elemspark.diff(folders, later, engine=engine).save(tmp_path / "lake")
    assert periods(elemspark.load(tmp_path / "lake")) == [
        (folders, 600, "2026-03-02", "2026-03-09"),
        ([later], 300, None, None),
    ]


@pytest.mark.parametrize(
    ("freq", "times"),
    [("h", ["2026-01-05", "2026-01-13T07:00", "2026-01-13T08:00"]), (None, ["0", "199", "200"])],
)
def test_the_sides_of_a_series_are_named_by_their_times(freq, times):
    frame = timed(carried(np.random.default_rng(0), 400, 3), freq)
    before, after = periods(elemspark.diff(frame[:200], frame[200:], time="t"))
    assert [*before[2:], after[2]] == times


@pytest.mark.filterwarnings("ignore:This slice will not merge")
@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({"weights": "w"}, {}, "--weights"),
        ({"missing": "drop"}, {}, "--missing"),
        ({"transform": "rank"}, {}, "--transform"),
        ({"by": "shop"}, {"by": "till"}, "--by"),
        ({"time": "t", "every": "2h"}, {"time": "t"}, "--every"),
        ({"transform": "clr", "adjust": "x0"}, {"transform": "clr"}, "--adjust"),
    ],
)
def test_what_cannot_be_merged_is_not_compared_nor_scanned(tmp_path, first, second, named):
    rows = np.exp(planted(p=6, n=600)[0].to_pandas())
    rows = rows.assign(w=rows.index % 3 + 1.0, shop=rows.index % 2, till=rows.index % 5)
    rows["t"] = pd.date_range("2026-01-01", periods=len(rows), freq="h")
    for name, settings in (("a", first), ("b", second)):
        elemspark.summarize(rows, tmp_path / name, columns="x*", **settings)
    with pytest.raises(elemspark.InputError):
        elemspark.fit(stats=[tmp_path / "a", tmp_path / "b"])
    with pytest.raises(elemspark.InputError, match=f"The two sides have .*{named}"):
        elemspark.diff(tmp_path / "a", tmp_path / "b")
    (damaged := tmp_path / "t.parquet").write_bytes(b"which a scan would refuse")
    with pytest.raises(elemspark.InputError, match=f"The two sides have .*{named}"):
        elemspark.diff(damaged, tmp_path / "a", **second)
    assert elemspark.diff(rows, tmp_path / "a", columns="x*", **first).edges.empty
