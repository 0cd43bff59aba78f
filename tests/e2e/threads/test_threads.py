"""goroutine, threadcreate and wall, against threads in known states."""

import re
import signal
import time

import pytest
from support import Profile, pprof, wait_until
from support.dump import BlockedInIo, await_asleep, dump, functions, parse, tasks
from support.known import Known, line_of, matching, recording

STATES = {
    "mutex": {"sync.Mutex.Lock"}, "rdlock": {"sync.RWMutex.RLock"},
    "wrlock": {"sync.RWMutex.Lock"}, "cond": {"sync.Cond.Wait"}, "semaphore": {"semacquire"},
    "sleep": {"sleep"}, "poll": {"IO wait", "select"}, "epoll": {"IO wait", "select"},
    "select": {"IO wait", "select"}, "read": {"IO wait", "syscall"}, "pause": {"sleep", "syscall"}}


def line_in(thread, function):
    return next(line for name, _, line in thread.frames if name == function)


@pytest.fixture(scope="module")
def waiting():
    with Known("threads.c") as host:
        host.figures = host.play("waiters")
        host.ids = await_asleep(host, STATES)
        yield host


def test_the_dump_has_every_host_thread_and_none_of_the_shim_s(waiting):
    assert dump(waiting).keys() == {waiting.pid, *waiting.ids.values()}


def test_each_thread_has_its_name_state_stack_and_creator(waiting):
    threads = dump(waiting)
    for name, states in STATES.items():
        thread = threads[waiting.ids[name]]
        assert thread.state in states, thread
        assert f"({name}" in thread.header
        assert f"in_{name}" in functions(thread)
        assert not [file for _, file, _ in thread.frames if re.search(r"(^|/)shim/", file)]
        assert thread.creator.group(1, 2, 4) == (
            "start_waiters", str(waiting.pid), str(line_of("threads.c", "create")))
    assert "main" in functions(threads[waiting.pid])
    assert threads[waiting.pid].creator is None


def test_a_lock_wait_names_the_lock_its_holder_and_the_line(waiting):
    threads = dump(waiting)
    thread = threads[waiting.ids["mutex"]]
    assert hex(waiting.figures["table_lock"]) in thread.header
    assert "table_lock" in thread.header
    assert re.search(rf"\b{waiting.pid}\b", thread.header)
    assert line_in(thread, "in_mutex") == line_of("threads.c", "mutex")
    for name in ("rdlock", "wrlock"):
        assert re.search(rf"index_lock.*\b{waiting.pid}\b", threads[waiting.ids[name]].header)
    assert not [thread for thread in threads.values() if "deadlock" in thread.header]


def test_pprof_reads_the_binary_and_text_forms_and_the_alias(waiting):
    for route in ("goroutine", "threads"):
        profile = waiting.profile(route)
        assert profile.sample_types == [("goroutine", "count")]
        assert profile.by_label("thread") == dict.fromkeys(["threads", *STATES], 1)
        for name in STATES:
            assert profile.where(f"in_{name}", thread=name).total() == 1
    text = waiting.get("goroutine?debug=1").text
    assert text.startswith("goroutine profile: total 12\n")
    assert re.search(r"^#\t0x[0-9a-f]+\tin_mutex\+0x[0-9a-f]+\t+\S*threads\.c:\d+$", text, re.M)
    assert "in_semaphore" in pprof("-traces", waiting.url("goroutine?debug=1"))


def test_no_sleeping_thread_is_woken_by_a_dump_or_a_wall_profile(waiting):
    def switches():
        return {name: re.findall(r"ctxt_switches:\s+(\d+)", (task / "status").read_text())
                for name, task in tasks(waiting).items() if name in STATES}

    before = switches()
    for route in ("goroutine", "goroutine?debug=1", "goroutine?debug=2"):
        waiting.get(route)
    profile = waiting.profile("/debug/fgprof?seconds=1")
    assert switches() == before
    for name, states in STATES.items():
        thread = profile.where(f"in_{name}", thread=name)
        assert thread.total("time") == pytest.approx(profile.duration_nanos, 0.1)
        assert set(thread.by_label("state")) <= states


def test_a_long_wait_shows_its_minutes():
    with Known("threads.c") as host, BlockedInIo() as busy:
        host.play("waiters")
        ids = await_asleep(host, STATES)
        assert "minutes" not in host.get("goroutine?debug=2").text
        time.sleep(62)
        text = host.get("goroutine?debug=2").text + busy.get("goroutine?debug=2").text
    for thread in (ids["mutex"], ids["cond"], ids["semaphore"], ids["read"], *busy.ids.values()):
        assert re.search(rf"^goroutine {thread} .*, 1 minutes\]:$", text, re.M), text


def test_a_running_thread_has_its_stack():
    with Known("threads.c") as host:
        host.play("spinner")
        wait_until(lambda: "spin" in tasks(host))
        for _ in range(5):
            thread = dump(host)[int(tasks(host)["spin"].name)]
            assert thread.state in ("running", "runnable")
            assert "in_spin" in functions(thread)


@pytest.mark.parametrize("scene, cycle", [
    ("two", ["apples_pears", "pears_apples"]),
    ("three", ["apples_pears", "pears_plums", "plums_apples"])])
