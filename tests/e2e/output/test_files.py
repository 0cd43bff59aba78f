"""PPROF_DIR, PPROF_INTERVAL and PPROF_DUMP_AT: profiles that outlive the process."""

import re
import signal
import stat
import subprocess
import time

import pytest
from support import ROOT, Profile, public_copy, public_library, unprivileged, wait_until
from support.known import MIB, PYTHON, Known, command, top
from support.packaged import unshare

AT_EXIT = {"cpu", "heap", "peak", "mutex", "block"}
NAME = re.compile(r"([a-z]+)-(\d+)-(\d{8}T\d{6}[.\d]*Z)\.pb\.gz")


def written(directory, kind, pid="*"):
    return sorted(directory.glob(f"{kind}-{pid}-*.pb.gz"))


def read(directory, kind, pid):
    [path] = written(directory, kind, pid)
    return Profile.read(path)


@pytest.mark.parametrize("address", [{}, {"PPROF_ADDR": "off"}], ids=["serving", "no server"])
def test_a_short_job_leaves_true_profiles_of_its_whole_run(tmp_path, address):
    with Known("batch.c", env={"PPROF_DIR": tmp_path} | address) as host:
        truth = host.play("job")
        assert host.finish() == 7
        assert host.stderr == ""
    names = [NAME.fullmatch(path.name) for path in tmp_path.iterdir()]
    assert {name[1] for name in names} >= AT_EXIT
    assert {name[2] for name in names} == {str(host.pid)}
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}

    profiles = {kind: read(tmp_path, kind, host.pid) for kind in AT_EXIT}
    assert profiles["cpu"].cumulative("cpu")["crunch"] == pytest.approx(truth["crunch"], 0.05, 2e7)
    assert (profiles["heap"].flat()["leak"], profiles["heap"].flat()["spike"]) == (16 * MIB, 0)
    assert profiles["peak"].flat()["spike"] == 64 * MIB
    assert profiles["mutex"].cumulative()["hold_up"] == pytest.approx(truth["hold_up"], 0.1)
    assert profiles["block"].cumulative()["queue_up"] == pytest.approx(truth["queue_up"], 0.1)


def test_each_process_writes_its_own_time_even_after_a_chdir(tmp_path):
    with Known("batch.c", env={"PPROF_DIR": "out/profiles"}, cwd=tmp_path) as host:
        child = host.play("job", "chdir", "fork")["child"]
        assert host.finish() == 7
    parent, forked = (read(tmp_path / "out/profiles", "cpu", pid).cumulative("cpu")
                      for pid in (host.pid, child))
    assert parent["crunch_in_child"] == forked["crunch"] == 0
    assert forked["crunch_in_child"] == pytest.approx(0.4e9, 0.05, 2e7)


def test_files_say_whose_they_are_and_a_fork_counts_nothing_twice(tmp_path):
    with Known("batch.c", env={"PPROF_DIR": tmp_path}) as host:
        child = host.play("job", "fork")["child"]
        assert host.finish() == 7
    for path in tmp_path.iterdir():
        for sample in Profile.read(path).samples:
            assert sample.labels["pid"] == int(NAME.fullmatch(path.name)[2])
            assert sample.labels["process"] == "batch"
    parent, forked = (read(tmp_path, "heap", pid) for pid in (host.pid, child))
    assert parent.flat("alloc_space")["spike"] == 64 * MIB
    assert forked.flat("alloc_space")["spike"] == forked.flat("alloc_space")["leak"] == 0
    assert forked.flat()["leak"] == 16 * MIB
    for profile, mark in (parent, None), (forked, "true"):
        assert {sample.labels.get("inherited") for sample in profile.samples
                if "leak" in sample.functions} == {mark}
    assert read(tmp_path, "block", child).cumulative()["queue_up"] == 0


def test_the_wrapper_s_dir_flag_is_all_that_a_short_program_needs(tmp_path):
    with Known("batch.c", prefix=[ROOT / "scripts/pprofshim", "--dir", "out"], shim=False,
               cwd=tmp_path) as host:
        host.play("job")
        assert host.finish() == 7
    assert top(read(tmp_path / "out", "heap", host.pid)) == "leak"


