"""Every example of the manual and of --help runs, and prints what its page shows."""

import re
import shutil
import sys

import pandas as pd
import pytest

import elemspark
from elemspark.cli.arguments import parser_of
from elemspark.cli.help_texts import HELP
from tests.manual import claims
from tests.manual.reader import BLOCK, PAGES, Reader, shows
from tests.samples import PUBLIC, ROOT, public

# This page starts a session, which every later fit in the process would then use.
WITH_SPARK = ROOT / "docs/python.md"
WITH_EXAMPLES = sorted((page for page in PAGES if BLOCK.search(page.read_text())), key=WITH_SPARK.__eq__)


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    """What a reader has after the tutorial's first fit."""
    folder, tutorial = tmp_path_factory.mktemp("census"), (ROOT / "docs/tutorial.md").read_text()
    header = re.search(r"echo (\S+) > header.csv", tutorial)[1]
    (folder / "census.csv").write_text(f"{header}\n{public('adult/adult_raw.csv').read_text()}")
    elemspark.fit(folder / "census.csv", engine="local").save(folder / "lake")
    return folder


@pytest.fixture
def reader(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")  # as in an active environment
    return Reader(cli)


def test_the_examples_of_help_run_one_after_another(reader, tmp_path):
    reader.run("elemspark simulate --out made --variables 6")
    (tmp_path / "made/data").rename(tmp_path / "events")
    pd.read_parquet("events").to_csv("events.csv", index=False)
    top = reader.run(f"{sys.executable} -m elemspark --help")
    for name, text in [("", top), *((name, parser_of(name).format_help()) for name in HELP)]:
        examples = re.findall(rf"^  (elemspark {name}.*)", text, re.MULTILINE)
        assert examples and all(map(reader.run, examples))


def test_help_has_the_common_options_first_and_explains_every_one():
    for name in HELP:
        assert all(action.help for action in parser_of(name)._actions), name
    text = parser_of("fit").format_help()
    first_screen = "\n".join(text.splitlines()[:30])
    assert all(f"  {flag} " in first_screen for flag in ("--out", "--exclude", "--where", "--fdr"))
    assert "--ridge" in text and "--ridge" not in first_screen


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_page(reader, page, tmp_path, monkeypatch, request):
    text = page.read_text()
    if page.stem == "tutorial":  # which has its reader install elemspark and download one file
        monkeypatch.setenv("HOME", str(tmp_path))
        (tmp_path / "elemspark-env").symlink_to(sys.prefix)
        (tmp_path / "census").mkdir()
        shutil.copy(public("adult/adult_raw.csv"), tmp_path / "census/adult.data")
    elif "census.csv" in text or page.stem == "explore":
        shutil.copytree(request.getfixturevalue("census"), tmp_path, dirs_exist_ok=True)
    if page.parent.name == "guides":
        public("adult")
        for folder in PUBLIC.iterdir():
            (tmp_path / folder.name).symlink_to(folder)
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    if page == WITH_SPARK:
        request.addfinalizer(lambda: "spark" in reader.names and reader.names["spark"].stop())
    reader.follow(page)
    if check := getattr(claims, page.stem.lower(), None):
        check(reader.names)


def test_an_output_that_differs_would_be_noticed():
    printed = "source  weight\nx1   0.25\nx2   0.50\n"
    assert shows(printed, "source weight\n...\nx2 0...")
    assert not any(shows(printed, shown) for shown in ("x1 0.26", "x1", "x2 ...\nx1 ..."))
