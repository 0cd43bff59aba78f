"""Time and memory grow no faster than the work, and what is dropped is counted."""

import re

import pytest

from support import Profile, build_host

ROUTES = ["heap", "goroutine", "goroutine?debug=2", "threadcreate", "block", "mmap"]
# Four times the work may cost twice as much again, as caches and a busy machine blur the figure.
# Quadratic cost would be sixteen times.
SLACK = 2


def measure(launch, kind, amount, **env):
    """The host at the end of its work, and the CPU seconds and KiB of that work and its reports."""
    host = launch(build_host("hazards/scale.c"), kind, amount, env=env)
    host.expect("ready")
    for route in ROUTES:
        host.get(route)
    seconds, memory = host.cpu_seconds(), host.status("VmRSS")
    host.send()
    host.expect("finished")
    for route in ROUTES:
        host.get(route)
    return host, host.cpu_seconds() - seconds, host.status("VmHWM") - memory


def grow(launch, kind, amount, **env):
    small, small_seconds, small_memory = measure(launch, kind, amount // 4, **env)
    small.close()
    host, seconds, memory = measure(launch, kind, amount, **env)
    print(f"{kind}: {small_seconds:.2f} s and {small_memory} KiB for a quarter, "
          f"{seconds:.2f} s and {memory} KiB for {amount}")
    assert seconds <= 4 * SLACK * max(small_seconds, 0.1)
    assert memory <= 4 * 1.25 * max(small_memory, 4096)
    return host


def test_2000_threads(launch):
    host = grow(launch, "threads", 2000)
    assert host.profile("goroutine").where("parked_thread").total() == 2000
    assert host.profile("threadcreate").where("start_threads").total() == 2000
    wall = host.profile("wall?seconds=1").where("parked_thread")
    assert wall.total("time") == pytest.approx(2000 * wall.duration_nanos, rel=0.2)


def test_100000_stacks(launch):
    host = grow(launch, "stacks", 100_000, PPROF_HEAP_RATE=1)
    folded = host.get("heap?format=folded&sample_index=inuse_objects").text.splitlines()
    assert sum("take_every_path" in line and line.endswith(" 1") for line in folded) == 100_000
    # The binary form is trimmed for scrapers, and says by how much.
    heap = host.profile("heap")
    assert heap.total("inuse_objects") == pytest.approx(100_000, abs=20)
    assert re.search(r"\d+ of 1000\d\d stacks", " ".join(heap.comments))


def test_10_gibibytes(launch):
    host = grow(launch, "gibibytes", 12, PPROF_HEAP_RATE="512KiB")
    held = host.profile("heap").where("hold_gibibytes").total("inuse_space")
    assert held == pytest.approx(12 << 30, rel=0.03)


def test_stacks_beyond_the_table_are_counted(launch):
    stacks = 400_000
    host = launch(build_host("hazards/scale.c"), "stacks", stacks, env={"PPROF_HEAP_RATE": 1})
    host.expect("ready")
    host.send()
    host.expect("finished")
    heap = Profile.unpack(host.get("allocs").body)
    assert heap.total("inuse_objects") == pytest.approx(stacks, abs=20)
    assert heap.flat("inuse_objects")["[stack dropped: table full]"] > 0
    assert "full" in " ".join(heap.comments)
