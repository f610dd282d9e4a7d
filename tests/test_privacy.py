"""Recognisable identifiers and values are planted in a table, and then sought in all that is written."""

import base64
import json
import re
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.lake.slices import Slice, Slices
from elemspark.ml import NetworkEstimator
from elemspark.util.files import locate
from tests.samples import ROOT, flags, noticed, planted, statistics_of, weights, write

N = 2000
TEXTS = r"987-65-\d+|person\d+@|tenant-\d+|badge \d+"
MODES = {
    "plain": [],
    "tiles": ["--solver", "tiles"],
    "rank": ["--transform", "rank"],
    "curves": ["--transform", "curves"],
    "adjust": ["--adjust", "office"],
    "weights": ["--weights", "w"],
    "time": ["--time", "t"],
    "time and rank": ["--time", "t", "--transform", "rank"],
    "entity": ["--entity", "tenant"],
    "panel": ["--time", "t", "--entity", "tenant"],
    "by": ["--by", "office"],
    "time, by and weights": ["--time", "t", "--by", "office", "--weights", "w", "--missing", "level"],
    "entity and curves": ["--entity", "tenant", "--transform", "curves", "--weights", "w"],
    "long": ["--long", "ssn,variable,value"],
    "long and time": ["--long", "t,variable,value", "--time", "t"],
}


def people():
    """Each salary is one row's own. So are an office, a gap, a bonus, a flag and each five minutes."""
    rng, at = np.random.default_rng(0), np.arange(N)
    frame = planted(p=4, n=N)[0].to_pandas()
    return frame.assign(
        salary=(5e4 + 1e4 * (frame.x0 + rng.normal(size=N))).round(2),
        ssn=[f"987-65-{row:04}" for row in at],
        email=[f"person{who}@corp.example" for who in rng.integers(0, 400, N)],
        tenant=[f"tenant-{who}" for who in rng.integers(0, 300, N)],
        badge=pd.Categorical([f"badge {who}" for who in rng.integers(0, 500, N)], ordered=True),
        customer_id=rng.integers(7_000_000, 7_000_300, N),
        office=np.where(at == 700, "remote", rng.choice(["north", "south"], N)),
        x3=frame.x3.mask(at == 800),
        bonus=np.where(at == 900, 123_456.78, np.nan),
        fined=1.0 * (at == 1000),
        w=rng.uniform(0.5, 2, N),
        t=pd.date_range("2026-03-02", periods=N, freq="5min"),
    )


def texts_in(folder):
    """Of every file, with the page's packed data unpacked."""
    for path in filter(Path.is_file, folder.rglob("*")):
        is_table = path.suffix == ".parquet"
        yield (text := str(pq.read_table(path).to_pydict()) if is_table else path.read_text(errors="replace"))
        for packed in re.findall(r"[A-Za-z0-9+/=]{500,}", "" if is_table else text):
            with suppress(zlib.error, ValueError):
                yield zlib.decompress(base64.b64decode(packed), 47).decode(errors="replace")


def numbers_in(folder):
    found = []
    for table in map(pq.read_table, folder.rglob("*.parquet")):
        for column in table.columns:
            if pa.types.is_floating(column.type):
                found.append(column.drop_null().to_numpy())
            elif pa.types.is_binary(column.type):
                cells = (cell for cell in column.drop_null().to_pylist() if len(cell) % 8 == 0)
                found += [np.frombuffer(cell, "<f8") for cell in cells]
    return np.concatenate(found)


def n_read_back(folder, values, mean):
    """How many values are stored: as they are, or less the mean or any stored number that is near it."""
    stored = numbers_in(folder)
    stored = np.unique(stored[np.abs(np.nan_to_num(stored, nan=np.inf)) < 1e7])
    centres = [0, *stored[(np.abs(stored - mean) < 0.05 * mean) & (stored % 1 > 0)][:20]]
    nearest = (
        np.abs(
            stored[np.searchsorted(stored, values - centre - 1e-7).clip(max=len(stored) - 1)]
            - values
            + centre
        )
        for centre in centres
    )
    return int(np.any([distance < 1e-7 for distance in nearest], axis=0).sum())


