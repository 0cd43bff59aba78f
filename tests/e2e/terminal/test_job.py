"""PPROF_SUMMARY: one summary of a whole process tree, on stderr, as its first process ends."""

import contextlib
import os
import re
import resource
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest
from support import (BUILD, LIBRARY, Process, build_host, public_copy, public_library,
                     unprivileged, wait_until)
from support.filters import allow_only, forbid, published_calls, starting_under
from support.known import MIB, PYTHON, Known
from support.packaged import WRAPPER, unshare

ON = {"PPROF_SUMMARY": "on"}
HEADING = "pprofshim: summary of "
UNITS = {"": 1, "us": 1e-6, "ms": 1e-3, "s": 1, "B": 1, "kB": 1 << 10, "MB": MIB, "GB": 1 << 30}


def amount(text):
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", text).groups()
    return float(number) * UNITS[unit]


class Summary:
    def __init__(self, text):
        assert text.count(HEADING) == 1, text
        self.text = text[text.index(HEADING):]
        lines = self.text.splitlines()
        assert len(lines) <= 40 and max(map(len, lines)) <= 100, text
        self.prose = " ".join(self.text.split())
        self.has_findings = "\n! " in self.text
        self.programs = {name: (int(runs), amount(cpu)) for name, runs, cpu
                         in re.findall(r"^(\S+) +(\d+) +(\S+) +\d+% +\S+$", self.text, re.M)}

    def figure(self, name):
        return amount(re.search(rf"^{name}  +([\d.]+\w*)", self.text, re.M)[1])

    def section(self, title):
        """Its rows, by function; none if it was left out."""
        found = re.search(rf"^{title}.*: .*\n((?: .*\n)+)", self.text, re.M)
        rows = re.findall(r"^ +(\S+) +\d+%  (.+?)(?:, \d+% in .*)?$", found[1] if found else "",
                          re.M)
        return {name: amount(value) for value, name in rows}


def start(*command, env=None, **options):
    return Process(*command, env=ON | (env or {}), wait=False, **options)


def end(host, status=0):
    """The summary, which must be there by the time that the process has ended."""
    assert host.finish() == status, host.describe()
    return Summary(host.stderr)


def end_unannounced(host, status=0):
    assert host.finish() == status, host.describe()
    wait_until(lambda: HEADING in host.stderr, "the summary")
    return Summary(host.stderr)


def run(*command, status=0, **options):
    with start(*command, **options) as host:
        return end(host, status)


def script(text, **options):
    return run("sh", "-c", text, **options)


def stranger():
    return {"library": public_library(), "cwd": "/"} | unprivileged()


@pytest.fixture(scope="module")
def batch():
    return public_copy(build_host("known/batch.c"))


@pytest.fixture(scope="module")
def job(batch):
    """A shell command with 400 ms in `known_burn`, which succeeds."""
    return f"{{ echo job | {batch} >/dev/null || :; }}"


@pytest.fixture(scope="module")
def last_words():
    return build_host("hazards/process/last_words.c")


def assert_has_crunched(summary, times=1):
    rows = summary.section("CPU time")
    assert max(rows, key=rows.get) == "known_burn", summary.text
    burnt = sum(rows.get(name, 0) for name in ("known_burn", "known_clock", "clock_gettime"))
    assert burnt == pytest.approx(0.4 * times, 0.15), summary.text


def unix_sockets():
    return Path("/proc/net/unix").read_text(errors="replace")


