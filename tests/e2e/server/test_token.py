"""With a token set, nothing is served without it, and it is never shown."""

import base64
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import Profile, build_host, wait_until
from support.client import is_listening
from support.packaged import WRAPPER

TOKEN = "c0rrect:horse"
ROUTES = ["", "cmdline", "symbol", "profile", "heap", "allocs", "mutex", "block", "goroutine",
          "threads", "threadcreate", "trace", "wall", "peak", "mmap", "memory", "config",
          "processes", "heap?format=flame", "heap?pid=1", "unknown", "/debug/fgprof", "/",
          "/debug/pprof", "/debug//pprof/heap"]


def bearer(token):
    return {"Authorization": "Bearer " + token}


def basic(pair):
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


@pytest.fixture
def guarded(launch):
    def start(port=None, **settings):
        host = launch(build_host("gallery.c"), port=port, env=settings or {"PPROF_TOKEN": TOKEN})
        host.expect("ready")
        return host
    return start


def test_every_route_refuses_a_missing_or_wrong_token(guarded):
    host = guarded()
    for route in ROUTES:
        for method in ("GET", "HEAD", "POST"):
            for headers in ({}, bearer("wrong"), basic("user:wrong")):
                reply = host.fetch(route, method=method, headers=headers)
                assert reply.status == 401, (route, method, headers)
                assert reply.headers["WWW-Authenticate"].startswith("Basic ")


def test_only_the_whole_token_in_its_place_is_admitted(guarded):
    host = guarded()
    for headers in (bearer(TOKEN), basic("user:" + TOKEN), basic(":" + TOKEN),
                    basic("ab:" + TOKEN), {"authorization": f"bEARER   {TOKEN} "}):
        assert host.fetch("cmdline", headers=headers).status == 200, headers
    for headers in (bearer(""), bearer(TOKEN[:-1]), bearer(TOKEN + "x"), bearer(TOKEN.upper()),
                    bearer("x" * 20000), basic(TOKEN), basic("user:"), basic(f"user:{TOKEN}\0"),
                    basic("user:" + "x" * 20000), {"Authorization": TOKEN},
                    {"Authorization": "Bearer" + TOKEN}, {"Authorization": "Basic " + TOKEN},
                    {"Proxy-Authorization": "Bearer " + TOKEN}):
        assert host.fetch("cmdline", headers=headers).status == 401, headers


def test_a_refused_post_changes_nothing(guarded):
    host = guarded()
    before = host.get("config", headers=bearer(TOKEN)).json()
    assert host.fetch("config?cpu_hz=7", method="POST", body="cpu_hz=7").status == 401
    assert host.get("config", headers=bearer(TOKEN)).json() == before


def test_pprof_sends_the_token_and_shows_a_refusal(guarded):
    host = guarded(PPROF_TOKEN="s3cret", PPROF_HEAP_RATE="1")
    assert Profile.read(host.url("heap").replace("//", "//user:s3cret@")).flat()["load_cache"] > 0
    refused = subprocess.run(["go", "tool", "pprof", "-top", host.url("heap")], text=True,
                             capture_output=True)
    assert re.search("401.*token", refused.stderr, re.IGNORECASE), refused.stderr


def test_the_token_is_never_shown(guarded):
    host = guarded(PPROF_TOKEN=TOKEN, PPROF_LOG="info")
    for route in ("", "config", "processes", "cmdline", "memory", "heap?format=flame", "unknown"):
        assert TOKEN not in host.fetch(route, headers=bearer(TOKEN)).text
        assert TOKEN not in host.fetch(route).text
    assert TOKEN not in host.stderr


@pytest.mark.parametrize("token", [None, "another"])
def test_a_guarded_process_is_not_served_by_a_leader_without_its_token(guarded, token):
    leader = guarded(PPROF_TOKEN=token)
    member = guarded(leader.port)
    assert "other token" in wait_until(lambda: member.stderr, "the member's refusal")
    headers = bearer(token or TOKEN)
    assert [row["pid"] for row in leader.get("processes", headers=headers).json()] == [leader.pid]
    assert leader.fetch(f"heap?pid={member.pid}", headers=headers).status == 404


