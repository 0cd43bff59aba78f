"""`make test-leaks`: each pattern in 20 processes, with default settings. Each is asked once."""

import concurrent.futures
import time

import pytest

from support import growth

SEEDS = range(1, 21)


def fault_of(pattern, seed):
    time.sleep(seed / 4)  # so that they don't all start at once
    with growth.start(pattern, seed) as host:
        truth = host.read_line()
        return growth.fault_in(growth.ask(host), truth)


@pytest.fixture(scope="module")
def runs():
    patterns = growth.patterns()
    with concurrent.futures.ThreadPoolExecutor(6 * len(SEEDS)) as pool:
        yield {pattern: {seed: pool.submit(fault_of, pattern, seed) for seed in SEEDS}
               for pattern in patterns}


@pytest.mark.parametrize("pattern", growth.patterns())
def test_leaks_is_right_with_every_seed(runs, pattern):
    assert not {seed: run.result() for seed, run in runs[pattern].items() if run.result()}
