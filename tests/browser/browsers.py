"""The machine's own Chromium and Firefox, headless and unable to look up a host."""

import os
import shutil

from selenium import webdriver

from tests.samples import ROOT

NAMES = ("chromium", "firefox")


def _program(*names):
    """Selenium would download a program that it is not given."""
    path = f"{os.environ['PATH']}{os.pathsep}{ROOT / '.cache/tools/conda/bin'}"
    found = [program for name in names if (program := shutil.which(name, path=path))]
    assert found, f"{names[0]} is not installed; see the target test-browser in the Makefile"
    return found[0]


def launch(name, downloads, is_dark=False):
    if name == "chromium":
        options, service = webdriver.ChromeOptions(), webdriver.ChromeService(_program("chromedriver"))
        options.binary_location = _program("chromium", "google-chrome")
        flags = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-smooth-scrolling",
        ]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-dev-shm-usage"]
        for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0) + ["--force-dark-mode"] * is_dark:
            options.add_argument(flag)
        prefs = {"download.default_directory": str(downloads)}
        prefs["profile.default_content_setting_values.automatic_downloads"] = 1
        options.add_experimental_option("prefs", prefs)
    else:
        options, service = webdriver.FirefoxOptions(), webdriver.FirefoxService(_program("geckodriver"))
        options.binary_location = _program("firefox-esr", "firefox")
        prefs = {
            "network.dns.disabled": True,
            "general.smoothScroll": False,
            "ui.systemUsesDarkTheme": int(is_dark),
        }
        prefs |= {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
        for key, value in (prefs | {"browser.download.alwaysOpenPanel": False}).items():
            options.set_preference(key, value)
    options.add_argument("--headless")
    options.enable_bidi = True
    return (webdriver.Chrome if name == "chromium" else webdriver.Firefox)(options, service)


def resize(driver, width, height):
    """A window cannot be as narrow as a phone, but its viewport can."""
    viewport = {"width": width, "height": height}
    driver.browsing_context.set_viewport(context=driver.current_window_handle, viewport=viewport)
