"""`make test-gate`: 20 comparisons of an unchanged job, and of one that is 20% worse, at a limit of
10% and with default settings. Each unchanged run is the base of the next two."""

import collections
import re

import pytest

from support.gated import PYTHON, record
from support.tool import run_tool

RUNS = 20
# Processes, milliseconds and megabytes.
JOBS = {
    "c": (1, 4000, 4000), "four processes": (4, 4000, 4000), "python": (PYTHON, 6000, 5000),
    "short": (1, 1000, 100), "short python": (PYTHON, 1000, 100),
}


@pytest.mark.time_limit(3600)
@pytest.mark.parametrize("job", JOBS)
def test_the_gate_passes_an_unchanged_job_and_fails_a_worse_one(tmp_path, job):
    processes, ms, megabytes = JOBS[job]
    counts = collections.Counter()
    same = record(tmp_path / "first", processes, ms, megabytes)
    for run in range(RUNS):
        base, same = same, record(tmp_path / f"same{run}", processes, ms, megabytes)
        worse = record(tmp_path / f"worse{run}", processes, ms, megabytes, ms / 5, megabytes / 5)
        counts["unchanged passed"] += not run_tool("--base", base, "--fail-above=10", same,
                                                   status=None).returncode
        text = run_tool("--base", base, "--fail-above=10", worse, status=None).stdout
        for column, cause in [("cpu", "extra_work"), ("alloc_space", "extra_buffers")]:
            failure = re.search(rf"^FAIL: {column} .*\n((  .*\n)*)", text, re.MULTILINE)
            counts[f"{column} failed"] += bool(failure)
            counts[f"{column} named"] += bool(failure and cause in failure[1])
            counts[f"{column} innocent named"] += bool(failure and "steady" in failure[1])
    print(job, dict(counts))
    assert counts["unchanged passed"] == RUNS
    assert counts["cpu failed"] == counts["alloc_space failed"] == RUNS
