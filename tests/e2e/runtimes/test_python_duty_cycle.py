"""While Python makes objects fast, the wrappers of its allocator come and go."""
import dataclasses
import math

import pytest

from support import HOSTS, wait_until
from support.known import DEFAULT_RATE, configure, sampling_error, top, wakes_in_a_second
from support.runtimes import PYTHONS, Scenes

SCRIPT = HOSTS / "runtimes/churn.py"
WITH_GIL = pytest.mark.parametrize("python", [
    pytest.param(path, id=name) for name, path in PYTHONS.items() if not name.endswith("t")])
DEBIAN = PYTHONS["debian"]
SHARES = ("six_tenths", "three_tenths", "one_tenth")
# A stated margin is two standard errors. A right answer is this far out once in 10^9 runs.
MARGINS = 3.1


def says(profile, words):
    return any(words in comment for comment in profile.comments)


def small_objects(profile):
    """Leaves out the lists that keep them."""
    return dataclasses.replace(profile, samples=[
        sample for sample in profile.samples if 64 < sample.labels.get("bytes", 0) < 128])


def rows_error(rows, truth):
    """What the rates of the rows themselves allow."""
    one_in = max(sample.labels.get("one_in", 1) for sample in rows.samples)
    return sampling_error(truth, DEFAULT_RATE * one_in)


@pytest.mark.parametrize("scene", ["steady", "bursts", "steady_without_lists",
                                   "bursts_without_lists"])
def test_a_leak_and_known_shares_are_found_within_the_margin(scene):
    with Scenes(DEBIAN, SCRIPT) as host:
        answer = host.play(scene)
        heap = small_objects(host.profile("heap"))
        assert host.play("churn_until_out")
    truth = answer["made"]
    is_timed = "without_lists" in scene
    assert says(heap, "short bursts") or not is_timed
    total = sum(truth.values())
    for name, column in [*((name, "alloc_space") for name in SHARES), ("leak", "inuse_space")]:
        rows = heap.where(name)
        error = rows_error(rows, truth[name])
        if is_timed and "bursts" in scene:
            seconds = answer["seconds"] * truth[name] / total
            error += MARGINS * truth[name] * 0.5 / math.sqrt(seconds)
        assert abs(rows.total(column) - truth[name]) < error, name
    assert heap.total("alloc_space") == pytest.approx(total, 0.6 if is_timed else 0.25)
    assert top(heap, "inuse_space") == "leak"


@WITH_GIL
def test_a_burst_of_growth_brings_the_wrappers_back_at_once(python):
    with Scenes(python, SCRIPT) as host:
        ended_in, truth = host.play("grow_at_once")
        rows = host.profile("heap").where("grow")
    assert ended_in > 20
    assert abs(rows.total() - truth) < rows_error(rows, truth)


@WITH_GIL
def test_objects_are_counted_under_a_tracemalloc_that_saved_no_wrappers(python):
    with Scenes(python, SCRIPT) as host:
        count, size = host.play("leak_while_traced")
        heap = host.profile("heap")
    rows = small_objects(heap).where("leak")
    assert rows.samples and abs(rows.total() - count * size) < rows_error(rows, count * size)
    assert not says(heap, "another tool")


def test_a_tool_that_hides_the_allocator_is_named_and_the_wrappers_come_back():
    with Scenes(DEBIAN, SCRIPT) as host:
        assert host.play("replace_allocator")
        assert says(host.profile("heap"), "another tool")


@WITH_GIL
def test_a_forked_child_starts_with_the_wrappers_and_has_a_cycle_of_its_own(python):
    with Scenes(python, SCRIPT) as host:
        assert host.play("children_start_wrapped") == [0] * 10


def test_the_wrappers_stay_in_while_there_is_no_server_thread():
    with Scenes(DEBIAN, SCRIPT) as host:
        assert host.play("lose_the_server_thread") == {"threads": 1, "comes_out": False}


@pytest.mark.parametrize("env", [{"PPROF_HEAP_RATE": "512KiB"}, {"PPROF_BUDGET": "off"}], ids=str)
def test_the_wrappers_stay_in_if_the_user_asks_for_every_sample(env):
    with Scenes(DEBIAN, SCRIPT, env=env) as host:
        assert host.play("comes_out") is False


def test_a_rate_that_is_given_later_ends_the_cycle():
    with Scenes(DEBIAN, SCRIPT) as host:
        assert host.play("churn_until_out")
        configure(host, heap_rate="512KiB")
        assert host.play("comes_out") is False


@WITH_GIL
def test_the_wrappers_are_out_for_as_long_as_the_heap_profile_is_off(python):
    with Scenes(python, SCRIPT, env={"PPROF_HEAP_RATE": "0"}) as host:
        host.play("leak_a_million")
        assert host.play("is_wrapped_by_the_shim") is False
        configure(host, heap_rate="512KiB")
        assert host.play("is_wrapped_by_the_shim") is True
        truth = host.play("leak_a_million")
        heap = host.profile("heap")
    rows = small_objects(heap).where("leak")
    assert abs(rows.total() - truth) < rows_error(rows, truth)
    assert not says(heap, "another tool")


def test_a_process_that_has_gone_to_sleep_is_wrapped_and_seldom_woken():
    with Scenes(DEBIAN, SCRIPT) as host:
        usual = wakes_in_a_second(host)
        assert host.play("churn_until_out")
        wait_until(lambda: wakes_in_a_second(host) <= usual + 1, "the cycle to end")
        assert host.play("is_in")
