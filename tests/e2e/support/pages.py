"""What the tests of the pages share: a browser, and a host with known work to show."""
import contextlib
import http.client
import os
import time

import pytest

from . import Profile, build_host, wait_until
from .browser import chromium, firefox

MIB = 1 << 20
MARKUP = "</script><img src=x onerror=alert(1)>"
THREAD_MARKUP = "<img src=x>"
ARGUMENT_MARKUP = "'\"></td><script>alert(1)</script>{{page.js}}"


@pytest.fixture(scope="session")
def shared_browser():
    with (firefox if "GECKODRIVER" in os.environ else chromium)() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    shared_browser.complaints()
    yield shared_browser
    # The index goes on asking after its host has gone, and tests ask for refusals.
    assert all("Failed to load resource" in line for line in shared_browser.complaints())
    shared_browser.open("about:blank")


@pytest.fixture
def gallery(launch):
    def start(**settings):
        host = launch(build_host("gallery.c"), ARGUMENT_MARKUP,
                      env={"PPROF_HEAP_RATE": "1"} | settings)
        host.expect("ready")
        return host
    return start


@contextlib.contextmanager
def recording_a_page(host, route, browser, directory):
    """A timed page that spans the body, and is then opened. A browser can take seconds to ask."""
    with contextlib.closing(http.client.HTTPConnection(host.address, timeout=60)) as connection:
        connection.request("GET", "/debug/pprof/" + route)
        host.get("processes")
        time.sleep(0.1)
        yield
        (directory / "page.html").write_bytes(connection.getresponse().read())
    browser.open((directory / "page.html").as_uri())


def compare_with_file(browser, path):
    if not browser.text("#bases"):
        browser.find("#compare").click()
    browser.find("#base-file").send_keys(str(path))


def refresh(browser, is_last=False):
    """Has the index ask for everything now. After the last time, it takes itself as hidden."""
    if is_last:
        browser.run("Object.defineProperty(document, 'hidden', {value: true})")
    browser.driver.execute_async_script(
        "Promise.all(Poll.all.map(poll => poll.refresh())).then(() => arguments[0]())")


def row_of(host, name):
    """Where the graph should have a function that allocates."""
    [depth] = {len(sample.stack) for sample in Profile.unpack(host.get("heap").body).samples
               if name in sample.functions[0]}
    return depth


def start_pair(launch):
    first = launch(build_host("gallery.c"), env={"PPROF_HEAP_RATE": "1"})
    second = launch(build_host("gallery.c"), env={"PPROF_HEAP_RATE": "1"}, port=first.port)
    first.expect("ready")
    second.expect("ready")
    wait_until(lambda: len(first.get("processes").json()) == 2, "the second process to join")
    return first, second
