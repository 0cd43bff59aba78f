"""What Go's clients rely on: headers, errors, deltas, symbol, and every form of `go tool pprof`."""

import email.utils
import gzip
import re
import socket
import subprocess
import time
import urllib.parse

import pytest
from support import ROOT, Profile, fetch, free_port, pprof
from support.known import MIB, Known, command, line_of, recording

SNAPSHOTS = ("heap", "allocs", "mutex", "block", "goroutine", "threadcreate", "mmap")
TEXT = "text/plain; charset=utf-8"


@pytest.fixture(scope="module")
def host():
    """48 MiB live in `leak` and 32 MiB in `cache`."""
    with Known("heap.c") as process:
        process.play("leak", "leak", "leak", "cache")
        yield process


def assert_error(reply, status):
    assert reply.status == status, reply.text
    assert reply.headers["X-Go-Pprof"] == "1"
    assert reply.headers["Content-Type"] == TEXT
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert "Content-Disposition" not in reply.headers
    assert re.fullmatch(r".+\n", reply.text)


def test_binary_profiles_have_go_s_headers(host):
    for name in (*SNAPSHOTS, "peak"):
        reply = host.get(name)
        assert reply.headers["Content-Type"] == "application/octet-stream"
        assert reply.headers["Content-Disposition"] == f'attachment; filename="{name}"'
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "Content-Encoding" not in reply.headers
        assert gzip.decompress(reply.body)
        assert abs(Profile.read(reply.body).time_nanos / 1e9 - time.time()) < 60


def test_text_profiles_have_go_s_first_lines_and_pprof_reads_them(host):
    heap = r"heap profile: \d+: \d+ \[\d+: \d+\] @ heap/1048576\n"
    for name, start in {
            "heap": heap, "allocs": heap,
            "block": r"--- contention:\ncycles/second=1000000000\n",
            "mutex": r"--- mutex:\ncycles/second=1000000000\nsampling period=1\n",
            "goroutine": r"goroutine profile: total 1\n1 @( 0x[0-9a-f]+)+\n",
            "threadcreate": r"threadcreate profile: total \d+\n"}.items():
        reply = host.get(name + "?debug=1")
        assert reply.headers["Content-Type"] == TEXT
        assert re.match(start, reply.text), reply.text
        Profile.read(reply.body)


def test_pprof_scales_and_names_the_text_heap_as_it_does_the_binary_one(host):
    top = pprof("-top", "-unit=B", "-symbolize=remote", host.url("heap?debug=1"))
    assert re.search(rf"^ *{48 * MIB}B .* leak$", top, re.M), top
    assert re.search(rf"^ *{32 * MIB}B .* cache$", top, re.M), top
    assert host.profile("heap?debug=1").total("alloc_space") >= 80 * MIB


def test_the_first_mapping_is_the_executable_and_callers_point_into_their_calls(host):
    profile = host.profile("heap?gc=1")
    [program] = command("heap.c")
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    first = profile.mappings[0]
    assert (first.file, first.has_functions) == (str(program), True)
    assert f"Build ID: {first.build_id}\n" in notes
    with open(f"/proc/{host.pid}/maps") as maps:
        assert f"{first.start:x}-{first.limit:x} r-xp {first.offset:08x} " in maps.read()
    again = host.profile("heap", "-symbolize=force")
    assert again.where("leak").samples[0].stack[0].line == line_of("heap.c", "leak")


@pytest.mark.parametrize("route, status", [
    ("nonsense", 404), ("heap/extra", 404), ("heap?seconds=0", 400), ("heap?seconds=-1", 400),
    ("heap?seconds=soon", 400), ("heap?seconds=1.5", 400), ("heap?seconds=1&debug=1", 400),
    ("heap?seconds=86401", 400), ("profile?seconds=86401", 400), ("heap?format=xml", 400),
    ("profile?seconds=1&hz=fast", 400), ("heap?pid=first", 400), ("heap?pid=1", 404),
    ("heap?process=nobody*", 404), ("heap?format=folded&sample_index=weight", 400)])
def test_a_bad_request_gets_one_line_that_pprof_shows(host, route, status):
    assert_error(host.fetch(route), status)


def test_pprof_shows_the_reason_for_a_refusal(host):
    assert host.fetch("nonsense").text == "Unknown profile\n"
    with pytest.raises(AssertionError, match="Unknown profile"):
        pprof("-top", host.url("nonsense"))


def test_other_methods_are_refused_with_allow(host):
    for method in ("POST", "PUT", "DELETE"):
        reply = host.fetch("heap", method=method)
        assert reply.status == 405
        assert "GET" in reply.headers["Allow"]


def test_unclean_paths_are_redirected_with_their_query(host):
    for path, clean in {"/debug/pprof": "/debug/pprof/",
                        "/debug/pprof?pid=1": "/debug/pprof/?pid=1",
                        "/debug//pprof//heap?debug=1": "/debug/pprof/heap?debug=1"}.items():
        reply = host.fetch(path)
        assert reply.status == 307
        assert urllib.parse.urljoin(host.url(path), reply.headers["Location"]) == host.url(clean)


def test_escapes_in_a_path_are_decoded(host):
    assert host.get("/debug/%70prof/cmd%6Cine").body == host.get("cmdline").body
    assert host.fetch("/debug/pprof%2Fcmdline").status == 404


def test_replies_carry_the_date(host):
    for route in ("cmdline", "nothing", "/debug/pprof", "trace?seconds=0.1"):
        date = email.utils.parsedate_to_datetime(host.fetch(route).headers["Date"])
        assert abs(date.timestamp() - time.time()) < 30


