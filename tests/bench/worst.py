"""worst.py FRAMES BYTES [THREADS]: each thread makes six million objects of that size, that many
frames deep."""

import sys
import threading

frames, size, *threads = map(int, sys.argv[1:])


def allocate():
    for _ in range(6000):
        [bytes(size) for _ in range(1000)]


def descend(left):
    return descend(left - 1) if left else allocate()


sys.setrecursionlimit(frames + 100)
for _ in range(threads[0] - 1 if threads else 0):
    threading.Thread(target=descend, args=[frames]).start()
descend(frames)
