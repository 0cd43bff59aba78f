"""Comparing one profile with another, in a browser."""
import re
import time
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from support import Profile, build_host, pprof, wait_until
from support.pages import MARKUP, MIB, compare_with_file, start_pair

CHANGES = {"leak": 8 * MIB, "load_cache": -24 * MIB, "load_index": 0}


def assert_shows_the_change(browser):
    wait_until(lambda: "against" in browser.text("#summary"), "the comparison")
    assert {name: browser.figures()[name][0] for name in CHANGES} == CHANGES


def test_with_an_earlier_moment_and_that_is_kept_in_the_address(gallery, browser):
    host = gallery()
    time.sleep(0.2)
    before = host.get("history").json()["end"]
    time.sleep(1)
    assert host.ask("change") == "done"
    browser.open(host.url("heap?format=flame"))
    browser.press("c")
    browser.find("#base-ago").clear()
    browser.find("#base-ago").send_keys("10m", Keys.ENTER)
    browser.await_text("#base-status", "outside the history")
    browser.find("#base-ago").clear()
    browser.find("#base-ago").send_keys(f" {before:.1f} ", Keys.ENTER)
    assert_shows_the_change(browser)

    browser.press("i")
    assert [browser.name_at(across, 1) for across in (0.2, 0.6, 0.85)] == [
        "load_cache", "load_index", "leak"]
    shrunk, same, grown = (browser.color_at(across, 1) for across in (0.2, 0.6, 0.85))
    assert shrunk[2] > shrunk[0] and len(set(same)) == 1 and grown[0] > grown[2]
    address, saved = browser.driver.current_url, browser.save()
    browser.open("about:blank")
    browser.open(address)
    assert_shows_the_change(browser)
    host.close()
    browser.open(saved.as_uri())
    assert_shows_the_change(browser)
    browser.find("#uncompare").click()
    assert browser.figures()["load_index"][0] == 6 * MIB


@pytest.mark.parametrize("narrowed", ["&pid={}", "#process=gallery+{}"])
def test_with_another_process(launch, browser, narrowed):
    first, second = start_pair(launch)
    assert second.ask("change") == "done"
    browser.open(first.url("heap?format=flame" + narrowed.format(second.pid)))
    browser.press("c")
    wait_until(lambda: browser.find("#base-process").get_property("value")
               == f"gallery {first.pid}")
    browser.find("#base-process-go").click()
    assert_shows_the_change(browser)
    assert f"gallery {first.pid}" in browser.text("#uncompare")


def test_with_a_file_from_another_build(gallery, launch, browser, tmp_path):
    other = launch(build_host("gallery.c", "-O1", "-no-pie"), env={"PPROF_HEAP_RATE": "1"})
    other.expect("ready")
    files = {"<img src=x>.pb.gz": other.get("heap").body, "wrong": other.get("mutex").body,
             "page.html": other.get("heap?format=flame").body, "cut": other.get("heap").body[:-30]}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    host = gallery()
    assert host.ask("change") == "done"
    browser.open(host.url("heap?format=flame"))
    for name, message in (("cut", "neither a whole pprof"), ("wrong", "no inuse_space")):
        compare_with_file(browser, tmp_path / name)
        browser.await_text("#base-status", message)
    for name in ("page.html", "<img src=x>.pb.gz"):
        compare_with_file(browser, tmp_path / name)
        browser.await_text("#uncompare", name)
        assert_shows_the_change(browser)
    browser.open(browser.save().as_uri())
    assert_shows_the_change(browser)
    assert any(MARKUP in name for name in browser.table())
    assert browser.run("return document.images.length") == 0


def test_with_a_page_that_an_earlier_release_saved(gallery, browser):
    host = gallery()
    assert host.ask("change") == "done"
    browser.open(host.url("heap?format=flame"))
    compare_with_file(browser, Path(__file__).with_name("saved_by_0.1.0.html"))
    assert_shows_the_change(browser)


@pytest.mark.parametrize("frames", ["own", "all"])
def test_with_a_file_that_an_earlier_release_left_for_pprof_to_cut(gallery, browser, frames):
    """The file has `drop_frames`, and qsort_r twice: with a space before it where it is cut."""
    path = Path(__file__).with_name("written_by_0.1.0.pb.gz")
    old = Profile.read(path) if frames == "own" else Profile.unpack(path.read_bytes())
    host = gallery()
    expected = host.profile("heap?frames=" + frames).flat()
    for name, size in old.flat().items():
        expected[name.strip()] -= size
    assert bool(expected["qsort_r"]) == (frames == "all")
    browser.open(host.url("heap?format=flame&frames=" + frames))
    compare_with_file(browser, path)
    browser.await_text("#summary", "against")
    assert ({name: own for name, (own, _) in browser.figures().items() if own}
            == {name: size for name, size in expected.items() if size})


def test_a_change_within_sampling_error_is_shown_as_such(gallery, browser, tmp_path):
    host = gallery(PPROF_HEAP_RATE="512KiB")
    assert host.ask("drip") == "done"
    wait_until(lambda: host.profile("heap").flat()["drip"] > 40 * MIB)
    assert host.ask("change") == "done"
    profile = tmp_path / "heap.pb.gz"
    browser.open(host.url("heap?format=flame"))
    # The same samples, made 3% more: far less than their error.
    kept = re.search(r"kept=\w+", browser.driver.current_url)[0]
    pprof("-proto", "-divide_by=0.97", f"-output={profile}", host.url("heap?" + kept))
    compare_with_file(browser, profile)
    browser.await_text("#summary", "against")
    assert browser.text("#rows tr[data-key]:has([title=drip]) td").startswith("≈ −")
    assert browser.text("#rows tr[data-key]:has([title=leak]) td").startswith("−")
    browser.press("i")
    assert browser.name_at(0.1, 1) == "drip" and len(set(browser.color_at(0.1, 1))) == 1
    assert "within the sampling error" in browser.text("#tooltip")
