"""An index that stays open while the program changes, stops, restarts and grows into a group."""
import os
import re
import signal
import time

from selenium.webdriver import Keys

from support import build_host, wait_until
from support.pages import refresh, start_pair


def test_findings_arrive_by_themselves_and_name_their_process(launch, browser):
    first, second = start_pair(launch)
    assert second.ask("drip") == "done"
    browser.open(first.url())
    assert first.ask("deadlock") == "done"
    browser.await_text("#findings", f"gallery {first.pid}: A deadlock")
    assert browser.find("#findings a").get_attribute("href").endswith(f"pid={first.pid}")

    wait_until(lambda: "drip" in first.get("leaks?format=folded").text, "the leak")
    time.sleep(4)  # evidence that has only just become enough can fall short again by chance
    wait_until(lambda: refresh(browser) or f"gallery {second.pid}: drip keeps growing"
               in browser.text("#findings"), "its finding")
    assert browser.text("#findings").count("keeps growing") == 1
    browser.follow("#findings a[href*=leaks]")
    assert f"pid={second.pid}" in browser.driver.current_url and "drip" in browser.table()


def test_the_page_outlasts_a_silent_member_a_new_leader_and_a_restart(launch, browser):
    first, second = start_pair(launch)
    browser.open(first.url())
    refresh(browser)
    second.popen.send_signal(signal.SIGSTOP)
    os.waitpid(second.pid, os.WUNTRACED)
    refresh(browser)
    assert f"gallery {second.pid} did not answer" in browser.text("#findings")
    assert browser.text("#cpu .note") == f"without gallery {second.pid}"
    second.popen.send_signal(signal.SIGCONT)

    first.close()
    browser.await_text("#whom", f"gallery {second.pid}")
    second.close()
    refresh(browser)
    assert "does not answer" in browser.text("#silence")
    third = launch(build_host("gallery.c"), port=first.port)
    began = time.time()
    browser.await_text("#processes", str(third.pid))
    wait_until(lambda: browser.run("return state.past.end") > began, "new charts")
    wait_until(lambda: not browser.text("#silence"))
    assert not browser.text("#findings")


def test_a_hidden_tab_asks_nothing(gallery, browser):
    browser.open(gallery().url())
    browser.run("window.changes = [];"
                "addEventListener('visibilitychange', () => changes.push(performance.now()))")
    index = browser.driver.current_window_handle
    browser.driver.switch_to.new_window("tab")
    time.sleep(7)
    browser.driver.close()
    browser.driver.switch_to.window(index)
    hidden, shown = wait_until(lambda: len(times := browser.run("return changes")) == 2 and times)

    def asked():
        return browser.run("return performance.getEntriesByType('resource').map(e => e.startTime)")
    wait_until(lambda: max(asked()) > shown - 100, "a request after the return")
    assert not [moment for moment in asked() if hidden + 500 < moment < shown - 500]


def test_a_group_s_settings_say_whose_they_are(launch, browser):
    first = launch(build_host("gallery.c"))
    second = launch(build_host("gallery.c"), port=first.port,
                    env={"PPROF_HEAP_RATE": "64k", "PPROF_STACK_DEPTH": "50"})
    wait_until(lambda: len(first.get("processes").json()) == 2, "the second process to join")

    def rates():
        return [first.get(f"config?pid={host.pid}").json()["heap_rate"] for host in (first, second)]

    browser.open(first.url())
    assert browser.text("#reach").startswith("of all 2 processes")
    assert browser.find("#PPROF_HEAP_RATE").get_property("value") == ""
    assert browser.find("#PPROF_CPU_HZ").get_property("value") == "100"
    lines = browser.text("#settings").splitlines()
    assert {f"512KiB in gallery {first.pid}", f"64KiB in gallery {second.pid}",
            f"256 in gallery {first.pid}", f"50 in gallery {second.pid}"} <= set(lines)

    browser.follow(f"#rates a[href*='={second.pid}#']")
    browser.retype("#PPROF_HEAP_RATE", "4k", Keys.ENTER)
    browser.await_text("#PPROF_HEAP_RATE ~ output", f"It went to gallery {second.pid}.")
    assert rates() == [512 << 10, 4 << 10]

    browser.open(first.url())
    browser.retype("#PPROF_CPU_HZ", "25")
    browser.retype("#PPROF_HEAP_RATE", "8k", Keys.ENTER)
    browser.await_text("#PPROF_HEAP_RATE ~ output", "It went to all 2 processes.")
    assert rates() == [8 << 10] * 2 and not re.search(r"KiB in", browser.text("#rates"))
    assert browser.find("#PPROF_HEAP_RATE").get_property("value") == "8KiB"
    assert browser.find("#PPROF_CPU_HZ").get_property("value") == "25"
