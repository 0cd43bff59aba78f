"""Rows for what a host pays as it works: its hot calls and its children."""

import contextlib
import dataclasses
import functools
import os
import subprocess

from contenders import BARE, FLOOR, IDLE, PEERS, SCRAPED, UNWATCHED, Host
from table import Target, across_lives, alternate

OURS = (IDLE, SCRAPED, FLOOR)


def seconds_each(bench, contenders, work, *options, rounds=20, **keywords):
    def run(contender):
        with Host(bench, contender, bench.workload(*options), **keywords) as host:
            host.ready().watch()
            host.scrape()
            # The first scrape reads symbols, and would take a processor from so short a run.
            for fetch in host.fetches[1:]:
                fetch.join()
            return host.ask(work) / 1e9

    return alternate(contenders, run, bench.rounds(rounds))


def seconds_in_turn(bench, contenders, work, *options, lives=6, on_one_processor=True):
    """For calls of a few nanoseconds. A shared processor's speed can halve from one second to the
    next, so the hosts stay up, on one processor, and take short turns."""
    def life():
        with contextlib.ExitStack() as stack:
            @functools.cache
            def host_under(contender):
                host = stack.enter_context(Host(bench, contender, bench.workload(*options)))
                host.ready().watch()
                host.scrape()
                if on_one_processor:
                    os.sched_setaffinity(host.process.pid, [min(os.sched_getaffinity(0))])
                return host

            return alternate(contenders, lambda each: host_under(each).ask(work) / 1e9, 12)

    return across_lives(life() for _ in range(bench.rounds(lives)))


def for_the_shim(target):
    return {IDLE: target, SCRAPED: target}


def malloc(bench):
    for contenders, lives in [(OURS, 16), (bench.peers(PEERS), 2)]:
        figures = seconds_in_turn(bench, contenders, "malloc", "-t1", "-l64", lives=lives)
        bench.table.ratios("malloc/free pair, 16 to 128 B", figures, "ns",
                           for_the_shim(Target(1.08)))


def malloc_linked(bench):
    figures = seconds_in_turn(dataclasses.replace(bench, program="workload-jemalloc"),
                              (IDLE, SCRAPED), "malloc", "-t1", "-l64", lives=16)
    bench.table.ratios("malloc/free pair, linked-in jemalloc", figures, "ns", {})


def malloc_large(bench):
    figures = seconds_in_turn(bench, (IDLE,), "malloc", "-t1", "-l32768", lives=3)
    bench.table.ratios("malloc/free pair with 32 GiB live", figures, "ns", {IDLE: Target(1.2)})


def lock(bench):
    figures = seconds_in_turn(bench, (IDLE, SCRAPED), "lock", "-t1")
    bench.table.ratios("uncontended lock pair", figures, "ns", for_the_shim(Target(1.15)))


def lock_alone(bench):
    """glibc skips the atomic instructions while a process has one thread."""
    figures = seconds_in_turn(bench, (IDLE,), "lock", lives=3)
    bench.table.ratios("lock pair in a single-threaded host", figures, "ns", {IDLE: Target(1.15)})


def hot_lock_rates(bench, contenders, threads):
    figures = seconds_in_turn(bench, contenders, "contend", f"-c{threads}", lives=8,
                              on_one_processor=False)
    return {contender: [1 / each for each in values] for contender, values in figures.items()}


def contended(bench):
    contenders = (IDLE, SCRAPED, UNWATCHED, FLOOR)
    for threads in (2, 4, 16):
        bench.table.ratios(f"throughput of {threads} threads on one lock",
                           hot_lock_rates(bench, contenders, threads), "M/s",
                           for_the_shim(Target(0.1, is_distance=True)))
    figures = seconds_in_turn(bench, (IDLE, UNWATCHED, FLOOR), "relock", "-t1", lives=3)
    bench.table.ratios("a lock call that fails at once", figures, "ns", {})


def unwind(bench):
    runs = [[float(subprocess.check_output([bench.build / "bench/unwind", side])) / 1e9
             for side in ("stock", "shim")] for _ in range(bench.rounds(10))]
    stock, ours = zip(*runs)
    bench.table.ratio("warm 20-frame unwind, to unw_backtrace", "shim", stock, ours, "ns",
                      Target(3))


def start(bench):
    for contenders, rounds in [((IDLE, FLOOR), 40), (bench.peers(PEERS), 4)]:
        figures = seconds_each(bench, contenders, "start", rounds=rounds,
                               preload_children_only=True)
        bench.table.ratios("starting /bin/true", figures, "us", {IDLE: Target(1.8)})
    figures = seconds_each(bench, (IDLE,), "start", rounds=40)
    bench.table.ratios("starting /bin/true in a group", figures, "us", {IDLE: Target(1.8)})


def start_large(bench):
    """The shim looks through the symbol table of each program for an allocator."""
    for program, work in [("large", "starting with 300,000 symbols"),
                          ("large-jemalloc", "the same, with jemalloc linked in")]:
        figures = seconds_each(bench, (IDLE,), "start", "-x", bench.build / "bench" / program,
                               preload_children_only=True)
        bench.table.excess(work, IDLE.name, figures[BARE], figures[IDLE], "ms")


def fork(bench):
    figures = seconds_each(bench, (IDLE, SCRAPED), "fork", rounds=10)
    for contender in (IDLE, SCRAPED):
        bench.table.excess("fork plus exit, over bare", contender.name, figures[BARE],
                           figures[contender], "ms", Target(0.5))


def python_stack(bench):
    """With every allocation sampled, the excess is one whole heap sample. The budget leaves a
    rate that is set as it is."""
    sampling = dataclasses.replace(IDLE, settings=(*IDLE.settings, ("PPROF_HEAP_RATE", "1")))

    def run(contender):
        with Host(bench, contender, ["/usr/bin/python3", bench.sources / "stack.py"]) as host:
            return float(host.process.stdout.readline()) / 1e9

    figures = alternate((sampling,), run, bench.rounds(10))
    bench.table.excess("a heap sample under 32 Python frames", "shim", figures[BARE],
                       figures[sampling], "us", Target(4))


ROWS = {"malloc": malloc, "malloc-large": malloc_large,
        "lock": lock, "lock-alone": lock_alone, "contended": contended,
        "unwind": unwind, "start": start, "fork": fork, "python-stack": python_stack,
        "linked/malloc": malloc_linked, "linked/start": start_large}
