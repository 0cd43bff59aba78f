"""peak, mmap and memory, against planted leaks and the kernel's own figures."""

import re

import pytest
from support.known import MIB, PYTHON, UNTHINNED, Known, assert_sampled, line_of, recording, top

IN_USE = [("inuse_objects", "count"), ("inuse_space", "bytes")]


@pytest.fixture(scope="module")
def spiked():
    """50 MB leak, then 200 MB come and go, then 2 GB pass through a block at a time."""
    with Known("memory.c", env=UNTHINNED) as host:
        host.play("leak", "spike", "churn", "arenas")
        yield host


def test_a_planted_malloc_leak_is_the_heap_s_top_entry(spiked):
    heap = spiked.profile("heap")
    assert top(heap) == "leak_blocks"
    assert {sample.stack[0].line for sample in heap.where("leak_blocks").samples} == {
        line_of("memory.c", "leak")}
    assert top(spiked.profile("allocs")) == "churn"


def test_a_planted_new_leak_is_the_heap_s_top_entry():
    with Known("shop.cc") as host:
        host.play("leak")
        assert top(host.profile("heap")).startswith("shop::Till::forget_orders")


def test_a_planted_arena_leak_is_mmap_s_top_entry_and_not_in_the_heap(spiked):
    mapped = spiked.profile("mmap")
    assert mapped.sample_types == IN_USE
    assert top(mapped) == "leak_arenas"
    assert mapped.flat("inuse_space")["leak_arenas"] == 48 * MIB
    assert mapped.flat("inuse_objects")["leak_arenas"] == 12
    assert spiked.profile("mmap?debug=1").total("space") == mapped.total("inuse_space")
    assert not spiked.profile("heap").where("leak_arenas").samples


def test_a_passing_spike_is_in_peak_and_not_in_heap(spiked):
    peak, heap = spiked.profile("peak"), spiked.profile("heap")
    assert peak.sample_types == IN_USE
    assert_sampled(peak.flat()["spike"], 4000, 50000)
    assert peak.flat()["leak_blocks"] == heap.flat()["leak_blocks"]
    assert peak.flat()["churn"] == 0
    assert heap.flat("inuse_space")["spike"] == 0
    assert any(re.search(r"\d\d:\d\d:\d\d| ago", comment) for comment in peak.comments)
    assert spiked.profile("peak?debug=1").total("space") == pytest.approx(peak.total(), 0.01)


def test_peak_is_exact_at_a_rate_of_1_and_follows_a_new_high():
    with Known("memory.c", env={"PPROF_HEAP_RATE": 1}) as host:
        host.play("leak", "release")
        assert host.profile("peak").flat()["leak_blocks"] == 50_000_000
        host.play("spike", "leak")
        peak = host.profile("peak").flat()
    assert (peak["spike"], peak["leak_blocks"]) == (200_000_000, 0)


@pytest.mark.parametrize("preload", [[], ["libjemalloc.so.2"], ["libmimalloc.so"],
                                     ["libtcmalloc_minimal.so.4"]], ids=str)
def test_mmap_follows_every_cut_move_and_commit_and_leaves_out_the_allocator(preload):
    with Known("memory.c", preload=preload) as host:
        host.play("mappings", "leak")
        mapped, heap = host.profile("mmap"), host.profile("heap")
    assert +mapped.where("mappings").flat() == {
        "trimmed": 6 * MIB, "grown": 9 * MIB, "shrunk": 2 * MIB, "overlaid": 5 * MIB,
        "overlay": 3 * MIB, "committed_by_mprotect": 7 * MIB, "committed_by_mmap": 4 * MIB,
        "small_mapping": 65536}
    assert mapped.where("leak_blocks").total() == 0
    assert heap.flat()["large_malloc"] == 64 * MIB


def test_an_mmap_delta_has_only_the_new_mappings():
    with Known("memory.c") as host:
        host.play("mappings", "arenas")
        with recording(host, "mmap") as profiles:
            host.play("arenas")
    assert profiles[0].flat() == {"leak_arenas": 48 * MIB}


def test_the_text_heap_ends_with_memstats(spiked):
    text = spiked.get("heap?debug=1").text
    statistics = {name: int(value) for name, value in re.findall(
        r"^# (\w+) = (\d+)$", text.partition("\n# runtime.MemStats\n")[2], re.M)}
    heap = spiked.profile("heap")
    assert statistics["HeapAlloc"] == pytest.approx(heap.total("inuse_space"), 0.001)
    assert statistics["TotalAlloc"] == pytest.approx(heap.total("alloc_space"), 0.001)
    assert statistics["Mallocs"] - statistics["Frees"] == pytest.approx(
        heap.total("inuse_objects"), 0.001, 2)


def split(host):
    """The `memory` report's rows in bytes, once its sums have been checked against the kernel's."""
    text = host.get("memory").text
    resident = host.status("VmRSS") << 10
    rows = re.findall(r"^(\w[\w ]*?) +(~?) +([\d.]+) MiB +[\d.]+%", text, re.M)
    uses = {name: float(size) * MIB for name, _, size in rows}
    assert {name for name, mark, _ in rows if mark} >= {"live heap", "held by the allocator"}, text
    assert "cgroup limit" in text
    total = uses.pop("resident")
    assert total == pytest.approx(resident, 0.05, 2 * MIB), text
    assert sum(uses.values()) == pytest.approx(total, abs=MIB), text
    assert uses["unexplained"] <= 0.1 * total, text
    return uses


def test_memory_puts_known_amounts_in_their_rows():
    with Known("memory.c", env={"PPROF_HEAP_RATE": "16k"}) as host:
        host.play("leak", "leak", "arenas")
        uses = split(host)
    assert uses["live heap"] == pytest.approx(100e6, 0.05)
    assert uses["anonymous mappings"] == pytest.approx(48 * MIB, 0.01)
    assert uses["held by the allocator"] < 5e6
    assert uses["thread stacks"] < MIB < uses["files"]


def test_memory_explains_90_percent_of_a_loaded_redis(redis):
    server = redis("--enable-debug-command", "yes")
    server.call("DEBUG", "POPULATE", 300000, "key", 300)
    server.work()
    assert split(server)["live heap"] > 60e6


def test_memory_explains_90_percent_of_python(launch):
    host = launch(PYTHON, "-c", "small = [(n, str(n)) for n in range(500000)];"
                  "large = [b'x' * (50000 + n) for n in range(1000)]; print('ready'); input()",
                  env={"PYTHONUNBUFFERED": 1})
    host.expect("ready")
    uses = split(host)
    # The large objects are 50 MB, and the small ones, which lie in the interpreter's arenas, 60.
    assert uses["live heap"] > 100e6


def test_memory_explains_90_percent_of_node(launch):
    host = launch("node", "-e", """
        globalThis.objects = Array.from({length: 500000}, (_, n) => ({n, text: `text ${n}`}));
        globalThis.buffers = Array.from({length: 500}, () => Buffer.alloc(100000, 1));
        gc(); console.log('ready'); process.stdin.resume();""", "--expose-gc", env=UNTHINNED)
    host.expect("ready")
    uses = split(host)
    assert uses["live heap"] > 25e6 and uses["V8 heap"] > 25e6
