"""Waiting for a processor or a descriptor, short children, titles and shared memory."""

import re

import pytest

from support import wait_until
from support.known import Known, await_idle, members, recording


def test_a_thread_with_a_quarter_of_a_processor_is_runnable_for_the_rest():
    with Known("scheduling.c") as host, recording(host, "wall") as profiles:
        used = host.play("crowd")["cpu"]
    states = profiles[0].where("compete").by_label("state")
    assert states["runnable"] / states.total() == pytest.approx(1 - used / 6e9, abs=0.1)
    assert states["runnable"] > 0.65 * states.total()


def test_a_wait_on_one_descriptor_names_it():
    with Known("scheduling.c") as host:
        port = host.play("listen")["port"]
        await_idle(host)
        wall = host.profile("wall?seconds=1")
    [socket] = wall.where("await_client").by_label("file")
    assert re.fullmatch(rf"socket:\[\d+\] tcp 127.0.0.1:{port}->0.0.0.0:0", socket)
    [pipe] = wall.where("known_serve").by_label("file")
    assert pipe.startswith("pipe:")


def test_children_that_live_3_ms_are_all_counted_and_those_that_a_tick_hit_have_stacks():
    with Known("scheduling.c") as host, recording(host, "profile") as profiles:
        host.play("forks")
    [profile] = profiles
    children = profile.total("cpu") - profile.where(pid=host.pid).total("cpu")
    sampled = children - profile.flat("cpu")["[not sampled]"]
    assert children > 0.7 * 200 * 3e6
    # The slowest kernel ticks every 10 ms.
    assert sampled > 0.15 * children
    assert profile.cumulative("cpu")["serve_one"] > 0.6 * sampled


def test_process_matches_a_title_when_it_matches_no_name(postgres):
    server = postgres()
    pid = wait_until(lambda: next((pid for pid, entry in members(server).items()
                                   if "checkpointer" in entry["title"]), None))
    for glob in ("checkpointer", "*checkpointer*", "postgres:%20check*"):
        assert set(server.profile(f"goroutine?process={glob}").by_label("pid")) == {pid}
    assert server.fetch("goroutine?process=no-such-role").status == 404


def test_shared_anonymous_memory_is_reported_as_shared():
    with Known("scheduling.c") as host:
        host.play("share")
        assert re.search(r"shared memory +32\.0 MiB|32\.0 MiB .*shared memory",
                         host.get("memory").text)
