"""The Python entry points beside `fit` of rows."""

import pytest

import elemspark
from tests.samples import assert_same_network, noticed, planted, weights, write

TABLE = planted(kind="mixed", n=3000)[0]


def test_summaries_fit_by_window_and_from_several_folders(tmp_path):
    parts = [TABLE.slice(start, 1000) for start in (0, 1000, 2000)]
    places = [("eu", "2026-03-01"), ("eu", "2026-03-02"), ("us", "2026-03-02")]
    ids = [
        elemspark.summarize(part.to_pandas(), tmp_path / name, as_of=day)
        for part, (name, day) in zip(parts, places, strict=True)
    ]
    assert_same_network(elemspark.fit(stats=str(tmp_path / "eu")), elemspark.fit(TABLE.slice(0, 2000)))
    latest = elemspark.fit(stats=[tmp_path / "eu", tmp_path / "us"], window=1, as_of="2026-03-02")
    assert_same_network(latest, elemspark.fit(TABLE.slice(1000)))
    assert latest.run["slices"] == ids[1:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: elemspark.fit(), "either a table or `stats`"),
        (lambda: elemspark.fit(TABLE, stats="s"), "either a table or `stats`"),
        (lambda: elemspark.fit(TABLE, window=3), "Give `stats`"),
        (lambda: elemspark.summarize(TABLE, "s", fdr=0.1), "'fdr' does not apply"),
        (lambda: elemspark.diff(TABLE, TABLE, method="elementary"), "'method' does not apply"),
        (lambda: elemspark.fit(TABLE).neighbours("X1"), "Did you mean 'x1'"),
        (lambda: elemspark.fit(TABLE).report("page.png"), "must end in .html"),
        (lambda: elemspark.diff(TABLE, TABLE).score(TABLE), "is a diff"),
    ],
    ids=range(8),
)
def test_a_call_that_cannot_work_says_why(call, message):
    with pytest.raises(elemspark.InputError, match=message):
        call()


def test_a_diff_takes_tables_files_and_statistics_alike(engine, tmp_path):
    later = TABLE.set_column(0, "x0", planted(n=3000, seed=1)[0]["x0"])
    expected = elemspark.diff(TABLE, later)
    assert list(weights(expected)) == [("x0", "x1")] and expected.run["kind"] == "diff"
    elemspark.summarize(TABLE, tmp_path / "stats")
    changed = elemspark.diff(tmp_path / "stats", write(later, tmp_path / "t.parquet"), engine=engine)
    assert_same_network(changed, expected)
    assert changed.run["engine"] == engine
    filtered = elemspark.diff([tmp_path / "stats"], later, where="x2 < 99")
    assert noticed(filtered, "setting_needs_scan", flag="--where")


def test_neighbours_are_the_edges_at_either_end_strongest_first():
    network = elemspark.fit(TABLE.append_column("flat", [[1] * 3000]))
    own = network.neighbours("x3")
    assert list(own.columns) == ["neighbour", *network.edges.columns, "why"]
    assert dict(zip(own.neighbour, own.weight, strict=True)) == {
        name: values["weight"] for name, values in network.to_networkx()["x3"].items()
    }
    assert {"x2", "x4"} <= set(own.neighbour) and own.weight.abs().is_monotonic_decreasing
    assert network.neighbours("flat").empty


def test_a_report_from_python_is_the_commands_page(cli, tmp_path):
    elemspark.fit(TABLE).save(tmp_path / "lake")
    elemspark.load(tmp_path / "lake").report(tmp_path / "python.html")
    cli("report", tmp_path / "lake", "--out", tmp_path / "command.html")
    assert (tmp_path / "python.html").read_bytes() == (tmp_path / "command.html").read_bytes()
