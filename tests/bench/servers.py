"""Rows for servers under load: the distribution's, and conda-forge's with allocators linked in."""

import collections
import contextlib
import functools
import getpass
import itertools
import os
import pathlib
import random
import statistics
import struct
import subprocess
import tempfile
import time
import urllib.parse

import bson

from contenders import (BARE, FORGETFUL, GPERFTOOLS, HEAPTRACK, IDLE, JEMALLOC, OTHER_NATIVE,
                        PEERS_HOME, SCRAPE_INTERVAL, SCRAPED, SNAPSHOTS, TRACED, Host, free_port,
                        on_processor)
from table import Target, across_lives, alternate, with_bases

BURST = 0.02
BURSTS_A_LIFE = 38
REPLIES_UNTIL_COMPILED = 20000
VALUE = "v" * 100
# The servers stay this user, because callgrind takes orders from no other.
USER = getpass.getuser()
NGINX = """daemon off; user {user}; pid nginx-{port}.pid; worker_processes 1; events {{}}
http {{
    access_log off; keepalive_requests 100000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; return 200 "$request_uri"; }}
}}"""


def redis_command(bench, port, program="redis-server"):
    return [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "",
            "--logfile", "/dev/null"]


def memcached_command(bench, port):
    return ["memcached", "-l", "127.0.0.1", "-p", str(port), "-u", USER, "-t", "2"]


def nginx_command(bench, port):
    path = bench.scratch / f"nginx-{port}.conf"
    path.write_text(NGINX.format(port=port, user=USER))
    return ["nginx", "-e", "stderr", "-p", bench.scratch, "-c", path]


def node_command(bench, port):
    return ["node", bench.sources / "server.js", str(port)]


def mongod_command(bench, port):
    return [f"{PEERS_HOME}/mongodb/bin/mongod", "--bind_ip", "127.0.0.1", "--port", str(port),
            "--nounixsocket", "--logpath", "/dev/null", "--logappend",
            "--dbpath", tempfile.mkdtemp(dir=bench.scratch)]


def mongod_request(**command):
    """An OP_MSG, in which only the key's # stands for a digit."""
    body = bytes(5) + bson.encode(command | {"$db": "bench"})
    message = struct.pack("<4i", 16 + len(body), 1, 0, 2013) + body
    return urllib.parse.quote(message).replace("%23" * 4, "####")


REDIS_REQUESTS = [f"SET key:##### {VALUE}\r\n", "GET key:#####\r\n"]
CONDA_REDISES = {"redis-7": "redis7", "redis-newest": "redis-server", "valkey": "valkey-server"}
LINKED_IN = {
    **{name: (functools.partial(redis_command, program=f"{PEERS_HOME}/{package}/bin/redis-server"),
              REDIS_REQUESTS) for name, package in CONDA_REDISES.items()},
    "mongod": (mongod_command, [
        mongod_request(update="keys", updates=[
            {"q": {"_id": "####"}, "u": {"value": VALUE, "version": "####"}, "upsert": True}]),
        mongod_request(find="keys", filter={"_id": "####"})]),
} if os.path.isdir(f"{PEERS_HOME}/mongodb") else {}
SERVERS = {
    **LINKED_IN,
    "redis": (redis_command, REDIS_REQUESTS),
    "memcached": (memcached_command,
                  [f"set key:##### 0 0 {len(VALUE)}\r\n{VALUE}\r\n", "get key:#####\r\n"]),
    "nginx": (nginx_command, ["GET /##### HTTP/1.1\r\nHost: localhost\r\n\r\n"]),
    "node": (node_command, ["GET /orders/##### HTTP/1.1\r\nHost: localhost\r\n\r\n"]),
}

Burst = collections.namedtuple("Burst", "replies seconds latency cpu_so_far")


