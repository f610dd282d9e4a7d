"""A page or an export replaces an earlier one at once, and never the rows."""

import os

import pytest

import elemspark
from elemspark.lake.files import ArrowFiles
from tests.samples import files_in, planted


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows").mkdir()
    planted()[0].to_pandas().to_csv("rows/mine.csv", index=False)
    return tmp_path / "rows"


@pytest.mark.parametrize("data", ["rows/mine.csv", "rows", "rows/m*.csv", "stats"])
def test_the_input_is_not_overwritten_by_any_of_its_names(cli, rows, monkeypatch, data):
    cli("summarize", "rows", "--out", "stats", "--engine", "local")
    cli("fit", *["--stats"] * (data == "stats"), data, "--out", "lake", "--engine", "local")
    os.symlink(rows / "mine.csv", "link.html")
    os.link(rows / "mine.csv", "hard.csv")
    before = files_in(rows)
    monkeypatch.chdir(rows)
    for command, out in (("export", "mine.csv"), ("export", "../hard.csv"), ("report", "../link.html")):
        assert "Choose another --out" in cli(command, "../lake", "--out", out, expect=2).err
    with pytest.raises(elemspark.InputError, match="among the rows"):
        elemspark.load("../lake").report("../link.html")
    assert files_in(rows) == before
    for _ in range(2):
        cli("export", "../lake", "--out", "../edges.csv")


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
