"""The host's libunwind and the one that is linked into the shim never meet."""

import platform
import subprocess

import pytest

from support import LIBRARY, build_host, build_plugin
from support.packaged import assert_main_job

SONAMES = "libunwind.so.8", f"libunwind-{platform.machine()}.so.8"


@pytest.fixture
def other_version(tmp_path):
    """A directory with a libunwind that is unlike any release, under both of its names."""
    for name in SONAMES:
        (tmp_path / name).symlink_to(build_plugin("libunwind/other.c", f"-Wl,-soname,{name}"))
    return tmp_path


def test_a_plugin_gets_the_libunwind_that_it_brings(launch, other_version):
    plugin = build_plugin("libunwind/plugin.c", other_version / SONAMES[0],
                          f"-Wl,--enable-new-dtags,-rpath,{other_version}")
    host = launch(build_host("libunwind/host.c", "-ldl"), plugin, wait=False)
    assert host.finish() == 0, host.describe()
    assert host.lines == ["libunwind 99"] and host.stderr == "other libunwind loaded\n"


def test_a_libunwind_in_the_host_s_rpath_is_not_loaded_and_stacks_are_whole(launch, other_version):
    assert_main_job(launch(build_host("packaged.c", "-fomit-frame-pointer",
                                      f"-Wl,--disable-new-dtags,-rpath,{other_version}")))


def test_no_name_of_an_unwinder_is_exported_or_imported():
    names = subprocess.check_output(["nm", "-Dj", LIBRARY], text=True).split()
    assert "malloc" in names
    assert not [name for name in names if name.startswith(("_U", "unw_", "backtrace"))]
