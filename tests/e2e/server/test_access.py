"""Without a token: the host names that a loopback port answers to, and the users who may ask."""

import ctypes
import errno
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import seccomp

from support import build_host, free_port, public_copy, public_library
from support.filters import starting_under
from support.known import PYTHON, await_members
from support.packaged import WRAPPER
from support.process import NOBODY

LIBC = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNET = 0x40000000
DEFAULT_PORT = 6060
OWNER, OTHER = 70001, 70002


def status_for(host, name, route="cmdline", **headers):
    return host.fetch(route, headers={"Host": name} | headers).status


def test_localhost_and_addresses_pass_and_other_names_are_told_of_the_setting(launch):
    host = launch("cat")
    for name in ("localhost", "LocalHost:80", "localhost.:6060", "127.0.0.1", "10.1.2.3:6060",
                 "[::1]", "[::1]:6060", "[fe80::1%25eth0]:1", "[::ffff:127.0.0.1]", ""):
        assert status_for(host, name) == 200, name
    for name in ("rebound.example", "localhost.example", "127.0.0.1.example:6060", "xlocalhost",
                 "localhost:1.example", "[example]", "[", ":", ".", "*", "x" * 5000):
        for route in ("", "cmdline", "/", "unknown"):
            reply = host.fetch(route, headers={"Host": name})
            assert reply.status == 403 and "PPROF_HOSTS" in reply.text, name


def test_a_rebound_page_changes_no_rate_and_its_name_comes_back_as_text(launch):
    host = launch("cat")
    reply = host.fetch("config", method="POST", body="cpu_hz=7", headers={
        "Host": "<b>\x1b[2J", "Sec-Fetch-Site": "same-origin", "Accept": "application/xhtml+xml"})
    assert reply.status == 403 and reply.headers["Content-Type"].startswith("text/plain")
    assert "\x1b" not in reply.text
    assert host.get("config").json()["cpu_hz"] == 100


@pytest.mark.parametrize("typed", [
    "app.example", "one,app.example", " One , APP.Example. \r", "one app.example:8080",
    '"one";"app.example"', "https://app.example:8443/debug/pprof/", "*.example"])
def test_a_listed_name_passes_however_it_is_typed(launch, typed):
    host = launch("cat", env={"PPROF_HOSTS": typed})
    for name in ("app.example", "App.EXAMPLE:6060", "app.example.", "localhost"):
        assert status_for(host, name) == 200, name
    for name in ("example", "app.example.org", "app"):
        assert status_for(host, name) == 403, name
    assert host.stderr == ""


def test_a_star_from_the_wrapper_passes_any_name_and_shows_in_config(launch):
    host = launch(WRAPPER, "--hosts", "*", "cat", shim=False)
    assert host.ask("ready") == "ready"
    assert host.get("config").json()["hosts"] == "*"
    assert status_for(host, "any.example:1") == 200


@pytest.mark.parametrize("bound, asked, status", [
    ("127.0.0.2", "127.0.0.2", 403), ("[::1]", "[::1]", 403),
    ("[::ffff:127.0.0.1]", "127.0.0.1", 403), ("", "127.0.0.1", 200)])
def test_only_a_loopback_port_checks_the_name(launch, network, bound, asked, status):
    port = free_port()
    host = launch("cat", env={"PPROF_ADDR": f"{bound}:{port}"})
    assert host.ask("ready") == "ready"
    host.address = f"{asked}:{port}"
    assert status_for(host, "app.example") == status


def test_with_a_token_any_name_passes(launch):
    host = launch("cat", env={"PPROF_TOKEN": "s3cret"})
    assert status_for(host, "app.example", Authorization="Bearer s3cret") == 200
    assert status_for(host, "app.example") == 401


@pytest.fixture
def network():
    """Moves this thread, and all that it starts, to a network where the default port is free."""
    with open("/proc/thread-self/ns/net") as home:
        assert LIBC.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert LIBC.setns(home.fileno(), CLONE_NEWNET) == 0


def as_user(user):
    return {"user": user, "group": user, "extra_groups": [], "cwd": "/"}


@pytest.fixture
def by_default(launch, network):
    def start(*command, env=None, **options):
        return launch(*command or ["cat"], port=DEFAULT_PORT, library=public_library(),
                      env={"PPROF_ADDR": None} | (env or {}), **options)
    return start


def curl_as(user, *options):
    """The status and the body."""
    text = subprocess.run(
        ["curl", "-qs", "-m", "30", "--noproxy", "*", "-w", "%{http_code}", *options,
         f"http://127.0.0.1:{DEFAULT_PORT}/debug/pprof/cmdline"],
        capture_output=True, text=True, **as_user(user)).stdout
    return int(text[-3:]), text[:-3]


def statuses(*users):
    return [curl_as(user)[0] for user in users]


def socket_of(user, family=socket.AF_INET):
    LIBC.setfsuid(user)
    try:
        client = socket.socket(family)
    finally:
        LIBC.setfsuid(0)
    client.settimeout(30)
    return client


def without_netlink(action):
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.add_rule(action, "socket", seccomp.Arg(0, seccomp.EQ, socket.AF_NETLINK))
    return starting_under(rules)


# Under a filter the owner comes from /proc. RestrictAddressFamilies= answers with that error.
@pytest.fixture(params=[None, seccomp.ERRNO(errno.EAFNOSUPPORT), seccomp.KILL_PROCESS],
                ids=["unfiltered", "restricted", "killing"])
def owned(by_default, request):
    return by_default(**as_user(OWNER), **without_netlink(request.param) if request.param else {})


