"""Runs code whose file name another thread keeps taking away, on the protocol of hazard.h. The
interpreter does not read that name while it runs. Stacks and code come and go as well."""

import ctypes
import select
import sys
import threading
import time

# In four bytes a character, the part of a name that a profiler keeps reaches into the next page.
MARKED = "\U0010ffff"
SOURCE = """
def exposed_NUMBER():
    for _ in range(20):
        bytes(100000), sum(range(2000))
    time.sleep(0.0005)
"""


def make_exposed(number):
    space = {"time": time}
    exec(SOURCE.replace("NUMBER", str(number)), space)
    function = space[f"exposed_{number}"]
    function.__code__ = code = function.__code__.replace(co_filename=MARKED * 40000)
    # Nothing decodes the name again, so its middle can hold the vandal's marker.
    ctypes.memset((id(code.co_filename) + 4096) & -4096, ord("~"), 4096)
    return function


def recurse(depth, function):
    return recurse(depth - 1, function) if depth else function()


def work(function):
    for _ in range(5):
        # A profiler reads a name once for each code object. This one has the same name.
        function.__code__ = function.__code__.replace()
        space = {"function": function}
        exec("def short_lived(): function()", space)
        recurse(600, space["short_lived"])


functions = [make_exposed(number) for number in range(3)]
print("ready", flush=True)
input()
ctypes.CDLL(sys.argv[1])
while True:
    threads = [threading.Thread(target=work, args=[function]) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if select.select([sys.stdin], [], [], 0)[0]:
        break
print("done", flush=True)
ctypes.CDLL(None)._exit(0)  # before the interpreter frees the victims
