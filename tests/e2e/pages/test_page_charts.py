"""What the index's charts draw of known events, and what a click on one opens."""
import os
import signal
import time

import pytest
from selenium.webdriver import ActionChains

from support import build_host, wait_until
from support.known import await_members, configure, members
from support.pages import MIB, refresh


@pytest.fixture
def charts(launch):
    def start(**options):
        host = launch(build_host("charts.c"), env={"PPROF_HEAP_RATE": "1"}, **options)
        host.expect("ready")
        return host
    return start


def next_point(host):
    """The time of a point that is later than all that the host has done."""
    now = time.time()

    def last():
        return host.get(f"history?pid={host.pid}").json()["processes"][0]["time"][-1]
    return wait_until(lambda: (latest := last()) > now + 0.01 and latest, "a point")


def play(host, *lines):
    """Gives the time of the point after the first line, and leaves a calm time after the last."""
    times = []
    for line in lines:
        next_point(host)
        assert host.ask(line) == "done"
        times.append(next_point(host))
    time.sleep(1.5)
    return times[0]


def open_still(browser, host):
    """The index, with charts that stay as they are."""
    browser.open(host.url())
    refresh(browser, is_last=True)


def point_at(browser, chart, *moments):
    """Points at the first moment, or drags from it to the second."""
    plot = browser.find(chart + " svg")
    start, end = browser.run("return [state.past.start, state.past.end]")
    actions = ActionChains(browser.driver, duration=0)
    for moment in moments:
        across = min(max((moment - start) / (end - start) - 0.5, -0.49), 0.49)
        actions.move_to_element_with_offset(plot, round(across * plot.rect["width"]), 0)
        if moment == moments[0] and len(moments) > 1:
            actions.click_and_hold()
    return actions


def choose(browser, host, chart, *moments):
    """Clicks or drags, and returns the route and the functions' own figures."""
    open_still(browser, host)
    actions = point_at(browser, chart, *moments)
    (actions.click() if len(moments) == 1 else actions.release()).perform()
    wait_until(browser.table, "a profile with samples")
    return browser.text("#name"), {name: own for name, (own, _) in browser.figures().items()
                                   if own > MIB}


def highest(browser, chart):
    return float(browser.find(chart).get_attribute("data-highest"))


def test_a_spike_opens_in_the_profile_and_process_that_had_it(charts, browser):
    leader = charts()
    member = charts(port=leader.port)
    await_members(leader, [leader.pid, member.pid])
    # The drag must start after the rise with which each process began.
    next_point(leader)
    next_point(member)
    time.sleep(1)
    in_heap = play(member, "malloc", "free")
    in_mmap = play(leader, "mmap", "munmap")
    heap = ("heap", {"keep_steady": 64 * MIB, "spike_heap": 24 * MIB})
    assert choose(browser, leader, "#memory", in_heap) == heap
    assert f"pid={member.pid}" in browser.driver.current_url
    assert choose(browser, leader, "#memory", in_heap - 0.7, in_heap + 0.7) == heap
    assert choose(browser, leader, "#memory", in_mmap) == (
        "mmap", {"keep_steady": 32 * MIB, "spike_mmap": 20 * MIB})
    assert f"pid={leader.pid}" in browser.driver.current_url

    # A point can fall within those microseconds, and then `heap` has the same.
    between = play(member, "flash")
    route, figures = choose(browser, leader, "#memory", between)
    assert route in ("peak", "heap") and figures == {"keep_steady": 64 * MIB, "flash": 128 * MIB}


def test_a_long_wait_is_drawn_and_opens_from_its_start(charts, browser):
    host = charts()
    began = play(host, "hold")
    time.sleep(2)
    open_still(browser, host)
    assert 0.8 < highest(browser, "#locks") < 1.3
    route, figures = choose(browser, host, "#locks", began + 0.5)
    assert (route, figures.keys()) == ("mutex", {"hold_lock"})
    play(host, "release")
    open_still(browser, host)
    assert 0.8 < highest(browser, "#locks") < 1.3


def test_what_was_not_measured_is_a_gap_and_a_fork_is_no_step(charts, browser):
    host = charts()
    next_point(host)
    configure(host, heap_rate=0)
    unmeasured = play(host, "nothing")
    time.sleep(1)
    next_point(host)
    configure(host, heap_rate=1)
    play(host, "nothing")
    open_still(browser, host)
    point_at(browser, "#memory", unmeasured + 0.5).perform()
    assert "heap not measured" in browser.text("#memory output")
    alone = highest(browser, "#memory")

    assert host.ask("fork") == "done"
    [child] = wait_until(lambda: members(host).keys() - {host.pid})
    time.sleep(2)
    open_still(browser, host)
    assert highest(browser, "#memory") < 1.2 * alone

    # A killed process leaves no history, but the page keeps what it has seen.
    os.kill(child, signal.SIGKILL)
    await_members(host, [host.pid])
    refresh(browser)
    assert len(browser.driver.find_elements("css selector", "#memory .line.RSS")) == 2