def test_a_member_that_takes_over_still_asks_for_the_token(guarded):
    leader = guarded()
    member = guarded(leader.port)
    wait_until(lambda: len(leader.get("processes", headers=bearer(TOKEN)).json()) == 2, "a member")
    assert leader.fetch(f"heap?pid={member.pid}").status == 401
    assert leader.finish() == 0
    member.wait_for_port(member.port)
    assert member.fetch("heap").status == 401
    assert member.fetch("heap", headers=bearer(TOKEN)).status == 200


@pytest.mark.parametrize("form", ["{}", "{}\n", "\ufeff{}\r\n", " {} \n\n"])
def test_a_token_file_is_read_once_as_editors_leave_it(guarded, tmp_path, form):
    path = tmp_path / "token"
    path.write_bytes(form.format(TOKEN).encode())
    host = guarded(PPROF_TOKEN_FILE=path)
    path.unlink()
    assert host.fetch("cmdline", headers=bearer(TOKEN)).status == 200
    assert host.fetch("cmdline").status == 401


@pytest.mark.parametrize("make, settings, cause", [
    (lambda path: None, {}, "No such file"),
    (Path.mkdir, {}, "Is a directory"),
    (os.mkfifo, {}, "empty"),
    (lambda path: path.write_text("\n"), {}, "empty"),
    (lambda path: path.write_text(f"{TOKEN}\n{TOKEN}\n"), {}, "one line"),
    (lambda path: path.write_text(TOKEN, encoding="utf-16"), {}, "UTF-16"),
    (lambda path: path.write_text(TOKEN * 1000), {}, "longer than"),
    (lambda path: path.write_text(TOKEN), {"PPROF_TOKEN": TOKEN}, "both set"),
])
def test_a_bad_token_file_means_no_server_and_one_line(launch, tmp_path, make, settings, cause):
    make(tmp_path / "token")
    host = launch(build_host("gallery.c"), wait=False,
                  env={"PPROF_TOKEN_FILE": tmp_path / "token"} | settings)
    host.expect("ready")
    [line] = wait_until(lambda: host.stderr).splitlines()
    assert line.startswith("pprofshim:") and "PPROF_TOKEN_FILE" in line and cause in line
    assert TOKEN not in line
    assert not is_listening(host.port)
    assert host.finish() == 0


@pytest.mark.parametrize("options, settings, variable", [
    ([], {"PPROF_TOKEN": ""}, "PPROF_TOKEN"),
    ([], {"PPROF_TOKEN": ' "" \r'}, "PPROF_TOKEN"),
    ([], {"PPROF_TOKEN_FILE": ""}, "PPROF_TOKEN_FILE"),
    ([], {"PPROF_TOKEN": "", "PPROF_TOKEN_FILE": ""}, "PPROF_TOKEN"),
    ([], {"PPROF_TOKEN": TOKEN, "PPROF_TOKEN_FILE": ""}, "PPROF_TOKEN_FILE"),
    (["--token", ""], {}, "PPROF_TOKEN"),
    (["--token="], {"PPROF_TOKEN": TOKEN}, "PPROF_TOKEN"),
    (["--token-file", ""], {}, "PPROF_TOKEN_FILE"),
])
def test_an_empty_token_means_no_server_and_one_line(launch, tmp_path, options, settings, variable):
    host = launch(*[WRAPPER, *options] if options else [], build_host("gallery.c"), wait=False,
                  shim=not options, env=settings | {"PPROF_DIR": tmp_path})
    host.expect("ready")
    assert not is_listening(host.port)
    assert host.finish() == 0
    [line] = host.stderr.splitlines()
    assert line.startswith(f"pprofshim: {variable} is set but empty") and "not serving" in line
    assert list(tmp_path.glob("heap-*"))


def test_an_empty_token_is_no_fault_where_there_is_no_server(launch):
    host = launch("true", env={"PPROF_TOKEN": "", "PPROF_ADDR": "off"})
    assert host.finish() == 0 and host.stderr == ""
