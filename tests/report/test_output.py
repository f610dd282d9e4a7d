"""A page or an export replaces an earlier one at once, and never another file."""

import os
from pathlib import Path

import networkx
import pytest

import elemspark
from elemspark.util.files import ArrowFiles
from tests.samples import files_in, planted
from tests.series.tables import planted_series


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows").mkdir()
    planted()[0].to_pandas().to_csv("rows/mine.csv", index=False)
    return tmp_path / "rows"


OUTPUTS = [("export", "edges.csv"), ("export", "graph.graphml"), ("report", "page.html")]


@pytest.mark.parametrize(("command", "out"), OUTPUTS)
def test_an_output_replaces_an_empty_file_and_that_of_any_run(cli, rows, command, out):
    frame = planted_series()[0].rename(columns={"x0": "température"})
    networks = [elemspark.fit(frame, time="t"), elemspark.diff(frame, frame), elemspark.fit(frame[["x1"]])]
    networks.append(elemspark.fit(planted(kind="mixed")[0], by="x1"))
    Path(out).touch()
    for at, network in enumerate([*networks, networks[0]]):
        before = Path(out).read_bytes()
        network.save(f"lake{at}")
        cli(command, f"lake{at}", "--out", out)
        assert Path(out).read_bytes() != before


@pytest.mark.parametrize(("command", "out"), OUTPUTS)
def test_no_other_file_is_replaced(cli, rows, command, out):
    cli("fit", "rows", "--out", "lake", "--engine", "local")
    networkx.write_graphml(networkx.path_graph(3), "theirs")
    others = [
        (rows / "mine.csv").read_bytes(),
        Path("theirs").read_bytes(),
        b"source,target,weight\r\na,b,1\r\n",
        b"source,target,weight,theta,q_value,my remarks\r\na,b,1,1,0,check this\r\n",
        b"<!doctype html><title>Sales, 2026-03-02</title>",
        bytes(range(256)),
    ]
    for content in others:
        Path(out).write_bytes(content)
        assert "Choose another --out" in cli(command, "lake", "--out", out, expect=2).err
        assert Path(out).read_bytes() == content


def test_a_write_that_fails_leaves_the_earlier_file(cli, rows, monkeypatch, tmp_path):
    cli("fit", "rows", "--out", "lake", "--engine", "local")
    cli("export", "lake", "--out", "edges.csv")
    os.chmod("edges.csv", 0o600)
    cli("export", "lake", "--out", "edges.csv")
    assert os.stat("edges.csv").st_mode & 0o777 == 0o600
    before, write = files_in(tmp_path), ArrowFiles.write

    def filling_the_disk(self, path, data):
        write(self, path, data[:10])
        raise OSError("No space left on device")

    monkeypatch.setattr(ArrowFiles, "write", filling_the_disk)
    assert "No space left" in cli("export", "lake", "--out", "edges.csv", expect=2).err
    assert files_in(tmp_path) == before
