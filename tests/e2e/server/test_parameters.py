"""A parameter of ours is honoured or refused, and a number is read as meant or not at all."""

import re

import pytest

from support import wait_until
from support.known import Known

VALUES = {"seconds": "1", "hz": "50", "at": "1", "ago": "0s", "format": "folded", "frames": "all",
          "kept": "0", "sample_index": "0", "cpu_hz": "50", "idle": "No"}
PROFILE = {"format", "frames", "kept", "sample_index"}
PAST = {"seconds", "at", "ago"}
TAKEN = {
    "profile": PROFILE | PAST | {"hz"}, "wall": PROFILE | PAST | {"hz", "idle"},
    **dict.fromkeys(["heap", "allocs", "mmap", "mutex", "block", "stalls"], PROFILE | PAST),
    **dict.fromkeys(["faults", "goroutine", "threadcreate"], PROFILE | {"seconds"}),
    "peak": PROFILE, "leaks": PROFILE, "summary": {"at", "ago"},
    "trace": {"seconds"}, "symbol": set(VALUES),
    **dict.fromkeys(["", "bundle", "memory", "history", "processes", "config", "cmdline"], set()),
}


@pytest.fixture(scope="module")
def host():
    with Known("heap.c") as process:
        yield process


def test_every_route_refuses_just_the_parameters_that_it_can_t_honour(host):
    assert set(re.findall(r"href='(\w+)\?debug=1'", host.get("").text)) == TAKEN.keys() - {""}
    for route, taken in TAKEN.items():
        for name, value in VALUES.items():
            query = f"{route}?{name}={value}"
            if name in taken:
                assert host.fetch(query, method="HEAD").status == 200, query
            else:
                reply = host.fetch(query)
                assert (reply.status, reply.headers["X-Go-Pprof"]) == (400, "1"), query
                assert f'"{name}"' in reply.text and reply.text.count("\n") == 1


def test_every_route_takes_what_go_s_links_send_and_ignores_what_is_not_ours(host):
    for route in TAKEN:
        for query in ("debug=0&gc=1", "debug=1", f"pid={host.pid}&process=h*", "ago=&_=1&_=2"):
            assert host.fetch(f"{route}?{query}", method="HEAD").status == 200, (route, query)


@pytest.mark.parametrize("query, words", [
    ("memory?ago=5m", "no history. These take it: profile, wall, heap, allocs, mmap, mutex, block"),
    ("heap?idle=off", "These take it: wall"), ("wall?idle=some", "not on or off"),
    ("trace?AGO=5m", "no history"), ("profile?ago=1s&hz=500", "PPROF_HISTORY_HZ"),
    ("config?heap_rate=1", "POST it"), ("heap?pid=1&pid=2", "twice"),
    ("profile?hz=1.000", "thousands or a fraction"), ("profile?hz=99.5", "whole number"),
    ("profile?seconds=1,250", "thousands or a fraction"), ("trace?seconds=0,5", "with a point"),
    ("wall?seconds=5x", "not a length of time"), ("heap?ago=1,250s", "thousands or a fraction")])
def test_a_refusal_names_its_cause(host, query, words):
    reply = host.fetch(query)
    assert reply.status == 400 and words in reply.text


@pytest.mark.parametrize("name, typed", [
    ("cpu_hz", "1.000"), ("block_rate", "1,250s"), ("heap_rate", "1,024k"), ("history", "3.600")])
def test_a_setting_with_a_doubtful_separator_is_refused_with_that_cause(host, name, typed):
    defaults = host.get("config").json()
    with Known("heap.c", env={"PPROF_" + name.upper(): typed}) as started:
        assert "thousands or a fraction" in wait_until(lambda: started.stderr, "a message")
        if name != "history":
            reply = started.fetch("config", method="POST", body=f"{name}={typed}")
            assert reply.status == 400 and "thousands or a fraction" in reply.text
        assert started.get("config").json()[name] == defaults[name]
