"""Every known way in which an injected profiler harms its host, as one row each.

Each runs twice: at high rates and traced, and then by default. HAZARD_RUNS=50 does that 25 times.
"""

import contextlib
import functools
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from support import BUILD, build_host, build_plugin, wait_until
from support.allocators import jemalloc, mimalloc, tcmalloc, unseen
from support.differential import Server, assert_same_behaviour
from support.known import recording
from support.scraper import CPU

RUNS = int(os.environ.get("HAZARD_RUNS", 2))
EVERY_ALLOCATION = {"PPROF_HEAP_RATE": 1}
# With files to write at exit, every process samples all the time, asked or not.
ALWAYS_SAMPLING = {"PPROF_DIR": "."}
# Unlike the default signal, it queues.
REAL_TIME_SIGNAL = {"PPROF_SIGNAL": "SIGRTMAX-5"}


def plugin(*flags, source="loader/plugin.c"):
    return functools.partial(build_plugin, f"hazards/{source}", *flags)


PLUGIN = plugin()
OTHER_PLUGIN = plugin("-DSIZE=7777")
CXX_PLUGIN = plugin(source="loader/cxx_plugin.cc")
EARLY_OPENER = plugin("-DLINKED_LIBRARY", source="loader/early_plugin.c")
JEMALLOC = ["-Wl,--no-as-needed", "-l:libjemalloc.so.2"]
TCMALLOC = ["-Wl,--no-as-needed", "-l:libtcmalloc_minimal.so.4"]
MIMALLOC = ["-Wl,--no-as-needed", "-lmimalloc"]
CONFINED = [functools.partial(build_host, "hazards/sandbox/confine.c")]


def row(source, *arguments, name=None, flags=(), launcher=(), **options):
    """Words that are functions, such as plugins, are built when the row runs."""
    variant = name or next((word for word in arguments if isinstance(word, str)), None)
    return pytest.param(source, arguments, flags, launcher, options,
                        id="-".join(filter(None, [Path(source).stem, variant])))


def rows(source, variants, *arguments, **options):
    return [row(source, variant, *arguments, **options) for variant in variants.split()]


def profile_briefly_many_times(host):
    for index in range(150):
        with socket.create_connection(("127.0.0.1", host.port)) as client:
            client.sendall(b"GET /debug/pprof/profile?seconds=30&hz=1000 HTTP/1.0\r\n\r\n")
            time.sleep(index % 8 / 1000)


def cpu_shows(function):
    def verify(scraper):
        wait_until(lambda: scraper.latest(CPU).where(function).total(), f"samples in {function}")
    return verify


def the_jump_is_sampled_truly(scraper):
    cpu_shows("work_after_jump")(scraper)
    assert max(len(sample.stack) for sample in scraper.latest(CPU).samples) < 100, "a walk looped"


def cpu_shows_or_admits(function):
    def verify(scraper):
        profile = scraper.host.profile(CPU)
        assert profile.where(function).total() or "ms of CPU time is" in " ".join(profile.comments)
    return verify


