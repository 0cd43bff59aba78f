"""Thread dumps, and what /proc says of the same threads."""

import collections
import re
from pathlib import Path

from . import build_host, build_plugin, wait_until
from .known import Known

Thread = collections.namedtuple("Thread", "id state header frames creator")
HEADER = re.compile(r"goroutine (\d+) \[(([^,\](]+?) \([^,\]]*)(?:, \d+ minutes)?\]:")
NAMELESS_HEADER = re.compile(r"goroutine (\d+) \[(([^,\](]+))\]:")
FRAME = re.compile(r"([^()\n]+)\(\.\.\.\)\n\t(.+):(\d+) \+0x[0-9a-f]+\n")
CREATOR = re.compile(r"created by (.+) in goroutine (\d+)\n\t(.+):(\d+) \+0x[0-9a-f]+\n")


def parse(dump, header_pattern=HEADER):
    """The threads of a debug=2 dump by id, held to the grammar that Go's stack parsers expect."""
    threads = {}
    for block in dump.strip("\n").split("\n\n"):
        if re.fullmatch(r"# .*\.", block):
            continue
        first, _, rest = (block + "\n").partition("\n")
        header = header_pattern.fullmatch(first)
        assert header, block
        frames = []
        while frame := FRAME.match(rest):
            frames.append((frame[1], frame[2], int(frame[3])))
            rest = rest[frame.end():]
        creator = CREATOR.fullmatch(rest)
        assert frames and (creator or not rest), block
        threads[int(header[1])] = Thread(int(header[1]), header[3], header[2], frames, creator)
    return threads


def tasks(host):
    """{name: /proc/PID/task/TID}"""
    return {(task / "comm").read_text().strip(): task
            for task in Path(f"/proc/{host.pid}/task").iterdir()}


def await_asleep(host, names):
    """Waits until the named threads are asleep, and returns their ids."""
    def asleep():
        found = tasks(host)
        return all(name in found and "State:\tS" in (found[name] / "status").read_text()
                   for name in names) and found
    found = wait_until(asleep, f"{names} to wait")
    return {name: int(found[name].name) for name in names}


def dump(host, has_names=True):
    return parse(host.get("goroutine?debug=2").text, HEADER if has_names else NAMELESS_HEADER)


def functions(thread):
    return [frame[0] for frame in thread.frames]


class BlockedInIo(Known):
    """A busy host with a thread blocked in each of CALLS. `first` are scenes to play before."""

    CALLS = ("read", "write", "recv", "accept")

    def __init__(self, *first, **options):
        super().__init__(build_host("known/io.c", build_plugin("known/io_plugin.c")), **options)
        self.play(*first, "chatter", "block")
        self.ids = await_asleep(self, self.CALLS)

    def hooks_have_jumped(self):
        """True if there is no room for a hook's frame between the callers and the kernel."""
        bottoms, found = self.play("bottoms"), tasks(self)
        [answer] = {bottoms[name] - int((found[name] / "syscall").read_text().split()[-2], 16) < 160
                    for name in self.CALLS}
        return answer
