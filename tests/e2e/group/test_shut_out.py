"""A second service with the first one's address says that it is shut out, and so does the first."""

import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from support import public_library, unprivileged, wait_until
from support.known import PYTHON

BY_HAND = {"INVOCATION_ID": None}
# systemd tells a unit's first process its own id.
AS_UNIT = ["sh", "-c", 'export SYSTEMD_EXEC_PID=$$ INVOCATION_ID=1 LD_PRELOAD="$0"; exec "$@"']


@pytest.fixture
def holder(launch):
    return launch("cat", library=public_library(), cwd="/", **unprivileged())


def assert_is_the_complaint(text, holder, reason="of another user"):
    [line] = text.splitlines()
    assert line.startswith(f"pprofshim: can't serve on {holder.address} (PPROF_ADDR)")
    assert f"in use by process {holder.pid}, {reason}" in line


@pytest.mark.parametrize("daemon", ["on", "off"])
@pytest.mark.parametrize("env", [BY_HAND, {"INVOCATION_ID": "1"}], ids=["by hand", "in a unit"])
def test_nginx_says_so_before_it_replaces_its_stderr(launch, cleanup, holder, public_path, daemon,
                                                     env):
    (public_path / "nginx.conf").write_text(
        f"daemon {daemon}; pid nginx.pid; error_log error.log; events {{}}")
    nginx = launch(shutil.which("nginx") or "/usr/sbin/nginx", "-e", public_path / "error.log",
                   "-p", public_path, "-c", "nginx.conf", port=holder.port, env=env,
                   library=public_library())
    pid_file = public_path / "nginx.pid"
    master = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "nginx"))
    cleanup.callback(os.killpg, master, signal.SIGKILL)
    wait_until(lambda: Path(f"/proc/{master}/fd/2").readlink().name == "error.log", "its log")
    assert_is_the_complaint(nginx.stderr, holder)
    wait_until(lambda: "nginx (process " in holder.get().text, "the holder's index")
    assert holder.get().text.count("is shut out of this port, because it runs as another user") == 1


@pytest.mark.parametrize("call", ["ctypes.CDLL(None).daemon(0, 1)", "os.fork() or os.setsid()",
                                  "os.dup2(os.dup(2), 2, inheritable=False)"])
def test_a_program_that_detaches_itself_says_so_at_once(launch, holder, call):
    program = launch(PYTHON, "-c", f"import ctypes, os; {call}", port=holder.port, env=BY_HAND)
    assert program.finish() == 0
    assert_is_the_complaint(program.stderr, holder)


def test_the_line_is_not_repeated_and_can_be_silenced(launch, holder):
    programs = [launch(PYTHON, "-c", "import os; os.dup2(os.dup(2), 2); input()", port=holder.port,
                       env=BY_HAND | {"PPROF_LOG": level}) for level in ("error", "off")]
    time.sleep(6.5)  # by now a program that had said nothing would speak
    assert_is_the_complaint(programs[0].stderr, holder)
    assert programs[1].stderr == ""


def test_a_command_whose_child_is_redirected_says_nothing(launch, holder):
    visitor = launch(PYTHON, "-c", "import os; os.wait() if os.fork() else os.dup2(1, 2)",
                     port=holder.port, env=BY_HAND)
    assert visitor.finish() == 0 and visitor.stderr == ""


@pytest.mark.parametrize("first, second, reason", [
    ({}, unprivileged(), "of another user"), (unprivileged(), {}, "of another user"),
    ({"env": {"PPROF_TOKEN": "s3cret"}}, {}, "which has other token")])
def test_a_unit_tells_the_journal_before_its_main_begins(launch, first, second, reason):
    """The journal is a socket, which the server thread can't open again through /proc."""
    holder = launch("cat", library=public_library(), cwd="/", **first)
    journal, stream = socket.socketpair()
    with journal, stream:
        unit = launch(*AS_UNIT, public_library(), PYTHON, "-uc", "input('ready\\n')", shim=False,
                      port=holder.port, stderr=stream, cwd="/", **second)
        unit.expect("ready")
        assert_is_the_complaint(journal.recv(4096, socket.MSG_DONTWAIT).decode(), holder, reason)

    def index():
        return holder.get(headers={"Authorization": "Bearer s3cret"}).text
    wait_until(lambda: f"(process {unit.pid}) is shut out" in index(), "the holder's index")
    unit.close()
    wait_until(lambda: "is shut out" not in index(), "the index to forget it")


def test_the_name_of_a_program_that_is_shut_out_stays_text(launch, holder):
    launch("<script>x", executable=PYTHON, port=holder.port)
    index = wait_until(lambda: "is shut out" in (text := holder.get().text) and text, "the index")
    assert "<script>x" not in index and "x (process" in index
