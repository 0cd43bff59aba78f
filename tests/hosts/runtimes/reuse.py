"""reuse.py KIND: keeps objects of a kind that Python reuses, beside a function that makes twice as
many and keeps none. It is driven as scenes.py is."""
import contextvars
import ctypes
import gc
import json
import sys
import threading
import time
import tracemalloc
from itertools import repeat

KINDS = {
    "pair": "(n, n)",
    "tuple": "(n, n, n, n, n, n)",
    "tuple_as_large_as_keys": "(n, n, n, n, n, n, n, n, n, n)",
    "list": "[n]",
    "dict": "{'a': n, 'b': n}",
    "float": "n * 0.5",
    "int": "n + 5000",
    "method": "thing.method",
    "builtin_method": "kept.append",
    "iterator": "iter(kept)",
    "slice": "slice(n, n)",
    "range": "range(n)",
    "context": "contextvars.copy_context()",
    "dict_beside_growing_ones": "{'a': n, 'b': n}",
    "pair_beside_shrunk_ones": "(n, n)",
}
# These put blocks on a list without taking any off it.
DROPPED = {"dict_beside_growing_ones": "dict(zip('abcdefg', 'abcdefg'))",
           "pair_beside_shrunk_ones": "tuple(filter(None, 'ab'))"}
KEPT_BYTES, TRACED = 48 << 20, 5000
kind = sys.argv[1]
expression = KINDS[kind]
dropped = DROPPED.get(kind, expression)
kept = []


class Thing:
    def method(self):
        pass


thing = Thing()
exec(compile(f"def drop(n): a = {dropped}; b = {dropped}; return a is b", "drop.py", "exec"))
exec(compile(f"def keep(n): return {expression}", "keep.py", "exec"))
drop, keep = globals()["drop"], globals()["keep"]
contextvars.copy_context()


def serve(start, end):
    for index in range(start, end):
        drop(1)
        kept[index] = keep(1)


def trace():
    """What tracemalloc finds for each object: the bytes, and those that it charges to `keep`."""
    kept[:] = repeat(None, TRACED)
    gc.collect()
    tracemalloc.start()
    serve(0, TRACED)
    sizes = {row.traceback[0].filename: row.size / TRACED
             for row in tracemalloc.take_snapshot().statistics("filename")}
    tracemalloc.stop()
    kept.clear()
    return sum(sizes.values()), sizes.get("keep.py", 0)


def leak(run=serve):
    size, _ = trace()
    kept[:] = repeat(None, int(KEPT_BYTES / size))
    run(0, len(kept))
    return KEPT_BYTES


def leak_on_threads():
    def run(start, end):
        threads = [threading.Thread(target=serve, args=part)
                   for part in ((start, end // 2), (end // 2, end))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    return leak(run)


def leak_between_collections():
    """A full collection resets the free lists. Frozen objects make it quick."""
    def run(start, end):
        for first in range(start, end, 200):
            serve(first, min(first + 200, end))
            gc.freeze()
            gc.collect()

    return leak(run)


def keep_strings():
    length = sys.getsizeof(keep(1)) - sys.getsizeof("")
    kept.extend("x" * length for _ in repeat(None, 200_000))


def replace():
    for index in range(len(kept)):
        kept[index] = None
        kept[index] = (index < 0,) * 6


def is_reused():
    """True if the block of a dead object is held back from the allocator."""
    def count():
        some = [keep(1) for _ in repeat(None, 50)]
        before = sys.getallocatedblocks()
        some.clear()
        return before - sys.getallocatedblocks()

    return count() < 25


def churn_until_reused():
    deadline = time.monotonic() + 80
    while not is_reused() and time.monotonic() < deadline:
        for _ in repeat(None, 100_000):
            drop(1)
        time.sleep(0.05)
    return is_reused()


def drop_deep_nests():
    """Python frees these without deep recursion, or else the stack would overflow."""
    for wrap in (lambda inner: (inner,), lambda inner: [inner], lambda inner: {"a": inner}):
        nest = None
        for _ in repeat(None, 300_000):
            nest = wrap(nest)
        del nest
    return True


def frames_to_free_nests():
    """How many more native frames it takes to free a nest that is 40 deep than one that is not."""
    backtrace, frames, counts = ctypes.PyDLL(None).backtrace, (ctypes.c_void_p * 500)(), []

    class Bottom:
        def __del__(self):
            counts.append(backtrace(frames, len(frames)))

    for wrap in (lambda inner: (inner,), lambda inner: [inner], lambda inner: {"a": inner}):
        for depth in (1, 41):
            nest = Bottom()
            for _ in range(depth):
                nest = wrap(nest)
            del nest
    return [deep - shallow for shallow, deep in zip(counts[::2], counts[1::2])]


def forbid_timers():
    import seccomp
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.add_rule(seccomp.KILL_PROCESS, "timer_create")
    rules.load()


def types_seen_by_a_watcher():
    seen = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * 3)
    def watch(event, address, key, value):
        seen.append(ctypes.c_void_p.from_address(address + object.__basicsize__ - 8).value)
        return 0

    watched = keep(1)
    ctypes.pythonapi.PyDict_Watch(ctypes.pythonapi.PyDict_AddWatcher(watch),
                                  ctypes.c_void_p(id(watched)))
    del watched
    globals()["watch"] = watch
    return [address == id(dict) for address in seen]


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)
