"""Greenlets that are parked at known places, played as in scenes.py."""
import collections
import gc
import json
import os
import random
import sys
import threading

import greenlet

kept = []


def park():
    greenlet.getcurrent().parent.switch()


def start(function, *arguments):
    started = greenlet.greenlet(function)
    started.switch(*arguments)
    return started


def plain(path):
    if path % 2:
        descend(path // 2)
    else:
        descend(path // 2)


def through_c(path):
    sorted([path], key=descend)


def generator(path):
    yield descend(path)


def through_generator(path):
    for _ in generator(path):
        pass


class Built:
    def __init__(self, path):
        descend(path)


def descend(path):
    """Each number takes a way of its own."""
    if path == 0:
        return park()
    return (plain, through_c, through_generator, Built)[path % 4](path // 4)


def stack_of(parked):
    frame, lines = parked.gr_frame, []
    while frame:
        lines.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
        frame = frame.f_back
    return " ".join(lines)


def thousands():
    """Answers with the stacks that greenlet itself gives."""
    kept.extend(start(descend, number % 1000) for number in range(3000))
    gc.freeze()  # as a server does before it forks
    return collections.Counter(map(stack_of, kept))


def left_by_its_thread():
    park()


def not_waiting():
    kept.append(greenlet.greenlet(park))
    kept.append(start(int))
    thread = threading.Thread(target=lambda: kept.append(start(left_by_its_thread)))
    thread.start()
    thread.join()


def compiled():
    kept.append(start(greenlet.getcurrent().switch))


def running():
    serve()


def inside():
    """The commands are now read in a greenlet, and the main one is parked."""
    print("null", flush=True)
    start(running)


def left_leaf():
    park()


def right_leaf():
    park()


def left():
    left_leaf()


def right():
    right_leaf()


def swing():
    for _ in range(random.randrange(1, 200)):
        left()
        right()


def churn_for_ever():
    swinging = [start(swing) for _ in range(5)]
    while True:
        # These take and give back whole arenas, and make the table of arenas grow.
        filler = [bytes(160) for _ in range(random.randrange(150000))]
        for turn in range(100000):
            swinging[turn % 5].switch()
            if swinging[turn % 5].dead:
                swinging[turn % 5] = start(swing)
        filler.clear()


def churn():
    threading.Thread(target=churn_for_ever, daemon=True).start()


def on_another_thread():
    def stay():
        kept.append(start(park))
        is_parked.set()
        threading.Event().wait()
    is_parked = threading.Event()
    thread = threading.Thread(target=stay, daemon=True)
    thread.start()
    is_parked.wait()
    return thread.native_id


def fork():
    """The child takes over."""
    if os.fork():
        os.wait()
    return os.getpid()


def serve():
    for line in sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)


if __name__ == "__main__":
    print("ready", flush=True)
    serve()
