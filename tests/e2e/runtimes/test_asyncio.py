"""Suspended asyncio tasks, in the dump, `goroutine` and `wall`."""
import collections
import re
import signal

import pytest

from support import HOSTS, wait_until
from support.dump import parse
from support.runtimes import PYTHONS, WITH_UVLOOP, Scenes

SCRIPT = HOSTS / "runtimes/tasks.py"
DEBIAN, NEWEST = PYTHONS["debian"], list(PYTHONS.values())[-1]
EVERY = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
# The two keep their tasks in different ways.
BOTH = pytest.mark.parametrize("python", {"debian": DEBIAN, "newest": NEWEST}.values(),
                               ids=["debian", "newest"])
VARIANTS = pytest.mark.parametrize("python, variant", [
    pytest.param(path, variant, id=f"{name}-{variant}")
    for variant, pythons in [("plain", PYTHONS), ("python", PYTHONS), ("uvloop", WITH_UVLOOP)]
    for name, path in pythons.items()])


def plain(function):
    """Without the class or the module that some versions add to a name."""
    return re.sub(r"^.*\.", "", re.sub(r" [({].*$", "", function))


def tasks_in(dump):
    return [entry for entry in parse(dump).values() if entry.state == "await"]


def tasks_of(host):
    return {re.match(r"await \((.*)\)", task.header)[1]: task
            for task in tasks_in(host.get("goroutine?debug=2").text)}


def chain(task):
    return [[plain(function), line] for function, _, line in reversed(task.frames)]


def line_of(text):
    [line] = [number for number, line in enumerate(SCRIPT.read_text().splitlines(), 1)
              if line.endswith(f"# {text}")]
    return line


def awaiting(profile):
    """The last column, by the functions in a stack from its root."""
    totals = collections.Counter()
    for sample in profile.samples:
        if sample.labels.get("state") == "await":
            totals[tuple(plain(frame.function) for frame in reversed(sample.stack))] += \
                list(sample.values.values())[-1]
    return totals


def under(totals, *functions):
    return sum(value for stack, value in totals.items() if set(functions) <= set(stack))


def wall_of(host, seconds):
    """How many tasks were waiting, on average."""
    return {stack: time / 1e9 / seconds
            for stack, time in awaiting(host.profile(f"wall?seconds={seconds}")).items()}


@VARIANTS
def test_chains_and_lines_are_pythons_own_and_go_on_in_the_parent(python, variant):
    with Scenes(python, SCRIPT, variant) as host:
        truth = host.play("shapes")
        tasks = tasks_of(host)
    assert len(truth) > 20 and "finished" not in tasks
    for name, own in truth.items():
        parts = name.split("/")
        lineage = [truth["/".join(parts[:count + 1])] for count in range(len(parts))]
        assert chain(tasks[name]) == [frame for task in lineage for frame in task["chain"]], name
        assert tasks[name].id == own["id"]
        assert re.findall(r"awaited by (\d+)", tasks[name].header) == \
            [str(parent["id"]) for parent in lineage[-2:-1]]
    assert f"awaiting {truth['joins/child']['id']}" in tasks["joins"].header
    assert "awaiting 2 tasks" in tasks["gathers"].header


@VARIANTS
def test_wall_counts_a_request_once_and_each_of_mains_workers_in_full(python, variant):
    with Scenes(python, SCRIPT, variant, "workers") as host:
        groups = host.play("endpoints")
        wall = wall_of(host, 0.5)
    for endpoint, requests in [("endpoint_gather", 1), ("endpoint_wait", 1), ("endpoint_shared", 3),
                               ("endpoint_group", groups)]:
        assert under(wall, endpoint) == pytest.approx(requests, rel=0.1), endpoint
        assert under(wall, endpoint, "forever") == under(wall, endpoint), endpoint
    assert under(wall, "endpoint_mixed") == pytest.approx(1, rel=0.1)
    assert under(wall, "main", "nested") == pytest.approx(5, rel=0.1)
    assert sum(wall.values()) == pytest.approx(12 + groups, rel=0.1)


@BOTH
def test_odd_tasks_are_shown_as_far_as_they_can_be(python):
    with Scenes(python, SCRIPT) as host:
        host.play("oddities")
        tasks, wall = tasks_of(host), wall_of(host, 0.3)
    assert [name for name, _ in chain(tasks["opaque"])] == ["awaits", "[awaitable not followed]"]
    deep = [name for name, _ in chain(tasks["deep"])]
    assert (len(deep), deep[-1], deep.count("[truncated at 256 frames]")) == (256, "sleep", 1)
    [hostile] = [name for name in tasks if "é" in name]
    assert "\x1b" not in hostile
    assert f"awaiting {tasks['second'].id} awaited by {tasks['second'].id}" in tasks["first"].header
    assert wall["awaits", "awaits"] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("python", WITH_UVLOOP.values(), ids=WITH_UVLOOP)
def test_cythons_coroutines_are_named(python):
    with Scenes(python, SCRIPT, "uvloop") as host:
        host.play("receives")
        tasks = tasks_of(host)
    assert chain(tasks["compiled"]) == [["sock_recv", 0]]
    assert [name for name, _ in chain(tasks["mixed"])] == ["awaits", "sock_recv"]


