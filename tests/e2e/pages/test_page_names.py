"""Long names, recursion, and a zoom that becomes a filter."""
import pytest
from selenium.webdriver import Keys

from support import build_host, wait_until
from support.pages import MIB, row_of

# Whether all of the method's name is inside every box around it.
IS_IN_VIEW = """
    const method = document.querySelector(arguments[0] + " .method bdi");
    const {left, right} = method.getBoundingClientRect();
    for (let box = method.parentElement; box; box = box.parentElement) {
      const edges = box.getBoundingClientRect();
      if (left < edges.left - 1 || right > edges.right + 1) return null;
    }
    return method.textContent"""


@pytest.fixture
def host(launch):
    host = launch(build_host("long_names.cc"), env={"PPROF_HEAP_RATE": "1"})
    host.expect("ready")
    return host


def test_a_long_name_keeps_its_method(host, browser):
    browser.open(host.url("heap?format=flame#inverted=1"))
    browser.press(Keys.DOWN)
    assert "::encode_record" in browser.name_at(0.1, 1)
    try:
        for width in (1360, 560):
            browser.driver.set_window_size(width, 900)
            wait_until(lambda: browser.run("return innerWidth") <= width)
            for place in ("#selection", "#rows"):
                assert browser.run(IS_IN_VIEW, place) == "::encode_record"
    finally:
        browser.driver.set_window_size(1360, 900)


def test_mutual_recursion_is_one_turn_of_its_cycle(host, browser):
    browser.open(host.url("heap?format=flame#inverted=1"))
    assert [browser.name_at(0.9, row) for row in (1, 2, 3, 4)] == [
        "parse_atom", "parse_product", "parse_sum", "main"]
    browser.name_at(0.9, 2)
    assert "up to 30 calls deep" in browser.text("#tooltip")
    assert [browser.figures()[name] for name in ("parse_atom", "parse_product")] == [
        (8 * MIB, 8 * MIB), (0, 8 * MIB)]


def test_a_zoom_that_is_inverted_is_named_as_a_filter(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    browser.point(0.8, row_of(host, "load_index")).click().perform()
    wait_until(lambda: "load_cache" not in browser.table(), "the zoom")
    assert not browser.text("#across")
    browser.press("i")
    assert "Only under load_index · 18.7%" in browser.text("#across")
    assert browser.name_at(0.5, 0) == "all under load_index"
    browser.find("#across").click()
    assert not browser.text("#across") and browser.name_at(0.1, 1) == "load_cache"

    browser.point(0.1, 2).click().perform()
    browser.press("i")
    assert "Only in load_cache from fill_store" in browser.text("#across")