def test_cmdline_joins_the_arguments_with_nul(launch):
    reply = launch("sh", "-c", "read line", "two words", "", "last").get("cmdline")
    assert reply.body == b"sh\0-c\0read line\0two words\0\0last"
    assert reply.headers["Content-Type"] == TEXT


def test_symbol_names_known_addresses_from_a_query_or_a_body(host):
    addresses = host.play("address")
    query = f"{addresses['leak']:#x}+0x2000+{addresses['cache'] + 1}"
    expected = f"num_symbols: 1\n{addresses['leak']:#x} leak\n{addresses['cache'] + 1:#x} cache\n"
    assert host.get("symbol?" + query).text == expected
    assert host.get("symbol", method="POST", body=query).text == expected
    assert host.get("symbol").text == "num_symbols: 1\n"
    assert host.get("symbol", method="HEAD").body == b""


def test_symbol_takes_a_large_body_from_curl(host):
    address = f"{host.play('address')['leak']:#x}"
    reply = subprocess.check_output(
        ["curl", "-sSf", "-m", "30", "--expect100-timeout", "60", "--data-binary", "@-",
         host.url("symbol")], input="+".join([address] * 80000), text=True)
    assert reply == "num_symbols: 1\n" + f"{address} leak\n" * 80000


def test_curl_and_wget_fetch_profiles_under_their_names(host, tmp_path):
    subprocess.run(["curl", "-sSfOJ", host.url("heap?gc=1")], cwd=tmp_path, check=True)
    subprocess.run(["wget", "-q", "--content-disposition", host.url("allocs?seconds=1"),
                    host.url("allocs")], cwd=tmp_path, check=True)
    assert {path.name: Profile.read(path).cumulative()["leak"] for path in tmp_path.iterdir()} == {
        "heap": 48 * MIB, "allocs": 48 * MIB, "allocs-delta": 0}


def test_a_delta_is_the_change_in_every_column():
    with Known("heap.c") as host:
        host.play("produce", "cache")
        with recording(host, "heap?seconds=1", "allocs?seconds=1") as profiles:
            host.play("release", "leak")
    for profile in profiles:
        rows = {sample.functions[0]: list(sample.values.values()) for sample in profile.samples}
        assert rows == {"leak": [1, 16 * MIB, 1, 16 * MIB], "cache": [0, 0, -1, -32 * MIB]}
        assert 1e9 <= profile.duration_nanos < 2e9


def test_timed_requests_are_limited_to_16_and_a_hang_up_frees_its_slot():
    with Known("heap.c") as host:
        clients = [socket.create_connection(("127.0.0.1", host.port)) for _ in range(16)]
        # Without a usable `seconds`, a CPU profile lasts 30 s.
        for client, query in zip(clients, ["", "?seconds=0", "?seconds=soon", "?seconds=-5"] * 4):
            client.sendall(f"GET /debug/pprof/profile{query} HTTP/1.1\r\nHost: localhost\r\n\r\n"
                           .encode())
        host.get("heap")
        refusal = host.fetch("profile?seconds=1")
        assert_error(refusal, refusal.status)
        assert refusal.status in (429, 503) and "16" in refusal.text
        clients.pop().close()
        host.get("heap")
        host.get("profile?seconds=1")
        for client in clients:
            with client, pytest.raises(BlockingIOError):
                client.recv(1, socket.MSG_DONTWAIT)


def test_folded_stacks_add_up_to_the_chosen_column(host):
    for query, expected in {"": 48 * MIB, "&sample_index=alloc_objects": 3}.items():
        lines = host.get("heap?format=folded" + query).text.splitlines()
        assert sum(int(line.split()[-1]) for line in lines
                   if ";main;known_serve;leak " in line) == expected


@pytest.mark.parametrize("with_binary", [False, True], ids=["no binary", "binary"])
def test_every_report_of_pprof_works(host, with_binary):
    source = [*command("heap.c") * with_binary, host.url("heap")]
    for flags, pattern in [
            (["-top"], r"48MB .* leak\n"),
            (["-svg"], r"(?s)<svg.*>leak<.*>48MB"),
            (["-list=^leak$", f"-source_path={ROOT}"], r"48MB +\d+: +hold\(malloc"),
            (["-peek=^leak$"], r"48MB +100% \| +known_serve\n.*\| leak\n"),
            (["-top", "-sample_index=inuse_objects"], r"\n +3 .* leak\n"),
            (["-top", "-alloc_objects"], r"Type: alloc_objects(?s:.*)\n +3 .* leak\n"),
            (["-top", "-lines"], rf"leak \S*heap\.c:{line_of('heap.c', 'leak')}\n"),
            (["-tags"], r"bytes: Total(?s:.*)16MB")]:
        output = pprof(*flags, *source)
        assert re.search(pattern, output), (flags, output)


def test_pprof_subtracts_a_saved_base(tmp_path):
    with Known("heap.c") as host:
        host.play("cache", "leak")
        pprof("-proto", f"-output={tmp_path / 'base'}", host.url("heap"))
        host.play("leak", "leak")
        change = host.profile("heap", f"-base={tmp_path / 'base'}")
    assert +change.flat() == {"leak": 32 * MIB}


def test_pprof_takes_a_bare_address_and_its_own_seconds_flag(host):
    assert "Type: cpu" in pprof("-top", "-seconds=1", host.address)


def test_pprof_s_web_interface_shows_the_profile(host, launch, tmp_path):
    port = free_port()
    viewer = launch("go", "tool", "pprof", "-no_browser", f"-http=127.0.0.1:{port}",
                    host.url("heap"), shim=False, env={"PPROF_TMPDIR": tmp_path})
    viewer.wait_for_port(port)
    for page in ("top", "flamegraph", "peek?f=cache"):
        assert "cache" in fetch(f"http://127.0.0.1:{port}/ui/{page}").text
