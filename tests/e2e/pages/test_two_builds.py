"""Two builds of one program, compared by the page and by `go tool pprof -diff_base`.

`make test-two-builds` runs twenty seeds.
"""
import contextlib
import http.client
import math
import os
import random
import re
import socket
import time

import pytest

from support import Profile, build_host, pprof
from support.pages import compare_with_file

SEEDS = int(os.environ.get("TWO_BUILDS_SEEDS", 2))
MILLIS = 1200
# In the order of the host's table.
FUNCTIONS = ["encode<Json>", "Codec<Json, 4>::decode<int>", "Codec<Json, 8>::decode<int>",
             "put(long, int)", "work (service.cc)", "work (store.cc)", "flush (service.cc)",
             "checksum"]


def record(host, work, pause, path):
    """Writes a pprof file of the work and the pause after it, and returns its page's route."""
    host.expect("ready")
    with contextlib.closing(http.client.HTTPConnection(host.address, timeout=60)) as connection:
        connection.request("GET", "/debug/pprof/profile?format=flame&hz=1000&seconds=600")
        request = connection.sock
        reply = connection.getresponse()
        host.get("processes")
        assert host.ask(work) == "done"
        time.sleep(pause)
        request.shutdown(socket.SHUT_WR)
        route = "profile?kept=" + re.search(r'"kept":"(\w+)"', reply.read().decode())[1]
    path.write_bytes(host.get(route).body)
    return route + "&format=flame"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_slowed_function_comes_first(launch, browser, tmp_path, seed):
    draw = random.Random(seed)
    slowed = (3 * seed + 4) % len(FUNCTIONS)
    # pprof takes no account of length, so for a longer base it must be told to.
    longer, flags = (2, ["-normalize"]) if seed % 3 == 1 else (1, [])
    before, after = tmp_path / "before.pb.gz", tmp_path / "after.pb.gz"
    first = launch(build_host("builds/service.cc"))
    record(first, f"{2 * seed} {longer * MILLIS} {slowed}", draw.random(), before)
    second = launch(build_host("builds/service.cc", "-DSECOND_BUILD", "-falign-functions=256"))
    route = record(second, f"{2 * seed + 1} {MILLIS} {slowed}", draw.random(), after)

    # No name depends on which of the rare namesakes was sampled.
    old, new = (Profile.unpack(path.read_bytes()).flat("cpu") for path in (before, after))
    assert set(FUNCTIONS) <= old.keys() & new.keys()

    top = pprof("-top", "-symbolize=none", f"-diff_base={before}", *flags, after)
    rows = [line.split(None, 5) for line in top.partition("cum%\n")[2].splitlines()]
    assert rows[0][5] == FUNCTIONS[slowed] and not rows[0][0].startswith("-"), top

    browser.open(second.url(route))
    compare_with_file(browser, before)
    browser.await_text("#uncompare", before.name)
    changes = browser.figures()
    assert next(iter(changes)) == FUNCTIONS[slowed], changes
    assert "another program" not in browser.run("return byId('comments').textContent")
    [old_length, new_length] = (Profile.unpack(path.read_bytes()).duration_nanos
                                for path in (before, after))
    for name in FUNCTIONS:
        assert math.isclose(changes[name][0], new[name] - old[name] * new_length / old_length,
                            abs_tol=1)
