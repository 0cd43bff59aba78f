"""The front page and the flame graph in a real browser, checked against `go tool pprof`."""

import contextlib
import http.client
import http.server
import os
import re
import subprocess
import threading

import pytest
from selenium.webdriver import Keys

from support import HOSTS, build_host, fetch, wait_until
from support.pages import ARGUMENT_MARKUP, MARKUP, MIB, THREAD_MARKUP, row_of


def figures_by_pprof(profile, kind):
    flat = profile.flat(kind)
    return {name: (flat[name], total) for name, total in profile.cumulative(kind).items() if total}


def test_the_index_leads_to_a_flame_graph_with_the_figures_of_pprof(gallery, browser):
    host = gallery()
    browser.open(host.url())
    browser.follow("a.flame[href^=heap]")
    profile = host.profile("heap")
    assert browser.value("#summary strong") == profile.total("inuse_space")
    assert browser.figures() == figures_by_pprof(profile, "inuse_space")
    source = (HOSTS / "gallery.c").read_text()
    line = source[:source.index("the cache's line")].count("\n") + 1
    assert next(iter(browser.table().items())) == (
        "load_cache", (24 * MIB, 24 * MIB, f"gallery.c:{line}"))

    browser.choose("type", "alloc_objects")
    assert browser.figures() == figures_by_pprof(profile, "alloc_objects")
    browser.find("th[data-key=name]").click()
    named = [name for name in browser.table() if name.startswith("load_")]
    browser.find("th[data-key=name]").click()
    assert named == ["load_cache", "load_index"]
    assert [name for name in browser.table() if name.startswith("load_")] == named[::-1]
    browser.follow("#home")
    assert browser.driver.current_url == host.url()


