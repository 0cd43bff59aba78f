"""Python's frames, small objects and GIL, in each interpreter."""
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import HOSTS, LIBRARY, ROOT, build_host, pprof, trace, wait_until
from support.known import (DEFAULT_RATE, MIB, UNTHINNED, assert_sampled, is_made_up, matching,
                           recording, sampling_error, shim_mebibytes, top)
from support.runtimes import EMBEDDABLE, PYTHONS, Scenes, ask, interpreted, library_of
from support.shop import busy_shop

SCRIPT = HOSTS / "runtimes/scenes.py"
EVERY = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
WITH_GIL = pytest.mark.parametrize("python", [
    pytest.param(path, id=name) for name, path in PYTHONS.items() if not name.endswith("t")])
SHORT_LIVED_FUNCTIONS = int(os.environ.get("SHORT_LIVED_FUNCTIONS", 150000))
NOISE = r"^_?Py(Eval|Object)_|^python3|^\[(?!pprofshim\])"
DEBIAN = PYTHONS["debian"]


def planted_sample(profile, size):
    [sample] = profile.where(bytes=int(size)).samples
    return sample


def assert_as_planted(host):
    planted = host.play("points")
    profile = host.profile("heap?frames=all")
    assert len(planted) == 10
    for size, expected in planted.items():
        # Functions that share a name are told apart by a file and line after it.
        seen = [[re.sub(r" \(.*:\d+\)$", "", frame.function), frame.file, frame.line]
                for frame in interpreted(planted_sample(profile, size))]
        assert seen == expected
    return profile


@EVERY
def test_names_and_lines_are_the_interpreters_own(python):
    with Scenes(python, SCRIPT) as host:
        profile = assert_as_planted(host)
    assert not matching(profile.where("plant"), NOISE)


@pytest.mark.parametrize("python", EMBEDDABLE.values(), ids=EMBEDDABLE)
def test_a_library_that_is_loaded_late_is_read_as_well(python):
    with Scenes(build_host("runtimes/embedder.c"), library_of(python), SCRIPT,
                env=UNTHINNED | {"PYTHONHOME": ask(python, "sys.prefix")}) as host:
        assert assert_as_planted(host).where("recurse").where("run_embedded").samples
        size = host.play("leak_small")
        assert_sampled(host.profile("heap").flat()["leak_small"], 1000000, size + -size % 16)


@EVERY
def test_frames_are_in_their_true_order_through_a_callback(python):
    with Scenes(python, SCRIPT) as host:
        [size] = host.play("sort_in_c")
        names = planted_sample(host.profile("heap?frames=all"), size).functions
    order = [next(index for index, name in enumerate(names) if re.search(pattern, name))
             for pattern in ("^ffi_call", "^plant$", "compare$", "qsort", "^sort_in_c$", "^<mod")]
    assert order == sorted(order), names


@EVERY
def test_a_deep_stack_keeps_both_of_its_ends(python):
    with Scenes(python, SCRIPT) as host:
        [(size, expected)] = host.play("plant_deep").items()
        sample = planted_sample(host.profile("heap?frames=all"), size)
    seen = [frame.line for frame in interpreted(sample)]
    [cut] = [index for index, name in enumerate(sample.functions) if is_made_up(name)]
    inner = len([frame for frame in sample.stack[:cut] if frame in interpreted(sample)])
    lines = [line for _, _, line in expected]
    assert 100 < inner < len(seen) - 100
    assert seen == lines[:inner] + lines[inner - len(seen):]
    assert re.search(r"compare .*qsort.* plant_deep <module>", " ".join(sample.functions[cut:]))


@EVERY
def test_a_very_long_function_has_its_lines(python):
    with Scenes(python, SCRIPT, env={"PPROF_HEAP_RATE": DEFAULT_RATE}) as host:
        least = host.play("run_long_function")
        samples = host.profile("allocs").where("long").samples
    lines = {sample.stack[0].line: sample.labels["bytes"] for sample in samples}
    assert sorted(lines) == list(range(500, 30001, 500))
    assert all(size == least + line for line, size in lines.items())


