"""The rows that a scan keeps."""

import random
from collections import defaultdict
from functools import reduce
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv

from elemspark.lake import stored_sample
from elemspark.summaries.moments import Moments
from elemspark.summaries.sample import MOST_BYTES, Sampling, bands_for, sample_size
from elemspark.table.batch import Batch
from tests.samples import summary_of, with_missing, write

N = 6000
CELLS = np.random.default_rng(0).normal(size=(N, 2))
CELLS[4321, 1] = 500


def sampled(cuts, order):
    sampling, bounds = Sampling(Moments(2**20), 1024), [0, *sorted(cuts), N]
    states = [
        sampling.add(
            None, Batch(stop - start, ("a", "b"), [CELLS[start:stop]], places=np.arange(start, stop))
        )
        for start, stop in pairwise(bounds)
    ]
    order.shuffle(states)
    return sampling.finish(reduce(sampling.merge, states)).sample()


@given(st.sets(st.integers(1, 59).map(lambda at: 101 * at), max_size=6), st.randoms())
def test_any_cut_and_order_of_tasks_keeps_the_same_rows(cuts, order):
    sample, whole = sampled(cuts, order), sampled((), order)
    np.testing.assert_array_equal(sample.rows.places, whole.rows.places)
    np.testing.assert_allclose(sample.rows.numbers.T, CELLS[sample.rows.places], rtol=1e-6)
    assert sample.outliers.places.tolist() == [4321]


@pytest.mark.parametrize("n_bands", [1, 2, 5])
def test_bands_of_columns_merge_apart_into_the_same_sample(n_bands):
    sampling, parts = Sampling(Moments(2**20), 1024, n_bands=n_bands), defaultdict(list)
    for places in np.array_split(np.arange(N), 4):
        state = sampling.add(None, Batch(len(places), ("a", "b"), [CELLS[places]], places=places))
        for label, part in sampling.split(state):
            parts[label].append(part)
    merged = {label: reduce(sampling.merge, own[:: (-1) ** label[1]]) for label, own in parts.items()}
    sample = sampling.join(merged).sample()
    assert len(parts) == sampling.n_parts(2) and sample.outliers.places.tolist() == [4321]
    assert sample.rows.numeric == ("a", "b")
    assert_same_sample(sample, sampled((), random.Random(0)))


def test_the_rows_are_contiguous_runs_that_are_spread_evenly():
    places = summary_of({"a": CELLS[:, 0]}, sample=1024).sample.rows.places
    assert len(places) == 1024 and set(np.bincount(places // 4)) == {0, 4}
    assert np.ptp(np.bincount(places // (N // 10))) <= 12


@pytest.mark.parametrize("p", [1, 100, 5000, 10**6])
def test_the_sample_is_bounded_at_any_width(p):
    assert 0 < 8 * p * sample_size(10**9, p, 0) <= MOST_BYTES


def test_a_large_offset_does_not_cost_the_sample_its_digits():
    values = 1e9 + CELLS[:, 0]
    np.testing.assert_array_equal(summary_of({"a": values}).sample.rows.numbers[0], values)


def mixed_rows():
    day = np.arange(N) // 2000
    return with_missing(pa.table({"a": CELLS[:, 0], "c": (day + np.arange(N) % 3).astype(str)}), 0.1), day


def assert_same_sample(actual, expected):
    assert 500 < len(expected.rows) <= 1024
    for part in ("places", "numbers", "tags"):
        np.testing.assert_array_equal(getattr(actual.rows, part), getattr(expected.rows, part))


@pytest.mark.spark
@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("parquet", {}),
        ("parquet", {"reader": "general"}),
        ("parquet", {"where": "day > 0 AND a < 1", "exclude": "day"}),
        ("csv", {"categorical": "c"}),
    ],
)
def test_spark_keeps_the_rows_that_the_local_engine_does(spark, tmp_path, form, settings):
    table, day = mixed_rows()
    for one in range(3):
        path = write(table.filter(day == one), tmp_path / f"day={one}/a b.parquet", row_group_size=700)
        if form == "csv":
            path.unlink()
            csv.write_csv(table.filter(day == one), path.with_suffix(".csv"))
    here = summary_of(tmp_path, sample=1024, **settings | {"engine": "local", "reader": "auto"})
    assert_same_sample(summary_of(tmp_path, sample=1024, engine="spark", **settings).sample, here.sample)


@pytest.mark.spark
def test_a_sample_of_several_bands_comes_back_whole_and_leaves_no_rows_on_disk(spark, tmp_path):
    from pyspark import SparkFiles

    cells = np.random.default_rng(0).normal(size=(50, 100_000)).astype(np.float32)
    write(
        pa.table({f"x{at}": own for at, own in enumerate(cells)}), tmp_path / "t.parquet", row_group_size=9000
    )
    assert bands_for(100_000, 50, 0) == 2
    np.testing.assert_array_equal(summary_of(tmp_path, engine="spark").sample.rows.numbers, cells)
    assert not list(Path(SparkFiles.getRootDirectory()).glob("elemspark-*"))


def test_a_sample_survives_storage():
    sample = summary_of(mixed_rows()[0], sample=1024).sample
    assert_same_sample(stored_sample.from_table(stored_sample.to_table(sample), N), sample)
