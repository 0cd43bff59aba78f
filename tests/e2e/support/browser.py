"""A headless browser, and the pages as a reader meets them."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.firefox.service import Service as FirefoxService
from selenium.webdriver.support.select import Select

from .client import wait_until

ROW_HEIGHT = 20
# Names for loopback. To a browser they are ordinary sites, which get no Sec-Fetch-Site over http.
SITE, OTHER_SITE = "pprof.test", "other.test"
OPTIONS = ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
           "--no-proxy-server", "--window-size=1360,900",
           "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    for option in OPTIONS:
        options.add_argument(option)
    # A page that is still recording has not finished loading, and tests look at it meanwhile.
    options.page_load_strategy = "none"
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with tempfile.TemporaryDirectory() as downloads:
        options.add_experimental_option("prefs", {"download.default_directory": downloads})
        with webdriver.Chrome(service=Service(shutil.which("chromedriver")),
                              options=options) as driver:
            yield Browser(driver, downloads)


@contextlib.contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    for option in ("--headless", "--width=1360", "--height=900"):
        options.add_argument(option)
    options.page_load_strategy = "none"
    with tempfile.TemporaryDirectory() as downloads:
        # No name is looked up, so nothing but loopback is reached.
        for name, value in {"browser.download.folderList": 2, "browser.download.dir": downloads,
                            "network.proxy.type": 0, "network.dns.disabled": True,
                            "network.dns.localDomains": f"{SITE},{OTHER_SITE}"}.items():
            options.set_preference(name, value)
        service = FirefoxService(os.environ["GECKODRIVER"], log_path=os.devnull)
        with webdriver.Firefox(service=service, options=options) as driver:
            yield Browser(driver, downloads)


class Browser:
    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = Path(downloads)
        self.run = driver.execute_script

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        """What a reader sees there; "" if it is hidden or missing."""
        return self.run("const found = document.querySelector(arguments[0]);"
                        "return found?.checkVisibility() ? found.innerText : ''", selector) or ""

    def await_text(self, selector, part):
        wait_until(lambda: part in self.text(selector), f"{part!r} in {selector}")

    def value(self, selector):
        """The exact number behind a rounded figure."""
        return int(self.find(selector).get_attribute("data-value"))

    def _leave(self, action, wait):
        self.run("window.isOld = true")
        action()
        wait_until(lambda: not self.run("return window.isOld"), "the next page")
        if wait:
            self.await_load()

    def await_load(self):
        wait_until(lambda: self.run("return document.readyState") == "complete", "the page")
        self.await_frame()

    def await_frame(self):
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def open(self, url, wait=True):
        self._leave(lambda: self.driver.get(url), wait)

    def follow(self, selector, wait=True):
        self._leave(self.find(selector).click, wait)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def retype(self, selector, *keys):
        self.run("arguments[0].focus(); arguments[0].select()", self.find(selector))
        self.press(*keys)

    def choose(self, name, start):
        menu = Select(self.find("#" + name))
        [index] = [i for i, option in enumerate(menu.options) if option.text.startswith(start)]
        menu.select_by_index(index)

    def complaints(self):
        """Errors in scripts, and whatever the content security policy refused."""
        if self.driver.name == "firefox":  # whose driver has no log
            return []
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def save(self):
        """Clicks Save, and returns the file."""
        before = set(self.downloads.glob("*.html"))
        self.find("#save").click()
        [saved] = wait_until(lambda: {path for path in set(self.downloads.glob("*.html")) - before
                                      if "</html>" in path.read_text()}, "the download")
        return saved

    def figures(self):
        return {name: row[:2] for name, row in self.table().items()}

    def point(self, across, row):
        """Moves to a point in the graph: a fraction of its width, and a row from 0."""
        canvas = self.find("#canvas").rect
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(
            int(canvas["x"] + across * canvas["width"]),
            int(canvas["y"] + (row + 0.5) * ROW_HEIGHT))
        return actions

    def name_at(self, across, row):
        self.point(across, row).perform()
        return self.text("#tooltip .name")

    def color_at(self, across, row):
        self.await_frame()
        return self.run("const canvas = document.getElementById('canvas');"
                        "const copy = new OffscreenCanvas(1, 1).getContext('2d');"
                        "copy.drawImage(canvas, -Math.floor(arguments[0] * canvas.width),"
                        "               -arguments[1]);"
                        "return [...copy.getImageData(0, 0, 1, 1).data]",
                        across, row * ROW_HEIGHT + 2)[:3]

    def table(self):
        """{function: (self, total, source)}, in the order shown."""
        rows = self.run("return [...document.querySelectorAll('#rows tr')].map(row =>"
                        "  [...row.cells].map(cell => cell.dataset.value ?? cell.textContent))")
        return {name: (round(float(own)), round(float(total)), source)
                for own, total, name, source, _ in rows or []}