class Server(Host):
    """The server and the shim's thread have one processor, and the client another."""

    def __init__(self, bench, contender, name):
        command, self.requests = SERVERS[name]
        self.service_port = free_port()
        self.generator = [bench.build / "bench/load", str(self.service_port)]
        self.client = None
        self.pids = []
        self.warm_replies = REPLIES_UNTIL_COMPILED if name == "node" else 0
        with on_processor(0):
            super().__init__(bench, contender, command(bench, self.service_port))

    def __exit__(self, *exception):
        if self.client:
            self.client.communicate()
        super().__exit__(*exception)

    def load(self, seconds):
        print(seconds, file=self.client.stdin, flush=True)
        replies, elapsed, latency = map(float, self.client.stdout.readline().split())
        return Burst(replies, elapsed, latency / 1e9, self.cpu_seconds(self.pids))

    def warm(self):
        self.await_port(self.service_port)
        self.watch()
        with on_processor(-1):
            self.client = subprocess.Popen([*self.generator, *self.requests], text=True,
                                           stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        replies = self.load(0.3).replies
        while replies < self.warm_replies:
            replies += self.load(BURST).replies
        self.pids = list(self.members())
        if self.contender is SCRAPED:
            for route in SNAPSHOTS:
                self.get(route)
        return self


def throughput(bursts):
    return statistics.geometric_mean(burst.replies / burst.seconds for burst in bursts)


def latency(bursts):
    return statistics.geometric_mean(burst.latency for burst in bursts)


def cpu_a_request(bursts):
    """This counts what the server does between its bursts too."""
    return ((bursts[-1].cpu_so_far - bursts[0].cpu_so_far)
            / sum(burst.replies for burst in bursts[1:]))


def in_turn(bench, name, contenders, lives):
    """[{contender: its bursts} a life], from servers that are all up and loaded in turn."""
    # Scrapes keep time by the scraped server's own load, and so fall in its own bursts.
    period = round(SCRAPE_INTERVAL / BURST)
    is_scrape_due = itertools.cycle(n == period // 2 for n in range(period))

    def life():
        with contextlib.ExitStack() as stack:
            everyone = with_bases(contenders)
            servers = {contender: stack.enter_context(Server(bench, contender, name)).warm()
                       for contender in random.sample(everyone, len(everyone))}

            def burst(contender):
                if contender is SCRAPED and next(is_scrape_due):
                    servers[contender].scrape()
                return servers[contender].load(BURST)

            return alternate(contenders, burst, BURSTS_A_LIFE)

    return [life() for _ in range(bench.rounds(lives))]


def serve(bench, name, peers=(), limits=(1.01, 1.015)):
    """`limits` are those of the CPU time a request, idle and scraped."""
    ours = in_turn(bench, name, (IDLE, SCRAPED), 16)
    limits = dict(zip((IDLE, SCRAPED), limits))
    bench.table.ratios(f"{name} throughput", across_lives(ours, throughput), "k/s",
                       {contender: Target(round(1 / limit, 3), at_least=True)
                        for contender, limit in limits.items()})
    bench.table.ratios(f"{name} throughput",
                       across_lives(in_turn(bench, name, bench.peers(peers), 2), throughput),
                       "k/s", {})
    bench.table.ratios(f"{name} p99 latency", across_lives(ours, latency), "us",
                       {SCRAPED: Target(1.05)})
    bench.table.ratios(f"{name} CPU time a request", across_lives(ours, cpu_a_request), "us",
                       {contender: Target(limit) for contender, limit in limits.items()})


def redis(bench):
    """The idle line bounds the cost of the I/O hooks, since it includes every other hook too."""
    serve(bench, "redis", (GPERFTOOLS, *OTHER_NATIVE, JEMALLOC, HEAPTRACK))


def memcached(bench):
    serve(bench, "memcached", (GPERFTOOLS, *OTHER_NATIVE, HEAPTRACK))


def nginx(bench):
    """gperftools and heaptrack see nothing of a forked worker, so they have no line."""
    serve(bench, "nginx")


def node(bench):
    serve(bench, "node", limits=(1.02, 1.04))


def traced(bench):
    lives = in_turn(bench, "memcached", (TRACED,), 4)
    bench.table.ratios("memcached throughput", across_lives(lives, throughput), "k/s",
                       {TRACED: Target(0.9, at_least=True)})


def scrape(bench):
    with Server(bench, SCRAPED, "redis") as server:
        server.warm()
        costs = []
        for _ in range(bench.rounds(10)):
            server.load(0.1)
            before = server.cpu_seconds()
            server.get("heap")
            costs.append(server.cpu_seconds() - before)
    bench.table.amount("repeated heap scrape of redis: CPU", SCRAPED.name, costs, "ms",
                       Target(10))


def memory_scraped(bench):
    def run(contender):
        with Server(bench, contender, "redis") as server:
            # One hundred keys, so that redis's own size doesn't depend on its speed.
            server.requests = [request.replace("#####", "##") for request in server.requests]
            server.warm()
            for _ in range(2):
                if contender is SCRAPED:
                    for route in (*SNAPSHOTS, "profile?seconds=1"):
                        server.in_background(route)
                server.load(1.2 if contender is SCRAPED else 0.1)
            return server.memory()

    figures = alternate((SCRAPED,), run, bench.rounds(3))
    bench.table.excess("resident memory of redis, over bare", SCRAPED.name, figures[BARE],
                       figures[SCRAPED], "MB", Target(16))


def shim_seconds(server):
    """The CPU time of the shim's own thread."""
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for task in pathlib.Path(f"/proc/{server.process.pid}/task").iterdir()
               if (task / "comm").read_text() == "pprofshim\n")


def history(bench):
    def run(contender):
        with Server(bench, contender, "redis") as server:
            server.requests = [request.replace("#####", "##") for request in server.requests]
            server.warm().load(1)
            began, before = time.monotonic(), shim_seconds(server)
            server.load(6 if contender is IDLE else 0.1)
            return server.memory(), (shim_seconds(server) - before) / (time.monotonic() - began)

    rounds = range(bench.rounds(3))
    sizes, shares = zip(*(run(IDLE) for _ in rounds))
    bench.table.excess("memory of redis, over no history", IDLE.name,
                       [run(FORGETFUL)[0] for _ in rounds], sizes, "MB", Target(2.097))
    bench.table.amount("share of a processor", IDLE.name, shares, "%", Target(0.1))


ROWS = {"history": history, "redis": redis, "memcached": memcached, "nginx": nginx, "node": node,
        "traced": traced, "scrape": scrape, "memory-scraped": memory_scraped,
        **{f"linked/{name}": functools.partial(serve, name=name) for name in LINKED_IN}}
