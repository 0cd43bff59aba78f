"""The row for the flame graph: a heap profile of 65,536 stacks, in headless Chromium."""

import sys
import time

from contenders import IDLE
from table import Target

FRAME_GAPS = """
    window.gaps = [];
    let last = performance.now();
    const end = last + arguments[0];
    requestAnimationFrame(function note() {
        gaps.push(performance.now() - last);
        last = performance.now();
        if (last < end) requestAnimationFrame(note);
    });"""
ZOOM_MILLISECONDS = 200


def draw(browser, url):
    """Seconds from the page's first byte until its first frame is drawn."""
    browser.open(url)
    return browser.run("const [page] = performance.getEntriesByType('navigation');"
                       "return performance.now() - page.responseStart") / 1000


def zoom(browser):
    """Seconds between frames while the graph zooms."""
    browser.run("document.getElementById('canvas').addEventListener('click', () => {"
                f"{FRAME_GAPS}}}, {{once: true}})", ZOOM_MILLISECONDS)
    browser.point(0.3, 5).click().perform()
    time.sleep(1)
    gaps = browser.run("return gaps")
    return sum(gaps) / len(gaps) / 1000


def flame(bench):
    sys.path.append(str(bench.sources.parent / "e2e"))
    from support import Process
    from support.browser import chromium

    with Process(bench.build / "bench/tree", env={"PPROF_HEAP_RATE": "1"},
                 library=bench.library) as host, chromium() as browser:
        host.expect("ready")
        url = host.url("heap?format=flame&sample_index=inuse_objects")
        draws, zooms = zip(*[(draw(browser, url), zoom(browser)) for _ in range(bench.rounds(5))])
    bench.table.amount("65,536 stacks, until drawn", IDLE.name, draws, "s", Target(1))
    bench.table.amount("65,536 stacks, a frame of a zoom", IDLE.name, zooms, "ms", Target(33))


ROWS = {"flame": flame}
