"""What the user is told under tight limits, and what happens when the pressure ends."""

import shutil

from support import build_host, wait_until
from support.client import is_listening


def test_under_a_tight_limit_on_memory_the_profile_says_that_threads_are_not_sampled(launch):
    host = launch("prlimit", f"--as={128 << 20}",
                  build_host("hazards/sandbox/tight_limits.c"), "memory")
    host.expect("ready")
    host.send()
    assert "ulimit -v" in " ".join(host.profile("profile?seconds=1").comments)


def test_address_space_is_given_back_when_threads_end(launch):
    def start(**options):
        """Runs 500 threads to their end. Gives a function for the KiB that the host has gained."""
        host = launch(build_host("hazards/sandbox/tight_limits.c"), "memory_once", **options)
        host.expect("ready")
        before = host.status("VmSize")
        assert host.ask("") == "finished"
        return lambda: host.status("VmSize") - before

    bare, shimmed = start(shim=False), start()
    wait_until(lambda: shimmed() - bare() < 2048, "the address space to be given back", 10)


def test_a_server_thread_that_gave_way_returns_when_a_thread_can_be_started(launch):
    host = launch(build_host("hazards/sandbox/tight_limits.c"), "threads")
    host.expect("ready")
    host.send()
    wait_until(lambda: not is_listening(host.port), "the thread to give way")
    host.wait_for_port(host.port)
    assert host.profile("profile?seconds=1").where("hazard_compute").total() > 0


def test_a_directory_that_is_removed_is_made_again(launch, tmp_path):
    host = launch(build_host("hazards/steady.c"), env={"PPROF_DIR": tmp_path / "a/b"})
    host.expect("ready")
    shutil.rmtree(tmp_path / "a")
    assert host.finish() == 0
    assert list(tmp_path.glob("a/b/heap-*.pb.gz")) and host.stderr == ""
