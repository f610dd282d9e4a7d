import json

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.model.schemas import TABLES
from tests.samples import ROOT, assert_same_network, files_in, flags, planted, precision_and_f1, public


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sp500", "bn-alarm"])
def test_elementary_runs_on_the_direct_reader_and_duckdb_reads_the_lake(engine, cli, tmp_path, name):
    path = public(f"{name}/data.parquet")
    assert (
        "direct reader"
        in cli("fit", path, "--out", tmp_path, "--method", "elementary", "--engine", engine).out
    )
    counts = {
        table: duckdb.sql(f"SELECT count(*) FROM read_parquet('{tmp_path}/{table}/**/*')").fetchall()[0][0]
        for table in TABLES
    }
    [(n_edges, lam)] = duckdb.sql(f"SELECT n_edges, lam FROM '{tmp_path}/runs/*.parquet'").fetchall()
    assert (
        counts["edges"] == n_edges > 0 and lam > 0 and counts["nodes"] == pq.read_metadata(path).num_columns
    )
    here, saved = elemspark.fit(pq.read_table(path), method="elementary"), elemspark.load(tmp_path)
    assert_same_network(saved, here)
    assert len(saved.potentials) == len(here.potentials) and (saved.edges.source < saved.edges.target).all()


@pytest.mark.parametrize(("graph", "kind"), [("hub", "gaussian"), ("grid", "discrete"), ("chain", "mixed")])
def test_a_simulated_graph_is_found(engine, cli, tmp_path, graph, kind):
    shape = ("--graph", graph, "--kind", kind, "--rows", 4000, "--variables", 25)
    cli("simulate", "--out", tmp_path, *shape, "--engine", engine)
    summary = cli("fit", tmp_path / "data", "--out", tmp_path / "lake", "--engine", engine).out
    assert elemspark.load(tmp_path / "lake").run["engine"] == engine and f"{engine} engine" in summary
    assert summary.startswith("4,000 rows, 25 variables") and len(summary.splitlines()) == 17
    truth = set(pd.read_csv(tmp_path / "truth.csv").itertuples(index=False, name=None))
    assert precision_and_f1(elemspark.load(tmp_path / "lake"), truth)[1] > 0.9


@pytest.mark.parametrize("config", sorted(ROOT.glob("conf/*.toml")), ids=lambda path: path.stem)
def test_example_settings_work_and_flags_override_them(spark, cli, tmp_path, config):
    pq.write_table(
        planted(kind="discrete" if "categorical" in config.name else "gaussian")[0], tmp_path / "t.parquet"
    )
    cli("fit", tmp_path / "t.parquet", "--out", tmp_path / "lake", "--config", config, "--fdr", 0.2)
    run = elemspark.load(tmp_path / "lake").run
    assert json.loads(run["settings"])["fdr"] == 0.2 and run["n_edges"] > 0
    assert (run["method"] == "elementary") == ("elementary" in config.name)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("faults"), planted()[0]
    tables = {
        "good": table,
        "empty": table.slice(0, 0),
        "infinite": table.append_column("bad", [[1.0, np.inf] * 300]),
        "huge": table.append_column("bad", [np.linspace(0, 1e200, 600)]),
        "twice": table.append_column("x0", table["x1"]),
        "nested": pa.table({"s": [{"a": 1}]}),
        "constant": pa.table({"a": [1, 1], "b": ["x", "x"]}),
    }
    for name, content in tables.items():
        pq.write_table(content, folder / f"{name}.parquet")
    (folder / "cut.parquet").write_bytes((folder / "good.parquet").read_bytes()[:-100])
    elemspark.fit(table).save(folder / "lake")
    return folder


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("absent", [], "Nothing exists at"),
        ("empty", [], "no rows"),
        ("infinite", [], "'bad' are infinite"),
        ("infinite", ["--transform", "rank", "--plan", "off"], "'bad' are infinite"),
        ("huge", [], "squares overflow"),
        ("twice", [], "more than one column named 'x0'"),
        ("nested", [], "No column is usable"),
        ("constant", [], "constant: 'a', 'b'"),
        ("cut", [], "cut.parquet is cut short"),
        ("good", ["--columns", "x0,X1"], "Did you mean 'x1'"),
        ("good", ["--where", "x9 > 0"], "--where is not a valid condition"),
        ("good", ["--where", "x0 > 99"], "no rows"),
        ("good", ["--where", "x0 >"], "--where is not a valid condition"),
        ("good", ["--where", "x0 + 1"], "--where is not a valid condition"),
    ],
)
def test_bad_input_exits_2_and_leaves_the_lake_as_it_was(way, cli, faults, name, more, message):
    before = files_in(faults / "lake")
    assert (
        message
        in cli("fit", faults / f"{name}.parquet", "--out", faults / "lake", *more, *flags(way), expect=2).err
    )
    assert files_in(faults / "lake") == before


def test_a_bad_table_name_or_destination_is_refused(spark, cli, faults):
    good = faults / "good.parquet"
    assert "is not a lake" in cli("fit", good, "--out", faults, expect=2).err
    assert "is a file" in cli("fit", good, "--out", good, expect=2).err
    assert "Cannot write" in cli("fit", good, "--out", good / "lake", expect=2).err
    assert "catalog" in cli("fit", "table:nonesuch", "--out", faults / "new", expect=2).err
    for more, remedy in (
        (("--where", "sin(x0) > 0", "--reader", "direct"), "--reader auto"),
        (("--input-format", "nonesuch"), "spark.jars.packages"),
    ):
        assert remedy in cli("fit", good, "--out", faults / "new", *more, expect=2).err
    assert not (faults / "new").exists()


def test_all_mistakes_in_the_settings_are_reported_together(cli, tmp_path):
    (tmp_path / "run.toml").write_text('min_wieght = 0.1\nmissing = "skip"\n')
    mistakes = (
        "--config",
        tmp_path / "run.toml",
        "--fdr",
        2,
        "--nu",
        0.1,
        "--exclud",
        "a",
        "--as-of",
        "yesterday",
    )
    error = cli("fit", "t.parquet", *mistakes, expect=2).err
    for part in (
        "'min_weight'?",
        "--missing cannot be 'skip'",
        "--fdr cannot be '2'",
        "--method elementary",
        "'--exclude'?",
        "not a date",
        "--out is needed",
    ):
        assert part in error


def test_credentials_reach_neither_the_run_nor_a_message(spark, cli, faults, tmp_path):
    secrets = ("--conf", "spark.hadoop.fs.s3a.secret.key=hunter22", "--option", "password=hunter22")
    cli("fit", faults / "good.parquet", "--out", tmp_path, *secrets)
    assert "hunter22" not in str(elemspark.load(tmp_path).run)
    assert "hunter22" not in cli("fit", faults / "hunter22.csv", "--out", tmp_path, *secrets, expect=2).err
