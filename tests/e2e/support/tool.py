"""Runs pprofshim-report, and reads the tables that it and pprof print."""

import collections
import os
import re
import subprocess

from .paths import BUILD

TOOL = BUILD / "pprofshim-report"

Row = collections.namedtuple("Row", "flat flat_share sum_share cum cum_share name")
ROW = re.compile(r"^ *(\S+) +(\S+%) +(\S+%) +(\S+) +(\S+%)  (.*)$", re.MULTILINE)


def run_tool(*arguments, status=0, env=None, input=b"", inside=(), **options):
    """Runs the tool, which must exit with `status`, or with any if that is None. `inside` is a
    command to run it with."""
    clean = {name: value for name, value in os.environ.items()
             if not re.match(r"(?i)PPROF_|DEBUGINFOD_|.*_proxy$", name)}
    result = subprocess.run([*inside, TOOL, *map(str, arguments)], env=clean | (env or {}),
                            input=input, capture_output=True, timeout=100, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert status in (None, result.returncode), f"{arguments}: {result.stderr}{result.stdout}"
    return result


def report(*arguments, **options):
    """What the tool prints, when it succeeds."""
    return run_tool(*arguments, **options).stdout


def refusal(*arguments, **options):
    """The message with which the tool exits 2, having printed nothing else."""
    result = run_tool(*arguments, status=2, **options)
    assert result.stdout == "" and result.stderr.startswith("pprofshim-report: ")
    return result.stderr


def top_rows(text):
    """The rows of a table, as they are printed."""
    return [Row(*match) for match in ROW.findall(text) if match[0] != "flat"]