def short_threads_are_credited(scraper):
    host = scraper.host

    def used():
        """Less the server thread's time, which goes on answering the scraper and is not shown."""
        for task in Path(f"/proc/{host.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if (task / "comm").read_text() == "pprofshim\n":
                    nanoseconds = int((task / "schedstat").read_text().split()[0])
                    return host.cpu_seconds() - nanoseconds / 1e9

    with recording(host, "profile?hz=1000") as profiles:
        before = used()
        wait_until(lambda: used() > before + 0.5, "the work")
    assert profiles[0].total("cpu") / 1e9 == pytest.approx(used() - before, rel=0.2)


def unsampled_threads_are_admitted(scraper):
    scraper.host.expect("started")
    assert "without a timer" in " ".join(scraper.host.profile(CPU).comments)


def bypassed_heap_is_admitted(scraper):
    assert "allocator" in " ".join(scraper.latest("heap").comments)


def the_allocator_is_seen(scraper):
    def count():
        heap = scraper.latest("allocs")
        assert not unseen(heap)
        return heap.where("hazard_allocate").total("alloc_objects")

    before = count()
    wait_until(lambda: count() > before, "more allocations")


def extensions_are_counted_once(scraper):
    heap = scraper.latest("allocs")
    by_size = {size: heap.where(bytes=size).total("alloc_objects") for size in (3001, 3002, 70000)}
    # The host makes one of each a round, through operator new, rallocx and realloc.
    assert by_size[70000] > 0
    assert by_size == pytest.approx(dict.fromkeys(by_size, by_size[70000]), rel=0.2, abs=20)


def storm_leaves_nothing(scraper):
    scraper.host.expect("finished")
    storm = scraper.host.profile("heap").where("realloc_storm")
    assert storm.total("alloc_objects") == 4 * 30000 and storm.total("inuse_objects") == 0


def sizes_get_their_share(scraper):
    scraper.host.expect("finished")
    allocated = scraper.host.profile("allocs").cumulative("alloc_space")
    assert allocated["allocate_large"] == pytest.approx(20000 * 512 * 1024, rel=0.05)
    assert allocated["allocate_small"] < 0.001 * allocated["allocate_large"]


def change_the_heap_rate(scraper):
    scraper.host.expect("cancelled")
    rates = scraper.host.get("config", method="POST", body="heap_rate=64KiB").json()
    assert rates["heap_rate"] == 64 * 1024


def no_name_is_wrong(scraper):
    """Each build of the plugin allocates the size that is in its function's name."""
    heap = scraper.host.profile("allocs?frames=all")
    assert heap.where(bytes=1111).total()
    for size, other in [(1111, 7777), (7777, 1111)]:
        assert not heap.where(f"plugin_allocates_{other}", bytes=size).total()
    assert not heap.where(bytes=1111).flat().keys() & {"plugin_call", "plugin_exchange"}


DEADLOCKS = [
    *rows("loader/loader_lock.c", "dlopen iterate held_by_callback held_by_constructor", PLUGIN),
    *rows("stack/own_unwinder.cc", "throw backtrace register_frame", env=EVERY_ALLOCATION),
    row("loader/tls_growth.c", PLUGIN, env=EVERY_ALLOCATION),
    row("loader/bootstrap.c", name="preinit", flags=["-DIN_PREINIT"], env=EVERY_ALLOCATION),
    row("loader/bootstrap.c", name="constructor",
        flags=["-DIN_CONSTRUCTOR", "-Wl,--no-as-needed", PLUGIN]),
    row("loader/bootstrap.c", name="dlsym", flags=["-DIN_DLSYM"]),
    row("memory/allocators.cc", "many_threads", flags=JEMALLOC, env=EVERY_ALLOCATION),
    row("memory/libc_inside_hook.c", env=EVERY_ALLOCATION),
    *rows("process/fork.c", "beside_allocation from_two_threads without_handlers in_signal_handler",
          PLUGIN, env=EVERY_ALLOCATION),
    *rows("memory/built_in_malloc.c", "fork late_key", heap=False),
    row("loader/tls_growth.c", PLUGIN, "fork", flags=TCMALLOC),
    row("process/fork.c", "gigabytes"),
    row("process/handler_forks.c"),
    row("memory/handler_allocates.c"),
    *rows("loader/mock_clock.c", "frozen locked no_counter"),
    row("process/first_process.c"),
    row("stack/slow_samples.c"),
]

CRASHES = [
    row("loader/c_with_plugin.c", "destructors", CXX_PLUGIN),
    *rows("stack/wrong_unwind_data.c", "missing false endless generated"),
    row("stack/wrong_unwind_data.c", "false", name="confined", launcher=CONFINED),
    row("loader/reused_address.c", PLUGIN, OTHER_PLUGIN, env=EVERY_ALLOCATION,
        verify=no_name_is_wrong),
    *rows("signals/own_faults.c", "chain masked bad_pointers", env=ALWAYS_SAMPLING),
    row("signals/sent_faults.c", env=ALWAYS_SAMPLING | {"PPROF_CPU_HZ": "1000"}),
    row("stack/fibers.c", verify=cpu_shows("fiber_main")),
    row("stack/fibers.c", "from_handler", env=EVERY_ALLOCATION),
    *rows("stack/small_stacks.c", "threads nearly_full alternate nested deep_handler tiny"),
    *rows("stack/small_stacks.c", "overflow waiting_handler unblocking_handler inner_jump snug"),
    row("stack/small_stacks.c", "jumping_handler", verify=the_jump_is_sampled_truly),
    row("stack/small_stacks.c", "jumping_handler", name="fortified", flags=("-D_FORTIFY_SOURCE=2",),
        verify=the_jump_is_sampled_truly),
    row("process/exec.c", "empty_environment", server=Server.LEAVES),
    row("process/exec.c", "in_children", env=ALWAYS_SAMPLING),
    *rows("process/exec.c", "over_and_over failing", server=Server.RETURNS),
    row("steady.c", name="late_signal", before=profile_briefly_many_times),
    row("process/exit.cc", "from_main", status=7, env=EVERY_ALLOCATION),
    row("process/exit.cc", "from_a_thread", status=7, env=ALWAYS_SAMPLING),
    row("process/exit.cc", "abort", status=-signal.SIGABRT),
    row("process/exit.cc", "fault", status=-signal.SIGSEGV),
    *rows("waits/waits.c", "cancel jump interrupt"),
    row("waits/waits.c", "cancel", name="cancel_fortified",
        flags=["-D_FORTIFY_SOURCE=2", "-fexceptions"]),
    *rows("waits/cancellation.c", "pending asynchronous destructor jump"),
    row("waits/conditions.c"),
    row("waits/conditions.c", name="old_version", flags=["-DOLD_VERSION"]),
    row("loader/c_with_plugin.c", "deepbind", PLUGIN, env=EVERY_ALLOCATION),
    row("memory/allocators.cc", "jemalloc", flags=JEMALLOC, env=EVERY_ALLOCATION,
        verify=extensions_are_counted_once),
    row("memory/allocators.cc", "tcmalloc", flags=TCMALLOC),
    row("memory/allocators.cc", "mimalloc", flags=MIMALLOC),
    *rows("loader/c_with_plugin.c", "plugin_use_new weak_sdallocx", CXX_PLUGIN),
    # This linker binds a function's address at load, and its call only when that is made.
    row("loader/c_with_plugin.c", "weak_sdallocx", CXX_PLUGIN, name="weak_sdallocx_lazily",
        flags=["-fuse-ld=lld"]),
    row("loader/c_with_plugin.c", "plugin_use_own_new",
        plugin("-DOWN_NEW", source="loader/cxx_plugin.cc")),
    row("memory/replaced_new.cc"),
    row("steady.c", name="sanitized", flags=["-fsanitize=address"]),
    *rows("sandbox/privileges.c",
          "keeping_capabilities capabilities_only back_and_forth for_good raw unhooked"),
    *(row("sandbox/privileges.c", variant, name=f"{variant}_confined", launcher=CONFINED,
          server=Server.RETURNS) for variant in ("unhooked", "thread_limit")),
    *rows("sandbox/seccomp.c", "prctl raw_prctl all_threads crowd strict no_signal_waits",
          server=Server.LEAVES, env=ALWAYS_SAMPLING),
    *rows("sandbox/seccomp.c", "harmless just_enough", env=ALWAYS_SAMPLING | {"PPROF_LOG": "info"}),
    *rows("sandbox/seccomp_timing.c", "refused exec ignore_and_exec clone constructor during_load",
          env=EVERY_ALLOCATION),
    *rows("sandbox/seccomp_timing.c", "failing twice libc_thread descriptors no_proc during_clone "
          "during_fork", server=Server.LEAVES),
    *rows("sandbox/seccomp_timing.c", "quit ignored_quit", server=Server.LEAVES,
          env={"PPROF_SIGQUIT": 1}),
]

CHANGES = [
    *rows("process/descriptors.c", "expects_3 end_of_file listens uses_all"),
    *(row(source, variant, *arguments, name=f"{variant}_confined", launcher=CONFINED)
      for source, variant, *arguments in [
          ("process/descriptors.c", "expects_3"), ("process/descriptors.c", "listens"),
          ("process/descriptors.c", "uses_all"), ("sandbox/privileges.c", "for_good"),
          ("process/last_thread.c", "worker"), ("process/fork.c", "beside_allocation", PLUGIN)]),
    row("waits/waits.c", "undisturbed"),
    row("waits/short_sleeps.c"),
    row("waits/interruptible.c"),
    row("waits/ring.c", flags=["-luring"]),
    row("waits/ring.c", "linked_in", flags=["-l:liburing.a"]),
    row("loader/early_plugin.c", "ring", plugin("-luring", source="waits/ring.c"),
        flags=[EARLY_OPENER]),
    row("loader/early_plugin.c", "own_ring", plugin("-l:liburing.a", source="waits/ring.c"),
        flags=[EARLY_OPENER]),
    row("signals/suspends.c"),
    *rows("signals/suspends.c",
          "in_handler on_signal_stack handles_all is_sent_all is_sent_in_handler"),
    row("process/one_thread.c"),
    row("process/one_thread.c", name="confined", launcher=CONFINED),
    row("process/one_thread.c", name="replaces", flags=["-DREPLACES"], heap=False,
        env=ALWAYS_SAMPLING),
    row("process/errno.c", env=EVERY_ALLOCATION),
    *rows("signals/owns_signals.c", "sigprof sigvtalrm reset raw_reset handlers default_action"),
    row("signals/own_profiler.c"),
    *rows("signals/preemption.c", "itimer timer"),
    row("signals/owns_signals.c", "inherited"),
    row("signals/owns_signals.c", "inherited", name="inherited_with_files",
        env=ALWAYS_SAMPLING | {"PPROF_SIGQUIT": 1}),
    row("signals/owns_signals.c", "handlers", name="real_time", env=REAL_TIME_SIGNAL),
    row("signals/waits_for_signals.c", "sigwait", name="real_time", env=REAL_TIME_SIGNAL),
    *rows("signals/waits_for_signals.c", "sigwait signalfd contested stopped"),
    *rows("sandbox/namespaces.c", "user setns network"),
    # The kernel lets this process start no thread again, so the server can't come back.
    row("sandbox/namespaces.c", "pid", server=Server.LEAVES),
    *rows("process/last_thread.c", "worker c11_worker main", verify=cpu_shows("outlive_main")),
    *rows("process/last_thread.c", "signalled cancelled timer_child early_thread"),
    row("process/last_thread.c", "early_key", verify=change_the_heap_rate),
    *rows("process/last_thread.c", "system_call unhooked_call", status=7),
    row("loader/origin.c", plugin("-Wl,-rpath,$ORIGIN")),
    *rows("process/vfork.c", "vfork posix_spawn raw_clone"),
    *rows("waits/locks.c", "mutex_kinds other_locks destroyed_at_once"),
    row("memory/mappings.c"),
    row("memory/mappings.c", "fork"),
    row("sandbox/landlock.c"),
    *rows("process/daemon.c", "reused_stderr closed_stderr chroot", server=Server.RETURNS,
          env={"PPROF_LOG": "info"}),
    row("sandbox/limits.c", "pending_signals", verify=unsampled_threads_are_admitted),
    *rows("sandbox/limits.c", "address_space threads", server=Server.DEGRADES),
    *(row("sandbox/tight_limits.c", "memory", name=limit,
          launcher=["prlimit", f"--{limit}={128 << 20}"], server=Server.DEGRADES)
      for limit in ("as", "data")),
    *rows("sandbox/tight_limits.c", "locked_memory pending_signals processes"),
    row("sandbox/tight_limits.c", "threads", server=Server.LEAVES),
    row("sandbox/tight_limits.c", "descriptors", launcher=["prlimit", "--nofile=32"]),
    row("sandbox/limits.c", "file_size", env=ALWAYS_SAMPLING | {"PPROF_LOG": "info"}),
]

WRONG_NUMBERS = [
    row("process/elusive_threads.c", "blocks_signals", verify=cpu_shows("elusive_work")),
    *rows("process/elusive_threads.c", "started_by_libc before_us",
          verify=cpu_shows_or_admits("elusive_work")),
    row("process/elusive_threads.c", "short", verify=short_threads_are_credited),
    row("memory/built_in_malloc.c", heap=False, verify=bypassed_heap_is_admitted),
    row("memory/heap_patterns.c", "realloc_storm", env=EVERY_ALLOCATION,
        verify=storm_leaves_nothing),
    row("memory/heap_patterns.c", "periodic", env={"PPROF_HEAP_RATE": "512KiB"},
        verify=sizes_get_their_share),
    *rows("loader/changed_on_disk.c", "deleted replaced truncated corrupt", PLUGIN, OTHER_PLUGIN,
          verify=no_name_is_wrong),
    row("loader/changed_on_disk.c", "stripped", plugin("-s"), verify=no_name_is_wrong),
    row("loader/changed_on_disk.c", "lld", plugin("-fuse-ld=lld"), flags=["-fuse-ld=lld"],
        verify=cpu_shows("plugin_allocates_1111")),
]


# Each allocator is linked into the host, and patched.
PATCHED = [
    row("memory/allocators.cc", "linked_jemalloc", flags=jemalloc, env=EVERY_ALLOCATION,
        verify=extensions_are_counted_once),
    *(row(source, variant, name=f"{variant}_linked_{allocator.__name__}",
          flags=allocator, env=EVERY_ALLOCATION, verify=the_allocator_is_seen)
      for allocator, source, variant in [
          (jemalloc, "memory/allocators.cc", "many_threads"),
          (tcmalloc, "memory/allocators.cc", "throws"),
          (jemalloc, "process/fork.c", "in_signal_handler"),
          (mimalloc, "process/last_thread.c", "early_thread"),
          (mimalloc, "signals/preemption.c", "timer")]),
]


def built(words):
    return words() if callable(words) else [word() if callable(word) else word for word in words]


@pytest.mark.parametrize("source, arguments, flags, launcher, options",
                         DEADLOCKS + CRASHES + CHANGES + WRONG_NUMBERS + PATCHED)
@pytest.mark.parametrize("run", range(1, RUNS + 1))
def test_host_behaves_as_it_does_bare(source, arguments, flags, launcher, options, run, tmp_path):
    program = build_host(f"hazards/{source}", *built(flags))
    env = options.get("env", {})
    if run % 2 == 0:
        # The checks of numbers are made for the high rates.
        options = options | {"by_default": True, "verify": None,
                             "env": env | {"PPROF_HEAP_RATE": None}}
    elif run % 4 == 3:
        # The scraper's rate brings in perf events beside the timers, except in these runs.
        options = options | {"env": {"PPROF_PERF": "off"} | env}
    assert_same_behaviour(*built(launcher), program, *built(arguments), cwd=tmp_path, **options)


@pytest.mark.parametrize("source, argument", [("loader/origin.c", plugin("-Wl,-rpath,$ORIGIN")),
                                              ("process/vfork.c", "raw_clone"),
                                              ("process/vfork.c", "vfork"),
                                              ("stack/small_stacks.c", "nearly_full")],
                         ids=["origin", "raw_clone", "vfork", "nearly_full"])
def test_no_hook_relies_on_the_optimizer(source, argument, tmp_path):
    assert_same_behaviour(build_host(f"hazards/{source}"), *built([argument]), cwd=tmp_path,
                          library=BUILD / "unoptimized/libpprofshim.so")
