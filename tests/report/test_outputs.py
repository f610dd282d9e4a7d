import csv
import subprocess
import sys

import networkx
import pytest

import elemspark
from tests.samples import assert_same_network, planted, weights

HOSTILE = ["</script><b>x", "=1+1", 'é, "quoted"']


@pytest.fixture
def network(tmp_path):
    table = planted(kind="mixed", n=2000)[0]
    found = elemspark.fit(
        table.rename_columns([*HOSTILE, *table.column_names[3:]]).append_column("flat", [[1] * 2000])
    )
    found.save(tmp_path / "lake")
    return found


def test_graphml_reads_back_whole(cli, tmp_path, network):
    cli("export", tmp_path / "lake", "--out", tmp_path / "g.graphml")
    graph, expected = networkx.read_graphml(tmp_path / "g.graphml"), network.to_networkx()
    assert dict(graph.nodes(data=True)) == dict(expected.nodes(data=True)) and set(HOSTILE) < set(graph)
    assert {tuple(sorted((a, b))): w for a, b, w in graph.edges(data="weight")} == weights(network)


def test_csv_holds_no_formula(cli, tmp_path, network):
    cli("export", tmp_path / "lake", "--out", tmp_path / "e.csv")
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text("utf-8-sig").splitlines()))
    assert {row[end] for row in rows for end in ("source", "target")} >= {"'=1+1", HOSTILE[0], HOSTILE[2]}
    assert [float(row["weight"]) for row in rows] == list(network.edges.weight)
    assert (
        ".graphml, .gml or .csv"
        in cli("export", tmp_path / "lake", "--out", tmp_path / "e.xlsx", expect=2).err
    )


def test_a_saved_network_loads_the_same(tmp_path, network):
    loaded = elemspark.load(tmp_path / "lake")
    assert all(loaded.tables[name].equals(table) for name, table in network.tables.items())
    assert_same_network(loaded, network)
    with pytest.raises(elemspark.InputError, match="numeric columns"):
        loaded.precision()


def test_pandas_needs_no_jvm():
    code = (
        "import sys, numpy, pandas, elemspark, psutil;"
        "elemspark.fit(pandas.DataFrame(numpy.random.default_rng(0).normal(size=(1000, 50))));"
        "print('pyspark' in sys.modules, psutil.Process().children())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False []\n"
