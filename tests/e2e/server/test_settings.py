"""Settings as people type them, at start-up and through `config`."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support import Profile, free_port, wait_until
from support.known import MIB, Known, configure, recording

DEFAULTS = {"cpu_hz": 100, "heap_rate": 512 << 10, "mutex_fraction": 1, "block_rate": 10000}


def rates(host):
    settings = host.get("config").json()
    return {name: settings[name] for name in DEFAULTS}


def listening(host):
    """The TCP addresses on which any of the host's threads listens, read from the kernel."""
    sockets = {path.readlink().name for path in Path(f"/proc/{host.pid}/task").glob("*/fd/*")
               if path.is_symlink()}
    found = set()
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        for line in Path("/proc/net", table).read_text().splitlines()[1:]:
            fields = line.split()
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in sockets:
                address, port = fields[1].split(":")
                words = bytes.fromhex(address)
                packed = b"".join(words[n:n + 4][::-1] for n in range(0, len(words), 4))
                found.add((socket.inet_ntop(family, packed), int(port, 16)))
    return found


def curl(*arguments):
    result = subprocess.run(["curl", "-sf", "--noproxy", "*", *arguments], capture_output=True)
    return result.returncode == 0 and result.stdout


def only_line(host):
    wait_until(lambda: host.stderr, "a message")
    host.play("leak")
    [line] = host.stderr.splitlines()
    assert line.startswith("pprofshim: ")
    return line


def test_the_defaults_hold_in_silence_and_empty_values_are_unset():
    names = ("CPU_HZ", "HEAP_RATE", "MUTEX_FRACTION", "BLOCK_RATE", "SIGNAL", "SIGQUIT", "EXCLUDE",
             "DIR", "INTERVAL", "DUMP_AT", "HOSTS", "TLS_CERT", "TLS_KEY", "LOG")
    with Known("heap.c", env={"PPROF_" + name: "" for name in names}) as host:
        assert rates(host) == DEFAULTS
        assert host.finish() == 0
        assert host.stderr == ""


@pytest.mark.parametrize("name, typed, meant", [
    ("heap_rate", "512k", 512 << 10), ("heap_rate", "1MiB", MIB), ("heap_rate", "2m", 2 * MIB),
    ("heap_rate", " 64 KiB\r", 64 << 10), ("heap_rate", '"4096"', 4096),
    ("heap_rate", "'1mib'", MIB), ("heap_rate", "OFF", 0), ("heap_rate", "1.5MiB", 3 << 19),
    ("cpu_hz", "250 ", 250), ("cpu_hz", "0", 0), ("mutex_fraction", "\t5\r", 5),
    ("block_rate", "1ms", 10**6), ("block_rate", "500", 500), ("block_rate", "2S", 2 * 10**9),
    ("block_rate", "50US", 50000), ("block_rate", "0.5ms", 500000)])
def test_a_rate_works_as_typed(name, typed, meant):
    with Known("heap.c", env={"PPROF_" + name.upper(): typed}) as host:
        assert rates(host) == DEFAULTS | {name: meant}
        assert host.stderr == ""


@pytest.mark.parametrize("typed, meant", [
    ("", "1%"), ("2%", "2%"), (' "0.5 %"\r', "0.5%"), ("5", "5%"), ("0.25", "0.25%"), ("1", "1%"),
    ("0.01%", "0.01%"), ("On", "1%"), ("OFF", "off"), ("0", "off"), ("false", "off")])
def test_the_budget_works_as_typed(typed, meant):
    with Known("heap.c", env={"PPROF_BUDGET": typed}) as host:
        assert (host.get("config").json()["budget"], host.stderr) == (meant, "")


@pytest.mark.parametrize("variable, value", [
    ("PPROF_BUDGET", "0.02"), ("PPROF_BUDGET", "0%"), ("PPROF_BUDGET", "101%"),
    ("PPROF_BUDGET", "10ms"), ("PPROF_BUDGET", "-1%"), ("PPROF_BUDGET", "0.001%"),
    ("PPROF_CPU_HZ", "fast"), ("PPROF_CPU_HZ", "-5"), ("PPROF_CPU_HZ", "1e99"),
    ("PPROF_HEAP_RATE", "12 parsecs"), ("PPROF_HEAP_RATE", "99999999999999999999999"),
    ("PPROF_MUTEX_FRACTION", "half"), ("PPROF_BLOCK_RATE", "10 MiB"), ("PPROF_SIGNAL", "SIGNONE"),
    ("PPROF_SIGNAL", "KILL"), ("PPROF_SIGQUIT", "maybe"), ("PPROF_LOG", "loud"),
    ("PPROF_INTERVAL", "often"), ("PPROF_DUMP_AT", "lots"), ("PPROF_DUMP_AT", "80"),
    ("PPROF_EXCLUDE", "/bin/sh")])
