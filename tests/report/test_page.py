"""What the page is given. tests/browser has what it makes of that."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import elemspark
from elemspark.report import contents, heat, history, links, page
from elemspark.simulation.planted import Planted, plant
from tests.report import runs
from tests.report.runs import HOSTILE, contents_of, pairs
from tests.samples import ROOT, planted
from tests.series.tables import timed


@pytest.fixture
def given(tmp_path):
    def of(network):
        network.report(tmp_path / "page.html")
        return contents_of(tmp_path / "page.html")

    return of


@pytest.fixture(scope="module")
def hostile():
    return runs.hostile(None)


def ends(data):
    names, own = data["nodes"]["name"], data["links"]
    return [
        (names[a], names[b], lag) for a, b, lag in zip(own["first"], own["second"], own["lag"], strict=True)
    ]


def grid(data, source, target, lag=0):
    labels = dict(zip(data["nodes"]["name"], data["nodes"]["labels"], strict=True))
    values = np.reshape(
        data["links"]["grid"][ends(data).index((source, target, lag))], (len(labels[source]), -1)
    )
    return pd.DataFrame(values, [*map(str, labels[source])], [*map(str, labels[target])])


def test_the_page_has_every_column_and_every_edge_unrounded(given, hostile):
    data, edges = given(hostile), hostile.edges
    assert data["nodes"]["name"] == list(hostile.nodes.name)
    assert ends(data) == [(edge.source, edge.target, 0) for edge in edges.itertuples()]
    assert all(
        data["links"][name] == list(edges[name]) for name in ("weight", "std_error", "q_value", "signed")
    )


def test_an_error_that_is_no_number_is_left_out(given, hostile):
    errors = [np.inf, np.nan, *hostile.edges.std_error[2:]]
    assert given(runs.with_edges(hostile, "std_error", errors))["links"]["std_error"] == [
        None,
        None,
        *errors[2:],
    ]


def test_names_are_escaped_wherever_the_html_has_them():
    frame = planted(n=500)[0].to_pandas().rename(columns={"x0": HOSTILE[0], "x1": HOSTILE[2]})
    network = elemspark.fit(frame.assign(copy=frame[HOSTILE[2]]), adjust=["</script>*"])
    for text in (page.page(network, HOSTILE[2]), network._repr_html_()):
        assert HOSTILE[0] not in text and HOSTILE[2] not in text and "&lt;img src=x" in text


def test_the_page_carries_the_licence_of_its_library(hostile):
    licence = (ROOT / "elemspark/report/web/d3/LICENSE").read_text()
    assert "Permission to use" in licence and licence in page.page(hostile)


def test_every_status_has_its_reason():
    statuses = (ROOT / "docs/lake.md").read_text().split("| status |")[1].split("\n\n")[0]
    named = re.findall(r"`(\w+)`", " ".join(line.split("|")[1] for line in statuses.splitlines()[1:]))
    words = (ROOT / "elemspark/report/web/words.js").read_text()
    assert [status for status in named if f"  {status}: " not in words] == ["used"]


def test_a_focus_that_is_no_column_is_refused_before_anything_is_written(cli, hostile, tmp_path):
    hostile.save(tmp_path / "lake")
    said = cli("report", tmp_path / "lake", "--out", tmp_path / "page.html", "--focus", "Level", expect=2)
    assert "Did you mean 'level'?" in said.err and not (tmp_path / "page.html").exists()
    hostile.report(tmp_path / "page.html", focus="flat")
    assert contents_of(tmp_path / "page.html")["focus"] == "flat"


def test_past_its_limits_a_page_keeps_the_strongest_and_says_so(given, hostile, monkeypatch, tmp_path):
    for module in (links, page):
        monkeypatch.setattr(module, "MAX_LINKS", 3)
    data = given(hostile)
    assert data["links"]["weight"] == list(hostile.edges.weight[:3])
    assert "holds the strongest <b>3</b> of them" in (tmp_path / "page.html").read_text("utf-8")

    monkeypatch.undo()
    monkeypatch.setattr(heat, "_MOST_CELLS", 4)
    assert [len(own) for own in given(hostile)["links"]["grid"] if own] == [3]
    monkeypatch.setattr(contents, "_MOST_SEGMENT_EDGES", 5)
    assert [one["name"] for one in given(runs.segments(None))["segments"]] == ["north", "south", "east"]
    monkeypatch.setattr(page, "_MOST_IN_A_NOTEBOOK", 10)
    assert "<iframe" not in (cell := hostile._repr_html_()) and "too many for a notebook" in cell


def test_a_number_is_in_the_heat_map_by_its_deviation_and_rare_levels_by_their_pool(given):
    rng = np.random.default_rng(0)
    level = rng.choice(list("abcde"), 6000, p=[0.4, 0.3, 0.2, 0.05, 0.05])
    frame = pd.DataFrame({"level": level, "x": rng.normal(size=6000) + 0.2 * (level == "b")})
    frame.loc[0, "level"] = "once"
    network = elemspark.fit(frame, max_levels=4)
    found = grid(given(network), "level", "x")["None"]
    assert list(found.index) == ["a", "b", "c", network.nodes.set_index("name").pooled_level["level"]]
    assert found["b"] - found["a"] == pytest.approx(0.2, abs=0.07)
    in_grams = grid(given(elemspark.fit(frame.assign(x=1000 * frame.x), max_levels=4)), "level", "x")["None"]
    assert in_grams.to_dict() == found.to_dict()


def test_a_curve_and_a_gap_are_read_at_values_of_the_number(given):
    rng = np.random.default_rng(0)
    age, gap = rng.uniform(20, 80, 8000), rng.random(8000) < 0.2
    chance = np.where(gap, 0.1, 0.8 - 0.6 * ((age - 50) / 30) ** 2)
    frame = pd.DataFrame(
        {"age": np.where(gap, np.nan, age), "buys": np.where(rng.random(8000) < chance, "y", "n")}
    )
    found = grid(given(elemspark.fit(frame, transform="curves", missing="level")), "age", "buys")["y"]
    curve = found.drop("(missing)")
    assert (
        float(curve.idxmax()) == pytest.approx(50, abs=3)
        and max(curve.iloc[[0, -1]]) < 0 > found["(missing)"]
    )


def test_a_lead_between_categories_has_its_levels(given):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 3, 6000)
    then = np.where(rng.random(6000) < 0.4, np.roll(first, 2) + 1, rng.integers(0, 3, 6000)) % 3
    frame = timed(np.array(list("abc"))[np.column_stack([first, then])])
    found = grid(given(elemspark.fit(frame, time="t", lags=2)), "m0", "m1", 2)
    assert found.to_numpy() == pytest.approx(0.4 * (3 * np.roll(np.eye(3), 1, axis=1) - 1), abs=0.08)


@pytest.mark.parametrize("sizes", [(4000, 4000), (40_000, 1500), (1500, 40_000)])
def test_each_change_is_named_for_what_it_is(given, sizes):
    changes = runs.CHANGES | {"stronger": (-0.08, -0.6) if sizes[0] > 10_000 else (-0.2, -0.6)}
    sides = [pairs({kind: both[at] for kind, both in changes.items()}, n, at) for at, n in enumerate(sizes)]
    data = given(elemspark.diff(*sides, fdr=0.001))
    assert dict(zip(ends(data), data["links"]["kind"], strict=True)) == {
        (f"{kind}_a", f"{kind}_b", 0): kind for kind in changes
    }


def test_changes_among_levels_are_named_too(given):
    model, rng = plant("chain", "discrete", 8, n_levels=4), np.random.default_rng(0)
    later = model.coupling.toarray()
    later[0, 1] = later[1, 0] = 0
    before = model.table(20_000, rng).to_pandas()
    after = (
        Planted(sparse.csr_array(later), model.diagonal, model.categorical, 4).table(20_000, rng).to_pandas()
    )
    levels = sorted(set(after.x7))
    after["x7"] = after.x7.map(dict(zip(levels, np.roll(levels, 1), strict=True)))
    for sides, word in (((before, after), "vanished"), ((after, before), "appeared")):
        data = given(elemspark.diff(*sides, fdr=0.001))
        kinds = dict(zip(ends(data), data["links"]["kind"], strict=True))
        assert kinds["x0", "x1", 0] == word and kinds["x6", "x7", 0] == "reshaped"


def test_format_1_has_signs_only_where_they_mean_something(given):
    for path in (ROOT / "tests/format1/lake/runs").iterdir():
        network = elemspark.load(path.parent.parent, run=path.stem)
        data, many = (
            given(network),
            network.nodes.query("kind == 'categorical' and positive_level.isna()").name,
        )
        assert data["links"]["signed"] == [not many.isin(pair).any() for *pair, _ in ends(data)]


class TestHistory:
    @pytest.fixture
    def lake(self, tmp_path):
        runs.nightly(tmp_path).save(tmp_path / "lake")
        return tmp_path / "lake"

    @staticmethod
    def weights(data):
        at = ends(data).index(("x_a", "x_b", 0))
        return {run["as_of"][8:10]: run["weight"][at] for run in data["history"]["runs"]}

    def test_a_rerun_replaces_its_day_and_a_diff_is_no_point(self, given, lake):
        again = elemspark.fit(pairs({"x": 0.9, "y": 0}, 2000, 0), as_of="2026-03-01")
        first = elemspark.load(lake, as_of="2026-03-01")
        again.save(lake)
        elemspark.diff(pairs({"x": 0.9}, 500, 0), pairs({"x": 0}, 500, 1)).save(lake)
        later = {"02": pytest.approx(0.4, abs=0.06), "03": None, "04": pytest.approx(-0.3, abs=0.06)}
        assert self.weights(given(elemspark.load(lake))) == {"01": round(again.edges.weight[0], 3), **later}
        assert self.weights(given(first)) == {"01": round(first.edges.weight[0], 3), **later}

    def test_a_large_network_has_its_nearest_runs(self, given, lake, monkeypatch):
        monkeypatch.setattr(history, "_MOST_WEIGHTS", 6)
        data = given(elemspark.load(lake))
        assert list(self.weights(data)) == ["02", "03", "04"] and data["history"]["n_fits"] == 4

    def test_a_damaged_run_or_a_lake_that_has_gone_does_not_stop_the_page(self, given, lake):
        network = elemspark.load(lake)
        (damaged := min((lake / "edges").glob("*/*.parquet"))).write_bytes(b"x")
        data = given(network)
        assert list(self.weights(data)) == ["02", "03", "04"] and str(damaged) in data["history"]["faults"][0]
        shutil.rmtree(lake)
        assert given(network)["history"]["runs"] == []
