"""/debug/pprof/trace, against waits that the host timed itself, and on real servers."""

import concurrent.futures
import contextlib
import http.client
import itertools
import re
import socket
import time

import pytest

from support import HOSTS, fetch, free_port, services, wait_until
from support.dump import BlockedInIo
from support.known import MIB, Known, matching, members
from support.trace import Trace

PROFILES = {"lock": "sync", "condition": "sync", "semaphore": "sync", "futex": "sync",
            "poll": "net", "read": "syscall"}
WOKEN = [kind for kind, profile in PROFILES.items() if profile == "sync"]


def waits_host(**options):
    return Known("../trace/waits.c", **options)


@pytest.fixture(scope="module")
def tracing(tmp_path_factory):
    """A trace that spans the body, or lasts `seconds`. Yields a list, which then gets it."""
    directory, numbers = tmp_path_factory.mktemp("traces"), itertools.count()

    @contextlib.contextmanager
    def tracing(host, seconds=None, query=""):
        with contextlib.closing(http.client.HTTPConnection(host.address, timeout=60)) as connection:
            connection.request("GET", f"/debug/pprof/trace?seconds={seconds or 600}{query}")
            channel = connection.sock
            reply = connection.getresponse()  # its head comes when recording has begun
            assert reply.status == 200, reply.read()
            found = []
            yield found
            if not seconds:
                channel.shutdown(socket.SHUT_WR)
            path = directory / str(next(numbers))
            path.write_bytes(reply.read())
        found.append(Trace(path))
    return tracing


@pytest.fixture(scope="module")
def known(tracing):
    with waits_host() as host, tracing(host) as found:
        figures = host.play("begin", "end", "burn", "allocate")
    return found[0], figures


def waited(trace, kind):
    return trace.profile(PROFILES[kind]).cumulative("delay")["wait_" + kind]


@pytest.mark.parametrize("kind", PROFILES)
def test_the_profiles_match_known_waits(known, kind):
    trace, figures = known
    assert waited(trace, kind) == pytest.approx(figures[kind], rel=0.1)


def test_a_wait_is_ended_by_its_waker(known):
    trace, _ = known
    names = trace.threads()
    wakes = {(names[int(re.search(r"GoID=(\d+)", event.line)[1])], names[event.thread], function)
             for event in trace.events("Waiting->Runnable") if event.thread in names
             for function in event.stack}
    assert wakes >= {(kind, "waits", "wake_" + kind) for kind in WOKEN}


def test_threads_are_named_and_have_a_creator_and_an_end(known):
    trace, _ = known
    ids = {name: thread for thread, name in trace.threads().items()}
    for kind in PROFILES:
        [creation] = trace.events(f"GoID={ids[kind]} NotExist->")
        assert creation.thread == ids["waits"] and "begin" in creation.stack
        assert len(list(trace.events(f"GoID={ids[kind]} Running->NotExist"))) == 1
    assert any("begin" in event.stack for event in trace.events('Reason="sleep"'))


def test_cpu_samples_and_the_live_heap_are_on_the_timeline(known):
    trace, figures = known
    samples = sum("burn" in event.stack for event in trace.events("StackSample"))
    assert samples == pytest.approx(figures["cpu"] / 1e7, rel=0.3)
    heap = [int(re.search(r"(\d+)\W*$", event.line)[1]) for event in trace.events("heap/obj")]
    assert heap[-1] - heap[0] == pytest.approx(512 * MIB, rel=0.02)
    assert trace.notes() == []


def test_the_viewer_draws_slices_and_arrows(known):
    with known[0].viewer() as url:
        events = fetch(url + "/jsontrace").json()["traceEvents"]
    slices = {event["name"].partition(" ")[2] for event in events if event["ph"] == "X"}
    assert slices >= {"waits", *PROFILES}
    heap = [event for event in events if event.get("name") == "Heap"]
    assert heap[-1]["ts"] == pytest.approx(known[0].seconds() * 1e6, abs=1)
    arrows = {event["name"] for event in events if event["ph"] == "s"}
    assert arrows >= {"go", "unblock (sync.Mutex.Lock)", "unblock (sync.Cond.Wait)"}


def test_waits_open_at_both_ends_and_a_deadlock_count_in_full(tracing):
    with waits_host() as host:
        host.play("begin", "deadlock")
        with tracing(host, 1.5) as found:
            pass
    [trace] = found
    assert trace.seconds() == pytest.approx(1.5, rel=0.01)
    assert {kind: waited(trace, kind) for kind in PROFILES} == pytest.approx(
        dict.fromkeys(PROFILES, 1.5e9), rel=0.1)
    assert trace.profile("sync").cumulative("delay")["lock_both"] == pytest.approx(3e9, rel=0.1)


def test_a_wait_counts_in_full_though_its_thread_is_awake_when_a_generation_ends(tracing):
    with waits_host() as host, tracing(host) as found:
        figures = host.play("linger")
    assert waited(found[0], "lock") == pytest.approx(figures["lock"], rel=0.1)


