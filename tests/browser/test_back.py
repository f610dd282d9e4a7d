"""Back returns to exactly where one was."""

from selenium.webdriver import Keys

_FOCUS = "[one.tagName, one.id, one.ariaLabel, one.textContent.slice(0, 40)]"


def state(visitor):
    return {
        "text": visitor.text("main"),
        "inputs": visitor.each("main input, main select", "[one.value, one.checked]"),
        "dots": visitor.each(".node", "one.cx.baseVal.value"),
        "hidden": visitor.count(".link.hidden"),
        "open": visitor.each("details", "one.open"),
        "scroll": visitor.each("html, .scrolling", "[one.scrollLeft, one.scrollTop].map(Math.round)"),
        "focus": visitor.each("body", f"((one) => {_FOCUS})(document.activeElement)"),
    }


def leave_and_return(visitor, selector):
    """By a link, which has the focus when it is followed."""
    element = visitor.element(selector)
    visitor.driver.execute_script(
        "arguments[0].scrollIntoView({block: 'center'}); arguments[0].focus()", element
    )
    before = state(visitor)
    element.click() if visitor.has_mouse else visitor.press(Keys.ENTER)
    visitor.settle()
    away = state(visitor)
    assert away["text"] != before["text"] and away["scroll"][0] == [0, 0]
    visitor.back()
    assert state(visitor) == before
    return before, away


def test_the_overview_keeps_its_slider_zoom_lists_scroll_and_focus(visitor, made):
    visitor.open(made("adult")[1])
    fresh = state(visitor)
    visitor.choose("#notices summary")
    visitor.slide_to_the_middle()
    visitor.zoom_in(1)
    visitor.choose("#strongest .tools button")
    before, away = leave_and_return(visitor, "#strongest tr:nth-child(40) .number a")
    assert all(before[part] != fresh[part] for part in fresh)

    visitor.driver.forward()
    visitor.settle()
    assert state(visitor) == away
    visitor.choose("#tab-overview")
    assert state(visitor)["dots"] == fresh["dots"] and not visitor.count(".link.hidden")


def test_the_table_keeps_its_filter_order_and_rows(visitor, made):
    visitor.open(made("sp500")[1], view="table")
    visitor.type("#filter", "a")
    visitor.choose("#edges th button", "Weight")
    visitor.driver.execute_script(
        "arguments[0].click()", visitor.element("#edges .scrolling + .tools button")
    )
    before, _ = leave_and_return(visitor, "#edges tr:nth-child(150) .number a")
    assert before["inputs"] == [["a", False]] and before["scroll"][0][1] > 1000


def test_two_visits_to_one_view_keep_their_own_states(visitor, made):
    visitor.open(made("adult")[1], view="variable", name="income")
    least = visitor.slide_to_the_middle()
    visitor.choose("#neighbours .name", "education")
    visitor.choose("#neighbours .name", "income")
    assert not visitor.count(".link.hidden")
    visitor.back()
    visitor.back()
    assert float(visitor.element("#least").get_property("value")) == least and visitor.count(".link.hidden")
