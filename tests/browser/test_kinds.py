"""Each kind of run, and the places where a page is shown."""

import html
import re
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import elemspark
from tests.browser.browsers import launch
from tests.browser.visitor import Visitor, number
from tests.report.runs import CHANGES, HOSTILE, LOADINGS
from tests.samples import ROOT


def test_a_diff_names_its_periods_and_draws_each_change_for_what_it_is(visitor, made):
    network, page = made("diff")
    visitor.open(page)
    before, after = visitor.each("#periods dd")
    assert before.endswith("march, as of 2026-03-01 to 2026-03-31, 4,000 rows")
    assert after.endswith("april, as of 2026-04-01 to 2026-04-02, 4,000 rows")
    edges, looks = network.edges.set_index("source"), {}
    for kind in CHANGES:
        edge = edges.loc[f"{kind}_a"]
        moved = f"{number(edge.weight_before)} → {number(edge.weight_after)}"
        assert visitor.rows(f"#{kind}") == [[f"{kind}_a and {kind}_b", moved]]
        style = (
            "((own) => [own.stroke, own.strokeDasharray, parseFloat(own.strokeWidth)])(getComputedStyle(one))"
        )
        [looks[kind]] = visitor.each(f".picture .{kind} .stroke", style)
    assert len({colour for colour, *_ in looks.values()}) == len(CHANGES) and edges.weight["vanished_a"] > 0.5
    assert looks["vanished"][1] != "none" and looks["vanished"][2] == min(look[2] for look in looks.values())

    visitor.choose("#vanished .number a")
    assert "between vanished_a and vanished_b vanished" in visitor.text("#sentence")
    visitor.choose("nav a", "All changes")
    assert {row[0]: row[2] for row in visitor.rows("#edges")} == {f"{kind}_a": kind for kind in CHANGES}


def test_a_change_of_no_size_is_drawn_and_explained(visitor, made):
    visitor.open(made("reshaped")[1])
    assert visitor.each(".picture .reshaped .stroke", "one.getTotalLength() > 50") == [True]
    visitor.choose("#reshaped .number a")
    assert "changed its form, at about the same weight" in visitor.text("#sentence")
    visitor.choose("#sentence a")


def test_a_run_with_no_edges_says_so_and_its_variables_are_found(visitor, made):
    visitor.open(made("empty")[1])
    assert visitor.element("#nothing").is_displayed() and "No edges were found" in visitor.text("#nothing")
    assert visitor.rows("#unlinked") == [[f"x[{at}]"] for at in range(4)]
    visitor.find("2", "x[2]")
    assert visitor.text("#neighbours h3") == "Edges: 0"
    visitor.choose("nav a", "All edges")
    assert visitor.text("#edge-count") == "0 edges"


def test_a_lead_is_an_arrow_with_its_lag(visitor, made):
    network, page = made("series")
    visitor.open(page)
    assert visitor.text("#leads h3") == f"What moves first: {len(network.telling_leads)}"
    assert visitor.rows("#leads")[0][0] == "m0 → m1 2 hours later"
    arrow = """[one.firstChild.textContent, one.querySelector(".lag")?.textContent,
                one.querySelector(".head")?.getAttribute("d")]"""
    [(_, lag, head)] = [
        one for one in visitor.each(".picture .link", arrow) if one[0].startswith("m0 → m1, 2")
    ]
    dots = dict(visitor.each(".node", "[one.textContent, [one.cx.baseVal.value, one.cy.baseVal.value]]"))
    tip = np.array(re.findall(r"[-\d.]+", head)[:2], float)
    assert np.hypot(*tip - dots["m1"]) < 12 < np.hypot(*tip - dots["m0"])
    assert lag is None and "a lead, 2 hours later" in visitor.text(".legend")

    visitor.select("#sort", "Leads only")
    assert [title[:9] for title in visitor.each(".picture .link.hidden > title")] == ["m2 and m3"]
    visitor.choose("#leads .number a")
    assert "higher m0 predicts lower m1, 2 hours later" in visitor.text("#sentence")
    visitor.choose("#sentence a", "m1")
    assert (
        visitor.rows("#led-by")[0][0] == "m0 2 hours later"
        and visitor.rows("#own-past")[0][0] == "m1 1 hour later"
    )


def test_segments_stand_side_by_side(visitor, made):
    network, page = made("segments")
    visitor.open(page)
    visitor.choose("nav a", "Segments")
    own = network.segments.query("source == 'x_a'").set_index("segment").weight
    weights = {shop: number(weight) for shop, weight in own.items()} | {"east": "not found"}
    shops = visitor.each("#segments select", "one.value")
    assert visitor.rows("#differing") == [["x_a and x_b", *map(weights.get, shops), "south", "< 1e-12"]]
    assert [row[0] for row in visitor.rows("#alike")] == ["y_a and y_b"]
    counts = "['positive', 'negative'].map((kind) => one.querySelectorAll(`.link.${kind}`).length)"
    drawn = dict(zip(shops, visitor.each("#segments .picture", counts), strict=True))
    assert drawn == {"north": [2, 0], "south": [1, 1], "east": [1, 0], "west": [2, 0]}
    places = "[...one.querySelectorAll('.node')].map((dot) => Math.round(dot.cy.baseVal.value)).join()"
    assert len(set(visitor.each("#segments .picture", places))) == 1

    visitor.select("#segment-1", "tiny")
    assert visitor.each("#segments .picture", counts)[1] == [0, 0]
    visitor.choose("#differing .number a")
    assert {row[0]: row[2] for row in visitor.rows("#by-segment")} == weights | {"tiny": "too few rows"}
    assert "The weight differs among the segments" in visitor.text("#by-segment")