def test_a_bad_value_gets_one_line_and_the_default(variable, value):
    with Known("heap.c", env={variable: value}) as host:
        line = only_line(host)
        assert variable in line and value in line
        assert rates(host) == DEFAULTS


@pytest.mark.parametrize("typed, bound", [
    ("{}", "127.0.0.1"), ("localhost:{}", "127.0.0.1"), ("LocalHost:{}", "127.0.0.1"),
    (' "127.0.0.1:{}"\r', "127.0.0.1"), ("http://127.0.0.1:{}/debug/pprof/", "127.0.0.1"),
    ("HTTP://localhost:{}/", "127.0.0.1"), ("[::1]:{}", "::1")])
def test_a_loopback_address_works_as_typed_and_stays_on_loopback(typed, bound):
    port = free_port()
    with Known("heap.c", env={"PPROF_ADDR": typed.format(port)}) as host:
        name = f"[{bound}]" if ":" in bound else bound
        assert Profile.read(wait_until(lambda: curl(f"http://{name}:{port}/debug/pprof/heap")))
        assert {(bound, port)} <= listening(host) <= {("127.0.0.1", port), ("::1", port)}
        assert host.stderr == ""


def test_an_https_address_without_a_certificate_says_that_it_is_plain():
    port = free_port()
    with Known("heap.c", env={"PPROF_ADDR": f"https://localhost:{port}"}, port=port) as host:
        assert "PPROF_TLS_CERT" in only_line(host)


def test_an_address_without_a_host_is_every_interface():
    port = free_port()
    with Known("heap.c", env={"PPROF_ADDR": f":{port}"}, port=port) as host:
        assert listening(host) <= {("::", port), ("0.0.0.0", port)}
        for name in ("127.0.0.1", "[::1]"):
            assert curl(f"http://{name}:{port}/debug/pprof/cmdline")


def test_a_unix_socket_serves_and_is_reused_after_its_owner_is_killed(public_path):
    path = public_path / "pprof.sock"
    for _ in range(2):
        with Known("heap.c", env={"PPROF_ADDR": f"unix:{path}"}) as host:
            host.play("leak")
            body = wait_until(lambda: curl("--unix-socket", path,
                                           "http://localhost/debug/pprof/heap"))
            assert Profile.read(body).flat()["leak"] == 16 * MIB
            assert listening(host) == set()
            assert host.stderr == ""


def test_a_file_at_the_socket_s_path_is_left_alone(public_path):
    path = public_path / "precious"
    path.write_text("data")
    with Known("heap.c", env={"PPROF_ADDR": f"unix:{path}"}) as host:
        assert str(path) in only_line(host)
    assert path.read_text() == "data"


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:99999", "127.0.0.1:port", "[::1",
                                     "unix:", "300.1.1.1:7000", "unix:/" + "long" * 40])
def test_a_bad_address_gets_one_line_and_no_server(address):
    with Known("heap.c", env={"PPROF_ADDR": address}) as host:
        line = only_line(host)
        assert "PPROF_ADDR" in line and address[:40] in line
        assert listening(host) == set()


def test_off_means_no_server_and_no_thread():
    with Known("heap.c", env={"PPROF_ADDR": "Off"}) as host:
        host.play("leak")
        assert (listening(host), host.status("Threads"), host.stderr) == (set(), 1, "")


def test_a_taken_port_gets_one_line_and_the_host_runs_on():
    with socket.create_server(("127.0.0.1", free_port())) as other:
        port = other.getsockname()[1]
        with Known("heap.c", port=port, wait=False) as host:
            line = only_line(host)
            assert str(port) in line and "in use" in line
            assert host.finish() == 0