@EVERY
def test_cpu_time_is_shared_out_as_it_was_spent(python):
    with Scenes(python, SCRIPT) as host:
        with recording(host, "profile?hz=250") as profiles:
            spent = host.play("shares")
    [profile] = profiles
    # Each of a function's three calls may gain or lose a tick of the kernel's, of up to 10 ms.
    for name in ("heavy", "light"):
        assert abs(profile.cumulative()[name] - spent[name]) < 0.04e9
    assert top(profile).endswith("<genexpr>")
    assert matching(profile, NOISE) < 0.03 * profile.total()
    # A generator keeps its callers even as it yields.
    alone = [sample for sample in profile.samples
             if "spin" not in sample.functions and "<genexpr>" in " ".join(sample.functions)]
    assert sum(sample.values["cpu"] for sample in alone) < 0.01 * profile.total()


@EVERY
def test_each_object_is_counted_once_however_small(python):
    with Scenes(python, SCRIPT, env={"PPROF_HEAP_RATE": "16k"}) as host:
        size = host.play("leak_small")
        host.play("churn")
        host.play("leak_arrays")
        host.play("map_memory")
        heap, mappings = host.profile("heap"), host.profile("mmap")
    assert_sampled(heap.flat()["leak_small"], 1000000, size, 16 << 10)
    assert heap.flat()["churn"] < MIB and heap.flat("alloc_space")["churn"] > 100e6
    assert top(heap) == "leak_arrays" and 800 * MIB <= heap.flat()["leak_arrays"] < 830 * MIB
    assert mappings.cumulative()["map_memory"] == 64 * MIB
    assert mappings.cumulative()["leak_small"] == 0


def assert_near(seen, truth, rate):
    """A block adds at most its size times the rate to the variance. 128 KiB are for the lists."""
    assert abs(seen - truth) < sampling_error(truth, rate) + (128 << 10), (seen, truth)


@pytest.mark.parametrize("python, allocator", [
    *(pytest.param(path, allocator, id=f"{name}-{allocator}")
      for name, path in PYTHONS.items() for allocator in ("default", "debug")),
    *(pytest.param(DEBIAN, allocator, id=allocator) for allocator in ("malloc", "malloc_debug"))])
def test_an_object_is_counted_once_and_until_it_is_freed_by_any_allocator(python, allocator):
    rate, padding = 1024, 24 if "debug" in allocator else 0
    with Scenes(python, SCRIPT, env={"PYTHONMALLOC": allocator, "PPROF_HEAP_RATE": rate}) as host:
        def live(function):
            return host.profile("heap").cumulative()[function]

        def truth(sizes):
            """A list takes 8 bytes an item. pymalloc's large blocks are padded a second time."""
            pads_twice = allocator == "debug" and not ask(python, "sys.abiflags")
            return 500 * sum(8 + size + padding * (1 + (pads_twice and size + padding > 512))
                             for size in sizes)

        sizes = host.play("leak_around_the_threshold")
        assert_near(live("leak_around_the_threshold"), truth(sizes), rate)
        host.play("free_every_other_list")
        assert_near(live("leak_around_the_threshold"), truth(sizes[1::2]), rate)
        host.play("free_all_lists")
        # The interpreter keeps up to 80 empty lists for reuse.
        assert live("leak_around_the_threshold") < 64 << 10
        total = host.play("grow")
        # A bytearray is two blocks.
        assert_near(live("grow"), total + 50000 * 2 * padding, rate)


@EVERY
def test_what_is_freed_under_the_debug_hooks_leaves_the_heap(python):
    with Scenes(python, "-X", "dev", SCRIPT, env=UNTHINNED) as host:
        host.play("churn")
        heap = host.profile("heap")
    assert heap.flat()["churn"] < MIB and heap.flat("alloc_space")["churn"] > 100e6


@EVERY
@pytest.mark.parametrize("allocator", ["default", "debug", "mimalloc", "mimalloc_debug"])
def test_the_interpreter_still_knows_its_allocator(python, allocator, launch):
    """An interpreter that lacks the allocator refuses to start, with or without the shim."""
    script = """if True:
        import ctypes, os, sys
        if "debug" in os.environ["PYTHONMALLOC"]:
            ctypes.pythonapi.PyMem_SetupDebugHooks()
        before = sys.getallocatedblocks()
        kept = [str(number) for number in range(100000)]
        print(round(sys.getallocatedblocks() - before, -4))"""
    bare, shimmed = (launch(python, "-c", script, env={"PYTHONMALLOC": allocator}, shim=shim,
                            wait=False) for shim in (False, True))
    assert (shimmed.finish(), shimmed.lines) == (bare.finish(), bare.lines)
    assert "mimalloc" in allocator or bare.lines == ["100000"]


