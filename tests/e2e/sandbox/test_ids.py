"""Our thread is never left with a user, a group or a capability that the program has given up."""

import threading
import time
from pathlib import Path

import pytest

from support import build_host, public_library, wait_until
from support.process import NOBODY

# Runs each line that it reads. `libc` finds libc's own functions, and so passes no hook.
SHELL = """
import ctypes, os, select, sys, threading
libc = ctypes.CDLL("libc.so.6")
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print("ok", flush=True)
"""
DROP = ("libc.setgroups(2, (ctypes.c_uint * 2)(7, 9)); "
        f"libc.setgid({NOBODY}); libc.setuid({NOBODY})")
WAIT = "select.select([], [], [], 0.01)"
FIELDS = ("Uid", "Gid", "Groups", "CapEff", "CapPrm")


@pytest.fixture
def shell(launch):
    def start(*launcher, **options):
        host = launch(*launcher, "/usr/bin/python3", "-c", SHELL, library=public_library(),
                      **options)
        host.expect("ready")
        return host
    return start


def identities(host):
    """Each thread's fields of /proc/PID/status, by its id."""
    found = {}
    for task in Path(f"/proc/{host.pid}/task").iterdir():
        try:
            lines = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
        except OSError:
            continue
        found[int(task.name)] = {field: lines[field].split() for field in FIELDS}
    return found


def are_all_alike(host):
    found = identities(host)
    return all(identity == found[host.pid] for identity in found.values())


@pytest.mark.parametrize("change", [
    DROP,
    f"threading.Thread(target=threading.Event().wait, daemon=True).start(); {DROP}",
    f"libc.prctl(8, 1); {DROP}",  # PR_SET_KEEPCAPS
    f"libc.initgroups(b'nobody', {NOBODY})",
    f"libc.setgid({NOBODY})",
    f"libc.seteuid({NOBODY})",
    f"os.setresuid(7, 9, 9); {WAIT}; libc.setresuid(7, 7, 7)",
], ids=["drop", "threaded", "keeps_capabilities", "groups", "group", "for_a_while", "among_own"])
def test_a_change_that_passes_no_hook_is_followed_though_nobody_asks(shell, change):
    host = shell()
    before = identities(host)
    assert host.ask(change) == "ok"
    wait_until(lambda: are_all_alike(host), "our thread to follow", timeout=10)
    after = identities(host)
    assert after[host.pid] != before[host.pid] and after.keys() >= before.keys()
    assert len(before) == 2 and host.get("cmdline")


def test_no_request_is_answered_with_the_old_user(shell):
    host = shell()
    assert host.ask(DROP) == "ok"
    host.get("cmdline")
    dropped = {"Uid": [str(NOBODY)] * 4, "Gid": [str(NOBODY)] * 4, "Groups": ["7", "9"],
               "CapEff": ["0" * 16], "CapPrm": ["0" * 16]}
    assert list(identities(host).values()) == [dropped, dropped]


def test_following_leaves_the_process_dumpable_if_the_program_made_it_so(shell):
    host = shell()
    assert host.ask(f"{DROP}; libc.prctl(4, 1)") == "ok"  # PR_SET_DUMPABLE
    host.get("cmdline")
    assert host.ask("assert libc.prctl(3) == 1") == "ok"


@pytest.mark.parametrize("obstacle", ["none", "filter", "no_proc"])
def test_no_file_is_written_with_the_old_user(shell, public_path, obstacle):
    launcher = [build_host("hazards/sandbox/confine.c")] * (obstacle == "filter")
    launcher += ["unshare", "--mount"] * (obstacle == "no_proc")
    host = shell(*launcher, env={"PPROF_DIR": public_path, "PPROF_EXCLUDE": "unshare"})
    hide = "assert libc.mount(b'', b'/proc', b'tmpfs', 0, None) == 0; " * (obstacle == "no_proc")
    host.send(f"{hide}{DROP}; os._exit(0)")
    assert host.finish() == 0
    assert {path.stat().st_uid for path in public_path.glob("*.pb.gz")} == {NOBODY}


def test_a_thread_that_may_not_follow_ends_and_returns_at_the_next_wait(shell):
    host = shell(build_host("hazards/sandbox/confine.c"))
    assert host.ask(DROP) == "ok"
    wait_until(lambda: len(identities(host)) == 1, "our thread to end", timeout=10)
    assert host.ask(WAIT) == "ok"
    host.wait_for_port(host.port)
    assert host.get("cmdline") and len(identities(host)) == 2 and are_all_alike(host)


@pytest.mark.parametrize("is_confined", [False, True])
def test_hooked_changes_are_repeated_at_once_by_the_same_thread(shell, is_confined):
    host = shell(*[build_host("hazards/sandbox/confine.c")] * is_confined)
    threads = identities(host).keys()
    replies = []
    asker = threading.Thread(target=lambda: replies.append(host.fetch("profile?seconds=1").status))
    asker.start()
    while asker.is_alive():
        for change in (f"os.setegid({NOBODY})", f"os.seteuid({NOBODY})", "os.seteuid(0)",
                       "os.setgroups([7])", "os.setgroups([])", "os.setregid(0, 0)"):
            assert host.ask(change) == "ok" and are_all_alike(host)
        time.sleep(0.01)
    assert replies == [200] and identities(host).keys() == threads


def test_a_change_does_not_wait_for_a_thread_that_a_filter_has_killed(launch):
    host = launch(build_host("hazards/sandbox/kills_other_threads.c"), library=public_library(),
                  wait=False)
    assert host.finish() == 0
