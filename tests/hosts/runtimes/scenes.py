"""Known work for any CPython from 3.9. Each line of input names a scene, which answers in JSON."""
import asyncio
import ctypes
import gc
import json
import mmap
import multiprocessing
import os
import sys
import threading
import time

MIB = 1 << 20
kept = []
around_the_threshold = []
planted = {}
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


def plant():
    """Leaks a block of a size of its own, and notes the stack as the interpreter sees it."""
    size = 32 * MIB + 4096 * len(planted)
    stack, frame = [], sys._getframe()
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    stack[0][2] = (sys._getframe().f_lineno, libc.malloc(size))[0]
    planted[size] = stack


class Shape:
    def __init__(self, plants):
        if plants:
            plant()

    @property
    def area(self):
        def inner():
            return [plant() for _ in range(1)]
        return inner()


def generator():
    try:
        yield plant()
    except KeyError:
        yield plant()


def delegator():
    yield from generator()


async def coroutine():
    await asyncio.sleep(0)
    plant()


async def awaiter():
    await coroutine()


def größe_関数_𠮷():
    plant()


def recurse(depth):
    return recurse(depth - 1) if depth else plant()


def points():
    for turn in range(3000):  # enough for the interpreter to specialize the call
        Shape(turn == 2999)
    Shape(False).area
    steps = delegator()
    next(steps)
    steps.throw(KeyError())
    asyncio.run(awaiter())
    größe_関数_𠮷()
    recurse(100)
    sorted([1], key=lambda _: plant())
    long_name = "f" * 700
    source = f"def {long_name}():\n" + " x = 1\n" * 400 + "\n" * 5000 + f" plant()\n{long_name}()"
    exec(compile(source, "/a directory/" + "d" * 500 + ".py", "exec"), {"plant": plant})
    thread = threading.Thread(target=plant)
    thread.start()
    thread.join()
    return planted


def sort_in_c():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        plant()
        return 0
    libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)
    return planted


def plant_deep():
    """Under 3,000 frames that each differ from the next, with native callers at both ends."""
    class Level:
        def __init__(self, depth):
            descend(depth - 1)

    def descend(depth):
        if depth == 0:
            return plant()
        if depth % 300 == 0:
            return sorted([depth - 1], key=descend)
        if depth % 3 == 0:
            return Level(depth)
        if depth % 3 == 1:
            return descend(depth - 1)
        return descend(depth - 1)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        descend(2250)
        return 0
    sys.setrecursionlimit(10000)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)
    return planted


def run_long_function():
    """Line N of 30,000 allocates a size that gives N away, if N is a multiple of 500."""
    lines = (f" x = bytes({32 * MIB + n})" if n % 500 == 0 else " x = y" for n in range(2, 30001))
    space = {}
    exec("def long(y):\n" + "\n".join(lines), space)
    for _ in range(2):
        space["long"](0)
    return sys.getsizeof(b"") + 32 * MIB


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(number * number for number in range(1000))


def heavy():
    spin(0.3)


def light():
    spin(0.1)


def shares():
    """Returns the nanoseconds of CPU time that each function took."""
    spent = {"heavy": 0, "light": 0}
    for work in (heavy, light) * 3:
        start = time.thread_time_ns()
        work()
        spent[work.__name__] += time.thread_time_ns() - start
    return spent


def leak_small():
    chain = None
    for _ in range(1000000):
        chain = (chain, chain, chain, chain, chain)
    kept.append(chain)
    return sys.getsizeof(chain)


def leak_around_the_threshold():
    """Returns the size of an object in each list. Those over 512 bytes go to malloc."""
    for size in range(400, 600):
        around_the_threshold.append([bytes(size) for _ in range(500)])
    return [sys.getsizeof(items[0]) for items in around_the_threshold]


def free_every_other_list():
    del around_the_threshold[::2]


def free_all_lists():
    around_the_threshold.clear()


def grow():
    """Resizes small blocks twice. Returns the bytes that they and their list end up with."""
    blocks = [bytearray(100) for _ in range(50000)]
    for size in (200, 400):
        for block in blocks:
            block += bytes(size - len(block))
    kept.append(blocks)
    return sys.getsizeof(blocks) + sum(map(sys.getsizeof, blocks))


def churn():
    for _ in range(1000000):
        text = b"x" * (100 + _ % 2)
    return len(text)


def leak_arrays():
    import numpy
    for _ in range(50):
        kept.append(numpy.empty(16 * MIB, dtype="u1"))


def map_memory():
    kept.append(mmap.mmap(-1, 64 * MIB))


def hog(stop):
    while not stop.is_set():
        sum(range(1000000))


def victim(stop):
    while not stop.is_set():
        time.sleep(0.001)


def start_rivals():
    stop = threading.Event()
    threads = [threading.Thread(target=work, args=[stop], name=f"the {work.__name__} of the test")
               for work in (hog, victim)]
    for thread in threads:
        thread.start()
    kept.append((stop, threads))


def stop_rivals():
    stop, threads = kept.pop()
    stop.set()
    for thread in threads:
        thread.join()


def short_lived(count=50000):
    """Function N allocates a block of a size that gives N away, and dies at once."""
    first = len(kept) and kept.pop()
    for number in range(first, first + count):
        space = {}
        exec(f"def f{number}(): bytes({600000 + number % 1000})\nf{number}()", space)
        space.clear()
    kept.append(first + count)


def replace_threads():
    """Each thread has a name that no other has had."""
    for timer in kept:
        timer.cancel()
        timer.join()
    kept[:] = [threading.Timer(60, int) for _ in range(400)]
    for timer in kept:
        timer.daemon = True
        timer.start()


def worker():
    kept.append(bytearray(40 * MIB))
    time.sleep(60)


def start_workers():
    workers = [multiprocessing.get_context(method).Process(target=worker, daemon=True)
               for method in ("fork", "spawn", "forkserver")]
    for process in workers:
        process.start()
    return [process.pid for process in workers]


def subinterpreters():
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    for _ in range(15):
        interpreter = module.create()
        module.run_string(interpreter, "def inside(): [str(n) for n in range(200000)]\ninside()")
        module.destroy(interpreter)


def forks():
    start_rivals()
    for _ in range(15):
        child = os.fork()
        if child == 0:
            gc.collect()
            os._exit(len([str(number) for number in range(100000)]) - 100000)
        assert os.waitpid(child, 0)[1] == 0
    stop_rivals()


def allocate_without_the_gil(depth):
    if depth:
        allocate_without_the_gil(depth - 1)
    while True:
        libc.glob(b"/usr/*/*/*", 0, None, ctypes.create_string_buffer(256))


def leave_daemons():
    """They are still being sampled as the interpreter frees their states."""
    for _ in range(2):
        threading.Thread(target=allocate_without_the_gil, args=[900], daemon=True).start()


def crash():
    ctypes.string_at(8)


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)
