"""A command under the shim, or bare, in a process group of its own."""

import contextlib
import os
import queue
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from .client import fetch, free_port, is_listening, wait_until
from .hosts import OUTPUT
from .paths import LIBRARY
from .pprof import Profile

RUNNER = shlex.split(os.environ.get("PPROFSHIM_RUNNER", ""))
NOBODY = 65534


def unprivileged():
    """Options for Process or subprocess that give up root, if we have it."""
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


class Process:
    """Starts `command` with the shim on a free port, and waits for that port unless wait=False.

    env      additions to the environment; None removes a variable. With a PPROF_ADDR of its own
             and no `port`, a test does its own waiting.
    shim     False runs the command bare.
    preload  libraries to load after the shim.
    options  go to subprocess.Popen.
    """

    def __init__(self, *command, env=None, shim=True, wait=True, port=None, library=LIBRARY,
                 preload=(), **options):
        env = env or {}
        wait = wait and shim and (port or "PPROF_ADDR" not in env)
        self.command = [str(word) for word in command]
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.lines = []
        self._unread = queue.SimpleQueue()
        self._stderr = tempfile.TemporaryFile("a+b")

        assert not shim or Path(library).exists(), f"{library} is not built"
        libraries = ":".join(map(str, [library, *preload] if shim else preload))
        settings = {name: value for name, value in os.environ.items()
                    if not name.startswith("PPROF_")}
        settings |= {"PPROF_ADDR": self.address, "LD_PRELOAD": libraries or None} | env
        settings = {name: str(value) for name, value in settings.items() if value is not None}
        prefix = []
        if RUNNER and Path(self.command[0]).is_relative_to(OUTPUT):
            # The emulator is a native program: only its guest may see LD_PRELOAD.
            prefix = [*RUNNER, "-E", "LD_PRELOAD=" + settings.pop("LD_PRELOAD", "")]

        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._stderr}
        self.popen = subprocess.Popen(prefix + self.command, env=settings, start_new_session=True,
                                      **streams | options)
        self.pid = self.popen.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        if wait:
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(self.close)
                self.wait_for_port(self.port)
                on_failure.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _read(self):
        with self.popen.stdout or contextlib.nullcontext(()) as stream:
            for raw in stream:
                self.lines.append(raw.decode(errors="replace").removesuffix("\n"))
                self._unread.put(self.lines[-1])
        self._unread.put(None)

    def describe(self):
        status = "is running" if self.popen.poll() is None else f"ended ({self.popen.returncode})"
        return (f"{shlex.join(self.command)} {status}\n"
                f"stdout: {self.lines[-20:]}\nstderr: {self.stderr[-4000:]}")

    @property
    def stderr(self):
        descriptor = self._stderr.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for_port(self, port):
        def is_up():
            # A daemon's first process ends with 0, and its child serves.
            assert not self.popen.poll(), self.describe()
            return is_listening(port)
        wait_until(is_up, f"{self.command[0]} to listen on {port}")

    def send(self, line=""):
        self.popen.stdin.write(line.encode() + b"\n")
        self.popen.stdin.flush()

    def read_line(self, timeout=60):
        try:
            line = self._unread.get(timeout=timeout)
        except queue.Empty:
            raise AssertionError(f"no line in {timeout} s: {self.describe()}") from None
        assert line is not None, f"no more output: {self.describe()}"
        return line

    def expect(self, prefix, timeout=60):
        """Reads the next line, which must start with `prefix`, and returns the rest of it."""
        line = self.read_line(timeout)
        assert line.startswith(prefix), f"expected {prefix!r}: {self.describe()}"
        return line[len(prefix):].strip()

    def ask(self, line, timeout=60):
        self.send(line)
        return self.read_line(timeout)

    def finish(self, timeout=60):
        """Closes stdin and returns the exit status, after which `lines` holds all the output."""
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()
        try:
            status = self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"no exit in {timeout} s: {self.describe()}") from None
        self._reader.join(timeout)
        return status

    def close(self):
        if self._stderr.closed:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.finish(10)
        # pytest shows this when the test has failed.
        sys.stderr.write(self.stderr[-4000:])
        self._stderr.close()

    def status(self, field):
        """A number from /proc/PID/status, such as Threads, or VmRSS in KiB."""
        for line in Path(f"/proc/{self.pid}/status").read_text(errors="replace").splitlines():
            if line.startswith(field + ":"):
                return int(line.split()[1])
        raise AssertionError(f"no {field}: {self.describe()}")

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def url(self, route=""):
        """`route` is under /debug/pprof/ unless it starts with a slash."""
        return f"http://{self.address}{'' if route.startswith('/') else '/debug/pprof/'}{route}"

    def fetch(self, route="", **options):
        return fetch(self.url(route), **options)

    def get(self, route="", **options):
        """Like fetch, but the reply must be a 200."""
        reply = self.fetch(route, **options)
        assert reply.status == 200, f"{route}: {reply.status} {reply.text}"
        return reply

    def profile(self, route, *flags):
        """What `go tool pprof` makes of the route."""
        return Profile.read(self.url(route), *flags)