def test_widths_are_shares_and_a_click_zooms(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    row = row_of(host, "load_cache")
    assert [browser.name_at(across, row) for across in (0.74, 0.76, 0.93)] == [
        "load_cache", "load_index", "load_index"]
    assert "Total 6 MiB" in browser.text("#tooltip")

    browser.point(0.8, row).click().perform()
    browser.await_text("#reset", "Reset")
    assert browser.name_at(0.01, row) == browser.name_at(0.99, row) == "load_index"
    assert browser.figures()["fill_store"] == (0, 6 * MIB)
    assert "load_cache" not in browser.table()
    browser.find("#reset").click()
    wait_until(lambda: "load_cache" in browser.table())

    browser.find("#inverted").click()
    assert [browser.name_at(0.1, row) for row in (1, 2, 3)] == ["load_cache", "fill_store", "main"]


def test_a_search_counts_each_sample_once(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    row = row_of(host, "load_cache")
    browser.press("/", "fill_|LOAD_")
    profile = host.profile("heap")
    matched = profile.where("fill_store").total()
    assert browser.value("#matched") == matched == 32 * MIB
    assert f"{100 * matched / profile.total():.1f}%" in browser.text("#matched")

    browser.press(Keys.ESCAPE, "/", "load_i")
    assert browser.value("#matched") == 6 * MIB
    assert list(browser.table()) == ["load_index"]
    assert browser.color_at(0.8, row) != browser.color_at(0.1, row) == browser.color_at(0.1, 1)
    browser.press("(")
    assert browser.text("#matched") == "No match"


def test_the_keyboard_moves_zooms_and_changes_the_view(gallery, browser):
    browser.open(gallery().url("heap?format=flame"))
    browser.press("i", Keys.DOWN, Keys.RIGHT)
    assert browser.text("#selection .name") == "load_index"
    browser.press(Keys.DOWN, Keys.LEFT, Keys.UP)
    assert browser.text("#selection .name") == "load_cache"
    browser.press(Keys.ENTER)
    wait_until(lambda: "load_index" not in browser.table())
    browser.press(Keys.ESCAPE)
    wait_until(lambda: "load_index" in browser.table())

    light = browser.color_at(0.5, 1)
    browser.press("t")
    dark = browser.color_at(0.5, 1)
    browser.press("t", "s")
    assert sum(dark) < sum(light)
    assert browser.driver.current_url.endswith("#type=alloc_objects&inverted=1")


def test_a_recording_shows_its_progress(gallery, browser):
    browser.open(gallery().url())
    browser.retype("#seconds", "100")
    browser.follow("a.flame[href^=profile]", wait=False)
    browser.await_text("#waiting", "s left")
    assert 50 < int(browser.text("#waiting-detail").split()[0]) <= 100
    wait_until(lambda: browser.find("#progress").get_property("value") > 0, "the bar to move")
    browser.open("about:blank")


def test_a_recording_is_filtered_by_thread(gallery, browser):
    host = gallery()
    assert host.ask("spin") == "done"
    browser.open(host.url("profile?format=flame&seconds=1&hz=250"))
    host.close()
    assert not browser.text("#waiting")
    whole = browser.figures()
    assert whole["spin_first"][1] > 0 and whole["spin_second"][1] > 0

    browser.choose("thread", THREAD_MARKUP)
    assert browser.figures()["spin_second"] == whole["spin_second"]
    assert "spin_first" not in browser.table()
    assert browser.run("return document.images.length") == 0


def test_a_delta_shows_growth_and_shrinkage(gallery, browser, tmp_path):
    host = gallery()
    connection = http.client.HTTPConnection(host.address, timeout=60)
    with contextlib.closing(connection):
        connection.request("GET", "/debug/pprof/heap?format=flame&seconds=2")
        reply = connection.getresponse()
        host.get("heap")  # Asked for later, so the delta has its first snapshot by now.
        assert host.ask("change") == "done"
        (tmp_path / "page.html").write_bytes(reply.read())
    browser.open((tmp_path / "page.html").as_uri())
    assert browser.figures()["leak"] == (8 * MIB, 8 * MIB)
    assert browser.figures()["load_cache"] == (-24 * MIB, -24 * MIB)
    assert "+8 MiB and −24 MiB" in browser.text("#summary")
    browser.press("i")
    shrunk, grown = browser.color_at(0.5, 1), browser.color_at(0.85, 1)
    assert shrunk[2] > shrunk[0] and grown[0] > grown[2]


def test_a_page_that_is_cut_off_says_so(gallery, browser, tmp_path):
    page = tmp_path / "page.html"
    page.write_bytes(gallery().get("heap?format=flame").body[:-100])
    browser.open(page.as_uri())
    assert "The connection ended" in browser.text("#waiting")


def test_markup_from_the_host_stays_text(gallery, browser):
    host = gallery()
    browser.open(host.url())
    assert ARGUMENT_MARKUP in browser.text("#processes")
    browser.open(host.url("heap?format=flame"))
    [name] = [name for name in browser.table() if MARKUP in name]
    assert browser.name_at(0.97, row_of(host, MARKUP)) == name
    browser.press("/", "</script><")
    assert browser.value("#matched") == 2 * MIB
    assert browser.run("return document.images.length") == 0


@pytest.mark.parametrize("route", ["", "heap?format=flame"])
def test_the_policy_admits_no_other_script(gallery, browser, tmp_path, route):
    reply = gallery().get(route)
    assert reply.headers["Content-Type"] == "text/html; charset=utf-8"
    assert f'content="{reply.headers["Content-Security-Policy"]}"' in reply.text
    page = tmp_path / "page.html"
    page.write_text(reply.text.replace("</body>", "<script>window.ran = true</script></body>"))
    browser.open(page.as_uri())
    assert not browser.run("return window.ran")
    [complaint] = browser.complaints()
    assert "Content Security Policy" in complaint


def test_a_saved_copy_works_after_the_host_has_gone(gallery, browser):
    host = gallery()
    browser.open(host.url("heap?format=flame"))
    shown, row = browser.table(), row_of(host, "load_cache")
    saved = browser.save()
    assert saved.name.startswith("gallery-heap-")
    host.close()
    browser.open(saved.as_uri())
    assert browser.table() == shown
    assert browser.name_at(0.1, row) == "load_cache"
    assert browser.run("return performance.getEntriesByType('resource')") == []


def test_links_and_commands_work_behind_a_prefix_and_a_token(gallery, browser, cleanup, tmp_path):
    host = gallery(PPROF_TOKEN="s3cret")
    prefix = "/pods/it's$me/proxy"

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.replace("%24", "$").removeprefix(prefix)
            reply = host.fetch(path if path != self.path else "/outside", headers=self.headers)
            self.send_response(reply.status)
            for name in ("Content-Type", "Content-Security-Policy", "WWW-Authenticate"):
                self.send_header(name, reply.headers.get(name, ""))
            self.end_headers()
            self.wfile.write(reply.body)

    proxy = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
    threading.Thread(target=proxy.serve_forever).start()
    cleanup.callback(proxy.shutdown)
    browser.open(f"http://me:s3cret@127.0.0.1:{proxy.server_port}{prefix}/debug/pprof/")
    assert "s3cret" not in browser.text("body")

    def run(command):
        command = re.sub("tool (pprof|trace) ", lambda tool: tool[0] + (
            "-top " if tool[1] == "pprof" else "-pprof=sync "), command)
        return subprocess.check_output(
            command, shell=True, text=True, errors="replace", cwd=tmp_path,
            env=os.environ | {"PPROF_TOKEN": "s3cret", "PPROF_TMPDIR": str(tmp_path)})

    browser.retype("#seconds", "1")
    commands = browser.run("return [...document.querySelectorAll('.command code')]"
                           ".map(code => code.textContent)")
    assert len(commands) >= 12 and sum("load_cache" in run(command) for command in commands) >= 3
    browser.follow("a.flame[href^=heap]")
    assert "load_cache" in browser.table()

    assert host.ask("change") == "done"
    browser.find("#share").click()
    assert "s3cret" not in browser.text("#sharing")
    assert "load_cache" in run(browser.text("#share-command code"))
    browser.find("#share-close").click()
    browser.find("#compare").click()
    browser.find("#base-again").click()
    wait_until(lambda: browser.figures().get("leak") == (8 * MIB, 8 * MIB) and "load_cache"
               in browser.table())


def test_the_index_keeps_the_links_and_counts_of_go(gallery):
    host = gallery()
    page = host.get().text
    rows = re.findall(r"<tr><td>(\d*)</td><td><a href='(\w+)\?debug=1'>\2</a>", page)
    counts = {name: count for count, name in rows}
    assert set(counts) >= {"allocs", "block", "cmdline", "goroutine", "heap", "mutex", "profile",
                           "threadcreate", "trace"}
    assert int(counts["heap"]) >= 3 and counts["goroutine"] == "3"
    assert "goroutine?debug=2" in page
    for name in counts.keys() - {"profile", "wall", "trace"}:
        assert fetch(host.url(name + "?debug=1")).status == 200, name


def test_a_group_is_listed_and_filtered_by_process(launch, browser):
    program = build_host("gallery.c")
    first = launch(program, env={"PPROF_HEAP_RATE": "1"})
    second = launch(program, env={"PPROF_HEAP_RATE": "1"}, port=first.port)
    first.expect("ready")
    second.expect("ready")
    assert second.ask("change") == "done"
    wait_until(lambda: len(first.get("processes").json()) == 2, "the second process to join")

    browser.open(first.url("heap?format=flame"))
    assert browser.figures()["load_index"] == (12 * MIB, 12 * MIB)
    browser.choose("process", f"gallery {first.pid} ")
    assert "load_cache" in browser.table() and "leak" not in browser.table()

    browser.open(first.url())
    browser.follow(f"#processes a[href$='={second.pid}']")
    assert f"only pid {second.pid}" in browser.text("#filter")
    browser.follow("a.flame[href^=heap]")
    assert "leak" in browser.table() and "load_cache" not in browser.table()


def test_65536_stacks_are_all_counted(gallery, browser):
    host = gallery()
    assert host.ask("fan") == "done"
    browser.open(host.url("heap?format=flame&sample_index=inuse_objects"))
    assert browser.figures()["fan"] == (65536, 65536)
