"""Every known way in which an injected profiler harms its host, as one row each.

Each runs twice: at high rates and traced, and then by default. HAZARD_RUNS=50 does that 25 times.
"""

import functools
import os
import signal
import socket
import time

import pytest

from support import BUILD, build_host, build_plugin, wait_until
from support.differential import Server, assert_same_behaviour
from support.scraper import CPU

RUNS = int(os.environ.get("HAZARD_RUNS", 2))
EVERY_ALLOCATION = {"PPROF_HEAP_RATE": 1}
# With files to write at exit, every process samples all the time, asked or not.
ALWAYS_SAMPLING = {"PPROF_DIR": "."}


def plugin(*flags, source="plugin.c"):
    return functools.partial(build_plugin, f"hazards/{source}", *flags)


PLUGIN = plugin()
OTHER_PLUGIN = plugin("-DSIZE=7777")
CXX_PLUGIN = plugin(source="cxx_plugin.cc")
EARLY_OPENER = plugin("-DLINKED_LIBRARY", source="early_plugin.c")
JEMALLOC = ["-Wl,--no-as-needed", "-l:libjemalloc.so.2"]
TCMALLOC = ["-Wl,--no-as-needed", "-l:libtcmalloc_minimal.so.4"]
MIMALLOC = ["-Wl,--no-as-needed", "-l:libmimalloc.so.2"]
CONFINED = [functools.partial(build_host, "hazards/confine.c")]


def row(source, *arguments, name=None, flags=(), launcher=(), **options):
    """Words that are functions, such as plugins, are built when the row runs."""
    variant = name or next((word for word in arguments if isinstance(word, str)), None)
    return pytest.param(source, arguments, flags, launcher, options,
                        id="-".join(filter(None, [source.split(".")[0], variant])))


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
        assert profile.where(function).total() or "thread" in " ".join(profile.comments)
    return verify


def short_threads_are_credited(scraper):
    before, start = scraper.host.cpu_seconds(), time.monotonic()
    profile = scraper.host.profile(CPU)
    share = (scraper.host.cpu_seconds() - before) / (time.monotonic() - start)
    # The process's time includes the server's, which is answering the scraper and is not shown.
    assert profile.total("cpu") > 0.3 * share * profile.duration_nanos


def unsampled_threads_are_admitted(scraper):
    scraper.host.expect("started")
    assert "thread" in " ".join(scraper.host.profile(CPU).comments)


def bypassed_heap_is_admitted(scraper):
    assert "allocator" in " ".join(scraper.latest("heap").comments)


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
    *rows("loader_lock.c", "dlopen iterate held_by_callback held_by_constructor", PLUGIN),
    *rows("own_unwinder.cc", "throw backtrace register_frame", env=EVERY_ALLOCATION),
    row("tls_growth.c", PLUGIN, env=EVERY_ALLOCATION),
    row("bootstrap.c", name="preinit", flags=["-DIN_PREINIT"], env=EVERY_ALLOCATION),
    row("bootstrap.c", name="constructor",
        flags=["-DIN_CONSTRUCTOR", "-Wl,--no-as-needed", PLUGIN]),
    row("bootstrap.c", name="dlsym", flags=["-DIN_DLSYM"]),
    row("allocators.cc", "many_threads", flags=JEMALLOC, env=EVERY_ALLOCATION),
    row("libc_inside_hook.c", env=EVERY_ALLOCATION),
    *rows("fork.c", "beside_allocation from_two_threads without_handlers in_signal_handler", PLUGIN,
          env=EVERY_ALLOCATION),
    *rows("built_in_malloc.c", "fork late_key", heap=False),
    row("tls_growth.c", PLUGIN, "fork", flags=TCMALLOC),
    row("fork.c", "gigabytes"),
    row("handler_forks.c"),
    row("handler_allocates.c"),
    *rows("mock_clock.c", "frozen locked no_counter"),
    row("first_process.c"),
    row("slow_samples.c"),
]

