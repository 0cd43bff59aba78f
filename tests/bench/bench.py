"""Measures what the shim and its peers cost a host. docs/performance.md describes the method."""

import argparse
import dataclasses
import pathlib
import tempfile

import browser
import hot_paths
import servers
import sizes
from table import Table

ROWS = {**hot_paths.ROWS, **servers.ROWS, **sizes.ROWS, **browser.ROWS}


@dataclasses.dataclass
class Bench:
    build: pathlib.Path
    scratch: pathlib.Path
    effort: float
    table: Table
    sources = pathlib.Path(__file__).resolve().parent

    def rounds(self, usual):
        return max(2, round(usual * self.effort))

    def workload(self, *options):
        return [self.build / "bench/workload", *options]

    def jobs(self):
        return {"compile": ["g++", "-O2", "-S", self.sources / "job.cc", "-o", "/dev/null"],
                "python": ["/usr/bin/python3", self.sources / "job.py"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="any of: " + " ".join(ROWS))
    parser.add_argument("--build", type=pathlib.Path, default="build")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument("--effort", type=float, default=1,
                        help="multiplies the number of rounds; 4 halves the spread")
    options = parser.parse_args()
    for name in options.rows:
        if name not in ROWS:
            parser.error(f"no row is named {name}; the rows are: {' '.join(ROWS)}")

    with tempfile.TemporaryDirectory(prefix="pprofshim-bench-") as scratch:
        bench = Bench(options.build.resolve(), pathlib.Path(scratch), options.effort,
                      Table(options.markdown))
        for name in options.rows or ROWS:
            bench.table.row = name
            ROWS[name](bench)


if __name__ == "__main__":
    main()
