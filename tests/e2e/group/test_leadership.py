"""Who holds a group's port, who may take it over, and what a handover keeps."""

import os
import signal
import socket
import time

import pytest
from support import Profile, free_port, public_library, wait_until
from support.known import PYTHON, Known, await_members, command, configure, members
from support.process import NOBODY

# Forks a child for each line, as that user, and prints its pid once it is. The child then execs,
# if the line goes on to name a command.
MASTER = """if True:
    import os, signal, sys
    for line in sys.stdin:
        user, *command = line.split()
        if os.fork() == 0:
            os.setuid(int(user))
            print(os.getpid())
            os.execvp(command[0], command) if command else signal.pause()
    """


@pytest.fixture
def master(launch):
    return lambda **options: launch(PYTHON, "-uc", MASTER, library=public_library(), **options)


def begin_profile(cleanup, host, route):
    """Gives a function that reads the profile. A later request shows that all have been asked."""
    client = cleanup.enter_context(socket.create_connection(("127.0.0.1", host.port), 60))
    client.sendall(f"GET /debug/pprof/{route} HTTP/1.0\r\n\r\n".encode())
    host.get("processes")
    reply = cleanup.enter_context(client.makefile("rb"))
    return lambda: Profile.unpack(reply.read().partition(b"\r\n\r\n")[2])


def test_workers_of_different_users_stay_together_when_their_master_dies(master):
    host = master()
    workers = [int(host.ask(line)) for line in
               (f"{NOBODY}", f"{NOBODY - 1}", f"{NOBODY - 2} sleep 600")]
    wait_until(lambda: members(host).get(workers[2], {}).get("name") == "sleep", "the exec")
    await_members(host, [host.pid, *workers])
    os.kill(host.pid, signal.SIGKILL)
    await_members(host, workers)
    assert host.stderr == ""


def test_the_port_passes_down_the_line_to_the_last_process(master):
    host = master()
    alive = [host.pid, *(int(host.ask("0")) for _ in range(5))]
    while alive:
        await_members(host, alive)
        os.kill(alive.pop(0), signal.SIGKILL)
    wait_until(lambda: not members(host), "the port to close")
    assert host.stderr == ""


def test_a_leader_that_exits_answers_first_with_its_members_samples(launch, cleanup):
    leader = launch("cat")
    with Known("batch.c", port=leader.port) as member:
        await_members(leader, [leader.pid, member.pid])
        reply = begin_profile(cleanup, leader, "profile?seconds=600")
        truth = member.play("job")
        assert leader.finish() == 0
        profile = reply()
        await_members(member, [member.pid])
    assert profile.cumulative("cpu")["crunch"] == pytest.approx(truth["crunch"], 0.1)
    assert any(f"process {leader.pid}" in comment for comment in profile.comments)


def test_a_member_that_is_killed_during_a_profile_is_named(master, cleanup):
    host = master()
    worker = int(host.ask("0"))
    await_members(host, [host.pid, worker])
    reply = begin_profile(cleanup, host, "profile?seconds=2")
    time.sleep(0.3)
    os.kill(worker, signal.SIGKILL)
    assert any(f"process {worker} " in comment for comment in reply().comments)


def test_an_exec_during_a_profile_brings_in_no_time_from_before_it(launch, cleanup):
    leader = launch("cat")
    old = launch(PYTHON, "-uc", """if True:
        import os, time
        while time.process_time() < 1:
            pass
        input("ready\\n")
        os.execvp("cat", ["cat"])
        """, port=leader.port)
    old.expect("ready")
    await_members(leader, [leader.pid, old.pid])
    reply = begin_profile(cleanup, leader, "profile?seconds=600")
    old.send()
    wait_until(lambda: members(leader).get(old.pid, {}).get("name") == "cat", "the exec")
    leader.finish()
    assert reply().total("cpu") < 0.3e9


def test_a_changed_rate_reaches_later_processes_even_through_a_new_leader(launch):
    first = launch("cat")
    configure(first, cpu_hz=77)
    second = launch("cat", port=first.port)
    await_members(first, [first.pid, second.pid])
    configure(first, mutex_fraction=5, pid=second.pid)
    first.finish()
    await_members(second, [second.pid])
    third = launch("cat", port=first.port)
    await_members(second, [second.pid, third.pid])
    answers = [second.get(f"config?pid={host.pid}").json() for host in (second, third)]
    assert [(rates["cpu_hz"], rates["mutex_fraction"]) for rates in answers] == [(77, 5), (77, 1)]


@pytest.mark.parametrize("first, second", [(None, "two"), ("one", None), ("one", "two")])
def test_processes_with_different_tokens_do_not_mix(launch, first, second):
    leader = launch("cat", env={"PPROF_TOKEN": first})
    other = launch("cat", port=leader.port, env={"PPROF_TOKEN": second})
    [line] = wait_until(lambda: other.stderr, "the reason").splitlines()
    assert f"in use by process {leader.pid}" in line and "token" in line
    listed = leader.get("processes", headers={"Authorization": f"Bearer {first}"}).json()
    assert [entry["pid"] for entry in listed] == [leader.pid]


def test_a_token_is_the_same_from_a_file_and_guards_the_next_leader(launch, tmp_path):
    (tmp_path / "token").write_text("one\n")
    leader = launch("cat", env={"PPROF_TOKEN": "one"})
    member = launch("cat", port=leader.port, env={"PPROF_TOKEN_FILE": tmp_path / "token"})
    guarded = {"headers": {"Authorization": "Bearer one"}}
    wait_until(lambda: len(leader.get("processes", **guarded).json()) == 2, "the member")
    leader.finish()
    member.wait_for_port(leader.port)
    assert member.fetch("heap").status == 401
    assert member.get("processes", **guarded).json()[0]["pid"] == member.pid


def test_something_else_at_the_group_s_name_does_not_keep_us_from_serving(launch):
    port = free_port()
    with socket.socket(socket.AF_UNIX) as holder:
        holder.bind(f"\0pprofshim/5/127.0.0.1:{port}")
        host = launch(*command("group.c"), port=port)
        assert members(host).keys() == {host.pid}


def test_a_taken_port_is_served_once_it_is_free_and_only_one_process_complains(launch):
    with socket.create_server(("127.0.0.1", free_port())) as other:
        port = other.getsockname()[1]
        shell = launch("bash", "-c", "/bin/true | cat; (echo ready); read", port=port, wait=False)
        shell.expect("ready")
    await_members(shell, [shell.pid])
    assert len(shell.stderr.splitlines()) == 1


def test_config_takes_json_and_a_body_in_chunks(launch):
    host = launch("cat")
    body = iter([b'{"cpu_hz": 250, ', b'"heap_rate": "64 KiB"}'])
    rates = host.get("config", method="POST", body=body).json()
    assert (rates["cpu_hz"], rates["heap_rate"], rates["addr"]) == (250, 65536, host.address)


def test_a_script_s_short_commands_are_not_taken_for_the_main_application(launch):
    shell = launch("bash", "-c", "while :; do seq 1000 | sort >/dev/null; done")
    for _ in range(8):
        assert shell.get("cmdline").text.startswith("bash\0-c\0")
