"""Waits are counted while they last, and once."""

import concurrent.futures
import contextlib
import subprocess
import time

import pytest
from support import Process, Profile, wait_until
from support.known import UNTHINNED, Known, await_members

WAITERS = 5
POINTER = "see wall"


def fetch(host, route):
    return Profile.unpack(host.get(route).body)


def timed_delta(host, route):
    """A delta of a second, and bounds on its window, however slow the machine is."""
    start = time.monotonic_ns()
    profile = fetch(host, route + "?seconds=1")
    return profile, 0.97e9, time.monotonic_ns() - start + 0.01e9


def said(profile, words):
    return [comment for comment in profile.comments if words in comment]


@pytest.mark.parametrize("scene, waiter, holder", [
    ("sleeping_holder", "queue_up", "sleep_with_lock"),
    ("computing_holder", "queue_up", "compute_with_lock"),
    ("reading_holder", "queue_to_write", "[holder unknown]")])
def test_a_wait_is_in_a_snapshot_and_a_delta_while_it_lasts_and_is_counted_once(scene, waiter,
                                                                                holder):
    with Known("long_waits.c") as host:
        host.play(scene)
        for route, function in ("block", waiter), ("mutex", holder):
            least = host.play("so_far")["waited"]
            flat = fetch(host, route).flat("delay")
            assert 0.9 * least <= flat[function] <= host.play("so_far")["waited"]
            assert set(flat) == {function}
            delta, shortest, longest = timed_delta(host, route)
            assert set(delta.flat("delay")) == {function}
            assert shortest <= delta.total("delay") / WAITERS <= longest
            assert not said(delta, POINTER)
        truth = host.play("let_go")
        mutex, block = fetch(host, "mutex"), fetch(host, "block").where(waiter)
    assert block.total("contentions") == WAITERS
    assert block.total("delay") == pytest.approx(truth["waited"], 0.05)
    assert 0.95 * truth["caused"] <= mutex.total("delay") <= truth["waited"]


def test_totals_never_fall_and_stay_exact_while_waits_end_under_constant_snapshots():
    with Known("long_waits.c") as host, concurrent.futures.ThreadPoolExecutor() as pool:
        playing, totals = pool.submit(host.play, "many_ends"), []
        while not playing.done():
            totals.append(fetch(host, "block").where("wait_again_and_again").total("delay"))
            time.sleep(0.005)
        truth, block = playing.result(), fetch(host, "block").where("wait_again_and_again")
    assert totals == sorted(totals)
    assert block.total("contentions") == truth["waits"]
    assert 0.9 * truth["waited"] <= block.total("delay") <= truth["waited"]


def test_a_deadlock_is_in_each_delta_with_both_of_its_threads():
    with Known("long_waits.c") as host:
        host.play("deadlock")
        for route in "mutex", "block":
            delta, shortest, longest = timed_delta(host, route)
            flat = delta.flat("delay")
            assert set(flat) == {"lock_then_other", "other_then_lock"}
            assert all(shortest <= delay <= longest for delay in flat.values())
            assert said(delta, "A deadlock has stopped") and not said(delta, "not in")


def test_the_history_has_a_long_wait_s_delay_evenly_and_its_holder_in_the_past():
    def points():
        process = host.get("history").json()["processes"][0]
        return list(zip(process["time"], process["lock_delay_seconds"]))

    with Known("long_waits.c") as host:
        host.play("sleeping_holder")
        began = time.time()
        wait_until(lambda: sum(at > began + 2.1 for at, _ in points()) >= 2, "two late points")
        during = [point for point in points() if point[0] > began]
        truth = host.play("let_go")
        (start, _), (end, _) = during[-2:]
        past = fetch(host, f"mutex?at={start:.3f}&seconds={end - start:.3f}")
        ended = time.time()
        wait_until(lambda: points()[-1][0] > ended, "a point after the end")
        assert 0.95 * truth["caused"] <= points()[-1][1] * 1e9 <= truth["waited"]
    (first, at_first), *later = during
    assert later
    for at, delay in later:
        assert (delay - at_first) / WAITERS == pytest.approx(at - first, abs=0.25)
    assert set(past.flat("delay")) == {"sleep_with_lock"}
    assert past.total("delay") / WAITERS == pytest.approx(past.duration_nanos, abs=0.25e9)


