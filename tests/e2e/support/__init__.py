"""What the end-to-end tests share.

    def test_the_hot_function_is_on_top(launch):
        host = launch(build_host("spin.c"), env={"PPROF_CPU_HZ": "250"})
        host.expect("ready")
        profile = host.profile("profile?seconds=1")
        assert profile.cumulative("cpu")["spin"] > 0.9 * profile.total("cpu")

The environment can point the tests at another build:

    PPROFSHIM_LIBRARY   the library under test; build/libpprofshim.so
    PPROFSHIM_BUILD     hosts are built in its hosts/; build
    CC, CXX             the hosts' compilers; cc and c++
    PPROFSHIM_RUNNER    an emulator for built hosts, as in `qemu-aarch64 -L /usr/aarch64-linux-gnu`
"""

from .client import Reply, fetch, free_port, wait_until
from .hosts import build_host, build_plugin
from .paths import BUILD, HOSTS, LIBRARY, ROOT, public_copy, public_directory, public_library
from .pprof import Frame, Mapping, Profile, Sample, go_tool_path, pprof
from .process import Process, unprivileged

__all__ = [
    "BUILD", "HOSTS", "LIBRARY", "ROOT", "Frame", "Mapping", "Process", "Profile", "Reply",
    "Sample", "build_host", "build_plugin", "fetch", "free_port", "go_tool_path", "pprof",
    "public_copy", "public_directory", "public_library", "unprivileged", "wait_until",
]
