"""An ASGI application under uvicorn, with a request that hangs, and clients that time the rest."""
import collections
import contextlib
import socket
import threading
import time

from .client import fetch, free_port, wait_until
from .paths import HOSTS
from .process import Process

STORE = HOSTS / "runtimes/store.py"
HANGING_LINE = STORE.read_text().splitlines().index("    await asyncio.Event().wait()") + 1

# How many clients each endpoint has, and how long it sleeps. Were each child of a gather or of a
# task group counted in full, those two would rank first.
CLIENTS = {"list_orders": (32, 0.7), "compare_prices": (16, 0.6), "reserve_stock": (8, 0.5),
           "export_rows": (4, 0.8), "render_invoice": (2, 0.6), "check_health": (1, 0)}


class Store(Process):
    def __init__(self, loop, **options):
        self._port = free_port()
        self._answers = []
        self._is_over = threading.Event()
        self._clients = []
        self._hung = socket.socket()
        super().__init__("/usr/bin/python3", "-B", "-m", "uvicorn", f"--loop={loop}",
                         f"--port={self._port}", "--no-access-log", "--app-dir", STORE.parent,
                         "store:app", **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.wait_for_port(self._port)
            self._hung.connect(("127.0.0.1", self._port))
            self._hung.sendall(b"GET /charge_card HTTP/1.1\r\nHost: localhost\r\n\r\n")
            for endpoint, (count, _) in CLIENTS.items():
                for _ in range(count):
                    self._clients.append(threading.Thread(target=self._ask, args=[endpoint]))
                    self._clients[-1].start()
            wait_until(lambda: {answer[0] for answer in self._answers} == set(CLIENTS), "answers")
            on_failure.pop_all()

    def _ask(self, endpoint):
        while not self._is_over.wait(0.01):
            start = time.time()
            assert fetch(f"http://127.0.0.1:{self._port}/{endpoint}").status == 200
            self._answers.append((endpoint, start, time.time()))

    def close(self):
        self._is_over.set()
        for client in self._clients:
            client.join()
        self._hung.close()
        super().close()

    def during(self, profile):
        """By endpoint, once closed: the seconds that clients waited, and that it slept for them."""
        first, last = profile.time_nanos / 1e9, (profile.time_nanos + profile.duration_nanos) / 1e9
        waited, slept = collections.Counter(), collections.Counter()
        for endpoint, start, end in self._answers:
            overlap = max(0, min(end, last) - max(start, first))
            waited[endpoint] += overlap
            slept[endpoint] += overlap / (end - start) * CLIENTS[endpoint][1]
        return waited, slept
