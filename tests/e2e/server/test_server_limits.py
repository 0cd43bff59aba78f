"""The server can't be used against its host, and no client can starve another."""

import contextlib
import http.client
import select
import socket
import struct
import time

import pytest

from support import Profile, Reply, build_host, wait_until

KIB, MIB = 1 << 10, 1 << 20
# Far more than a healthy answer needs, and well under the 10 s that a stalled request is given.
QUICK = 5


@pytest.fixture
def start(launch):
    """A host that is left idle. Whatever the clients did, it must end as usual."""
    hosts = []

    def start(stacks=1):
        hosts.append(launch(build_host("hazards/scale.c"), "stacks", stacks,
                            env={"PPROF_HEAP_RATE": 1}))
        hosts[-1].expect("ready")
        assert hosts[-1].ask("") == "finished"
        return hosts[-1]

    yield start
    for host in hosts:
        if not host.popen.stdin.closed:
            assert_serving(host)
        assert host.finish() == 0 and host.lines[-1] == "done"


@pytest.fixture
def connect(cleanup):
    def connect(host, data=b"", receive_buffer=None):
        client = cleanup.enter_context(socket.socket())
        client.settimeout(30)
        if receive_buffer:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        client.connect(("127.0.0.1", host.port))
        client.sendall(data)
        return client
    return connect


def request(route, *headers, method="GET"):
    lines = [f"{method} /debug/pprof/{route} HTTP/1.1", "Host: localhost", *headers, "", ""]
    return "\r\n".join(lines).encode()


def reply_to(client):
    with contextlib.closing(http.client.HTTPResponse(client)) as response:
        response.begin()
        return Reply(response.status, response.headers, response.read())


def assert_refused(reply, limit):
    assert reply.status >= 400 and reply.headers["X-Go-Pprof"] == "1"
    assert limit in reply.text.replace(",", "")


def assert_serving(host):
    host.get("cmdline", timeout=QUICK)


def has_spoken(clients):
    poller = select.poll()
    for client in clients:
        poller.register(client, select.POLLIN)
    ready = dict(poller.poll(0))
    return [client for client in clients if client.fileno() in ready]


