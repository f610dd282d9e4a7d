"""The overview, search, zoom, and one variable."""

import networkx
import pytest
from selenium.webdriver import Keys

from tests.browser.visitor import number
from tests.report.runs import HOSTILE

_BOX = "(({left, top, right, bottom}) => [left, top, right, bottom])(one.getBoundingClientRect())"


def drawn_pairs(visitor):
    return [tuple(title.rsplit(": ", 1)[0].split(" and ")) for title in visitor.each("#stage .link > title")]


def assert_lists_all_neighbours(visitor, network, name):
    assert visitor.each("#title") == [name]
    edges = network.neighbours(name)
    assert visitor.neighbours() == list(edges.neighbour)
    assert visitor.count("#neighbours .aside") == edges.why.notna().sum()
    assert [row[1:3] for row in visitor.rows("#neighbours")] == [
        [
            number(edge.weight),
            " to ".join(number(min(edge.weight + z * edge.std_error, 1)) for z in (-1.96, 1.96)),
        ]
        for edge in edges.itertuples()
    ]


def test_a_wide_table_has_a_connected_picture_and_any_gene_has_all_its_neighbours(visitor, made):
    network, page = made("riboflavin")
    visitor.open(page)
    picture = networkx.Graph(drawn_pairs(visitor))
    assert len(picture) == visitor.count("#stage .node")
    assert len(max(networkx.connected_components(picture), key=len)) > 200
    assert f"{len(picture)} of the {len(network.variables):,} variables" in visitor.text("#caption")

    outside = network.nodes[~network.nodes.name.isin(list(picture))].set_index("name").degree
    gene = outside.idxmax()
    visitor.find(gene, gene)
    assert_lists_all_neighbours(visitor, network, gene)
    assert outside[gene] > 4 and {gene, *network.neighbours(gene).neighbour} <= set(
        visitor.names_in_picture()
    )

    visitor.find(alone := outside.idxmin(), alone)
    assert "goes with no other column" in visitor.text("#sentence") and not visitor.count(".picture")


def test_the_overview_has_notices_first_and_then_communities_and_hubs(visitor, made):
    network, page = made("adult")
    visitor.open(page)
    assert visitor.each("#notices[open] li") == network.notices
    assert visitor.each("#notices", _BOX)[0][3] <= visitor.each("#panel", _BOX)[0][1]
    assert "'99999' means missing in 'capital_gain'" in visitor.text("#plan")

    network, page = made("sp500")
    visitor.open(page)
    assert "sp500/data.parquet" in visitor.text("#panel")
    hubs = network.nodes.sort_values(["degree", "strength"], ascending=False)[:6]
    assert visitor.rows("#hubs") == [
        [h.name, str(h.degree), number(h.strength, 2)] for h in hubs.itertuples()
    ]

    size = int(visitor.rows("#communities")[0][1])
    visitor.choose("#communities a")
    assert visitor.text("#title") == "Community 1" and visitor.count("#stage .node") == size
    assert networkx.is_connected(networkx.Graph(drawn_pairs(visitor)))


def test_zooming_shows_more_names_and_reset_undoes_it(visitor, made):
    visitor.open(made("sp500")[1])
    at_first, places = visitor.names_in_picture(), visitor.each("#stage .node", "one.getAttribute('cx')")
    boxes = visitor.each("#stage .label:not(.hidden)", "(({x, y, width}) => [x, y, width])(one.getBBox())")
    assert len(at_first) > 20
    for at, (x, y, width) in enumerate(boxes):
        assert not any(abs(y - b) < 12 and a < x + width - 4 and x < a + w - 4 for a, b, w in boxes[:at])
    visitor.zoom_in(2)
    assert len(set(visitor.names_in_picture()) - set(at_first)) > 10
    visitor.choose("button", "Reset")
    assert visitor.names_in_picture() == at_first
    assert visitor.each("#stage .node", "one.getAttribute('cx')") == places


