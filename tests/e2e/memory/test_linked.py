"""Allocators that are linked into a program or a library: what is seen, and what is left alone.

test_every_way.py counts their functions one by one, and the hazards have rows for them.
"""

import ctypes
import errno
import mmap
import re
import struct
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest
import seccomp

from support import HOSTS, LIBRARY, build_host, build_plugin, growth, wait_until
from support.allocators import ROOM_FOR_TLS, jemalloc, mimalloc, tcmalloc, unseen
from support.filters import forbid, starting_under
from support.known import MIB, PYTHON, UNTHINNED, Known, assert_sampled, matching, recording, top

PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
OBSTACLE = HOSTS / "linked/obstacles.c"
EXTENSIONS = {
    "jemalloc": lambda: ["-DTAKE=_rjem_malloc", "-DGIVE=_rjem_free", *jemalloc("_rjem_"),
                         "-Wl,--exclude-libs=ALL"],
    "tcmalloc": lambda: ["-DTAKE=tc_malloc", "-DGIVE=tc_free", "-ltcmalloc_minimal"],
    "mimalloc": lambda: mimalloc(replaces_malloc=False),
}


def prefixed():
    return [*jemalloc("je_"), "-Dmalloc=je_malloc", "-Dfree=je_free"]


def needing(flag):
    return ["-Wl,--no-as-needed", build_plugin("linked/obstacles.c", flag)]


def beside_mimalloc(*flags):
    return [*mimalloc(replaces_malloc=False), "-Dmalloc=mi_malloc", "-Dfree=mi_free", *flags]


