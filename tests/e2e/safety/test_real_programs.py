"""Real servers and language runtimes under checked load, while every endpoint is being fetched.

SOAK_SECONDS=600 keeps each one going that long, and then the shim's memory must be flat.
"""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from support import HOSTS, build_host, build_plugin
from support.differential import assert_same_behaviour, await_scrape
from support.known import shim_mebibytes
from support.scraper import HIGH_RATES, Scraper
from support.services import repeating

SOAK_SECONDS = float(os.environ.get("SOAK_SECONDS", 0))
JITTER_MIB = 0.5
ROW_MIB = 1 / 1024

pytestmark = pytest.mark.time_limit(180 + 1.5 * SOAK_SECONDS)

RUNTIMES = {
    "python": lambda: ["/usr/bin/python3", "-W", "ignore", HOSTS / "runtimes/interpreter.py"],
    "node": lambda: ["node", HOSTS / "runtimes/event_loop.js"],
    "java": lambda: ["java", "-Xmx128m", "-jar", build_host("runtimes/VirtualMachine.java")],
    "rust": lambda: [build_host("runtimes/panics.rs")],
    "cgo": lambda: [build_host("runtimes/cgo.go")],
    "bash": lambda: ["bash", HOSTS / "runtimes/pipelines.sh"],
    "dash": lambda: ["dash", HOSTS / "runtimes/pipelines.sh"],
}


def cumulative_rows(host):
    texts = (host.get(f"{kind}?debug=1&pid={host.pid}").text
             for kind in ("allocs", "block", "mutex"))
    return sum(len(re.findall(r"^\d.* @", text, re.MULTILINE)) for text in texts)


def memory_and_rows_after(scraper, seconds):
    """Read at rest, because the report also counts whichever requests are in progress."""
    start = time.monotonic()
    time.sleep(seconds)
    await_scrape(scraper, start + seconds / 2)
    with scraper.paused():
        return min(shim_mebibytes(scraper.host) for _ in range(3)), cumulative_rows(scraper.host)


def soak(scraper):
    """Tables fill as new stacks turn up, so it is the last third that must match the second.

    What growth is left must be accounted for by rows that the program has added to profiles.
    """
    if not SOAK_SECONDS:
        return
    memory, rows = zip(*(memory_and_rows_after(scraper, SOAK_SECONDS / 3) for _ in range(3)))
    print("after each third, the shim's MiB:", *memory, "and rows:", *rows)
    assert memory[2] <= 1.1 * memory[1] + 1
    assert memory[2] - memory[1] <= JITTER_MIB + (rows[2] - rows[1]) * ROW_MIB


@pytest.mark.parametrize("name", RUNTIMES)
def test_runtime_behaves_as_it_does_bare(name, tmp_path):
    assert_same_behaviour(*RUNTIMES[name](), cwd=tmp_path, verify=soak)


def test_node_behaves_as_it_does_bare_at_the_default_heap_rate(tmp_path):
    """V8 never runs out of new stacks, so the rate decides how fast the tables grow."""
    assert_same_behaviour(*RUNTIMES["node"](), cwd=tmp_path, verify=soak,
                          env={"PPROF_HEAP_RATE": None})


@pytest.mark.parametrize("name", RUNTIMES)
def test_runtime_behaves_as_it_does_bare_by_default(name, tmp_path):
    assert_same_behaviour(*RUNTIMES[name](), cwd=tmp_path, by_default=True)


def test_a_jvm_keeps_its_faults_when_libjsig_follows_the_shim(tmp_path):
    """libjsig only records a later handler, such as this one, for the JVM to chain to."""
    libjsig = Path(shutil.which("java")).resolve().parents[1] / "lib/libjsig.so"
    assert_same_behaviour(*RUNTIMES["java"](), build_plugin("runtimes/fault_handler.c"),
                          cwd=tmp_path, preload=[libjsig], by_default=True)


def test_chromium_s_helpers_find_themselves_with_one_thread(launch, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("<script>document.write(6 * 7)</script>")
    browser = launch("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                     "--disable-background-networking", "--disable-component-update",
                     "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0),
                     f"--user-data-dir={tmp_path / 'data'}", "--dump-dom", page.as_uri(),
                     wait=False)
    assert browser.finish(120) == 0 and "42</body>" in "".join(browser.lines), browser.describe()


@pytest.mark.parametrize("name", ["redis", "memcached", "nginx", "postgres"])
def test_server_answers_correctly_and_stops_cleanly(name, request):
    server = request.getfixturevalue(name)(env=HIGH_RATES)
    steps = [server.work, server.work, *([server.save] if name == "redis" else [])]
    with Scraper(server) as scraper:
        with repeating(*steps):
            await_scrape(scraper, time.monotonic())
            soak(scraper)
        scraper.strict = False
        assert server.stop() == 0
    # nginx and PostgreSQL replace a child that crashes, and say so.
    assert not re.search(r"(exited on|terminated by) signal", server.stderr)
