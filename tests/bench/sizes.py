"""Rows for memory, for large hosts, and for how costs grow with the host."""

import contextlib
import dataclasses
import gzip
import json
import subprocess
import time

from contenders import BARE, IDLE, Host
from table import Target, alternate

DEBUG_BYTES = 500e6
# What `go tool pprof` allows a request that has no `seconds`.
PPROF_TIMEOUT = 60
# The hosts grow so fast that the budget would leave most of their stacks out.
UNTHINNED = dataclasses.replace(IDLE, settings=(*IDLE.settings, ("PPROF_BUDGET", "off")))


def resident(bench, *options):
    def run(contender):
        with Host(bench, contender, bench.workload(*options)) as host:
            host.ready()
            if contender is IDLE:
                host.await_port(host.port)
            return host.memory()

    return alternate((IDLE,), run, bench.rounds(5))


def memory(bench):
    small, large = resident(bench, "-t1"), resident(bench, "-t1001")
    bench.table.excess("resident memory, over bare", IDLE.name, small[BARE], small[IDLE], "MB",
                       Target(3))
    bare, shim = ([(many - few) / 1000 for few, many in zip(small[side], large[side])]
                  for side in (BARE, IDLE))
    bench.table.excess("resident memory a thread, over bare", IDLE.name, bare, shim, "KB",
                       Target(16))


def elapsed(host, route):
    began = time.perf_counter()
    host.get(route)
    return time.perf_counter() - began


def cpu_used(host, route):
    before = host.cpu_seconds()
    host.get(route)
    return host.cpu_seconds() - before


def dump(bench):
    with Host(bench, IDLE, bench.workload("-t1000")) as host:
        host.ready().await_port(host.port)
        for route in ("goroutine", "goroutine?debug=2"):
            host.get(route)
            bench.table.amount(f"{route}, 1,000 threads", IDLE.name,
                               [elapsed(host, route) for _ in range(bench.rounds(10))], "ms",
                               Target(100))


TASKS = """
import asyncio
async def request(depth):
    await (request(depth - 1) if depth else asyncio.sleep(1000))
async def main():
    requests = [asyncio.create_task(request(8)) for _ in range(100_000)]
    await asyncio.sleep(0)
    print("ready", flush=True)
    while requests:
        await asyncio.sleep(0.05)
asyncio.run(main())
"""


def tasks(bench):
    with Host(bench, IDLE, ["/usr/bin/python3", "-c", TASKS]) as host:
        host.ready().await_port(host.port)
        before = host.memory()
        for route in ("goroutine", "goroutine?debug=2", "wall?seconds=3"):
            bench.table.amount(f"{route}, 100,000 tasks: CPU", IDLE.name,
                               [cpu_used(host, route) for _ in range(bench.rounds(3))], "s",
                               Target(1))
        bench.table.amount("those replies: peak memory", IDLE.name,
                           [host.memory("VmHWM") - before] * 2, "MB", Target(32))


def await_group(host, size):
    host.ready().await_port(host.port)
    deadline = time.monotonic() + 30
    while len(json.loads(host.get("processes"))) < size:
        if time.monotonic() > deadline:
            raise RuntimeError(f"the group never reached {size} members")
        time.sleep(0.1)


def takeover(bench):
    def gap():
        with Host(bench, IDLE, bench.workload("-m4")) as host:
            await_group(host, 4)
            began = time.perf_counter()
            host.process.kill()
            host.process.wait()
            while time.perf_counter() - began < 10:
                with contextlib.suppress(OSError):
                    host.get("config")
                    return time.perf_counter() - began
                time.sleep(0.001)
            raise RuntimeError("no member took the port")

    bench.table.amount("leader killed, until the next answer", IDLE.name,
                       [gap() for _ in range(bench.rounds(8))], "ms", Target(100))


