"""Each view opens with its answer, in one vocabulary and with counts that agree."""

import re

import numpy as np

import elemspark
from tests.report.runs import pairs, with_edges

# For each run, some addresses and a part of the answer that each must open with.
ANSWERS = {
    "adult": [
        ({}, "The best connected variable is education, with 13 edges."),
        ({"view": "variable", "name": "education_num"}, "is a function of other columns"),
        ({"view": "table"}, "This run has 59 edges"),
        ({"view": "community", "number": 1}, "are tied more to each other than to the rest"),
        ({"view": "edge", "source": "age", "target": "income"}, "This edge is weak and very sure."),
    ],
    "series": [
        ({}, "higher m0 predicts lower m1, 2 hours later."),
        ({"view": "variable", "name": "m1"}, "m1 is tied most to m0"),
        ({"view": "variable", "name": "t"}, "as it orders the rows in time"),
    ],
    "diff": [
        ({}, "reversed_a and reversed_b, which reversed its direction"),
        ({"view": "variable", "name": "weaker_a"}, "which grew weaker"),
        ({"view": "variable", "name": "same_a"}, "No edge of same_a changed"),
        ({"view": "table"}, "This run has 5 changed edges"),
    ],
    "segments": [({"view": "segments"}, "1 of the 2 edges differs among the 5 segments of shop.")],
    "factors": [({"view": "factors"}, "Something outside the table moves many columns at once")],
    "directed": [
        ({"view": "edge", "source": "hose", "target": "<b>rain"}, "higher <b>rain goes with lower hose")
    ],
    "empty": [({}, "No two columns go together")],
}
_WORDS = """[one.textContent, one.title, one.ariaLabel, one.placeholder].filter(Boolean).join(" ")"""


def test_every_view_opens_with_one_or_two_sentences_and_says_edge_for_an_edge(visitor, made):
    for run, views in ANSWERS.items():
        for address, answer in views:
            visitor.open(made(run)[1], **address)
            said = visitor.text("#sentence")
            assert answer in said and len(re.findall(r"\.(?: |$)", said)) in (1, 2)
            assert visitor.each("#sentence", "one.getBoundingClientRect().bottom < innerHeight") == [True]
            words = " ".join(visitor.each("header, main, footer, [title], [aria-label]", _WORDS))
            assert not re.findall(r"(?i)\b(?:link|dependenc|undefined|null|NaN)\w*", words), (
                run,
                address,
            )


def test_a_variable_says_what_it_is_tied_to_which_way_for_which_levels_and_how_surely(visitor, made):
    visitor.open(made("adult")[1], view="variable", name="income")
    assert visitor.text("#sentence") == (
        "income is tied most to capital_gain: income being >50K goes with higher capital_gain (moderate and "
        "very sure). It is also tied to education: income being >50K goes with education being Masters or "
        "Bachelors (moderate and very sure)."
    )
    visitor.open(made("nightly")[1], view="variable", name="x_b")
    assert "x_b is tied most to x_a: higher x_b goes with lower x_a" in visitor.text("#sentence")


def test_unsure_edges_and_notices_about_a_neighbour_are_marked_in_the_list(visitor, made, tmp_path):
    network, page = made("adult")
    visitor.open(page, view="variable", name="education")
    flags = dict(zip(visitor.neighbours(), visitor.each("#neighbours tbody tr", _FLAGS), strict=True))
    assert flags["education_num"] == ["a function of other columns"] and flags["occupation"] == []
    assert flags["native_country"] == ["levels seen once are left out"]

    network = made("nightly")[0]
    for column, values in (("q_value", [1e-9, 0.03]), ("std_error", [0.01, 0.2])):
        with_edges(network, column, values).report(tmp_path / "page.html")
        visitor.open(tmp_path / "page.html")
        assert visitor.each("#strongest tbody tr", _FLAGS) == [[], ["unsure"]]
        visitor.choose("#strongest tr:last-child .name")
        assert "but unsure" in visitor.text("#sentence") and visitor.each("#neighbours .flag") == ["unsure"]


_FLAGS = "[...one.querySelectorAll('.flag')].map((flag) => flag.textContent)"


def test_an_unconfirmed_edge_is_not_called_sure_without_its_condition(visitor, tmp_path):
    elemspark.fit(pairs({"x": 0.5}, 500, 0), sample=0).report(tmp_path / "page.html", focus="x_a")
    visitor.open(tmp_path / "page.html")
    assert "very sure if the rows are independent" in visitor.text("#sentence")


def test_counts_on_one_screen_agree(visitor, made):
    network, page = made("tep")
    leads = network.leads.query("source != target")
    total = f"{len(network.edges)} edges and {len(leads)} leads"
    visitor.open(page)
    assert total in visitor.text("#summary") and total in visitor.text("#caption")
    assert visitor.text("#strongest h3").endswith(f": {len(network.edges)}")
    assert visitor.text("#leads h3").endswith(f": {len(leads)}")
    name, n_edges, n_leads, _ = visitor.rows("#hubs")[0]
    assert (int(n_edges), int(n_leads)) == (
        len(network.neighbours(name)),
        np.sum(leads[["source", "target"]].values == name),
    )

    visitor.type("#search", name)
    assert visitor.each("#matches .quiet")[0] == f"{n_edges} edges and {n_leads} leads"
    visitor.find(name, name)
    assert f"Its {n_edges} edges and {n_leads} leads." in visitor.text("#caption")
    assert len(visitor.neighbours()) == int(n_edges) and visitor.text("#neighbours h3") == f"Edges: {n_edges}"
    assert len(visitor.rows(":is(#led-by, #leading)")) == int(n_leads)

    visitor.choose("#tab-table")
    assert total in visitor.text("#sentence")
    assert (
        visitor.text("#edge-count")
        == f"{total}, and {len(network.leads) - len(leads)} more from a column to itself"
    )