def test_the_log_can_be_silenced_or_tell_the_address():
    with Known("heap.c", env={"PPROF_LOG": "OFF", "PPROF_CPU_HZ": "fast"}) as host:
        host.get("heap")
        assert host.stderr == ""
    with Known("heap.c", env={"PPROF_LOG": "info"}) as host:
        assert host.address in only_line(host)


@pytest.mark.parametrize("typed, number", [
    ("SIGPROF", signal.SIGPROF), ("usr2", signal.SIGUSR2), ("40", 40),
    ("SIGRTMIN+2", signal.SIGRTMIN + 2)])
def test_the_sampler_s_signal_is_chosen_by_name_or_number(typed, number):
    with Known("heap.c", env={"PPROF_SIGNAL": typed}) as host:
        with recording(host, "profile"):
            status = Path(f"/proc/{host.pid}/status").read_text()
        assert int(status.split("SigCgt:")[1].split()[0], 16) >> (number - 1) & 1
        assert host.stderr == ""


def test_a_profile_that_is_off_says_so_and_can_be_switched_on():
    off = {"PPROF_" + name.upper(): 0 for name in DEFAULTS}
    with Known("batch.c", env=off) as host:
        host.play("job")
        for route, variable in {"heap": "HEAP_RATE", "mutex": "MUTEX_FRACTION",
                                "block": "BLOCK_RATE"}.items():
            profile = host.profile(route)
            assert profile.samples == []
            assert variable in " ".join(profile.comments).upper()
        reply = host.fetch("profile?seconds=1")
        said = " ".join(Profile.read(reply.body).comments) if reply.status == 200 else reply.text
        assert "CPU_HZ" in said.upper()

        configure(host, **DEFAULTS | {"cpu_hz": 200})
        with recording(host, "profile") as profiles:
            truth = host.play("job")
        assert profiles[0].period == 5e6
        assert profiles[0].cumulative("cpu")["crunch"] == pytest.approx(truth["crunch"], 0.05)
        assert host.profile("heap").flat()["leak"] == 16 * MIB
        for route, function in ("mutex", "hold_up"), ("block", "queue_up"):
            assert host.profile(route).cumulative()[function] == pytest.approx(truth[function], 0.1)


def test_config_takes_a_form_from_curl_and_answers_with_what_is_in_force():
    with Known("heap.c") as host:
        answer = json.loads(curl("-d", "heap_rate=64k", "-d", "block_rate=1ms", host.url("config")))
        assert rates(host) == DEFAULTS | {"heap_rate": 65536, "block_rate": 10**6}
        assert answer == host.get("config").json()
        assert host.profile("heap").period == 65536


def test_config_takes_a_file_with_a_byte_order_mark():
    with Known("heap.c") as host:
        for hz, body in {7: '{"cpu_hz": 7}', 8: "cpu_hz=8"}.items():
            host.get("config", method="POST", body=f"\ufeff{body}\r\n".encode())
            assert rates(host) == DEFAULTS | {"cpu_hz": hz}


def test_a_parameter_s_name_works_in_any_letter_case():
    with Known("heap.c") as host:
        assert host.get("heap?Debug=1").text.startswith("heap profile:")
        assert host.fetch("heap?PID=1").status == 404


def test_a_bad_config_is_a_400_that_changes_nothing():
    with Known("heap.c") as host:
        for form, named in {"cpu_hz=50&heap_rate=lots": "heap_rate", "cpu_hz=-1": "cpu_hz",
                            "block_rate=1ms&heap_rat=1": "heap_rat"}.items():
            reply = host.fetch("config", method="POST", body=form)
            assert (reply.status, reply.headers["X-Go-Pprof"]) == (400, "1")
            assert named in reply.text
        host.fetch("config?cpu_hz=50")
        assert rates(host) == DEFAULTS


def test_config_refuses_a_post_from_another_site_s_page():
    with Known("heap.c") as host:
        for headers in ({"Origin": "http://example.com"}, {"Origin": "null"},
                        {"Sec-Fetch-Site": "cross-site"}):
            reply = host.fetch("config", method="POST", body="cpu_hz=1", headers=headers)
            assert reply.status == 403
        assert rates(host) == DEFAULTS
        host.get("config", method="POST", body="cpu_hz=1",
                 headers={"Origin": "http://" + host.address, "Sec-Fetch-Site": "same-origin"})
        assert rates(host)["cpu_hz"] == 1