CRASHES = [
    row("c_with_plugin.c", "destructors", CXX_PLUGIN),
    *rows("wrong_unwind_data.c", "missing false endless generated"),
    row("wrong_unwind_data.c", "false", name="confined", launcher=CONFINED),
    row("reused_address.c", PLUGIN, OTHER_PLUGIN, env=EVERY_ALLOCATION, verify=no_name_is_wrong),
    *rows("own_faults.c", "chain masked bad_pointers", env=ALWAYS_SAMPLING),
    row("fibers.c", verify=cpu_shows("fiber_main")),
    row("fibers.c", "from_handler", env=EVERY_ALLOCATION),
    *rows("small_stacks.c", "threads nearly_full alternate nested deep_handler tiny overflow"),
    *rows("small_stacks.c", "waiting_handler unblocking_handler inner_jump snug"),
    row("small_stacks.c", "jumping_handler", verify=the_jump_is_sampled_truly),
    row("small_stacks.c", "jumping_handler", name="fortified", flags=("-D_FORTIFY_SOURCE=2",),
        verify=the_jump_is_sampled_truly),
    row("exec.c", "empty_environment", server=Server.LEAVES),
    row("exec.c", "in_children", env=ALWAYS_SAMPLING),
    *rows("exec.c", "over_and_over failing", server=Server.RETURNS),
    row("steady.c", name="late_signal", before=profile_briefly_many_times),
    row("exit.cc", "from_main", status=7, env=EVERY_ALLOCATION),
    row("exit.cc", "from_a_thread", status=7, env=ALWAYS_SAMPLING),
    row("exit.cc", "abort", status=-signal.SIGABRT),
    row("exit.cc", "fault", status=-signal.SIGSEGV),
    *rows("waits.c", "cancel jump interrupt"),
    row("waits.c", "cancel", name="cancel_fortified",
        flags=["-D_FORTIFY_SOURCE=2", "-fexceptions"]),
    *rows("cancellation.c", "pending asynchronous destructor jump"),
    row("conditions.c"),
    row("conditions.c", name="old_version", flags=["-DOLD_VERSION"]),
    row("c_with_plugin.c", "deepbind", PLUGIN, env=EVERY_ALLOCATION),
    row("allocators.cc", "jemalloc", flags=JEMALLOC, env=EVERY_ALLOCATION,
        verify=extensions_are_counted_once),
    row("allocators.cc", "tcmalloc", flags=TCMALLOC),
    row("allocators.cc", "mimalloc", flags=MIMALLOC),
    *rows("c_with_plugin.c", "plugin_use_new weak_sdallocx", CXX_PLUGIN),
    row("c_with_plugin.c", "plugin_use_own_new", plugin("-DOWN_NEW", source="cxx_plugin.cc")),
    row("replaced_new.cc"),
    row("steady.c", name="sanitized", flags=["-fsanitize=address"]),
    *rows("privileges.c", "keeping_capabilities capabilities_only back_and_forth for_good raw"),
    *(row("privileges.c", variant, name=f"{variant}_confined", launcher=CONFINED,
          server=Server.RETURNS) for variant in ("unhooked", "thread_limit")),
    *rows("seccomp.c", "prctl raw_prctl all_threads crowd strict", server=Server.LEAVES,
          env=ALWAYS_SAMPLING),
    *rows("seccomp.c", "harmless just_enough", env=ALWAYS_SAMPLING | {"PPROF_LOG": "info"}),
    *rows("seccomp_timing.c", "refused exec ignore_and_exec clone constructor during_load",
          env=EVERY_ALLOCATION),
    *rows("seccomp_timing.c", "failing twice libc_thread descriptors no_proc during_clone "
          "during_fork", server=Server.LEAVES),
    *rows("seccomp_timing.c", "quit ignored_quit", server=Server.LEAVES, env={"PPROF_SIGQUIT": 1}),
]

