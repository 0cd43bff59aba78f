"""The shim's own time is the one frame [pprofshim], and the host's time is not."""

import pytest
from support import wait_until
from support.known import Known, recording
from support.trace import Trace

SHIM = "[pprofshim]"
EVERY_ALLOCATION = {"PPROF_HEAP_RATE": "1"}
# A timer fires on the kernel's tick, which is 10 ms at its slowest.
TICK = 10e6


def callers_of_shim(profile):
    return {sample.functions[1] for sample in profile.samples if sample.functions[0] == SHIM}


def test_recording_is_not_blamed_on_the_function_that_allocates():
    with Known("own_time.c", env=EVERY_ALLOCATION) as host:
        with recording(host, "profile?hz=1000", "wall?hz=250") as profiles:
            truth = host.play("allocating")
    cpu, wall = (profile.where("innocent") for profile in profiles)
    flat = cpu.flat("cpu")
    assert flat[SHIM] == pytest.approx(truth["allocating"], rel=0.3)
    assert flat["innocent"] + flat["compute"] == pytest.approx(truth["computing"], rel=0.3)
    assert cpu.where(SHIM).total() == flat[SHIM] and "innocent" in callers_of_shim(cpu)
    assert wall.flat()[SHIM] > 0.3 * wall.total() * flat[SHIM] / cpu.total()


def test_it_shows_in_dumps_traces_and_the_history(tmp_path):
    with Known("own_time.c", env={**EVERY_ALLOCATION, "PPROF_HISTORY_HZ": "99"}) as host:
        for _ in range(20):
            host.send("allocating")
        wait_until(lambda: f"{SHIM}(...)" in host.get("goroutine?debug=2").text)
        (tmp_path / "trace").write_bytes(host.get("trace?seconds=1").body)
        wait_until(lambda: "innocent" in callers_of_shim(host.profile("profile?ago=10s")))
    assert any(SHIM in event.stack for event in Trace(tmp_path / "trace").events("StackSample"))


@pytest.mark.parametrize("scene", ["clearing", "forking"])
def test_the_call_that_a_hook_passes_on_is_the_host_s_time(scene):
    with Known("own_time.c", env=EVERY_ALLOCATION) as host:
        with recording(host, f"profile?hz=250&pid={host.pid}") as profiles:
            host.play(scene)
    profile = profiles[0].where(scene)
    assert profile.flat()[SHIM] < 0.25 * profile.total()


def test_the_time_of_taking_samples_is_ours_and_a_deep_stack_keeps_both_ends():
    with Known("own_time.c") as host, recording(host, "profile?hz=1000") as profiles:
        truth = host.play("deep")
    profile = profiles[0].where("at_the_bottom")
    assert profile.flat("cpu")[SHIM] == pytest.approx(truth["interrupted"], rel=0.5, abs=TICK)
    assert profile.where("main").total() == profile.total()
