"""Locks that are held for seconds, and the list and the findings that show stalls."""
import html
import os
import random
import re
import signal
import socket
import time
from pathlib import Path

import pytest
import seccomp

from support import wait_until
from support.known import Known, await_members, line_of


@pytest.fixture
def holds(cleanup):
    return lambda source="holds.c", **options: cleanup.enter_context(Known(source, **options))


def stalls_of(host, pid=None):
    time.sleep(0.11)  # a more recent point of the history is not made again
    [process] = host.get(f"history?pid={pid or host.pid}").json()["processes"]
    return process["stalls"]


def listed(host, query=""):
    """The heading, and then each stall's text."""
    reply = host.get("stalls?debug=1" + query)
    assert reply.status == 200, reply.text
    return reply.text.split("\n\n")


def findings(host):
    markup = re.search(r'<ul id="findings".*?>(.*?)</ul>', host.get().text)[1]
    return [html.unescape(re.sub("<.*?>", "", item)) for item in re.findall("<li>.*?</li>", markup)]


def test_a_long_hold_has_its_true_length_and_its_holder_s_stack_and_other_waits_are_none(holds):
    host = holds()
    host.play("idle_pool", "hot")
    [heading] = listed(host)
    assert heading.startswith("No stall was seen in the last 60m.")
    assert "100 ms (PPROF_STALL)" in heading and not findings(host)

    began = time.time()
    waits = [host.play(scene)["waited"] / 1e9 for scene in ("blocked", "busy")]
    busy, blocked = stalls_of(host)
    assert [blocked["seconds"], busy["seconds"]] == pytest.approx(waits, abs=0.15)
    assert began - 0.01 < blocked["time"] < busy["time"] - 2
    assert {(stall["kind"], stall["thread"], stall["ongoing"]) for stall in (busy, blocked)} == {
        ("lock", host.pid, False)}
    heading, newer, older = listed(host)
    assert heading.startswith("2 stalls") and "\naudit_ledger(...)" in newer
    assert re.match(r"20\S+Z the lock 0x\w+ ledger_lock was held for \d\.?\d* s, in sync_ledger\n"
                    rf"process {host.pid} \(holds\), thread {host.pid} \(<b>keeper</b>\)", older)
    assert re.search(rf"\nsync_ledger\(...\)\n\t\S+holds.c:{line_of('holds.c', 'sleep')} ", older)
    assert "wait_for_ledger" not in older + newer
    [finding] = findings(host)
    assert finding.startswith("holds kept threads waiting for a lock 2 times in the last")
    assert host.profile("stalls").total("delay") == 0

    assert listed(host, f"&at={blocked['time'] + 1:.4f}")[1:] == [older]
    assert listed(host, f"&at={int(blocked['time'])}")[1:] == [older]
    assert listed(host, f"&at={began - 9}&seconds=60")[1:] == [newer, older]
    [nothing] = listed(host, "&ago=10m&seconds=60")
    assert nothing.startswith("No stall was seen in the 60s from 20")
    for query in ("seconds=5", "at=soon", "ago=1m&at=5", f"at={began + 900}", "hz=5"):
        assert host.fetch("stalls?debug=1&" + query).status == 400


def test_a_hold_that_goes_on_comes_first_and_an_exited_member_s_stalls_stay(holds):
    leader = holds()
    member = holds(port=leader.port)
    await_members(leader, [leader.pid, member.pid])
    member.play("blocked")
    leader.play("until_told")
    wait_until(lambda: stalls_of(leader), "the hold")
    assert member.finish() == 0
    await_members(leader, [leader.pid])

    ongoing, ended = findings(leader)
    assert "has kept threads waiting" in ongoing and "the holder is in ask_operator" in ongoing
    assert "once" in ended and "in sync_ledger" in ended
    _, newer, older = listed(leader)
    assert "and still is, in ask_operator" in newer
    assert f"process {member.pid} (holds), which has exited" in older and "holds.c:" in older
    assert listed(leader, f"&pid={member.pid}")[1:] == [older]
    assert [stall["function"] for stall in stalls_of(leader, member.pid)] == ["sync_ledger"]

    waited = leader.play("release")["waited"] / 1e9
    [stall] = stalls_of(leader)
    assert not stall["ongoing"] and stall["seconds"] == pytest.approx(waited, abs=0.15)


