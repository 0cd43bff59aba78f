"""An old process answers as truly, and within as little memory, as a young one."""

import gzip
import statistics
import time
from pathlib import Path

import pytest

from support import Profile, build_plugin, wait_until
from support.known import MIB, Known, members, top
from support.services import repeating

EXACT = {"PPROF_HEAP_RATE": 1}


def lowest_mebibytes_during(host, *scenes):
    """Memory swings by 4 MiB between reclaims. Its floor is what reclaiming does not give back."""
    readings = []

    def read():
        readings.append(host.status("RssAnon") / 1024)
        time.sleep(0.005)

    with repeating(read):
        host.play(*scenes)
    return round(min(readings), 1)


def test_after_a_million_stacks_and_20000_libraries_a_new_leak_is_named_and_sized(tmp_path):
    env = EXACT | {"PLUGIN": build_plugin("hazards/loader/plugin.c")}
    with Known("ages.c", env=env, cwd=tmp_path) as host:
        floors = [lowest_mebibytes_during(host, "churn", "load") for _ in range(10)]
        host.play("leak", "load_last")
        heap = host.profile("heap?pid=%d" % host.pid)
    print("the fewest MiB in each tenth:", floors)
    # The tables fill in the first tenth. The history's copy of the rows takes up to 1.25 MiB,
    # and follows the clock, so it may come later. Libraries that are never reclaimed add over 2.
    assert min(floors[-3:]) <= statistics.median(floors[1:4]) + 1.5
    assert top(heap) == "leak" and heap.flat()["leak"] == 200 * MIB
    assert heap.where("load_last").flat("alloc_space")["plugin_allocates_1111"] == 1111
    assert "[stack dropped: table full]" not in heap.flat()
    # The loader's own allocations come to about 2 KiB a library.
    known = 10**6 * 100 + 20001 * 1111 + 200 * MIB
    assert 0 <= heap.total("alloc_space") - known < 20001 * 4096


@pytest.fixture(scope="module")
def hoarder():
    with Known("ages.c", env=EXACT) as host:
        host.play("hoard", "hoard")
        # The history takes 4 MiB for the new rows at its next tick, up to 5 s from now. This has it
        # catch up at once, and not during a reply that is being measured.
        host.get("history")
        yield host


@pytest.mark.parametrize("route", ["heap", "heap?debug=1", "heap?format=folded", "peak",
                                   "heap?format=flame", "heap?seconds=1", "memory"])
def test_no_reply_about_200000_stacks_adds_32_mebibytes(hoarder, route):
    Path(f"/proc/{hoarder.pid}/clear_refs").write_text("5")
    before = hoarder.status("VmRSS")
    body = hoarder.get(route).body
    assert hoarder.status("VmHWM") - before <= 32 << 10
    if body.startswith(b"\x1f\x8b"):
        assert len(gzip.decompress(body)) <= 2 * MIB


def test_the_symbols_of_200_workers_are_read_in_time():
    with Known("ages.c") as host:
        host.play("crowd")
        wait_until(lambda: len(members(host)) == 201, "the workers to join")
        host.get("goroutine")
        threads = Profile.unpack(host.get("goroutine").body)
    assert not any("time to read" in comment for comment in threads.comments)
    paused = threads.where("start_200_children")
    assert paused.total() == 200
    assert all(frame.line for sample in paused.samples for frame in sample.stack[:-1])
