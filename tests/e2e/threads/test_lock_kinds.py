"""Every type and attribute of libc's locks, in mutex and block."""

import pytest
from support.known import UNTHINNED, Known

EVERY_WAIT = {**UNTHINNED, "PPROF_BLOCK_RATE": "1ns", "PPROF_HISTORY": "0"}


def play(scene):
    with Known("lock_kinds.c", env=EVERY_WAIT) as host:
        truth = host.play(scene)
        return truth, host.profile("mutex"), host.profile("block")


def test_no_kind_of_lock_looks_contended_while_one_thread_uses_it():
    _, mutex, block = play("uncontended")
    assert not mutex.samples
    assert set(block.by_label("wait")) <= {"join"}


def test_every_kind_of_lock_has_its_one_wait_and_its_holder():
    truth, mutex, block = play("contended")
    rwlocks = truth["locks"] - truth["mutexes"]
    assert truth["mutexes"] >= 24
    assert +mutex.flat("contentions") == {"release_mutex": truth["mutexes"],
                                          "release_rwlock": rwlocks}
    assert mutex.total("delay") == pytest.approx(truth["caused"], 0.1)
    waits = block.by_label("wait", "contentions")
    assert (waits["mutex"], waits["rwlock"]) == (truth["mutexes"], rwlocks)
    assert block.total("delay") - block.where(wait="join").total("delay") == pytest.approx(
        truth["waited"], 0.1)


def test_an_unlock_that_lets_nobody_in_is_not_blamed():
    truth, mutex, block = play("bystanders")
    assert mutex.flat("delay") == pytest.approx(truth, 0.1)
    assert not block.where("read_briefly").samples


def test_a_robust_mutex_s_holder_is_charged_for_a_waiter_that_gave_up():
    truth, mutex, _ = play("impatient")
    assert mutex.flat("delay") == pytest.approx(truth, 0.1)


def test_a_holder_in_another_process_is_unknown_and_the_waiter_is_not_blamed():
    truth, mutex, _ = play("other_process")
    assert mutex.flat("delay") == pytest.approx({"[holder unknown]": truth["waited"]}, 0.1)
