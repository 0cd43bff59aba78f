"""Counts the instructions that the shim adds to each work, by cause, under callgrind."""

import argparse
import collections
import concurrent.futures
import contextlib
import dataclasses
import glob
import os
import pathlib
import re
import subprocess
import tempfile

from bench import Bench
from contenders import BARE, IDLE, SCRAPED, Host
from jobs import commands
from servers import Server

# The first pattern that matches a function's "object:source" gives its cause.
CAUSES = {
    "Allocator hooks": r"shim/hooks/(malloc|mallocx|new|python_heap)\.c",
    "Other hooks": r"shim/hooks/|shim/profiles/waits/(wait|contention)\.c|shim/base/clock\.c",
    "Unwinding": r"libunwind|shim/(stack|runtimes)/|shim/process/peek\.c",
    "Recording": r"libpprofshim",
    "Loader": r"ld-linux",
    "libc and host": r"",
}
SHIM_THREAD = "Shim's thread"

# A program runs some 50 times slower here, so this gives it the samples of 100 Hz.
SLOWLY_SCRAPED = dataclasses.replace(SCRAPED, watch="profile?seconds=600&hz=2")
LOAD_SECONDS = 8
# memcached insists on a limit of 1,024. valgrind keeps 12 for itself, and refuses any change.
OPEN_FILES = 1024 + 12


def under_callgrind(bench, contender):
    def launcher(command, output):
        return ["prlimit", f"--nofile={OPEN_FILES}",
                "valgrind", "--tool=callgrind", "--trace-children=yes", "--separate-threads=yes",
                "--compress-strings=no", "--compress-pos=no", "--log-file=/dev/null",
                f"--callgrind-out-file={output}.%p", "env",
                f"LD_PRELOAD={contender.preload.format(library=bench.library)}", *command]

    # Even 1 Hz would give the history the samples of 50 Hz.
    return dataclasses.replace(contender, preload="", launcher=launcher,
                               settings=(*contender.settings, ("PPROF_HISTORY_HZ", "0")))


def count_thread(text):
    """A line of numbers is a function's own cost, unless it follows a `calls=` line."""
    counts = collections.Counter()
    names, cause, is_call = {}, None, False
    for line in text.splitlines():
        key, _, value = line.partition("=")
        if line[:1].isdigit() and not is_call:
            counts[cause] += sum(map(int, line.split()[1:]))
        elif key in ("ob", "fl"):
            names[key] = value
        elif key == "fn":
            source = f"{names.get('ob')}:{names.get('fl')}"
            cause = next(name for name, pattern in CAUSES.items() if re.search(pattern, source))
        is_call = key == "calls"
    return {SHIM_THREAD: counts.total()} if "fn=task_turn" in text else counts


def count_dumps(host, units=1):
    counts = collections.Counter()
    for path in glob.glob(f"{host.output}.*-[0-9]*"):
        counts.update(count_thread(pathlib.Path(path).read_text(errors="replace")))
    return collections.Counter({cause: count / units for cause, count in counts.items()})


def count_job(bench, contender, command):
    with Host(bench, contender, command) as host:
        host.watch()
        if host.process.wait() != 0:
            raise RuntimeError(f"{command} failed under {contender.name}")
        return count_dumps(host)


def count_request(bench, contender, name):
    def tell_callgrind(order):
        for pid in list(server.members()):
            subprocess.run(["vgdb", f"--pid={pid}", order], check=True, capture_output=True,
                           timeout=60)

    with Server(bench, contender, name) as server:
        server.warm().load(1)
        tell_callgrind("zero")
        replies = server.load(LOAD_SECONDS).replies
        tell_callgrind("dump")
        return count_dumps(server, replies)


def works(bench):
    yield "start", count_job, ["/bin/true"], (IDLE,)
    for name in ("compile", "python"):
        yield name, count_job, commands(bench)[name], (IDLE, SLOWLY_SCRAPED)
    for name in ("redis", "memcached", "nginx"):
        # callgrind 3.19 fails one of its own assertions when memcached's workers are sampled.
        yield name, count_request, name, (IDLE,) if name == "memcached" else (IDLE, SLOWLY_SCRAPED)


def figure(count, sign="-"):
    scale, suffix = next(unit for unit in [(1e6, "M"), (1e3, "k"), (1, "")]
                         if unit[0] == 1 or abs(count) >= 10 * unit[0])
    return f"{round(count / scale):{sign},}{suffix}"


def write(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--build", type=pathlib.Path, default="build")
    options = parser.parse_args()
    build = options.build.resolve()
    causes = [*CAUSES, SHIM_THREAD]
    write("Row", "Under", "Bare", "Ratio", *causes)
    write(*["---"] * (4 + len(causes)))
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="pprofshim-bench-"))
        bench = Bench(build, build / "libpprofshim.so", pathlib.Path(scratch))
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(os.cpu_count()))
        runs = {name: {contender: pool.submit(count, bench, under_callgrind(bench, contender), work)
                       for contender in (BARE, *contenders)}
                for name, count, work, contenders in works(bench)
                if name in options.rows or not options.rows}
        for name, counted in runs.items():
            bare = counted.pop(BARE).result()
            for contender, run in counted.items():
                ours = run.result()
                write(name, contender.name, figure(bare.total()),
                      f"{ours.total() / bare.total():.3f}x",
                      *(figure(ours[cause] - bare[cause], "+") for cause in causes))


if __name__ == "__main__":
    main()
