"""Looking back, and `leaks`. LOOK_BACK_SECONDS is how long after an incident the questions come."""

import datetime
import os
import shutil
import time
import urllib.parse

import pytest

from support import Process, Profile, build_host, public_library, wait_until
from support.known import MIB, UNTHINNED, Known, configure, members, top

LATER = int(os.environ.get("LOOK_BACK_SECONDS", 2))
SAMPLING = {"PPROF_HEAP_RATE": "128k"}


def assert_incident_is_found(host, truth, only=""):
    cpu = host.profile(f"profile?at={truth['began'] / 1e9 - 0.2}&seconds=2.4{only}")
    assert cpu.cumulative("cpu")["burst"] == pytest.approx(truth["cpu"], rel=0.15)
    heap = host.profile(f"heap?at={truth['middle'] / 1e9}{only}")
    assert top(heap) == "spike" and heap.flat()["spike"] == pytest.approx(200 * MIB, rel=0.15)
    allocated = host.profile(f"allocs?at={truth['began'] / 1e9}&seconds=5{only}")
    assert allocated.flat()["spike"] == pytest.approx(200 * MIB, rel=0.15)
    assert host.profile(f"heap?at={truth['began'] / 1e9}{only}").flat()["spike"] == 0


@pytest.fixture(scope="module")
def incident():
    with Known("incident.c", env=SAMPLING) as host:
        time.sleep(0.5)
        truth = host.play("burst", "spike")
        time.sleep(LATER)
        yield host, truth