def assert_nothing_is_found(cli, folder, mode, way):
    frame, options, out = people(), [*MODES[mode], *flags(way)], folder / "out"
    if "long" in mode:
        numbers = ["x0", "x1", "x2", "x3", "salary", "bonus", "fined"]
        frame = frame.melt(["ssn", "t"], numbers).query("value != 0")
    rows = write(frame, folder / "rows.parquet", coerce_timestamps="us")
    lines = [["fit", rows, "--out", out / "lake", *options]]
    if mode != "tiles":
        lines += [
            ["summarize", rows, "--out", out / "stats", *options],
            ["update", rows, "--out", out / "followed", *options],
            ["score", rows, "--model", out / "lake", "--out", folder / "scores", "--alarm-rate", 0.2],
            ["explain", rows, "--model", out / "lake", "--report", out / "incident.html"],
            ["fit", "--stats", out / "stats", "--out", out / "merged"],
            ["diff", "--before", out / "stats", "--after", rows, "--out", out / "changes", *options],
            ["report", out / "merged", "--out", out / "merged.html"],
            ["report", out / "changes", "--out", out / "changes.html"],
        ]
    lines += [["export", out / "lake", "--out", out / name] for name in ("edges.csv", "graph.graphml")]
    lines += [["report", out / "lake", "--out", out / "page.html"]]
    outcomes = [cli(*line, "--verbose") for line in lines]
    assert ("salary", "x0") in weights(elemspark.load(out / "lake"))
    texts = [*texts_in(out), *(one.out + one.err for one in outcomes)]
    assert {found for text in texts for found in re.findall(TEXTS, text)} == set()
    private = people()
    values = np.concatenate([private.salary, private.bonus.dropna(), private.customer_id.unique()])
    assert n_read_back(out, values, private.salary.mean()) == 0


@pytest.mark.sweep
@pytest.mark.parametrize("mode", MODES)
def test_no_output_holds_an_identifier_or_a_value(cli, tmp_path, mode):
    assert_nothing_is_found(cli, tmp_path, mode, {"engine": "local"})


@pytest.mark.parametrize("reader", ["direct", "general"])
def test_nor_does_one_that_spark_made(spark, cli, tmp_path, reader):
    assert_nothing_is_found(cli, tmp_path, "plain", {"engine": "spark", "reader": reader})


def test_nor_does_a_saved_stage(spark, tmp_path):
    frame = people()
    rows = spark.read.parquet(str(write(frame, tmp_path / "rows.parquet", coerce_timestamps="us")))
    NetworkEstimator(transform="rank").fit(rows).save(str(tmp_path / "model"))
    assert not any(re.search(TEXTS, text) for text in texts_in(tmp_path / "model"))
    assert n_read_back(tmp_path / "model", frame.salary.to_numpy(), frame.salary.mean()) == 0


def saved(folder):
    store = Slices(*locate(str(folder)))
    return Slice(store, store.records()[-1])


def test_kept_rows_hold_values_but_no_identifier(tmp_path):
    frame = people()
    elemspark.summarize(frame, tmp_path, keep_sample=True)
    rows = saved(tmp_path).sample(N).rows
    np.testing.assert_allclose(rows.numbers[rows.numeric.index("salary")], frame.salary, rtol=1e-6)
    assert not any(re.search(TEXTS, text) for text in texts_in(tmp_path))
    tags = rows.tags[rows.tagged.index("customer_id")]
    assert np.abs(tags - frame.customer_id).min() > 1
    assert pd.factorize(tags)[0].tolist() == pd.factorize(frame.customer_id)[0].tolist()


def test_customers_recur_across_the_samples_of_formats_2_and_3(tmp_path, monkeypatch):
    frame = people()[["x0", "x1", "customer_id"]]
    with monkeypatch.context() as patch:
        patch.setattr("elemspark.lake.store.FORMAT_VERSION", 2)
        patch.setattr("elemspark.lake.stored_sample.hashed", lambda sample, names: sample)
        elemspark.summarize(frame, tmp_path / "old", keep_sample=True)
    elemspark.summarize(frame, tmp_path / "new", keep_sample=True)
    np.testing.assert_array_equal(*(saved(tmp_path / name).sample(N).rows.tags for name in ("old", "new")))


@pytest.mark.parametrize("n_rare", [1, 2, 5])
def test_saved_sums_are_those_of_the_table_with_its_rare_levels_relabelled(tmp_path, n_rare):
    frame = planted(p=3)[0].to_pandas().assign(c=["a", "a", "b"] * 200)
    frame.loc[: n_rare - 1, "c"] = [f"own {at}" for at in range(n_rare)]
    elemspark.summarize(frame, tmp_path)
    frame.loc[: n_rare - 1, "c"] = "a" if n_rare < 3 else None
    actual, expected = saved(tmp_path).summary().statistics, statistics_of(frame)
    assert actual.margins.indicators == expected.margins.indicators
    moved = actual.aligned(expected.margins, expected.margins)
    np.testing.assert_allclose(moved.left_by_level, expected.left_by_level, atol=1e-9)


