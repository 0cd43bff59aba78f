"""The Dockerfiles and the pod of docs/examples, under podman and crun: `make test-podman`.

No registry is used: the base images are made of this machine's redis and busybox.
"""

import contextlib
import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, ROOT, Process, Profile, public_directory, unprivileged, wait_until
from support.packaged import VERSION
from support.services import Redis, repeating

CLONE_NEWNET = 0x40000000
REDIS_USER = 999
TOKEN = "0123456789abcdef" * 3

# As the official image does, it starts as root and then becomes redis's own user.
ENTRYPOINT = f"""#!/bin/sh
exec setpriv --reuid={REDIS_USER} --regid={REDIS_USER} --clear-groups "$@"
"""


class Machine(Process):
    def __init__(self, directory):
        self.directory = directory
        super().__init__("unshare", "--mount", "--net", "--pid", "--uts", "--ipc", "--kill-child",
                         ROOT / "tests/platforms/podman-machine", os.environ["DEBIAN_ROOT"],
                         directory, shim=False)
        self.expect("ready")
        self.init = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())

    def podman(self, words, **options):
        return subprocess.check_output(
            ["nsenter", f"--target={self.init}", "--all", "env", "--chdir=/context", "podman",
             *words.split()],
            env={"PATH": "/usr/sbin:/usr/bin", "PODMAN_IGNORE_CGROUPSV1_WARNING": "1"},
            stdin=subprocess.DEVNULL, text=True, timeout=120, **options).strip()

    def log(self, container):
        return self.podman("logs " + container, stderr=subprocess.STDOUT)

    def import_image(self, name, programs, files, options=""):
        """An image of `programs`, their libraries, all of glibc, and busybox as sh and cp."""
        tree = self.directory / "image"
        paths = [shutil.which(program) for program in ["busybox", *programs]]
        libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *paths], text=True))
        libraries += re.findall(r"(?m)^/\S+-gnu/lib[^/]+$",
                                subprocess.check_output(["dpkg", "-L", "libc6"], text=True))
        (tree / "bin").mkdir(parents=True)
        for path in paths:
            shutil.copy(path, tree / "bin")
        subprocess.check_call(["cp", "--parents", "--dereference", *set(libraries), tree])
        for applet in ("sh", "cp"):
            (tree / "bin" / applet).symlink_to("busybox")
        for path, text in files.items():
            (tree / path).write_text(text)
            (tree / path).chmod(0o755)
        subprocess.check_call(["tar", "--remove-files", "-cf", f"{tree}.tar", "-C", tree, "."])
        self.podman(f"import --quiet --change ENV=PATH=/bin {options} image.tar {name}")

    def process(self, container):
        """The folder in /proc of the container's first process."""
        pid = self.podman("inspect --format {{.State.Pid}} " + container)
        assert pid != "0", self.log(container)
        return Path(f"/proc/{self.init}/root/proc/{pid}")


@pytest.fixture(scope="module")
def prepared():
    with public_directory(0o755) as directory, Machine(directory) as machine:
        shutil.copytree(ROOT / "docs/examples", directory / "docs/examples")
        (directory / "pprofshim").mkdir()
        tarball = BUILD / f"pprofshim-{VERSION}-{os.uname().machine}-glibc.tar.gz"
        subprocess.check_call(["tar", "-xf", tarball, "-C", directory / "pprofshim",
                               "--strip-components=1"])
        machine.import_image("busybox:stable", [], {})
        machine.import_image("redis:7", ["redis-server", "setpriv"], {"bin/start": ENTRYPOINT},
                             '--change ENTRYPOINT=["start"] '
                             '--change CMD=["redis-server","--save","","--protected-mode","no"]')
        machine.podman("build --pull-never -t redis-profiled -f docs/examples/Dockerfile .")
        yield machine


@pytest.fixture
def machine(prepared):
    yield prepared
    prepared.podman("rm --all --force")


