"""The shim in launchers that change a process's world, and in worlds that allow it little."""

import os
import resource
import subprocess

import pytest

from support import build_host, public_copy, public_directory, public_library, unprivileged
from support.differential import Outcome, assert_same_behaviour

# The kernel refuses user namespaces in a chroot, so there the others stand in. CI must have them.
HAS_USER_NAMESPACES = "CI" in os.environ or not subprocess.run(
    ["unshare", "-U", "true"], capture_output=True).returncode

LAUNCHERS = {
    "setpriv": ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"],
    "unshare": ["unshare", "-U" if HAS_USER_NAMESPACES else "--uts"],
    "unshare_everything": ["unshare", *["--map-root-user"] * HAS_USER_NAMESPACES,
                           "--fork", "--pid", "--mount", "--net"],
    "env": ["env", "-i"],
    "chain": ["nice", "setsid", "--wait", "timeout", "60", "nohup"],
}
SELF_PORTRAIT = """
    id
    grep -E '^(Cap|NoNewPrivs|Seccomp|SigIgn)' /proc/self/status
    ls /proc/self/fd
    exit 7"""


@pytest.fixture
def steady():
    return public_copy(build_host("hazards/steady.c"))


def assert_profiles_the_work(host):
    cpu = host.profile("profile?seconds=1")
    assert cpu.where("hazard_compute").where("main").total() > 0.5 * cpu.total()
    assert host.profile("allocs").where("hazard_allocate").where("main").total() > 0
    assert host.profile("goroutine").where("main").total() == 1


@pytest.mark.parametrize("name", LAUNCHERS)
def test_launcher_behaves_as_it_does_bare(name, launch):
    bare, shimmed = (
        Outcome.of(launch(*LAUNCHERS[name], "/bin/sh", "-c", SELF_PORTRAIT, shim=shim, wait=False,
                          library=public_library(), cwd="/"))
        for shim in (False, True))
    assert shimmed == bare
    assert bare.status == 7 or os.geteuid() != 0


@pytest.mark.parametrize("name", ["setpriv", "unshare"])
def test_program_behind_a_launcher_is_profiled(name, launch, steady):
    host = launch(*LAUNCHERS[name], steady, library=public_library(), wait=False)
    host.expect("ready")
    host.wait_for_port(host.port)
    assert_profiles_the_work(host)


def test_profiles_without_privileges_or_a_writable_directory(launch, cleanup, steady):
    sealed = cleanup.enter_context(public_directory(0o555))
    # With a limit of 0 on file size, the world-writable directories are of no use either.
    host = launch("setpriv", "--no-new-privs", "prlimit", "--fsize=0", steady, cwd=sealed,
                  env={"HOME": sealed, "TMPDIR": sealed}, library=public_library(), wait=False,
                  **unprivileged())
    host.expect("ready")
    host.wait_for_port(host.port)
    assert host.status("Uid") != 0 and host.status("CapEff") == 0
    assert_profiles_the_work(host)


def test_profiles_where_seccomp_refuses_what_containers_refuse(launch, steady):
    confine = build_host("hazards/sandbox/confine.c")
    assert_profiles_the_work(launch(confine, steady))
    assert_same_behaviour(confine, steady)


def test_host_at_its_limit_of_threads_runs_and_is_told(launch, steady):
    host = launch("prlimit", "--nproc=1", steady, library=public_library(), wait=False,
                  env={"PPROF_EXCLUDE": "prlimit"}, **unprivileged())
    assert Outcome.of(host) == Outcome(0, ["ready", "done"], [])
    assert "pprofshim:" in host.stderr and "thread" in host.stderr


@pytest.mark.parametrize("mebibytes", [8, 12, 16, 24, 32, 64, 128, 512])
def test_host_runs_in_a_small_address_space(mebibytes, launch, steady):
    """The host needs 3 MiB and the shim's code a little. Whatever else it takes must be spare."""
    host = launch("prlimit", f"--as={mebibytes << 20}", steady, wait=False,
                  env={"PPROF_EXCLUDE": "prlimit", "PPROF_HEAP_RATE": 1})
    host.expect("ready")
    assert resource.prlimit(host.pid, resource.RLIMIT_AS)[0] == mebibytes << 20
    assert Outcome.of(host) == Outcome(0, ["ready", "done"], [])


def test_logging_to_a_pipe_without_a_reader_does_not_kill(launch, steady):
    reader, writer = os.pipe()
    os.close(reader)
    host = launch(steady, env={"PPROF_LOG": "info", "PPROF_CPU_HZ": "nonsense"}, stderr=writer)
    os.close(writer)
    assert Outcome.of(host) == Outcome(0, ["ready", "done"], [])