def test_an_unwritable_directory_gets_one_line_and_the_same_exit_status(launch, public_path):
    public_path.chmod(0o555)
    host = launch(public_copy(*command("batch.c")), env={"PPROF_DIR": public_path},
                  library=public_library(), **unprivileged())
    assert host.finish() == 7
    [line] = host.stderr.splitlines()
    assert line.startswith("pprofshim: ") and "Permission denied" in line
    assert list(public_path.iterdir()) == []


def test_a_full_disk_gets_one_line_and_no_partial_file(tmp_path):
    script = """mount -t tmpfs -o size=16k none "$1" && head -c 16k /dev/zero >"$1/filler" &&
        LD_PRELOAD=$2 PPROF_DIR=$1 PPROF_ADDR=off "$3"; echo $?; ls -A "$1" """
    result = subprocess.run(
        [*unshare("--mount"), "sh", "-c", script, "sh", tmp_path, public_library(),
         *command("batch.c")], input="", capture_output=True, text=True, timeout=60)
    assert result.stdout.split() == ["ready", "7", "filler"], result.stderr
    [line] = result.stderr.splitlines()
    assert "No space left" in line


def test_an_interval_writes_as_it_goes_without_losing_or_repeating_time(tmp_path):
    with Known("batch.c", env={"PPROF_DIR": tmp_path, "PPROF_INTERVAL": "1s"}) as host:
        time.sleep(0.7)  # so that the first interval ends during the work
        truth = host.play("job")
        wait_until(lambda: any(Profile.read(path).flat()["leak"] == 16 * MIB
                               for path in written(tmp_path, "heap")[-1:]), "a heap profile")
        wait_until(lambda: len(written(tmp_path, "cpu")) >= 2, "a second interval")
        assert host.finish() == 7
    # On a crowded processor a tick can come late, and give the end of crunch to what follows it.
    profiles = [Profile.read(path) for path in written(tmp_path, "cpu")]
    total = sum(profile.total("cpu") for profile in profiles)
    assert total == pytest.approx(truth["crunch"], 0.05, 2e7)
    assert sum(profile.cumulative("cpu")["crunch"] for profile in profiles) > 0.75 * total


def test_an_interval_keeps_20_rounds_and_touches_no_other_file(tmp_path):
    with Known("batch.c", env={"PPROF_DIR": tmp_path, "PPROF_INTERVAL": "1s"}) as host:
        others = [tmp_path / "notes", tmp_path / f"heap-{host.pid + 1}-20200101T000000.000Z.pb.gz",
                  tmp_path / f"cpu-{host.pid}-20200101T000000.000Z.pb.gz"]
        for path in others:
            path.write_text("not the shim's")
        first = wait_until(lambda: written(tmp_path, "heap", host.pid), "a first round")[0]
        wait_until(lambda: not first.exists(), "the first round to go")
        assert len(written(tmp_path, "heap", host.pid)) in (20, 21)
    assert [path.read_text() for path in others] == ["not the shim's"] * 3


def test_memory_profiles_are_written_once_each_time_use_crosses_the_line(tmp_path):
    def await_exactly(count):
        wait_until(lambda: len(written(tmp_path, "heap")) == count, f"dump {count}")
        time.sleep(1.2)
        assert len(written(tmp_path, "heap")) == count

    with Known("memory.c", env={"PPROF_DIR": tmp_path, "PPROF_DUMP_AT": "80MiB"}) as host:
        host.play("leak")
        await_exactly(0)
        host.play("leak", "leak")
        await_exactly(1)
        host.play("release")
        assert host.status("VmRSS") < 40 << 10
        await_exactly(1)
        host.play("leak", "leak", "leak")
        await_exactly(2)


def test_a_host_that_grows_until_it_is_killed_leaves_a_profile_that_names_the_leak(tmp_path):
    environment = {"PPROF_DIR": tmp_path, "PPROF_DUMP_AT": "200MB", "PPROF_ADDR": "off"}
    with Known("memory.c", env=environment) as host:
        while host.status("VmRSS") < 600 << 10:
            host.play("leak")
            time.sleep(0.3)
        host.popen.kill()
        assert host.finish() == -signal.SIGKILL
    assert top(read(tmp_path, "heap", host.pid)) == "leak_blocks"
    assert all(NAME.fullmatch(path.name) for path in tmp_path.iterdir())