def time_without_a_processor(host, name):
    """The nanoseconds for which the kernel has kept that thread in a run queue."""
    dump = host.get("goroutine?debug=2").text
    thread = re.search(rf"^goroutine (\d+) .*\(the {name} of the test\)", dump, re.M)[1]
    return int(Path(f"/proc/{host.pid}/task/{thread}/schedstat").read_text().split()[1])


@WITH_GIL
def test_the_holder_of_the_gil_and_its_waiter_are_found(python):
    with Scenes(python, SCRIPT, env=UNTHINNED) as host:
        host.play("start_rivals")
        before = time_without_a_processor(host, "victim")
        with recording(host, "block?seconds=2", "mutex?seconds=2") as profiles:
            pass
        queued = time_without_a_processor(host, "victim") - before
        wait_until(lambda: re.search(r"GIL wait \(the victim of the test\) on .* held by \d+",
                                     host.get("goroutine?debug=2").text))
    block, mutex = profiles
    waited = block.where(wait="gil").flat()["victim"]
    assert 0.7 * (block.duration_nanos - queued) < waited < 1.05 * block.duration_nanos
    # A wait includes the time that its thread takes to wake, which no holder is charged for.
    apart = abs(block.duration_nanos - mutex.duration_nanos)
    assert top(mutex) == "hog"
    assert 0.85 * (waited - queued) - apart < mutex.flat()["hog"] < 1.15 * waited + apart


@EVERY
def test_threads_have_their_python_names_and_frames_in_every_view(python, tmp_path):
    with Scenes(python, SCRIPT) as host:
        host.play("start_rivals")
        with recording(host, "profile?seconds=1", "wall?seconds=1") as profiles:
            pass
        threads, dump = host.profile("goroutine"), host.get("goroutine?debug=2").text
        (tmp_path / "trace").write_bytes(host.get("trace?seconds=0.3").body)
        assert host.profile("threadcreate").cumulative()["start_rivals"] == 2
    cpu, wall = profiles
    assert top(cpu.where(thread="the hog of the test")) == "hog"
    for name in ("hog", "victim"):
        assert wall.where(name, thread=f"the {name} of the test").total() > 0.4e9
        assert threads.where(name, thread=f"the {name} of the test").total() == 1
        assert re.search(rf"\n{name}\(\.\.\.\)\n\t{SCRIPT}:\d+", dump)
    assert "victim" in trace.parse(tmp_path / "trace").stdout


@EVERY
def test_a_crash_file_has_python_frames_and_the_interpreters_own(python, tmp_path):
    with Scenes(python, SCRIPT, env={"PPROF_DIR": tmp_path}) as host:
        host.send("crash")
        assert host.finish() == -signal.SIGSEGV
    [report] = tmp_path.glob("crash-*.txt")
    assert re.search(r"(?s)\nstring_at\(.*\ncrash\(.*\nPy_(Run|Bytes)Main\(", report.read_text())


@EVERY
def test_forks_subinterpreters_and_shutdown_come_to_no_harm(python, tmp_path):
    with Scenes(python, SCRIPT, env={"PPROF_HEAP_RATE": "8k", "PPROF_CPU_HZ": 1000,
                                     "PPROF_DIR": tmp_path}) as host:
        for scene in ("subinterpreters", "forks"):
            host.send(scene)
            for route in ("wall?seconds=0.5&hz=1000", "goroutine?debug=2", "trace?seconds=0.2"):
                host.get(route)
            assert host.read_line() == "null"
        host.play("leave_daemons")
        wait_until(lambda: host.profile("allocs").where("allocate_without_the_gil").samples,
                   "a daemon's sample")
        assert host.finish() == 0


@EVERY
@pytest.mark.parametrize("env", [{}, {"PPROF_HEAP_RATE": 0}], ids=["default", "no heap"])
def test_fork_warns_only_of_the_program_s_own_threads(launch, python, env):
    script = """if True:
        import _thread, os, time, warnings
        for threads in 1, 2:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                os.wait() if os.fork() else os._exit(0)
            print(len(caught), flush=True)
            _thread.start_new_thread(time.sleep, (60,))
        input()"""
    bare, host = (launch(python, "-c", script, shim=shim, env=env) for shim in (False, True))
    assert bare.read_line() == host.read_line() == "0"
    assert bare.read_line() == host.read_line()


