"""Keeps the GIL for seconds while another thread waits for it. See known.h for the protocol."""
import ctypes
import sys
import threading
import time


def tick():
    while True:
        time.sleep(0.01)


def call_without_releasing():
    began = time.monotonic_ns()
    ctypes.PyDLL(None).usleep(2_600_000)
    return time.monotonic_ns() - began


threading.Thread(target=tick, daemon=True).start()
print("ready", flush=True)
for _ in sys.stdin:
    print(f"waited={call_without_releasing()}", flush=True)
