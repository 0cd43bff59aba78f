"""The row for pprofshim-report, beside the program that `go tool pprof` compiles and runs."""

import dataclasses
import subprocess

from contenders import Contender, Host
from sizes import UNTHINNED
from table import Target, alternate

STACKS = 70_000
PPROF = Contender("go tool pprof")
TOOL = Contender("pprofshim-report", base=PPROF)


def record(bench):
    directory = bench.scratch / "report"
    settings = (*UNTHINNED.settings, ("PPROF_DIR", str(directory)), ("PPROF_HEAP_RATE", "1"))
    with Host(bench, dataclasses.replace(UNTHINNED, settings=settings),
              bench.workload(f"-s{STACKS}")) as host:
        host.ready().process.communicate()
        host.process.stdin = None
    return next(directory.glob("heap-*"))


def report(bench):
    path = record(bench)
    pprof = subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()
    rows = subprocess.check_output([pprof, "-traces", path], stderr=subprocess.DEVNULL).count(b"-+-")
    if rows < 0.99 * STACKS:
        raise RuntimeError(f"the profile has only {rows} rows")
    commands = {PPROF: [pprof, "-top", "-symbolize=none", "-sample_index=alloc_space", path],
                TOOL: [bench.build / "pprofshim-report", "--sample-index=alloc_space", path]}

    # A child of ours would inherit our own peak of memory.
    def run(contender):
        result = subprocess.run(["/usr/bin/time", "-f", "%e %U %S %M", *commands[contender]],
                                capture_output=True, check=True)
        elapsed, user, system, kilobytes = map(float, result.stderr.splitlines()[-1].split())
        return elapsed, user + system, kilobytes * 1024

    runs = alternate((TOOL,), run, bench.rounds(8))
    for index, (cost, unit) in enumerate([("time", "ms"), ("CPU", "ms"), ("peak memory", "MB")]):
        figures = {contender: [each[index] for each in runs[contender]] for contender in runs}
        bench.table.ratios(f"top of {STACKS:,} rows: {cost}", figures, unit, {TOOL: Target(1)})


ROWS = {"report": report}