@EVERY
def test_fork_s_count_of_threads_needs_no_seek_which_a_filter_may_forbid(python, tmp_path):
    calls = subprocess.run(
        ["strace", "-y", "-e", "trace=lseek", "-E", f"LD_PRELOAD={LIBRARY}",
         "-E", f"PPROF_ADDR=unix:{tmp_path}/pprof", python, "-c",
         "import os; os.wait() if os.fork() else os._exit(0)"],
        capture_output=True, text=True, check=True).stderr
    assert "lseek(" in calls and "/stat>" not in calls


def test_workers_of_multiprocessing_are_one_group():
    with Scenes(DEBIAN, SCRIPT) as host:
        pids = host.play("start_workers")
        wait_until(lambda: all(
            host.profile("heap").where(pid=pid).flat()["worker"] >= 40 * MIB for pid in pids))


def test_a_web_application_shows_its_slow_view_first():
    with busy_shop() as host:
        wait_until(lambda: host.profile("allocs").cumulative()["slow_report"], "the first requests")
        assert len(host.get("processes").json()) == 3
        report = pprof("-top", "-nodecount=1", host.url("profile?seconds=2"))
    assert report.split()[-1] == "slow_report"


@pytest.mark.time_limit(900)
def test_short_lived_functions_keep_their_names_and_leave_nothing():
    with Scenes(DEBIAN, SCRIPT, env={"PPROF_HEAP_RATE": "64k", "PPROF_HISTORY": 0}) as host:
        sizes = []
        for _ in range(SHORT_LIVED_FUNCTIONS // 50000):
            host.play("short_lived")
            time.sleep(0.2)
            sizes.append(host.status("RssAnon"))
        samples = [sample for sample in host.profile("allocs").samples
                   if 0 <= sample.labels.get("bytes", 0) - 600033 < 1000
                   and "short_lived" in sample.functions]
    assert len(samples) > 1000
    for sample in samples:
        assert int(sample.functions[0][1:]) % 1000 == sample.labels["bytes"] - 600033
    assert max(sizes[1:]) < min(sizes[1:]) + 4096, sizes


def test_threads_that_come_and_go_leave_few_names_behind():
    """Over 10,000 names are met between the readings that are compared, which is 1.3 MiB."""
    with Scenes(DEBIAN, SCRIPT) as host:
        sizes = []
        for round_ in range(1, 36):
            host.play("replace_threads")
            assert f"Thread-{400 * round_}" in host.get("goroutine?debug=2").text
            time.sleep(0.1)
            sizes.append(shim_mebibytes(host))
    assert min(sizes[-4:]) < sizes[5] + 0.6, sizes


def test_the_setting_gives_native_frames_only():
    with Scenes(DEBIAN, SCRIPT, env={"PPROF_RUNTIMES": " Off"}) as host:
        host.play("points")
        profile = host.profile("heap?frames=all")
    assert not any(map(interpreted, profile.samples))
    assert profile.cumulative()["_PyEval_EvalFrameDefault"] > 300 * MIB


@pytest.mark.parametrize("flag, reason", [
    ("-DPYTHON=0x036300f0", "not a release of CPython"),
    ("-DPYTHON=0x030d00a1", "not a release of CPython"),
    ("-DPYTHON=0x030c00f0", "not laid out"),
    ("-DPYTHON=0x030f00f0", "not laid out"),
    ('-DV8="99.1"', "not a release of node"),
    ('-DV8="13.6"', "does not describe its heap"),
])
def test_a_runtime_that_can_not_be_read_is_explained(flag, reason):
    with Scenes(build_host("runtimes/impostor.c", flag), env={"PPROF_HEAP_RATE": 1}) as host:
        profile = host.profile("heap")
    assert profile.cumulative()["main"] and any(reason in text for text in profile.comments)


@EVERY
def test_the_layout_table_has_the_row_that_the_headers_give(python):
    row = subprocess.check_output([ROOT / "scripts/python-layouts", python], text=True)
    assert row.partition("\n")[2] in (ROOT / "shim/runtimes/python/layouts.inc").read_text()


def test_the_allocators_statistics_are_still_printed_if_asked_for():
    with Scenes(DEBIAN, SCRIPT, env={"PYTHONMALLOCSTATS": "1"}) as host:
        assert "PYTHONMALLOCSTATS" in " ".join(host.profile("heap").comments)
        assert "arenas allocated total" in host.stderr