CHANGES = [
    *rows("descriptors.c", "expects_3 end_of_file listens uses_all"),
    *(row(source, variant, *arguments, name=f"{variant}_confined", launcher=CONFINED)
      for source, variant, *arguments in [
          ("descriptors.c", "expects_3"), ("descriptors.c", "listens"),
          ("descriptors.c", "uses_all"), ("privileges.c", "for_good"), ("last_thread.c", "worker"),
          ("fork.c", "beside_allocation", PLUGIN)]),
    row("waits.c", "undisturbed"),
    row("short_sleeps.c"),
    row("interruptible.c"),
    row("ring.c", flags=["-luring"]),
    row("ring.c", "linked_in", flags=["-l:liburing.a"]),
    row("early_plugin.c", "ring", plugin("-luring", source="ring.c"),
        flags=[EARLY_OPENER]),
    row("early_plugin.c", "own_ring", plugin("-l:liburing.a", source="ring.c"),
        flags=[EARLY_OPENER]),
    row("suspends.c"),
    *rows("suspends.c", "in_handler on_signal_stack handles_all is_sent_all is_sent_in_handler"),
    row("errno.c", env=EVERY_ALLOCATION),
    *rows("owns_signals.c", "sigprof reset raw_reset handlers default_action"),
    row("owns_signals.c", "sigprof", name="sigprof_shared", env={"PPROF_SIGNAL": "SIGPROF"}),
    *rows("waits_for_signals.c", "sigwait signalfd"),
    *rows("namespaces.c", "user setns network"),
    # The kernel lets this process start no thread again, so the server can't come back.
    row("namespaces.c", "pid", server=Server.LEAVES),
    *rows("last_thread.c", "worker c11_worker main", verify=cpu_shows("outlive_main")),
    *rows("last_thread.c", "signalled cancelled timer_child early_thread"),
    row("last_thread.c", "early_key", verify=change_the_heap_rate),
    row("last_thread.c", "system_call", status=7),
    row("origin.c", plugin("-Wl,-rpath,$ORIGIN")),
    *rows("vfork.c", "vfork posix_spawn raw_clone"),
    *rows("locks.c", "mutex_kinds other_locks destroyed_at_once"),
    row("mappings.c"),
    row("mappings.c", "fork"),
    row("landlock.c"),
    *rows("daemon.c", "reused_stderr closed_stderr chroot", server=Server.RETURNS,
          env={"PPROF_LOG": "info"}),
    row("limits.c", "pending_signals", verify=unsampled_threads_are_admitted),
    *rows("limits.c", "address_space threads", server=Server.DEGRADES),
    *(row("tight_limits.c", "memory", name=limit, launcher=["prlimit", f"--{limit}={128 << 20}"],
          server=Server.DEGRADES) for limit in ("as", "data")),
    *rows("tight_limits.c", "locked_memory pending_signals processes"),
    row("tight_limits.c", "threads", server=Server.LEAVES),
    row("tight_limits.c", "descriptors", launcher=["prlimit", "--nofile=32"]),
    row("limits.c", "file_size", env=ALWAYS_SAMPLING | {"PPROF_LOG": "info"}),
]

WRONG_NUMBERS = [
    row("elusive_threads.c", "blocks_signals", verify=cpu_shows("elusive_work")),
    *rows("elusive_threads.c", "started_by_libc before_us",
          verify=cpu_shows_or_admits("elusive_work")),
    row("elusive_threads.c", "short", verify=short_threads_are_credited),
    row("built_in_malloc.c", heap=False, verify=bypassed_heap_is_admitted),
    row("heap_patterns.c", "realloc_storm", env=EVERY_ALLOCATION, verify=storm_leaves_nothing),
    row("heap_patterns.c", "periodic", env={"PPROF_HEAP_RATE": None}, verify=sizes_get_their_share),
    *rows("changed_on_disk.c", "deleted replaced truncated corrupt", PLUGIN, OTHER_PLUGIN,
          verify=no_name_is_wrong),
    row("changed_on_disk.c", "stripped", plugin("-s"), verify=no_name_is_wrong),
    row("changed_on_disk.c", "lld", plugin("-fuse-ld=lld"), flags=["-fuse-ld=lld"],
        verify=cpu_shows("plugin_allocates_1111")),
]


def built(words):
    return [word() if callable(word) else word for word in words]


@pytest.mark.parametrize("source, arguments, flags, launcher, options",
                         DEADLOCKS + CRASHES + CHANGES + WRONG_NUMBERS)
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


@pytest.mark.parametrize("source, argument", [("origin.c", plugin("-Wl,-rpath,$ORIGIN")),
                                              ("vfork.c", "raw_clone"), ("vfork.c", "vfork"),
                                              ("small_stacks.c", "nearly_full")],
                         ids=["origin", "raw_clone", "vfork", "nearly_full"])
def test_no_hook_relies_on_the_optimizer(source, argument, tmp_path):
    assert_same_behaviour(build_host(f"hazards/{source}"), *built([argument]), cwd=tmp_path,
                          library=BUILD / "unoptimized/libpprofshim.so")
