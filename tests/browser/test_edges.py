"""One edge, the table, and the downloads."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from tests.browser.visitor import number
from tests.report.runs import HOSTILE, with_edges


def test_an_edge_between_categories_tells_which_levels_go_together(visitor, made):
    network, page = made("adult")
    if visitor.has_mouse:
        visitor.open(page)
        visitor.click_in_picture(".link", "marital_status and relationship")
    else:
        visitor.open(page, view="variable", name="relationship")
        visitor.choose("[aria-label='Open marital_status and relationship']")
    assert "marital_status and relationship still depend on each other" in visitor.text("#sentence")
    assert visitor.each("#together li:first-child q") == ["Married-civ-spouse", "Husband"]
    own = network.potentials.query("source == 'marital_status' and target == 'relationship'")
    grid = own.pivot(index="source_level", columns="target_level", values="theta")
    assert visitor.each("#heat thead th") == list(grid.columns)
    assert visitor.rows("#heat") == [[level, *(number(x, 2) for x in row)] for level, row in grid.iterrows()]
    assert visitor.each("#heat tbody td", "one.classList.contains('negative')") == list(
        grid.values.ravel() < 0
    )
    assert len(set(visitor.each("#heat tbody td", "getComputedStyle(one).backgroundColor"))) > 10


def test_an_edge_is_a_sentence_with_its_numbers_explained(visitor, made):
    network, page = made("adult")
    visitor.open(page, view="variable", name="age")
    visitor.choose("[aria-label='Open age and hours_per_week']")
    edge = network.neighbours("age").set_index("neighbour").loc["hours_per_week"]
    assert edge.weight < 0 and "higher age goes with lower hours_per_week" in visitor.text("#sentence")
    interval = " to ".join(number(edge.weight + z * edge.std_error) for z in (-1.96, 1.96))
    assert visitor.each(".figures dd") == [number(edge.weight), interval, "< 1e-12"] and edge.q_value < 1e-12
    assert visitor.each("#glossary dt") == ["Weight", "Not direct", "Interval", "q-value"]
    assert not visitor.count("#heat")
    visitor.back()
    visitor.choose("[aria-label='Open age and income']")
    assert "higher age goes with income being >50K" in visitor.text("#sentence")


def test_a_number_goes_with_levels_in_both_directions(visitor, made):
    visitor.open(made("adult")[1], view="edge", source="age", target="marital_status")
    said = visitor.each("#together li")
    assert "higher age goes with marital_status Widowed" in said
    assert "lower age goes with marital_status Never-married" in said


def test_an_edge_whose_interval_reaches_zero_is_called_unsure(visitor, made, tmp_path):
    network = with_edges(made("nightly")[0], "std_error", [0.01, 0.2])
    network.report(tmp_path / "page.html")
    for edge, is_unsure in zip(network.edges.itertuples(), (0, 1), strict=True):
        visitor.open(tmp_path / "page.html", view="edge", source=edge.source, target=edge.target)
        assert visitor.count("#unsure") == is_unsure


def test_a_weight_is_rounded_once(visitor, made, tmp_path):
    """Rounded to four places and then to three, these would be 0.313 and −0.063."""
    with_edges(made("nightly")[0], "weight", [0.312499, -0.062499]).report(tmp_path / "page.html")
    visitor.open(tmp_path / "page.html")
    assert [row[1] for row in visitor.rows("#strongest")] == ["0.312", "−0.062"]
    assert sorted(title[-5:] for title in visitor.each("#stage .link > title")) == ["0.062", "0.312"]


def test_the_table_sorts_filters_and_downloads_what_it_shows(visitor, made):
    network, page = made("sp500")
    visitor.open(page)
    visitor.choose("nav a", "All edges")
    edges = network.edges.sort_values("direct", ascending=False, kind="stable")
    edges = edges.assign(reason=edges.reason.fillna(""), via=edges.via.str.join(", ").fillna(""))

    def shown():
        return [row[:3] for row in visitor.rows("#edges")]

    def first(table):
        return [[edge.source, edge.target, number(edge.weight)] for edge in table[:100].itertuples()]

    assert shown() == first(edges)
    for is_rising in (True, False):
        visitor.choose("#edges th button", "Weight")
        assert shown() == first(edges.sort_values("weight", ascending=is_rising))
    visitor.choose("#edges th button", "Target")
    edges = edges.sort_values("target", kind="stable")
    assert shown() == first(edges)
    columns = ["source", "target", "weight", "signed", "std_error", "reason", "via", "q_value"]
    for text in ("", "jp"):
        if text:
            visitor.type("#filter", text)
            edges = edges[(edges.source + " " + edges.target).str.contains("JP")]
            assert shown() == first(edges)
        content = io.BytesIO(visitor.download("Download CSV", "edges.csv"))
        saved = pd.read_csv(content, keep_default_na=False, float_precision="round_trip")
        pd.testing.assert_frame_equal(saved, edges[columns].reset_index(drop=True), check_exact=True)


def test_the_download_keeps_names_as_text_as_export_does(visitor, made, cli, tmp_path):
    page = made("hostile")[1]
    cli("export", page.parent / "lake", "--out", tmp_path / "edges.csv")
    visitor.open(page, view="table")
    content = visitor.download("Download CSV", "edges.csv")
    saved = pd.read_csv(io.BytesIO(content))
    pd.testing.assert_frame_equal(saved, pd.read_csv(tmp_path / "edges.csv")[saved.columns])
    assert content.startswith(b"\xef\xbb\xbf") and {"'=1+1", HOSTILE[3]} <= {*saved.source, *saved.target}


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
