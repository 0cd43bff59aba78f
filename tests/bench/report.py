"""The row for pprofshim-report, beside the program that `go tool pprof` compiles and runs."""

import random
import runpy
import subprocess

from contenders import Contender
from table import Target, alternate

STACKS = 70_000
PPROF = Contender("go tool pprof")
TOOL = Contender("pprofshim-report", base=PPROF)


def write_profile(bench, functions):
    """Each stack branches off an earlier one, and is 10 to 40 frames deep."""
    maker = runpy.run_path(bench.sources.parent / "e2e/support/wire.py")["Maker"]()
    chance = random.Random(1)
    names = [f"company::service::Component{number}::handle_request" for number in range(functions)]
    locations = [maker.location((name, "_" + name)) for name in names]
    stacks = [locations[:40]]
    for number in range(STACKS):
        callers = chance.choice(stacks)[-chance.randint(7, 37):]
        stacks.append([locations[number % functions], *chance.sample(locations, 2), *callers])
        count = chance.randint(1, 9)
        maker.sample(stacks[-1], count, count * 10_000_000,
                     labels=[("thread", f"worker{number % 16}"), ("pid", 100 + number % 4)])
    return maker.save(bench.scratch / "report.pb.gz")


def compare(bench, functions):
    path = write_profile(bench, functions)
    pprof = subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()
    commands = {PPROF: [pprof, "-top", "-symbolize=none", path],
                TOOL: [bench.build / "pprofshim-report", path]}

    # A child of ours would inherit our own peak of memory.
    def run(contender):
        result = subprocess.run(["/usr/bin/time", "-f", "%e %U %S %M", *commands[contender]],
                                capture_output=True, check=True)
        elapsed, user, system, kilobytes = map(float, result.stderr.splitlines()[-1].split())
        return elapsed, user + system, kilobytes * 1024

    runs = alternate((TOOL,), run, bench.rounds(5))
    for index, (cost, unit) in enumerate([("time", "ms"), ("CPU", "ms"), ("memory", "MB")]):
        figures = {contender: [each[index] for each in runs[contender]] for contender in runs}
        bench.table.ratios(f"{STACKS:,} rows, {functions:,} names: {cost}", figures, unit,
                           {TOOL: Target(1)})


def report(bench):
    for functions in (2_000, STACKS):
        compare(bench, functions)


ROWS = {"report": report}
