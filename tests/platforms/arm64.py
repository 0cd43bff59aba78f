"""Debian's own redis, python3 and node on arm64. `make test-arm64` runs this inside the machine.

There is no Go there, so profiles are unpacked without pprof.
"""

import os
import subprocess
from pathlib import Path

import pytest

from support import LIBRARY, Profile, wait_until
from support.runtimes import Scenes
from support.services import Redis

pytestmark = pytest.mark.parametrize("library", [LIBRARY, os.environ["OTHER_LIBRARY"]],
                                     ids=["tarball", "own_libunwind"])
CPU = "profile?seconds=4"


def fetch(host, route):
    return Profile.unpack(host.get(route).body)


def is_whole(sample):
    """It ends where a thread begins: in the program's entry point, or in libc's nameless clone."""
    return ("__libc_start_main" in sample.functions[-2:]
            or all(name.startswith("libc.so.6+") for name in sample.functions[-2:]))


def assert_share(profile, least, what, holds):
    kind = profile.sample_types[-1][0]
    others = [sample for sample in profile.samples if not holds(sample)]
    share = 1 - sum(sample.values[kind] for sample in others) / profile.total(kind)
    print(f"{share:.1%} of {kind} {what}")
    assert share >= least, "\n".join(f"{each.values} {each.functions}" for each in others[:20])


def test_redis_s_samples_reach_its_event_loop_and_its_sleeping_threads_are_whole(library):
    assert "paca" in Path("/proc/cpuinfo").read_text(), "return addresses are not signed here"
    with Redis(library=library) as redis:
        with subprocess.Popen(["redis-benchmark", "-p", str(redis.service_port), "-l", "-P", "16",
                               "-r", "100000", "-t", "set,get,lpush,lpop,zadd"],
                              stdout=subprocess.DEVNULL) as load:
            try:
                wait_until(lambda: redis.call("DBSIZE") != "0", "the load")
                cpu = fetch(redis, CPU)
            finally:
                load.kill()
        redis.work()
        threads, heap = fetch(redis, "goroutine"), fetch(redis, "heap?frames=all")
        assert redis.stop() == 0 and redis.stderr == "", redis.describe()
        assert "ready to exit" in redis.lines[-1]
    assert cpu.total() > 0.5e9
    assert_share(cpu, 0.95, "reaches aeMain", lambda sample: "aeMain" in sample.functions)
    assert_share(heap, 0.95, "is whole", is_whole)
    assert any("jemalloc" in frame.mapping.file
               for sample in threads.samples for frame in sample.stack if frame.mapping)
    assert_share(threads, 1, "is whole", is_whole)


PYTHON = """
def inner(n): return sum([i * i for i in range(n)])
def outer(): return inner(20000)
import select, sys
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]: answer = outer()
print(answer)
sys.exit(7)
"""

NODE = """
function inner(n) { let sum = 0; for (let i = 0; i < n; i++) sum += i * i; return sum; }
function outer() { answer = inner(20000); for (let i = 0; i < 200; i++) inner(20000); turn(); }
let answer, turn = () => setImmediate(outer);
process.stdin.on("end", () => { turn = () => console.log(answer); process.exitCode = 7; }).resume();
outer();
console.log("ready");
"""


@pytest.mark.parametrize("command", [["python3", "-c", PYTHON], ["node", "-e", NODE]],
                         ids=["python3", "node"])
def test_a_runtime_s_own_functions_are_named_in_whole_stacks(library, command):
    with Scenes(*command, library=library) as host:
        cpu, threads = fetch(host, CPU), fetch(host, "goroutine")
        assert host.finish() == 7 and host.stderr == "", host.describe()
        assert host.lines == ["ready", str(sum(i * i for i in range(20000)))]
    assert cpu.total() > 0.5e9
    assert_share(cpu, 0.95, "is whole", is_whole)
    assert_share(cpu.where("__libc_start_main"), 0.8, "of the main thread is in outer",
                 lambda sample: "outer" in sample.functions)
    assert cpu.where("inner").where("outer").total() > 0
    assert_share(threads, 1, "is whole", is_whole)


COLLECTS = """
import gc, sys
class Cycle:
    def __del__(self): block = bytearray(1 << 26); print("ready", flush=True); sys.stdin.read()
def set_off(): cycle = Cycle(); cycle.own = cycle; del cycle; gc.collect()
set_off()
"""


def test_python_s_collector_is_between_a_finalizer_and_the_function_that_set_it_off(library):
    with Scenes("python3", "-c", COLLECTS, library=library) as host:
        heap = fetch(host, "heap")
    sample = max(heap.samples, key=lambda each: each.values["inuse_space"])
    assert list(sample.functions[:3]) == ["Cycle.__del__", "[garbage collector]", "set_off"]