def test_search_lists_its_matches_and_moves_only_when_one_is_taken(visitor, made):
    network, page = made("sp500")
    visitor.open(page)
    for text in ("ba", " BA "):
        visitor.type("#search", text)
        matches = visitor.each("#matches .name")
        assert matches[0] == "BA" and set(matches) == {name for name in network.variables if "BA" in name}
        assert visitor.text("#match-count") == f"{len(matches)} matches" and not visitor.count("#title")
    visitor.type("#search", "a ")
    assert visitor.each("#matches .name")[0] == "A" and "Type more" in visitor.text("#match-count")
    visitor.type("#search", "qqqq" + Keys.ENTER)
    assert "No column" in visitor.text("#match-count") and not visitor.count("#title")
    visitor.press(Keys.ESCAPE)
    assert not visitor.element("#found").is_displayed()

    visitor.find("ba", "BAX")
    assert_lists_all_neighbours(visitor, network, "BAX")
    assert visitor.names_in_picture()[0] == "BAX" and visitor.count("#stage .node") < 40


def test_the_slider_spans_a_variables_edges_and_says_what_it_hides(visitor, made):
    network, page = made("adult")
    visitor.open(page, view="variable", name="income")
    sizes = network.neighbours("income").weight.abs()
    assert network.edges.weight.abs().max() > 3 * sizes.max()
    assert visitor.each("#least", "[+one.min, +one.max]") == [
        pytest.approx([sizes.min(), sizes.max()], abs=0.001)
    ]
    least = visitor.slide_to_the_middle()
    drawn = network.edges.set_index(["source", "target"]).weight.abs()[drawn_pairs(visitor)]
    assert 0 < visitor.count("#stage .link.hidden") == (drawn < least).sum() < len(drawn)
    assert f"hides {(sizes < least).sum()} edges" in visitor.text("#hiding")
    assert_lists_all_neighbours(visitor, network, "income")
    visitor.choose("#hiding button")
    assert not visitor.count("#stage .link.hidden") and not visitor.text("#hiding")


def test_a_hub_lists_more_neighbours_than_it_draws(visitor, made):
    network, page = made("hub")
    visitor.open(page, view="variable", name="hub")
    assert "first 48 of its 230 neighbours" in visitor.text("#caption")
    visitor.choose("#neighbours button")
    assert_lists_all_neighbours(visitor, network, "hub")


def test_focus_opens_at_a_variable_and_the_overview_is_still_there(visitor, made, cli, tmp_path):
    network, page = made("hostile")
    cli("report", page.parent / "lake", "--out", tmp_path / "focused.html", "--focus", HOSTILE[3])
    visitor.open(tmp_path / "focused.html")
    assert_lists_all_neighbours(visitor, network, HOSTILE[3])
    visitor.choose("nav a", "Overview")
    assert visitor.rows("#left-out") == [["flat", "has only one value"], ["code", "looks like an identifier"]]
    visitor.find("fla", "flat")
    assert "only one value" in visitor.text("#sentence")


def test_names_stay_text_and_long_ones_fit(visitor, made):
    network, page = made("hostile")
    visitor.open(page)
    for text, name in zip(("</scr", "=1", "onerror", "ete", "proto", "$", "long name"), HOSTILE, strict=True):
        visitor.find(text, name)
        assert_lists_all_neighbours(visitor, network, name)
        assert not visitor.count("main img, #panel b, #stage b, #heading b")
        [(left, _, right, _)] = visitor.each("#stage .picture", _BOX)
        labels = visitor.each("#stage .label:not(.hidden)", _BOX)
        assert labels and all(left - 3 <= box[0] and box[2] <= right + 3 for box in labels)


@pytest.mark.parametrize(
    "address", [{"view": "variable", "name": "gone"}, {"view": "community", "number": 99}]
)
def test_an_old_bookmark_leads_back_to_the_overview(visitor, made, address):
    visitor.open(made("hostile")[1], **address)
    assert visitor.text("#title") == "Not in this run"
    visitor.choose("#sentence a")
    assert visitor.count("#stage .node") == 15
