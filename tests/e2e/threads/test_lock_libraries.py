"""Locks that libraries build on futexes and semaphores."""

import time

import pytest
from support import Profile, wait_until
from support.known import Known, await_idle

NO_HOLDER = "whose holders can't be seen"


def fetch(host, route):
    return Profile.unpack(host.get(route).body)


def left_out(profile):
    """The nanoseconds in each comment on waits without a holder."""
    return [float(line.split()[2]) * 1e9 for line in profile.comments if NO_HOLDER in line]


def await_waiters(host, count):
    wait_until(lambda: fetch(host, "block").flat("contentions")["queue_up"] >= count,
               "the waits to be counted")


@pytest.mark.parametrize("library", ["abseil", "tbb", "tbb_shared", "nsync"])
def test_block_charges_the_program_s_function_and_mutex_says_that_it_has_no_holder(library):
    with Known("lock_libraries.cc") as host:
        host.play(library)
        await_waiters(host, 5)
        time.sleep(0.5)
        truth = host.play("let_go")
        mutex, block = fetch(host, "mutex"), fetch(host, "block").where(wait="futex")
        later = fetch(host, "mutex?seconds=1") if library == "abseil" else None
    assert set(block.flat("delay")) <= {"queue_up", "let_go"}
    # These locks spin and yield before they sleep, which takes long on a busy machine.
    assert 5 * 0.5e9 <= block.flat("delay")["queue_up"] <= truth["waited"]
    assert mutex.total("delay") < 0.05 * truth["waited"]
    assert left_out(mutex) == [pytest.approx(block.flat("delay")["queue_up"], 0.05)]
    assert not later or not left_out(later)


def test_a_lock_that_is_one_futex_has_its_holder_once_it_is_released():
    with Known("lock_libraries.cc") as host:
        host.play("glib")
        await_idle(host)
        time.sleep(0.5)
        truth = host.play("let_go")
        mutex, block = fetch(host, "mutex"), fetch(host, "block")
        host.play("glib")
        await_waiters(host, block.flat("contentions")["queue_up"] + 5)
        during = fetch(host, "mutex")
    assert mutex.flat("delay")["let_go"] == pytest.approx(truth["caused"], 0.1)
    assert block.flat("delay")["queue_up"] == pytest.approx(truth["waited"], 0.1)
    assert during.flat("delay")["[holder unknown]"] > 0
    assert not left_out(mutex) and not left_out(during)


def test_threads_that_idle_in_those_libraries_wait_for_no_lock():
    with Known("lock_libraries.cc") as host:
        host.play("idle")
        await_idle(host)
        time.sleep(0.5)
        during = fetch(host, "mutex")
        host.play("give_work")
        after, block = fetch(host, "mutex"), fetch(host, "block")
    assert min(block.flat("delay")[f"idle_on_{name}_condition"] for name in ("abseil", "glib")) > 0
    for mutex in during, after:
        assert not {"[holder unknown]", "give_work_to_tbb"} & set(mutex.cumulative())
        assert not left_out(mutex)


def test_mutex_says_that_python_s_lock_has_no_holder():
    with Known("shop.py") as host:
        truth = host.play("contend")
        assert left_out(fetch(host, "mutex")) == [pytest.approx(truth["waited"], 0.1)]


def test_threads_that_are_stuck_on_python_s_lock_are_told_from_those_that_idle_in_a_queue():
    with Known("stuck.py") as host:
        wait_until(lambda: fetch(host, "block").where("stuck").total("contentions") == 2,
                   "both waits to be counted")
        delta = fetch(host, "block?seconds=1")
    assert set(delta.flat("delay")) == {"stuck"}
    assert delta.total("delay") == pytest.approx(2 * delta.duration_nanos, 0.25)