def stop_while_answering(host):
    """Tries until the shim's thread is stopped outside its poll."""
    [server] = [task for task in Path(f"/proc/{host.pid}/task").iterdir()
                if (task / "comm").read_text() == "pprofshim\n"]
    poll = str(seccomp.resolve_syscall(seccomp.Arch.NATIVE, "ppoll"))

    def is_caught():
        with socket.create_connection(("127.0.0.1", host.port)) as client:
            client.sendall(b"GET /debug/pprof/memory HTTP/1.0\r\n\r\n")
            time.sleep(random.random() / 1000)
            os.kill(host.pid, signal.SIGSTOP)
            wait_until(lambda: "T (stopped)" in (server / "status").read_text(), "the stop")
        return ((server / "syscall").read_text().split()[0] != poll
                or os.kill(host.pid, signal.SIGCONT))

    wait_until(is_caught, "a stop in the middle of a turn")


@pytest.mark.parametrize("is_answering", [False, True])
def test_time_in_which_the_process_was_stopped_is_no_hold(holds, is_answering):
    host = holds()
    began = time.monotonic()
    host.play("until_told")
    wait_until(lambda: host.get("mutex?format=folded").text, "the waiting")
    if is_answering:
        stop_while_answering(host)
    os.kill(host.pid, signal.SIGSTOP)
    stopped = time.monotonic()
    time.sleep(5)
    os.kill(host.pid, signal.SIGCONT)
    stop = time.monotonic() - stopped
    stalls_of(host)
    assert host.play("release")["waited"] > 5e9
    running = time.monotonic() - began - stop
    assert sum(stall["seconds"] for stall in stalls_of(host)) < running


def test_a_gil_that_is_kept_for_seconds_is_named_by_its_python_function(holds):
    host = holds("holds.py")
    waited = host.play("keep")["waited"] / 1e9
    [stall] = stalls_of(host)
    assert (stall["kind"], stall["thread"]) == ("gil", host.pid)
    assert stall["seconds"] == pytest.approx(waited, abs=0.25)
    assert stall["function"].endswith("call_without_releasing")
    assert "the GIL was held" in listed(host)[1] and "waiting for the GIL" in findings(host)[0]


def test_a_lock_whose_holder_is_unknown_has_a_waiter_s_stack_unless_its_pool_is_idle(holds):
    host = holds("holds.rs")
    host.play("hold")
    [stall] = stalls_of(host)
    assert (stall["thread"], stall["function"]) == (0, "holds::post_to_ledger")
    assert "stack of a waiter" in listed(host)[1] and "awaited in" in findings(host)[0]


def test_a_hundred_workers_that_stall_are_one_finding_and_a_bounded_list(holds):
    host = holds()
    host.play("workers")

    def counted():
        return sum(not stall["ongoing"] for process in host.get("history").json()["processes"]
                   for stall in process["stalls"])
    before = wait_until(lambda: time.sleep(1) or (count := counted()) > 300 and count, "the stalls")
    *ongoing, ended = findings(host)
    count, processes = re.match(r"holds’s event loop stalled (\d+) times, in (\d+) processes, "
                                r".* in serve_slowly", ended).groups()
    assert len(ongoing) <= 1 and before <= int(count) <= counted() and 75 < int(processes) <= 100

    _, *stalls, rest = listed(host)
    assert 256 <= len(stalls) < 400 and "older stalls are left out" in rest
    assert stalls == sorted(stalls, key=lambda stall: stall.split()[0], reverse=True)
    assert sum("\nserve_slowly(...)" in stall for stall in stalls) > 200


@pytest.mark.parametrize("setting", ["PPROF_STALL", "PPROF_HISTORY", "PPROF_MUTEX_FRACTION"])
def test_the_list_says_which_setting_hides_stalls(holds, setting):
    [heading] = listed(holds(env={setting: 0}), "&ago=1s")
    assert f"({setting} is 0)" in heading and "held for" not in heading