@BOTH
def test_the_running_task_is_only_on_its_threads_stack(python):
    with Scenes(python, SCRIPT) as host:
        host.send("spin")
        wait_until(lambda: "spinner" in host.get("goroutine?debug=2").text, "the task to run")
        tasks, wall = tasks_of(host), wall_of(host, 0.3)
    assert "spin" in tasks and "spin/child" not in tasks
    assert under(wall, "spinner") == under(wall, "awaits") == 0


@EVERY
def test_tasks_have_their_loops_thread_and_those_of_a_stopped_loop_are_counted(python):
    with Scenes(python, SCRIPT) as host:
        host.play("other_loops")
        profile, text = host.profile("goroutine"), host.get("goroutine?debug=1").text
        folded = host.get("goroutine?format=folded").text
    threads = {plain(sample.stack[-1].function): sample.labels["thread"]
               for sample in profile.samples if sample.labels.get("state") == "await"}
    assert threads["uncommon"] == "other" != threads["common"] and "hung" not in threads
    assert "their event loop is not running in this process: 1." in text
    assert '"state":"await"' in text and re.search(r"^uncommon;forever 1$", folded, re.M)


@EVERY
def test_a_forked_worker_shows_its_own_tasks_and_not_its_copies_of_the_parents(python):
    with Scenes(python, "-Wignore", SCRIPT) as host:
        host.play("fork")
        wait_until(lambda: "in worker" in host.get("goroutine?debug=2").text, "the worker")
        counts, wall = awaiting(host.profile("goroutine")), wall_of(host, 0.5)
    assert under(counts, "common") == under(counts, "uncommon") == 1
    assert [under(wall, "common"), under(wall, "uncommon")] == pytest.approx([1, 1], rel=0.1)


@BOTH
def test_a_hung_request_stands_out_among_100000_and_wall_scales(python):
    with Scenes(python, SCRIPT) as host:
        oldest = host.play("crowd 100000")
        dump = host.get("goroutine?debug=2").text
        counts, wall = awaiting(host.profile("goroutine")), wall_of(host, 2)
    *rare, second, last = tasks_in(dump)
    assert len(dump) < 20_000
    assert [["hung", line_of("the line of the hung request")]] in [chain(task)[:1] for task in rare]
    assert f"({oldest})" in second.header and "and 24999 more alike" in second.header
    assert "and 74999 more alike" in last.header
    assert [under(counts, name) for name in ("hung", "uncommon", "common")] == [1, 25000, 75000]
    assert under(wall, "uncommon") + under(wall, "common") == pytest.approx(100000, rel=0.2)
    assert under(wall, "uncommon") == pytest.approx(25000, rel=0.4)


def test_the_past_has_the_tasks_though_nobody_asked():
    with Scenes(DEBIAN, SCRIPT) as host:
        host.play("churn")
        past = "wall?ago=1m&seconds=60&format=folded"
        wait_until(lambda: "common;forever" in host.fetch(past).text, "a look at the tasks")


def test_the_dump_says_how_many_stacks_it_leaves_out():
    with Scenes(DEBIAN, SCRIPT) as host:
        host.play("varied 1200")
        host.play("crowd 100")
        dump = host.get("goroutine?debug=2").text
    assert len(tasks_in(dump)) == 1000 and "and 74 more alike" in dump
    assert "# 205 suspended tasks with 205 other stacks are left out" in dump


@EVERY
def test_no_stack_is_wrong_and_no_steady_task_is_lost_under_churn(python):
    lines = {"red": line_of("calls red"), "blue": line_of("calls blue")}
    real = re.compile(r"(churner( red)?|churner red red_leaf|red_leaf)( sleep)?|churner blue|"
                      r"(churner blue )?blue_leaf( sleep __sleep0)?|common forever|main( forever)?")
    seen = collections.Counter()
    with Scenes(python, SCRIPT) as host:
        host.play("churn")
        for _ in range(30):
            dump = host.get("goroutine?debug=2").text
            steady = 0
            for task in tasks_in(dump):
                frames = chain(task)
                names = " ".join(name for name, _ in frames)
                assert real.fullmatch(names), task
                if frames[0][0] == "churner":
                    assert frames[0][1] == lines[frames[1][0]], task
                seen[names] += 1
                alike = re.search(r"and (\d+) more", task.header)
                steady += (names == "common forever") * (1 + int(alike[1] if alike else 0))
            assert steady == 200 or (steady < 200 and "may be missing" in dump)
    assert seen["common forever"] and any(names.startswith("churner") for names in seen)


def test_the_dump_at_sigquit_has_the_tasks():
    with Scenes(DEBIAN, SCRIPT, env={"PPROF_SIGQUIT": "on"}) as host:
        host.play("crowd 4")
        host.popen.send_signal(signal.SIGQUIT)
        wait_until(lambda: "[await (hung)" in host.stderr, "the dump")


def test_a_crash_file_has_the_tasks(tmp_path):
    with Scenes(DEBIAN, SCRIPT, env={"PPROF_DIR": str(tmp_path)}) as host:
        host.send("crash")
        assert host.popen.wait(60) == -signal.SIGABRT
    [crash] = tmp_path.rglob("*crash*")
    assert "[await (hung)" in crash.read_text()
