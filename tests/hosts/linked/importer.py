"""importer.py EXTENSION THREADS: runs each line of input, beside that many threads."""

import _ctypes  # noqa: F401
import ctypes
import os
import signal
import sys
import threading
import time


def work():
    while True:
        bytearray(1000)
        time.sleep(0.001)


def fork_during_load():
    """Returns how many children were forked, and how many of them found the loader locked."""
    libc = ctypes.CDLL(None)
    iterate, stop_at_first = libc.dl_iterate_phdr, libc.getpid
    loader = threading.Thread(target=libc.dlopen, args=(path.encode(), os.RTLD_NOW))
    loader.start()
    children = []
    while loader.is_alive():
        children.append(os.fork())
        if not children[-1]:
            signal.alarm(10)
            iterate(stop_at_first, None)
            os._exit(0)
        time.sleep(0.05)
    return len(children), sum(os.waitpid(child, 0)[1] != 0 for child in children)


path = sys.argv[1]
sys.path.insert(0, os.path.dirname(path))
for _ in range(int(sys.argv[2])):
    threading.Thread(target=work, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print(flush=True)