def collector_of(host):
    """The pid and the address of the process that is to print this host's summary."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if ((process / "comm").read_bytes() == b"pprofshim\n"
                    and os.path.samestat((process / "fd/2").stat(),
                                         os.stat(f"/proc/{host.pid}/fd/2"))):
                links = {os.readlink(link) for link in (process / "fd").iterdir()}
                for line in unix_sockets().splitlines():
                    *_, inode, name = line.split()
                    if f"socket:[{inode}]" in links and name.startswith("@pprofshim/summary/"):
                        return process, "\0" + name[1:]
    return None


# What it says

@pytest.mark.parametrize("address", [{}, {"PPROF_ADDR": "off"}], ids=["serving", "no server"])
def test_it_names_the_work_and_leaves_output_and_status_alone(address):
    with Known("batch.c", env=ON | address) as host:
        truth = host.play("job")
        summary = end(host, 7)
        assert len(host.lines) == 2 and host.stderr.lstrip() == summary.text
    assert summary.text.startswith(f"{HEADING}batch, pid {host.pid}\n")
    assert not summary.has_findings and not summary.programs
    assert_has_crunched(summary)
    assert summary.section("Heap at its peak") == {"spike": 64 * MIB, "leak": 16 * MIB}
    assert summary.section("Waiting")["queue_up"] == pytest.approx(truth["queue_up"] / 1e9, 0.4)
    assert summary.section("Waiting").keys() <= {"queue_up", "hold_up", "known_serve"}


def test_a_short_job_gets_a_few_lines():
    assert len(run("true").text.splitlines()) == 5


def test_the_totals_agree_with_time_over_an_exec_and_many_children(job):
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    summary = script(f"{job}; for i in $(seq 200); do /bin/true; done; {job} | cat; exec sleep 0")
    after, elapsed = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - began
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    assert summary.figure("CPU") == pytest.approx(used, 0.03)
    assert sum(summary.section("CPU time").values()) == pytest.approx(used, 0.1)
    assert 1.2 < summary.figure("Elapsed") <= elapsed + 0.01
    assert summary.programs["true"][0] == 200
    assert summary.programs["batch"] == (2, pytest.approx(0.8, 0.1))
    assert_has_crunched(summary, 2)
    assert summary.section("Allocated") == {"spike": 128 * MIB, "leak": 32 * MIB}
    assert not summary.has_findings


def test_neither_a_fork_nor_a_failed_exec_nor_a_long_life_counts_anything_twice(tmp_path):
    (tmp_path / "not_a_program").touch(0o755)
    summary = run(PYTHON, "-c", """if True:
        import contextlib, os, time
        def churn():
            for _ in range(10):
                bytearray(32 << 20)
        def spin():
            until = time.thread_time() + 0.3
            while time.thread_time() < until:
                sum(range(1000))
        churn(), spin()
        with contextlib.suppress(OSError):
            os.execv("./not_a_program", ["it"])
        time.sleep(1.2)
        if os.fork() == 0:
            os._exit(0)
        os.wait(), spin()""", cwd=tmp_path)
    assert summary.section("Allocated")["churn"] == pytest.approx(320 * MIB, 0.01)
    assert summary.section("CPU time")["spin"] == pytest.approx(0.6, 0.15)
    assert summary.programs["python3"][0] == 2 and not summary.has_findings


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_program_that_the_job_has_deleted_keeps_its_names(tmp_path, build_id):
    shutil.copy(build_host("known/batch.c", f"-Wl,--build-id={build_id}"), tmp_path / "conftest")
    assert_has_crunched(script("echo job | ./conftest; rm conftest", cwd=tmp_path))
    assert not list(tmp_path.iterdir())


def test_with_a_directory_its_commands_show_more(job, tmp_path):
    summary = script(f"{job}; {job}", env={"PPROF_DIR": "my out"}, cwd=tmp_path)
    commands = re.findall(r"pprofshim-report .*", summary.text)
    for command, name in zip(commands, ["known_burn", "spike", "spike"], strict=True):
        assert name in subprocess.check_output(command, shell=True, text=True, cwd=tmp_path,
                                               env={"PATH": str(BUILD)})


# Whose it is

def test_jobs_and_a_service_on_one_address_stay_apart(job):
    with Known("batch.c") as service:
        shared = {"PPROF_ADDR": service.address}
        with (start("sh", "-c", f"{job}; read line; :", env=shared) as busy,
              start("sh", "-c", "/bin/true; read line; :", env=shared) as idle):
            service.play("fork")
            summaries = end(busy), end(idle)
        assert service.finish() == 7 and service.stderr == ""
    assert_has_crunched(summaries[0])
    assert summaries[1].programs.keys() == {"sh", "true"}


def test_a_nested_summary_is_its_own_and_the_outer_total_has_its_time(job):
    with start("sh", "-c", f"{WRAPPER} --summary sh -c {shlex.quote(job)}; :") as host:
        assert host.finish() == 0
        inner, outer = (Summary(HEADING + text) for text in host.stderr.split(HEADING)[1:])
    assert_has_crunched(inner)
    assert outer.section("CPU time")["[not profiled]"] > 0.38
    assert outer.figure("CPU") > inner.figure("CPU")


def test_children_may_change_user_and_directory_and_close_everything(batch):
    summary = run(PYTHON, "-c", f"""if True:
        import subprocess
        subprocess.run(["{batch}"], input=b"job\\n", cwd="/", stdout=subprocess.DEVNULL,
                       stderr=subprocess.DEVNULL, start_new_session=True, **{unprivileged()})""",
                  library=public_library())
    assert_has_crunched(summary)


def test_nobody_without_the_secret_is_heard_and_nothing_is_left():
    with start("cat") as host:
        assert host.ask("here") == "here"
        process, address = wait_until(lambda: collector_of(host), "the collector")
        assert (process / "cmdline").read_bytes().startswith(b"ppr")
        with socket.socket(socket.AF_UNIX) as intruder:
            intruder.connect(address)
            hello = struct.pack("QQq32sii3q", 1, 1, 0, b"intruder", 0, 0, 0, 0, 0)
            intruder.sendall(struct.pack("IIQ", 0, len(hello), 0) + hello)
            assert intruder.recv(100) == b""
        assert "intruder" not in end(host).text

    def is_gone():
        with contextlib.suppress(OSError):
            return "State:\tZ" in (process / "status").read_text()
        return True

    wait_until(is_gone, "the collector to end")


# How processes end

def test_children_that_crash_are_killed_or_go_on_are_named():
    with start("sh", "-c", """ulimit -c 0
            sleep 60 & tail -f /dev/null & echo $!; read line; kill -KILL $!; wait $!
            sh -c 'kill -SEGV $$'; :""") as host:
        killed = int(host.read_line())
        _, address = wait_until(lambda: collector_of(host), "the collector")
        wait_until(lambda: unix_sockets().count(address[1:]) == 4,
                   "three processes to connect")
        host.send()
        assert host.popen.wait(60) == 0
        prose = Summary(host.stderr).prose
    assert re.search(r"! sh \(pid \d+\) crashed: SIGSEGV", prose)
    assert re.search(rf"! tail \(pid {killed}\), with .* ended without reporting", prose)
    assert re.search(r"! Still running, .*: sleep \(pid \d+\)\.", prose)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGSEGV], ids=lambda it: it.name)
def test_a_signal_to_the_whole_job_still_kills_it_and_is_the_finding(batch, number):
    with start("sh", "-c", f"ulimit -c 0; {batch}; :") as host:
        host.expect("ready")
        host.ask("job")
        os.killpg(host.pid, number)
        host.popen.wait(60)
        summary = end(host, -number)
    assert f"! sh was killed by {number.name}" in summary.text
    assert_has_crunched(summary)


def test_after_sigkill_the_summary_has_what_was_reported_until_then():
    with Known("batch.c", env=ON) as host:
        began = time.monotonic()
        host.play("job")
        time.sleep(max(1, time.monotonic() - began) + 1)  # a report is due as its age doubles
        os.killpg(host.pid, signal.SIGKILL)
        summary = end_unannounced(host, -signal.SIGKILL)
    assert "! batch ended without reporting, as on SIGKILL" in summary.text
    assert summary.figure("CPU") > 0.38
    assert_has_crunched(summary)


@pytest.mark.parametrize("command", [
    ["sort", "/dev/null"], ["sh", "-c", "exec 2>&-; exec cat"],
    [PYTHON, "-c", "import os; os.closerange(0, 9999); os._exit(0)"],
    [PYTHON, "-c", "import ctypes; ctypes.CDLL(None).quick_exit(0)"],
], ids=["close_stdout", "closed before an exec", "_exit", "quick_exit"])
def test_every_way_out_prints_it(command):
    assert not run(*command).has_findings


def test_a_daemon_s_parent_is_not_taken_for_killed_and_leaves_its_own_files(tmp_path):
    with start(PYTHON, "-c", "import ctypes; ctypes.CDLL(None).daemon(1, 1)",
               env={"PPROF_DIR": "."}, cwd=tmp_path) as host:
        assert "SIGKILL" not in end_unannounced(host).text
    assert list(tmp_path.glob(f"heap-{host.pid}-*"))


def test_it_follows_output_that_libc_still_held():
    with start("getconf", "PAGESIZE", stderr=subprocess.STDOUT) as host:
        assert host.finish() == 0
    assert host.lines[0] == str(resource.getpagesize()) and host.lines[2].startswith(HEADING)


def test_sigpipe_on_stdout_comes_only_after_the_other_files_are_flushed(last_words, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with start(last_words, "unflushed", cwd=tmp_path,
               preexec_fn=lambda: os.dup2(writer, 1)) as host:
        os.close(writer)
        end(host, -signal.SIGPIPE)
    assert (tmp_path / "result").read_text() == "saved"


def test_a_thread_that_outlives_the_destructors_does_not_change_the_status(last_words):
    assert not run(last_words, "thread", env={"PPROF_ADDR": "off"}).has_findings


# What the first process is

def test_it_may_take_all_of_its_environment_for_a_title(last_words):
    with Process("env", "-i", f"LD_PRELOAD={LIBRARY}", "PPROF_ADDR=off", "PPROF_SUMMARY=on",
                 last_words, "title", shim=False) as host:
        assert not end(host).has_findings


def test_an_excluded_script_has_its_own_name_and_its_children(job, tmp_path):
    (tmp_path / "nightly").write_text(f"#!/bin/sh\n{job}\nexit 3\n")
    (tmp_path / "nightly").chmod(0o755)
    summary = run(tmp_path / "nightly", env={"PPROF_EXCLUDE": "sh"}, status=3)
    assert summary.text.startswith(HEADING + "nightly") and not summary.has_findings
    assert_has_crunched(summary)


def test_a_static_launcher_gets_one_summary_of_its_children(job):
    launcher = build_host("launcher.c", "-static")
    with Process(WRAPPER, "--summary", launcher, job, "/bin/true", shim=False) as host:
        summary = end_unannounced(host)
    assert summary.text.startswith(HEADING + "launcher")
    assert "! launcher could not be profiled" in summary.text
    assert_has_crunched(summary)


def test_process_1_finds_no_child_of_ours_and_needs_no_writable_directory(job):
    inside = f"""mount -t tmpfs -o ro none /var/tmp; cd /var/tmp
        exec env PPROF_SUMMARY=on TMPDIR=/var/tmp LD_PRELOAD={public_library()} {PYTHON} -c '
