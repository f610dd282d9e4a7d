"""Direct links and arrows, as the commands, the figure and the exports show them."""

import csv
import io
import json
import re

import networkx
import pytest
from matplotlib.patches import FancyArrowPatch

import elemspark
from tests.dags import linear
from tests.samples import ROOT, write

# The edge between the two causes is stronger than the one to `x0`.
SLOPES = {("x1", "=wet"): 1.5, ("hose", "=wet"): 1.5, ("=wet", "slips"): 0.7, ("x1", "x0"): 0.2}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    elemspark.fit(linear(SLOPES), directions=True).save(folder / "lake")
    return folder / "lake"


def test_neighbours_has_the_direct_ones_first(lake):
    own = elemspark.load(lake).neighbours("x1")
    assert list(own.neighbour) == ["=wet", "x0", "hose"] and abs(own.weight[2]) > abs(own.weight[1])
    assert list(own.why) == [None, None, "both act on =wet"]


def test_the_summary_has_the_direct_ones_first(cli, tmp_path):
    path = write(linear(SLOPES), tmp_path / "t.parquet")
    out = cli("fit", path, "--out", tmp_path / "lake", "--directions", "--engine", "local").out
    assert "4 of the 5 are direct" in out and "Arrows: 3." in out
    assert re.search(r"x0 +x1 +0\.\d+\nhose +x1 +-0\.\d+ +both act on =wet\n", out)
    assert re.search(r"hose +=wet +1\.\d+ +0\.0\d+ +1 +collider", out)


def test_the_figure_draws_the_arrows_and_explains_the_rest(lake):
    figure = elemspark.load(lake).plot()
    [axes] = figure.axes
    places = {label.get_text(): label.xy for label in axes.texts}
    drawn = {
        tuple(map(tuple, patch._posA_posB)) for patch in axes.patches if isinstance(patch, FancyArrowPatch)
    }
    assert drawn == {(places[cause], places[effect]) for cause, effect in list(SLOPES)[:3]}
    assert [text.get_text() for text in figure.texts] == ["Not direct:\nhose and x1: both act on =wet"]
    assert sum(line.get_linestyle() != "-" for line in axes.lines) == 1


def test_the_exports_are_directed_unless_the_edges_are_asked_for(cli, lake, tmp_path):
    expected = elemspark.load(lake).to_networkx()
    assert isinstance(expected, networkx.DiGraph) and set(expected.edges) == set(list(SLOPES)[:3])
    assert set(expected) == {"x0", "x1", "hose", "=wet", "slips"}
    for name, read in (("g.graphml", networkx.read_graphml), ("g.gml", networkx.read_gml)):
        for _ in range(2):  # the second replaces the first
            cli("export", lake, "--out", tmp_path / name)
        assert read(tmp_path / name).is_directed() and dict(read(tmp_path / name).edges) == dict(
            expected.edges
        )
        cli("export", lake, "--out", tmp_path / name, "--edges")
        assert read(tmp_path / name).edges["x1", "hose"]["via"] == "=wet"
    for more, column, cells in (([], "basis", {"collider", "meek"}), (["--edges"], "via", {"", "'=wet"})):
        cli("export", lake, "--out", tmp_path / "t.csv", *more)
        assert {row[column] for row in csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text()))} == cells


def test_a_run_without_arrows_has_no_directed_graph():
    network = elemspark.fit(linear(SLOPES, 500))
    assert not network.to_networkx().is_directed()
    with pytest.raises(elemspark.InputError, match="no arrows"):
        network.to_networkx(directed=True)


def test_the_cookbook(cli, lake):
    def answer(title):
        sql = re.search(f"## {title}.*?```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.DOTALL)[
            1
        ]
        return json.loads(cli("sql", lake, sql.replace("'y'", "'slips'"), "--format", "json").out)

    assert [row["neighbour"] for row in answer("The neighbours")] == ["=wet", "x0", "hose"]
    assert [row["why"] for row in answer("Why an edge")] == ["both act on =wet"]
    assert {row["cause"]: row["steps"] for row in answer("What drives")} == {"=wet": 1, "x1": 2, "hose": 2}