@contextlib.contextmanager
def in_network_of(process):
    """Moves this thread, and what it starts. It is how `kubectl port-forward` reaches a pod."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as ours, open(f"{process}/ns/net") as theirs:
        assert setns(theirs.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert setns(ours.fileno(), CLONE_NEWNET) == 0


class ContainedRedis(Redis):
    """A redis that is running already, on the usual ports of this thread's network."""

    address, service_port = "127.0.0.1:6060", 6379

    def __init__(self):
        def is_up():
            # A published port accepts connections before the container's program does.
            with contextlib.suppress(ConnectionError, AssertionError):
                self.exchange(["PING\r\n"], ["+PONG\r\n"])
                return True
        wait_until(is_up, "redis")


def assert_profiled(redis, **options):
    redis.work()
    with repeating(lambda: redis.exchange([f'EVAL "{Redis.SCRIPT}" 0\r\n'] * 20,
                                          [":20000100000\r\n"] * 20)):
        cpu = Profile.read(redis.get("profile?seconds=3", **options).body)
    assert cpu.where("aeMain").where("evalGenericCommand").total() > 0.9 * cpu.total() > 0
    redis.exchange(["SETRANGE large 50000000 x\r\n"], [":50000001\r\n"])
    heap = Profile.read(redis.get("heap", **options).body)
    assert heap.where("aeMain").where("setrangeCommand").total() == pytest.approx(50e6, rel=0.2)


def assert_stops_cleanly(machine, container):
    machine.podman("stop " + container)
    assert machine.podman("inspect --format {{.State.ExitCode}} " + container) == "0"
    log = machine.log(container)
    assert "ready to exit, bye bye" in log and "pprofshim" not in log


def test_the_image_serves_on_its_own_loopback_with_no_settings(machine):
    container = machine.podman("run --detach redis-profiled")
    with in_network_of(machine.process(container)):
        assert_profiled(ContainedRedis())
    assert VERSION in machine.podman(f"exec {container} pprofshim-report --version")
    assert_stops_cleanly(machine, container)


@pytest.mark.parametrize("image", [
    "redis-profiled",
    "-v /context/pprofshim:/pprofshim:ro -e LD_PRELOAD=/pprofshim/libpprofshim.so redis:7"],
    ids=["built", "mounted"])
def test_a_published_port_serves_those_with_the_token(machine, image):
    container = machine.podman("run --detach -p 127.0.0.1:6060:6060 -p 127.0.0.1:6379:6379 "
                               f"-e PPROF_ADDR=:6060 -e PPROF_TOKEN={TOKEN} {image}")
    with in_network_of(f"/proc/{machine.init}"):
        redis = ContainedRedis()
        assert_profiled(redis, headers={"Authorization": "Bearer " + TOKEN})
        assert redis.fetch("heap").status == 401
    assert_stops_cleanly(machine, container)


def test_the_pod_is_profiled_through_a_port_forward_with_no_settings(machine):
    manifest = (ROOT / "docs/examples/kubernetes.yaml").read_text()
    carrier = re.search(r"image: (\S+) # built from carrier", manifest)[1]
    machine.podman(f"build --pull-never -t {carrier} -f docs/examples/carrier.Dockerfile .")
    machine.podman("kube play docs/examples/kubernetes.yaml")
    container = machine.podman("ps --quiet --filter name=redis.*-redis")
    process = machine.process(container)
    assert b"PPROF_" not in (process / "environ").read_bytes()
    with in_network_of(process):
        redis = ContainedRedis()
        assert process.stat().st_uid == REDIS_USER
        assert_profiled(redis)
        assert redis.fetch(headers={"Host": "localhost:6060"}).status == 200
        stranger = subprocess.check_output(["curl", "-si", "--noproxy", "*", redis.url("heap")],
                                           **unprivileged())
        assert stranger.split()[1] == b"403"
    assert VERSION in machine.podman(f"exec {container} /pprofshim/pprofshim-report --version")
    assert_stops_cleanly(machine, container)
