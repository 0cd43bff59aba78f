"""Threads, subprocesses, forks, signals and extension modules, on the protocol of hazard.h."""

import concurrent.futures
import hashlib
import json
import os
import select
import signal
import sqlite3
import subprocess
import zlib

RECORDS = [{"id": number, "name": "x" * (number % 700)} for number in range(1000)]


def digest(_):
    text = json.dumps(RECORDS)
    assert json.loads(zlib.decompress(zlib.compress(text.encode()))) == RECORDS
    return hashlib.sha256(text.encode()).hexdigest()


def one_round():
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        digests = set(pool.map(digest, range(3)))
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE records (id, name)")
    database.executemany("INSERT INTO records VALUES (:id, :name)", RECORDS)
    total = database.execute("SELECT sum(id + length(name)) FROM records").fetchone()
    database.close()
    echoed = subprocess.run(["cat"], input=b"hello", capture_output=True, check=True).stdout
    child = os.fork()
    if child == 0:
        os._exit(7 if digest(0) in digests else 1)
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    return digests, total, echoed, os.waitpid(child, 0)[1], signal.sigwait({signal.SIGALRM})


signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})
print("ready", flush=True)
os.read(0, 1)
first = one_round()
while not select.select([0], [], [], 0)[0]:
    assert one_round() == first
print(first)
print("done")
