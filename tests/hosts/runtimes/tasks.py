"""Suspended asyncio tasks. Each line on stdin names a scene, which is answered in JSON.

A task that another waits for is named `PARENT/CHILD`. The argument `uvloop` picks that loop, and
`python` picks tasks that are written in Python.
"""
import asyncio
import contextlib
import functools
import gc
import json
import os
import random
import socket
import sys
import threading
import types

kept = []


def start(coroutine, name):
    task = asyncio.get_running_loop().create_task(coroutine)
    task.set_name(name)
    kept.append(task)
    return task


def child(coroutine, name="child"):
    return start(coroutine, f"{asyncio.current_task().get_name()}/{name}")


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


def chain_of(link):
    """Python's own view, outermost first."""
    while link is not None:
        prefix = next((p for p in ("cr", "gi", "ag") if hasattr(link, f"{p}_frame")), None)
        if prefix:
            frame = getattr(link, f"{prefix}_frame")
            yield frame.f_code.co_name, frame.f_lineno
            link = getattr(link, "gi_yieldfrom" if prefix == "gi" else f"{prefix}_await")
        elif type(link).__name__.startswith(("async_generator_a", "coroutine_wr", "anext_")):
            link = gc.get_referents(link)[0]
        else:
            return


async def view():
    await settle()
    return {task.get_name(): {"id": id(task), "chain": list(chain_of(task.get_coro()))}
            for task in kept if not task.done()}


async def forever():
    await asyncio.get_running_loop().create_future()


async def nested(depth):
    if depth % 2:
        await nested(depth - 1)
    elif depth:
        await nested(
            depth - 1)
    await asyncio.sleep(1000)


async def rows():
    yield 1
    await forever()


async def iterates():
    async for _ in rows():
        pass


async def takes_next():
    generator = rows()
    await generator.__anext__()
    await (anext(generator, None)  # noqa: F821
           if sys.version_info >= (3, 10) else generator.__anext__())


@contextlib.asynccontextmanager
async def session():
    try:
        yield
    finally:
        await forever()


async def leaves(error):
    async with session():
        if error:
            raise error


class Delegating:
    def __await__(self):
        yield from forever().__await__()


@types.coroutine
def old_style():
    yield from forever()


async def awaits(make):
    await make()


async def gathers():
    await asyncio.gather(child(forever(), "a"), child(asyncio.sleep(0), "done"),
                         asyncio.gather(child(nested(2), "b")))


async def waits():
    await asyncio.wait([child(forever(), "a"), child(forever(), "b")])


async def waits_for():
    await asyncio.wait_for(child(gathers()), 1000)


async def shields():
    await asyncio.shield(child(forever()))


async def joins():
    await child(waits())


async def in_group():
    async with asyncio.TaskGroup() as group:
        kept.append(group.create_task(forever(), name="in_group/a"))


async def only_starts():
    start(forever(), "unawaited").add_done_callback(asyncio.current_task().cancel)
    await forever()


async def shapes():
    makers = [iterates, takes_next, gathers, waits, waits_for, shields, joins, only_starts]
    for make in makers + [in_group] * hasattr(asyncio, "TaskGroup"):
        start(make(), make.__name__)
    start(nested(7), "nested")
    start(leaves(None), "leaves")
    start(leaves(KeyError()), "throws")
    start(awaits(Delegating), "delegates")
    start(awaits(old_style), "old_style")
    start(asyncio.sleep(0), "finished")
    kept.append(type("Subclass", (asyncio.Task,), {})(forever(), name="subclass"))
    return await view()


class Opaque:
    def __await__(self):
        return map(lambda future: future, forever().__await__())


async def oddities():
    start(awaits(Opaque), "opaque")
    start(nested(400), "deep")
    start(forever(), "a]:\n(é, \x1b" + "x" * 100)
    first = start(awaits(lambda: second), "first")
    second = start(awaits(lambda: first), "second")
    await settle()


async def receives():
    loop = asyncio.get_running_loop()
    sockets = socket.socketpair()
    kept.append(sockets)
    for each in sockets:
        each.setblocking(False)
    start(loop.sock_recv(sockets[0], 1), "compiled")
    start(awaits(lambda: loop.sock_recv(sockets[1], 1)), "mixed")
    await settle()


