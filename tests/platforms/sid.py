"""The newest compiler, libc and libunwind: `make test-sid`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import ROOT, Process
from support.packaged import assert_main_job

SID = Path(os.environ["DEBIAN_ROOT"])


def inside(directory):
    """The start of a command that runs in sid. Whatever it starts ends with it."""
    return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
            f"--root={SID}", f"--wd=/{directory.relative_to(SID)}",
            "env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root",
            "http_proxy=" + os.environ.get("http_proxy", "")]


def test_it_builds_with_no_warning_and_its_profiles_are_whole():
    with tempfile.TemporaryDirectory(dir=SID / "tmp") as name:
        checkout = Path(name)
        shutil.copy(ROOT / "Makefile", checkout)
        for directory in "shim", "encoder", "scripts", "tests":
            shutil.copytree(ROOT / directory, checkout / directory)
        for command in ("make deps all WERROR=-Werror -k -s -j2", "make test-exports",
                        "cc -O2 -g tests/hosts/packaged.c -o packaged"):
            subprocess.run([*inside(checkout), *command.split()], check=True, timeout=1800)
        with Process(*inside(checkout), "sh", "-c",
                     "read -r address; exec scripts/pprofshim --addr $address ./packaged",
                     shim=False) as host:
            host.send(host.address)
            assert_main_job(host)
