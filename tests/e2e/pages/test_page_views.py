"""The flame graph's address, its saved copies, and what it makes of awkward profiles."""
import re

from selenium.webdriver import Keys

from support import HOSTS, wait_until
from support.pages import MIB, recording_a_page, row_of, start_pair


def zoom_to_the_index(host, browser):
    browser.point(0.8, row_of(host, "load_cache")).click().perform()
    wait_until(lambda: "load_cache" not in browser.table(), "the zoom")


def test_the_address_holds_the_view_and_the_very_data(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    zoom_to_the_index(host, browser)
    browser.press("i", "/", "load")
    address, shown = browser.driver.current_url, browser.table()
    assert list(shown) == ["load_index"] and browser.name_at(0.99, 1) == "load_index"
    assert host.ask("change") == "done"
    browser.open("about:blank")
    browser.open(address)
    assert browser.table() == shown and browser.find("#search").get_property("value") == "load"

    browser.run("location.hash = 'search=cache'")
    wait_until(lambda: list(browser.table()) == ["load_cache"])
    browser.follow("#refresh")
    assert browser.text("#matched") == "No match"


def test_back_and_forward_move_through_zooms_and_keep_the_recording(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    zoom_to_the_index(host, browser)
    assert host.ask("change") == "done"
    browser.driver.back()
    wait_until(lambda: "load_cache" in browser.table())
    browser.driver.forward()
    wait_until(lambda: "load_cache" not in browser.table())
    browser.follow("#home")
    browser.driver.back()
    wait_until(lambda: "load_index" in browser.table())
    browser.find("#reset").click()
    wait_until(lambda: "load_cache" in browser.table())


def test_a_recording_that_is_no_longer_kept_says_so(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    address = browser.driver.current_url
    for _ in range(64):
        host.get("heap?format=flame")
    browser.open("about:blank")
    browser.open(address)
    assert "has expired" in browser.text("#waiting")
    assert host.fetch("heap?" + re.search(r"kept=\w+", address)[0]).status == 410
    browser.follow("#retry")
    assert "load_cache" in browser.table()


def test_a_saved_copy_opens_as_it_was_seen(launch, browser):
    first, second = start_pair(launch)
    browser.open(first.url("heap?format=flame"))
    browser.choose("process", f"gallery {second.pid} ")
    zoom_to_the_index(first, browser)
    browser.press("i", "/", "</script>|load")
    shown, saved = browser.table(), browser.save()
    assert shown["load_index"][0] == 6 * MIB
    browser.open(saved.as_uri())
    assert browser.table() == shown and browser.name_at(0.99, 1) == "load_index"
    browser.find("#reset").click()
    browser.open(browser.save().as_uri())
    assert browser.figures()["load_cache"][0] == 24 * MIB


def test_one_process_is_named_and_stays_chosen(launch, browser):
    first, second = start_pair(launch)
    browser.open(first.url(f"heap?format=flame&pid={second.pid}"))
    assert f"pid {second.pid}" in browser.text("h1") and not browser.text("#process")
    browser.follow("#home")
    assert f"only pid {second.pid}" in browser.text("#filter")

    browser.open(first.url(f"mutex?format=flame#process=gallery+{second.pid}"))
    assert f"gallery {second.pid} has no samples" in browser.text("#empty")
    assert "0 s of delay" in browser.text("#summary") and not browser.text("#comments")
    browser.press("i")
    assert f"process=gallery+{second.pid}" in browser.driver.current_url


def test_a_worker_that_dies_is_the_first_warning_and_is_then_explained(launch, browser, tmp_path):
    first, second = start_pair(launch)
    with recording_a_page(first, "profile?format=flame&seconds=3", browser, tmp_path):
        second.close()
    assert str(second.pid) in browser.text("#comments summary")
    browser.open(first.url(f"?pid={second.pid}"))
    assert f"No process here has pid={second.pid}" in browser.text("#waiting")
    browser.follow("#index")
    assert str(first.pid) in browser.text("#processes")


def test_the_page_says_when_the_program_dies_during_a_recording(gallery, browser):
    host = gallery()
    browser.open(host.url("profile?format=flame&seconds=100"), wait=False)
    browser.await_text("#waiting", "s left")
    host.close()
    wait_until(lambda: re.search("program (has|may have) ended", browser.text("#waiting")))


def test_recursion_is_one_row_and_a_match_out_of_view_is_pointed_to(gallery, browser):
    host = gallery()
    assert host.ask("deep") == "done"
    browser.open(host.url("heap?format=flame#inverted=1&search=descend"))
    browser.press("n")
    assert "up to 126 calls deep" in browser.text("#selection")
    browser.press(Keys.DOWN)
    assert browser.text("#selection .name") == "main"
    browser.press("i", Keys.ESCAPE, "/", "needle")
    assert "below" in browser.text("#next-match")
    browser.find("#next-match").click()
    assert browser.text("#selection .name") == "needle"
    assert browser.find("#scroller").get_property("scrollTop") > 1000


def test_a_function_that_frees_and_leaks_shows_both_lines(gallery, browser, tmp_path):
    host = gallery()
    assert host.ask("swap") == "done"
    with recording_a_page(host, "heap?format=flame&seconds=3", browser, tmp_path):
        assert host.ask("swap") == "done"
    source = (HOSTS / "gallery.c").read_text()
    leaks, frees = (source.partition("the line that " + text)[0].count("\n") + 1
                    for text in ("leaks", "is freed"))
    assert browser.table()["swap"][2] == f"gallery.c:{leaks} +4 MiB, gallery.c:{frees} −12 MiB"


def test_small_things(gallery, browser):
    host = gallery()
    browser.open(host.url("goroutine?format=flame"))
    assert browser.text("#summary").startswith("3 threads")
    browser.open(host.url("cmdline?debug=1"))
    assert browser.text("body").splitlines() == host.command
    assert host.get("cmdline?debug=1").text.split("\0") == host.command

    browser.open(host.url("heap?format=flame"))
    browser.find("#rows tr:nth-child(2)").send_keys("i")
    assert "load_index" in browser.text("#rows tr:focus")
    browser.driver.set_window_size(390, 800)
    try:
        wait_until(lambda: browser.run(
            "const {left, right} = document.querySelector('#rows .name').getBoundingClientRect();"
            "return innerWidth < 600 && right - left > 150 && right <= innerWidth"))
    finally:
        browser.driver.set_window_size(1360, 900)