async def endpoint_gather():
    await asyncio.gather(*(forever() for _ in range(10)))


async def endpoint_wait():
    await asyncio.wait([child(endpoint_part()) for _ in range(5)])


async def endpoint_part():
    await asyncio.wait_for(asyncio.shield(forever()), 1000)


async def endpoint_mixed():
    await asyncio.gather(nested(0), asyncio.get_running_loop().create_future())


async def endpoint_shared(task):
    await task


async def endpoint_group(make):
    async with make() as group:
        for _ in range(4):
            if hasattr(group, "start_soon"):
                group.start_soon(forever)
            else:
                group.create_task(forever())


async def endpoints():
    shared = start(forever(), "shared")
    requests = [endpoint_gather(), endpoint_wait(), endpoint_mixed(),
                *(endpoint_shared(shared) for _ in range(3))]
    groups = [asyncio.TaskGroup] if hasattr(asyncio, "TaskGroup") else []
    with contextlib.suppress(ImportError):
        import anyio
        groups.append(anyio.create_task_group)
    for request in requests + [endpoint_group(make) for make in groups]:
        start(request, "request")
    await settle()
    return len(groups)


async def common():
    await forever()


async def uncommon():
    await forever()


async def hung():
    await forever()  # the line of the hung request


async def crowd(count):
    for index in range(int(count)):
        kept.append(asyncio.ensure_future(uncommon() if index % 4 == 0 else common()))
        if index == int(count) // 2:
            start(hung(), "hung")
    await settle()
    return kept[0].get_name()


async def varied(count):
    for index in range(int(count)):
        scope = {"forever": forever}
        exec(f"async def varied_{index}(): await forever()", scope)
        start(scope[f"varied_{index}"](), "varied")
    await settle()


async def red_leaf():
    await asyncio.sleep(random.random() / 500)


async def blue_leaf():
    await asyncio.sleep(0)


async def red():
    await asyncio.gather(red_leaf(), red_leaf())


async def blue():
    await asyncio.create_task(blue_leaf())


async def churner():
    while True:
        await red()  # calls red
        await blue()  # calls blue


async def churn():
    for _ in range(200):
        start(common(), "steady")
        start(churner(), "churner")
    await settle()


async def spinner(release):
    while not release.is_set():
        pass


async def spin():
    start(awaits(lambda: child(spinner(threading.Event()))), "spin")


async def other_loops():
    async def serve(ready):
        start(uncommon(), "in other thread")
        await settle()
        ready.set()
        await forever()

    async def abandon():
        start(hung(), "abandoned")
        await settle()

    start(common(), "in main thread")
    ready = threading.Event()
    threading.Thread(target=asyncio.run, args=[serve(ready)], name="other", daemon=True).start()
    stopped = threading.Thread(target=asyncio.new_event_loop().run_until_complete, args=[abandon()])
    stopped.start()
    stopped.join()
    ready.wait()
    await settle()


async def fork():
    async def work():
        start(uncommon(), "in worker")
        await settle()
        os.write(writer, b"!")
        await forever()

    start(common(), "before fork")
    await settle()
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        asyncio.run(work())
    os.read(reader, 1)
    return pid


async def crash():
    start(hung(), "hung")
    await settle()
    os.abort()


def read_scenes(loop):
    for line in sys.stdin:
        name, *arguments = line.split()
        answer = asyncio.run_coroutine_threadsafe(globals()[name](*arguments), loop).result()
        print(json.dumps(answer), flush=True)
    os._exit(0)


async def main():
    loop = asyncio.get_running_loop()
    if "python" in sys.argv:
        if sys.version_info >= (3, 14):
            asyncio.current_task = asyncio.tasks.current_task = asyncio.tasks._py_current_task
        loop.set_task_factory(
            lambda loop, work, **options: asyncio.tasks._PyTask(work, loop=loop, **options))
        loop.create_future = functools.partial(asyncio.futures._PyFuture, loop=loop)
    workers = asyncio.gather(*(nested(0) for _ in range(5 * ("workers" in sys.argv))), forever())
    await settle()
    threading.Thread(target=read_scenes, args=[loop], daemon=True).start()
    print("ready", flush=True)
    await workers


if "uvloop" in sys.argv:
    import uvloop
    uvloop.new_event_loop().run_until_complete(main())
else:
    asyncio.run(main())
