"""Any time inside the history is answered, and the answer says which time it is of."""

import datetime
import os
import re
import signal
import time

import pytest

from support import wait_until
from support.known import MIB, PYTHON, UNTHINNED, Known, await_members, configure

STAMP = r"\d{4}-\d\d-\d\dT[\d:]+\.\d{3}Z"
# How far a point's time may move on its way through two clocks, on a busy machine.
CLOSE = 0.04
# Each line of input is a statement to run.
OBEDIENT = """import mmap, os, sys, time
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)"""


def obedient(launch, **options):
    host = launch(PYTHON, "-c", OBEDIENT, **options)
    host.expect("ready")
    return host


def series(host, pid=None):
    return host.get(f"history?pid={pid or host.pid}").json()["processes"][0]


def next_point(host, pid=None):
    """The index of a point that is taken after this call."""
    began = time.time()
    return wait_until(lambda: next((index for index, at in enumerate(series(host, pid)["time"])
                                    if at > began + CLOSE), None), "a point")


def stamps(text):
    return [datetime.datetime.fromisoformat(stamp).timestamp() for stamp in re.findall(STAMP, text)]


def times_in(profile):
    [comment] = [comment for comment in profile.comments if stamps(comment)]
    assert not comment.startswith("#")
    return stamps(comment)


def test_a_time_between_distant_points_is_answered_for_a_member_before_and_after_its_exit(launch):
    leader = obedient(launch, env=UNTHINNED)
    member = obedient(launch, port=leader.port, env=UNTHINNED)
    await_members(leader, [leader.pid, member.pid])
    member.ask("held = bytearray(64 << 20)")
    next_point(leader, member.pid)
    member.popen.send_signal(signal.SIGSTOP)
    os.waitpid(member.pid, os.WUNTRACED)
    time.sleep(5)
    member.popen.send_signal(signal.SIGCONT)
    next_point(leader, member.pid)
    points = series(leader, member.pid)["time"]
    before, after = max(zip(points, points[1:]), key=lambda pair: pair[1] - pair[0])
    member.ask("del held")
    at, only = before + 2, f"&pid={member.pid}"

    for has_exited in (False, True):
        if has_exited:
            assert member.finish() == 0
            await_members(leader, [leader.pid])
        heap = leader.profile(f"heap?at={at}{only}")
        assert heap.total() >= 64 * MIB
        assert [heap.time_nanos / 1e9, *times_in(heap)] == pytest.approx([before] * 2, abs=CLOSE)
        assert any("2s before the time asked for" in comment for comment in heap.comments)

        group = leader.profile(f"heap?at={at}")
        assert group.by_label("pid")[member.pid] == heap.total()
        assert times_in(group)[0] == pytest.approx(before, abs=CLOSE)

        text = leader.get(f"heap?at={at}&debug=1{only}").text
        assert stamps(text) == pytest.approx([before], abs=CLOSE)
        assert "MemStats" not in text
        for route in ("allocs", "mmap", "mutex", "block"):
            header = leader.get(f"{route}?at={at}&format=folded{only}").headers["X-Profile-Time"]
            assert stamps(header) == pytest.approx([before], abs=CLOSE)
        for route in ("profile", "wall", "heap", "mutex", "stalls"):
            span = leader.profile(f"{route}?at={at}&seconds=0.5{only}")
            assert [span.time_nanos / 1e9, span.duration_nanos / 1e9, *times_in(span)] == (
                pytest.approx([before, after - before, before], abs=CLOSE))


def test_each_point_of_the_series_is_the_profile_at_its_time(launch):
    host = obedient(launch, env=UNTHINNED)
    for step in ("a = bytearray(32 << 20)", "b = mmap.mmap(-1, 48 << 20)", "del a",
                 "bytearray(96 << 20)"):
        host.ask(step)
        next_point(host)
    past = series(host)
    assert max(past["mmap_bytes"]) >= 48 * MIB and max(past["rss_bytes"]) >= 32 * MIB
    assert past["heap_peak_bytes"][-1] == host.profile("peak").total() >= 96 * MIB
    for index, at in enumerate(past["time"]):
        for route in ("heap", "mmap"):
            folded = host.get(f"{route}?at={at}&format=folded").text.splitlines()
            assert sum(int(line.split()[-1]) for line in folded) == past[route + "_bytes"][index]


def test_a_fork_starts_with_what_it_inherits_and_an_exec_with_the_cpu_time_so_far(launch):
    host = obedient(launch, env=UNTHINNED)
    host.ask("held = bytearray(32 << 20)")
    child = int(host.ask("pid = os.fork(); print(pid) if pid else (time.sleep(60), os._exit(0))"))
    await_members(host, [host.pid, child])
    assert series(host, child)["heap_bytes"][0] >= 32 * MIB
    os.kill(child, signal.SIGKILL)

    burn = "import os, time\nwhile time.process_time() < 1: pass\nos.execvp('cat', ['cat'])"
    host = launch(PYTHON, "-c", burn)
    assert host.ask("echo") == "echo"
    past = series(host)
    cpu, times = past["cpu_seconds"], past["time"]
    assert cpu[-1] > 0.9 and cpu[-1] - cpu[0] < times[-1] - times[0] + CLOSE


def test_what_a_rate_of_0_left_unmeasured_is_null_and_only_that_time_s_profiles_say_so():
    with Known("heap.c") as host:
        host.play("cache")
        on = next_point(host)
        configure(host, heap_rate=0, mutex_fraction=0)
        next_point(host)
        off = next_point(host)
        past = series(host)
        then, since = (host.profile(f"heap?at={past['time'][index]}") for index in (on, off))
        configure(host, heap_rate="512k", mutex_fraction=1)
        next_point(host)
        back = next_point(host)
        past = series(host)
    assert [past["heap_bytes"][index] for index in (on, off)] == [then.total(), None]
    assert past["heap_bytes"][back] >= 32 * MIB
    assert [past["lock_delay_seconds"][index] for index in (on, off, back)] == [0, None, 0]
    assert then.period == 512 << 10 and "PPROF_HEAP_RATE" not in " ".join(then.comments)
    assert "PPROF_HEAP_RATE was 0" in " ".join(since.comments)


@pytest.mark.parametrize("victim", ["member", "leader"])
def test_a_killed_process_is_named_in_answers_about_its_time_and_in_no_others(launch, victim):
    leader = obedient(launch)
    member = obedient(launch, port=leader.port)
    await_members(leader, [leader.pid, member.pid])
    time.sleep(2)
    killed, other = (member, leader) if victim == "member" else (leader, member)
    at = time.time()
    killed.popen.kill()
    await_members(other, [other.pid])

    def missing(query):
        return [line for line in other.profile("heap?" + query).comments if "is missing" in line]

    [line] = missing(f"at={at}")
    assert f"Process {killed.pid} (python3) has gone" in line
    refusal = other.fetch(f"heap?at={at}&pid={killed.pid}")
    assert (refusal.status, refusal.text) == (404, line + "\n")
    assert not missing(f"at={at}&pid={other.pid}") and not missing(f"at={time.time()}")


def test_short_lived_processes_are_one_line(launch):
    leader = obedient(launch)
    began = time.time()
    for _ in range(3):
        member = obedient(launch, port=leader.port)
        await_members(leader, [leader.pid, member.pid])
        member.popen.kill()
    await_members(leader, [leader.pid])
    comments = leader.profile(f"allocs?at={began}&seconds=600").comments
    [line] = [comment for comment in comments if "python3" in comment and "missing" in comment]
    assert "no history" in line
