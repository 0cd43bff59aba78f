"""Measures what the shim and its peers cost a host. docs/performance.md describes the method."""

import argparse
import dataclasses
import pathlib
import tempfile

import browser
import hot_paths
import jobs
import report
import servers
import sizes
from table import Table

ROWS = {**hot_paths.ROWS, **jobs.ROWS, **servers.ROWS, **sizes.ROWS, **browser.ROWS,
        **report.ROWS}
# The rows that compare speeds, and so can run with no shim to answer them.
CONTROL_ROWS = ["malloc", "malloc-large", "lock", "lock-alone", "contended", "start", "fork",
                *jobs.ROWS, "redis", "memcached", "nginx", "node",
                *(row for row in ROWS if row.startswith("linked/"))]


@dataclasses.dataclass
class Bench:
    build: pathlib.Path
    library: pathlib.Path
    scratch: pathlib.Path
    table: Table = None
    effort: float = 1
    has_peers: bool = True
    is_control: bool = False  # every contender runs bare
    program: str = "workload"
    sources = pathlib.Path(__file__).resolve().parent

    def rounds(self, usual):
        return max(2, round(usual * self.effort))

    def peers(self, contenders):
        return contenders if self.has_peers else ()

    def workload(self, *options):
        return [self.build / "bench" / self.program, *options]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help=f"any of: {' '.join(ROWS)}; worst and linked are every such row")
    parser.add_argument("--build", type=pathlib.Path, default="build")
    parser.add_argument("--library", type=pathlib.Path, help="measure this build of the shim")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument("--effort", type=float, default=1,
                        help="multiplies the number of rounds; 4 halves the spread")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other profilers")
    parser.add_argument("--control", action="store_true",
                        help="run every contender bare, to show the method's own error")
    options = parser.parse_args()
    known = CONTROL_ROWS if options.control else ROWS
    rows = []
    for name in options.rows:
        rows += ([row for row in known if name in (row, row.partition("/")[0])]
                 or parser.error(f"no row is named {name}; the rows are: {' '.join(known)}"))
    library = options.library or options.build / "libpprofshim.so"
    if not library.is_file():
        parser.error(f"{library} is not a file")

    with tempfile.TemporaryDirectory(prefix="pprofshim-bench-") as scratch:
        bench = Bench(options.build.resolve(), library.resolve(), pathlib.Path(scratch),
                      Table(options.markdown, options.control), options.effort,
                      not (options.no_peers or options.control), options.control)
        for name in rows or known:
            bench.table.row = name
            ROWS[name](bench)


if __name__ == "__main__":
    main()
