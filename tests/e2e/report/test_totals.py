"""Each profile's total against the kernel's own figure, and how few comments it takes to say so."""

import math
import os
import re
import signal
import time
from pathlib import Path

import pytest
from support import Profile, wait_until
from support.known import (
    PYTHON, SHELL, SURPRISE, UNTHINNED, Known, await_idle, await_members, recording)

MILLISECOND = 10**6
HISTORY = {"PPROF_HISTORY_HZ": "19"}
NOT_SAMPLED, KERNEL_THREAD = "[not sampled]", "[kernel thread]"


def notes(profile):
    """The comments that a user sees, but for those on names and on the test's hanging up."""
    return [comment for comment in profile.comments
            if not comment.startswith(("#", "ended after")) and "stripped" not in comment]


def tasks(host):
    return {task: (task / "comm").read_text().strip()
            for task in Path(f"/proc/{host.pid}/task").iterdir()}


def own_time(host):
    own = next(task for task, name in tasks(host).items() if name == "pprofshim")
    return int((own / "schedstat").read_text().split()[0])


def used(host):
    """The CPU time of the process, less that of the shim's thread, once it has stopped rising."""
    await_idle(host)
    process_clock = ~host.pid << 3 | 2
    return time.clock_gettime_ns(process_clock) - own_time(host)


# A scene, the frame that its time belongs under, and the name of its thread.
UNSEEN = [("ring", KERNEL_THREAD, "iou-sqp-"), ("block", NOT_SAMPLED, "blocked"),
          ("clones", None, None)]


@pytest.mark.parametrize("scene, frame, thread", UNSEEN)
def test_cpu_time_that_no_sample_sees_is_in_the_total(scene, frame, thread):
    with Known("totals.c") as host:
        host.play("open_ring")
        before = used(host)
        with recording(host, "profile?hz=250") as profiles:
            host.play("innocent", scene)
            truth = used(host) - before
    profile = profiles[0]
    assert truth > 400 * MILLISECOND
    assert profile.total("cpu") == pytest.approx(truth, rel=0.1)
    assert profile.cumulative("cpu")["innocent"] == pytest.approx(100 * MILLISECOND, rel=0.25)
    if frame:
        [(name, spent)] = profile.where(frame).by_label("thread", "cpu").most_common(1)
        assert name.startswith(thread) and spent > 0.7 * (truth - 100 * MILLISECOND)


def test_the_time_of_the_shim_s_thread_is_said_and_no_function_is_blamed():
    with Known("totals.c") as host:
        await_idle(host)
        before = own_time(host)
        with recording(host, "profile") as profiles:
            while own_time(host) < before + 200 * MILLISECOND:
                host.get("memory")
        truth = own_time(host) - before
    [note] = notes(profiles[0])
    said = int(re.match(r"Left out: (\d+) ms of CPU time in pprofshim's own thread", note)[1])
    assert said * MILLISECOND == pytest.approx(truth, rel=0.2)
    assert profiles[0].samples == []


def test_faults_inside_system_calls_are_said_to_be_missing():
    with Known("totals.c") as host, recording(host, "faults") as profiles:
        truth = host.play("faults")["faults"]
    [note] = notes(profiles[0])
    assert int(re.match(r"(\d+) of the process's", note)[1]) == pytest.approx(truth, rel=0.2)
    assert profiles[0].total("faults") < 0.2 * truth


def test_past_cpu_adds_up_to_the_history_s_clock():
    with Known("totals.c", env=HISTORY) as host:
        before = used(host)
        host.play("open_ring", "ring", "block", "clones")
        truth = used(host) - before
        time.sleep(0.2)
        profile = host.profile("profile?ago=10m&seconds=600")
    # Each of four clocks is counted in whole periods, and a period may be waiting for a sample.
    assert profile.total("cpu") == pytest.approx(truth, abs=5 * profile.period)
    assert profile.flat("cpu")[KERNEL_THREAD] > 200 * MILLISECOND
    assert profile.where(thread="blocked").total("cpu") == pytest.approx(
        400 * MILLISECOND, abs=profile.period + 10 * MILLISECOND)


def test_files_at_intervals_add_up_while_the_history_is_sampling(tmp_path):
    env = {**HISTORY, "PPROF_DIR": tmp_path, "PPROF_INTERVAL": "1s"}
    with Known("totals.c", env=env) as host:
        before = used(host)
        host.play("sleepers", "clones")
        wait_until(lambda: list(tmp_path.glob("*cpu*.gz")), "the first interval")
        host.play("block")
        truth = used(host) - before
        assert host.finish() == 0
    files = [Profile.unpack(path.read_bytes()) for path in tmp_path.glob("*cpu*.gz")]
    assert len(files) > 1
    assert sum(file.total("cpu") for file in files) == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("env", [{}, HISTORY], ids=["alone", "history"])
def test_a_profile_has_neither_time_nor_stacks_from_before_it_began(env):
    with Known("totals.c", env=env) as host:
        with recording(host, "profile?hz=19"):
            host.play("sleepers")
            await_idle(host)
            asleep = host.profile("profile?seconds=0.3&hz=250")
        with recording(host, "profile?hz=250") as profiles:
            host.play("wake")
    assert asleep.where(thread="sleeper").samples == []
    woken = profiles[0].where(thread="sleeper")
    assert woken.total("cpu") == pytest.approx(120 * MILLISECOND, abs=45 * MILLISECOND)
    # A tick may come as a thread wakes, before it has blocked the signal.
    assert woken.flat("cpu")[NOT_SAMPLED] > 0.5 * woken.total("cpu")


