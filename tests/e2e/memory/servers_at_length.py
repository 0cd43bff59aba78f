"""`make test-servers`: conda-forge's redis, valkey and mongod, whose allocators are linked in.

With default settings, the live heap must be within 15% of the allocator's own count.
"""

import os
import re
import struct
import subprocess
from pathlib import Path

import bson
import pytest

from support import wait_until
from support.allocators import unseen
from support.known import MIB, matching
from support.services import Redis, Service

HOME = Path(os.environ["RUNTIMES_HOME"])
pytestmark = pytest.mark.time_limit(600)


def heap_like_the_allocator_s(server, when):
    heap, allocated = server.profile("heap"), server.allocated()
    admitted = re.search(r"inuse_space has .* margin of ([\d.]+)%", " ".join(heap.comments))
    margin = float(admitted[1]) / 100 if admitted and allocated > 200 * MIB else 0
    print(f"{when}: {heap.total() / MIB:.0f} MiB of {allocated / MIB:.0f} MiB, margin {margin:.0%}")
    assert not unseen(heap)
    assert heap.total() == pytest.approx(allocated, rel=0.15, abs=16 * MIB)
    return heap


class CondaRedis(Redis):
    def __init__(self, package, *arguments):
        self.programs = HOME / package / "bin"
        super().__init__(*arguments)

    def prepare(self):
        return [self.programs / "redis-server", *super().prepare()[1:]]

    def figure(self, name):
        return int(re.search(rf"^{name}:(\d+)", self.call("INFO", "everything"), re.M)[1])

    def allocated(self):
        """jemalloc's stats.allocated, which counts whole size classes and its threads' caches."""
        return int(re.search(r"Allocated: (\d+)", self.call("MEMORY", "MALLOC-STATS"))[1])

    def fill(self):
        """A value nearly fills its size class."""
        subprocess.run([self.programs / "redis-benchmark", "-p", str(self.service_port), "-P", "50",
                        "-n", "800000", "-r", "1000000000", "HSET", "user:__rand_int__", "page",
                        "x" * 2030], check=True, stdout=subprocess.DEVNULL)
        heap = heap_like_the_allocator_s(self, "filled")
        assert matching(heap, "^hsetCommand") > 0.85 * heap.total() > 600 * MIB


REDISES = pytest.mark.parametrize("package", ["redis7", "redis-server", "valkey-server"])


@REDISES
@pytest.mark.parametrize("manner, options", [("SYNC", []), ("ASYNC", ["--io-threads", "2"])])
def test_redis_s_heap_follows_its_data(package, manner, options):
    with CondaRedis(package, *options) as server:
        server.fill()
        with server.under_load():
            assert server.call("BGSAVE") == "Background saving started"
            wait_until(lambda: not server.figure("rdb_bgsave_in_progress"), "BGSAVE", 300)
        assert "rdb_last_bgsave_status:ok" in server.call("INFO", "persistence")
        heap_like_the_allocator_s(server, "saved")
        assert server.call("FLUSHALL", manner) == "OK"
        wait_until(lambda: not server.figure("lazyfree_pending_objects"), "the flush")
        assert matching(heap_like_the_allocator_s(server, "flushed"), "^hsetCommand") < 4 * MIB
        assert server.stop() == 0


def test_a_stripped_redis_is_seen_by_its_exports(tmp_path):
    """Stripping takes away the name of zfree's other half, which most callers call directly."""
    (tmp_path / "bin").mkdir()
    for name in "lib", "bin/redis-benchmark":
        (tmp_path / name).symlink_to(HOME / "redis-server" / name)
    subprocess.run(["strip", HOME / "redis-server/bin/redis-server", "-o",
                    tmp_path / "bin/redis-server"], check=True)
    with CondaRedis(tmp_path) as server:
        server.fill()
        server.call("FLUSHALL", "SYNC")
        heap_like_the_allocator_s(server, "flushed")


@REDISES
def test_redis_s_heap_stays_true_when_defragmentation_moves_its_blocks(package):
    with CondaRedis(package) as server:
        server.fill()
        server.call("EVAL", "for n, key in ipairs(redis.call('KEYS', '*')) do "
                    "if n % 3 == 0 then redis.call('DEL', key) end end", 0)
        # valkey's Lua keeps its garbage in libc's heap, which jemalloc does not count.
        server.call("SCRIPT", "FLUSH", "SYNC")
        assert server.call("CONFIG", "SET", "active-defrag-cycle-min", 50,
                           "active-defrag-cycle-max", 75, "activedefrag", "yes") == "OK"
        wait_until(lambda: server.figure("active_defrag_hits") > 100000
                   and not server.figure("active_defrag_running"), "defragmentation", 300)
        heap_like_the_allocator_s(server, "defragmented")
        server.call("FLUSHALL", "SYNC")
        assert matching(heap_like_the_allocator_s(server, "flushed"), "(?i)hset|defrag") < 4 * MIB


@REDISES
def test_what_a_lua_script_keeps_is_in_redis_s_heap(package):
    with CondaRedis(package) as server:
        server.call("EVAL", "for n = 1, 800000 do "
                    "redis.call('SET', n, string.rep('x', 2030) .. n) end", 0)
        heap = heap_like_the_allocator_s(server, "filled")
        assert matching(heap, "^eval(Generic)?Command") > 0.85 * heap.total() > 400 * MIB


class Mongod(Service):
    OP_MSG = 2013
    # Otherwise the eviction threads soon copy what a command has stored, and the copies are theirs.
    KEEP_IN_MEMORY = ("eviction_dirty_target=60,eviction_dirty_trigger=70,"
                      "eviction_updates_target=50,eviction_updates_trigger=60")

    def prepare(self):
        return [HOME / "mongodb/bin/mongod", "--bind_ip", "127.0.0.1", "--port", self.service_port,
                "--nounixsocket", "--dbpath", self.directory, "--wiredTigerCacheSizeGB", 8,
                "--syncdelay", 3600, "--wiredTigerEngineConfigString", self.KEEP_IN_MEMORY]

    def call(self, database="shop", **command):
        body = bytes(5) + bson.encode(command | {"$db": database})
        with self.connect() as stream:
            stream.write(struct.pack("<4i", 16 + len(body), 1, 0, self.OP_MSG) + body)
            stream.flush()
            reply = bson.decode(stream.read(int.from_bytes(stream.read(4), "little") - 4)[17:])
        assert reply["ok"] and "writeErrors" not in reply, reply
        return reply

    def allocated(self):
        """tcmalloc's generic.current_allocated_bytes, which counts whole size classes."""
        return self.call(serverStatus=1)["tcmalloc"]["generic"]["current_allocated_bytes"]


def test_mongod_s_heap_follows_its_data():
    with Mongod() as server:
        empty = server.allocated()
        for _ in range(200):
            server.call(insert="orders", documents=[{"text": "x" * 1900}] * 3000)
        heap = heap_like_the_allocator_s(server, "filled")
        assert matching(heap, "CmdInsert") > 0.5 * heap.total()
        server.call(drop="orders")
        wait_until(lambda: server.call("admin", fsync=1)
                   and server.allocated() < empty + 100 * MIB,
                   "the storage engine to let the collection go", 400)
        heap = server.profile("heap")
        print(f"dropped: {heap.total() / MIB:.0f} MiB of {server.allocated() / MIB:.0f} MiB")
        assert matching(heap, "CmdInsert") < 32 * MIB
        assert server.stop() == 0
