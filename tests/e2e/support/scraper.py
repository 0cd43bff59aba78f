"""Fetches every endpoint over and over, at high rates, and keeps track of what came back."""

import collections
import contextlib
import gzip
import http.client
import threading
import time

from .pprof import Profile

HIGH_RATES = {"PPROF_CPU_HZ": 1000, "PPROF_HEAP_RATE": "4KiB", "PPROF_MUTEX_FRACTION": 1,
              "PPROF_BLOCK_RATE": 1}

SNAPSHOTS = [
    "", "cmdline", "symbol?0x1000", "config", "processes", "memory",
    "heap", "heap?debug=1", "allocs", "allocs?format=folded", "peak", "peak?debug=1",
    "mmap", "mmap?debug=1", "mutex", "mutex?debug=1", "block", "block?debug=1",
    "goroutine", "goroutine?debug=1", "goroutine?debug=2", "threads?format=flame",
    "threadcreate", "threadcreate?debug=1", "history", "leaks", "heap?ago=0",
    "heap?format=top",
]
CPU = "profile?seconds=1&hz=1000"
TIMED = [CPU, "wall?seconds=1&hz=250", "/debug/fgprof?seconds=1&format=folded", "trace?seconds=0.5",
         "heap?seconds=1", "mutex?seconds=1", "block?seconds=1", "goroutine?seconds=1",
         "faults?seconds=0.5"]
TIMED_BY_DEFAULT = ["profile?seconds=1", "wall?seconds=1", "heap?seconds=1", "block?seconds=1"]


class Scraper:
    """A context that scrapes `host`. While `strict`, anything but a whole 200 is an error.

    `by_default`, it asks for no trace, and for no rate other than the default.
    """

    def __init__(self, host, by_default=False):
        self._timed = TIMED_BY_DEFAULT if by_default else TIMED
        self.cpu = self._timed[0]
        self.host = host
        self.strict = True
        self.errors = []
        self.replies = collections.Counter()
        self._latest = {}
        self._stopping = False
        self._running = threading.Event()
        self._running.set()
        lanes = [*([route] for route in self._timed), SNAPSHOTS]
        self._fetching = [threading.Lock() for _ in lanes]
        self._threads = [threading.Thread(target=self._loop, args=lane, daemon=True)
                         for lane in zip(lanes, self._fetching)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.strict = False
        self._stopping = True

    @contextlib.contextmanager
    def paused(self):
        """A context in which no request is in progress."""
        self._running.clear()
        with contextlib.ExitStack() as held:
            held.callback(self._running.set)
            for lock in self._fetching:
                held.enter_context(lock)
            yield

    def _loop(self, routes, fetching):
        while not self._stopping:
            for route in routes:
                self._running.wait()
                with fetching:
                    self._fetch(route)
                time.sleep(0.003)

    def _fetch(self, route):
        started = time.monotonic()
        try:
            body = self.host.get(route).body
            if body.startswith(b"\x1f\x8b"):
                gzip.decompress(body)
        except (AssertionError, OSError, EOFError, http.client.HTTPException) as error:
            if self.strict:
                self.errors.append(f"{route}: {error!r}")
            time.sleep(0.005)
            return
        self.replies[route] += 1
        self._latest[route] = (started, time.monotonic(), body)

    def unanswered_since(self, moment):
        """The snapshots not yet begun and finished since then, and timed routes not finished."""
        return [route for route in SNAPSHOTS + self._timed
                if self._latest.get(route, (0, 0))[route in self._timed] <= moment]

    def latest(self, route):
        return Profile.unpack(self._latest[route][2])
