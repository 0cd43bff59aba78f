"""Execution traces as the real `go tool trace` understands them, in Go 1.22 and later."""

import contextlib
import dataclasses
import functools
import re
import subprocess

from .client import free_port, is_listening, wait_until
from .pprof import Profile, go_tool_path


def _tool():
    return go_tool_path("trace")


@functools.cache
def _parse_flag():
    usage = subprocess.run([_tool(), "-h"], capture_output=True, text=True).stderr
    return "-d=1" if "-d=int" in usage else "-d=parsed"


def parse(path, output=subprocess.PIPE):
    return subprocess.run([_tool(), _parse_flag(), path], stdout=output, stderr=subprocess.PIPE,
                          errors="replace", timeout=100)


@dataclasses.dataclass
class Event:
    thread: int
    time: int
    line: str
    stack: list  # function names, leaf first


class Trace:
    """The file at `path`, which Go must accept to its end unless `is_whole` is false."""

    def __init__(self, path, is_whole=True):
        self.path = path
        result = parse(path)
        assert result.returncode == 0 or not is_whole, result.stderr[:2000]
        self.text = result.stdout

    def events(self, pattern):
        """Those whose first line matches."""
        for text in self.text.removeprefix("M=").split("\nM="):
            line = text.partition("\n")[0]
            if re.search(pattern, line):
                stack = re.findall(r"^\t(.*) @ 0x", text.partition("\nStack=")[2], re.MULTILINE)
                yield Event(int(line.split()[0]), int(re.search(r"Time=(\d+)", line)[1]), line,
                            stack)

    def threads(self):
        """The name of each, by its id."""
        found = re.findall(r"GoID=(\d+) NotExist->.*\nTransitionStack=\n\t(.*) @", self.text)
        return {int(thread): name for thread, name in found}

    def notes(self):
        return re.findall(r'Category="pprofshim" Message="(.*)"', self.text)

    def seconds(self):
        return int(re.findall(r"Time=(\d+)", self.text[-20000:])[-1]) / 1e9

    def profile(self, kind):
        """`kind` is sync, net, syscall or sched."""
        return Profile.unpack(subprocess.run([_tool(), f"-pprof={kind}", self.path], check=True,
                                             capture_output=True, timeout=100).stdout)

    @contextlib.contextmanager
    def viewer(self):
        """Serves the viewer's pages, and yields their URL."""
        port = free_port()
        # With no PATH it finds no browser to open.
        with subprocess.Popen([_tool(), f"-http=127.0.0.1:{port}", self.path], env={},
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: is_listening(port), "the viewer")
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()
