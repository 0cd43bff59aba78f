"""Kernels whose timers and limits differ from this machine's: `make test-kernels`."""

import base64
import subprocess

import pytest

from support import LIBRARY, Profile, build_host

WAITS = ["waits/short_sleeps.c", "waits/interruptible.c", "signals/suspends.c",
         "waits/waits.c undisturbed", "waits/waits.c interrupt"]


def run_in_user_mode_linux(directory, script):
    init = directory / "init"
    init.write_text(f"""#!/bin/sh
        export PATH=/usr/bin:/bin:/usr/sbin; cd {directory}
        mount -t proc proc /proc; mount -t tmpfs tmp /var/tmp; busybox ip link set lo up
        ({script}) > output 2>&1
        busybox poweroff -f""")
    init.chmod(0o755)
    subprocess.run(["linux.uml", "mem=512M", "rootfstype=hostfs", "rw", f"init={init}", "con=null",
                    f"uml_dir={directory}"], stdin=subprocess.DEVNULL, capture_output=True,
                   timeout=100, start_new_session=True)
    return (directory / "output").read_text()


@pytest.mark.parametrize("hazard", WAITS)
def test_no_wait_is_cut_short_where_timers_fire_inside_system_calls(tmp_path, hazard):
    source, _, variant = hazard.partition(" ")
    output = run_in_user_mode_linux(tmp_path, f"""mkfifo /var/tmp/input
        (echo; sleep 8) > /var/tmp/input &
        PPROF_CPU_HZ=1000 PPROF_DIR=out LD_PRELOAD={LIBRARY} {build_host("hazards/" + source)} \
            {variant} < /var/tmp/input; wait""")
    assert "failed" not in output and output.endswith("done\n"), output
    cpu = [Profile.unpack(path.read_bytes()) for path in tmp_path.glob("out/cpu-*")]
    assert sum(profile.where("main").total() for profile in cpu) > 0


def run_in_gvisor(directory, script):
    return subprocess.run(
        ["runsc", f"--root={directory}", "--network=none", "--ignore-cgroups", "do", "sh", "-c",
         f"chmod 777 /tmp; export PPROF_ADDR=unix:/tmp/pprof; "
         f"get() {{ curl -fsS --unix-socket /tmp/pprof "
         f"http://localhost/debug/pprof/$1; }}; {script}"],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100, check=True)


def test_a_cpu_profile_under_gvisor_is_true(tmp_path):
    result = run_in_gvisor(tmp_path, f"""
        sleep 6 | LD_PRELOAD={LIBRARY} {build_host("hazards/scale.c")} stacks 1 busy >&2 &
        sleep 1; get 'profile?seconds=3' | base64; wait""".replace("sleep 6", "(echo; sleep 6)"))
    cpu = Profile.read(base64.b64decode(result.stdout))
    # The rest is the host's poll, which is slow there.
    assert cpu.flat("cpu")["hazard_compute"] > 0.3 * cpu.total("cpu")
    assert cpu.where("main").total("cpu") > 0.9 * cpu.total("cpu")
    assert cpu.total("cpu") == pytest.approx(3e9, rel=0.3)


def test_under_gvisor_the_same_user_joins_and_a_stranger_does_not(tmp_path):
    result = run_in_gvisor(tmp_path, f"""
        cp {LIBRARY} /tmp/shim.so
        run() {{ setpriv --reuid=$1 --regid=$1 --clear-groups env LD_PRELOAD=/tmp/shim.so \
            sleep $2; }}
        run 70001 5.1 & sleep 1; run 70001 3.2 & run 70002 3.3 & sleep 2; get processes; wait""")
    assert "5.1" in result.stdout and "3.2" in result.stdout and "3.3" not in result.stdout


def test_under_gvisor_the_default_address_answers_its_user_and_root(tmp_path):
    result = run_in_gvisor(tmp_path, f"""
        cp {LIBRARY} /tmp/shim.so; unset PPROF_ADDR
        as() {{ user=$1; shift; setpriv --reuid=$user --regid=$user --clear-groups "$@"; }}
        as 70001 env LD_PRELOAD=/tmp/shim.so sleep 5 & sleep 1
        for user in 70001 0 70002; do
            as $user curl -qs -m 3 --noproxy '*' -o /dev/null -w '%{{http_code}} ' \
                127.0.0.1:6060/debug/pprof/cmdline
        done; wait""")
    assert result.stdout.split() == ["200", "200", "403"]


@pytest.mark.parametrize("kernel", ["user-mode", "gvisor"])
def test_the_history_has_no_cpu_samples_by_default_and_says_why(tmp_path, kernel):
    script = f"""export PPROF_ADDR=unix:/var/tmp/pprof; mkfifo /var/tmp/input
        LD_PRELOAD={LIBRARY} {build_host("hazards/steady.c")} < /var/tmp/input &
        exec 3> /var/tmp/input; echo >&3; sleep 3
        for route in config '' 'profile?ago=1s&seconds=1'; do
            curl -sS --unix-socket /var/tmp/pprof "http://localhost/debug/pprof/$route"
            echo NEXT-REPLY
        done; exec 3>&-; wait"""
    output = (run_in_gvisor(tmp_path, script).stdout if kernel == "gvisor"
              else run_in_user_mode_linux(tmp_path, script))
    config, index, refusal, rest = output.split("NEXT-REPLY")
    assert '"history_hz": 0' in config and "done" in rest
    assert "could cut a system call short" in index and "could cut a system call short" in refusal
