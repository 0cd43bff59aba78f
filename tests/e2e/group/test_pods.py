"""Containers that share a network, made with unshare."""

import re
import shutil
import subprocess
import time

import pytest

from support.known import members
from support import (Profile, build_host, free_port, public_copy, public_library, unprivileged,
                     wait_until)


def container(name, directory, *options, before=":"):
    """A command that runs a copy of the host, under this name, as process 1."""
    program = shutil.copy(build_host("hazards/steady.c"), directory / name)
    return ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *options, "sh", "-c",
            f"{before}; LD_PRELOAD={public_library()} exec {program}"]


def start(launch, *command, **options):
    host = launch(*command, shim=False, **options)
    host.expect("ready")
    return host


def test_two_containers_that_are_both_process_1_are_told_apart(launch, public_path):
    port = free_port()
    main = start(launch, *container("main", public_path), port=port)
    side = start(launch, *container("side", public_path), port=port, env={"PPROF_CPU_HZ": 77})
    wait_until(lambda: len(members(main)) == 2, "both containers")
    pids = {entry["name"]: pid for pid, entry in members(main).items()}
    assert pids == {"main": 1, "side": 10000001} and members(main)[10000001]["local_pid"] == 1

    for name, hz in (("main", 100), ("side", 77)):
        for only in (f"process={name}", f"pid={pids[name]}"):
            assert main.get(f"cmdline?{only}").text.endswith(name)
            assert main.get(f"config?{only}").json()["cpu_hz"] == hz
            assert f"({name})" in main.get(f"memory?{only}").text
            assert re.findall(r"\((main|side)\)", main.get(f"goroutine?debug=2&{only}").text)[:1] \
                == [name]
            assert name.encode() in main.get(f"trace?seconds=0.1&{only}").body
            assert main.profile(f"goroutine?{only}").by_label("pid") == {pids[name]: 1}
    assert main.profile("profile?seconds=1").by_label("pid").keys() == {*pids.values()}

    main.close()
    wait_until(lambda: members(side).keys() == {10000001}, "the label to outlast its leader")


def test_one_socket_path_in_two_mount_namespaces_makes_two_groups(launch, public_path):
    run = public_path / "run"
    run.mkdir()
    hosts = {name: start(launch, *container(name, public_path, before=f"mount -t tmpfs run {run}"),
                         env={"PPROF_ADDR": f"unix:{run}/pprof"}) for name in ("main", "side")}
    for name, host in hosts.items():
        reply = subprocess.check_output(
            ["curl", "-fsS", "--unix-socket", f"/proc/{host.pid}/root{run}/pprof",
             "http://localhost/debug/pprof/goroutine"])
        assert Profile.unpack(reply).by_label("thread") == {name: 1}


@pytest.mark.parametrize("second_user, count", [(70001, 2), (70002, 1)])
def test_users_who_both_read_as_65534_join_only_if_they_are_one(launch, second_user, count):
    port, program = free_port(), public_copy(build_host("hazards/steady.c"))
    hosts = [start(launch, "unshare", "--user", "env", f"LD_PRELOAD={public_library()}", program,
                   port=port, user=user, group=user, extra_groups=[], cwd="/")
             for user in (70001, second_user)]
    wait_until(lambda: len(members(hosts[0])) == 2 or "another user" in hosts[1].stderr,
               "a verdict")
    assert len(members(hosts[0])) == count


def test_commands_that_root_runs_in_another_user_s_container_say_nothing(launch):
    service = launch(public_copy(build_host("hazards/steady.c")), library=public_library(),
                     cwd="/", **unprivileged())
    for command in (["ls", "/"], ["sh", "-c", "sleep 0.3; id"], ["/usr/bin/python3", "-c", "1"]):
        visitor = launch(*command, port=service.port, wait=False, env={"INVOCATION_ID": None})
        assert visitor.finish() == 0 and visitor.stderr == ""


def test_the_token_recipe_works_when_the_entrypoint_drops_its_user(launch, public_path):
    subprocess.run("(umask 077; openssl rand -hex 24 > token); chown nobody token", shell=True,
                   cwd=public_path, check=True)
    host = launch("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
                  public_copy(build_host("hazards/steady.c")), library=public_library(), cwd="/",
                  env={"PPROF_TOKEN_FILE": public_path / "token"})
    host.expect("ready")
    token = (public_path / "token").read_text().strip()
    host.wait_for_port(host.port)
    assert host.get("cmdline", headers={"Authorization": f"Bearer {token}"}).text.endswith("steady")
    assert host.fetch("cmdline").status == 401 and host.stderr == ""


def test_a_proc_without_thread_self_is_enough(launch, public_path):
    """As on Linux 3.10, the oldest that we support."""
    real = public_path / "proc"
    real.mkdir()
    hide = (f"mount --rbind /proc {real}; mount -t tmpfs old /proc; "
            f"ln -s {real}/self {real}/meminfo /proc")
    host = start(launch, *container("old", public_path, before=hide))
    time.sleep(0.1)
    assert re.search(r"^resident +[1-9]", host.get("memory").text, re.MULTILINE)
    assert members(host)[1]["rss_bytes"] > 0 and members(host)[1]["title"].endswith("old")
