"""The two sides of a comparison are chosen alike, and the page says what they are."""
import os
import signal
import time

import pytest
from selenium.webdriver import Keys

from support import build_host, wait_until
from support.known import PYTHON, SHELL, await_members
from support.pages import MIB, compare_with_file, recording_a_page

LEAK, FREE = signal.SIGUSR1, signal.SIGUSR2


@pytest.fixture
def crew(launch):
    """A shell, a master and its four workers."""
    def start():
        host = launch(*SHELL, build_host("workers.c"), env={"PPROF_HEAP_RATE": "1"})
        host.master = int(host.expect("master"))
        host.workers = sorted(int(host.expect("worker")) for _ in range(4))
        await_members(host, [host.pid, host.master, *host.workers])
        return host
    return start


def order(host, worker, what):
    os.kill(worker, what)
    host.expect("done")


def mark(host):
    """A time at which every process's history has a point of how things are now."""
    time.sleep(1.2)
    host.get("heap?ago=0s")
    moment = host.get("history").json()["end"]
    time.sleep(1.2)
    return moment


def assert_changes(browser, **expected):
    """That these functions have changed by so many MiB, and no other by as much as one."""
    browser.await_text("#summary", "against")
    changes = {name: round(own / MIB) for name, (own, _) in browser.figures().items()}
    assert {name: size for name, size in changes.items() if size} == expected


def compare_with_earlier(browser, text):
    browser.press("c")
    browser.retype("#base-ago", text, Keys.ENTER)


def offered_processes(browser):
    browser.press("c")
    browser.await_text("#base-others", "against")
    return [browser.find(menu).get_property("value") for menu in ("#base-own", "#base-process")]


def test_a_picked_worker_is_compared_with_itself(crew, browser):
    host = crew()
    leaker, other = host.workers[2], host.workers[0]
    before = mark(host)
    order(host, leaker, LEAK)
    browser.open(host.url(f"heap?format=flame#process=workers+{leaker}"))
    compare_with_earlier(browser, str(before))
    assert_changes(browser, leak=4)
    assert "36 MiB against 32 MiB" in browser.text("#summary")
    browser.choose("process", f"workers {other} ")
    assert_changes(browser)

    order(host, other, FREE)
    browser.find("#compare").click()
    browser.follow("#base-again")
    assert_changes(browser, fill_buffers=-8)
    browser.choose("process", "All")
    assert_changes(browser, fill_buffers=-8)


def test_one_worker_is_compared_with_one_worker_of_another_run(crew, browser, tmp_path):
    earlier = crew()
    (tmp_path / "group").write_bytes(earlier.get("heap").body)
    (tmp_path / "one").write_bytes(earlier.get(f"heap?pid={earlier.workers[0]}").body)
    earlier.close()
    host = crew()
    order(host, host.workers[1], LEAK)
    browser.open(host.url(f"heap?format=flame#process=workers+{host.workers[1]}"))
    compare_with_file(browser, tmp_path / "group")
    assert_changes(browser, leak=4)
    assert int(browser.text("#uncompare").split()[-2]) in earlier.workers
    browser.choose("process", f"workers {host.master} ")
    assert_changes(browser)
    assert f"group, workers {earlier.master} " in browser.text("#uncompare")

    browser.open(host.url("heap?format=flame"))
    compare_with_file(browser, tmp_path / "one")
    browser.await_text("#uncompare", "one")
    assert browser.figures()["fill_buffers"][0] == 0


@pytest.mark.parametrize("scope", ["", "&process=work*", "&pid={}"])
def test_the_process_offered_is_a_sibling(crew, browser, scope):
    host = crew()
    leaker = host.workers[3]
    order(host, host.workers[0], FREE)
    order(host, leaker, LEAK)
    browser.open(host.url("heap?format=flame" + scope.format(leaker)))
    own, other = offered_processes(browser)
    assert own == f"workers {leaker}"
    # A page of one process does not know that the first worker is unusual too.
    usual = host.workers[:3] if "pid" in scope else host.workers[1:3]
    assert int(other.split()[1]) in usual
    assert "bash" not in browser.text("#base-others") and own not in browser.text("#base-process")
    browser.choose("base-process", f"workers {host.workers[1]}")
    browser.find("#base-process-go").click()
    assert_changes(browser, leak=4)
    assert f"with workers {host.workers[1]}" in browser.text("#uncompare")
    for itself in () if "pid" in scope else ("All", f"workers {host.workers[1]} "):
        browser.choose("process", itself)
        assert "against" not in browser.text("#summary")
        assert "Pick one other process" in browser.text("#comments")


