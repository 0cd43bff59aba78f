"""An argument that the program has wiped is shown nowhere."""

import gzip
import os
import signal
import time
from pathlib import Path

import pytest

from support import LIBRARY, build_host
from support.known import await_members, members

PASSWORD = "made-up-word"
ROUTES = ["", "cmdline", "processes", "config", "history", "memory", "heap", "heap?debug=1",
          "heap?format=flame", "heap?format=folded", "goroutine?debug=2", "trace?seconds=0.1",
          "profile?seconds=0.1", "wall?seconds=0.1"]


def has_password(body):
    return PASSWORD.encode() in (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body)


def kernel_s(host):
    return Path(f"/proc/{host.pid}/cmdline").read_bytes().removesuffix(b"\0")


def test_cmdline_is_the_title_that_redis_writes_over_its_password(redis):
    server = redis("--requirepass", PASSWORD)
    assert server.get("cmdline").body == kernel_s(server)
    assert not [route for route in ROUTES if has_password(server.get(route).body)]


@pytest.mark.parametrize("words", [["wipes_password", f"--password={PASSWORD}"],
                                   [f"client --password={PASSWORD}"]], ids=["argument", "title"])
def test_a_wiped_password_is_in_no_reply_of_a_group_and_in_no_file(launch, tmp_path, words):
    options = {"executable": build_host("wipes_password.c"), "env": {"PPROF_DIR": tmp_path}}
    leader = launch(*words, **options)
    member = launch(*words, port=leader.port, **options)
    await_members(leader, [leader.pid, member.pid])
    for host in (leader, member):
        host.expect("ready")
        assert leader.get(f"cmdline?pid={host.pid}").body == kernel_s(host)
        assert members(leader)[host.pid]["name"] == "wipes_password"
        assert not [route for route in ROUTES
                    if has_password(leader.get(f"{route}{'&' if '?' in route else '?'}"
                                               f"pid={host.pid}").body)]
    assert leader.fetch(f"processes?process={PASSWORD}").status == 404

    time.sleep(2)  # so that the member leaves its history behind
    assert member.finish() == 0
    await_members(leader, [leader.pid])
    departed = leader.get(f"history?pid={member.pid}").body
    assert b"wipes_password" in departed and not has_password(departed)
    assert leader.finish() == 0
    files = list(tmp_path.iterdir())
    assert files and not [path for path in files if has_password(path.read_bytes())]


def test_a_wiped_password_is_nowhere_in_the_process_s_memory(launch):
    host = launch(build_host("wipes_password.c"), f"--password={PASSWORD}")
    host.expect("ready")
    host.get("cmdline")
    host.popen.send_signal(signal.SIGSTOP)  # so that its mappings hold still
    os.waitpid(host.pid, os.WUNTRACED)
    with open(f"/proc/{host.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{host.pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if rights.startswith("rw"):
                memory.seek(start)
                assert PASSWORD.encode() not in memory.read(end - start), line


def test_without_proc_only_the_program_s_name_is_shown(launch):
    host = launch("unshare", "--mount", "sh", "-c",
                  f'mount -t tmpfs none /proc; LD_PRELOAD={LIBRARY} exec "$@"', "sh",
                  build_host("wipes_password.c"), f"--password={PASSWORD}", shim=False)
    host.expect("ready")
    assert host.get("cmdline").text == members(host)[host.pid]["title"] == "wipes_password"
