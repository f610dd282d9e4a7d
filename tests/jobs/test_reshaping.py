from itertools import product

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark import InputError
from elemspark.jobs import pivoting
from elemspark.sources import source, transposed
from elemspark.table import tidy
from tests.samples import assert_same_network, codes_of, noticed, slow, weights
from tests.saving import NUMBERS, N

AT = np.arange(N)
KEYS = {"country": [f"land {i // 10}" for i in AT], "year": 2000 + AT % 10}
WIDE = (NUMBERS * [1, 1e2, 1e4, 1, 1e2]).assign(**KEYS)
LINES = WIDE.melt(list(KEYS), var_name="indicator")
LOCAL = {"engine": "local"}


def roles_of(frame, **settings):
    return dict(elemspark.fit(frame, **settings).fitted_plan.tidy)


FORMS = {
    "shuffled": LINES.sample(frac=1, random_state=0),
    "with other names": LINES.set_axis(["Land", "Jahr", "Kennzahl", "Betrag"], axis=1),
    "with more about each line": LINES.assign(
        unit=LINES.indicator.map(lambda name: "kg" if name < "x2" else "m"),
        indicator_code=LINES.indicator.str.upper(),
        code=LINES.country.str.upper(),
        flag=np.where(LINES.index % 7, None, "estimated"),
        lower=LINES.value - 1,
        line_id=LINES.index,
        source="a survey",
    ),
    "with a line sent twice": pd.concat([LINES, LINES[5:6]]),
    "with a key that has no name": LINES.assign(**{"Unnamed: 0": LINES.index % N}).drop(columns=list(KEYS)),
    "in the index": LINES.set_index([*KEYS, "indicator"]),
    "with categories": LINES.astype({"indicator": "category", "country": "category"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_tidy_table_gives_the_network_of_its_names(form):
    network = elemspark.fit(FORMS[form])
    assert_same_network(network, elemspark.fit(WIDE, exclude=list(KEYS)))
    assert (network.run["n_rows"], codes_of(network)) == (N, [])


def test_absent_cells_are_missing_and_flags_pick_names(tmp_path):
    LINES[LINES.index % 7 > 0].to_csv(path := tmp_path / "t.csv")
    gaps = (
        LINES[LINES.index % 7 > 0].pivot(index=list(KEYS), columns="indicator", values="value").reset_index()
    )
    for settings in ({"columns": "x0,x1,x2"}, {"columns": "x*", "entity": "country", "time": "year"}):
        assert_same_network(elemspark.fit(path, **settings, **LOCAL), elemspark.fit(gaps, **settings))
    network = elemspark.fit(path, where="indicator <> 'x4'", exclude="x0,Unnamed: 0", **LOCAL)
    assert_same_network(network, elemspark.fit(gaps[["x1", "x2", "x3"]]))
    scores = network.score(path, where="indicator <> 'x3'", **LOCAL).set_index(list(KEYS)).score.sort_index()
    np.testing.assert_allclose(scores, network.score(gaps.assign(x3=np.nan)).score)


def test_the_plan_finds_the_series_among_the_keys():
    wide = NUMBERS.ewm(alpha=0.3).mean().assign(host=np.array(list("abc"))[AT // 100])
    wide["at"] = pd.to_datetime(AT % 100, unit="h")
    network = elemspark.fit(wide.melt(["at", "host"], var_name="metric"))
    assert (network.fitted_plan.time, network.fitted_plan.entity) == ("at", "host")
    assert_same_network(network, elemspark.fit(wide))


@pytest.mark.parametrize("engine", ["local", *slow("spark")])
def test_a_long_tidy_table_in_the_order_of_its_names(request, engine, monkeypatch, tmp_path):
    """The first lines show one name only, and the rows are gathered on disk."""
    engine == "local" or request.getfixturevalue("spark")
    expected = elemspark.fit(WIDE, exclude=list(KEYS))
    real = source.GlanceSize.for_width
    monkeypatch.setattr(
        source.GlanceSize,
        "for_width",
        lambda width: real(width) if width > 1 else source.GlanceSize(100, 100, 1),
    )
    monkeypatch.setattr(pivoting, "_HELD_LINES", 0)
    monkeypatch.setattr(tidy, "_CELLS_A_BATCH", 200)
    LINES.to_parquet(tmp_path / "t.parquet", row_group_size=400)
    network = elemspark.fit(tmp_path / "t.parquet", engine=engine)
    assert_same_network(network, expected)
    np.testing.assert_allclose(
        network.score(tmp_path / "t.parquet", engine=engine).score, expected.score(WIDE).score
    )


def test_a_tidy_dataframe(spark):
    network = elemspark.fit(frame := spark.createDataFrame(LINES))
    assert_same_network(network, expected := elemspark.fit(WIDE, exclude=list(KEYS)))
    np.testing.assert_allclose(network.score(frame).toPandas().score, expected.score(WIDE).score)


def test_later_slices_updates_and_a_plan_file_keep_the_shape(cli, tmp_path):
    """The last year alone has too few rows to show it."""
    lines = FORMS["with other names"]
    (tmp_path / "t").mkdir()
    is_late = (lines.Jahr == 2009) & (lines.Land < "land 2")
    for day, part in enumerate([lines[~is_late], lines[is_late]], 1):
        elemspark.summarize(part, tmp_path / "stats", as_of=f"2026-01-0{day}")
        part.to_parquet(tmp_path / f"t/{day}.parquet")
        updated = elemspark.update(tmp_path / "t", tmp_path / "lake", **LOCAL)
    for network in (updated, elemspark.fit(stats=tmp_path / "stats")):
        assert (network.run["n_rows"], list(network.variables)) == (N, list(NUMBERS))
    cli("plan", tmp_path / "t", "--out", tmp_path / "p.toml", "--engine", "local")
    assert list(elemspark.fit(lines[is_late], plan=tmp_path / "p.toml").variables) == list(NUMBERS)
    assert not len(elemspark.diff(lines, WIDE[list(NUMBERS)]).edges)


@pytest.mark.parametrize("settings", [{}, {"time": "year", "entity": "country"}], ids=["plain", "series"])
def test_an_update_joins_a_late_name_to_the_earlier_rows(tmp_path, settings):
    (tmp_path / "t").mkdir()
    for is_late, part in LINES.groupby(LINES.indicator == "x2"):
        part.to_parquet(tmp_path / f"t/{is_late}.parquet", index=False)
        network = elemspark.update(tmp_path / "t", tmp_path / "lake", **settings, **LOCAL)
    assert (
        network.run["n_rows"] == N
        and weights(network).keys() == weights(elemspark.fit(LINES, **settings)).keys()
    )


def test_a_folder_whose_slices_took_the_lines_for_rows_goes_on_so(tmp_path):
    elemspark.summarize(LINES[LINES.year < 2005], tmp_path, as_of="2026-01-01", plan="off")
    elemspark.summarize(
        LINES[LINES.year >= 2005], tmp_path, as_of="2026-01-02", transform="none", entity="none"
    )
    assert elemspark.fit(stats=tmp_path).run["n_rows"] == len(LINES)


def designed(*sizes):
    rows = pd.DataFrame(
        product(*([f"v{i}" for i in range(size)] for size in sizes)), columns=list("abc")[: len(sizes)]
    )
    return rows.assign(y=np.random.default_rng(0).normal(10, size=len(rows)))


ORDINARY = {
    "a designed experiment": designed(6, 4, 5),
    "two conditions": designed(2, 50).rename(columns={"b": "subject_id"}),
    "a panel": LINES.rename(columns={"indicator": "ticker", "value": "close"}).assign(
        volume=np.sin(LINES.index)
    ),
    "a series with a category": pd.DataFrame(
        {"t": AT, "name": np.array(list("abc"))[AT % 3], "y": NUMBERS.x0}
    ),
    "people's addresses": designed(30, 40)
    .assign(a=lambda rows: rows.a + "@example.org")
    .rename(columns={"b": "day"}),
    "repeated categories": pd.concat([designed(3, 4)] * 9).rename(columns={"a": "item", "y": "price"}),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_table_is_left_as_it_is(kind):
    network = elemspark.fit(ORDINARY[kind])
    assert not network.fitted_plan.tidy and not noticed(network, "untidy")


@pytest.mark.parametrize(
    "settings", [{"plan": "off"}, {"by": "indicator"}, {"columns": "value,year"}], ids=str
)
def test_a_flag_keeps_the_lines_as_they_are(settings):
    assert elemspark.fit(LINES, **settings).run["n_rows"] == len(LINES)


def test_genes_in_rows_are_told_and_turned(engine, tmp_path):
    genes = NUMBERS[:60].T.add_prefix("s").rename_axis("gene").reset_index()
    genes.insert(1, "about", "a kinase")
    genes.to_parquet(path := tmp_path / "t.parquet")
    network = elemspark.fit(path, transpose=True, exclude="s7", engine=engine)
    assert_same_network(network, expected := elemspark.fit(rows := NUMBERS[:60].drop(7)))
    assert codes_of(network) == ["describes_variables"]
    scores = network.score(path, **LOCAL).set_index("(header)").score.drop("s7")
    np.testing.assert_allclose(scores, expected.score(rows).score)


def test_tables_in_memory_are_turned_too():
    assert_same_network(elemspark.fit(NUMBERS.T, transpose=True), elemspark.fit(NUMBERS))
    assert_same_network(
        elemspark.fit(NUMBERS.to_numpy().T, transpose=True), elemspark.fit(NUMBERS.to_numpy())
    )


def test_years_in_the_header_become_the_time(tmp_path):
    series = NUMBERS.ewm(alpha=0.3).mean().set_axis(1720 + AT)
    series.T.to_csv(tmp_path / "t.csv")
    network = elemspark.fit(tmp_path / "t.csv", transpose=True, **LOCAL)
    assert network.fitted_plan.time == "(header)"
    assert_same_network(network, elemspark.fit(series.reset_index(names="year")))


def test_only_rows_that_look_like_variables_are_told():
    rng, names = np.random.default_rng(0), [f"n{i}" for i in range(100)]
    cells = pd.DataFrame(rng.lognormal(size=(100, 30)) / 5 + 1).add_prefix("c")

    def is_told(frame, first="name"):
        return noticed(
            elemspark.fit(pd.concat([pd.Series(names, name=first), frame], axis=1)), "looks_transposed"
        )

    assert is_told(cells, "gene_id") and is_told(cells.add_prefix("GSM1"))
    assert is_told(cells.mul(10 ** rng.uniform(0, 5, 100), axis=0))
    assert not is_told(cells) and not is_told(cells.add(rng.normal(5, size=100), axis=0), "customer")


def test_past_its_limit_transposing_is_refused(monkeypatch):
    monkeypatch.setattr(transposed, "MOST_CELLS", 1000)
    with pytest.raises(InputError, match="--transpose takes up to"):
        elemspark.fit(NUMBERS.T, transpose=True)
