"""Heap profiles, against call sites that allocate known amounts."""

import re
import subprocess

import pytest
from support.known import MIB, UNTHINNED, Known, assert_sampled, configure, line_of, matching

COLUMNS = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")


def row(profile, function):
    return tuple(profile.where(function).total(column) for column in COLUMNS)


@pytest.mark.parametrize("rate", [512 << 10, 8 << 10])
def test_bytes_by_call_site_are_within_sampling_error_from_16_b_to_16_mib(rate):
    with Known("heap.c", env={"PPROF_HEAP_RATE": rate}) as host:
        counts = host.play("sizes")
        profile = host.profile("heap")
    assert len(counts) == 6
    assert (profile.period_type, profile.period) == (("space", "bytes"), rate)
    for name, count in counts.items():
        size = int(name)
        objects, space, live_objects, live_space = row(profile, f"blocks_of_{size}")
        assert_sampled(space, count, size, rate)
        assert_sampled(live_space, count // 4, size, rate)
        assert objects == pytest.approx(space / size, 0.001, 1)
        assert live_objects == pytest.approx(live_space / size, 0.001, 1)


@pytest.mark.parametrize("rate", [1, 512 << 10])
def test_memory_that_another_thread_freed_shows_as_zero(rate):
    with Known("heap.c", env={"PPROF_HEAP_RATE": rate}) as host:
        host.play("produce")
        before = row(host.profile("heap"), "produce")
        host.play("consume")
        after = row(host.profile("heap"), "produce")
    assert_sampled(before[3], 5000, 20000, rate)
    assert before[:2] == before[2:]
    assert after == (*before[:2], 0, 0)


def test_samples_keep_their_weight_when_the_rate_changes():
    with Known("heap.c", env={"PPROF_HEAP_RATE": 1}) as host:
        host.play("produce")
        configure(host, heap_rate="1MiB")
        assert row(host.profile("heap"), "produce") == (5000, 10**8, 5000, 10**8)
        host.play("consume", "produce")
        coarse = row(host.profile("heap"), "produce")
        assert_sampled(coarse[3], 5000, 20000, MIB)
        configure(host, heap_rate=1)
        assert row(host.profile("heap"), "produce") == coarse
        host.play("consume")
        assert row(host.profile("heap"), "produce") == (*coarse[:2], 0, 0)


def test_a_stack_begins_at_the_line_that_allocated():
    with Known("heap.c") as host:
        host.play("leak")
        heap, allocs = host.profile("heap"), host.profile("allocs")
    [sample] = heap.where("leak").samples
    assert sample.functions[:3] == ["leak", "known_serve", "main"]
    assert sample.stack[0].file.endswith("known/heap.c")
    assert sample.stack[0].line == line_of("heap.c", "leak")
    assert heap.sample_types == allocs.sample_types == list(zip(COLUMNS, ["count", "bytes"] * 2))
    assert heap.default_sample_type in ("", "inuse_space")
    assert allocs.default_sample_type == "alloc_space"


def test_serving_profiles_adds_nothing_to_them():
    with Known("heap.c", env={"PPROF_HEAP_RATE": 1}) as host:
        host.play("leak")
        before = host.profile("allocs").total()
        for route in ("", "heap?debug=1", "goroutine?debug=2", "mutex", "memory"):
            host.get(route)
        assert host.profile("allocs").total() == before


@pytest.mark.parametrize("source, function, root", [
    ("shop.cc", r"^shop::Till::forget_orders", r"^main$"),
    ("shop.rs", r"^shop::forget_orders$", r"^main$"),
    ("shop.py", r"^leak$", r"^<module>")])
def test_other_languages_give_whole_named_stacks(source, function, root):
    with Known(source, env={"PPROF_HEAP_RATE": "64k"}) as host:
        host.play("leak")
        profile = host.profile("heap")
    assert_sampled(matching(profile, function), 1000, 50000, 64 << 10)
    assert matching(profile, root) >= matching(profile, function)


def test_redis_s_live_heap_is_within_15_percent_of_used_memory(redis):
    server = redis(env=UNTHINNED)
    # redis counts its allocator's size classes, which a 1,000-byte value nearly fills. At 900 MB
    # the 15% is over six standard errors.
    subprocess.run(["redis-benchmark", "-p", str(server.service_port), "-t", "set", "-d", "1000",
                    "-n", "850000", "-r", "1000000000", "-P", "50"], check=True,
                   stdout=subprocess.DEVNULL)
    used = int(re.search(r"used_memory:(\d+)", server.call("INFO", "memory"))[1])
    assert used > 800e6
    assert server.profile("heap").total("inuse_space") == pytest.approx(used, 0.15)