def code_of(host, path):
    """The permissions of each of the file's mappings, and whether its code is still the file's."""
    permissions, is_intact = [], True
    for line in Path(f"/proc/{host.pid}/maps").read_text().splitlines():
        span, mode, offset, *_ = line.split()
        assert not mode.startswith("rwx"), line
        if line.endswith(str(path)):
            start, end = (int(word, 16) for word in span.split("-"))
            permissions += [mode] * ((end - start) // mmap.PAGESIZE)
            if "x" in mode:
                with open(f"/proc/{host.pid}/mem", "rb", buffering=0) as memory:
                    memory.seek(start)
                    is_intact &= path.read_bytes().startswith(memory.read(end - start),
                                                              int(offset, 16))
    return permissions, is_intact


@pytest.mark.parametrize("allocator", [jemalloc, tcmalloc, mimalloc])
def test_a_linked_in_allocator_feeds_heap_allocs_peak_and_the_history(allocator):
    assert_every_profile_is_fed(build_host("known/memory.c", *allocator()))


def test_an_allocator_in_an_opened_library_feeds_them_too():
    library = build_plugin("known/memory.c", *beside_mimalloc())
    assert_every_profile_is_fed(library, prefix=[build_host("linked/opener.c")])


def assert_every_profile_is_fed(program, **options):
    with Known(program, env=UNTHINNED, **options) as host:
        host.play("leak", "spike", "churn")
        heap, allocs, peak = map(host.profile, ["heap", "allocs", "peak"])
        # The history has the heap of a moment once the next second has begun.
        time.sleep(1.1)
        moment = time.time()
        time.sleep(1.1)
        host.play("release")
        past, now = host.profile(f"heap?at={moment}"), host.profile("heap")
    assert not unseen(heap)
    assert (top(heap), top(allocs), top(peak), top(past)) == (
        "leak_blocks", "churn", "spike", "leak_blocks")
    assert_sampled(heap.flat()["leak_blocks"], 1000, 50000)
    assert_sampled(allocs.flat()["churn"], 40000, 50000)
    assert_sampled(peak.flat()["spike"], 4000, 50000)
    assert heap.flat()["spike"] == heap.flat()["churn"] == now.flat()["leak_blocks"] == 0


def test_leaks_names_the_leak_of_a_rust_program_on_its_own_jemalloc_and_nothing_else(launch):
    flags = [f"-Clink-arg={flag}" for flag in [*jemalloc("_rjem_"), "-lpthread", "-lgcc_s", "-lc"]]
    host = launch(build_host("linked/leak.rs", *flags))
    host.expect("ready")
    leaks = wait_until(lambda: time.sleep(0.5) or (found := growth.ask(host)).samples and found,
                       "a leak")
    assert {sample.functions[0] for sample in leaks.samples} == {"leak::forget_orders"}
    heap, allocs = host.profile("heap"), host.profile("allocs")
    assert top(heap) == "leak::forget_orders" and top(allocs) == "leak::render_pages"
    assert matching(heap, "render_pages") < 2 * MIB and not unseen(heap)


def importer(launch, allocator, threads, *flags, prefix=(), **options):
    extension = build_plugin("linked/extension.c", "-isystem", sysconfig.get_path("include"),
                             *EXTENSIONS[allocator](), *flags)
    host = launch(*prefix, PYTHON, HOSTS / "linked/importer.py", extension, threads,
                  env=ROOM_FOR_TLS, **options)
    host.expect("ready")
    return host, extension


def mebibytes(host, *functions):
    heap = host.profile("heap")
    assert not unseen(heap)
    return [round(heap.where(function).total("inuse_space") / MIB) for function in functions]


@pytest.mark.parametrize("allocator, threads", [("jemalloc", 0), ("jemalloc", 2), ("tcmalloc", 2),
                                                ("mimalloc", 2)])
def test_an_extension_s_allocator_is_seen_from_its_constructor_on(launch, allocator, threads):
    host, _ = importer(launch, allocator, threads)
    host.ask("import libextension; libextension.keep()")
    assert mebibytes(host, "load", "keep") == [16, 32]
    host.ask("libextension.drop()")
    wait_until(lambda: host.profile("allocs").where("churn").total() > 160 * MIB, "the thread")
    assert mebibytes(host, "load", "keep", "churn") in ([16, 0, 0], [16, 0, 16])
    assert host.finish() == 0 and host.stderr == ""


def test_a_library_is_seen_each_time_that_it_is_loaded(launch):
    host, extension = importer(launch, "mimalloc", 2)
    host.ask("for _ in range(40): _ctypes.dlclose(_ctypes.dlopen(path))")
    assert not code_of(host, extension)[0], "it was never unloaded"
    assert mebibytes(host, "load") == [0]
    host.ask("_ctypes.dlopen(path)")
    assert mebibytes(host, "load") == [16]
    assert host.profile("allocs").where("load", bytes=16 * MIB).total("alloc_objects") == 41


def test_a_child_that_is_forked_while_a_library_is_examined_can_use_the_loader(launch):
    """Closing a file, as the shim does when it has mapped the symbols, takes 0.4 s here."""
    host, path = importer(launch, "mimalloc", 0)
    tracer = launch("strace", "-fqq", "-p", host.pid, "-e", "trace=close", "-P", path, "-e",
                    "inject=close:delay_enter=400ms", "-o", "/dev/null", shim=False)
    wait_until(lambda: host.status("TracerPid") == tracer.pid, "strace to attach")
    forked, stuck = map(int, host.ask("print(*fork_during_load(), end='')").split())
    # The loader itself holds that lock for a moment.
    assert forked > 1 >= stuck


@pytest.mark.parametrize("reason, flags", [("safe moment", lambda: ["-nostartfiles"]),
                                           ("threads", lambda: needing("-DEARLY_THREAD"))],
                         ids=["no start-up files", "a dependency's thread"])
def test_a_library_whose_code_may_be_running_is_left_whole(launch, reason, flags):
    host, extension = importer(launch, "mimalloc", 2, *flags())
    host.ask("import libextension; libextension.keep()")
    [comment] = unseen(host.profile("heap"))
    assert reason in comment and code_of(host, extension)[1]


def test_a_free_that_was_inlined_invents_no_leak(tmp_path):
    program = build_host("linked/loop.c", *mimalloc(False, "-flto"), "-flto", "-w",
                         "--param=max-inline-insns-auto=100")
    with Known(program) as host:
        host.play("loop")
        heap = host.profile("heap")
    assert heap.total("alloc_space") < 4 * MIB and "link-time" in unseen(heap)[0]
    # Without the names of its source files, nothing shows how it was built.
    subprocess.run(["strip", "--strip-debug", program, "-o", tmp_path / "loop"], check=True)
    with Known(tmp_path / "loop") as host:
        host.play("loop")
        heap = host.profile("heap")
    assert heap.total("alloc_space") > 1000 * MIB and heap.total("inuse_space") < 4 * MIB
    assert any("link-time" in comment for comment in heap.comments)


def test_a_tick_in_a_patched_entry_has_a_whole_stack():
    with Known(build_host("linked/loop.c", *mimalloc(False))) as host:
        with recording(host, "profile?hz=1000") as profiles:
            host.play("spin")
    cpu = profiles[0]
    assert cpu.where("known_serve").where("spin").total() > 0.98 * cpu.total() > 0
    assert not any(name.startswith("0x") for name in cpu.cumulative())


def deny_write_execute(action):
    """systemd's MemoryDenyWriteExecute, on a kernel without PR_SET_MDWE."""
    rules = forbid([])
    for call, bits in [("mmap", mmap.PROT_EXEC | mmap.PROT_WRITE), ("mprotect", mmap.PROT_EXEC),
                       ("pkey_mprotect", mmap.PROT_EXEC)]:
        rules.add_rule(action, call, seccomp.Arg(2, seccomp.MASKED_EQ, bits, bits))
    return starting_under(rules)


def set_mdwe():
    assert ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_long, [PR_MDWE_REFUSE_EXEC_GAIN,
                                                                     0, 0, 0])) == 0


