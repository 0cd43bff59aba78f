"""Memory is unmapped and protected at random under every reader, and the host sees nothing.

UNMAPPING_SECONDS=600 keeps each one going that long.
"""

import os
import time

import pytest

from support import HOSTS, build_host, build_plugin, wait_until
from support.differential import assert_same_behaviour
from support.runtimes import NODES, PYTHONS

SECONDS = float(os.environ.get("UNMAPPING_SECONDS", 0))

pytestmark = [
    pytest.mark.time_limit(240 + 1.5 * SECONDS),
    pytest.mark.parametrize("by_default", [False, True], ids=["stressed", "default"]),
]


def reads_both_work_and_fail(whole, cut, view=lambda sample: sample.functions):
    """Each is a test of what `view` makes of a sample."""
    def verify(scraper):
        time.sleep(SECONDS)

        def has_both():
            stacks = [view(sample) for sample in scraper.latest("allocs").samples]
            return any(map(whole, stacks)) and any(map(cut, stacks))
        wait_until(has_both, "stacks that were read, and stacks that could not be")
    return verify


@pytest.mark.parametrize("signals", ["plain", "handled", "blocked", "in_handler", "on_signal_stack",
                                     "changed", "sent", "ignored", "replaced"])
def test_native_stacks(signals, by_default, tmp_path):
    verify = reads_both_work_and_fail(
        lambda stack: stack.count("trusts_frame_pointer") == 4,
        lambda stack: stack.count("trusts_frame_pointer") in (1, 2, 3))
    assert_same_behaviour(build_host("hazards/stack/unmapping.c"), signals,
                          build_plugin("hazards/loader/plugin.c"), cwd=tmp_path, verify=verify,
                          by_default=by_default)


@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_python_frames(python, by_default, tmp_path):
    verify = reads_both_work_and_fail(
        lambda stack: "exposed_0" in stack and "short_lived" in stack,
        lambda stack: "[callers unknown]" in stack and "short_lived" not in stack)
    assert_same_behaviour(python, HOSTS / "runtimes/unmapping.py",
                          build_plugin("hazards/stack/vandal_plugin.c"), cwd=tmp_path,
                          verify=verify, by_default=by_default)


@pytest.mark.parametrize("node", NODES.values(), ids=NODES)
def test_javascript_frames(node, by_default, tmp_path):
    def exposed_lines(sample):
        return [frame.line for frame in sample.stack if frame.function.startswith("exposed")]

    verify = reads_both_work_and_fail(any, lambda lines: 0 in lines, exposed_lines)
    assert_same_behaviour(node, "--no-concurrent-recompilation", HOSTS / "runtimes/unmapping.js",
                          build_plugin("hazards/stack/vandal_plugin.c"), cwd=tmp_path,
                          verify=verify, by_default=by_default)
