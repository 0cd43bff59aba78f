"""The distribution's own servers under the shim, each with a load whose every answer is checked.

    server = redis("--io-threads", "2", env={"PPROF_HEAP_RATE": "4k"})
    with server.under_load():
        profile = server.profile("profile?seconds=2")
    assert server.stop() == 0

Each is a Process. `service_port` is the program's port, and `port` remains the shim's.
"""

import concurrent.futures
import contextlib
import functools
import gzip
import http.client
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

from .client import free_port, wait_until
from .paths import public_directory, public_library
from .process import Process, unprivileged


@contextlib.contextmanager
def repeating(*steps):
    """Calls each step over and over on a thread of its own, and raises what any of them raised."""
    done = threading.Event()

    def repeat(step):
        step()
        while not done.is_set():
            step()

    with concurrent.futures.ThreadPoolExecutor(len(steps)) as pool:
        futures = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
    for future in futures:
        future.result()


def _run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=60, cwd="/", **options)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


def _records(count):
    """Keys of a bounded set, so that the server's memory levels off, with fresh values."""
    return {f"key{threading.get_native_id()}-{index}": os.urandom(random.randint(1, 900)).hex()
            for index in range(count)}


class Service(Process):
    STOP_SIGNAL = signal.SIGTERM

    def __init__(self, *arguments, **options):
        self._resources = contextlib.ExitStack()
        self.directory = self._resources.enter_context(public_directory())
        self.service_port = free_port()
        if options.get("shim", True):
            options.setdefault("library", public_library())
        options.setdefault("cwd", self.directory)
        super().__init__(*self.prepare(), *arguments, **options)
        try:
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def wait_until_ready(self):
        self.wait_for_port(self.service_port)

    def under_load(self, clients=1):
        """A context in which `clients` threads repeat `work`, one checked round of load."""
        return repeating(*[self.work] * clients)

    def stop(self):
        """Shuts down in the program's orderly way, and returns its exit status."""
        self.popen.send_signal(self.STOP_SIGNAL)
        return self.finish()

    def close(self):
        # Killing would leave PostgreSQL's children, which have sessions of their own, behind.
        with self._resources, contextlib.suppress(subprocess.TimeoutExpired):
            self._resources.callback(super().close)
            self.popen.send_signal(self.STOP_SIGNAL)
            self.popen.wait(5)

    @contextlib.contextmanager
    def connect(self):
        with socket.create_connection(("127.0.0.1", self.service_port), 60) as connection:
            with connection.makefile("rwb") as stream:
                yield stream

    def exchange(self, requests, expected):
        with self.connect() as stream:
            stream.write("".join(requests).encode())
            stream.flush()
            expected = "".join(expected).encode()
            assert stream.read(len(expected)) == expected


class Redis(Service):
    SCRIPT = "local sum = 0 for i = 1, 200000 do sum = sum + i end return sum"

    def prepare(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", self.service_port, "--save", ""]

    def wait_until_ready(self):
        """It listens before it has finished starting, and sets its title in between."""
        super().wait_until_ready()
        assert self.call("PING")

    def call(self, *words):
        return _run("redis-cli", "-p", self.service_port, *words).strip()

    def work(self):
        records = _records(200).items()
        self.exchange([f"SET {key} {value}\r\n" for key, value in records],
                      ["+OK\r\n"] * len(records))
        self.exchange([f"GET {key}\r\n" for key, _ in records],
                      [f"${len(value)}\r\n{value}\r\n" for _, value in records])
        self.exchange([f'EVAL "{self.SCRIPT}" 0\r\n'], [":20000100000\r\n"])

    def save(self):
        """A BGSAVE, which forks, with its file verified."""
        assert self.call("BGSAVE") == "Background saving started"
        wait_until(lambda: "rdb_bgsave_in_progress:0" in self.call("INFO", "persistence"), "BGSAVE")
        assert "rdb_last_bgsave_status:ok" in self.call("INFO", "persistence")
        _run("redis-check-rdb", self.directory / "dump.rdb")


class Memcached(Service):
    def prepare(self):
        return ["memcached", "-l", "127.0.0.1", "-p", self.service_port, "-u", "nobody", "-m", 256]

    def work(self):
        records = _records(200).items()
        self.exchange([f"set {key} 0 0 {len(value)}\r\n{value}\r\n" for key, value in records],
                      ["STORED\r\n"] * len(records))
        self.exchange([f"get {key}\r\n" for key, _ in records],
                      [f"VALUE {key} 0 {len(value)}\r\n{value}\r\nEND\r\n"
                       for key, value in records])


class Nginx(Service):
    """A master and two workers, which compress a page for every request."""

    PAGE = random.Random(1).randbytes(100_000).hex().encode()

    def prepare(self):
        (self.directory / "page.html").write_bytes(self.PAGE)
        temporary = "".join(f"{kind}_temp_path {kind};"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.directory / "nginx.conf").write_text(f"""
            daemon off; worker_processes 2; pid nginx.pid; error_log stderr;
            events {{}}
            http {{
                access_log off; gzip on; gzip_comp_level 6; {temporary}
                server {{ listen 127.0.0.1:{self.service_port} reuseport; root .; }}
            }}""")
        return [shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-p", self.directory,
                "-c", "nginx.conf"]

    def work(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.service_port, timeout=60)
        with contextlib.closing(connection):
            connection.request("GET", "/page.html", headers={"Accept-Encoding": "gzip"})
            assert gzip.decompress(connection.getresponse().read()) == self.PAGE


class Postgres(Service):
    """A new cluster, run by an unprivileged user. Every query gets a backend of its own."""

    STOP_SIGNAL = signal.SIGINT

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **unprivileged() | options)

    @staticmethod
    @functools.cache
    def tool(name):
        return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))

    def prepare(self):
        data = self.directory / "data"
        _run(self.tool("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "postgres", data,
             **unprivileged())
        return [self.tool("postgres"), "-D", data, "-F", "-h", "127.0.0.1", "-p", self.service_port,
                "-k", self.directory]

    def client(self, name):
        """The start of a command line for psql, pgbench and the like."""
        return [str(self.tool(name)), "-h", "127.0.0.1", "-p", str(self.service_port),
                "-U", "postgres"]

    def wait_until_ready(self):
        super().wait_until_ready()
        wait_until(lambda: subprocess.call([*self.client("pg_isready"), "-q"]) == 0, "PostgreSQL")

    def query(self, sql):
        return _run(*self.client("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql).strip()

    def work(self):
        rows = random.randint(40_000, 60_000)
        assert self.query(f"""
            CREATE TEMPORARY TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, {rows}) n;
            SELECT count(DISTINCT md5), sum(n) FROM t""") == f"{rows}|{rows * (rows + 1) // 2}"
