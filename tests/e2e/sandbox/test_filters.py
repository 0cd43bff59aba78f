"""Programs that start under a seccomp filter, and the proof of our published list of system calls.

The scripts in tests/dist run this file against the .deb and each tarball too.
"""

import errno
import os
import re
import resource
import signal
import ssl
import subprocess
import time
import urllib.request

import pytest
import seccomp

from support import LIBRARY, ROOT, Process, Profile, build_host, free_port, wait_until
from support.client import is_listening
from support.differential import Outcome, await_scrape
from support.filters import allow_only, forbid, group, published_calls, starting_under
from support.packaged import unshare
from support.scraper import CPU, HIGH_RATES, Scraper

# What few_calls.c and its loader need that we do not. musl forks with fork.
HOST_CALLS = {"execve", "arch_prctl", "set_tid_address", "exit_group", "fork", "setuid",
              "clone3", "rseq", "set_robust_list"}
CLONE_THREAD = 0x10000


@pytest.fixture(scope="module")
def program():
    return build_host("hazards/sandbox/few_calls.c")


def calls_for(use):
    return [call for call, its_use in published_calls().items() if its_use == use]


def only_the_published_calls():
    """If the host dies of SIGSYS (-31), `dmesg` or `strace -f` names the call."""
    return starting_under(allow_only(published_calls().keys() | HOST_CALLS))


def hardened_service():
    return group("@system-service") - group("@privileged", "@resources")


def assert_fork_works(host):
    assert host.ask("f") == "child: 0"


def assert_ends_well(host):
    assert host.finish() == 0 and host.lines[-1] == "done", host.describe()


def assert_has_cpu_stacks(profile):
    assert profile.where("hazard_compute").total() > 0, profile.comments
    assert not any("seccomp" in comment for comment in profile.comments
                   if "A higher rate needs perf events" not in comment)


# The list

def test_the_list_is_inside_a_hardened_service_s_filter():
    assert published_calls().keys() <= hardened_service() - group("@ipc")


def test_the_docs_give_the_list():
    page = (ROOT / "docs/sandboxes.md").read_text().partition("## The system calls")[2]
    rows = re.findall(r"^\| [^|]+ \| (`.*`) \|$", page.partition("\n## ")[0], re.MULTILINE)
    uses = ["untested", "everything", "timers", "sockets", "https", "files", "optional"]
    listed = {call: use for use, row in zip(uses, rows, strict=True)
              for call in re.findall(r"`(\w+)`", row)}
    if os.uname().machine != "x86_64":
        for call in ("access", "open", "stat", "lstat", "readlink"):
            del listed[call]
    assert listed == published_calls()


def test_every_call_in_the_source_is_listed():
    """This reaches the rare paths that no run does."""
    made = {call for source in (ROOT / "shim").rglob("*.[ch]")
            for call in re.findall(r"\bKERNEL(?:_ERRNO)?\(\s*(\w+)", source.read_text())}
    # By default these are made only where there is no filter.
    assert made - published_calls().keys() == {"mincore", "perf_event_open", "ioctl",
                                               "process_vm_readv", "capset", "setgroups",
                                               "setresgid", "setresuid"}


def test_the_list_is_enough_for_every_route_and_file_and_for_fork_and_exit(launch, program,
                                                                           tmp_path):
    files = tmp_path / "made/by/us"
    host = launch(program, **only_the_published_calls(), env=HIGH_RATES | {
        "PPROF_DIR": files, "PPROF_INTERVAL": "1s", "PPROF_DUMP_AT": "1MiB", "PPROF_SIGQUIT": 1,
        "PPROF_LOG": "info"})
    host.expect("ready")
    with Scraper(host) as scraper:
        assert_fork_works(host)
        assert host.ask("s") == "setuid: ok"
        for number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGQUIT):
            host.popen.send_signal(number)
            time.sleep(0.05)
        await_scrape(scraper, time.monotonic())
        assert_fork_works(host)
        assert_has_cpu_stacks(scraper.latest(CPU))
        assert scraper.latest("goroutine").where("wait_for_the_end").total() == 1
        host.get("config", method="POST", body="heap_rate=64KiB")
        host.get("symbol", method="POST", body="0x1000")
        host.get("bundle")
        assert host.fetch("no/such/route").status == 404
        scraper.strict = False
        assert_ends_well(host)
    assert "wait_for_the_end" in host.stderr and "seccomp" not in host.stderr
    assert len({re.search(r"-(\d+)-", path.name)[1] for path in files.iterdir()}) == 3


