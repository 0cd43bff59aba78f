"""Records the jobs of gated.c and gated.py, with default settings."""

import subprocess

from .hosts import build_host
from .paths import HOSTS
from .process import Process

PYTHON = "python"


def record(directory, processes, ms, megabytes, extra_ms=0, extra_megabytes=0, **env):
    """`processes` is how many divide the work, or PYTHON."""
    job = (["/usr/bin/python3", HOSTS / "gated.py"] if processes == PYTHON
           else [build_host("gated.c"), processes])
    with Process(*job, ms, extra_ms, megabytes, extra_megabytes, stdin=subprocess.DEVNULL,
                 env={"PPROF_ADDR": "off", "PPROF_DIR": directory} | env) as process:
        assert process.finish(600) == 0, process.describe()
    return directory
