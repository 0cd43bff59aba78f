"""Processes that share PPROF_ADDR, seen through its one port."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest
from support import Profile, free_port, public_copy, public_library, unprivileged, wait_until
from support.known import MIB, SHELL, Known, await_members, command, configure, members, recording


@contextlib.contextmanager
def family():
    """A shell, the program that it runs, and two workers forked after a 64 MiB allocation."""
    with Known("group.c", prefix=SHELL) as host:
        host.play("allocate")
        host.workers = [host.play("worker")["pid"] for _ in range(2)]
        status = Path(f"/proc/{host.workers[0]}/status").read_text()
        host.parent = int(re.search(r"PPid:\s+(\d+)", status)[1])
        await_members(host, [host.pid, host.parent, *host.workers])
        yield host


@pytest.fixture(scope="module")
def group():
    with family() as host:
        yield host


def test_processes_describes_every_member(group):
    listed = members(group)
    worker = listed[group.workers[0]]
    assert worker.keys() >= {"pid", "ppid", "name", "title", "threads", "rss_bytes", "cpu_seconds"}
    assert (worker["ppid"], worker["threads"]) == (group.parent, 1)
    assert 0 < worker["rss_bytes"] < 64 * MIB and 0 <= worker["cpu_seconds"] < 10
    assert (listed[group.pid]["name"], listed[group.parent]["name"]) == ("bash", "group")
    assert all(f"pid={pid}" in group.get("").text for pid in listed)


def test_a_plain_url_merges_all_and_counts_inherited_heap_once(group):
    heap = group.profile("heap")
    assert heap.where("before_fork").by_label("pid") == {group.parent: 64 * MIB}
    assert heap.where("in_worker").by_label("pid") == dict.fromkeys(group.workers, 16 * MIB)
    assert heap.where("before_fork", process="group").total() == 64 * MIB
    assert group.profile("allocs").flat()["before_fork"] == 64 * MIB
    focused = group.profile("heap", f"-tagfocus=pid={group.workers[1]}")
    assert focused.flat()["in_worker"] == 16 * MIB
    assert os.path.basename(heap.mappings[0].file) == "group"


def test_pid_and_process_narrow_a_request(group):
    assert group.profile(f"heap?pid={group.workers[0]}").flat()["in_worker"] == 16 * MIB
    assert group.profile("goroutine?process=ba*").total() == 1
    assert group.profile("heap?process=ba*").flat()["in_worker"] == 0
    assert group.get(f"cmdline?pid={group.pid}").text.startswith("bash\0-c\0")


def test_one_process_alone_has_the_labels_that_it_would_have_in_a_group():
    with Known("group.c") as host:
        host.play("allocate")
        heap = host.profile("heap")
    assert {key for sample in heap.samples for key in sample.labels} == {"bytes", "pid", "process"}


def test_text_dumps_cover_all_members(group):
    dump = group.get("goroutine?debug=2").text
    assert set(map(int, re.findall(r"^goroutine (\d+) \[", dump, re.M))) == members(group).keys()
    assert dump.count("\nworker_waits(...)\n") == 2
    assert group.profile("goroutine?debug=1").total() == 4
    assert group.get("heap?debug=1").text.count("\tin_worker+0x") >= 1
    assert group.profile("heap?debug=1").total("inuse_space") == pytest.approx(
        group.profile("heap").total("inuse_space"), 0.01)
    assert all(str(pid) in group.get("memory").text for pid in members(group))


def test_cmdline_symbol_and_trace_pick_the_application_and_not_its_shell(group):
    assert group.get("cmdline").text == str(*command("group.c"))
    [sample] = group.profile(f"heap?pid={group.parent}").where("before_fork").samples
    assert group.get(f"symbol?{sample.stack[0].address:#x}").text.endswith(" before_fork\n")
    assert b"known_serve" in group.get("trace?seconds=0.2").body


def test_config_reaches_every_member_or_only_the_one_asked_for():
    with family() as host:
        configure(host, cpu_hz=77)
        configure(host, cpu_hz=88, pid=host.workers[1])
        assert {pid: host.get(f"config?pid={pid}").json()["cpu_hz"] for pid in members(host)} == {
            host.pid: 77, host.parent: 77, host.workers[0]: 77, host.workers[1]: 88}


@pytest.mark.parametrize("leaving", ["exit", "_exit"])
def test_a_child_that_is_born_and_gone_during_a_profile_keeps_its_samples(leaving):
    with Known("group.c") as host, recording(host, "profile") as profiles:
        truth = host.play(leaving)
    assert profiles[0].where("passing_child").by_label("pid", "cpu") == pytest.approx(
        {truth["pid"]: truth["passing_child"]}, 0.1)


def test_the_port_and_the_inherited_heap_outlive_the_parent():
    with family() as host:
        os.kill(host.pid, signal.SIGKILL)
        await_members(host, [host.parent, *host.workers])
        os.kill(host.parent, signal.SIGKILL)
        await_members(host, host.workers)
        heap = host.profile("heap").flat()
        assert (heap["before_fork"], heap["in_worker"]) == (64 * MIB, 32 * MIB)
        assert "pprofshim" not in host.stderr


def test_the_port_survives_the_leader_s_exec():
    with Known("group.c") as host:
        worker = host.play("worker")["pid"]
        assert host.ask("exec") == "ready"
        await_members(host, [host.pid, worker])
        assert host.get(f"cmdline?pid={host.pid}").text == "replaced"
        assert host.stderr == ""


def test_a_stopped_member_is_named_and_the_rest_are_served():
    with family() as host:
        os.kill(host.workers[0], signal.SIGSTOP)
        wait_until(lambda: all("State:\tT" in path.read_text() for path in
                               Path(f"/proc/{host.workers[0]}/task").glob("*/status")))
        heap = Profile.read(host.get("heap", timeout=20).body)
        assert heap.where("in_worker").by_label("pid") == {host.workers[1]: 16 * MIB}
        assert any(str(host.workers[0]) in comment for comment in heap.comments)
        os.kill(host.workers[0], signal.SIGCONT)
        assert host.profile("heap").flat()["in_worker"] == 32 * MIB


def test_excluded_programs_stay_out_and_have_no_thread():
    with Known("group.c", prefix=SHELL, env={"PPROF_EXCLUDE": "zsh, ba*"}) as host:
        assert [entry["name"] for entry in members(host).values()] == ["group"]
        assert host.status("Threads") == 1


def test_many_short_commands_are_silent_and_leave_the_group(launch):
    shell = launch("bash", "-c", "for _ in {1..100}; do /bin/true | cat; done; echo over; read")
    shell.expect("over")
    await_members(shell, [shell.pid])
    assert shell.stderr == ""


def stranger(launch, port, **options):
    """The same program with the same address, run by another user."""
    assert unprivileged(), "this test needs root, to run a process as a second user"
    process = launch(public_copy(*command("group.c")), port=port, library=public_library(),
                     **unprivileged(), **options)
    process.expect("ready")
    return process


def test_another_user_s_unrelated_process_cannot_join(launch):
    with Known("group.c") as host:
        other = stranger(launch, host.port)
        other.ask("allocate")
        wait_until(lambda: other.stderr, "the other user to be told")
        assert members(host).keys() == {host.pid}
        assert host.profile("heap").flat()["before_fork"] == 0


def test_another_user_s_process_cannot_lead_or_read_ours(launch):
    other = stranger(launch, free_port())
    with Known("group.c", port=other.port) as host:
        host.play("allocate")
        wait_until(lambda: host.stderr, "our process to say why it isn't served")
        assert members(other).keys() == {other.pid}
        assert other.fetch(f"heap?pid={host.pid}").status == 404
