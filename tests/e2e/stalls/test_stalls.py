"""An event loop's long turns are recorded with their stacks, and nothing else is."""

import contextlib
import ctypes
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import HOSTS, Process, Profile, wait_until
from support.known import Known, wakes_in_a_second
from support.services import Nginx, Postgres, Redis

HEALTHY_SECONDS = float(os.environ.get("HEALTHY_SECONDS", 4))


def stalls(host, query=""):
    return Profile.unpack(host.get("stalls" + query).body)


def assert_one_stall(host, function, length):
    wait_until(lambda: stalls(host).where(function).total("stalls"), f"a stall in {function}", 10)
    profile = stalls(host)
    assert profile.total("stalls") == 1, host.get("stalls?debug=1").text
    assert profile.total("delay") == pytest.approx(length, 0.25)
    assert profile.where(function).total("delay") >= 0.9 * profile.total("delay")
    return profile


def assert_no_stall(host):
    listing = host.get("stalls?debug=1").text
    assert not stalls(host).samples, listing
    assert "stalled" not in listing
    return listing


@pytest.mark.parametrize("scene, function, state", [
    ("sleeping", "handle_by_sleeping", "sleep"),
    ("computing", "handle_by_computing", "running"),
    ("reading", "handle_by_reading", "IO wait"),
    ("unhooked", "handle_in_unhooked_call", "syscall"),
    ("condition", "handle_on_condition", "sync.Cond.Wait"),
    ("nested", "handle_with_nested_loop", "select"),
    ("saturated", "handle_by_sleeping", "sleep"),
    ("first_turn", "handle_by_sleeping", "sleep"),
    ("moving", "handle_by_sleeping", "sleep"),
    ("sharing", "handle_by_sleeping", "sleep")])
def test_a_long_turn_is_one_stall_with_its_stack_and_length(scene, function, state):
    with Known("stalls.c") as host:
        profile = assert_one_stall(host, function, host.play(scene)["length"])
    assert profile.by_label("state", "delay")[state] >= 0.25e9


@pytest.mark.parametrize("call", ["poll", "ppoll", "select"])
@pytest.mark.parametrize("scene, function", [("sleeping", "handle_by_sleeping"),
                                             ("nested", "handle_with_nested_loop")])
def test_a_loop_may_wait_in_any_kind_of_poll(call, scene, function):
    with Known("stalls.c", env={"POLL": call}) as host:
        assert_one_stall(host, function, host.play(scene)["length"])


@pytest.mark.parametrize("scene, function", [("nested_epoll", "handle_with_nested_epoll"),
                                             ("first_turn", "handle_by_sleeping"),
                                             ("accepting", "handle_by_sleeping")])
def test_the_turns_of_a_loop_on_one_descriptor_are_told_apart(scene, function):
    with Known("stalls.c", env={"POLL": "poll"}) as host:
        assert_one_stall(host, function, host.play(scene)["length"])