def test_wall_and_goroutine_have_every_thread_that_the_kernel_lists():
    with Known("totals.c") as host:
        host.play("open_ring", "ring", "sleepers")
        await_idle(host)
        count = len(tasks(host)) - 1
        threads, wall = host.profile("goroutine"), host.profile("wall?seconds=0.5")
        assert KERNEL_THREAD in host.get("goroutine?debug=2").text
    assert threads.total() == count == 12
    assert threads.flat()[KERNEL_THREAD] == 1
    assert wall.total("time") == pytest.approx(count * wall.duration_nanos, rel=0.02)
    assert notes(threads) == notes(wall) == []


def left_out(profile):
    """The time that the profile says is missing: of children, and of the shim's threads."""
    said = " ".join(profile.comments)
    found = [re.search(rf"(\d+) ms (of CPU time )?in {whose}", said)
             for whose in ("child", "pprofshim's own")]
    return [int(match[1]) * MILLISECOND if match else 0 for match in found]


def children_s_time(host, profile):
    return profile.total("cpu") - profile.where(pid=host.pid).total("cpu")


@pytest.mark.parametrize("scenes", [
    "tiny_forks", "short_forks", "long_forks tiny_forks", "exec_fork tiny_forks", "exec_clone"])
def test_the_time_of_children_is_shown_or_said_to_be_missing(scenes):
    with Known("totals.c") as host, recording(host, "profile?hz=1000") as profiles:
        before = own_time(host)
        truth = host.play(*scenes.split())["children"]
        truth += own_time(host) - before
    profile = profiles[0]
    assert children_s_time(host, profile) + sum(left_out(profile)) == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("scene, work", [("long_forks", 400), ("exec_fork", 300)])
def test_children_that_are_shown_are_not_said_to_be_missing(scene, work):
    with Known("totals.c") as host, recording(host, "profile?hz=1000") as profiles:
        host.play(scene)
    assert children_s_time(host, profiles[0]) == pytest.approx(work * MILLISECOND, rel=0.1)
    assert left_out(profiles[0])[0] < 0.1 * work * MILLISECOND


def test_programs_that_run_for_less_than_a_period_are_not_all_rounded_one_way():
    with Known("totals.c") as host, recording(host, "profile") as profiles:
        before = own_time(host)
        truth = host.play("short_programs")["children"]
        truth += own_time(host) - before
    # Each of 100 programs is rounded up or down, and this is Hoeffding's bound for their sum.
    error = math.sqrt(100 * SURPRISE / 2) * profiles[0].period
    assert children_s_time(host, profiles[0]) + sum(left_out(profiles[0])) == pytest.approx(
        truth, abs=error)


def test_a_killed_child_s_time_from_before_the_profile_is_not_said_to_be_missing():
    with Known("totals.c") as host:
        child = int(host.ask("worker"))
        await_members(host, [host.pid, child])
        with recording(host, "profile") as profiles:
            os.kill(child, signal.SIGKILL)
            host.read_line()
    [note] = notes(profiles[0])
    assert note == f"process {child} (totals) went away without answering"


def unexplained(profile):
    """The MiB that the one comment says are missing, and the routes that it points to."""
    if not notes(profile):
        return None
    [comment] = notes(profile)
    found = re.search(r"(\d+) MiB of the \d+ MiB of anonymous memory.*[Ss]ee (peak|mmap|memory)",
                      comment)
    return int(found[1]), found[2]


@pytest.mark.parametrize("scene, advice", [
    ("innocent", {}),
    ("small", {}),
    ("freed", {"heap": "peak"}),
    ("map", dict.fromkeys(["heap", "allocs", "peak"], "mmap")),
    ("globals", dict.fromkeys(["heap", "allocs", "peak", "mmap"], "memory"))])
def test_a_profile_that_explains_little_of_the_memory_says_how_much_and_what_would(scene, advice):
    # The small blocks seem to explain too little if they get two thirds of their 512 samples.
    with Known("totals.c", env=UNTHINNED | {"PPROF_HEAP_RATE": "64k"}) as host:
        host.play(scene)
        for route in "heap", "allocs", "peak", "mmap":
            profile = Profile.unpack(host.get(route).body)
            profile.comments = [text for text in profile.comments if "The peak of" not in text]
            expected = route in advice and (pytest.approx(128, abs=8), advice[route])
            assert unexplained(profile) == (expected or None), route


def test_a_group_has_one_line_on_memory_and_it_names_the_largest():
    with Known("totals.c") as host:
        workers = host.play("workers")
        await_members(host, [host.pid, *workers.values()])
        heap = host.profile("heap")
    assert unexplained(heap) == (pytest.approx(120, abs=8), "memory")
    assert notes(heap)[0].startswith(f"totals (pid {workers['worker3']}): ")
    assert notes(heap)[0].endswith("Likewise in 2 more processes.")


def test_stripped_libraries_take_one_line_in_a_group(launch):
    program = ("import bz2, lzma, sqlite3, ssl; kept = [bz2.BZ2Compressor(), lzma.LZMACompressor(),"
               " sqlite3.connect(''), ssl.create_default_context()]; print('ready'); input()")
    host = launch(*SHELL, PYTHON, "-uc", program, env={"PPROF_HEAP_RATE": "4k"})
    host.expect("ready")
    profile = host.profile("allocs?frames=all")
    nameless = {name.partition("+0x")[0] for name in profile.cumulative() if "+0x" in name}
    [line] = [comment for comment in profile.comments if "stripped" in comment]
    assert 5 + int(re.search(r"and (\d+) more\.$", line)[1]) == len(nameless)
