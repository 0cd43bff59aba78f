"""With PPROF_DIR, a fatal signal leaves files, and the process dies just as it would have."""

import re
import signal
import subprocess

import pytest

from support import LIBRARY, Process, Profile, build_host
from support.differential import Outcome
from support.known import Known
from support.packaged import unshare

USUAL = {"cpu", "heap", "peak", "mmap", "mutex", "block"}
CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL}
FATAL = sorted({signal.SIGTERM, signal.SIGINT, signal.SIGHUP} | CRASHES)
RARE_CRASHES = {signal.SIGTRAP, signal.SIGSYS, signal.SIGQUIT, signal.SIGXCPU, signal.SIGXFSZ}
RARE = sorted({signal.SIGPIPE, signal.SIGALRM, signal.SIGUSR1, signal.SIGIO, signal.SIGRTMIN,
               signal.SIGVTALRM} | RARE_CRASHES)


def default_actions():
    for number in FATAL + RARE:
        signal.signal(number, signal.SIG_DFL)


def run(directory, *command, shim=True, then=None, before=default_actions, files="out"):
    directory.mkdir()
    with Process(*command, shim=shim, env={"PPROF_DIR": files}, cwd=directory,
                 preexec_fn=before) as host:
        host.expect("ready")
        if then:
            host.popen.send_signal(then)
            host.popen.wait(30)
        return Outcome.of(host)


def assert_usual_files(directory):
    files = list(directory.glob("out/*.pb.gz"))
    assert {path.name.split("-")[0] for path in files} == USUAL
    assert all(Profile.unpack(path.read_bytes()).sample_types for path in files)
    assert not list(directory.glob("out/.*"))


@pytest.mark.parametrize("how, function", [
    *((int(number), "die" if number in CRASHES | RARE_CRASHES else None)
      for number in FATAL + RARE),
    ("fault", "at_fault"), ("bus", "read_past_a_file"), ("trap", "die"), ("overflow", "recurse"),
    ("thread_overflow", "recurse"), ("corrupt_heap", "corrupt_the_heap"),
    ("two_threads", "at_fault"),
    ("beside_exit", "at_fault"), ("abort_handled", "abort"), ("one_shot", None),
    ("one_shot_fault", "at_fault"), ("reset", None), ("abort_on_signal_stack", "give_up"),
    ("blocked", "at_fault"), ("reporter", "at_fault"), ("aborting_reporter", "at_fault"),
    ("abort_blocked", "give_up"),
])
def test_each_death_leaves_files_and_is_as_it_is_bare(tmp_path, how, function):
    command = build_host("hazards/process/death.c", "-O1"), how
    bare = run(tmp_path / "bare", *command, shim=False)
    assert bare.status < 0 and run(tmp_path / "shim", *command) == bare
    assert_usual_files(tmp_path / "shim")
    crashes = [path.read_text() for path in tmp_path.glob("shim/out/crash-*.txt")]
    assert len(crashes) == bool(function)
    for text in crashes:
        assert text.startswith(signal.Signals(-bare.status).name)
        assert f"{function}(...)\n" in text.split("\n\n")[1]
        assert ("address 0x1234," in text) == (function == "at_fault")
        has_two = how in ("two_threads", "beside_exit", "thread_overflow", "blocked")
        assert text.count("\ngoroutine ") == 1 + has_two


@pytest.mark.parametrize("how", ["fault", "abort_handled", int(signal.SIGTERM), "_exit"])
def test_the_other_threads_stop_before_the_files_are_written(tmp_path, how):
    command = build_host("hazards/process/death.c", "-O1"), how, "outlived"
    bare = run(tmp_path / "bare", *command, shim=False)
    assert bare.status != 0 and run(tmp_path / "shim", *command) == bare
    assert_usual_files(tmp_path / "shim")
    crashes = [path.read_text() for path in tmp_path.glob("shim/out/crash-*.txt")]
    assert [text.count("outlive(...)") for text in crashes] == [2] * (how in ("fault",
                                                                              "abort_handled"))


def test_the_shim_s_own_signal_kills_however_long_it_takes_to_be_sent_again(tmp_path):
    number = signal.SIGVTALRM
    outcome = run(tmp_path / "shim", "strace", "--output=/dev/null", "--trace=rt_tgsigqueueinfo",
                  "--inject=rt_tgsigqueueinfo:delay_enter=1s", f"--env=LD_PRELOAD={LIBRARY}",
                  build_host("hazards/process/death.c", "-O1"), number, shim=False)
    assert outcome.status == -number
    assert_usual_files(tmp_path / "shim")


