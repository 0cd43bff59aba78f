"""Makes small objects as fast as Python can, in known shares. It is driven as scenes.py is."""
import ctypes
import json
import os
import sys
import time
import tracemalloc
from collections import Counter
from itertools import repeat

TEXT, SIZE = b"x" * 20, sys.getsizeof(b"x" * 40)
CLONE_VM, CLONE_NEWPID = 0x100, 0x20000000
made = Counter()
kept = []
libc = ctypes.CDLL(None)


def make(count, with_lists):
    """A list's items come from PyMem_Malloc, and a bytes object from PyObject_Malloc."""
    for _ in repeat(None, count // 10):
        TEXT * 2, TEXT * 2, TEXT * 2, TEXT * 2, TEXT * 2
        TEXT * 2, TEXT * 2, TEXT * 2, TEXT * 2, TEXT * 2
        if with_lists:
            [TEXT]
    return count * SIZE


def six_tenths(scale, with_lists):
    made["six_tenths"] += make(6 * scale, with_lists)


def three_tenths(scale, with_lists):
    made["three_tenths"] += make(3 * scale, with_lists)


def one_tenth(scale, with_lists):
    made["one_tenth"] += make(scale, with_lists)


def leak(count):
    for _ in repeat(None, count):
        kept.append(TEXT * 2)
    made["leak"] += count * SIZE


def run(objects, scale, with_lists, pause):
    for _ in range(objects // (10 * scale)):
        six_tenths(scale, with_lists)
        three_tenths(scale, with_lists)
        one_tenth(scale, with_lists)
        leak(scale // 5)
        if pause:
            time.sleep(pause)
    return {"made": made, "seconds": time.process_time()}


def steady(with_lists=True):
    return run(100_000_000, 1000, with_lists, 0)


def bursts(with_lists=True):
    """Each lasts about 15 ms."""
    return run(100_000_000, 100_000, with_lists, 0.01)


def steady_without_lists():
    return steady(False)


def bursts_without_lists():
    return bursts(False)


def allocator(found=(ctypes.c_void_p * 5)(), get=ctypes.pythonapi.PyMem_GetAllocator):
    get(2, found)
    return found[1]


def module_of(address):
    names = (ctypes.c_char_p * 4)()
    return libc.dladdr(ctypes.c_void_p(address), names) and names[0]


WRAPPER = allocator()


def is_wrapped_by_the_shim():
    return b"libpprofshim" in module_of(allocator())


def churn_until_out(seconds=30):
    """False if the wrappers have stayed in for that much CPU time."""
    end = time.process_time() + seconds
    while allocator() == WRAPPER and time.process_time() < end:
        make(20000, False)
    return time.process_time() < end


def comes_out():
    return churn_until_out(0.3)


def leak_a_million():
    leak(1_000_000)
    return 1_000_000 * SIZE


def is_in():
    return allocator() == WRAPPER


def grow(slots, places):
    for index in places:
        slots[index] = TEXT * 2
    return is_in()


def grow_at_once():
    """Forty times, keeps over two arenas' worth, with no call of PyMem_Malloc."""
    places, ended_in = list(range(30_000)), 0
    for _ in range(40):
        kept.append([None] * len(places))
        assert churn_until_out()
        ended_in += grow(kept[-1], places)
    return ended_in, 40 * len(places) * SIZE


def children_start_wrapped():
    statuses = []
    for _ in range(10):
        assert churn_until_out()
        child = os.fork()
        if child == 0:
            os._exit(0 if is_in() and churn_until_out() else 1)
        statuses.append(os.waitpid(child, 0)[1])
    return statuses


def lose_the_server_thread():
    """After this call the kernel allows no new thread."""
    assert churn_until_out()
    assert libc.unshare(CLONE_VM | CLONE_NEWPID) == 0
    return {"threads": len(os.listdir("/proc/self/task")), "comes_out": comes_out()}


def leak_while_traced():
    for _ in range(5):
        assert churn_until_out()
        tracemalloc.start()
        leak(200_000)
        assert tracemalloc.get_traced_memory()[0] >= 200_000 * SIZE
        tracemalloc.stop()
    return 1_000_000, SIZE


def replace_allocator(saved=(ctypes.c_void_p * 5)()):
    """As a tool would that saves the allocator where the shim can't find it. Then puts it back."""
    while not saved[1] or saved[1] == WRAPPER:
        assert churn_until_out()
        ctypes.pythonapi.PyMem_GetAllocator(2, saved)
    ctypes.pythonapi.PyMem_SetAllocator(2, (ctypes.c_void_p * 5)(None, *saved[1:]))
    make(100_000, True)
    ctypes.pythonapi.PyMem_SetAllocator(2, saved)
    make(10_000, True)
    return is_in()


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)
