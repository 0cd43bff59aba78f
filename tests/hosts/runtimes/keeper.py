"""keeper.py PAUSE: keeps 400 KiB of tuples every PAUSE milliseconds, or with 0, 80 MiB at once."""

import sys
import time

pause = int(sys.argv[1]) / 1000
kept = None


def keep():
    global kept
    for _ in range(2400):
        kept = (kept,) * 16


for _ in range(900 if pause else 200):
    keep()
    time.sleep(pause)
print("ready", flush=True)
sys.stdin.read()