def test_the_row_of_a_lone_gap_or_a_lone_flag_is_not_in_the_sums(tmp_path):
    frame = people()[["x0", "salary", "x3", "fined", "office"]].replace("remote", "north")
    frame.loc[800, "office"] = frame.office.value_counts().idxmin()
    frame["copy"] = frame.x3.fillna(2.5)
    elemspark.summarize(frame, tmp_path)
    sums = saved(tmp_path).summary().statistics
    margins, gap = sums.margins, sums.margins.position["x3", None]
    salary, fined = map(margins.numeric.index, ("salary", "fined"))
    assert sums.left_by_level[:, salary, gap] == pytest.approx([0, frame.salary.var(ddof=0)])
    assert sums.pair_counts[gap, margins.position["office", frame.office[800]]] == 0
    assert sums.products[fined, salary] == 0
    merged, once = elemspark.fit(stats=tmp_path), elemspark.fit(frame, sample=0)
    assert weights(merged) == pytest.approx(weights(once), abs=0.002) and noticed(
        merged, "rare_values_unsaved", "fined"
    )
    assert merged.nodes.status.tolist() == once.nodes.status.tolist()


def test_no_part_of_the_folds_singles_out_a_row(tmp_path):
    """A level's three rows lie far apart, and a part's products would show its rows if it had few."""
    frame = people()[["x0", "x1", "x2", "office", "customer_id"]].replace("remote", "north")
    frame.loc[[100, 900, 1700], "office"] = "remote"
    elemspark.summarize(frame, tmp_path)
    [folds] = saved(tmp_path).summary().folds.values()
    remote, numbers = folds.cells.index(("office", "remote", 0)), [cell[1] is None for cell in folds.cells]
    assert "customer_id" in folds.groups
    for parts in (folds.stretches, *folds.groups.values()):
        assert len(parts) > 8 and parts.mass.min() >= 16
        counts = parts.sums[:, remote] + folds.centre[remote] * parts.mass
        assert counts.sum() == pytest.approx(3, abs=1e-3) and counts.max() < 0.5
        products = parts.products[:, numbers][:, :, numbers]
        sizes = np.sqrt(np.einsum("kii->ki", products))
        assert np.linalg.eigvalsh(products / sizes[:, None] / sizes[:, :, None]).min() > 0.01


@pytest.mark.parametrize("option", ["by", "adjust"])
def test_a_model_does_not_hold_the_row_of_a_level_with_one(option):
    frame = people()[["x0", "salary", "office"]]
    frame.loc[700, "salary"] = 250_000
    terms = elemspark.fit(frame, **{option: "office"}).tables["regressions"].to_pandas()
    slopes = (
        terms.query("name == 'salary' and neighbour == 'office'").set_index("neighbour_level").coefficient
    )
    assert slopes.abs().max() < 1000 and slopes["remote"] == slopes[frame.office.mode()[0]]


def test_a_fit_of_old_slices_passes_on_none_of_their_values():
    frame = pd.read_parquet(ROOT / "tests/format2/rows.parquet")
    held = saved(ROOT / "tests/format2/stats/ranked").read("quantiles")["value"]
    knots = elemspark.fit(stats=ROOT / "tests/format2/stats/ranked").tables["quantiles"]["value"]
    assert np.isin(held, frame.x0).any() and not np.isin(knots, frame.x0).any()


def test_a_small_day_costs_a_category_only_that_day(tmp_path):
    rng = np.random.default_rng(0)
    city = rng.integers(0, 60, 6000)
    frame = pd.DataFrame({"city": city.astype(str), "x": city % 2 + rng.normal(size=6000)})
    for day, rows in enumerate((frame[:200], frame[200:]), 1):
        elemspark.summarize(rows, tmp_path, as_of=f"2026-03-0{day}")
    network = elemspark.fit(stats=tmp_path)
    assert list(weights(network)) == [("city", "x")] and noticed(network, "partly_identifiers", "city")


def test_an_error_shows_only_the_start_of_a_rows_values(cli, tmp_path):
    frame = people()[["ssn", "email", "salary", "x0"]]
    (tmp_path / "t.csv").write_text(frame.to_csv(index=False) + "987-65-0001,person7@corp.example\n")
    (tmp_path / "t.jsonl").write_text(json.dumps({"x": 1}) + '\n{"ssn": "987-65-0001", "x":\n')
    write(pd.concat([frame, frame[:1]]).melt("ssn", ["x0", "salary"]), tmp_path / "t.parquet")
    for name, *options in (["t.csv"], ["t.jsonl"], ["t.parquet", "--long", "ssn,variable,value"]):
        said = cli(
            "fit", tmp_path / name, "--out", tmp_path / "lake", "--engine", "local", *options, expect=2
        ).err
        assert "987…" in said and not re.search(TEXTS, said)
