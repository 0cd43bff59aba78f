"""Known work in the collector, the JIT, greenlets and subinterpreters, played as in scenes.py."""
import gc
import json
import re
import sys
import threading
import time
import weakref
import zlib

spent = {}
resume = threading.Event()


def timed(work):
    """Adds the nanoseconds of CPU time that `work` takes to `spent`."""
    start = time.thread_time_ns()
    work()
    spent[work.__name__] = spent.get(work.__name__, 0) + time.thread_time_ns() - start


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(1000):
            pass


def load_rows():
    return [[number] for number in range(300000)]


def collections():
    def stopwatch(phase, _):
        spent["collector"] += time.thread_time_ns() * (1 if phase == "stop" else -1)

    spent["collector"] = 0
    gc.callbacks.append(stopwatch)
    while spent["collector"] < 0.3e9:
        timed(load_rows)
    gc.callbacks.clear()
    return spent


class Cycle:
    def __init__(self, at_end):
        self.me, self.at_end = self, at_end

    def __del__(self):
        self.at_end()


def rest(name):
    """Stays in the caller, without the GIL, until the next scene."""
    print(json.dumps(name), flush=True)
    sys.stdin.readline()


def finalizer():
    spent["block"] = bytes(40 << 20)
    rest("finalizer")


def weak_callback(_):
    rest("weak_callback")


def collector_callback(phase, _):
    if phase == "stop":
        rest("collector_callback")


def bystander():
    while not resume.is_set():
        spin(0.001)


def set_off():
    """Rests three times inside one collection, while another thread runs."""
    gc.disable()
    threading.Thread(target=bystander).start()
    gc.callbacks.append(collector_callback)
    reference = weakref.ref(Cycle(finalizer), weak_callback)
    gc.collect()
    gc.callbacks.clear()
    resume.set()
    return reference()


def triple(number):
    return number * 3 + 1


def count():
    total = 0
    for number in range(300000):
        total += triple(number) & 7


def checksum():
    block = bytes(2000)
    for _ in range(20000):
        zlib.crc32(block)


def backtrack():
    re.match("(a+)+b", "a" * 19)


def loops():
    while spent.get("count", 0) < 0.3e9:
        for work in (count, checksum, backtrack):
            timed(work)
    with open("/proc/self/maps") as maps:
        return spent, any(line.split()[1:2] == ["r-xp"] and len(line.split()) == 5 for line in maps)


def green_work():
    import gevent
    for _ in range(30):
        spin(0.005)
        gevent.sleep(0)


def bare_work():
    spin(0.15)
    rest("bare_work")


def under_native_frames(depth, work):
    if depth == 0:
        return work()
    return sorted([depth - 1], key=lambda left: under_native_frames(left, work))


def greenlets():
    import gevent
    import greenlet
    first = gevent.spawn(green_work)
    under_native_frames(3, lambda: gevent.spawn(green_work).join())
    first.join()
    under_native_frames(2, greenlet.greenlet(bare_work).switch)


INSIDE = """
import os, time
def inside():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        sum(range(1000))
    block = bytes(40 << 20)
    os.write(1, b'"inside"\\n')
    os.read(0, 1)
inside()
"""


def subinterpreter():
    """From 3.10, the thread that enters it is not the one that has made it."""
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreter = module.create()

    def enter():
        module.run_string(interpreter, INSIDE)

    if sys.version_info >= (3, 10):
        thread = threading.Thread(target=enter)
        thread.start()
        thread.join()
    else:
        enter()


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)
