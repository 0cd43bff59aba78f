"""worst.py FRAMES BYTES: makes six million objects of that size, that many frames deep."""

import sys

frames, size = map(int, sys.argv[1:])


def allocate():
    for _ in range(6000):
        [bytes(size) for _ in range(1000)]


def descend(left):
    return descend(left - 1) if left else allocate()


sys.setrecursionlimit(frames + 100)
descend(frames)
