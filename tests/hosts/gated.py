"""As gated.c, in one process. Usage: gated.py STEADY_MS EXTRA_MS STEADY_MB EXTRA_MB"""

import sys
import time

SPINS = [None] * 30_000


def steady_work(end):
    while time.thread_time() * 1000 < end:
        for _ in SPINS:
            pass


def extra_work(end):
    while time.thread_time() * 1000 < end:
        for _ in SPINS:
            pass


def steady_buffers(megabytes, text="x" * 400):
    for _ in range(int(megabytes * 2000)):
        text + "y"


def extra_buffers(megabytes, text="x" * 400):
    for _ in range(int(megabytes * 2000)):
        text + "y"


ROUNDS = 37
steady_ms, extra_ms, steady_mb, extra_mb = (float(word) / ROUNDS for word in sys.argv[1:])
for rounds in range(1, ROUNDS + 1):
    steady_buffers(steady_mb)
    extra_buffers(extra_mb)
    steady_work(rounds * (steady_ms + extra_ms) - extra_ms)
    extra_work(rounds * (steady_ms + extra_ms))
