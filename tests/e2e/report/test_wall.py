"""The past of `wall`, and the threads that it takes for idle."""

import re
import time

import pytest

from support import wait_until
from support.known import PYTHON, Known, await_idle, await_members, members, wakes_in_a_second

# Each thread but the main one is named for the function in which it waits.
SERVER = """if True:
    import concurrent.futures, queue, socket, threading, time
    pool, lock = concurrent.futures.ThreadPoolExecutor(3), threading.Lock()
    list(pool.map(time.sleep, [0.1] * 3))
    lock.acquire()
    listener, pairs = socket.create_server(("127.0.0.1", 0)), [socket.socketpair() for _ in "ab"]
    pairs[1][0].settimeout(999)

    def consume(): queue.Queue().get()
    def keep_house(): time.sleep(999)
    def listen(): listener.accept()
    def job(): time.sleep(999)
    def on_sleep(): time.sleep(999)
    def on_lock(): lock.acquire()
    def on_future(): pool.submit(job).result()
    def on_read(): pairs[0][0].recv(1)
    def on_poll(): pairs[1][0].recv(1)
    def on_pool(): queue.Queue().get()
    def dispatch(handler): handler()

    for idler in consume, keep_house, listen:
        threading.Thread(target=idler, name=idler.__name__, daemon=True).start()
    for handler in on_sleep, on_lock, on_future, on_read, on_poll, on_pool:
        threading.Thread(target=dispatch, args=[handler], name=handler.__name__,
                         daemon=True).start()
    input("ready\\n")
    import os; os.execvp("true", ["true"])"""
WAITERS = {"job", "on_sleep", "on_lock", "on_future", "on_read", "on_poll", "on_pool"}


def point_after(host, pid, moment):
    return wait_until(lambda: next(
        (at for at in host.get(f"history?pid={pid}").json()["processes"][0]["time"]
         if at > moment), None), "a point")


def seconds_in(profile):
    return {name: value / 1e9 for name, value in profile.cumulative("time").items()}


def test_waits_for_requests_are_kept_and_idle_threads_are_not_live_past_and_after_exit(launch):
    leader = launch("sleep", "200")
    member = launch(PYTHON, "-c", SERVER, port=leader.port)
    member.expect("ready")
    await_members(leader, [leader.pid, member.pid])
    await_idle(member)
    began = point_after(leader, member.pid, time.time() + 0.1)
    time.sleep(3)

    def check(query):
        whole = leader.profile(f"wall?pid={member.pid}&{query}")
        busy = leader.profile(f"wall?pid={member.pid}&{query}&idle=OFF")
        length = whole.duration_nanos / 1e9
        assert {name: seconds_in(busy).get(name) for name in WAITERS} == pytest.approx(
            dict.fromkeys(WAITERS, length), rel=0.1)
        assert busy.total("time") / 1e9 == pytest.approx(len(WAITERS) * length, rel=0.1)
        assert whole.where(idle="true").total("time") / 1e9 == pytest.approx(6 * length, rel=0.1)
        [left_out] = re.findall(r"Left out: ([\d.]+) s", " ".join(busy.comments))
        assert float(left_out) == pytest.approx(6 * length, rel=0.1)
        assert "Left out" not in " ".join(whole.comments)
        [read] = busy.where(thread="on_read").samples
        assert read.labels["state"] == "IO wait" and read.labels["file"].startswith("socket")

    check("seconds=1")
    check(f"at={began}&seconds=2")
    member.send("")
    assert member.finish() == 0
    await_members(leader, [leader.pid])
    check(f"at={began}&seconds=2")


@pytest.mark.parametrize("hz", [0, 19])
def test_a_running_thread_has_its_latest_cpu_sample_and_is_never_asked_for_one(hz):
    with Known("varied.c", env={"PPROF_HISTORY_HZ": hz}) as host:
        host.play("start")
        wait_until(lambda: members(host)[host.pid]["cpu_seconds"] > 0.2, "some samples")
        began = point_after(host, host.pid, time.time() + 0.1)
        time.sleep(2)
        wall = host.profile(f"wall?at={began}&seconds=2")
        timers = open(f"/proc/{host.pid}/timers").read()
    assert seconds_in(wall)["serve" if hz else "[not sampled]"] == pytest.approx(
        wall.duration_nanos / 1e9, rel=0.1)
    assert bool(timers) == bool(hz)


def test_thousands_of_threads_are_picked_among_and_scaled_and_none_is_woken(launch):
    host = launch(PYTHON, "-c", """if True:
        import threading, time
        def few(): time.sleep(999)
        def many(): time.sleep(999)
        for target in [few] * 500 + [many] * 1500:
            threading.Thread(target=target, name="sleeper", daemon=True).start()
        input("ready\\n")""")
    host.expect("ready")
    await_idle(host)
    began = point_after(host, host.pid, time.time() + 0.1)
    assert wakes_in_a_second(host, "python3") == 0
    time.sleep(6)
    wall = host.profile(f"wall?at={began}&seconds=60")
    threads = {name: seconds_in(wall)[name] * 1e9 / wall.duration_nanos for name in ("few", "many")}
    # One thread that is unwound stands for up to 128.
    assert threads == pytest.approx({"few": 500, "many": 1500}, abs=150)


@pytest.mark.parametrize("program", ["redis", "nginx"])
def test_a_server_with_no_clients_is_all_idle(request, program):
    server = request.getfixturevalue(program)()
    time.sleep(0.5)
    wall = server.profile("wall?seconds=1")
    waiting = [sample for sample in wall.samples if not sample.labels["state"].startswith("run")]
    assert wall.where(idle="true").total("time") > 1.5e9
    assert [sample.functions for sample in waiting if "idle" not in sample.labels] == []


def test_a_stall_is_found_by_its_time_also_after_its_process_has_exited(launch):
    leader = launch("sleep", "200")
    member = launch(PYTHON, "-c", """if True:
        import asyncio, sys, time
        def block(): time.sleep(0.5)
        async def main():
            for _ in range(40):
                await asyncio.sleep(0.05)
            print(time.time(), flush=True)
            block()
            await asyncio.to_thread(sys.stdin.readline)
        print("ready", flush=True)
        asyncio.run(main())""", port=leader.port)
    member.expect("ready")
    began = float(member.read_line())
    later = point_after(leader, member.pid, began + 1.5)
    for has_exited in (False, True):
        if has_exited:
            member.send("")
            assert member.finish() == 0
            await_members(leader, [leader.pid])
        during, before, after = (
            leader.profile(f"stalls?pid={member.pid}&{query}").cumulative("delay")["block"]
            for query in (f"at={began}&seconds=1.5", f"at={began - 1.5}", f"at={later}"))
        assert during == after >= 0.3e9 and before == 0
