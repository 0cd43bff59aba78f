"""What must hold however the library was packaged and started."""

import os
import re
import subprocess

from .paths import ROOT

WRAPPER = ROOT / "scripts/pprofshim"
VERSION = re.search(r"^version=(.*)$", WRAPPER.read_text(), re.MULTILINE)[1]


def unshare(*options):
    """The start of a command that runs as root in new namespaces."""
    return ["unshare", *options] + (["--map-root-user"] if os.geteuid() else [])


def assert_main_job(host):
    """`host` is a Process that leads to tests/hosts/packaged.c. Returns the pid that it printed."""
    pid = int(host.expect("ready"))
    host.wait_for_port(host.port)
    cpu = host.profile("profile?seconds=1")
    whole = sum(sample.values["cpu"] for sample in cpu.samples
                if sample.functions[:2] == ["compute", "main"])
    assert whole > 0.8 * cpu.total("cpu") > 0
    assert any(VERSION in comment for comment in cpu.comments)
    kept = host.profile("heap").where("keep_memory").where("main")
    assert 0.8 < kept.total("inuse_space") / (64 << 20) < 1.1
    assert any(frame.file.endswith("packaged.c") and frame.line for frame in kept.samples[0].stack)
    assert host.stderr == ""
    return pid


def assert_tool_reports(tool, host, directory, inside=None):
    """The command `tool` reads a file, a directory and a bundle of `host`, which is as above. It
    sees `directory` as `inside`. Returns what becomes of a URL."""
    def run(source):
        return subprocess.run([*tool, source], capture_output=True, text=True,
                              env={"PATH": os.environ["PATH"]})

    (directory / "saved").mkdir()
    (directory / "saved/heap.pb.gz").write_bytes(host.get("heap").body)
    (directory / "bundle.tar.gz").write_bytes(host.get("bundle").body)
    for source in "saved/heap.pb.gz", "saved", "bundle.tar.gz":
        result = run(os.path.join(inside or directory, source))
        assert result.returncode == 0 and "keep_memory" in result.stdout, result.stderr
    return run(host.url("heap"))


def assert_tool_needs_only_libc(tool, host, directory, inside):
    result = assert_tool_reports(tool, host, directory, inside)
    assert result.returncode == 2 and re.search("libcurl.*install", result.stderr)
