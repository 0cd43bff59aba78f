"""A tarball serves profiles, and reads them, in a root that holds only its oldest libc and a host.

`make test-dist` and its kin run this, with the environment that tests/e2e/support describes, and
PPROFSHIM_TARBALL.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import BUILD, Process, build_host
from support.packaged import assert_main_job, assert_tool_needs_only_libc, unshare
from support.process import RUNNER

TARBALL = Path(os.environ["PPROFSHIM_TARBALL"])
GLIBC = "ld-linux*.so.*", "libc.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"
START_INSIDE = """import os, sys
os.chroot(sys.argv[1])
os.execve("/packaged", ["packaged"], os.environ | {"LD_PRELOAD": "/opt/libpprofshim.so"})"""


def add_libc(root):
    (root / "lib").mkdir()
    (root / "lib64").symlink_to("lib")
    if "musl" in TARBALL.name:
        files = Path("/lib").glob("ld-musl-*.so.1")
    else:
        files = (path for name in GLIBC for path in (BUILD.parent / "sysroot/lib64").glob(name))
    for path in files:
        shutil.copy(path, root / "lib")


def test_the_main_job_runs_with_nothing_but_libc(tmp_path):
    add_libc(tmp_path)
    (tmp_path / "proc").mkdir()
    (tmp_path / "opt").mkdir()
    subprocess.run(["tar", "-xf", TARBALL, "--strip-components=1", "-C", tmp_path / "opt"],
                   check=True)
    assert "== libunwind" in (tmp_path / "opt/THIRD-PARTY-NOTICES").read_text()
    assert [path.name for path in tmp_path.glob("opt/*.so*")] == ["libpprofshim.so"]
    assert (tmp_path / "opt/pprofshim-report.1").exists()
    shutil.copy(build_host("packaged.c", "-fomit-frame-pointer"), tmp_path)
    if RUNNER:
        command = [RUNNER[0], "-L", tmp_path, "-E", f"LD_PRELOAD={tmp_path}/opt/libpprofshim.so",
                   tmp_path / "packaged"]
        tool, inside = [RUNNER[0], "-L", tmp_path, tmp_path / "opt/pprofshim-report"], tmp_path
    else:
        command = [*unshare("--pid", "--fork", f"--mount-proc={tmp_path}/proc"),
                   sys.executable, "-c", START_INSIDE, tmp_path]
        tool, inside = [*unshare(f"--root={tmp_path}"), "/opt/pprofshim-report"], "/"
    with Process(*command, shim=False) as host:
        assert_main_job(host)
        assert_tool_needs_only_libc(tool, host, tmp_path, inside)