def test_a_percentage_is_of_the_cgroup_s_limit_and_the_report_shows_it(tmp_path):
    # Both versions' files, in a private mount: the shim reads those of the one in force.
    script = """mount --bind "$0" /sys/fs/cgroup && exec env LD_PRELOAD="$@" """
    cgroups, out = tmp_path / "cgroups", tmp_path / "out"
    (cgroups / "memory").mkdir(parents=True)

    def set_figure(names, mebibytes):
        for name in names:
            (tmp_path / "draft").write_text(f"{mebibytes * MIB}\n")
            (tmp_path / "draft").rename(cgroups / name)

    use = ["memory.current", "memory/memory.usage_in_bytes"]
    set_figure(["memory.max", "memory/memory.limit_in_bytes"], 500)
    set_figure(use, 390)
    with Known("memory.c", env={"PPROF_DIR": out, "PPROF_DUMP_AT": "80%"}, shim=False,
               prefix=[*unshare("--mount"), "sh", "-c", script, cgroups,
                       public_library()]) as host:
        host.wait_for_port(host.port)
        host.play("leak")
        assert re.search(r"cgroup use +390.0 MiB.*\ncgroup limit +500.0", host.get("memory").text)
        time.sleep(0.3)
        assert written(out, "heap") == []
        set_figure(use, 410)
        wait_until(lambda: written(out, "mmap"), "a dump")
        assert top(read(out, "heap", host.pid)) == "leak_blocks"


def test_a_child_born_above_the_line_has_not_crossed_it(tmp_path):
    with Known("residence.c", env={"PPROF_DIR": tmp_path, "PPROF_DUMP_AT": "20MiB"}) as host:
        host.play("mapped")
        wait_until(lambda: written(tmp_path, "heap", host.pid), "a dump")
        child = host.play("child")["child"]
    assert len(written(tmp_path, "heap", child)) == len(written(tmp_path, "cpu", child)) == 1


def test_execs_that_fail_one_after_another_write_no_more_than_one_set(launch, tmp_path):
    (tmp_path / "not_a_program").touch(0o755)
    host = launch(PYTHON, "-c", """if True:
        import contextlib, ctypes, os, time
        while time.process_time() < 0.3:
            pass
        os.environ["PATH"] = ":".join(f"/missing/{number}" for number in range(12))
        for program in "not_a_program", "/", "/etc/passwd", *["./not_a_program"] * 2:
            with contextlib.suppress(OSError):
                os.execvp(program, [program])
            ctypes.CDLL(None).execlp(b"missing", b"missing", None)
            print(len(os.listdir("out")))""", env={"PPROF_DIR": "out"}, cwd=tmp_path)
    assert host.finish() == 0 and host.lines == ["0", "0", "0", "6", "6"]


def test_recording_goes_on_after_a_failed_exec_and_a_real_one_loses_nothing(launch, tmp_path):
    (tmp_path / "not_a_program").touch(0o755)
    host = launch(PYTHON, "-c", """if True:
        import os, time
        for program, until in ("./not_a_program", 0.3), ("/bin/true", 0.6):
            while time.thread_time() < until:
                pass
            try:
                os.execv(program, [program])
            except OSError:
                pass""", env={"PPROF_DIR": tmp_path, "PPROF_ADDR": "off"}, cwd=tmp_path)
    assert host.finish() == 0
    before, between, after = (Profile.read(path).total("cpu") for path in written(tmp_path, "cpu"))
    assert (before, between, after) == pytest.approx((0.3e9, 0.3e9, 0), abs=0.05e9)


def test_a_leader_outlives_many_children_that_ask_it_for_names(tmp_path):
    for _ in range(3):
        with Known("incident.c", env={"PPROF_DIR": tmp_path, "PPROF_CPU_HZ": 1000}) as host:
            host.play("forks")
            assert host.finish() == 0