@contextlib.contextmanager
def watchdog_held(host):
    """Keeps the server thread, and no other, from running."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    server, = (int(name.parent.name) for name in Path(f"/proc/{host.pid}/task").glob("*/comm")
               if name.read_text() == "pprofshim\n")
    assert ptrace(seize, server, 0, 0) == ptrace(interrupt, server, 0, 0) == 0
    os.waitpid(server, any_thread)
    try:
        yield
    finally:
        ptrace(detach, server, 0, 0)


def test_a_busy_stall_that_the_watchdog_had_no_look_at_has_its_cpu_time():
    with Known("stalls.c", env={"PPROF_HISTORY_HZ": 0}) as host:
        host.get("stalls")
        with watchdog_held(host):
            length = host.play("unwatched")["length"]
        assert_one_stall(host, "[not sampled]", length)


def test_a_stall_is_shared_out_among_its_steps_and_listed_at_the_longest():
    with Known("stalls.c") as host:
        length = host.play("two_steps")["length"]
        profile = assert_one_stall(host, "handle_in_two_steps", length)
        listing = host.get("stalls?debug=1").text
    assert profile.where("sleep_longer").total("delay") == pytest.approx(0.75 * length, 0.15)
    assert "sleep_longer" in listing and "handle_by_sleeping" not in listing


@pytest.mark.parametrize("scene, call", [
    ("start_up", "epoll_wait"), ("polled_once", "epoll_wait"), ("batches", "epoll_wait"),
    ("batches", "select"), ("client", "poll"), ("two_loops", "epoll_wait"), ("two_loops", "poll"),
    ("two_pipes", "poll"), ("reaping", "select")])
def test_a_thread_that_does_not_live_in_its_poll_has_no_stall(scene, call):
    with Known("stalls.c", env={"POLL": call}) as host:
        host.play(scene)
        assert_no_stall(host)


def test_a_program_with_no_loop_is_said_to_have_none():
    with Known("stalls.c") as host:
        assert f"No event loop has been found in process {host.pid}" in assert_no_stall(host)
        host.play("forking")
        assert "No event loop" not in host.get(f"stalls?debug=1&pid={host.pid}").text


def test_a_command_at_a_prompt_is_no_stall():
    keyboard, terminal = pty.openpty()
    with Process("bash", "--norc", "-i", stdin=terminal, stderr=terminal) as shell:
        for _ in range(2):
            time.sleep(0.3)
            os.write(keyboard, b"for ((i = 0; i < 200000; i++)); do :; done; echo done\n")
            assert shell.read_line().endswith("done")
        time.sleep(0.1)
        assert_no_stall(shell)
    os.close(keyboard)
    os.close(terminal)


def test_a_slow_query_of_postgres_is_no_stall():
    with Postgres() as server:
        subprocess.run(server.client("psql"), check=True, stdout=subprocess.DEVNULL,
                       input=b"\\! sleep 0.3\nSELECT 1;\n\\! sleep 0.3\nSELECT pg_sleep(0.4);\n")
        assert "PostgreSQL has no event loop" in assert_no_stall(server)


def test_a_child_that_a_loop_forks_has_no_stall():
    with Known("stalls.c") as host:
        host.play("forking")
        time.sleep(1.5)
        assert len(host.get("processes").json()) == 2
        assert_no_stall(host)


def test_a_loop_that_is_starved_has_no_stall():
    with Known("stalls.c") as host:
        assert host.play("starved")["length"] > 0.15e9
        assert "or waited for a processor" in assert_no_stall(host)


def test_a_process_that_is_stopped_has_no_stall():
    with Known("stalls.c") as host:
        host.play("steady")
        for _ in range(5):
            host.popen.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            host.popen.send_signal(signal.SIGCONT)
            time.sleep(0.05)
        host.play("finish")
        assert "the process was stopped" in assert_no_stall(host)


def test_a_loop_that_hangs_is_shown_while_it_does_and_counted_once():
    with Known("stalls.c") as host:
        host.play("hanging")
        wait_until(lambda: stalls(host).total("stalls"), "the hang to be counted")
        assert "handle_until_told" in host.get("stalls?debug=1").text
        assert stalls(host, "?seconds=1").total("delay") == pytest.approx(1e9, 0.4)
        assert_one_stall(host, "handle_until_told", host.play("finish")["length"])


def test_a_stall_is_in_the_past_of_its_own_time_only():
    with Known("stalls.c") as host:
        host.play("sleeping")
        time.sleep(1.2)
        middle = time.time()
        time.sleep(1.2)
        host.play("reading")
        later = stalls(host, f"?at={middle:.3f}&seconds=60").cumulative("stalls")
        earlier = stalls(host, f"?at={middle:.3f}").cumulative("stalls")
    assert (earlier["handle_by_sleeping"], earlier["handle_by_reading"]) == (1, 0)
    assert (later["handle_by_sleeping"], later["handle_by_reading"]) == (0, 1)


def test_the_files_at_exit_have_the_stalls(tmp_path):
    with Known("stalls.c", env={"PPROF_DIR": tmp_path}) as host:
        host.play("sleeping")
        host.finish()
    file, = tmp_path.glob("stalls-*")
    assert Profile.read(file).cumulative("stalls")["handle_by_sleeping"] == 1


def test_a_busy_stall_has_its_stack_with_no_cpu_history_and_leaves_no_timer():
    with Known("stalls.c", env={"PPROF_HISTORY_HZ": 0}) as host:
        assert_one_stall(host, "handle_by_computing", host.play("computing")["length"])
        with open(f"/proc/{host.pid}/timers") as timers:
            assert not timers.read()


@pytest.mark.parametrize("setting", ["0", "off", "2s"])
def test_the_setting_says_how_long_a_stall_is(setting):
    with Known("stalls.c", env={"PPROF_STALL": setting}) as host:
        host.play("sleeping")
        assert_no_stall(host)
        is_said_to_be_off = any("PPROF_STALL is 0" in line for line in stalls(host).comments)
    assert is_said_to_be_off == (setting != "2s")


@pytest.mark.parametrize("scene, hz", [("asleep", {}), ("ticking", {}),
                                       ("asleep", {"PPROF_HISTORY_HZ": 0})])
def test_the_watchdog_sleeps_while_no_turn_is_long(scene, hz):
    with Known("stalls.c", env=hz) as host:
        host.play(scene)
        wait_until(lambda: wakes_in_a_second(host, "pprofshim") <= 6, "a quiet second", 20)


@pytest.mark.parametrize("scene", ["sleeping", "saturated"])
def test_a_stall_is_seen_where_there_can_be_no_timer(scene):
    with Known("stalls.c", prefix=["prlimit", "--sigpending=100"]) as host:
        assert_one_stall(host, "handle_by_sleeping", host.play(scene)["length"])


def test_a_stall_is_seen_after_the_server_thread_has_been_replaced():
    with Known("stalls.c") as host:
        threads = set(os.listdir(f"/proc/{host.pid}/task"))
        assert_one_stall(host, "handle_by_sleeping", host.play("setting_user")["length"])
        assert threads & set(os.listdir(f"/proc/{host.pid}/task")) == {str(host.pid)}


@pytest.mark.parametrize("command, function", [
    (["DEBUG", "SLEEP", "0.2"], "debugCommand"),
    (["EVAL", "local function now() local time = redis.call('TIME') "
              "return time[1] + time[2] / 1e6 end "
              "local stop = now() + 1 while now() < stop do end", "0"], "evalGenericCommand")])
def test_a_slow_command_of_redis_is_a_stall(command, function):
    with Redis("--enable-debug-command", "yes", "--slowlog-log-slower-than", 100000) as redis:
        time.sleep(0.5)
        redis.call(*command)
        microseconds = int(redis.call("SLOWLOG", "GET", "1").split()[2])
        assert_one_stall(redis, function, 1000 * microseconds)


@pytest.mark.parametrize("function", ["computeSynchronously", "runChildSynchronously",
                                      "waitSynchronously"])
def test_a_blocking_call_in_node_is_a_stall(function):
    with Process("node", HOSTS / "known/stalls.js") as host:
        host.expect("ready")
        assert_one_stall(host, function, Known.play(host, function)["length"])


def test_a_start_up_of_node_through_its_loop_is_no_stall():
    with Process("node", HOSTS / "known/stalls_loading.js") as host:
        longest_wait = float(host.expect("ready"))
        # A machine so busy that a wait was long has made the loop look idle.
        assert stalls(host).total("stalls") <= (longest_wait > 10)


@pytest.mark.parametrize("uvloop", ["", "yes"])
@pytest.mark.parametrize("function", ["sleep_synchronously", "compute_synchronously",
                                      "query_synchronously"])
def test_a_blocking_call_in_asyncio_is_a_stall(function, uvloop):
    with Known("stalls.py", env={"UVLOOP": uvloop}) as host:
        assert_one_stall(host, function, host.play(function)["length"])


@pytest.mark.time_limit(240 + HEALTHY_SECONDS)
@pytest.mark.parametrize("service", [Redis, Nginx])
def test_a_healthy_server_has_no_stall(service):
    with service() as server:
        with server.under_load(4):
            time.sleep(HEALTHY_SECONDS)
        assert_no_stall(server)