def test_only_the_program_s_user_and_root_are_answered(owned):
    assert statuses(OWNER, 0, NOBODY) == [200, 200, 403]
    status, text = curl_as(OTHER)
    assert status == 403 and f"uid {OWNER}" in text and f"uid {OTHER}" in text
    assert "PPROF_TOKEN" in text and "PPROF_ADDR=127.0.0.1:6060" in text
    assert owned.finish() == 0 and owned.stderr == ""


@pytest.mark.parametrize("kind", ["mapped", "half-closed", "on a device", "from another address"])
def test_the_user_is_known_for_every_kind_of_socket(owned, kind):
    for user, status in ((OWNER, b"200"), (OTHER, b"403")):
        with socket_of(user, socket.AF_INET6 if kind == "mapped" else socket.AF_INET) as client:
            if kind == "on a device":
                client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            if kind == "from another address":
                client.bind(("127.0.0.9", 0))
            owned.popen.send_signal(signal.SIGSTOP)
            client.connect(("::ffff:127.0.0.1" if kind == "mapped" else "127.0.0.1", DEFAULT_PORT))
            client.sendall(b"GET /debug/pprof/cmdline HTTP/1.0\r\n\r\n")
            if kind == "half-closed":
                client.shutdown(socket.SHUT_WR)
            owned.popen.send_signal(signal.SIGCONT)
            assert client.recv(12).endswith(status)


@pytest.mark.parametrize("linger", [bytes(8), b"\1" + bytes(7)], ids=["closed", "reset"])
def test_a_client_that_has_gone_is_not_taken_for_root(owned, linger):
    owned.popen.send_signal(signal.SIGSTOP)
    os.waitpid(owned.pid, os.WUNTRACED)
    with socket_of(OTHER) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        client.connect(("127.0.0.1", DEFAULT_PORT))
        client.sendall(b"POST /debug/pprof/config?cpu_hz=7 HTTP/1.0\r\n\r\n")
    owned.popen.send_signal(signal.SIGCONT)
    owned.get("profile?seconds=0.2")
    assert owned.get("config").json()["cpu_hz"] == 100


def test_the_user_is_found_among_thousands_of_connections(owned, cleanup):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4000))
    for _ in range(3000):
        cleanup.enter_context(socket.create_connection(server.getsockname(), 30))
    assert statuses(*[OWNER, OTHER] * 3) == [200, 403] * 3


def test_an_address_or_a_token_lets_other_users_in(by_default):
    for env, status in (({"PPROF_ADDR": "6060"}, 200), ({"PPROF_TOKEN": "s3cret"}, 200),
                        ({"PPROF_ADDR": " "}, 403)):
        with by_default(env=env):
            assert curl_as(OTHER, "-u", "user:s3cret")[0] == status, env


def test_the_user_is_the_one_that_the_process_has_now(by_default):
    host = by_default(PYTHON, "-uc", f"""if True:
        import os
        for user in {OTHER}, {OWNER}:
            os.seteuid(0)
            os.seteuid(user)
            input("changed\\n")
        """)
    host.expect("changed")
    assert statuses(OTHER, OWNER, 0) == [200, 403, 200]
    assert host.ask("") == "changed"
    assert statuses(OTHER, OWNER, 0) == [403, 200, 200]


def test_a_worker_that_takes_over_the_port_checks_for_its_own_user(by_default):
    host = by_default(PYTHON, "-uc", f"""if True:
        import os, signal
        if os.fork() == 0:
            os.setuid({OWNER})
            print(os.getpid())
        signal.pause()
        """)
    worker = int(host.read_line())
    await_members(host, [host.pid, worker])
    assert statuses(0, OWNER, OTHER) == [200, 403, 403]
    os.kill(host.pid, signal.SIGKILL)
    await_members(host, [worker])
    assert statuses(0, OWNER, OTHER) == [200, 200, 403]


def test_a_process_with_no_address_is_not_exposed_by_a_leader_that_has_one(by_default):
    leader = by_default(env={"PPROF_ADDR": "6060"})
    member = by_default()
    await_members(leader, [leader.pid, member.pid])
    assert statuses(OTHER) == [403]
    member.finish()
    await_members(leader, [leader.pid])
    assert statuses(OTHER) == [200]


# As in a pod with hostUsers: false, and as with systemd's PrivateUsers=.
@pytest.mark.parametrize("ids, unmapped", [(f"0 {OWNER} 1\n5 {OTHER} 1", 200),
                                           (f"0 0 1\n{OWNER} {OWNER} 1", 403)])
def test_the_machine_s_root_is_answered_from_outside_a_user_namespace(by_default, ids, unmapped):
    host = by_default("unshare", "--user", "sh", "-c",
                      f"echo ready; read go; LD_PRELOAD={public_library()} exec cat", shim=False,
                      **as_user(OWNER))
    host.expect("ready")
    Path(f"/proc/{host.pid}/uid_map").write_text(ids)
    host.send()
    host.wait_for_port(DEFAULT_PORT)
    assert statuses(0, OWNER, OTHER, OTHER + 1) == [200, 200, 403, unmapped]


@pytest.mark.parametrize("is_filtered, other", [(False, 403), (True, 200)])
def test_without_proc_only_a_user_that_the_kernel_shows_is_refused(by_default, is_filtered, other):
    program = public_copy(build_host("hazards/steady.c"))
    host = by_default("unshare", "--mount", "sh", "-c",
                      f"mount -t tmpfs none /proc; LD_PRELOAD={public_library()} exec {program}",
                      shim=False, **without_netlink(seccomp.KILL_PROCESS) if is_filtered else {})
    host.expect("ready")
    assert statuses(0, OTHER) == [200, other]
