"""Two threads that are stuck on a lock, among others that idle in the same C function."""

import queue
import sys
import threading

lock, jobs = threading.Lock(), queue.Queue()


def stuck():
    with lock:
        pass


def idle():
    jobs.get()


with lock:
    for work in [stuck] * 2 + [idle] * 12:
        threading.Thread(target=work, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
