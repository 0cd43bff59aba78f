"""The drop-in of docs/examples, on Debian's own units in a virtual machine: `make test-systemd`."""

import base64
import json
import os
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from support import BUILD, ROOT, Process, Profile, public_directory, wait_until
from support.packaged import VERSION
from support.services import Redis

UNITS = ["redis-server", "nginx"]
DROP_IN = "/etc/systemd/system/{}.service.d/pprofshim.conf"

# There may be no hardware virtualization.
pytestmark = pytest.mark.time_limit(900)


class Machine(Process):
    """It has no network. Commands go to systemd's debug shell, on a serial port."""

    def __init__(self, directory):
        root, disk = Path(os.environ["DEBIAN_ROOT"]), directory / "disk"
        subprocess.check_call(["mkfs.ext4", "-q", "-d", root, disk, "1G"])
        for path in (BUILD / f"pprofshim_{VERSION}_amd64.deb", ROOT / "docs/examples/systemd.conf"):
            subprocess.check_call(["debugfs", "-w", "-R", f'write "{path}" {path.name}', disk])
        super().__init__(
            "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "1G",
            "-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe",
            "-device", "nvme,drive=disk,serial=disk",
            "-serial", f"file:{directory}/console", "-serial", "stdio",
            "-kernel", max(root.glob("boot/vmlinuz-*")),
            "-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 panic=-1 "
                       "systemd.debug_shell=ttyS1", shim=False)

    def wait_for_boot(self):
        def has_prompt():
            self.send("stty -echo; PS1=; echo; echo shell=$((6 * 7))")
            return any(line.startswith("shell=42") for line in self.lines) or time.sleep(1)
        wait_until(has_prompt, "the shell", timeout=300)
        assert self.run("systemctl is-system-running --wait") == "running"

    def output(self, command):
        """The bytes that a shell command prints. It must succeed."""
        self.send(f"sh -ec {shlex.quote(command)} </dev/null >/run/out 2>&1; "
                  "echo result=$? $(base64 -w0 /run/out)")
        while not (line := self.read_line(300)).startswith("result="):
            pass
        status, _, output = line.strip().partition(" ")
        assert status == "result=0", f"{command}: {base64.b64decode(output)}"
        return base64.b64decode(output)

    def run(self, command):
        return self.output(command).decode().strip()

    def get(self, route, port=6060):
        return self.output(f"curl -fsS 'localhost:{port}/debug/pprof/{route}'")

    def status_for(self, user):
        return int(self.run(f"runuser -u {user} -- curl -so /dev/null -w %{{http_code}} "
                            "localhost:6060/debug/pprof/heap"))

    def cpu_profile_during(self, load):
        return Profile.read(self.output(
            f"timeout 60 {load} >/dev/null & "
            "curl -fsS 'localhost:6060/debug/pprof/profile?seconds=8'; kill $!"))

    def whole_group(self, unit, port=6060):
        """The unit's pids, if just those answer on the port; or else none."""
        answering = {entry["pid"] for entry in json.loads(self.get("processes", port))}
        running = self.run(f"cat /sys/fs/cgroup/system.slice/{unit}.service/cgroup.procs")
        return answering if answering == set(map(int, running.split())) else set()

    def journal(self):
        return self.run("journalctl --sync; journalctl -o cat -t redis-server -t nginx")

    def assert_stops_cleanly(self, unit):
        self.run(f"systemctl stop {unit}")
        state = self.run(f"systemctl show -p Result -p NRestarts -p ExecMainStatus {unit}")
        assert set(state.split()) == {"Result=success", "NRestarts=0", "ExecMainStatus=0"}


@pytest.fixture(scope="module")
def booted():
    with public_directory(0o700) as directory, Machine(directory) as machine:
        machine.wait_for_boot()
        machine.run("dpkg -i /pprofshim_*.deb")
        yield machine


@pytest.fixture
def machine(booted):
    for unit in UNITS:
        booted.run(f"systemctl stop {unit}; install -D -m 644 /systemd.conf {DROP_IN.format(unit)}")
    booted.run("systemctl daemon-reload; journalctl --rotate --vacuum-time=1us")
    return booted


def test_redis_is_profiled_inside_its_units_sandbox(machine):
    machine.run("systemctl start redis-server")
    script = f"EVAL '{Redis.SCRIPT}' 0"
    cpu = machine.cpu_profile_during("redis-cli -r -1 " + script)
    assert cpu.where("aeMain").total() > 0.9 * cpu.total() > 0
    assert cpu.where("aeMain").where("evalGenericCommand").total() > 0.5 * cpu.total()
    assert machine.run("redis-cli " + script) == "20000100000"
    assert machine.run("redis-cli SETRANGE large 50000000 x") == "50000001"
    heap = Profile.read(machine.get("heap"))
    assert heap.where("aeMain").where("setrangeCommand").total() == pytest.approx(50e6, rel=0.2)
    assert (machine.status_for("redis"), machine.status_for("nobody")) == (200, 403)
    machine.assert_stops_cleanly("redis-server")
    assert "pprofshim" not in machine.journal()


def test_nginx_and_its_workers_share_the_port_across_a_reload(machine):
    machine.run("seq 100000 >/var/www/html/page.html; systemctl start nginx")
    first = wait_until(lambda: machine.whole_group("nginx"), "the workers to join")
    machine.run("systemctl reload nginx")
    wait_until(lambda: len(first & machine.whole_group("nginx")) == 1, "the new workers to join")
    cpu = machine.cpu_profile_during("curl -s --compressed 'localhost/page.html?[1-10000]'")
    assert cpu.where("ngx_process_events_and_timers").where("deflate").total() > 0.5 * cpu.total()
    machine.run("curl -fsS --compressed localhost/page.html | cmp - /var/www/html/page.html")
    machine.assert_stops_cleanly("nginx")
    assert "pprofshim" not in machine.journal()


@pytest.mark.parametrize("first, second", [UNITS, UNITS[::-1]])
def test_a_second_unit_is_reported_as_shut_out_until_it_has_its_own_address(machine, first, second):
    machine.run(f"systemctl start {first}; systemctl start {second}")
    holder = machine.run(f"systemctl show --value -p MainPID {first}")
    said = wait_until(lambda: machine.run(f"journalctl -o cat -t {second}"), "the journal")
    assert "pprofshim: can't serve on 127.0.0.1:6060" in said
    assert f"in use by process {holder}, of another user" in said
    notice = re.compile(rf"{second} \(process \d+\) is shut out of this port")
    wait_until(lambda: notice.search(machine.get("").decode()), "the holder's index")
    assert machine.run("redis-cli PING; curl -fsSI localhost").startswith("PONG\nHTTP/1.1 200")

    machine.run(f"sed -i 's/^#Environment/Environment/' {DROP_IN.format(second)}; "
                f"systemctl daemon-reload; systemctl restart {second}")
    wait_until(lambda: machine.whole_group(first) and machine.whole_group(second, 6061), "both")
    wait_until(lambda: b"is shut out" not in machine.get(""), "the index to forget it")
    for unit in UNITS:
        machine.assert_stops_cleanly(unit)
