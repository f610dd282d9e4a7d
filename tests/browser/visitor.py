"""Someone who reads a page, with only a mouse or only a keyboard."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.wait import WebDriverWait

# How many presses of Tab lie between the focus and an element; negative where it comes earlier.
_TABS_TO = """
const [target, from] = [arguments[0], document.activeElement];
const stops = [...document.querySelectorAll('a, button, input, select, summary, [tabindex="0"]')]
  .filter((one) => one.checkVisibility());
const isLater = (one) => from.compareDocumentPosition(one) & Node.DOCUMENT_POSITION_FOLLOWING;
const before = stops.filter((one) => !isLater(one)).length;
return stops.indexOf(target) - before + (isLater(target) || stops.includes(from) ? 1 : 0);
"""

# A point of the screen at which a click meets this line or dot, and nothing that lies over it.
_POINT_ON = """
const [part, path] = [arguments[0], arguments[0].querySelector('path')];
part.closest('svg').scrollIntoView({block: 'center'});
const frame = part.closest('svg').getBoundingClientRect();
return [0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8]
  .map((share) => path ? path.getPointAtLength(share * path.getTotalLength())
                       : {x: part.cx.baseVal.value, y: part.cy.baseVal.value})
  .map(({x, y}) => [Math.round(frame.left + x), Math.round(frame.top + y)])
  .find((point) => part.contains(document.elementFromPoint(...point)));
"""


def number(value, digits=3):
    """As the page should write it: rounded once, with a real minus sign, and never as −0."""
    return f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")


@dataclass
class Visitor:
    driver: WebDriver
    downloads: Path
    has_mouse: bool

    def open(self, page, **address):
        self.driver.get("about:blank")
        self.driver.get(page.as_uri() + f"#{urlencode(address)}" * bool(address))
        self.wait(lambda: self.count("main[data-view]"))
        self.settle()

    def wait(self, condition):
        return WebDriverWait(self.driver, 30, 0.02).until(lambda _: condition())

    def settle(self):
        """A view follows its address in the next task, and its picture in the next frame."""
        self.driver.execute_async_script(
            "const next = (then) => () => requestAnimationFrame(then); next(next(arguments[0]))()"
        )

    def each(self, selector, expression="one.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((one) => {expression})"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return re.sub(r"\s+", " ", " ".join(self.each(selector))).strip()

    def count(self, selector):
        return len(self.each(selector, "0"))

    def rows(self, selector):
        return self.each(f"{selector} tbody tr", "[...one.cells].map((cell) => cell.textContent)")

    def neighbours(self):
        return self.each("#neighbours td:first-child > .name")

    def names_in_picture(self):
        return self.each("#stage .label:not(.hidden)")

    def fits_the_window(self):
        return self.each("html", "one.scrollWidth <= one.clientWidth") == [True]

    def element(self, selector, text=None):
        found = self.each(selector, "one")
        return found[0] if text is None else found[self.each(selector).index(text)]

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def reach(self, element):
        """Give it the focus: by a click, or by the Tab key alone."""
        if self.has_mouse:
            return element.click()
        for _ in range(3):  # the browser may start from where a removed element was
            if self.driver.switch_to.active_element == element:
                return None
            steps, keys = self.driver.execute_script(_TABS_TO, element), ActionChains(self.driver)
            if steps < 0:
                keys.key_down(Keys.SHIFT)
            keys.send_keys(Keys.TAB * abs(steps)).key_up(Keys.SHIFT).perform()
        assert self.driver.switch_to.active_element == element, "the Tab key does not reach it"
        return None

    def choose(self, selector, text=None):
        self.reach(self.element(selector, text))
        self.settle() if self.has_mouse else self.press(Keys.ENTER)

    def type(self, selector, text):
        self.reach(self.element(selector))
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).perform()
        self.press(text)

    def find(self, text, name):
        """Search for the text, and take this name from the matches."""
        self.type("#search", text)
        if self.has_mouse:
            return self.choose("#matches .name", name)
        return self.press(Keys.DOWN * self.each("#matches .name").index(name), Keys.ENTER)

    def select(self, selector, text):
        if self.has_mouse:
            return self.choose(f"{selector} option", text)
        self.reach(element := self.element(selector))
        self.press(text)
        assert self.driver.switch_to.active_element == element, "it was replaced while the name was typed"
        return None

    def click_in_picture(self, selector, title):
        """On the dot or the line whose tooltip starts so."""
        titles = self.each(f"#stage {selector} > title")
        part = self.each(f"#stage {selector}", "one")[[text.startswith(title) for text in titles].index(True)]
        self.click_at(*self.driver.execute_script(_POINT_ON, part))

    def click_at(self, x, y):
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(x, y)
        actions.click().perform()
        self.settle()

    def zoom_in(self, times):
        picture = self.element("#stage .picture")
        if not self.has_mouse:
            self.reach(picture)
            return self.press("+" * times)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", picture)
        for _ in range(times):
            actions = ActionChains(self.driver).key_down(Keys.CONTROL)
            actions.scroll_from_origin(ScrollOrigin.from_element(picture), 0, -120).key_up(
                Keys.CONTROL
            ).perform()
        return self.settle()

    def slide_to_the_middle(self):
        slider = self.element("#least")
        self.reach(slider)
        self.settle() if self.has_mouse else self.press(Keys.PAGE_UP * 5)
        return float(slider.get_property("value"))

    def back(self):
        self.driver.back()
        self.settle()

    def csv(self, within, name):
        """The download of the list in this part of the page."""
        content = io.BytesIO(self.download("Download CSV", f"{name}.csv", within))
        return pd.read_csv(content, keep_default_na=False, na_values=[""], float_precision="round_trip")

    def download(self, button, name, within=""):
        self.choose(f"{within} button", button)
        path = self.downloads / name
        self.wait(lambda: list(self.downloads.iterdir()) == [path] and path.stat().st_size)
        content = path.read_bytes()
        path.unlink()
        return content