def test_an_idle_pool_does_not_bury_other_waits_and_is_counted_when_it_wakes():
    with Known("long_waits.c", env=UNTHINNED) as host:
        host.play("start_pool", "sleeping_holder")
        delta, shortest, longest = timed_delta(host, "block")
        truth = host.play("end_pool")
        after = fetch(host, "block")
    flat = delta.flat("delay")
    assert set(flat) == {"queue_up", "wait_for_reply"}
    assert shortest <= flat["wait_for_reply"] <= longest
    assert said(delta, "200 threads that wait alike") and not said(delta, POINTER)
    assert after.flat("delay")["wait_for_work"] == pytest.approx(truth["waited"], 0.1)
    assert not said(after, "wait alike")


def test_a_wait_that_was_left_by_longjmp_or_cancelled_stops_growing():
    with Known("long_waits.c") as host:
        host.play("start_leavers")
        assert set(fetch(host, "block").flat()) == {"queue_up", "queue_up_until_cancelled"}
        host.play("leave")
        assert not fetch(host, "block?seconds=1").samples
        assert not fetch(host, "mutex?seconds=1").samples


def test_a_forked_child_has_none_of_its_parent_s_waits():
    with Known("long_waits.c") as host:
        host.play("sleeping_holder")
        assert fetch(host, "mutex").samples
        child = host.play("fork")["child"]
        await_members(host, [host.pid, child])
        for route in "mutex", "block":
            assert not fetch(host, f"{route}?pid={child}").samples


def test_block_points_to_wall_only_if_it_has_little_of_the_whole_group_s_waiting():
    with Known("long_waits.c") as host:
        await_members(host, [host.pid, host.play("fork")["child"]])
        idle, shortest, longest = timed_delta(host, "block")
        assert POINTER in host.get(f"block?debug=1&pid={host.pid}").text
        host.play("sleeping_holder")
        jammed, _, _ = timed_delta(host, "block")
    line, = said(idle, POINTER)
    assert 0.7 * shortest <= float(line.split()[3]) * 1e9 / 2 <= longest + 0.05e9
    assert not said(jammed, POINTER)


def test_block_does_not_point_to_wall_in_a_process_that_only_computes():
    with Process("bash", "-c", "echo ready; while :; do :; done") as host:
        host.expect("ready")
        assert not said(fetch(host, "block?seconds=1"), POINTER)


def test_block_does_not_point_to_wall_in_a_server_that_only_waits_for_work(nginx):
    server = nginx()
    assert not said(fetch(server, "block?seconds=1"), POINTER)


def test_block_points_to_wall_for_postgresql_s_row_locks_and_wall_has_them(postgres):
    server = postgres()
    server.query("CREATE TABLE account AS SELECT 0 AS balance")
    update = "UPDATE account SET balance = balance + 1;"

    def count(condition):
        return int(server.query(f"SELECT count(*) FROM pg_stat_activity WHERE {condition}"))

    with contextlib.ExitStack() as stack:
        def begin():
            session = stack.enter_context(subprocess.Popen(
                [*server.client("psql"), "-Xq"], stdin=subprocess.PIPE, text=True))
            stack.callback(session.kill)
            print("BEGIN;", update, file=session.stdin, flush=True)

        begin()
        wait_until(lambda: count("state = 'idle in transaction' AND backend_xid IS NOT NULL"),
                   "the row to be locked")
        for _ in range(3):
            begin()
        wait_until(lambda: count("wait_event_type = 'Lock'") == 3, "three backends to wait")
        block, wall = fetch(server, "block?seconds=1"), fetch(server, "wall?seconds=1")
    line, = said(block, POINTER)
    assert float(line.split()[3]) >= 3
    assert wall.cumulative("time")["ProcSleep"] == pytest.approx(3e9, 0.2)