import os, subprocess
subprocess.run("{job}", shell=True)
try:
    os.wait()
except ChildProcessError:
    print(os.getpid())'"""
    with Process(*unshare("--pid", "--fork", "--mount-proc"), "sh", "-c", inside,
                 shim=False) as host:
        assert_has_crunched(end(host))
    assert host.lines == ["1"]


# Where it can't be printed

def test_a_closed_or_a_full_stderr_neither_kills_nor_holds_the_job():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while os.write(writer, bytes(4096)):
            pass
    os.set_blocking(writer, True)
    with start("true", stderr=writer) as host, open(reader, "rb") as stream:
        os.close(writer)
        assert host.finish() == 0
        assert not Summary(stream.read().decode()).has_findings
    reader, writer = os.pipe()
    os.close(reader)
    with start("true", stderr=writer) as host:
        os.close(writer)
        assert host.finish() == 0
    with start("sh", "-c", "/bin/true 2>&1; :", preexec_fn=lambda: os.close(2)) as host:
        assert host.finish() == 0 and host.lines == []


def test_it_makes_only_the_published_calls_and_says_if_sockets_are_forbidden():
    own = {"execve", "arch_prctl", "set_tid_address", "exit_group", "rseq", "set_robust_list"}
    with Known("batch.c", env=ON, **starting_under(allow_only(
            published_calls().keys() | own | {"clone3", "clock_nanosleep"}))) as host:
        host.play("job")
        assert_has_crunched(end(host, 7))
    with start("true", env={"PPROF_ADDR": "off"}, **starting_under(forbid(["connect"]))) as host:
        assert host.finish() == 0
        assert re.fullmatch(r"pprofshim: no summary will be printed: .* forbids connect\n",
                            host.stderr)


@pytest.mark.parametrize("excluded", ["", "python3"], ids=["profiled", "excluded"])
def test_a_root_that_forbids_itself_sockets_survives_and_gets_its_summary(job, excluded):
    with start(PYTHON, "-c", f"""if True:
            import os, seccomp
            os.system("{job}")
            rules = seccomp.SyscallFilter(seccomp.ALLOW)
            rules.add_rule(seccomp.KILL_PROCESS, "socket")
            rules.load()""", env={"PPROF_EXCLUDE": excluded}) as host:
        summary = end_unannounced(host)
    assert "! python3 could not be profiled" in summary.text
    assert_has_crunched(summary)


def test_a_limit_on_processes_is_named_once():
    def limit():
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))

    with start("true", preexec_fn=limit, **stranger()) as host:
        assert host.finish() == 0
        assert "no summary will be printed: there is no room for one more process" in host.stderr
