"""`leaks` in real time, and who is charged for a runtime's own heap.

tests/unit/report/test_leaks.c has many more patterns and seeds.
"""

import concurrent.futures
import time

import pytest

from support import HOSTS, Process, build_host, growth, wait_until
from support.allocators import jemalloc
from support.known import MIB, PYTHON, UNTHINNED
from support.runtimes import NODES

# With this many samples, chance decides nothing.
FINE = {"PPROF_HEAP_RATE": "64k"}
KEEPER_PY, KEEPER_JS = HOSTS / "runtimes/keeper.py", HOSTS / "runtimes/keeper.js"
KEEPER_PHP = """ini_set("memory_limit", -1);
for ($i = 0; $i < 80000; $i++) $kept[] = random_bytes(999);
echo "ready\\n"; fgets(STDIN);"""


def slowly(condition):
    return wait_until(lambda: time.sleep(0.5) or condition(), "a leak")


def check_pattern(pattern):
    with growth.start(pattern, 1, env=FINE) as host:
        truth = host.read_line()

        def is_right():
            fault = growth.fault_in(growth.ask(host), truth)
            assert not fault or "missed" in fault, pattern  # the host may have been kept waiting
            return not fault
        slowly(is_right)


def leaks_with(function, *command):
    with Process(*command, env=FINE) as host:
        return slowly(lambda: (leaks := growth.ask(host)).where(function).samples and leaks)


def test_leaks_names_vectors_and_steps_but_no_refreshed_cache_and_no_caller_of_a_runtime():
    """All at once, since each takes over ten seconds."""
    patterns = ["doubling_by_realloc", "doubling_by_copy", "mapped_steps", "refreshed_at_random",
                "beside_a_refreshed_cache"]
    with concurrent.futures.ThreadPoolExecutor(len(patterns) + 2) as pool:
        node = pool.submit(leaks_with, "[runtime heap]", "env", "PPROF_JS_HEAP=off", "node",
                           KEEPER_JS, 100)
        python = pool.submit(leaks_with, "keep", PYTHON, KEEPER_PY, 100)
        list(pool.map(check_pattern, patterns))
    for sample in node.result().samples:
        if sample.labels["source"] == "mmap" or "[garbage collector]" in sample.functions:
            assert sample.functions in (["[runtime heap]"], ["[garbage collector]"])
    assert any("V8" in line and "heap or leaks" in line for line in node.result().comments)
    assert not any("V8" in line for line in python.result().comments)


def test_leaks_says_when_only_resident_memory_grows():
    """As in a JVM, which maps its heap at the start."""
    def said(host):
        return [line for line in host.profile("leaks").comments if "Resident memory has" in line]

    with Process(PYTHON, HOSTS / "runtimes/filler.py", 600) as filling, \
            Process(PYTHON, HOSTS / "runtimes/filler.py", 0) as still:
        filling.expect("ready")
        [line] = slowly(lambda: said(filling))
        assert 32 <= int(line.split()[5]) <= int(filling.ask("")) + 8
        assert not filling.profile("leaks").samples and not said(still)


def with_jemalloc(*flags):
    return [build_host("runtimes/keeper.c", *jemalloc(), *flags)]


# Each keeps at least 64 MiB in small objects.
KEEPERS = {
    **{name: ("[runtime heap]", "V8", lambda node=node: [node, KEEPER_JS, 0])
       for name, node in NODES.items()},
    "java": ("[runtime heap]", "JVM", lambda: ["java", "-jar", build_host("runtimes/Keeper.java")]),
    "go": ("[runtime heap]", "Go", lambda: [build_host("runtimes/keeper.go")]),
    "php": ("[runtime heap]", "PHP", lambda: ["php", "-n", "-r", KEEPER_PHP]),
    "unread python": ("[runtime heap]", "Python",
                      lambda: ["env", "PYTHONMALLOCSTATS=1", PYTHON, KEEPER_PY, 0]),
    "jemalloc": ("[allocator arenas]", "allocator",
                 lambda: ["env", "PPROF_PATCH=off", *with_jemalloc()]),
    "stripped jemalloc": ("[allocator arenas]", "allocator", lambda: with_jemalloc("-s")),
}


@pytest.mark.parametrize("name", KEEPERS)
def test_mmap_has_one_frame_for_a_heap_that_is_not_the_program_s(name):
    frame, owner, command = KEEPERS[name]
    with Process(*command(), env=UNTHINNED) as host:
        host.expect("ready")
        mapped = host.profile("mmap")
    [heap] = mapped.where(frame).samples
    assert heap.functions == [frame] and heap.values["inuse_space"] >= 64 * MIB
    assert not any("keep" in function for sample in mapped.samples for function in sample.functions)
    assert any(line.startswith(frame) and owner in line for line in mapped.comments)
    assert mapped.flat()["map_own"] == (8 * MIB if name == "jemalloc" else 0)


@pytest.mark.parametrize("node", NODES.values(), ids=NODES)
def test_the_budget_leaves_a_runtime_s_heap_exact(node):
    def mapped_beyond_v8_s_count(budget):
        with Process(node, KEEPER_JS, 0, env={"PPROF_BUDGET": budget}) as host:
            size = int(host.expect("ready"))
            mapped = host.profile("mmap")
        assert not any("PPROF_BUDGET" in line for line in mapped.comments)
        return mapped.flat()["[runtime heap]"] - size

    # Some versions map all the space for code at once, and a collection may resize the young space.
    assert mapped_beyond_v8_s_count("0.01%") == pytest.approx(
        mapped_beyond_v8_s_count("off"), abs=64 * MIB)
