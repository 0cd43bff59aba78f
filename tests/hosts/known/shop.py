"""Known work in Python, with the scenes of shop.cc and a pool of processes."""

import multiprocessing
import os
import sys
import threading
import time

orders = []


def compute(_=None):
    began, end = time.thread_time_ns(), time.monotonic() + 1
    while time.monotonic() < end:
        sum(number * number for number in range(1000))
    return f"computed={time.thread_time_ns() - began}"


def leak():
    orders.extend(bytearray(50000) for _ in range(1000))


def contend():
    till = threading.Lock()
    waits = []

    def queue_up():
        start = time.monotonic_ns()
        with till:
            waits.append(time.monotonic_ns() - start)

    customers = [threading.Thread(target=queue_up) for _ in range(3)]
    with till:
        for customer in customers:
            customer.start()
        time.sleep(1)
    while len(waits) < len(customers):
        time.sleep(0.01)
    return f"waited={sum(waits)}"


def pool():
    """The workers are born and gone within the scene."""
    before = sum(os.times()[:4])
    with multiprocessing.Pool(3) as workers:
        reports = workers.map(compute, range(6), chunksize=1)
        workers.close()
        workers.join()
    computed = sum(int(report.partition("=")[2]) for report in reports)
    return f"cpu={round((sum(os.times()[:4]) - before) * 1e9)} computed={computed}"


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(globals()[line.strip()]() or "", flush=True)
