"""Rows for the CPU time of whole jobs: ordinary ones, and the worst cases."""

import os
import threading

from contenders import (BARE, FLOOR, IDLE, OTHER_NATIVE, OTHER_PYTHON, PEERS, PEERS_HOME, PY_SPY,
                        SCRAPED, Host)
from table import Target, alternate, together, with_bases

PYTHON = "/usr/bin/python3"
FREE_THREADED = f"{PEERS_HOME}/python3.14t/bin/python3"
TYPESCRIPT = "/usr/share/nodejs/typescript"
SAMPLING_OBJECTS = ["env", "PPROF_JS_HEAP=on"]


def commands(bench):
    return {"compile": ["g++", "-O2", "-S", bench.sources / "job.cc", "-o", "/dev/null"],
            "python": [PYTHON, bench.sources / "job.py"],
            "tsc": ["node", f"{TYPESCRIPT}/bin/tsc", "--noEmit", "--strict", "--lib", "es2020",
                    f"{TYPESCRIPT}/lib/typescript.d.ts"]}


def run_once(bench, contender, command, seed=0):
    """The job's CPU time. It is over before a scraper's second visit, so it gets only the CPU
    profile."""
    with Host(bench, contender, command, seed=seed) as host:
        host.watch()
        _, status, usage = os.wait4(host.process.pid, 0)
        # py-spy may fail to reap a program that has ended, and has its profile all the same.
        if status != 0 and not (contender is PY_SPY and os.path.getsize(host.output)):
            raise RuntimeError(f"{command} failed under {contender.name}")
        return usage.ru_utime + usage.ru_stime


def cpu_seconds(bench, contenders, command, rounds):
    def run(contender, number):
        try:
            return run_once(bench, contender, command, seed=number)
        finally:
            # A bare run takes its place until the round ends. Otherwise the slowest would have
            # the caches to itself, and do its extra work faster.
            with Host(bench, BARE, command):
                ends[number].wait()

    ends = [threading.Barrier(len(with_bases(contenders))) for _ in range(bench.rounds(rounds))]
    return together(contenders, run, len(ends))


def job(bench, name, work, idle_limit, rounds, ours=(IDLE, SCRAPED, FLOOR), peers=()):
    command = commands(bench)[name]
    bench.table.ratios(work, cpu_seconds(bench, ours, command, rounds), "ms",
                       {IDLE: Target(idle_limit), SCRAPED: Target(1.04)})
    if bench.peers(peers):
        bench.table.ratios(work, cpu_seconds(bench, peers, command, 2), "ms", {})


def compile_job(bench):
    job(bench, "compile", "compiling C++ with g++ -O2", 1.015, 32, peers=(*PEERS, *OTHER_NATIVE))


def python_job(bench):
    work, command = "a Python script", commands(bench)["python"]
    job(bench, "python", work, 1.02, 20, peers=(*PEERS, *OTHER_NATIVE))
    # These work at intervals of the wall clock, so on a shared processor they would do more.
    figures = alternate(bench.peers(OTHER_PYTHON), lambda peer: run_once(bench, peer, command),
                        bench.rounds(3))
    bench.table.ratios(work, figures, "ms", {})


def tsc(bench):
    """What V8's compilers and collectors do varies by 1% from run to run, so it takes more
    rounds."""
    job(bench, "tsc", "checking types with tsc", 1.02, 32, ours=(IDLE, SCRAPED))


def worst(work, program, *arguments):
    def row(bench):
        command = {"c": [bench.build / "bench/worst"], "node": ["node", bench.sources / "worst.js"],
                   "objects": [*SAMPLING_OBJECTS, "node", bench.sources / "objects.js"],
                   "python": [PYTHON, bench.sources / "worst.py"]}[program]
        bench.table.ratios(work, cpu_seconds(bench, (IDLE,), [*command, *arguments], 16), "ms",
                           {IDLE: Target(1.05)})

    return row


def python_threads(bench):
    """Threads fight over a shared variable only if each has a processor, so the runs alternate."""
    if os.path.exists(FREE_THREADED):
        command = [FREE_THREADED, bench.sources / "worst.py", "0", "8", "2"]
        figures = alternate((IDLE,), lambda contender: run_once(bench, contender, command),
                            bench.rounds(16))
        bench.table.ratios("two threads of Python 3.14t allocating", figures, "ms",
                           {IDLE: Target(1.05)})


ROWS = {
    "compile": compile_job, "python": python_job, "tsc": tsc,
    "worst/py-900": worst("Python allocating 900 frames deep", "python", "900", "200"),
    "worst/py-20000": worst("Python allocating 20,000 frames deep", "python", "20000", "200"),
    "worst/node": worst("node allocating 5,000 frames deep", "node"),
    "worst/js-heap": worst("node sampling gigabytes of objects a second", "objects"),
    "worst/deep": worst("C allocating 20,000 frames deep", "c", "deep"),
    "worst/small": worst("C allocating small blocks", "c", "small"),
    "worst/large": worst("C allocating large, untouched blocks", "c", "large"),
    "worst/py-fast": worst("Python allocating gigabytes a second", "python", "0", "400"),
    "worst/py-nogil": python_threads,
    "worst/waits": worst("two threads waking each other", "c", "waits"),
    "worst/mappings": worst("mmap, touch and munmap", "c", "mappings"),
    "worst/remap": worst("resizing a mapping", "c", "remap"),
    "worst/masks": worst("blocking and unblocking signals", "c", "masks"),
    "worst/signals": worst("a thread that signals itself", "c", "signals"),
    "worst/threads": worst("short threads that allocate", "c", "threads")}
