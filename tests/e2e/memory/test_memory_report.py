"""The memory report, against known amounts of each kind of memory."""

import re

import pytest
from support import build_host
from support.allocators import jemalloc, mimalloc, tcmalloc
from support.known import MIB, Known, sampling_error

USES = ["live heap", "held by the allocator", "anonymous mappings", "thread stacks", "static data",
        "files", "shared memory", "pprofshim", "unexplained"]
RATE = 16 << 10
ALLOCATORS = [[], ["libjemalloc.so.2"], ["libmimalloc.so"], ["libtcmalloc_minimal.so.4"]]


def report(host):
    """Each line's figure, in MiB."""
    text = host.get("memory").text
    print(text)
    figures = {name: float(size)
               for name, size in re.findall(r"^(\w[\w ]*?) [ ~]+([\d.]+) MiB", text, re.M)}
    assert sum(figures[use] for use in USES) == pytest.approx(figures["resident"], abs=0.5)
    return figures


def growth(host, *scenes):
    before = report(host)
    host.play(*scenes)
    after = report(host)
    return {use: after[use] - before[use] for use in USES if use != "pprofshim"}


@pytest.mark.parametrize("first", [[], ["unprivileged"]], ids=["dumpable", "not dumpable"])
def test_each_kind_of_memory_is_put_down_to_its_own_use(first):
    with Known("residence.c") as host:
        host.play(*first)
        for scene, use in [("mapped", "anonymous mappings"), ("raw", "unexplained"),
                           ("large", "live heap"), ("global", "static data"),
                           ("shared", "shared memory"), ("stacks", "thread stacks")]:
            grown = growth(host, scene)
            assert grown == pytest.approx(dict.fromkeys(grown, 0) | {use: 32}, abs=4), scene
        assert re.search(r"3[0-2]\.\d MiB more, which is allocated but not resident",
                         host.get("memory").text)
        assert report(host)["resident"] == pytest.approx(host.status("VmRSS") / 1024, abs=3)


@pytest.mark.parametrize("scene, preload, linked", [
    *((scene, preload, list) for scene in ("small", "threaded") for preload in ALLOCATORS),
    *(("threaded", [], linked) for linked in (jemalloc, mimalloc, tcmalloc))],
    ids=lambda value: getattr(value, "__name__", str(value)))
def test_freed_memory_that_the_allocator_keeps_is_told_from_the_live_heap(scene, preload, linked):
    program = build_host("known/residence.c", *linked())
    with Known(program, env={"PPROF_HEAP_RATE": RATE}, preload=preload) as host:
        before = host.status("RssAnon")
        grown = growth(host, scene, "holes")
        resident = (host.status("RssAnon") - before) / 1024
    assert grown["live heap"] == pytest.approx(32, abs=sampling_error(32 * MIB, 2 * RATE) / MIB)
    taken = grown["live heap"] + grown["held by the allocator"]
    assert taken > 92 and taken == pytest.approx(resident, abs=3)
    assert grown["unexplained"] + grown["anonymous mappings"] < 1


def test_mmap_is_exact_after_threads_race_for_the_same_addresses():
    with Known("residence.c", env={"PPROF_BUDGET": "off"}) as host:
        truth = host.play("races", "failures")
        mapped = host.profile("mmap")
    assert mapped.flat("inuse_objects") == {"race": truth["kept"], "survivor": 1}
    assert mapped.flat() == {"race": truth["kept"] * truth["size"], "survivor": 2 * MIB}
