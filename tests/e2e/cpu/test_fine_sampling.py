"""Rates above the tick, page faults, and hot locks."""
import concurrent.futures
import errno
import os
import re
import resource
import signal
from pathlib import Path

import pytest
import seccomp

from support.filters import forbid, starting_under
from support.known import UNTHINNED, Known, recording


def caveats(profile):
    """Its comments, but for the version and the one about the test's hanging up."""
    return [comment for comment in profile.comments if not comment.startswith(("#", "ended after"))]


def admits_to_a_hot_lock(profile):
    return "looked free" in " ".join(profile.comments)


def test_steps_of_half_a_millisecond_are_told_apart_at_4_khz():
    with Known("fine.c") as host:
        descriptors = os.listdir(f"/proc/{host.pid}/fd")
        with recording(host, "profile?hz=4000") as profiles:
            known = host.play("burst")
            assert os.listdir(f"/proc/{host.pid}/fd") == descriptors
    burst = profiles[0].where("burst")
    assert burst.total("samples") == pytest.approx(known["burst"] * 4000 / 1e9, 0.07)
    # A timer gives the same total, but even a tick of 1 kHz would find only 50 of the 100 steps.
    assert len({sample.functions.count("burst_step") for sample in burst.samples}) > 75
    assert not caveats(profiles[0])


def test_shares_and_the_total_are_true_with_the_kernels_time():
    with Known("fine.c") as host:
        with recording(host, "profile?hz=4000") as profiles:
            known = host.play("mixture")
    times, whole = profiles[0].cumulative(), sum(known.values())
    assert profiles[0].total() == pytest.approx(whole, 0.03)
    for name, time_spent in known.items():
        assert abs(times[name] - time_spent) < 0.05 * whole, (name, times, known)
    assert times["larger"] / times["smaller"] == pytest.approx(
        known["larger"] / known["smaller"], 0.15)


def test_a_loop_does_not_fall_into_step_with_the_samples():
    with Known("fine.c") as host:
        with recording(host, "profile?hz=4000") as profiles:
            host.play("keep_step")
    times = profiles[0].cumulative()
    assert times["first_half"] / times["keep_step"] == pytest.approx(0.5, abs=0.05)


def test_faults_are_counted_within_5_percent_even_in_a_new_thread():
    with Known("fine.c") as host:
        with recording(host, "faults", "profile?hz=4000") as profiles:
            host.play("touch_pages")
    faults = profiles[0].flat("faults")
    assert faults["touch_pages"] + faults["touch_in_thread"] + faults["touch"] == pytest.approx(
        25000, 0.05)
    assert profiles[0].cumulative()["touch_in_thread"] == pytest.approx(5000, 0.05)


def test_no_wait_is_cut_short():
    with Known("fine.c") as host:
        with recording(host, "profile?hz=10000", "faults"):
            assert host.play("poll_often") == {"failures": 0}


def queued_signals(host):
    return int(re.search(r"SigQ:\s*(\d+)", Path(f"/proc/{host.pid}/status").read_text())[1])


def test_a_thread_that_blocks_the_signal_queues_few_and_a_full_queue_kills_nobody():
    # A user of its own has a queue of its own.
    with Known("fine.c", prefix=["unshare", "--user", "--map-root-user"]) as host:
        with recording(host, "profile?hz=4000"):
            host.send("block_and_spin")
            assert os.WIFSTOPPED(os.waitpid(host.pid, os.WUNTRACED)[1])
            assert 0 < queued_signals(host) < 300  # of the 1,200 that were due
            os.kill(host.pid, signal.SIGCONT)
            host.read_line()
            resource.prlimit(host.pid, resource.RLIMIT_SIGPENDING, (1, 1))
            host.play("burst")
        os.kill(host.pid, signal.SIGIO)
        assert host.finish() == -signal.SIGIO


def test_signals_that_queued_in_a_handler_reach_neither_sigwait_nor_the_next_program():
    with Known("fine.c") as host:
        with recording(host, "profile?hz=4000", host_ends=True):
            assert host.play("wait_in_handler") == {"taken": -1}
            host.send("exec_in_handler")
            assert host.finish() == 0


def test_the_programs_own_action_for_sigio_keeps_its_flags_and_its_stack():
    with Known("fine.c") as host:
        host.play("handle_sigio")
        host.profile("faults?seconds=0.1")
        assert host.play("use_sigio") == {"handled": 1, "ignored": 0}


@pytest.mark.parametrize("setting, forbidden, action, reason", [
    ("off", None, None, "PPROF_PERF is off"),
    ("auto", "perf_event_open", seccomp.KILL_PROCESS, "a seccomp filter is in force"),
    ("auto", "acct", seccomp.KILL_PROCESS, "set PPROF_PERF=on"),
    ("on", "perf_event_open", seccomp.KILL_PROCESS, "filter forbids perf_event_open"),
    ("on", "perf_event_open", seccomp.ERRNO(errno.EACCES), "kernel refuses"),
    (" ON", "acct", seccomp.KILL_PROCESS, None),
])
def test_without_perf_events_the_timer_serves_and_says_why(setting, forbidden, action, reason):
    options = starting_under(forbid([forbidden], action)) if forbidden else {}
    with Known("fine.c", env={"PPROF_PERF": setting}, **options) as host:
        with recording(host, "profile?hz=4000") as profiles:
            known = host.play("burst")
        profiles.append(host.profile("faults?seconds=0.1"))
    assert profiles[0].total() == pytest.approx(known["burst"], 0.1)
    for profile in profiles:
        comments = caveats(profile)
        assert [reason in comment for comment in comments] == [True] if reason else not comments


@pytest.mark.parametrize("is_traced", [False, True], ids=["alone", "under_a_trace"])
def test_a_hot_locks_delay_is_true_and_its_slow_holder_is_charged(is_traced):
    with Known("fine.c", env=UNTHINNED) as host, concurrent.futures.ThreadPoolExecutor() as pool:
        traces = [pool.submit(host.get, "trace?seconds=2") for _ in range(is_traced)]
        known = host.play("hot_lock")
        assert all(each.result().body for each in traces)
        block, mutex = host.profile("block").where("hammer"), host.profile("mutex")
    assert admits_to_a_hot_lock(block) or is_traced
    # The program's own figure includes the calls that did not have to wait.
    assert 0.95 * known["waited_for_stalls"] < block.total() < 1.05 * known["waited"]
    assert mutex.cumulative()["stall"] == pytest.approx(known["waited_for_stalls"], 0.1)


def test_the_lock_profiles_say_what_they_miss_once_a_lock_has_been_hot():
    def said():
        return [admits_to_a_hot_lock(host.profile(name)) for name in ("block", "mutex")]

    with Known("fine.c") as host:
        host.play("few_waits")
        assert said() == [False, False]
        host.play("many_waits")
        assert said() == [True, True]


def test_a_hot_locks_releases_count_only_if_someone_waits():
    with Known("fine.c", env=UNTHINNED) as host:
        known = host.play("hot_rwlock")
        waits = host.profile("block").where(wait="rwlock").total("contentions")
        assert known["waits"] > 100 and waits == pytest.approx(known["waits"], rel=0.1)
        assert host.profile("mutex").total("contentions") == pytest.approx(waits, rel=0.2)
