"""CPU profiles, against the clocks of the threads that did the work."""

import os
import subprocess
import time

import pytest
from support import Profile
from support.known import Known, await_idle, is_made_up, matching, recording, sampling_error

RATES = (100, 250, 1000, 40)
# A timer fires on the kernel's tick, which is 10 ms at its slowest.
TICK = 10e6


@pytest.fixture(scope="module")
def mixed():
    """One piece of work, seen by four overlapping requests."""
    routes = ["profile", *(f"profile?hz={hz}" for hz in RATES[1:])]
    with Known("cpu.c") as host:
        began = time.monotonic_ns()
        with recording(host, *routes) as profiles:
            truth = host.play("mixed")
        elapsed = time.monotonic_ns() - began
    assert all(3e9 <= profile.duration_nanos <= elapsed for profile in profiles)
    return truth, dict(zip(RATES, profiles))


def test_time_by_function_is_within_5_percent_at_each_overlapping_rate(mixed):
    truth, profiles = mixed
    assert len(truth) == 4
    for hz, profile in profiles.items():
        # Each end of a function's run can give one sample to its neighbour.
        edges = 2 * max(1e9 / hz, TICK)
        for function, used in truth.items():
            assert profile.cumulative("cpu")[function] == pytest.approx(used, 0.05, edges), \
                (hz, function)


def test_each_request_has_its_own_period_and_counts_to_match(mixed):
    for hz, profile in mixed[1].items():
        assert profile.sample_types == [("samples", "count"), ("cpu", "nanoseconds")]
        assert (profile.period_type, profile.period) == (("cpu", "nanoseconds"), 10**9 // hz)
        assert profile.total("samples") * profile.period == pytest.approx(profile.total("cpu"), 0.1)


def test_samples_carry_their_thread_s_name_and_sleepers_have_none(mixed):
    truth, profiles = mixed
    by_thread = profiles[250].by_label("thread", "cpu")
    assert by_thread["masked"] == pytest.approx(truth["with_signals_blocked"], 0.05, 2 * TICK)
    assert by_thread["late"] == pytest.approx(truth["started_late"], 0.05, 2 * TICK)
    assert by_thread["sleeper"] <= TICK
    assert set(by_thread) <= {"cpu", "steady", "masked", "late", "sleeper"}


def test_stacks_are_whole_and_hold_no_frame_of_the_shim(mixed):
    profile = mixed[1][250]
    assert profile.where("last_two_thirds").samples and profile.where("started_late").samples
    for sample in profile.where("last_two_thirds").samples:
        assert {"steady", "known_serve", "main", "_start"} <= set(sample.functions)
    for sample in profile.where("started_late").samples:
        assert "late" in sample.functions
        assert not [frame for frame in sample.stack
                    if frame.mapping and "pprofshim.so" in frame.mapping.file]


def test_threads_that_live_for_a_millisecond_are_within_20_percent():
    with Known("cpu.c") as host, recording(host, "profile") as profiles:
        truth = host.play("brief")
    assert profiles[0].cumulative("cpu")["brief"] == pytest.approx(truth["brief"], 0.2)


def test_functions_that_take_short_turns_get_their_shares():
    with Known("cpu.c") as host, recording(host, "profile?hz=1000") as profiles:
        truth = host.play("turns")
    seen = profiles[0].cumulative("cpu")
    assert seen["short_turn"] + seen["long_turn"] == pytest.approx(sum(truth.values()), 0.05)
    assert seen["short_turn"] == pytest.approx(
        truth["short_turn"], abs=sampling_error(truth["short_turn"], TICK))
    assert seen["long_turn"] > seen["short_turn"] > 0


@pytest.fixture(scope="module")
def shapes():
    with Known("cpu.c") as host, recording(host, "profile?hz=250") as profiles:
        truth = host.play("shapes")
    return truth, profiles[0]


def test_stacks_pass_through_a_signal_frame(shapes):
    inside = shapes[1].where("inside_handler")
    assert inside.where("interrupted").total() == inside.total() > 0


def test_stacks_pass_through_the_vdso(shapes):
    clock = shapes[1].where(thread="clock")
    assert any("vdso" in sample.stack[0].mapping.file for sample in clock.samples
               if sample.stack[0].mapping)
    assert clock.where("read_the_clock").total() >= clock.total() - TICK


def test_a_deep_stack_keeps_both_ends_and_the_cut_is_marked(shapes):
    samples = shapes[1].where("at_the_bottom").samples
    assert samples
    for sample in samples:
        assert sum(not frame.inlined for frame in sample.stack) == 256
        assert "[truncated at 256 frames]" in sample.functions
        assert not is_made_up(sample.functions[-1])


def test_time_in_the_kernel_goes_to_the_caller(shapes):
    truth, profile = shapes
    assert profile.cumulative("cpu")["in_the_kernel"] == pytest.approx(
        truth["in_the_kernel"], 0.05, 2 * TICK)


def test_an_idle_host_gives_a_valid_empty_profile():
    with Known("cpu.c") as host:
        await_idle(host)
        profile = Profile.read(host.get("profile?seconds=1").body)
    assert profile.samples == []
    assert 1e9 <= profile.duration_nanos < 2e9
    assert profile.period_type == ("cpu", "nanoseconds")


@pytest.mark.parametrize("source, function, root", [
    ("shop.cc", r"^shop::Till::count_takings", r"^main$"),
    ("shop.rs", r"^shop::count_takings$", r"^main$"),
    ("shop.py", r"^compute$", r"^<module>")])
def test_other_languages_give_whole_named_stacks(source, function, root):
    with Known(source) as host, recording(host, "profile?hz=250") as profiles:
        host.play("compute")
    total = profiles[0].total()
    assert total > 0
    assert matching(profiles[0], function) >= 0.98 * total - TICK
    assert matching(profiles[0], root) >= 0.98 * total - TICK


def test_98_percent_of_redis_s_stacks_reach_its_event_loop(redis):
    server = redis()
    with subprocess.Popen(["redis-benchmark", "-p", str(server.service_port), "-l", "-P", "16",
                           "-r", "100000", "-t", "set,get,lpush,lpop,zadd"],
                          stdout=subprocess.DEVNULL) as load:
        try:
            profile = server.profile("profile?seconds=3&hz=250")
        finally:
            load.kill()
    assert profile.total("cpu") > 0.2e9
    assert profile.cumulative("cpu")["aeMain"] >= 0.98 * profile.total("cpu"), "\n".join(
        f"{sample.values} {sample.labels} {sample.functions}"
        for sample in profile.samples if "aeMain" not in sample.functions)
    assert os.path.basename(profile.mappings[0].file).startswith("redis-")