def group(bench):
    with Host(bench, IDLE, bench.workload("-m100")) as host:
        await_group(host, 100)
        first = elapsed(host, "heap")
        later = [elapsed(host, "heap") for _ in range(bench.rounds(5))]
    bench.table.amount("first heap profile of 100 processes", IDLE.name, [first] * 2, "s",
                       Target(2))
    bench.table.amount("later heap profiles of 100 processes", IDLE.name, later, "s", Target(2))
    with Host(bench, IDLE, bench.workload("-m200")) as host:
        await_group(host, 200)
        dumps = [elapsed(host, "goroutine?debug=2") for _ in range(3)]
    bench.table.amount("first thread dump of 200 processes", IDLE.name, dumps[:1] * 2, "s")
    bench.table.amount("second and third dumps", IDLE.name, dumps[1:], "s", Target(0.5))


def link_giant(bench):
    ballast, giant = bench.scratch / "ballast.o", bench.scratch / "giant"
    subprocess.check_call(["cc", "-g", "-c", bench.sources / "ballast.c", "-o", ballast])
    sections = subprocess.check_output(["size", "-A", ballast], text=True).splitlines()
    # The linker keeps one copy of equal strings, so those don't count.
    each = sum(int(line.split()[1]) for line in sections
               if line.startswith(".debug") and "str" not in line)
    subprocess.check_call(["cc", "-g", "-O2", "-D_GNU_SOURCE", "-pthread", "-fuse-ld=lld",
                           f"-I{bench.sources.parents[1]}", bench.sources / "workload.c",
                           *[ballast] * int(DEBUG_BYTES / each + 1), "-o", giant])
    return giant


def symbolize(bench):
    giant = link_giant(bench)
    before, peaks, times = [], [], []
    for _ in range(bench.rounds(3)):
        with Host(bench, IDLE, [giant]) as host:
            host.ready().await_port(host.port)
            before.append(host.memory())
            times.append(elapsed(host, "allocs"))
            peaks.append(host.memory("VmHWM"))
            if b"ballast_allocate" not in gzip.decompress(host.get("allocs")):
                raise RuntimeError("the large program's functions were not named")
    giant.unlink()
    bench.table.excess("naming with 500 MB of DWARF: peak", IDLE.name, before, peaks, "MB",
                       Target(64))
    bench.table.amount("naming with 500 MB of DWARF: time", IDLE.name, times, "s",
                       Target(PPROF_TIMEOUT))


def grow(bench, option, size, costs):
    """Each cost in a host of ten times the size, over the same cost in a host of that size."""
    with Host(bench, UNTHINNED, bench.workload(f"{option}{size}")) as small, \
            Host(bench, UNTHINNED, bench.workload(f"{option}{size * 10}")) as large:
        for host in (small, large):
            host.ready().await_port(host.port)
        for work, unit, rounds, cost in costs:
            # The first round fills the caches of names.
            pairs = [(cost(small), cost(large)) for _ in range(bench.rounds(rounds) + 1)][1:]
            bench.table.ratio(work, IDLE.name, *zip(*pairs), unit, Target(10))


def growth(bench):
    def fetching(route):
        return lambda host: cpu_used(host, route)

    def allocating(host):
        return host.ask("malloc") / 1e9

    grow(bench, "-t", 100, [
        ("100 to 1,000 threads: dump", "ms", 10, fetching("goroutine?debug=2")),
        ("100 to 1,000 threads: CPU profile", "ms", 2, fetching("profile?seconds=1")),
        ("100 to 1,000 threads: wall profile", "ms", 2, fetching("wall?seconds=1"))])
    grow(bench, "-s", 2000, [
        ("2,000 to 20,000 stacks: heap profile", "ms", 6, fetching("heap")),
        ("2,000 to 20,000 stacks: malloc/free", "ns", 5, allocating)])
    grow(bench, "-l", 400, [
        ("0.4 to 4 GiB live: heap profile", "ms", 10, fetching("heap")),
        ("0.4 to 4 GiB live: malloc/free", "ns", 5, allocating)])


ROWS = {"memory": memory, "dump": dump, "group": group, "takeover": takeover,
        "tasks": tasks, "symbolize": symbolize, "growth": growth}