def reset(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def test_head_is_limited_to_64_kib(start, connect):
    host = start()
    assert reply_to(connect(host, request("cmdline", "X: " + "x" * 63 * KIB))).status == 200
    for oversized in (request("cmdline", "X: " + "x" * 65 * KIB), request("x" * 65 * KIB),
                      request("cmdline", *["X: x"] * 12 * KIB)):
        assert_refused(reply_to(connect(host, oversized)), "64")


def test_body_is_limited_to_8_mib(start, connect):
    host = start()
    assert host.get("symbol", method="POST", body=b"0x00000000000010+" * (MIB // 3)).body
    for length in (8 * MIB + 1, 2**32 + 1, 2**64 + 1):
        head = request("symbol", f"Content-Length: {length}", method="POST")
        assert_refused(reply_to(connect(host, head)), "8")
    assert_refused(host.fetch("symbol", method="POST", body=b"0" * 9 * MIB), "8")


@pytest.mark.parametrize("route, limit", [
    ("profile", 86400), ("wall", 86400), ("heap", 86400), ("trace", 600)])
def test_seconds_are_limited(route, limit, start):
    host = start()
    for seconds in (limit + 1, 2**32 + 1):
        assert_refused(host.fetch(f"{route}?seconds={seconds}", timeout=QUICK), str(limit))


def test_timed_requests_are_limited_to_16_and_a_hang_up_frees_its_slot(start, connect):
    host = start()
    routes = ["profile", "wall", "heap", "mutex"] * 4 + ["profile"]
    clients = [connect(host, request(f"{route}?seconds=600")) for route in routes]
    [refused] = wait_until(lambda: has_spoken(clients), "a refusal", QUICK)
    assert_refused(reply_to(refused), "16")
    host.get("heap", timeout=QUICK)
    assert has_spoken(set(clients) - {refused}) == []
    next(client for client in clients if client is not refused).close()
    wait_until(lambda: host.fetch("profile?seconds=1").status == 200, "a free slot", QUICK)


def test_oldest_idle_connections_make_way_beyond_256(start, connect):
    host = start()
    timed = connect(host, request("profile?seconds=2"))
    assert_serving(host)
    idle = [connect(host) for _ in range(400)]
    assert_serving(host)
    closed = has_spoken(idle)
    assert set(idle[:100]) <= set(closed) and not set(idle[-200:]) & set(closed)
    assert reply_to(timed).status == 200


def test_request_must_arrive_within_10_seconds_however_it_drips(start, connect):
    host = start()
    began = time.monotonic()
    silent = connect(host)
    drippers = [connect(host, request("cmdline")[:-2] + b"X: "),
                connect(host, request("symbol", "Content-Length: 9999", method="POST"))]
    while not has_spoken(drippers):
        assert time.monotonic() - began < 10 + QUICK
        for client in drippers:
            client.send(b"1")
        assert_serving(host)
        time.sleep(0.3)
    assert time.monotonic() - began > 9.9
    for client in drippers:
        assert_refused(reply_to(client), "10")
    wait_until(lambda: has_spoken([silent]), "the silent client to be dropped", QUICK)


def test_request_may_arrive_a_byte_at_a_time(start, connect):
    client = connect(start())
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in request("symbol", "Content-Length: 3", method="POST") + b"0x1":
        client.send(bytes([byte]))
        time.sleep(0.002)
    assert reply_to(client).text == "num_symbols: 1\n"


def test_clients_that_never_read_starve_nobody(start, connect):
    host = start(stacks=10_000)
    stalled = [connect(host, request("heap?debug=1"), receive_buffer=KIB) for _ in range(4)]
    wait_until(lambda: len(has_spoken(stalled)) == len(stalled), "the replies to start")
    assert_serving(host)
    assert host.get("profile?seconds=1", timeout=1 + QUICK).body
    before = host.cpu_seconds()
    time.sleep(0.5)
    assert host.cpu_seconds() - before < 0.1
    # More than the kernel buffers for a socket, or they would not have stalled anything.
    assert len(host.get("heap?debug=1").body) > 4 * MIB


def test_stalled_client_is_let_go_after_30_seconds(start, connect):
    host = start(stacks=10_000)
    client = connect(host, request("heap?debug=1"))
    assert client.recv(1, socket.MSG_PEEK)
    time.sleep(36)
    with pytest.raises(http.client.IncompleteRead):
        reply_to(client)


def test_stalled_clients_do_not_hold_up_the_exit(start, connect):
    host = start(stacks=10_000)
    clients = [connect(host, request("heap?debug=1"), receive_buffer=KIB),
               connect(host, request("trace?seconds=600"), receive_buffer=KIB)]
    connect(host, request("profile?seconds=600"))
    connect(host, request("symbol", "Content-Length: 9999", method="POST"))
    wait_until(lambda: len(has_spoken(clients)) == len(clients), "the replies to start")
    assert host.finish(timeout=3) == 0


def test_crowd_of_stalled_clients_takes_bounded_memory(start, connect):
    """Held all at once, these replies and bodies would take over 600 MiB."""
    host = start(stacks=10_000)
    before = host.status("VmRSS")
    for _ in range(30):
        connect(host, request("heap?debug=1"), receive_buffer=KIB)
    for _ in range(60):
        client = connect(host, request("symbol", f"Content-Length: {8 * MIB}", method="POST"))
        client.settimeout(0.05)
        with contextlib.suppress(OSError):
            client.sendall(b"0" * 7 * MIB)
    time.sleep(1)
    assert host.status("VmHWM") - before < 200 * KIB


def test_vanishing_clients_raise_no_sigpipe_and_leave_nothing_behind(start, connect):
    host = start(stacks=300)

    def vanish_every_way():
        for route in ("heap", "heap?debug=1", "goroutine?debug=2", "profile", "trace?seconds=60"):
            for leave in (socket.socket.close, reset):
                leave(connect(host, request(route)[:20]))
                leave(connect(host, request(route)))
            client = connect(host, request("heap?debug=1"), receive_buffer=KIB)
            client.recv(1)
            client.close()

    def memory_after(rounds):
        for _ in range(rounds):
            vanish_every_way()
        assert host.get("profile?seconds=1").body
        return host.status("VmRSS")

    warmed_up = memory_after(3)
    assert memory_after(20) < warmed_up + 2 * KIB


@pytest.mark.parametrize("data", [
    b"\r\n\r\n\r\n", b"\0" * 99 + b"\r\n\r\n", b"GET\r\n\r\n", b"\x16\x03\x01\x02\x00\x01",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", bytes(range(256)) * 4, request("%"), request("%00"),
    request("symbol", "Content-Length: -1", method="POST"),
    request("symbol", "Content-Length: 9", method="POST") + b"0x1",
    request("symbol", "Transfer-Encoding: chunked", method="POST") + b"f" * 20 + b"\r\n",
], ids=lambda data: repr(data[:40]))
def test_malformed_request_is_refused_or_dropped_at_once(data, start, connect):
    client = connect(start(), data)
    client.settimeout(QUICK)
    with contextlib.suppress(ConnectionError):
        client.shutdown(socket.SHUT_WR)
        assert reply_to(client).status >= 400


def test_heavy_reports_delay_no_deadline(start, connect):
    host = start(stacks=100_000)
    host.get("profile?seconds=1")
    timed = connect(host, request("profile?seconds=1"))
    time.sleep(0.7)
    # Enough to outlast the profile on a fast machine.
    heavy = [connect(host, request("heap")) for _ in range(24)]
    time.sleep(0.3)
    at_deadline = len(has_spoken(heavy))
    profile = Profile.unpack(reply_to(timed).body)
    assert at_deadline + 4 < len(heavy)
    assert len(has_spoken(heavy)) < at_deadline + 4, "the profile waited for the reports"
    assert profile.duration_nanos < 1.5e9
    assert all(reply_to(client).status == 200 for client in heavy)


def test_heavy_reports_cost_no_samples(launch, connect):
    host = launch(build_host("hazards/scale.c"), "stacks", 100_000, "busy",
                  env={"PPROF_HEAP_RATE": 1})
    host.expect("ready")
    assert host.ask("") == "finished"
    timed = connect(host, request("profile?seconds=2&hz=1000"))
    before = main_thread_seconds(host), time.monotonic()
    for _ in range(6):
        connect(host, request("heap"))
    time.sleep(2)
    share = (main_thread_seconds(host) - before[0]) / (time.monotonic() - before[1])
    profile = Profile.unpack(reply_to(timed).body)
    assert not [comment for comment in profile.comments if "drop" in comment]
    assert profile.total("cpu") == pytest.approx(share * profile.duration_nanos, rel=0.25)


def main_thread_seconds(host):
    with open(f"/proc/{host.pid}/task/{host.pid}/schedstat") as counters:
        return int(counters.read().split()[0]) / 1e9


@pytest.mark.parametrize("setting, depth", [(None, 256), ("16", 16), (" 300 ", 300)])
def test_stack_is_cut_at_the_depth_that_is_set(launch, setting, depth):
    host = launch(build_host("hazards/stack/slow_samples.c"),
                  env={"PPROF_HEAP_RATE": 1, "PPROF_STACK_DEPTH": setting})
    host.expect("ready")
    host.send()
    deep = wait_until(lambda: host.profile("allocs").where("descend").samples, "a deep stack")
    for sample in deep:
        assert len([frame for frame in sample.stack if not frame.inlined]) == depth
        assert {f"[truncated at {depth} frames]", "hazard_allocate", "main"} <= {*sample.functions}