def test_the_list_is_enough_for_a_group_on_a_unix_socket_and_for_exec(launch, program, public_path):
    (public_path / "token").write_text("s3cret")
    settings = {"PPROF_ADDR": f"unix:{public_path}/pprof", "PPROF_DIR": public_path / "files",
                "PPROF_TOKEN_FILE": public_path / "token"}

    def get(route):
        return subprocess.run(
            ["curl", "-fsS", "--unix-socket", public_path / "pprof", "-u", "user:s3cret",
             f"http://localhost/debug/pprof/{route}"], capture_output=True, timeout=60).stdout

    leader = launch(program, program, env=settings, **only_the_published_calls())
    leader.expect("ready")
    member = launch(program, env=settings, **only_the_published_calls())
    member.expect("ready")
    wait_until(lambda: str(member.pid).encode() in get("processes"), "the member to join")
    assert Profile.unpack(get("goroutine")).where("wait_for_the_end").total() == 2
    assert all(map(get, ["profile?seconds=1", "trace?seconds=0.1", "memory", "heap?debug=1",
                         "summary"]))
    assert_ends_well(leader)
    assert leader.lines == ["ready", "ready", "done"]
    wait_until(lambda: get("cmdline"), "the member to take over")
    assert_ends_well(member)


@pytest.mark.parametrize("key", ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-256"],
                         ids=["rsa", "ec"])
def test_the_list_is_enough_for_https(launch, program, tmp_path, key):
    subprocess.run(f"openssl req -x509 -newkey {key} -nodes -subj /CN=test -keyout key -out cert "
                   "-addext subjectAltName=IP:127.0.0.1".split(), cwd=tmp_path, check=True,
                   capture_output=True)
    host = launch(program, **only_the_published_calls(),
                  env={"PPROF_TLS_CERT": tmp_path / "cert", "PPROF_TLS_KEY": tmp_path / "key"})
    host.expect("ready")
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        trust = ssl.create_default_context(cafile=tmp_path / "cert")
        trust.maximum_version = version
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                             urllib.request.HTTPSHandler(context=trust))
        with opener.open(host.url("goroutine").replace("http:", "https:"), timeout=60) as reply:
            assert Profile.unpack(reply.read()).where("wait_for_the_end").total() == 1
        assert_fork_works(host)
        assert host.ask("s") == "setuid: ok"
    assert host.fetch().status == 400
    assert_ends_well(host)


def test_the_filter_of_these_tests_kills_for_a_call_that_is_not_listed(launch):
    host = launch(build_host("hazards/steady.c"), wait=False, **only_the_published_calls())
    assert Outcome.of(host) == Outcome(-signal.SIGSYS, ["ready"], [])  # it calls poll


# Filters that forbid some of the list

@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_a_hardened_service_without_ipc_loses_nothing(launch, program, name):
    host = launch(program, env={"PPROF_ADDR": f"{name}:{(port := free_port())}"}, port=port,
                  **starting_under(allow_only(hardened_service() - group("@ipc"))))
    host.expect("ready")
    assert_has_cpu_stacks(host.profile("profile?seconds=1"))
    assert host.profile("goroutine").where("wait_for_the_end").total() == 1
    host.get("memory")
    assert_ends_well(host)
    assert host.stderr == ""