def test_a_past_profile_is_compared_from_its_own_time(crew, browser):
    host = crew()
    worker, sibling = host.workers[:2]
    first = mark(host)
    order(host, worker, LEAK)
    second = mark(host)
    order(host, worker, FREE)
    order(host, sibling, LEAK)
    time.sleep(second - first)
    browser.open(host.url(f"heap?format=flame&pid={worker}&at={second}"))
    compare_with_earlier(browser, f"{second - first:.2f} s ago")
    assert_changes(browser, leak=4)

    offered_processes(browser)
    browser.choose("base-process", f"workers {sibling}")
    browser.find("#base-process-go").click()
    browser.await_text("#uncompare", str(sibling))
    assert_changes(browser, leak=4)

    browser.find("#compare").click()
    browser.follow("#base-again")
    assert_changes(browser, fill_buffers=-8)
    assert str(sibling) not in browser.text("#uncompare")


def test_two_changes_keep_their_own_totals(gallery, browser, tmp_path):
    host = gallery()
    assert host.ask("swap") == "done"
    with recording_a_page(host, "heap?format=flame&seconds=3", browser, tmp_path):
        assert host.ask("swap") == "done"
    (tmp_path / "page.html").rename(tmp_path / "swap.html")
    with recording_a_page(host, "heap?format=flame&seconds=3", browser, tmp_path):
        assert host.ask("change") == "done"
    (tmp_path / "moment").write_bytes(host.get("heap").body)
    compare_with_file(browser, tmp_path / "moment")
    browser.await_text("#base-status", "This profile is a change over time")
    compare_with_file(browser, tmp_path / "swap.html")
    browser.await_text("#summary", "−16 MiB against −8 MiB")


def test_a_column_that_the_other_lacks_is_not_compared(gallery, browser, tmp_path):
    host = gallery()
    (tmp_path / "peak").write_bytes(host.get("peak").body)
    browser.open(host.url("heap?format=flame"))
    compare_with_file(browser, tmp_path / "peak")
    assert_changes(browser)
    browser.choose("type", "alloc_space")
    assert "against" not in browser.text("#summary")
    assert "no alloc_space" in browser.text("#comments")


@pytest.mark.parametrize("shown, in_file", [("own", "all"), ("all", "own")])
def test_both_sides_have_the_same_frames(gallery, browser, tmp_path, shown, in_file):
    host = gallery()
    (tmp_path / "heap").write_bytes(host.get("heap?frames=" + in_file).body)
    browser.open(host.url("heap?format=flame&frames=" + shown))
    assert ("_IO_file_doallocate" in browser.table()) == (shown == "all")
    compare_with_file(browser, tmp_path / "heap")
    browser.await_text("#summary", "against")
    assert set(browser.figures().values()) == {(0, 0)}
    browser.open(browser.save().as_uri())
    assert set(browser.figures().values()) == {(0, 0)}

    # Offline, the page can't be made like the file.
    (tmp_path / "page.html").write_bytes(host.get("heap?format=flame&frames=" + shown).body)
    browser.open((tmp_path / "page.html").as_uri())
    compare_with_file(browser, tmp_path / "heap")
    browser.await_text("#comments", "has whole stacks")


def test_another_programs_file_draws_a_warning(launch, gallery, browser, tmp_path):
    def script(function):
        host = launch(PYTHON, "-c", f"def {function}(): return bytes(64 << 20)\n"
                      f"held = {function}(); print('ready', flush=True); input()")
        host.expect("ready")
        return host

    (tmp_path / "gallery").write_bytes(gallery().get("heap").body)
    for function in ("bill", "ship"):
        (tmp_path / function).write_bytes(script(function).get("heap").body)
    browser.open(script("ship").url("heap?format=flame"))
    for name, warning in (("gallery", "is of another program: gallery, not python3"),
                          ("bill", "may be of another program")):
        compare_with_file(browser, tmp_path / name)
        wait_until(lambda: warning in browser.text("#comments"), warning)
    compare_with_file(browser, tmp_path / "ship")
    browser.await_text("#uncompare", "ship")
    assert "another program" not in browser.run("return byId('comments').textContent")