def test_a_deadlock_is_named_with_its_threads_and_lines(scene, cycle):
    with Known("threads.c") as host:
        host.play(scene)
        ids = await_asleep(host, [*cycle, "bystander"])
        wait_until(lambda: {dump(host)[each].state for each in ids.values()} == STATES["mutex"])
        threads = dump(host)
    for name, holder in zip(cycle, cycle[1:] + cycle[:1]):
        thread = threads[ids[name]]
        assert "deadlock" in thread.header
        assert re.search(rf"\b{name.split('_')[1]}\b.*\b{ids[holder]}\b", thread.header)
        assert line_in(thread, name) == line_of("threads.c", name)
    assert "deadlock" not in threads[ids["bystander"]].header


def test_every_profile_is_served_while_all_threads_are_stuck_in_malloc():
    with Known("threads.c") as host:
        host.play("jam")
        stuck = await_asleep(host, ["malloc"])["malloc"]
        wait_until(lambda: any("malloc" in name for name in functions(dump(host)[stuck])
                               if name != "in_malloc"), "the thread to be seen inside malloc")
        threads = dump(host)
        assert "in_malloc" in functions(threads[stuck])
        assert {"write_never", "jam_malloc", "main"} <= set(functions(threads[host.pid]))
        for route in ("heap", "heap?debug=1", "mutex", "memory", "mmap", "peak", ""):
            host.get(route, timeout=10)


def test_stacks_are_whole_in_a_process_that_is_not_dumpable():
    with Known("threads.c") as host:
        host.play("undumpable", "waiters")
        ids = await_asleep(host, STATES)
        threads = dump(host)
    for name, states in STATES.items():
        assert threads[ids[name]].state in states
        assert f"in_{name}" in functions(threads[ids[name]])


def test_memcached_s_dump_has_whole_stacks_as_nobody(memcached):
    server = memcached("-t", "4")
    with server.under_load():
        threads = dump(server)
    assert len(threads) == server.status("Threads") - 1
    assert sum("event_base_loop" in functions(thread) for thread in threads.values()) == 5
    for thread in threads.values():
        assert re.search("clone|_start|memcached", functions(thread)[-1]), thread
        assert len(thread.frames) >= 3


def test_a_thousand_threads_are_counted_in_the_dump_and_by_creator():
    with Known("threads.c") as host:
        host.play("crowd", "join")
        wait_until(lambda: Profile.unpack(host.get("goroutine").body).where("in_crowd").total()
                   == 1000, "all the threads")
        assert len(dump(host)) == 1001
        created = host.profile("threadcreate")
        assert host.profile("threadcreate?debug=1").total() == created.total()
    assert created.sample_types == [("threadcreate", "count")]
    assert created.cumulative()["start_crowd"] == 1000
    assert created.cumulative()["start_and_join"] == 25
    assert created.total() in (1025, 1026)


def test_deltas_have_only_the_new_threads():
    with Known("threads.c") as host:
        host.play("join")
        with recording(host, "goroutine", "threadcreate") as profiles:
            host.play("waiters")
            await_asleep(host, STATES)
    assert matching(profiles[0], "^in_") == profiles[0].total() == len(STATES)
    assert profiles[1].cumulative()["start_waiters"] == profiles[1].total() == len(STATES)


def test_wall_has_elapsed_time_whether_running_or_waiting():
    with Known("threads.c") as host, recording(host, "wall") as profiles:
        truth = host.play("halves")
    [profile] = profiles
    assert profile.sample_types == [("samples", "count"), ("time", "nanoseconds")]
    assert profile.period_type == ("wallclock", "nanoseconds")
    assert profile.total("time") == pytest.approx(profile.duration_nanos, 0.05)
    assert {name: profile.cumulative("time")[name] for name in truth} == pytest.approx(truth, 0.1)
    assert set(profile.where("sleep_half").by_label("state")) <= {"sleep", "running", "runnable"}
    assert profile.where("sleep_half", state="sleep").total() > 0.9 * truth["sleep_half"]
    assert set(profile.where("compute_half").by_label("state")) <= {"running", "runnable"}


@pytest.mark.parametrize("address", [{}, {"PPROF_ADDR": "off"}], ids=["serving", "no server"])
def test_sigquit_prints_the_dump_and_then_kills(address):
    with Known("threads.c", env={"PPROF_SIGQUIT": "on"} | address) as host:
        host.play("two")
        await_asleep(host, ["apples_pears", "pears_apples", "bystander"])
        host.popen.send_signal(signal.SIGQUIT)
        assert host.popen.wait(30) == -signal.SIGQUIT
        threads = parse(host.stderr[host.stderr.index("goroutine "):])
    assert len(threads) == 4
    assert sum("deadlock" in thread.header for thread in threads.values()) == 2
    assert "main" in functions(threads[host.pid])


def test_sigquit_prints_nothing_unless_asked_to():
    with Known("threads.c") as host:
        host.popen.send_signal(signal.SIGQUIT)
        assert host.popen.wait(30) == -signal.SIGQUIT
        assert host.stderr == ""