def test_a_read_that_was_blocked_before_the_trace_counts_until_it_ends(tracing):
    with BlockedInIo() as host:
        assert host.hooks_have_jumped()
        with tracing(host, 1.5) as found:
            host.play("interrupt")
            time.sleep(0.3)
            waking = host.play("wake")["waking"]
    [trace] = found
    delays = trace.profile("net").cumulative("delay") | trace.profile("syscall").cumulative("delay")
    assert [delays["block_write"], delays["block_accept"]] == pytest.approx([1.5e9] * 2, rel=0.01)
    assert 0.35e9 < delays["block_recv"] < 1.4e9
    # Its thread's next act is to sleep, and the trace has the exact time of that.
    waits = list(trace.events(f'GoID={host.ids["recv"]} Running->Waiting'))
    [slept], [blocked] = ([event for event in waits if f'Reason="{reason}"' in event.line]
                          for reason in ("sleep", "network"))
    assert delays["block_recv"] == pytest.approx(slept.time - blocked.time, abs=waking + 5e6)
    # That one had a signal, and then waited inside libc, so its end is found by looking.
    assert delays["block_read"] == pytest.approx(delays["block_recv"], abs=2e8)


def test_a_wait_inside_libc_is_found_by_looking(tracing):
    with waits_host() as host, tracing(host, 2) as found:
        pass
    assert found[0].profile("syscall").cumulative("delay")["known_serve"] == pytest.approx(
        2e9, rel=0.1)


def test_traces_overlap_each_other_and_a_profile(tracing):
    with waits_host() as host, tracing(host) as outer:
        host.play("begin")
        with tracing(host) as inner, concurrent.futures.ThreadPoolExecutor() as pool:
            profile = pool.submit(host.profile, "profile?seconds=0.5")
            figures = host.play("end", "burn")
            while not profile.done():
                host.play("burn")
    assert waited(outer[0], "lock") == pytest.approx(figures["lock"], rel=0.1)
    assert 0 < waited(inner[0], "lock") < figures["lock"] - 3e8
    assert profile.result().cumulative()["burn"] > 0.8 * profile.result().total()
    assert any("burn" in event.stack for event in inner[0].events("StackSample"))


def test_a_flood_under_signals_leaves_a_valid_trace_that_says_what_is_missing(tracing):
    with waits_host() as host, tracing(host) as found:
        host.play("interrupt", "flood")
    assert any(re.match("Too many waits|Lost ", note) for note in found[0].notes())


def test_a_trace_of_a_few_milliseconds_has_all_of_its_300_waits(tracing):
    with waits_host() as host, tracing(host) as found:
        host.play("churn")
    assert not [note for note in found[0].notes() if "Too many waits" in note]


def test_short_threads_reuse_rows_and_a_forked_child_leaves_no_events(tracing):
    with waits_host() as host, tracing(host) as found:
        assert host.play("churn", "child") == {"status": 0}
    assert list(found[0].threads().values()).count("brief") == 300
    assert max(map(int, re.findall(r"ProcID=(\d+)", found[0].text))) < 10


def test_a_client_that_hangs_up_ends_its_trace_and_its_memory():
    with waits_host() as host:
        def abandon():
            with contextlib.closing(http.client.HTTPConnection(host.address)) as connection:
                connection.request("GET", "/debug/pprof/trace?seconds=600")
                assert connection.getresponse().read(16) == b"go 1.22 trace\0\0\0"
                host.play("churn")
            time.sleep(0.05)
            return host.status("VmRSS")
        # More than may be in flight at once.
        sizes = [abandon() for _ in range(20)]
    assert min(sizes[-5:]) - max(sizes[:5]) < 2048


@pytest.mark.parametrize("service, processes", [("memcached", 1), ("redis", 1), ("nginx", 3)])
def test_go_accepts_the_trace_of_a_server_under_load(request, tracing, service, processes):
    server = request.getfixturevalue(service)()
    wait_until(lambda: len(members(server)) == processes, "every process")
    # nginx's master only waits.
    worker = server.pid if processes == 1 else max(members(server).keys() - {server.pid})
    with tracing(server, query=f"&pid={worker}") as found, server.under_load(2):
        time.sleep(1.2)
        for _ in range(30):
            server.work()
    assert found[0].profile("net").total("contentions") > 1
    assert any(found[0].events("StackSample"))


def test_go_accepts_the_trace_of_node_under_load(launch, tracing):
    port = free_port()
    host = launch("node", HOSTS / "trace/hashes.js", port)
    host.wait_for_port(port)

    def work():
        assert len(fetch(f"http://127.0.0.1:{port}/").body) == 64

    with tracing(host) as found, services.repeating(work, work):
        time.sleep(1.2)
    assert matching(found[0].profile("net"), "^uv_run$") > 0
    assert matching(found[0].profile("sync"), "^uv_cond_wait$") > 0


def test_the_locks_of_a_rust_program_match_its_own_timing(tracing):
    with Known("shop.rs") as host, tracing(host) as found:
        figures = host.play("contend")
    assert matching(found[0].profile("sync"), "^shop::queue_up$") == pytest.approx(
        figures["waited"], rel=0.1)
