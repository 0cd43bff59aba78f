"""What `leaks` says of each pattern of JavaScript objects. Only `make test-runtimes` runs this."""
import time

import pytest

from support import HOSTS, Process, growth, wait_until
from support.known import MIB
from support.runtimes import NODES

GROWTH = HOSTS / "runtimes/growth.js"
pytestmark = pytest.mark.parametrize("node", NODES.values(), ids=NODES)


def test_a_leak_is_named_beside_garbage_that_is_promoted_and_a_full_cache(node):
    with Process(node, GROWTH, "leakAmongGarbage", "dieOld", "evictOldest") as host:
        named = wait_until(lambda: time.sleep(1) or growth.ask(host).flat(), "a leak", 200)
    assert set(named) == {"leakAmongGarbage"}


def test_garbage_and_a_full_cache_alone_are_never_named(node):
    def has_made_enough():
        time.sleep(1)
        assert not growth.ask(host).samples
        return host.profile("allocs").flat()["dieOld"] > 250 * MIB

    with Process(node, GROWTH, "dieOld", "evictOldest") as host:
        wait_until(has_made_enough, "enough garbage", 200)
