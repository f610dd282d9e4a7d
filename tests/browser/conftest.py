"""A test with a `visitor` runs four times, and fails on any request, script error or sideways scrolling."""

from functools import cache

import pytest

import elemspark
from tests.browser.browsers import NAMES, launch, resize
from tests.browser.visitor import Visitor
from tests.report import runs

SIZES = {"desktop": (1400, 900), "phone": (375, 740)}
# Any two of browser, width and hand meet in one of these.
VISITORS = {
    "chromium": [("desktop", "mouse"), ("phone", "keyboard")],
    "firefox": [("desktop", "keyboard"), ("phone", "mouse")],
}
# The page's own policy stops a request before the browser would tell of it.
_ON_VIOLATION = """() => addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`refused ${event.blockedURI}`);
})"""


@pytest.fixture(scope="session", params=NAMES)
def browser(request, tmp_path_factory):
    """Its name, its driver, its folder of downloads, and the errors and requests of its pages."""
    downloads, trouble = tmp_path_factory.mktemp("downloads"), []

    def on_request(event):
        if not (url := event["request"]["url"]).startswith(("file:", "data:", "blob:")):
            trouble.append(url)

    with launch(request.param, downloads) as driver:
        driver.script.add_javascript_error_handler(lambda entry: trouble.append(entry.text))
        driver.network.add_event_handler("before_request_sent", on_request)
        driver.script.add_preload_script(function_declaration=_ON_VIOLATION)
        yield request.param, driver, downloads, trouble


@pytest.fixture(params=[0, 1], ids=list(SIZES))
def visitor(request, browser):
    name, driver, downloads, trouble = browser
    size, hand = VISITORS[name][request.param]
    resize(driver, *SIZES[size])
    trouble.clear()
    yield (visitor := Visitor(driver, downloads, hand == "mouse"))
    assert not trouble
    assert visitor.fits_the_window()


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A run of tests/report/runs.py by its name: the network as its lake gives it, and its page."""

    @cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        getattr(runs, name)(folder).save(folder / "lake")
        (network := elemspark.load(folder / "lake")).report(folder / "page.html")
        return network, folder / "page.html"

    return make
