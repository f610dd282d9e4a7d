"""One edge."""

from tests.browser.visitor import number
from tests.report.runs import with_edges


def test_an_edge_between_categories_tells_which_levels_go_together(visitor, made):
    network, page = made("adult")
    if visitor.has_mouse:
        visitor.open(page)
        visitor.click_in_picture(".link", "marital_status and relationship")
    else:
        visitor.open(page, view="variable", name="relationship")
        visitor.choose("[aria-label='Open marital_status and relationship']")
    assert "Married-civ-spouse goes with relationship being Husband or Wife" in visitor.text("#sentence")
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
    assert visitor.each("#glossary dt") == ["Edge", "Weight", "Not direct", "Interval", "q-value", "Unsure"]
    assert not visitor.count("#heat")
    visitor.back()
    visitor.choose("[aria-label='Open age and income']")
    assert "higher age goes with income being >50K" in visitor.text("#sentence")


def test_a_number_goes_with_levels_in_both_directions(visitor, made):
    visitor.open(made("adult")[1], view="edge", source="age", target="marital_status")
    said = visitor.each("#together li")
    assert "higher age goes with marital_status being Widowed" in said
    assert "lower age goes with marital_status being Never-married" in said


def test_an_address_works_with_its_ends_in_either_order(visitor, made):
    for run, ends, lag in (
        ("adult", ["age", "income"], 0),
        ("series", ["m0", "m1"], 2),
        ("segments", ["x_a", "x_b"], 0),
    ):
        seen = []
        for source, target in (ends, ends[::-1]):
            visitor.open(made(run)[1], view="edge", source=source, target=target, lag=lag)
            seen.append(visitor.text("main"))
        assert seen[0] == seen[1] and visitor.count("#weight")
    visitor.open(made("series")[1], view="edge", source="m1", target="m0")
    assert visitor.text("#title") == "m0 → m1, 2 hours later"
    visitor.open(made("series")[1], view="edge", source="m0", target="m3")
    assert visitor.text("#sentence") == "m0 and m3 have no edge in this run."


def test_no_interval_on_the_page_holds_zero(visitor, made):
    visitor.open(made("riboflavin")[1], view="table")
    saved = visitor.csv("#edges", "edges")
    assert len(saved) > 5000 and (saved.low * saved.high > 0).all()


def test_a_heat_map_keeps_its_figures_at_any_width(visitor, made):
    visitor.open(made("adult")[1], view="edge", source="education", target="occupation")
    sizes = visitor.each("#heat tbody td", "parseFloat(getComputedStyle(one).fontSize)")
    assert len(sizes) > 200 and min(sizes) >= 11
    assert all(visitor.each("#heat tbody td", "one.scrollWidth <= one.clientWidth + 1"))
    assert visitor.each("#heat tbody th", "one.offsetWidth < innerWidth / 2")[0]


def test_a_weight_is_rounded_once(visitor, made, tmp_path):
    """Rounded to four places and then to three, these would be 0.313 and −0.063."""
    with_edges(made("nightly")[0], "weight", [0.312499, -0.062499]).report(tmp_path / "page.html")
    visitor.open(tmp_path / "page.html")
    assert [row[1] for row in visitor.rows("#strongest")] == ["0.312", "−0.062"]
    assert sorted(title[-5:] for title in visitor.each("#stage .link > title")) == ["0.062", "0.312"]
