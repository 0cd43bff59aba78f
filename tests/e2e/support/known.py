"""For tests that compare a profile with the work that a host in tests/hosts/known/ says it did.

Each statistical check here fails a correct profiler less than once in 10^9 runs.
"""

import contextlib
import fnmatch
import http.client
import math
import re
import select
import socket
import time
from pathlib import Path

from . import HOSTS, Process, Profile, build_host, wait_until

SURPRISE = math.log(2e9)
MIB = 1 << 20
DEFAULT_RATE = 512 << 10
# For a check whose tolerance assumes every sample. What the budget drops depends on the load.
UNTHINNED = {"PPROF_BUDGET": "off"}
PYTHON = "/usr/bin/python3"
# The second command keeps the shell from replacing itself.
SHELL = ["bash", "-c", '"$@"; exit', "bash"]


def command(source):
    if isinstance(source, Path):
        return [source]
    if source.endswith(".py"):
        return [PYTHON, HOSTS / "known" / source]
    return [build_host("known/" + source)]


class Known(Process):
    def __init__(self, source, prefix=(), **options):
        super().__init__(*prefix, *command(source), **options)
        self.expect("ready")

    def play(self, *scenes):
        """Plays each scene to its end, and returns the figures that they report."""
        words = " ".join(map(self.ask, scenes)).split()
        return {name: int(value) for name, value in (word.split("=") for word in words)}


def await_idle(host):
    """Waits until every thread is asleep. A host answers before its threads reach their waits."""
    def is_idle():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a thread was ending
            return all("State:\tS" in status.read_text()
                       for status in Path(f"/proc/{host.pid}/task").glob("*/status"))

    wait_until(is_idle, "the host to be idle")


def wakes_in_a_second(host, name="*"):
    """How often the threads with such a name have woken."""
    def wakes():
        statuses = map(Path.read_text, Path(f"/proc/{host.pid}/task").glob("*/status"))
        return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])
                   for status in statuses if fnmatch.fnmatch(status.split()[1], name))

    before = wakes()
    time.sleep(1)
    return wakes() - before


def line_of(source, marker):
    """The number of the line that ends in `// here: MARKER`."""
    lines = (HOSTS / "known" / source).read_text().splitlines()
    return 1 + next(n for n, line in enumerate(lines) if line.endswith("// here: " + marker))


def shim_mebibytes(host):
    report = host.get(f"memory?pid={host.pid}").text
    return float(re.search(r"^pprofshim +([\d.]+) MiB", report, re.MULTILINE)[1])


@contextlib.contextmanager
def recording(host, *routes, host_ends=False):
    """Timed requests that span the whole body. Yields a list, which then gets their profiles.

    A route without `seconds` ends with the body, however long a busy machine makes that. With
    `host_ends`, the body waits for the host to exit or exec, which is what ends the requests.
    """
    with contextlib.ExitStack() as stack:
        connections, open_ended = [], []
        for route in routes:
            connection = http.client.HTTPConnection(host.address, timeout=60)
            stack.callback(connection.close)
            if "seconds=" not in route:
                route += ("&" if "?" in route else "?") + "seconds=600"
                open_ended.append(connection)
            connection.request("GET", "/debug/pprof/" + route)
            connections.append(connection)
        # The server takes requests in order, and this one too visits every member of a group.
        host.get("processes")
        time.sleep(0.1)
        profiles = []
        yield profiles
        early, _, _ = select.select([connection.sock for connection in connections], [], [], 0)
        for connection in [] if host_ends else open_ended:
            connection.sock.shutdown(socket.SHUT_WR)
        replies = [connection.getresponse() for connection in connections]
        bodies = [reply.read() for reply in replies]
        assert [reply.status for reply in replies] == [200] * len(routes), bodies
        assert host_ends or not early, "the profile ended before the work did"
        profiles.extend(map(Profile.read, bodies))


def assert_sampled(estimate, count, size, rate=DEFAULT_RATE):
    """That `estimate` bytes is believable for `count` blocks of `size`, by Chernoff's bound."""
    chance = -math.expm1(-size / rate)
    seen = round(estimate / size * chance) / count
    message = f"{estimate} bytes for {count} x {size} = {count * size}, at a rate of {rate}"
    assert 0 <= seen <= 1, message
    divergence = sum(share * math.log(share / max(expected, 1e-300))
                     for share, expected in ((seen, chance), (1 - seen, 1 - chance)) if share)
    assert count * divergence < SURPRISE, message


def sampling_error(total, weight):
    """Bernstein's bound for a sum of independent samples, none of which weighs over `weight`."""
    return math.sqrt(2 * total * weight * SURPRISE) + 2 / 3 * weight * SURPRISE


def matching(profile, pattern):
    """The total of the samples that have a function matching `pattern`, in the default column."""
    kind = profile.default_sample_type or profile.sample_types[-1][0]
    return sum(sample.values[kind] for sample in profile.samples
               if any(re.search(pattern, name) for name in sample.functions))


def top(profile, kind=None):
    return profile.flat(kind).most_common(1)[0][0]


def is_made_up(function):
    return function.startswith("[") and function.endswith("]")


def configure(host, **rates):
    return host.get("config?" + "&".join(f"{name}={value}" for name, value in rates.items()),
                    method="POST").json()


def members(host):
    with contextlib.suppress(ConnectionError):
        return {entry["pid"]: entry for entry in host.get("processes").json()}
    return {}


def await_members(host, pids):
    wait_until(lambda: members(host).keys() == set(pids), f"the group to be {pids}")