FORBIDDEN = {"mdwe": lambda: {"preexec_fn": set_mdwe},
             "filter": lambda: deny_write_execute(seccomp.ERRNO(errno.EPERM)),
             "killing filter": lambda: deny_write_execute(seccomp.KILL_PROCESS)}
# What the profile must give as the reason, the host's flags, and the options to start it with.
OBSTACLES = {
    "stripped": ("symbols", lambda: [*prefixed(), "-s"], dict),
    "off": ("PPROF_PATCH", jemalloc, lambda: {"env": {"PPROF_PATCH": "off"}}),
    **{name: ("forbids", jemalloc, options) for name, options in FORBIDDEN.items()},
    "unknown instruction": ("instruction", lambda: [OBSTACLE, *jemalloc(dallocx="inner_release")],
                            dict),
    "only malloc and free exported": ("symbols", lambda: [*jemalloc(), "-s"], dict),
    "a thread of libc's": ("thread", lambda: [*jemalloc(), *needing("-DTHREAD_OF_LIBC")], dict),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_an_allocator_that_cannot_be_patched_is_left_whole_and_the_profile_says_why(name):
    reason, flags, options = OBSTACLES[name]
    program = build_host("known/memory.c", *flags())
    with Known(program, **options()) as host, Known(program, shim=False) as bare:
        host.play("leak", "spike")
        heap = host.profile("heap")
        assert code_of(host, program) == code_of(bare, program)
        assert host.finish() == 0
    [comment] = unseen(heap)
    assert reason in comment and heap.total() < 5 * MIB


@pytest.mark.parametrize("name", FORBIDDEN)
def test_an_extension_is_left_whole_where_writing_code_is_forbidden(launch, name):
    host, extension = importer(launch, "mimalloc", 2, **FORBIDDEN[name]())
    host.ask("import libextension; libextension.keep()")
    [comment] = unseen(host.profile("heap"))
    assert "forbids" in comment and code_of(host, extension)[1]
    assert host.finish() == 0


NO_OBSTACLES = {
    "a container's filter": (jemalloc, lambda: starting_under(
        forbid(["ptrace", "process_vm_writev", "unshare"], seccomp.ERRNO(errno.EPERM)))),
    "stripped, but exported": (lambda: [*jemalloc(), "-rdynamic", "-s"], dict),
    "an earlier constructor's thread": (lambda: [*jemalloc(), *needing("-DEARLY_THREAD")], dict),
    "no exports": (lambda: beside_mimalloc("-no-pie"), dict),
    "madvise by address": (lambda: beside_mimalloc(OBSTACLE, "-DADDRESS_OF_MADVISE"), dict),
    "a namesake": (lambda: beside_mimalloc(OBSTACLE, "-DNAMESAKE"), dict),
    "jemalloc's threads": (jemalloc, lambda: {"env": {"MALLOC_CONF": "background_thread:true"}}),
}


@pytest.mark.parametrize("name", NO_OBSTACLES)
def test_patching_changes_the_code_and_no_page_s_permissions(name):
    flags, options = NO_OBSTACLES[name]
    program = build_host("known/memory.c", *flags())
    with Known(program, **options()) as host, Known(program, shim=False) as bare:
        host.play("leak")
        heap = host.profile("heap")
        assert code_of(host, program) == (code_of(bare, program)[0], False)
    assert_sampled(heap.where(bytes=50000).total(), 1000, 50000)
    assert not unseen(heap)


def test_an_early_thread_patches_nothing_under_a_filter_that_turns_the_shim_off():
    rules = forbid(["rt_sigtimedwait"])
    rules.add_rule(seccomp.KILL_PROCESS, "mprotect",
                   seccomp.Arg(2, seccomp.MASKED_EQ, mmap.PROT_EXEC, mmap.PROT_EXEC))
    program = build_host("known/memory.c", *jemalloc(), *needing("-DEARLY_THREAD"))
    with Known(program, wait=False, **starting_under(rules)) as host:
        host.play("leak")
        assert code_of(host, program)[1] and host.finish() == 0


def test_a_table_of_global_symbols_alone_counts_as_stripped(tmp_path):
    library = build_plugin("known/memory.c", *prefixed(), "-Wl,--exclude-libs=ALL", OBSTACLE,
                           "-DGLOBAL_TLS")
    subprocess.run(["strip", "-x", library, "-o", tmp_path / library.name], check=True)
    with Known(tmp_path / library.name, [build_host("linked/opener.c")], env=ROOM_FOR_TLS) as host:
        host.play("leak")
        assert "symbols" in unseen(host.profile("heap"))[0]


def test_code_that_cannot_be_read_is_left_alone(tmp_path):
    """The text's flags become PF_X alone, which processors with protection keys enforce."""
    image = build_host("known/memory.c", *beside_mimalloc()).read_bytes()
    program = tmp_path / "memory"
    program.write_bytes(image.replace(struct.pack("<II", 1, 5), struct.pack("<II", 1, 1), 1))
    program.chmod(0o755)
    with Known(program) as host:
        host.play("leak")
        assert unseen(host.profile("heap")) and host.finish() == 0


def test_another_preload_s_early_dlclose_leaves_the_patches_in_place():
    preload = ["libmimalloc.so", build_plugin("linked/obstacles.c", "-DEARLY_DLCLOSE")]
    with Known("memory.c", preload=preload) as host:
        host.play("leak")
        assert_sampled(host.profile("heap").flat()["leak_blocks"], 1000, 50000)


@pytest.mark.parametrize("flags", [[], ["-Dmalloc=mi_malloc"]], ids=["malloc", "mi_malloc"])
def test_an_unpatched_shared_mimalloc_gets_a_comment_only_if_its_own_functions_are_called(flags):
    program = build_host("known/memory.c", *flags, "-Wl,--no-as-needed", "-lmimalloc")
    with Known(program, env={"PPROF_PATCH": "off"}) as host:
        host.play("leak")
        heap = host.profile("heap")
    assert any("PPROF_PATCH" in comment for comment in heap.comments) == bool(flags)
    assert bool(heap.flat()["leak_blocks"]) != bool(flags)


def gdb_words(*commands):
    return ["gdb", "-batch", "-nx", *(f"-ex={line}" for line in commands)]


# From the entry, gdb finds the caller, and the program goes on once the breakpoint has gone.
FROM_THE_ENTRY = ["backtrace", "continue", "delete", "detach"]
STOPPED = r"Breakpoint 1, .*je_malloc.*\n#\d+ .* leak_blocks .*Breakpoint 1, .*detached"


@pytest.mark.parametrize("place", ["je_malloc", "*je_malloc"])
def test_a_breakpoint_set_before_the_program_starts_harms_nothing(launch, place):
    host = launch(*gdb_words(f"set environment LD_PRELOAD={LIBRARY}", "set startup-with-shell off",
                             f"break {place}", "run", *FROM_THE_ENTRY),
                  build_host("known/memory.c", *prefixed()), shim=False)
    host.send("leak")
    wait_until(lambda: host.popen.poll() is not None, "gdb to detach")
    assert re.search(STOPPED, wait_until(lambda: "detached" in (said := "\n".join(host.lines))
                                         and said), re.DOTALL), host.describe()
    # The program has gdb's streams, and its environment.
    host.send("spike")
    wait_until(lambda: host.profile("allocs").flat()["spike"] or unseen(host.profile("heap")))
    host.send("no such scene")
    wait_until(lambda: "no scene is named" in host.stderr, "the program's own ending")


def test_gdb_attaches_stops_at_a_patched_entry_and_leaves_it_patched(launch):
    with Known(build_host("known/memory.c", *prefixed())) as host:
        debugger = launch(*gdb_words("break je_malloc", "echo set\\n", "continue", *FROM_THE_ENTRY),
                          "-p", host.pid, shim=False)
        wait_until(lambda: "set" in debugger.lines, "the breakpoint")
        host.play("leak")
        assert debugger.finish() == 0
        assert re.search(STOPPED, "\n".join(debugger.lines), re.DOTALL), debugger.describe()
        assert_sampled(host.profile("heap").flat()["leak_blocks"], 1000, 50000)
        assert host.finish() == 0