def test_quick_exit_leaves_files(tmp_path):
    program = build_host("hazards/process/death.c", "-O1")
    assert run(tmp_path / "shim", program, "quick_exit").status == 3
    assert_usual_files(tmp_path / "shim")


@pytest.mark.parametrize("how", ["fault", "bus", "overflow", "one_shot_fault", "blocked",
                                 "reporter", int(signal.SIGSEGV)])
def test_a_fault_is_as_it_is_bare_with_no_files_asked_for(tmp_path, how):
    command = build_host("hazards/process/death.c", "-O1"), how
    bare = run(tmp_path / "bare", *command, shim=False)
    assert bare.status < 0 and run(tmp_path / "shim", *command, files=None) == bare


@pytest.mark.parametrize("files", ["out", ""])
def test_the_core_dump_shows_the_fault_as_it_does_bare(tmp_path, files):
    def final_stop(env):
        """gdb sees the signal that kills as a core would, wherever this machine sends its cores."""
        script = [*(f"set environment {line}" for line in env), "set startup-with-shell off",
                  "run", *["continue"] * bool(env),
                  "echo STOP\\n", "frame function at_fault", "p $_siginfo.si_code",
                  "p $_siginfo._sifields._sigfault.si_addr", "info proc status"]
        output = subprocess.run(
            ["gdb", "-batch", "-nx", *(f"-ex={line}" for line in script), "--args",
             build_host("hazards/process/death.c", "-O1"), "fault"],
            input="", text=True, capture_output=True, timeout=60, cwd=tmp_path).stdout
        caught = int(re.search(r"SigCgt:\s*(\w+)", output)[1], 16)
        assert not caught >> (signal.SIGSEGV - 1) & 1, "this is not the signal that kills"
        return re.findall(r"^[#$].*", output.partition("STOP")[2], re.M)

    bare = final_stop([])
    assert bare[0].startswith("#0 ") and len(bare) == 3
    assert final_stop([f"LD_PRELOAD={LIBRARY}", f"PPROF_DIR={files}", "PPROF_SIGQUIT=1",
                       "PPROF_ADDR=off"]) == bare


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGSEGV])
def test_process_1_stays_immune(tmp_path, number):
    outcome = run(tmp_path / "shim", *unshare("--pid", "--fork", "--kill-child"),
                  build_host("hazards/process/death.c", "-O1"), int(number))
    assert outcome.status == 0 and outcome.stdout[-1] == "done"
    assert not list(tmp_path.glob("shim/out/crash-*"))


def test_no_handler_runs_in_process_1_after_its_fault(tmp_path):
    command = (*unshare("--pid", "--fork", "--kill-child"),
               build_host("hazards/process/death.c", "-O1"), "beside_alarm")
    bare = run(tmp_path / "bare", *command, shim=False)
    assert bare.status != 0 and run(tmp_path / "shim", *command) == bare
    assert list(tmp_path.glob("shim/out/crash-1-*"))


@pytest.mark.parametrize("number", FATAL, ids=lambda number: number.name)
@pytest.mark.parametrize("runtime", ["python3", "node", "java"])
def test_a_runtime_dies_as_it_does_bare(tmp_path, runtime, number):
    command = {
        "python3": ["/usr/bin/python3", "-c", "print('ready', flush=True); input()"],
        "node": ["node", "-e", "console.log('ready'); process.stdin.resume()"],
        "java": ["java", "-Xshare:auto", "-jar", build_host("runtimes/Waiter.java")],
    }[runtime]
    bare = run(tmp_path / "bare", *command, shim=False, then=number)
    assert run(tmp_path / "shim", *command, then=number).status == bare.status != 0
    assert_usual_files(tmp_path / "shim")


def test_the_limit_bounds_every_process_s_files_and_spares_others(tmp_path):
    others = [tmp_path / name for name in ("heap-1-notes.pb.gz", "cpu.pb.gz", "crash-1-x.txt")]
    for path in others:
        path.write_bytes(bytes(50000))
    with Known("incident.c", env={"PPROF_DIR": tmp_path, "PPROF_DIR_LIMIT": "200k"}) as host:
        host.play("forks")
        assert host.finish() == 0
    ours = set(tmp_path.iterdir()) - set(others)
    assert 150 << 10 < sum(path.stat().st_blocks * 512 for path in ours) <= 200 << 10
    assert all(path.exists() for path in others) and list(tmp_path.glob(f"heap-{host.pid}-*"))
