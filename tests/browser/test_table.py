"""The table of all edges."""

import pandas as pd

from tests.browser.browsers import resize
from tests.browser.visitor import number


def test_the_table_sorts_filters_and_downloads_what_it_shows(visitor, made):
    network, page = made("sp500")
    visitor.open(page)
    visitor.choose("nav a", "All edges")
    edges = network.edges.sort_values("direct", ascending=False, kind="stable")
    edges = edges.assign(
        low=edges.weight - 1.96 * edges.std_error, high=edges.weight + 1.96 * edges.std_error
    )

    def assert_shows(table):
        first = [[edge.source, edge.target, number(edge.weight)] for edge in table[:100].itertuples()]
        assert [row[:3] for row in visitor.rows("#edges")] == first

    assert_shows(edges)
    for heading, column in (("Weight", "weight"), ("95% interval", "low")):
        for is_rising in (True, False):
            visitor.choose("#edges th button", heading)
            assert_shows(edges.sort_values(column, ascending=is_rising))
    visitor.choose("#edges th button", "Target")
    assert_shows(edges := edges.sort_values("target", kind="stable"))
    columns = ["source", "target", "weight", "signed", "std_error", "low", "high", "q_value"]
    for text in ("", "jp"):
        if text:
            visitor.type("#filter", text)
            assert_shows(edges := edges[(edges.source + " " + edges.target).str.contains("JP")])
        saved = visitor.csv("#edges", "edges")
        pd.testing.assert_frame_equal(saved[columns], edges[columns].reset_index(drop=True), check_exact=True)
        assert list(saved.via.fillna("")) == list(edges.via.str.join(", ").fillna(""))


def test_the_filter_takes_two_names(visitor, made):
    visitor.open(made("adult")[1], view="table")
    for text, found in {
        "income education": [["education", "income"]],
        "education_num, Education": [["education", "education_num"]],
        "age and income": [["age", "income"]],
        "inc capital": [["capital_gain", "income"], ["capital_loss", "income"]],
        "income nothing": [],
    }.items():
        visitor.type("#filter", text)
        assert [row[:2] for row in visitor.rows("#edges")] == found
        assert visitor.text("#edge-count").startswith(f"{len(found)} edge")


def test_long_reasons_push_no_column_off_a_desktop(visitor, made):
    resize(visitor.driver, 1400, 900)
    visitor.open(made("adult")[1], view="table")
    assert max(len(reason) for reason in visitor.each("#edges .reason")) > 60
    assert visitor.each("#edges .scrolling", "one.scrollWidth - one.clientWidth") == [0]
