"""The history samples CPU time with no settings, but only where the host can't notice."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from support import LIBRARY, Profile, build_host, wait_until
from support.dump import tasks
from support.known import Known, await_idle, configure
from support.runtimes import NODES

STEADY = "hazards/steady.c"
QUEUE = "hazards/sandbox/full_queue.c"
CALLS = ["timer_create", "sigqueue", "pthread_sigqueue"]


def timers(host):
    """For a host that has a user of its own."""
    return int(Path(f"/proc/{host.pid}/status").read_text().split("SigQ:")[1].split("/")[0])


def past_cpu(host):
    return Profile.read(host.get("profile?ago=5m&seconds=600").body)


def await_samples(host):
    wait_until(lambda: host.cpu_seconds() > 0.5, "some work")
    assert past_cpu(host).where("main").total() > 0


def rate(host):
    return host.get("config").json()["history_hz"]


def assert_off_since(host, reason):
    wait_until(lambda: rate(host) == 0, "the history to stop sampling")
    assert host.get("history").json()["history_hz"] == 0
    assert reason in host.get("").text


def gdb(*commands, arguments):
    words = ["gdb", "-batch", "-nx", *(f"-ex={line}" for line in commands), *arguments]
    return subprocess.Popen(words, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)


def test_the_past_has_cpu_samples_with_no_settings(launch):
    host = launch(build_host(STEADY))
    wait_until(lambda: host.cpu_seconds() > 1, "some work")
    assert rate(host) == 19 and host.get("history").json()["history_seconds"] == 3600
    cpu = past_cpu(host)
    assert cpu.where("hazard_work").total() > 0.7 * cpu.total() > 0


def test_slow_ticks_are_thinned_to_the_budget_and_the_total_stays_true(tmp_path):
    log = tmp_path / "calls"
    with Known("own_time.c", env={"PPROF_BUDGET": "0.02%"}) as host:
        # Each sample asks for its thread's name. strace makes it slower, and so rarer still.
        strace = ["strace", "-qq", "-e", "prctl", "-o", log, "-p", str(host.pid)]
        with subprocess.Popen(strace) as tracer:
            wait_until(lambda: host.status("TracerPid"), "strace to attach")
            host.play("deep", "deep", "deep")
            tracer.terminate()
        cpu, used = past_cpu(host), host.cpu_seconds()
    assert 0 < log.read_text().count("PR_GET_NAME") < log.read_text().count("SIGVTALRM") / 2
    assert cpu.where("at_the_bottom").total("cpu") / 1e9 == pytest.approx(used, rel=0.15)


def test_gdb_runs_a_program_to_its_end(tmp_path):
    script = tmp_path / "busy.py"
    script.write_text("import time\nwhile time.process_time() < 1: pass\n"
                      "print(open('/proc/self/timers').read())")
    debugger = gdb(f"set environment LD_PRELOAD={LIBRARY}", "set startup-with-shell off",
                   f"set environment PPROF_ADDR=unix:{tmp_path}/pprof", "run",
                   arguments=["--args", "/usr/bin/python3", script])
    output, _ = debugger.communicate(timeout=60)
    assert "ClockID" in output and "exited normally" in output and "SIG" not in output, output


def test_gdb_attaches_and_continues_to_the_end(launch):
    host = launch(build_host(STEADY))
    host.expect("ready")
    debugger = gdb("continue", arguments=["-p", str(host.pid)])
    wait_until(lambda: host.status("TracerPid"), "gdb to attach")
    before = host.cpu_seconds()
    wait_until(lambda: host.cpu_seconds() > before + 0.5, "work under gdb")
    assert past_cpu(host).where("main").total() > 0 and host.status("TracerPid")
    host.popen.stdin.close()
    output, _ = debugger.communicate(timeout=60)
    assert "exited normally" in output and "SIG" not in output, output


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("limit, lowered", [(2000, None), (2000, 50), (50, None)])
def test_a_host_queues_as_much_as_it_does_bare(launch, call, limit, lowered):
    host = launch("prlimit", f"--sigpending={limit}", build_host(QUEUE), call,
                  *filter(None, [lowered]))
    host.expect("ready")
    if limit == 50:
        assert_off_since(host, "ulimit -i")
    else:
        wait_until(lambda: timers(host) == 6, "a timer on each thread")
    assert host.ask("") == f"took {lowered or limit}"
    assert host.finish() == 0


def test_a_rate_that_is_given_is_obeyed_under_a_small_limit(launch):
    host = launch("prlimit", "--sigpending=50", build_host(QUEUE), CALLS[0])
    host.expect("ready")
    assert_off_since(host, "ulimit -i")
    assert timers(host) == 0 and configure(host, history_hz=19)["history_hz"] == 19
    wait_until(lambda: timers(host) == 6, "a timer on each thread")
    assert "ulimit -i" not in host.get("").text


@pytest.mark.parametrize("library, late", [("-luring", False), ("-luring", True),
                                           ("-l:liburing.a", False)])
def test_no_wait_is_cut_short_beside_io_uring(launch, library, late):
    host = launch(build_host("hazards/waits/ring_in_flight.c", library), *["late"] * late)
    host.expect("ready")
    if late:
        await_samples(host)
    else:
        assert_off_since(host, "io_uring")
    host.send()
    time.sleep(2)
    assert_off_since(host, "io_uring")
    assert host.finish() == 0 and host.lines[-1] == "done"


@pytest.mark.parametrize("timer", ["itimer", "timer"])
def test_a_host_with_a_timer_on_our_signal_gets_no_ticks(launch, timer):
    host = launch(build_host("hazards/signals/preemption.c"), timer)
    host.expect("ready")
    await_samples(host)
    host.send()
    assert_off_since(host, "a timer of its own")
    assert host.finish() == 0 and host.lines[-1] == "done"


def test_a_dynamic_program_without_libc_is_left_alone():
    program = build_host("runtimes/pure.go", "-buildmode=pie")
    result = subprocess.run(["env", f"LD_PRELOAD={LIBRARY}", "PPROF_ADDR=127.0.0.1:0",
                             "PPROF_LOG=info", program], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    assert "does not use libc" in result.stderr


def test_node_s_own_use_of_io_uring_leaves_the_history_on(launch):
    script = """require('net').createServer().listen(0, '127.0.0.1');
                console.log(process.versions.uv);
                setInterval(() => { for (const end = Date.now() + 20; Date.now() < end;); }, 1)"""
    host = launch([*NODES.values()][-1], "-e", script)
    wait_until(lambda: host.cpu_seconds() > 2, "some work")
    # Debian 12's node has a libuv from before it had a ring.
    has_ring = [int(part) for part in host.read_line().split(".")[:2]] >= [1, 45]
    assert ("[io_uring]" in Path(f"/proc/{host.pid}/maps").read_text()) == has_ring
    assert rate(host) == 19


def test_a_sleeping_host_s_threads_are_not_looked_for(launch, tmp_path):
    host = launch(build_host("hazards/scale.c"), "threads", 20)
    host.expect("ready")
    assert host.ask("") == "finished"
    await_idle(host)
    time.sleep(1.5)
    log = tmp_path / "calls"
    # Only ours is traced: attaching runs a thread for a moment, in which it may get a due tick.
    ours = tasks(host)["pprofshim"]
    theirs = [task for task in ours.parent.iterdir() if task != ours]

    def times_run():
        return [re.findall(r"ctxt_switches:.*", (task / "status").read_text()) for task in theirs]

    before = times_run()
    subprocess.run(["timeout", "3", "strace", "-o", log, "-p", ours.name], capture_output=True)
    calls = log.read_text()
    assert "statm" in calls and "/proc/self/status" not in calls and "/maps" not in calls
    assert "timer_" not in calls and "SIGVTALRM" not in calls
    assert len(theirs) > 20 and times_run() == before


@pytest.mark.parametrize("node", NODES.values(), ids=NODES)
def test_gdb_meets_no_fault_of_ours_in_webassembly(node, tmp_path):
    # A module whose one function counts its argument down to 0.
    module = ("0061736d0100000001060160017f017f03020100070501016600000a13011100"
              "0340200041016b22000d000b2000010b")
    script = tmp_path / "count.js"
    script.write_text(f"""const code = new WebAssembly.Module(Buffer.from('{module}', 'hex'));
        const {{f}} = new WebAssembly.Instance(code).exports;
        while (process.cpuUsage().user < 1e6) f(3e6);""")
    debugger = gdb(f"set environment LD_PRELOAD={LIBRARY}", "set startup-with-shell off",
                   f"set environment PPROF_ADDR=unix:{tmp_path}/pprof", "run",
                   arguments=["--args", node, script])
    output, _ = debugger.communicate(timeout=60)
    assert "exited normally" in output and "SIG" not in output, output
