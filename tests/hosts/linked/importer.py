"""importer.py EXTENSION THREADS: runs each line of input, beside that many threads."""

import _ctypes  # noqa: F401
import os
import sys
import threading
import time


def work():
    while True:
        bytearray(1000)
        time.sleep(0.001)


path = sys.argv[1]
sys.path.insert(0, os.path.dirname(path))
for _ in range(int(sys.argv[2])):
    threading.Thread(target=work, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print(flush=True)