@pytest.mark.parametrize("calls, action", [
    ("@timer", seccomp.KILL_PROCESS), ("timer_delete", seccomp.TRAP),
    ("timer_settime", seccomp.KILL), ("@timer", seccomp.ERRNO(errno.EPERM)),
], ids=["kill", "trap", "kill_thread", "error"])
def test_without_timers_the_profile_says_what_is_missing(launch, program, tmp_path, calls, action):
    def allow_core_files():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    host = launch(program, cwd=tmp_path, env=HIGH_RATES,
                  **starting_under(forbid(group(calls), action), first=allow_core_files))
    host.expect("ready")
    cpu = host.profile("profile?seconds=1")
    assert cpu.flat().keys() == {"[not sampled]"}
    assert any("filter forbids timers" in comment for comment in cpu.comments)
    allocs, threads = host.profile("allocs"), host.profile("goroutine")
    assert allocs.where("hazard_allocate").total() > 0
    assert not any("timers" in comment for comment in allocs.comments)
    assert threads.where("wait_for_the_end").total() == 1
    assert any("filter forbids timers" in comment for comment in threads.comments)
    host.get("trace?seconds=0.1")
    assert_fork_works(host)
    assert_ends_well(host)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("use, complaint, serves, writes", [
    ("everything", "not profiling", False, False),
    ("sockets", "not serving", False, True),
    ("files", "not writing to PPROF_DIR", True, False),
    ("timers", None, True, True),
    ("optional", None, True, True),
])
def test_no_forbidden_call_kills_the_host(launch, tmp_path, use, complaint, serves, writes):
    program = build_host("hazards/steady.c")
    for call in calls_for(use):
        if call == "faccessat2" and b"GLIBC_2.34" not in program.read_bytes():
            continue  # this libc does not make it
        options = {"wait": False, "env": {"PPROF_DIR": tmp_path / call},
                   **starting_under(forbid([call]))}
        with Process(program, shim=False, **options) as bare:
            if bare.finish() == -signal.SIGSYS:
                assert call in ("pread64", "getrandom", "fcntl"), "only the loader's and malloc's"
                continue
        with Process(program, **options) as host:
            host.expect("ready")
            assert is_listening(host.port) == serves, call
            if serves:
                host.get("goroutine")
            assert_ends_well(host)
            assert any((tmp_path / call).glob("*")) == writes, call
            expected = f"pprofshim: {complaint}: .* forbids {call}\n" if complaint else ""
            assert re.fullmatch(expected, host.stderr), call


def test_https_is_not_served_if_openssl_would_be_killed(launch, program):
    # glibc's malloc calls getrandom, so no host outlives a filter that kills on it.
    for call in set(calls_for("https")) - {"getrandom"}:
        host = launch(program, wait=False,
                      env={"PPROF_TLS_CERT": LIBRARY, "PPROF_TLS_KEY": LIBRARY},
                      **starting_under(forbid([call])))
        assert_ends_well(host)
        assert re.fullmatch(f"pprofshim: not serving https: .* forbids {call}\n", host.stderr)


def test_without_sockets_the_files_lack_nothing(launch, program, tmp_path):
    host = launch(program, env={"PPROF_ADDR": "off", "PPROF_DIR": tmp_path},
                  **starting_under(forbid(group("@network-io"))))
    host.expect("ready")
    assert host.ask("s") == "setuid: ok"
    assert_ends_well(host)
    assert host.stderr == ""
    heap = Profile.unpack(next(tmp_path.glob("*heap*")).read_bytes())
    assert not any("filter" in comment for comment in heap.comments)


def test_a_profile_says_if_a_filter_and_a_replaced_fault_handler_cut_its_stacks(launch):
    host = launch(build_host("hazards/signals/own_faults.c"), "chain",
                  **starting_under(forbid(["process_vm_readv"])))
    host.expect("ready")
    host.send()
    wait_until(lambda: "can't be read safely" in " ".join(host.profile("heap").comments))
    assert_ends_well(host)


def test_a_filter_that_refuses_fork_with_an_error_costs_nothing(launch, program):
    rules = forbid([])
    rules.add_rule(seccomp.ERRNO(errno.EPERM), "clone",
                   seccomp.Arg(0, seccomp.MASKED_EQ, CLONE_THREAD, 0))
    host = launch(program, **starting_under(rules))
    host.expect("ready")
    assert_has_cpu_stacks(host.profile("profile?seconds=1"))


def test_the_first_process_of_a_new_pid_namespace_is_the_host_s(launch, program):
    """The program starts with its children's namespace still empty, so no test can be made."""
    host = launch(*unshare("--pid"), "/bin/sh", "-c", f"{program}; echo status $?",
                  **starting_under(forbid(["reboot"])), wait=False)
    assert Outcome.of(host) == Outcome(0, ["ready", "done", "status 0"], [])


def test_a_filter_that_could_not_be_tested_costs_the_timers(launch, program):
    rules = forbid([])
    rules.add_rule(seccomp.ERRNO(errno.EAGAIN), "clone",
                   seccomp.Arg(0, seccomp.MASKED_EQ, CLONE_THREAD, 0))
    host = launch(program, **starting_under(rules, forbid(group("@timer"))))
    host.expect("ready")
    assert any("no child process" in comment
               for comment in host.profile("profile?seconds=1").comments)
    assert_ends_well(host)


def test_an_excluded_program_is_not_tested(launch):
    host = launch(build_host("hazards/steady.c"), env={"PPROF_EXCLUDE": "steady"}, wait=False,
                  **starting_under(forbid(group("@process", "@timer", "@network-io"))))
    assert_ends_well(host)
