"""Direct links and arrows in the explorer."""

import math


def test_a_link_that_is_not_direct_comes_last_with_its_reason(visitor, made):
    visitor.open(made("directed")[1], view="variable", name="hose")
    assert [row[0] for row in visitor.rows("#neighbours")] == [
        "wet (an effect)",
        "bill",
        "<b>rainnot direct: both act on wet",
    ]
    assert visitor.count(".picture .link.indirect") == 1 and "not direct" in visitor.text(".legend")
    visitor.reach(visitor.element("#only-direct"))
    visitor.settle() if visitor.has_mouse else visitor.press(" ")
    assert visitor.each(".picture .link.hidden", "one.classList.contains('indirect')") == [True]
    visitor.choose("#neighbours tr:last-child .number a")
    assert visitor.text("#why") == "This edge is not direct: both act on wet."


def test_each_arrow_points_at_its_effect_and_says_what_it_does(visitor, made):
    network, page = made("directed")
    visitor.open(page)
    assert {row[0] for row in visitor.rows("#arrows")} == {"<b>rain → wet", "hose → wet", "wet → slips"}
    dots = visitor.each(".picture .node", "[one.textContent, one.cx.baseVal.value, one.cy.baseVal.value]")
    tips = visitor.each(".picture .head", "[one.getPointAtLength(0).x, one.getPointAtLength(0).y]")
    nearest = [min(dots, key=lambda dot: math.dist(dot[1:], tip))[0] for tip in tips]
    assert sorted(nearest) == ["slips", "wet", "wet"]
    visitor.open(page, view="edge", source="slips", target="wet", lag=0)
    effect = network.arrows.set_index("source").effect["wet"]
    assert visitor.text("#arrow").startswith("wet acts on slips")
    assert f"One more unit of wet changes slips by {effect:.3g} ±" in visitor.text("#arrow")
