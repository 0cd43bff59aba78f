"""Prints the nanoseconds that one allocation takes under 32 Python frames."""

import itertools
import time

COUNT = 20000


def allocate():
    began = time.thread_time_ns()
    for _ in itertools.repeat(None, COUNT):
        object()
    return (time.thread_time_ns() - began) / COUNT


def nest(frames):
    """A chain of distinct functions, as a real stack is."""
    source = "".join(f"def function_{n}():\n    value = {n}\n    return function_{n + 1}()\n"
                     for n in range(frames - 2))
    space = {f"function_{frames - 2}": allocate}
    exec(compile(source, "/srv/application/handlers/orders.py", "exec"), space)
    return space["function_0"]


deep = nest(32)
deep()
print(deep())
