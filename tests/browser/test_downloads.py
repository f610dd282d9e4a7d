"""Whatever is on screen can be saved, with the same numbers."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import elemspark
from tests.browser.visitor import number
from tests.report.runs import HOSTILE, NIGHTS, SHOPS
from tests.samples import planted

VIEWS = {
    "adult": [{}, {"view": "table"}, {"view": "edge", "source": "income", "target": "occupation"}],
    "series": [{}, {"view": "variable", "name": "m1"}, {"view": "community", "number": 1}],
    "diff": [{}],
    "segments": [{"view": "segments"}, {"view": "edge", "source": "x_a", "target": "x_b"}],
    "factors": [{"view": "factors"}],
    "broken": [{}, {"view": "edge", "source": "x_a", "target": "x_b"}],
}


def test_every_table_and_picture_has_a_download(visitor, made):
    has_button = "[...one.closest('.listing, section, figure').querySelectorAll('button')].some((button) => \
        /^(Download CSV|Save image)$/.test(button.textContent))"
    for run, views in VIEWS.items():
        for address in views:
            visitor.open(made(run)[1], **address)
            assert set(visitor.each("main table, .picture", has_button)) == {True}, (run, address)


def test_a_change_beyond_one_is_saved_as_it_is_shown(visitor, made):
    network, page = made("diff")
    visitor.open(page, view="table")
    saved = visitor.csv("#edges", "edges")
    assert network.edges.weight.min() == -1 > saved.weight[0]
    assert list(saved.weight) == list(saved.weight_after - saved.weight_before)
    assert [row[3:7] for row in visitor.rows("#edges")] == [
        [
            *map(number, (row.weight_before, row.weight_after, row.weight)),
            f"{number(row.low)} to {number(row.high)}",
        ]
        for row in saved.itertuples()
    ]


def test_the_comparison_of_segments_is_saved_with_every_segment(visitor, made):
    network, page = made("segments")
    visitor.open(page, view="segments")
    [saved] = visitor.csv("#differing", "differing").to_dict("records")
    own = network.segments.query("source == 'x_a'").set_index("segment").weight
    assert {shop: saved[shop] for shop in SHOPS if not np.isnan(saved[shop])} == own.to_dict()
    assert saved["q_differs"] == network.edges.set_index("source").q_differs["x_a"]
    assert visitor.download("Save image", "network.png", "#segments").startswith(b"\x89PNG")


def test_neighbours_levels_and_history_are_saved(visitor, made):
    network, page = made("adult")
    visitor.open(page, view="variable", name="income")
    assert list(visitor.csv("#neighbours", "neighbours").weight) == list(network.neighbours("income").weight)
    visitor.open(page, view="edge", source="income", target="occupation")
    saved = visitor.csv("#levels", "levels")
    assert [[row[0], *(number(x, 2) for x in row[1:])] for row in saved.values] == visitor.rows("#heat")
    visitor.open(made("nightly")[1], view="edge", source="x_a", target="x_b")
    visitor.choose("#history summary")
    assert list(visitor.csv("#history", "history").weight.fillna(0)) == pytest.approx(NIGHTS, abs=0.06)


def test_the_download_keeps_names_as_text_as_export_does(visitor, made, cli, tmp_path):
    page = made("hostile")[1]
    cli("export", page.parent / "lake", "--out", tmp_path / "edges.csv")
    visitor.open(page, view="table")
    content = visitor.download("Download CSV", "edges.csv")
    saved, exported = pd.read_csv(io.BytesIO(content)), pd.read_csv(tmp_path / "edges.csv")
    shared = ["source", "target", "weight", "signed", "std_error", "q_value"]
    pd.testing.assert_frame_equal(saved[shared], exported[shared])
    assert content.startswith(b"\xef\xbb\xbf") and {"'=1+1", HOSTILE[3]} <= {*saved.source, *saved.target}


def test_names_stay_text_in_libreoffice(visitor, tmp_path):
    """It is told to detect dates and to run formulas. The plain CSV shows that it then does both."""
    names = [
        "=1+1",
        "001",
        "1e5",
        "1.50",
        "3/4",
        "50%",
        "-7",
        "@home",
        "Mar 2",
        "1234567890123456789",
        "plain",
    ]
    network = elemspark.fit(planted("chain", p=len(names), n=2000)[0].rename_columns(names))
    network.report(tmp_path / "page.html")
    visitor.open(tmp_path / "page.html", view="table")
    (tmp_path / "saved.csv").write_bytes(visitor.download("Download CSV", "edges.csv"))
    network.edges.to_csv(tmp_path / "plain.csv", index=False)
    command = [
        "soffice",
        f"-env:UserInstallation={tmp_path.as_uri()}/profile",
        "--headless",
        "--convert-to",
        "xlsx",
    ]
    command += ["--infilter=CSV:44,34,76,1,,1033,false,true", "saved.csv", "plain.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    saved, plain = (
        pd.read_excel(tmp_path / f"{name}.xlsx", engine="calamine", dtype=object)
        for name in ("saved", "plain")
    )
    assert {cell.removeprefix("'") for cell in [*saved.source, *saved.target]} == set(names)
    assert sorted(saved.weight) == pytest.approx(sorted(network.edges.weight))
    assert {*plain.source, *plain.target} & set(names) == {"@home", "plain"}


def test_the_picture_downloads_as_it_looks(visitor, made):
    visitor.open(made("hostile")[1])
    image = imread(io.BytesIO(visitor.download("Save image", "network.png")))
    assert image.shape[1] == 2 * visitor.each("#stage .picture", "one.clientWidth")[0]
    dots = (
        "[one.cx.baseVal.value, one.cy.baseVal.value, getComputedStyle(one).fill.match(/\\d+/g).map(Number)]"
    )
    found = [
        255 * image[round(2 * y), round(2 * x), :3] - colour for x, y, colour in visitor.each(".node", dots)
    ]
    assert np.median(np.abs(found)) == pytest.approx(0, abs=1) and len(found) == 15
    assert image[0, 0].tolist() == [1, 1, 1, 1] and image[-50:].min() < 0.5  # the legend
