"""The front page's charts, findings and controls, in a browser."""
import http.server
import re
import resource
import threading
import time

import pytest
from selenium.webdriver import ActionChains, Keys

from support import build_host, wait_until
from support.pages import MIB, THREAD_MARKUP


def highest(browser, chart):
    return float(wait_until(lambda: browser.find(chart).get_attribute("data-highest")))


def test_a_span_of_a_chart_opens_its_profile(gallery, browser):
    host = gallery()
    time.sleep(1.2)
    began = time.monotonic()
    assert host.ask("burst") == host.ask("change") == "done"
    elapsed = time.monotonic() - began
    time.sleep(1.2)

    browser.open(host.url())
    # The burst is 2 s of one thread's time. The chart's steps spread it by a second at each end.
    assert 2 / (elapsed + 2) < highest(browser, "#cpu") < 1.3
    assert re.search(r"16(\.0\d)? MiB heap", browser.text("#memory output"))
    plot = browser.find("#cpu svg")
    reach = plot.rect["width"] / 2 - 2
    ActionChains(browser.driver).move_to_element_with_offset(plot, reach, 0).click_and_hold() \
        .move_to_element_with_offset(plot, -reach, 0).release().perform()
    wait_until(lambda: "burst" in browser.table())
    assert browser.figures()["burst"][1] == pytest.approx(2e9, 0.15)
    span = browser.text("#summary").partition(" in ")[2].partition(" (")[0]
    browser.follow("#links a[href*='/wall?']")
    assert "burst" in browser.table() and f" in {span}" in browser.text("#summary")
    browser.follow("#links a[href*='/stalls?']")
    assert browser.text("#empty") == "No event loop stalled in this time."
    browser.follow("#links a[href*='debug=1']")
    assert browser.text("pre").startswith("No stall was seen in the ")

    browser.open(host.url())
    assert highest(browser, "#memory") >= 32 * MIB
    browser.find("#memory svg").send_keys(Keys.END, Keys.SHIFT, Keys.HOME, Keys.NULL, Keys.ENTER)
    wait_until(lambda: browser.figures().get("load_cache") == (24 * MIB, 24 * MIB))


def test_without_past_cpu_samples_the_page_says_why_and_offers_the_rest(gallery, browser):
    host = gallery(PPROF_HISTORY_HZ="0")
    time.sleep(1.2)
    browser.open(host.url())
    browser.await_text("#cpu-history", "since PPROF_HISTORY_HZ is off")
    highest(browser, "#cpu")
    browser.find("#cpu svg").send_keys(Keys.END, Keys.SHIFT, Keys.HOME, Keys.NULL, Keys.ENTER)
    browser.await_text("#waiting", "no CPU samples were kept")
    assert "stalls" in browser.text("#links")


def test_a_deadlock_is_said_first_everywhere(gallery, browser):
    host = gallery()
    assert host.ask("deadlock") == "done"
    wait_until(lambda: "deadlock" in host.get().text.partition('id="findings"')[2][:200])
    browser.open(host.url())
    assert re.search(rf"threads \d+ \(left\), \d+ \({THREAD_MARKUP}\)", browser.text("#findings"))
    browser.follow("#findings a")
    assert "deadlock" in browser.text("body").splitlines()[0]
    for route in ("mutex", "block"):
        browser.open(host.url(route + "?format=flame"))
        assert "A deadlock has stopped" in browser.text("#comments summary")


def test_memory_near_its_limit_and_lost_samples_are_findings(launch, browser):
    host = launch(build_host("gallery.c"))
    host.expect("ready")
    assert host.ask("deep") == "done"
    resource.prlimit(host.pid, resource.RLIMIT_SIGPENDING, (1, 1))
    host.get("profile?seconds=0.1")
    resource.prlimit(host.pid, resource.RLIMIT_DATA, (int(host.status("VmData") * 1024 / 0.9),) * 2)
    browser.open(host.url())
    assert re.search(r"Memory is at (8[6-9]|9\d)% of its limit", browser.text("#findings"))
    assert "3 threads had no timer" in browser.text("#findings")


def test_a_setting_is_changed_from_this_page_and_from_no_other(gallery, browser, cleanup):
    host = gallery()
    browser.open(host.url())
    field = browser.find("#PPROF_HEAP_RATE")
    for value, verdict in (("lots", "not understood"), (" 64 KiB", "Set.")):
        field.clear()
        field.send_keys(value, Keys.ENTER)
        browser.await_text("#PPROF_HEAP_RATE ~ output", verdict)

    class OtherSite(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f"<iframe src='{host.url()}'></iframe>".encode())

    site = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite))
    threading.Thread(target=site.serve_forever).start()
    cleanup.callback(site.shutdown)
    browser.open(f"http://127.0.0.1:{site.server_port}/")
    browser.driver.execute_async_script(
        "fetch(arguments[0], {method: 'POST', mode: 'no-cors'}).finally(() => arguments[1]())",
        host.url("config?heap_rate=1"))
    assert host.get("config").json()["heap_rate"] == 64 << 10
    browser.driver.switch_to.frame(0)
    assert "64KiB" in browser.text("#settings") and not browser.text("#settings button")
    browser.driver.switch_to.default_content()


def test_record_for_is_kept_checked_and_obeyed_by_every_link(gallery, browser):
    host = gallery()
    browser.open(host.url())
    browser.retype("#seconds", "70")
    for typed in ("0", Keys.BACKSPACE):
        browser.retype("#seconds", typed)
        assert "It is still 70 s" in browser.text("#notice")
    browser.open(host.url("?"))
    links = browser.run("return [...document.querySelectorAll('#recordings a')].map(a => a.search)")
    assert len(links) == 11 and all("seconds=70" in link for link in links)
    browser.follow("#recordings a", wait=False)
    browser.await_text("#waiting", "s left")
