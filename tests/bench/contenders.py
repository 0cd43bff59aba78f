"""The ways a host can be run, and a running host."""

import collections
import contextlib
import dataclasses
import glob
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.request


@dataclasses.dataclass(frozen=True)
class Contender:
    name: str
    preload: str = ""
    settings: tuple = ()
    # An allocator's profiler is compared with that allocator, not with glibc's.
    base: "Contender" = None
    # The request that is kept in flight while the host runs.
    watch: str = ""
    # For a profiler that starts the program itself: its words, given the program's.
    launcher: object = None


SHIM = "{library}"
SETTINGS = (("PPROF_ADDR", "127.0.0.1:{port}"),)

BARE = Contender("bare")
IDLE = Contender("shim idle", SHIM, SETTINGS, BARE)
SCRAPED = Contender("shim scraped", SHIM, SETTINGS, BARE, "profile?seconds=14")
TRACED = Contender("shim traced", SHIM, SETTINGS, BARE, "trace?seconds=5")
FORGETFUL = Contender("shim, no history", SHIM, (*SETTINGS, ("PPROF_HISTORY", "0")))
UNWATCHED = Contender("lock profiles off", SHIM,
                      (*SETTINGS, ("PPROF_MUTEX_FRACTION", "0"), ("PPROF_BLOCK_RATE", "0")), BARE)
FLOOR = Contender("floor", "{build}/bench/floor.so", base=BARE)
GPERFTOOLS = Contender("gperftools CPU", "libprofiler.so.0", (("CPUPROFILE", "{output}"),), BARE)
TCMALLOC = Contender("tcmalloc sampling", "libtcmalloc.so.4",
                     (("TCMALLOC_SAMPLE_PARAMETER", "524288"),),
                     Contender("tcmalloc", "libtcmalloc.so.4"))
JEMALLOC = Contender("jemalloc profiler", "libjemalloc.so.2", (("MALLOC_CONF", "prof:true"),),
                     Contender("jemalloc", "libjemalloc.so.2"))
HEAPTRACK = Contender("heaptrack", "/usr/lib/heaptrack/libheaptrack_preload.so",
                      (("DUMP_HEAPTRACK_OUTPUT", "{output}"),), BARE)
PEERS = (GPERFTOOLS, TCMALLOC, JEMALLOC, HEAPTRACK)
PEERS_HOME = os.environ.get("RUNTIMES_HOME", "")
ASYNC_PROFILER = Contender("async-profiler", os.environ.get("ASYNC_PROFILER", ""),
                           (("ASPROF_COMMAND", "start,event=cpu,file={output}.collapsed"),), BARE)
PY_SPY = Contender("py-spy", base=BARE, launcher=lambda command, output: [
    f"{PEERS_HOME}/py-spy/bin/py-spy", "record", "--format=raw", "-o", output, "--", *command])
MEMRAY = Contender("memray", settings=(
    ("PYTHONPATH", "".join(glob.glob(f"{PEERS_HOME}/memray/lib/python3.??/site-packages"))),
), base=BARE, launcher=lambda command, output: [
    command[0], "-m", "memray", "run", "-q", "-o", output, *command[1:]])

# The peers that Debian lacks are measured where they are there.
OTHER_NATIVE = [ASYNC_PROFILER] if ASYNC_PROFILER.preload else []
OTHER_PYTHON = [peer for peer in (PY_SPY, MEMRAY) if os.path.isdir(f"{PEERS_HOME}/{peer.name}")]

SNAPSHOTS = ("allocs", "block", "goroutine", "mutex")
SCRAPE_INTERVAL = 15
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port(recent=collections.deque(maxlen=1000)):
    """Never one that a host may still have: the kernel knows only of those that are bound."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
            if port not in recent:
                recent.append(port)
                return port


@contextlib.contextmanager
def on_processor(index):
    """What this thread starts meanwhile is confined to one of the processors that it may use."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(allowed)[index]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Host:
    """A command under a contender, with everything that it starts. A context manager."""

    def __init__(self, bench, contender, command, preload_children_only=False, seed=0):
        if bench.is_control:
            contender = BARE
        self.contender = contender
        self.port = free_port()
        self.output = f"{bench.scratch}/output-{self.port}"
        self.fetches = []
        self.closing = False
        self.failure = None
        fields = {"build": bench.build, "library": bench.library, "port": self.port,
                  "output": self.output}
        environment = {name: value.format(**fields) for name, value in contender.settings}
        environment["PATH"] = os.environ["PATH"] + ":/usr/sbin"
        environment["PYTHONHASHSEED"] = str(seed)
        preload = contender.preload.format(**fields)
        if preload_children_only:
            command = [*command, "-p", preload]
        else:
            environment["LD_PRELOAD"] = preload
        if contender.launcher:
            command = contender.launcher(command, self.output)
        self.log = open(self.output + ".log", "w+")
        self.process = subprocess.Popen(
            command, env=environment, cwd=bench.scratch, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=self.log, text=True, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.closing = True
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        for fetch in self.fetches:
            fetch.join()
        self.log.seek(0)
        log = self.log.read()
        self.log.close()
        for path in glob.glob(self.output + "*"):
            os.unlink(path)
        # Without its profiler, a contender would be measured as the bare host.
        if self.failure or "cannot be preloaded" in log or "Invalid conf" in log:
            raise RuntimeError(f"{self.contender.name}: {self.failure or ''} {log}")

    def ready(self):
        if self.process.stdout.readline() != "ready\n":
            raise RuntimeError(f"{self.process.args} did not start under {self.contender.name}")
        return self

    def ask(self, work):
        print(work, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def await_port(self, port):
        deadline = time.monotonic() + 20
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.005)
        raise RuntimeError(f"{self.process.args} did not listen under {self.contender.name}")

    def open(self, route):
        return DIRECT.open(f"http://127.0.0.1:{self.port}/debug/pprof/{route}", timeout=120)

    def get(self, route):
        with self.open(route) as reply:
            return reply.read()

    def in_background(self, route, repeat=False):
        def fetch():
            try:
                while self.get(route) and repeat and not self.closing:
                    pass
            except Exception as error:
                # A host that ends by itself hangs up, but never answers with an error.
                if isinstance(error, urllib.error.HTTPError):
                    self.failure = f"{route}: {error}"

        self.fetches.append(threading.Thread(target=fetch))
        self.fetches[-1].start()

    def watch(self):
        """Keeps the contender's timed request in flight from now on."""
        if self.contender.watch:
            self.await_port(self.port)
            self.in_background(self.contender.watch, repeat=True)

    def scrape(self):
        """Starts one round of a scraper's snapshots, all at once as Alloy asks for them."""
        if self.contender is SCRAPED:
            for route in SNAPSHOTS:
                self.in_background(route)

    def members(self):
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(name)) == self.process.pid:
                    yield int(name)

    def cpu_seconds(self, pids=()):
        # This is the clock that clock_getcpuclockid(pid) names.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids or self.members())

    def memory(self, field="VmRSS"):
        with open(f"/proc/{self.process.pid}/status") as status:
            line = next(line for line in status if line.startswith(field))
        return int(line.split()[1]) * 1024
