"""Stalls on the index, and wall's idle threads, in a browser."""
import re

from selenium.webdriver import Keys

from support import wait_until
from support.known import Known
from support.pages import compare_with_file, refresh


def await_text_page(browser):
    return wait_until(lambda: browser.text("pre"), "the list of stalls")


def test_each_finding_and_mark_opens_its_own_stack(cleanup, browser):
    host = cleanup.enter_context(Known("holds.c"))
    browser.open(host.url())
    refresh(browser)
    assert not browser.text("#findings") and not browser.text("#mark-note")
    host.play("blocked", "until_told")
    wait_until(lambda: refresh(browser) or "ask_operator" in browser.text("#findings"), "the hold")
    for finding, own, other in ((1, "ask_operator", "sync_ledger"),
                                (2, "sync_ledger", "ask_operator")):
        browser.open(host.url())
        browser.follow(f"#findings li:nth-child({finding}) a")
        assert f"\n{own}(...)" in (text := await_text_page(browser)) and other not in text

    browser.open(host.url())
    refresh(browser)
    browser.find("#cpu svg").send_keys(Keys.TAB)
    assert "so far, in ask_operator" in browser.text("#mark-note")
    browser.press(Keys.ARROW_LEFT)
    refresh(browser)
    assert re.search(r"lock held for [\d.]+ s, in sync_ledger", browser.text("#mark-note"))
    browser.press(Keys.ENTER)
    assert "(<b>keeper</b>)" in (text := await_text_page(browser)) and "ask_operator" not in text

    browser.open(host.url())
    refresh(browser)
    browser.follow("#marks a:last-child")
    assert "\nask_operator(...)" in await_text_page(browser)


def test_wall_leaves_idle_threads_out_until_they_are_asked_for(redis, browser, tmp_path):
    server = redis()

    def shows_idle():
        return "epoll_wait" in browser.table()

    browser.open(server.url("wall?format=flame&seconds=1"))
    assert "left out" in browser.text("#idle") and not shows_idle()
    saved = browser.save()
    browser.find("#idle").click()
    assert "shown" in browser.text("#idle") and shows_idle()
    browser.open(server.url("wall?format=flame&seconds=1&idle=on"))
    assert shows_idle()
    browser.find("#idle").send_keys(Keys.ENTER)
    assert not shows_idle()

    compare_with_file(browser, saved)
    browser.await_text("#uncompare", saved.name)
    assert not shows_idle()
    # Earlier releases did not tell idle samples, so both sides must then have them.
    older = tmp_path / "older.html"
    older.write_text(re.sub(r'\n"idle":\[[ ,\d]*\],', "", saved.read_text()))
    compare_with_file(browser, older)
    browser.await_text("#uncompare", older.name)
    assert shows_idle()
    assert "does not tell which" in browser.find("#comments").get_attribute("textContent")