def test_of_many_segments_those_that_differ_are_shown_though_they_are_the_smallest(visitor, made):
    visitor.open(made("many_segments")[1], view="segments")
    assert visitor.each("#segments select", "one.value") == ["s9", "s8", "s0", "s1"]
    assert {row[0]: row[-2] for row in visitor.rows("#differing")} == {
        "x_a and x_b": "s9",
        "y_a and y_b": "s8",
    }
    assert visitor.text("#sentence").startswith("2 of the 2 edges differ among the 10 segments of shop.")
    visitor.choose("[aria-label='Open y_a and y_b']")
    assert visitor.rows("#by-segment")[0][0] == "s8"


def test_a_factor_lists_the_columns_that_it_moves_most(visitor, made):
    visitor.open(made("factors")[1])
    visitor.choose("nav a", "Hidden factors")
    listed = {int(name[1:]): float(loading) for name, loading, _ in visitor.rows("#factor-1")}
    assert len(listed) == 15 and min(listed) >= 40
    assert list(listed.values()) == pytest.approx(LOADINGS[list(listed)], abs=0.03)
    exact = (
        made("factors")[0].loadings.set_index("name").loading
        / made("factors")[0].nodes.set_index("name")["std"]
    )
    saved = visitor.csv("#factor-1", "loadings")
    assert list(saved.name) == list(exact.abs().sort_values(ascending=False).index)
    assert list(listed) == [int(name[1:]) for name in saved.name[:15]]
    visitor.choose("#factor-1 a")
    assert visitor.rows("#loadings")[0][:2] == ["Factor 1", number(max(listed.values()), 2)]


def test_leads_of_different_lengths_each_show_their_own(visitor, made):
    visitor.open(made("two_delays")[1])
    labels = visitor.each(
        ".picture .link", "[one.firstChild.textContent.slice(0, 7), one.lastChild.textContent]"
    )
    assert dict(labels) == {"m0 → m1": "2h", "m2 → m3": "1h"}


@pytest.mark.parametrize("lake", ["format1", "format2", "format3"])
def test_every_stored_run_opens_in_every_view(visitor, lake, tmp_path):
    for path in sorted((ROOT / "tests" / lake / "lake/runs").iterdir()):
        network = elemspark.load(path.parent.parent, run=path.stem)
        network.report(page := tmp_path / f"{path.stem}.html")
        visitor.open(page)
        links = ["nav a:last-child", "#tab-table", "#edges .number a", "#sentence a"]
        for link in links[: 4 if len(network.edges) else 2]:
            visitor.driver.execute_script("location.hash = arguments[0].hash", visitor.element(link))
            visitor.settle()
            assert not re.search("undefined|NaN|null|Not in this run", visitor.text("main"))
            assert visitor.fits_the_window()


def test_a_network_shows_itself_in_a_notebook(visitor, made, tmp_path):
    (tmp_path / "cell.html").write_text(f"<meta charset=utf-8>{made('hostile')[0]._repr_html_()}", "utf-8")
    visitor.driver.get((tmp_path / "cell.html").as_uri())
    visitor.driver.switch_to.frame(visitor.element("iframe"))
    visitor.wait(lambda: visitor.count("#stage .node") == 15)
    visitor.find("</scr", HOSTILE[0])
    visitor.choose("#neighbours .number a")
    assert HOSTILE[0] in visitor.text("#sentence")
    visitor.driver.switch_to.default_content()
    assert HOSTILE[0] in visitor.each("td") and not visitor.count("img, td b")


def _luminance(colour):
    light = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    return np.where(light < 0.04, light / 12.92, ((light + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]


def test_dark_mode_is_dark_and_can_be_read(browser, made, tmp_path):
    with launch(browser[0], tmp_path, is_dark=True) as driver:
        visitor = Visitor(driver, tmp_path, True)
        visitor.open(made("sp500")[1])
        grounds = visitor.each("body, #stage, #panel, #notices", "getComputedStyle(one).backgroundColor")
        inks = visitor.each("h1, #panel a, .note, #notices li, button", "getComputedStyle(one).color")
        inks += visitor.each(".label", "getComputedStyle(one).fill")
    lightest = max(map(_luminance, grounds))
    assert lightest < 0.05 and (min(map(_luminance, set(inks))) + 0.05) / (lightest + 0.05) > 4.5


def test_a_request_would_be_noticed(browser, made, tmp_path):
    """Of a plain page, and of one that the explorer's own policy stops."""
    _, driver, _, trouble = browser
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"do_GET": lambda self: self.send_error(404)})
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/x.png"
        for at, text in enumerate(("", made("empty")[1].read_text("utf-8"))):
            trouble.clear()
            (page := tmp_path / f"{at}.html").write_text(f'{text}<img src="{html.escape(url)}">', "utf-8")
            driver.get(page.as_uri())
            assert Visitor(driver, tmp_path, True).wait(
                lambda: [one for one in trouble if "127.0.0.1" in one]
            )
        server.shutdown()
