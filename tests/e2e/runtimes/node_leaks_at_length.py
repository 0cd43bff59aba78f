"""What `leaks` says of each pattern of JavaScript objects. Only `make test-runtimes` runs this."""
import time

import pytest

from support import HOSTS, Process, growth, wait_until
from support.known import MIB
from support.runtimes import NODES

GROWTH = HOSTS / "runtimes/growth.js"
pytestmark = pytest.mark.parametrize("node", NODES.values(), ids=NODES)


@pytest.mark.parametrize("leaks", [[], ["leakAmongGarbage"]], ids=["alone", "beside a leak"])
def test_promoted_garbage_and_a_full_cache_are_no_leak(node, leaks):
    """The first full collection may come before they have freed anything. So they are judged from
    when twelve batches have come and gone, until twenty have."""
    def made():
        time.sleep(1)
        return host.profile("allocs").flat()["dieOld"] / (17 * MIB)

    def has_made_enough():
        assert set(growth.ask(host).flat()) <= set(leaks)
        return made() > 20

    with Process(node, GROWTH, *leaks, "dieOld", "evictOldest") as host:
        wait_until(lambda: made() > 12, "garbage", 200)
        wait_until(has_made_enough, "enough garbage", 300)
        wait_until(lambda: time.sleep(1) or set(growth.ask(host).flat()) == set(leaks), "the leak")


def test_a_leak_that_is_spread_over_many_stacks_is_admitted(node):
    def comments():
        time.sleep(1)
        said = " ".join(growth.ask(host).comments)
        return "spread over many stacks" in said and said

    with Process(node, GROWTH, "leakEverywhere") as host:
        assert "would have too few samples" not in wait_until(comments, "the comment", 200)