@pytest.mark.time_limit(240 + LATER)
def test_a_burst_and_a_spike_are_found_afterwards(incident):
    host, truth = incident
    assert_incident_is_found(host, truth)
    assert host.profile("heap").flat()["spike"] == 0
    ago = time.time() - truth["middle"] / 1e9
    assert "spike" in host.get(f"heap?ago={ago:.2f}s&format=folded").text
    assert "spike" in host.get(f"heap?ago={ago:.2f}&debug=1").text

    series, = host.get("history").json()["processes"]
    assert max(series["heap_bytes"]) == pytest.approx(200 * MIB, rel=0.15)
    assert series["cpu_seconds"][-1] == pytest.approx(truth["cpu"] / 1e9, rel=0.15)
    assert series["time"] == sorted(series["time"]) and series["threads"][-1] == 1

    then = datetime.datetime.fromtimestamp(truth["middle"] / 1e9,
                                           datetime.timezone(datetime.timedelta(hours=2)))
    for text in (then.isoformat(), urllib.parse.quote(str(then)), truth["middle"] // 10**6):
        assert "spike" in host.get(f"heap?at={text}&format=folded").text


@pytest.mark.parametrize("query, words", [
    ("heap?ago=3h", "outside the history, which keeps 20"),
    ("heap?at=4102444800", "outside the history"),
    ("heap?at=2026-01-01T10:00:00", "no time zone"),
    ("heap?at=noon", "not a time"),
    ("heap?ago=soon", "not a length of time"),
    ("goroutine?ago=1s", "has no history"),
    ("profile?ago=1s&seconds=1", "PPROF_HISTORY_HZ=19"),
])
def test_a_time_that_can_t_be_answered_gets_the_reason(query, words):
    with Known("incident.c", env={"PPROF_HISTORY_HZ": 0}) as host:
        time.sleep(1.1 if "profile" in query else 0)
        reply = host.fetch(query)
    assert reply.status == 400 and words in reply.text


def test_cpu_history_can_be_turned_on_live_and_a_partly_covered_span_says_so():
    with Known("incident.c", env={"PPROF_HISTORY_HZ": 0}) as host:
        assert configure(host, history_hz=19)["history_hz"] == 19
        truth = host.play("burst")
        cpu = host.profile("profile?ago=1m&seconds=60")
    assert cpu.cumulative("cpu")["burst"] == pytest.approx(truth["cpu"], rel=0.15)
    assert any("for the 60s that were asked for" in comment for comment in cpu.comments)


def test_a_worker_that_has_exited_still_has_a_history():
    with Known("incident.c", env=SAMPLING) as host:
        truth = host.play("worker")
        wait_until(lambda: len(members(host)) == 1, "the worker to go")
        for only in ("", f"&pid={truth['pid']}", "&process=incident"):
            assert_incident_is_found(host, truth, only)
        exited = [entry["pid"] for entry in host.get("history").json()["processes"]
                  if entry["exited"]]
        assert exited == [truth["pid"]]


def test_the_leader_names_what_has_exited_unless_only_that_process_could(public_path):
    for name in ("kept", "gone_before", "gone_after", "other_user"):
        shutil.copy(build_host("known/incident.c"), public_path / name)
    script = """{ echo spike | ./kept &
                  echo spike | ./gone_before | { read; rm gone_before; cat; } &
                  echo spike | ./gone_after &
                  echo spike | setpriv --reuid=nobody ./other_user &
                  wait; } > /dev/null
                rm gone_after other_user; echo over; read"""
    began = time.time()
    with Process("bash", "-c", script, cwd=public_path, library=public_library(),
                 env=UNTHINNED) as shell:
        shell.expect("over")
        wait_until(lambda: len(members(shell)) == 1, "the programs to go")
        profiles = {name: shell.profile(f"allocs?at={began}&seconds=60&process={name}")
                    for name in ("kept", "gone_before", "gone_after", "other_user")}
    nameless = profiles.pop("gone_after")
    for profile in profiles.values():
        assert profile.flat()["spike"] == pytest.approx(200 * MIB, rel=0.35)
        assert not any("no names" in comment for comment in profile.comments)
    assert top(nameless).startswith("gone_after+0x")
    assert nameless.cumulative()["__libc_start_main"] == pytest.approx(200 * MIB, rel=0.35)
    assert any("gone_after is no longer loaded" in comment for comment in nameless.comments)


@pytest.mark.time_limit(240 + LATER)
def test_a_burst_in_an_nginx_worker_is_found_after_a_reload_has_replaced_it(nginx):
    server = nginx(env=SAMPLING)
    wait_until(lambda: len(members(server)) == 3, "the workers")
    began, workers = time.time(), members(server).keys() - {server.pid}

    def used_by_workers():
        return sum(members(server)[pid]["cpu_seconds"] for pid in workers)

    # Each worker is counted in whole periods, so the two may be off by a tenth of a second.
    with server.under_load():
        # A process that lives under 2 s leaves no history.
        while used_by_workers() < 1.2 or time.time() < began + 2.5:
            time.sleep(0.25)
    used, seconds = used_by_workers(), int(time.time() - began) + 2
    server.popen.send_signal(1)
    wait_until(lambda: not workers & members(server).keys(), "the old workers to go")
    time.sleep(LATER)
    cpu = server.profile(f"profile?at={began}&seconds={seconds}")
    assert cpu.by_label("pid").keys() & workers
    assert sum(cpu.by_label("pid")[pid] for pid in workers) / 1e9 == pytest.approx(used, rel=0.15)
    assert cpu.cumulative("cpu")["deflate"] > 0.5 * cpu.total("cpu")


def test_leaks_names_what_grows_with_its_rate_and_leaves_out_a_ring():
    with Known("incident.c") as host:
        assert "Too early to tell" in " ".join(host.profile("leaks").comments)
        host.play("grow")
        leaks, text = host.profile("leaks"), host.get("leaks?debug=1").text
        host.send("grow")
        delta = host.profile("heap?seconds=1")
    rates = {sample.functions[0]: sample.labels["bytes_per_minute"] / 60
             for sample in leaks.samples}
    assert rates == pytest.approx(
        {"leak_heap": 4000 << 10, "leak_mappings": 1280 << 10, "grow_buffer": 20 * MIB}, rel=0.4)
    assert text.count('"margin":') == 3 and "MiB/min" in text
    assert any("margin" in comment for comment in delta.comments)


@pytest.mark.parametrize("grows", [False, True], ids=["steady", "growing"])
def test_leaks_names_a_growing_list_in_redis_and_nothing_under_steady_load(redis, grows):
    server = redis()
    with server.under_load():
        for step in range(170):
            if grows:
                server.exchange([f"RPUSH list {'x' * 2000}\r\n"] * 100,
                                [f":{step * 100 + index + 1}\r\n" for index in range(100)])
            time.sleep(0.1)
        leaks = Profile.read(server.get("leaks").body)  # before the growth can seem to have ended
    assert all("pushGenericCommand" in sample.functions for sample in leaks.samples)
    assert bool(leaks.samples) == grows, leaks.comments


def test_a_member_s_failed_exec_leaves_its_history_as_fine_as_it_was(launch, tmp_path):
    (tmp_path / "not_a_program").touch(0o755)
    leader = launch("sleep", "200")
    member = launch("/usr/bin/python3", "-c", """if True:
        import os, time
        functions = [eval("lambda: bytearray(600_000)", {}) for _ in range(2000)]
        for number, function in enumerate(functions):
            function.__code__ = function.__code__.replace(co_firstlineno=number + 1)
        for _ in range(4):
            for function in functions:
                function()
            time.sleep(1.1)
        input("ready\\n")
        try:
            os.execv("./not_a_program", ["not_a_program"])
        except OSError:
            input("failed\\n")""", port=leader.port, cwd=tmp_path, env=UNTHINNED)
    member.expect("ready")
    series = leader.get(f"history?pid={member.pid}").json()["processes"][0]
    route = f"allocs?at={series['time'][0]}&seconds=200&pid={member.pid}"
    before = leader.profile(route)
    assert member.ask("") == "failed"
    assert len(before.samples) > 1500 and len(leader.profile(route).samples) >= len(before.samples)
    assert leader.profile(route).flat()["[other stacks]"] == before.flat()["[other stacks]"]
