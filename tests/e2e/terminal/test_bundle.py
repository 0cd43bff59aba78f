"""The bundle: every answer in one download."""

import io
import json
import os
import platform
import re
import signal
import subprocess
import tarfile
import time

from support import Profile, build_host, wait_until
from support.known import MIB, PYTHON, SHELL, Known, members

TEXTS = {"about.txt", "summary.txt", "threads.txt", "memory.txt", "stalls.txt", "history.json",
         "processes.json", "config.json"}
PROFILES = {name + ".pb.gz" for name in [
    "cpu", "wall", "heap", "allocs", "peak", "leaks", "mmap", "mutex", "block", "stalls",
    "goroutine", "threadcreate"]}
RECENT = {"last-minute-cpu.pb.gz", "last-minute-wall.pb.gz"}


def unpack(body):
    with tarfile.open(fileobj=io.BytesIO(body), mode="r|gz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_it_has_the_past_and_the_present_and_says_whose_they_are(tmp_path):
    with Known("incident.c") as host:
        spent = host.play("burst", "spike")["cpu"]
        subprocess.run(["curl", "-fsOJ", host.url("bundle?debug=1")], cwd=tmp_path, check=True)
    [path] = tmp_path.iterdir()
    assert re.fullmatch(rf"pprofshim-{host.pid}-\d{{8}}T\d{{6}}Z\.tar\.gz", path.name)
    listing = subprocess.run(["tar", "-tzf", path], capture_output=True, text=True, check=True)
    assert set(listing.stdout.split()) == TEXTS | PROFILES | RECENT and not listing.stderr

    files = unpack(path.read_bytes())
    profiles = {name.removesuffix(".pb.gz"): Profile.read(files[name])
                for name in PROFILES | RECENT}
    assert abs(profiles["cpu"].cumulative()["burst"] - spent) < 0.1 * spent + 120e6
    assert 150 * MIB < profiles["peak"].cumulative()["spike"] < 250 * MIB
    assert profiles["heap"].cumulative()["spike"] == 0
    assert set(profiles["cpu"].by_label("pid")) == {host.pid}
    assert f"goroutine {host.pid} " in files["threads.txt"].decode()
    assert json.loads(files["history.json"])["processes"][0]["pid"] == host.pid
    assert json.loads(files["config.json"])["heap_rate"] == 512 << 10
    assert "known_burn" in files["summary.txt"].decode()

    about = files["about.txt"].decode()
    build_id = profiles["cpu"].mappings[0].build_id
    for fact in [host.command[0], build_id, platform.release(), platform.machine(),
                 os.confstr("CS_GNU_LIBC_VERSION"), "pprofshim: 0.", time.strftime("Time: %Y")]:
        assert fact and fact in about
    assert "Refused" not in about


def test_it_has_no_token_no_environment_and_no_argument(launch):
    token, secret, password = "token-7f3a9c1e5b", "secret-2d8e4f6a0c", "password-9b1c3d5e7f"
    host = launch(*SHELL, build_host("busy.c"), password, token,
                  env={"PPROF_TOKEN": token, "DATABASE_URL": secret})
    host.expect("ready")
    assert host.fetch("bundle").status == 401
    headers = {"Authorization": "Bearer " + token}
    wait_until(lambda: len(host.get("processes", headers=headers).json()) == 2, "the child to join")
    files = unpack(host.get("bundle", headers=headers).body)
    assert len(json.loads(files["processes.json"])) == 2
    for name, contents in files.items():
        if name.endswith(".gz"):
            contents = subprocess.check_output(["gzip", "-d"], input=contents)
        for text in token, secret, password, "DATABASE_URL":
            assert text.encode() not in contents, name


def test_it_takes_pid_and_process(launch):
    host = launch(*SHELL, build_host("busy.c"))
    host.expect("ready")
    [child] = wait_until(lambda: members(host).keys() - {host.pid}, "the child to join")
    for query in f"pid={child}", "process=b%75sy*":
        files = unpack(host.get("bundle?" + query).body)
        assert [entry["pid"] for entry in json.loads(files["processes.json"])] == [child]
        assert set(Profile.unpack(files["goroutine.pb.gz"]).by_label("pid")) == {child}
    assert host.fetch("bundle?pid=1").status == 404
    assert host.fetch("bundle?ago=5m").status == 400


def test_without_a_history_it_records_for_a_moment_and_says_why(launch):
    host = launch(build_host("busy.c"), env={"PPROF_HISTORY": "0"})
    host.expect("ready")
    files = unpack(host.get("bundle").body)
    assert Profile.unpack(files["cpu.pb.gz"]).cumulative()["recurse"] > 0
    assert not RECENT & set(files)
    assert "PPROF_HISTORY is 0" in files["about.txt"].decode()


def test_it_records_the_cpu_of_a_program_whose_history_has_no_samples(launch):
    host = launch(build_host("busy.c"), env={"PPROF_HISTORY_HZ": "0"})
    host.expect("ready")
    files = unpack(host.get("bundle").body)
    assert Profile.unpack(files["cpu.pb.gz"]).cumulative()["recurse"] > 0
    assert "cpu.pb.gz: It is one second" in files["about.txt"].decode()


def test_it_waits_for_a_stopped_process_only_once():
    with Known("troubled.c") as host:
        host.play("fork")
        wait_until(lambda: len(members(host)) == 11, "the workers")
        stopped = max(members(host).keys() - {host.pid})
        os.kill(stopped, signal.SIGSTOP)
        began = time.monotonic()
        files = unpack(host.get("bundle").body)
        assert time.monotonic() - began < 20, "2 s for each file would be about 30 s"
        assert f"process {stopped} (troubled) did not answer" in files["memory.txt"].decode()
        os.kill(stopped, signal.SIGCONT)
        assert "did not answer" not in host.get("memory").text


def test_a_huge_thread_dump_is_cut_and_the_rest_is_whole(launch):
    name = "w" * 800
    host = launch(PYTHON, "-c", f"""
import sys, threading
def {name}(depth):
    return {name}(depth - 1) if depth else (deep.release(), threading.Event().wait())
deep = threading.Semaphore(0)
for _ in range(200):
    threading.Thread(target={name}, args=[200], daemon=True).start()
    deep.acquire()
print("ready", flush=True)
sys.stdin.read()""")
    host.expect("ready")
    files = unpack(host.get("bundle").body)
    assert set(files) >= TEXTS | PROFILES and 16 * MIB <= len(files["threads.txt"]) < 18 * MIB
    assert "threads.txt: It is cut short" in files["about.txt"].decode()
