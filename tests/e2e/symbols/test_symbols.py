"""Names in the profiles of running programs, whatever becomes of their files."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import HOSTS, build_host, build_plugin, pprof

SOURCE = HOSTS / "symbols/plugin.c"
LEAK_LINE = 1 + SOURCE.read_text().partition("// the leak")[0].count("\n")
WHOLE = ["inlined", "hidden_first", "plugin_leak"]
BUILD_IDS = pytest.mark.parametrize("link", ["-Wl,--build-id", "-Wl,--build-id=none"])


def plugin(directory, *flags, name="hidden_first"):
    built = build_plugin("symbols/plugin.c", f"-DHIDDEN={name}", *flags)
    return Path(shutil.copy(built, directory / "libplugin.so"))


def replace(library, *flags):
    """As a package upgrade does: a new file under the old name."""
    library.unlink()
    plugin(library.parent, *flags, name="hidden_other")


def split(library, debug_file):
    debug_file.parent.mkdir(exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", "--compress-debug-sections", library,
                    debug_file], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", library],
                   check=True)


def obey(host, *commands):
    for command in commands:
        answer = host.ask(command)
        assert answer.startswith("0x"), f"{command}: {host.describe()}"
    return int(answer, 16)


@pytest.fixture
def leaking(launch):
    def start(library, program=None):
        host = launch(program or build_host("symbols/loader.c"))
        obey(host, f"load {library}", "leak")
        return host
    return start


def leaks(host):
    """The plugin's part of each stack in it, and the profile's comments."""
    profile = host.profile("heap")
    stacks = [[frame.function for frame in sample.stack
               if frame.mapping and frame.mapping.file.endswith("libplugin.so")]
              for sample in profile.samples if sample.values["inuse_space"] >= 64 << 20]
    return sorted(stacks), "\n".join(profile.comments)


def assert_only_exports_are_named(host, reason):
    [[hidden, exported]], comments = leaks(host)
    assert re.fullmatch(r"libplugin\.so\+0x[0-9a-f]+", hidden)
    assert exported == "plugin_leak"
    assert f"libplugin.so {reason}" in comments
    return hidden


def test_a_library_loaded_later_has_lines_that_pprof_can_list(leaking, tmp_path):
    host = leaking(plugin(tmp_path))
    [sample] = host.profile("heap").where("plugin_leak").samples
    frame = sample.stack[sample.functions.index("inlined")]
    assert (frame.file, frame.line, frame.inlined) == (str(SOURCE), LEAK_LINE, True)
    assert re.search(rf"64MB +{LEAK_LINE}:.*// the leak", pprof("-list=inlined", host.url("heap")))


def test_stripped_code_is_named_after_where_its_function_starts(leaking, tmp_path):
    library = plugin(tmp_path)
    start = re.search(r"0*(\w+) t hidden_first", subprocess.getoutput(f"nm {library}"))[1]
    subprocess.run(["strip", library], check=True)
    name = assert_only_exports_are_named(leaking(library), "is stripped")
    assert name == f"libplugin.so+0x{start}"


@BUILD_IDS
@pytest.mark.parametrize("debug_file", ["plugin.debug", ".debug/plugin.debug"])
def test_a_debuglink_is_followed(leaking, tmp_path, link, debug_file):
    library = plugin(tmp_path, link)
    split(library, tmp_path / debug_file)
    assert leaks(leaking(library))[0] == [WHOLE]


@BUILD_IDS
def test_another_build_s_debug_file_is_refused(leaking, tmp_path, link):
    library = plugin(tmp_path, link)
    split(library, tmp_path / "plugin.debug")
    shutil.copy(build_plugin("symbols/plugin.c", "-DHIDDEN=hidden_other", link),
                tmp_path / "plugin.debug")
    assert_only_exports_are_named(leaking(library), "is stripped")


def test_a_truncated_debug_file_is_refused(leaking, tmp_path):
    library = plugin(tmp_path)
    split(library, tmp_path / "plugin.debug")
    os.truncate(tmp_path / "plugin.debug", (tmp_path / "plugin.debug").stat().st_size // 2)
    assert_only_exports_are_named(leaking(library), "is stripped")


def test_damaged_debug_information_leaves_the_symbols(leaking, tmp_path):
    library = plugin(tmp_path)
    (tmp_path / "noise").write_bytes(b"\xff" * 200)
    subprocess.run(["objcopy", f"--update-section=.debug_abbrev={tmp_path}/noise", library],
                   check=True)
    stacks, comments = leaks(leaking(library))
    assert stacks == [WHOLE[1:]]
    assert "libplugin.so has damaged debug information" in comments


@BUILD_IDS
def test_a_replaced_library_gets_no_names_from_the_new_file(leaking, tmp_path, link):
    library = plugin(tmp_path, link)
    host = leaking(library)
    replace(library, link)
    assert_only_exports_are_named(host, "was deleted, replaced")


def test_a_library_replaced_before_it_was_seen_gets_no_names_from_the_new_file(launch, tmp_path):
    library = plugin(tmp_path, "-Wl,--build-id=none")
    host = launch(build_host("symbols/loader.c"))
    obey(host, f"load {library}")
    replace(library, "-Wl,--build-id=none")
    obey(host, "leak")
    assert_only_exports_are_named(host, "was deleted, replaced")


@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
def test_after_chroot_exports_are_read_from_memory(leaking, tmp_path, hashes):
    host = leaking(plugin(tmp_path, f"-Wl,--hash-style={hashes}"))
    obey(host, f"chroot {tmp_path}")
    assert_only_exports_are_named(host, "was deleted, replaced or put out of reach")


@BUILD_IDS
def test_an_unloaded_library_keeps_its_names_beside_its_successor(leaking, tmp_path, link):
    (tmp_path / "other").mkdir()
    host = leaking(plugin(tmp_path, link))
    obey(host, "unload", f"load {plugin(tmp_path / 'other', link, name='hidden_other')}", "leak")
    assert leaks(host)[0] == [WHOLE, ["inlined", "hidden_other", "plugin_leak"]]


@BUILD_IDS
def test_a_deleted_program_keeps_its_names(leaking, tmp_path, link):
    program = shutil.copy(build_host("symbols/loader.c", link), tmp_path)
    host = leaking(plugin(tmp_path), program)
    os.unlink(program)
    [sample] = host.profile("heap").where("plugin_leak").samples
    [frame] = [frame for frame in sample.stack if frame.function == "obey"]
    assert frame.file == str(HOSTS / "symbols/loader.c")


def test_libc_and_the_vdso_go_by_their_public_names(leaking, tmp_path):
    host = leaking(plugin(tmp_path))
    wanted = {obey(host, "load libc.so.6", f"find {name}"): name
              for name in ("malloc", "free", "write", "pthread_mutex_lock")}
    vdso = "__vdso_clock_gettime" if os.uname().machine == "x86_64" else "__kernel_clock_gettime"
    wanted[obey(host, "load linux-vdso.so.1", f"find {vdso}")] = "clock_gettime"
    reply = host.get("symbol?" + "+".join(map(hex, wanted))).text
    named = {int(address, 16): name for address, name in map(str.split, reply.splitlines()[1:])}
    assert {key: name.removeprefix("__kernel_") for key, name in named.items()} == wanted


@pytest.mark.parametrize("source, flags, hot", [
    ("containers.cc", [], "shapes::index<long>::churn"),
    ("containers.rs", [], "containers::Index<K>::churn"),
    ("containers.rs", ["-Csymbol-mangling-version=v0"], "<containers::Index<u64>>::churn"),
])
def test_cpp_and_rust_names_are_readable(launch, source, flags, hot):
    host = launch(build_host(f"symbols/{source}", *flags))
    host.expect("ready")
    profile = host.profile("profile?seconds=1")
    assert profile.cumulative()[hot] > 0.8 * profile.total()
    assert not [name for name in profile.cumulative() if re.search("^_[ZR]|::h[0-9a-f]{16}", name)]
