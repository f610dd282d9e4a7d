"""`--directions` and `--known`."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.dags import ends, linear, random_dag
from tests.direction.test_direct import STREET
from tests.samples import codes_of, noticed, planted, slow, write

CHAIN = {("a", "b"): 0.8, ("b", "c"): 0.8, ("c", "d"): 0.8}


def bases(network):
    return {(row.source, row.target): row.basis for row in network.arrows.itertuples()}


def test_a_collider_and_what_follows_from_it(engine, tmp_path):
    path = write(linear(STREET), tmp_path / "t.parquet")
    network = elemspark.fit(path, directions=True, engine=engine)
    assert bases(network) == {
        ("rain", "wet"): "collider",
        ("hose", "wet"): "collider",
        ("wet", "slips"): "meek",
    }
    assert (network.arrows.support == 1).all() and not network.notices
    plain = elemspark.fit(path, engine=engine)
    assert not len(plain.arrows) and plain.edges.direct.equals(network.edges.direct)


@pytest.mark.parametrize("solver", ["dense", "tiles"])
def test_an_effect_and_its_error_are_those_of_least_squares_in_the_datas_units(solver):
    rows = linear(STREET) * [1000, 1, 0.01, 5] + 7
    arrows = elemspark.fit(rows, directions=True, solver=solver).arrows.set_index("source")
    given = np.column_stack([rows[["rain", "hose"]], np.ones(len(rows))])
    slopes, [squares], *_ = np.linalg.lstsq(given, rows.wet, rcond=None)
    errors = np.sqrt(squares / len(rows) * np.diagonal(np.linalg.inv(given.T @ given)))
    assert list(arrows.effect[["rain", "hose"]]) == pytest.approx(slopes[:2], rel=1e-4)
    assert list(arrows.std_error[["rain", "hose"]]) == pytest.approx(errors[:2], rel=0.02)


def test_the_unit_of_a_flag_a_transformed_number_and_many_levels():
    rng, rows = np.random.default_rng(1), linear(STREET, 20_000)
    rows["hose"] = np.where(rng.random(len(rows)) < 0.3, "on", "off")
    rows["wet"] = 0.8 * rows.rain + 2 * (rows.hose == "on") + rng.normal(size=len(rows))
    rows["slips"] = pd.cut(rows.wet + rng.normal(size=len(rows)), [-99, 0, 1, 99], labels=list("abc"))
    rows["rain"] = 50 * np.exp(rows.rain)
    network = elemspark.fit(rows, directions=True, fdr=0.001)
    effects = network.arrows.set_index("source").effect
    assert "rain" in network.fitted_plan.bent and effects[["wet"]].isna().all()
    assert effects["hose"] == pytest.approx(2, abs=0.06)
    assert effects["rain"] == pytest.approx(0.8 * 2 / (50 * (np.e - 1 / np.e)), rel=0.05)


@pytest.mark.parametrize("kind", [{}, *slow({"curve": np.tanh}, {"blur": 0.4}, {"n_rows": 500})])
def test_planted_arrows_are_right(kind):
    n_right = n_drawn = 0
    for seed in range(8 if kind else 3):
        rows, truth = random_dag(**{"p": 25, "n_rows": 5000, "seed": seed} | kind)
        arrows = ends(elemspark.fit(rows, directions=True).arrows)
        n_right, n_drawn = n_right + len(arrows & truth), n_drawn + len(arrows)
    assert n_right >= 0.9 * n_drawn and n_drawn > 50


def test_a_chain_has_no_arrows_until_one_is_known():
    network = elemspark.fit(rows := linear(CHAIN), directions=True)
    assert not len(network.arrows) and codes_of(network) == ["arrows_open"]
    network = elemspark.fit(rows, known=[("c", "b")])
    assert bases(network) == {("c", "b"): "known", ("b", "a"): "meek"} and not network.notices


@pytest.mark.slow
def test_where_no_order_fits_only_knowledge_is_drawn():
    river = linear({(f"x{i:02}", f"x{i + 1:02}"): 0.9 for i in range(15)}, 20_000)
    river += 0.6 * np.random.default_rng(1).normal(size=river.shape)
    for rows, code in ((river, "arrows_misfit"), (planted("grid", p=25, n=3000)[0], "arrows_cycles")):
        network = elemspark.fit(rows, known=[("x01", "x02")])
        assert bases(network) == {("x01", "x02"): "known"} and codes_of(network) == [code]


def test_neither_of_two_copies_gets_an_arrow():
    rows = linear(STREET | {("slips", "claims"): 0.7}).assign(damp=lambda rows: 2 * rows.wet)
    assert ends(elemspark.fit(rows, directions=True).arrows) == {("slips", "claims")}


def test_wildcards_forbidden_arrows_and_their_exceptions():
    rows = linear(CHAIN)
    assert ends(elemspark.fit(rows, known=[("*", "a", True)]).arrows) == set(CHAIN)
    network = elemspark.fit(rows, known=[("?", "d"), ("*", "b", True), ("a", "b")])
    assert bases(network) == dict.fromkeys(CHAIN, "known") and not network.notices


def test_knowledge_wins_and_a_contradiction_is_reported():
    network = elemspark.fit(linear(STREET), known=[("slips", "wet"), ("rain", "slips")])
    assert bases(network)["slips", "wet"] == "known" and ("rain", "slips") not in bases(network)
    assert noticed(network, "known_opposed", pairs=[["wet", "slips"]])
    assert noticed(network, "known_unlinked", pairs=[["rain", "slips"]])


@pytest.mark.parametrize(
    "content",
    [
        b"cause,effect\na,b\n",
        b'\xef\xbb\xbf"Effect";"Cause";"why"\r\n"b";"a";"seen; often"\r\n;;\r\n\r\n',
        b"\ncause\teffect\tforbidden\nb\ta\tYES\nc\td",
        b"cause, effect, forbidden\n a , b , false",
    ],
)
def test_a_file_as_people_save_it(content, tmp_path):
    (tmp_path / "known.csv").write_bytes(content)
    assert ends(elemspark.fit(linear(CHAIN), known=tmp_path / "known.csv").arrows) == set(CHAIN)


def test_a_pandas_table_of_knowledge():
    known = pd.DataFrame({"cause": ["a", "d"], "effect": ["b", "c"], "forbidden": [None, True]})
    assert ends(elemspark.fit(linear(CHAIN), known=known).arrows) == set(CHAIN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cause,effect\na,b\nb,c\nc,a", "cycle through 'a', 'b', 'c'"),
        ("cause,effect\n*,b\nb,c", "cycle through 'b', 'c'"),
        ("cause,effect\na,a", "cycle through 'a'"),
        ("cause,effect\na,e*", "names 'e*', but no column"),
        ("cause,effect,forbidden\na,b\na,b,1", "both states and forbids"),
        ("a,b\nb,c", "Begin with the line cause,effect"),
        ("", "Begin with the line cause,effect"),
        ("cause,effect,forbiden\na,b,true", "Did you mean 'forbidden'"),
        ("cause,effect,forbidden\na,b,maybe", "Write true or false"),
        ("cause,effect\na,b,true", "does not fit the columns"),
        ("cause,effect\na", "does not fit the columns"),
        ("cause,effect\né,b".encode("latin-1"), "UTF-8"),
    ],
)
def test_bad_knowledge_is_refused_before_the_scan(cli, tmp_path, monkeypatch, text, words):
    monkeypatch.setattr("elemspark.jobs.scan._summed", None)
    (tmp_path / "k.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    path, lake = write(linear(CHAIN, 200), tmp_path / "t.parquet"), tmp_path / "lake"
    assert (
        words
        in cli("fit", path, "--known", tmp_path / "k.csv", "--out", lake, "--engine", "local", expect=2).err
    )


def test_an_update_follows_its_knowledge(tmp_path):
    write(linear(CHAIN), tmp_path / "table/0.parquet")
    for known, arrows in (([("a", "b")], set(CHAIN)), ([("b", "a")], {("b", "a")})):
        network = elemspark.update(tmp_path / "table", tmp_path / "lake", known=known, engine="local")
        assert ends(network.arrows) == arrows == ends(elemspark.load(tmp_path / "lake").arrows)


@pytest.mark.slow
def test_a_pipeline_saves_its_knowledge(spark, tmp_path):
    from elemspark.ml import NetworkEstimator

    NetworkEstimator(known=[("a", "b")]).save(str(tmp_path / "stage"))
    model = NetworkEstimator.load(str(tmp_path / "stage")).fit(spark.createDataFrame(linear(CHAIN, 1000)))
    assert ends(model.network.arrows) == set(CHAIN)
