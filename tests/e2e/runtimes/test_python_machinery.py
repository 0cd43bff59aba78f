"""Python's collector, JIT, greenlets, subinterpreters and restarts: who is charged for what."""
import re
from pathlib import Path

import pytest

from support import HOSTS, build_host, wait_until
from support.known import MIB, UNTHINNED, assert_sampled, matching, recording, top
from support.runtimes import EMBEDDABLE, PYTHONS, Scenes, ask, interpreted, library_of

SCRIPT = HOSTS / "runtimes/machinery.py"
EVERY = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
COLLECTOR = "[garbage collector]"
PERIOD = 4e6
CPU = "profile?hz=250"


def assert_near(seen, truth):
    """Within five standard errors."""
    assert abs(seen - truth) < 5 * (truth * PERIOD) ** 0.5, (seen, truth)


def names(sample):
    """From the root, without the class or the file that some versions add to a name."""
    return [re.sub(r"^.*\.| \(.*\)$", "", frame.function)
            for frame in reversed(sample.stack)
            if frame in interpreted(sample) or frame.function == COLLECTOR]


def stacks_with(profile, name):
    return [" ".join(names(sample)) for sample in profile.samples if name in names(sample)]


def check_collections(*command, env=None):
    with Scenes(*command, SCRIPT, env=env) as host:
        with recording(host, CPU) as profiles:
            spent = host.play("collections")
    [profile] = profiles
    collecting = profile.where("load_rows").cumulative()[COLLECTOR]
    assert_near(collecting, spent["collector"])
    assert_near(profile.cumulative()["load_rows"] - collecting,
                spent["load_rows"] - spent["collector"])


@EVERY
def test_the_collectors_time_is_not_that_of_the_function_that_set_it_off(python):
    check_collections(python)


def test_the_collector_is_found_in_a_stripped_library_too():
    check_collections(build_host("runtimes/embedder.c"), library_of(PYTHONS["debian"]))


@EVERY
def test_what_the_collector_calls_is_under_it_and_another_thread_is_not(python):
    with Scenes(python, SCRIPT) as host:
        callee = host.play("set_off")
        for expected in ("weak_callback", "finalizer", "collector_callback"):
            assert callee == expected
            ending = f"set_off {COLLECTOR} {'__del__ ' * (callee == 'finalizer')}{callee} rest"
            wait_until(lambda: stacks_with(host.profile("goroutine"), callee) ==
                       [f"<module> {ending}"], ending)
            assert f"\n{COLLECTOR}" in host.get("goroutine?debug=2").text
            wait_until(lambda: set(stacks_with(host.profile("wall?seconds=0.1"), COLLECTOR)) ==
                       {f"<module> {ending}"}, "a sample of wall")
            [running] = wait_until(lambda: [
                profile for profile in [host.profile("profile?seconds=0.1&hz=250")]
                if stacks_with(profile, "bystander")], "a sample of the other thread")
            assert not running.where("bystander").where(COLLECTOR).samples
            callee = host.play("")
        heap, block = host.profile("heap"), host.profile("block")
    assert top(heap) == "finalizer"
    assert not heap.flat("alloc_space")[COLLECTOR] and not block.flat()[COLLECTOR]


@pytest.mark.parametrize("python, setting", [
    pytest.param(path, setting, id=f"{name}-{setting}") for name, path in PYTHONS.items()
    for setting in ("PYTHON_JIT", "PYTHONPERFSUPPORT")
    if setting == "PYTHON_JIT" or name in ("python3.12", "python3.14")])
def test_time_in_generated_code_and_in_regular_expressions_is_a_python_functions(python, setting):
    with Scenes(python, SCRIPT, env={setting: 1}) as host:
        with recording(host, CPU) as profiles:
            spent, has_generated_code = host.play("loops")
    Path(f"/tmp/perf-{host.pid}.map").unlink(missing_ok=True)
    has_jit = ask(python, "'jit=yes' in sysconfig.get_config_var('CONFIG_ARGS')"
                          " and not sys.abiflags")
    assert has_generated_code or (setting, has_jit) == ("PYTHON_JIT", "False")
    [profile] = profiles
    for name, time in spent.items():
        assert_near(profile.where("loops").where("__libc_start_main").cumulative()[name], time)
    assert_near(profile.flat()["count"] + profile.flat()["triple"], spent["count"])
    assert profile.flat()["backtrack"] < 0.1 * spent["backtrack"]
    assert matching(profile, r"unknown|^py::|^_PyEval") < 0.03 * profile.total()


def test_a_greenlets_stack_starts_at_its_own_entry():
    with Scenes(PYTHONS["debian"], SCRIPT) as host:
        with recording(host, CPU) as profiles:
            assert host.play("greenlets") == "bare_work"
        wait_until(lambda: stacks_with(host.profile("goroutine"), "rest") == ["bare_work rest"])
        [waiting] = host.profile("goroutine").where("rest").samples
    spinning = profiles[0].where("spin")
    assert_near(spinning.cumulative()["green_work"], 0.3e9)
    assert_near(spinning.cumulative()["bare_work"], 0.15e9)
    for sample in [waiting, *spinning.samples]:
        entry = sample.functions.index(names(sample)[0])
        # gevent enters a function from Greenlet.run, which is compiled.
        assert all("gevent" in name for name in sample.functions[entry + 1:]), sample.functions
        assert names(sample)[0] == "green_work" or sample.functions[-1] == "bare_work"


@EVERY
def test_a_subinterpreters_frames_are_under_those_that_entered_it(python):
    with Scenes(python, SCRIPT) as host:
        with recording(host, CPU) as profiles:
            assert host.play("subinterpreter") == "inside"
        heap, threads = host.profile("heap"), host.profile("goroutine")
    [cpu] = profiles
    assert_near(cpu.flat()["inside"], 0.2e9)
    assert top(heap) == "inside" and threads.where("inside").total() == 1
    for profile in (cpu, heap, threads):
        assert all(stack.endswith(" enter <module> inside")
                   for stack in stacks_with(profile, "inside"))


@pytest.mark.parametrize("python", EMBEDDABLE.values(), ids=EMBEDDABLE)
@pytest.mark.parametrize("allocator", ["", "debug"])
def test_an_interpreter_that_is_started_again_is_seen_as_the_first_was(python, allocator):
    env = UNTHINNED | {"PYTHONHOME": ask(python, "sys.prefix"), "PYTHONMALLOC": allocator}
    with Scenes(build_host("runtimes/restarter.c"), library_of(python),
                HOSTS / "runtimes/scenes.py", env=env) as host:
        size = host.play("leak_small") + (24 if allocator else 0)
        host.play("churn")
        [planted] = host.play("sort_in_c").values()
        heap = host.profile("heap")
        if not ask(python, "sys.abiflags"):
            host.play("start_rivals")
            wait_until(lambda: host.profile("block").where(wait="gil").flat()["victim"]
                       and top(host.profile("mutex")) == "hog", "a wait for the GIL")
    assert_sampled(heap.flat()["leak_small"], 1000000, size)
    assert heap.flat()["churn"] < 2 * MIB and heap.flat("alloc_space")["churn"] > 100e6
    assert heap.cumulative()["earlier"] < 2 * MIB
    assert [[frame.line for frame in interpreted(sample)]
            for sample in heap.where("plant").samples if sample.labels["bytes"] == 32 * MIB] == [
                [line for _, _, line in planted]]
    assert not any("Python" in comment for comment in heap.comments)
