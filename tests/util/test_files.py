import ntpath
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import fs

import elemspark
from elemspark.lake.checksums import from_parquet
from elemspark.lake.runs import Lake
from elemspark.util.files import ArrowFiles, is_local, locate, s3_region
from tests.samples import ROOT, assert_same_network, planted


def test_the_caller_frees_the_bytes_of_a_stored_table_so_that_exiting_at_once_is_safe():
    stored, freed_by = next((ROOT / "tests/format1").glob("*/runs/*.parquet")).read_bytes(), []

    def read():
        own = np.frombuffer(stored, np.uint8).copy()
        weakref.finalize(own, lambda: freed_by.append(threading.get_ident()))
        return pa.py_buffer(own)

    for _ in range(500):
        assert len(from_parquet(read())) == 1
    assert freed_by == [threading.get_ident()] * 500


@pytest.mark.parametrize("location", ["dbfs:/x", "hdfs:/x", "hdfs:///x", "viewfs://all/x", "abfss://a@b/x"])
def test_a_uri_is_not_a_local_path(location):
    assert not is_local(location)


@pytest.mark.parametrize("location", ["/a/x", "file:/a/x", "file:///a/x", "file://localhost/a/x"])
def test_each_name_of_a_local_path(location):
    assert is_local(location) and locate(location)[1] == "/a/x"


def test_a_name_with_a_colon_is_local():
    assert all(map(is_local, ["C:/x", "a:b.csv", "at=10:30/x", "./hdfs:/x"]))


def test_a_store_that_only_spark_reaches_says_so_and_makes_no_local_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ROOT / "tests/format1/rows.parquet"
    assert "--engine spark" in cli("fit", rows, "--out", "dbfs:/x", "--engine", "local", expect=2).err
    assert not list(tmp_path.iterdir())


def test_azures_container_is_the_first_folder_for_pyarrow():
    files, path = locate(uri := "abfss://box@account.dfs.core.windows.net/lake/edges")
    assert (path, files.inner(path)) == (uri, "box/lake/edges")
    assert files.inner(path) == fs.FileSystem.from_uri(uri)[1]


@pytest.mark.parametrize(
    ("endpoint", "region"),
    [
        (None, "ap-south-1"),
        ("https://s3.eu-west-2.amazonaws.com", "eu-west-2"),
        ("https://bucket.vpce-1a.s3.us-gov-west-1.vpce.amazonaws.com", "us-gov-west-1"),
        ("http://127.0.0.1:9000", None),
    ],
)
def test_a_buckets_region_is_asked_for_and_not_guessed(monkeypatch, endpoint, region):
    monkeypatch.setattr(fs, "resolve_s3_region", {"bucket": "ap-south-1"}.get)
    assert s3_region("bucket", endpoint) == region


@pytest.mark.parametrize("location", ["C:/a/x", "C:\\a\\x", "file:/C:/a/x", "file:///C:/a/x"])
def test_each_name_of_a_path_on_windows(monkeypatch, location):
    monkeypatch.setattr("elemspark.util.files.os", SimpleNamespace(path=ntpath, sep="\\"))
    assert locate(location)[1] == "C:/a/x"


def test_a_commit_needs_no_move_from_its_store(tmp_path):
    class WithoutMoves(fs.LocalFileSystem):
        def move(self, source, target):
            raise pa.ArrowNotImplementedError("as on Azure with no hierarchical namespace")

    network = elemspark.fit(planted()[0])
    Lake(ArrowFiles(WithoutMoves()), str(tmp_path)).publish(network)
    assert_same_network(elemspark.load(tmp_path), network)
