"""An asyncio loop that stalls as each line of input says, and answers with how long that took."""

import asyncio
import contextlib
import os
import socket
import sys
import time


def sleep_synchronously():
    time.sleep(0.4)


def compute_synchronously():
    end = time.thread_time() + 0.4
    while time.thread_time() < end:
        sum(range(10000))


def query_synchronously():
    with socket.create_server(("127.0.0.1", 0)) as server, contextlib.suppress(TimeoutError):
        with socket.create_connection(server.getsockname(), 0.4) as client:
            client.recv(1)


async def main():
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    for _ in range(5):
        await asyncio.sleep(0.05)
    print("ready", flush=True)
    async for line in lines:
        began = time.monotonic_ns()
        globals()[line.decode().strip()]()
        length = time.monotonic_ns() - began
        await asyncio.sleep(0.01)
        print(f"length={length}", flush=True)


if os.environ.get("UVLOOP"):
    import uvloop
    uvloop.install()
asyncio.run(main())
