"""What a process pays as it starts, in things that can be counted."""

import re
import subprocess

from support import LIBRARY


def start_true(*prefix, **settings):
    words = [f"{name}={value}" for name, value in settings.items()]
    return subprocess.run([*prefix, "env", f"LD_PRELOAD={LIBRARY}", "PPROF_ADDR=127.0.0.1:0",
                           *words, "/bin/true"], capture_output=True, text=True, check=True).stderr


def test_the_loader_is_not_asked_for_libc_s_functions_or_for_those_that_nobody_has():
    asked = set(re.findall(r"symbol=(\w+);", start_true(LD_DEBUG="symbols")))
    assert "getauxval" in asked
    assert not asked & {"epoll_pwait", "execvpe", "posix_memalign", "sdallocx", "_Znwm"}
