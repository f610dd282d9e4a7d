"""What a picture shows, and what the pointer does in it."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import elemspark
from tests.samples import planted

# The dots whose centres lie under another dot's name, and under no other dot.
_COVERED = """
document.querySelector(".picture").scrollIntoView({block: "center"});
return [...document.querySelectorAll(".node")].flatMap((dot) => {
  const {left, top, width} = dot.getBoundingClientRect();
  const point = [left, top].map((side) => Math.round(side + width / 2));
  const over = document.elementsFromPoint(...point);
  const isAlone = over.filter((one) => one.matches(".node")).length === 1 && over.includes(dot);
  const isCovered = over[0]?.matches(".label") && over[0].textContent !== dot.textContent;
  return isAlone && isCovered ? [[dot.textContent, point]] : [];
});
"""


def test_a_click_on_a_dot_opens_that_dot_though_a_name_lies_over_it(visitor, made):
    visitor.open(made("riboflavin")[1])
    covered = visitor.driver.execute_script(_COVERED)
    assert covered
    for name, point in covered[:3]:
        visitor.click_at(*point)
        assert visitor.text("#title") == name
        visitor.back()


def test_names_that_differ_only_in_the_middle_get_different_labels(visitor, tmp_path):
    names = [
        f"datacenter_frankfurt_rack_{rack}_inlet_temperature_celsius" for rack in ("07", "08", "17", "west")
    ]
    elemspark.fit(planted("chain", p=4, n=1000)[0].rename_columns(names)).report(tmp_path / "page.html")
    visitor.open(tmp_path / "page.html")
    labels = visitor.each("#stage .label")
    assert sorted(label.split("…")[1] for label in labels) == ["07", "08", "17", "west"]
    assert max(map(len, labels)) <= 24


def test_a_large_network_opens_with_the_hubs_and_edges_that_its_panel_lists(visitor, made):
    visitor.open(made("riboflavin")[1])
    hubs, edges = ([row[0] for row in visitor.rows(part)] for part in ("#hubs", "#strongest"))
    assert len(hubs) == len(edges) == 6
    assert set(hubs) <= set(visitor.names_in_picture())
    assert set(edges) <= {title.split(":")[0] for title in visitor.each("#stage .link > title")}


def test_the_wheel_over_a_picture_scrolls_the_page(visitor, made):
    visitor.open(made("sp500")[1])
    picture = visitor.element(".picture")
    visitor.zoom_in(1)  # at which the wheel could also zoom out
    visitor.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", picture)
    places, [top] = visitor.each(".node", "one.cx.baseVal.value"), visitor.each("html", "one.scrollTop")
    ActionChains(visitor.driver).scroll_from_origin(ScrollOrigin.from_element(picture), 0, 200).perform()
    visitor.wait(lambda: visitor.each("html", "one.scrollTop")[0] > top + 50)
    assert visitor.each(".node", "one.cx.baseVal.value") == places
