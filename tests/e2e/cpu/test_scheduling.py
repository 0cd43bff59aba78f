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


def time_of_children(scene):
    """In all, in their function, and with no stack."""
    with Known("scheduling.c") as host, recording(host, "profile?hz=250") as profiles:
        host.play(scene)
    whole, parent = profiles[0], profiles[0].where(pid=host.pid)
    return (whole.total("cpu") - parent.total("cpu"), whole.cumulative("cpu")["serve_one"],
            whole.flat("cpu")["[not sampled]"] - parent.flat("cpu")["[not sampled]"])


def test_children_that_live_3_ms_are_all_counted_and_none_is_blamed_on_another_function():
    # On a busy machine each child starts at a tick, so nearly all of them may end before the next.
    total, served, unsampled = time_of_children("forks")
    assert total == pytest.approx(200 * 3.2e6, rel=0.25)
    assert served + unsampled > 0.8 * total


def test_children_that_outlive_a_tick_have_stacks():
    total, served, unsampled = time_of_children("longer_forks")
    assert total == pytest.approx(50 * 12.2e6, rel=0.15)
    assert served > 0.6 * total and unsampled <= 0.2 * total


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
