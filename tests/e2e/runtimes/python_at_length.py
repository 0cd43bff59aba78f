"""What takes too long for CI: CPython's own tests, and py-spy as a second opinion."""
import collections
import http.client
import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import Process, wait_until
from support.known import recording
from support.shop import busy_shop

ROUTES = ["profile?seconds=0.3", "wall?seconds=0.3", "heap", "allocs?debug=1", "peak", "mmap",
          "mutex", "block", "goroutine?debug=2", "threadcreate", "trace?seconds=0.2", "leaks",
          "memory", "history", ""]


def failures_of(suite, directory, shim):
    with Process("/usr/bin/python3", "-m", "test", "-v", suite, shim=shim, cwd=directory,
                 stdin=subprocess.DEVNULL) as host:
        answered = 0
        for route in itertools.cycle(ROUTES if shim else []):
            if host.popen.poll() is not None:
                break
            try:
                answered += host.fetch(route).status == 200
            except OSError:  # it has just ended
                pass
            except http.client.IncompleteRead:  # only its end may cut a reply short
                host.popen.wait(5)
        host.finish(900)
        output = "\n".join(host.lines)
    assert re.search(r"^Ran \d+ tests", output, re.M) and (answered or not shim), output[-2000:]
    return set(re.findall(r"^(?:FAIL|ERROR): (.*)", output, re.M))


@pytest.mark.time_limit(1800)
@pytest.mark.parametrize("name", "threading signal gc asyncio subprocess tracemalloc".split())
def test_cpythons_own_tests_gain_no_failure(name, tmp_path):
    failures = failures_of("test_" + name, tmp_path, shim=True)
    assert not failures or failures <= failures_of("test_" + name, tmp_path, shim=False)


def test_shares_agree_with_py_spy(tmp_path):
    py_spy = Path(os.environ["RUNTIMES_HOME"], "py-spy/bin/py-spy")
    with busy_shop() as host:
        wait_until(lambda: host.profile("allocs").cumulative()["slow_report"], "the first requests")
        with recording(host, "profile") as profiles:
            subprocess.run([py_spy, "record", "--pid", str(host.pid), "--subprocesses", "-d", "10",
                            "--format=raw", "-o", tmp_path / "raw"], check=True)
    theirs = collections.Counter()
    for line in (tmp_path / "raw").read_text().splitlines():
        for name in set(re.findall(r";(\w+) \(", line)):
            theirs[name] += int(line.split()[-1])
    ours = profiles[0].cumulative()
    shares = [counts["slow_report"] / (counts["slow_report"] + counts["front_page"])
              for counts in (ours, theirs)]
    print("the slow view's share, ours and py-spy's:", shares)
    assert abs(shares[0] - shares[1]) < 0.08
