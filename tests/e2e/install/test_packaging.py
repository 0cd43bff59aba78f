"""`make install` and `make deb` give a working product, and the build's checks can fail."""

import os
import re
import shutil
import subprocess

import pytest

from support import BUILD, LIBRARY, ROOT, build_host
from support.packaged import (VERSION, assert_main_job, assert_tool_needs_only_libc,
                              assert_tool_reports, unshare)
from support.tool import TOOL


def run(*command, cwd=ROOT, env=None):
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    environment |= env or {}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def output_of(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(*words):
    """Other tests are using the library and the tool, so they must not be rebuilt."""
    build = os.path.relpath(BUILD, ROOT)
    return output_of("make", f"BUILD={build}", f"--old-file={build}/{LIBRARY.name}",
                     f"--old-file={build}/{TOOL.name}", *words)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def test_an_installation_works_after_being_moved_and_uninstalls_cleanly(tmp_path, launch):
    make("install", f"DESTDIR={tmp_path}/stage area", "PREFIX=/opt/x")
    assert files_under(tmp_path / "stage area/opt/x") == {
        "bin/pprofshim", "bin/pprofshim-report", "lib/libpprofshim.so",
        "share/man/man1/pprofshim.1", "share/man/man1/pprofshim-report.1"}
    prefix = (tmp_path / "stage area/opt/x").rename(tmp_path / "moved")
    assert_main_job(launch(prefix / "bin/pprofshim", build_host("packaged.c"), shim=False))
    (prefix / "bin/other").touch()
    make("uninstall", f"PREFIX={prefix}")
    assert files_under(tmp_path) == {"moved/bin/other"}


def test_the_debian_package_holds_a_working_product_and_its_notices(tmp_path, launch):
    make("deb")
    package, = BUILD.glob(f"pprofshim_{VERSION}_*.deb")
    assert re.fullmatch(r"libc6 \S+ \S+\n", output_of("dpkg-deb", "--field", package, "Depends"))
    assert "E: " not in output_of("lintian", package)
    output_of("dpkg-deb", "--extract", package, tmp_path)
    host = launch(tmp_path / "usr/bin/pprofshim", build_host("packaged.c"), shim=False)
    assert_main_job(host)
    tool = tmp_path / "usr/bin/pprofshim-report"
    assert "keep_memory" in assert_tool_reports([tool], host, tmp_path).stdout
    output_of("/usr/bin/python3", "-m", "pytest", "tests/e2e/sandbox/test_units.py",
              "tests/e2e/sandbox/test_filters.py", "-k", "unit_s_rules or enough_for_every_route",
              env={"PPROFSHIM_LIBRARY": tmp_path / "usr/lib/libpprofshim.so"})
    notices = (tmp_path / "usr/share/doc/pprofshim/copyright").read_text()
    assert all(f"== {name}" in notices for name in ("libunwind", "protobuf-c", "zlib", "libiberty"))
    for page in "pprofshim", "pprofshim-report":
        assert "SYNOPSIS" in output_of("man", "-M", tmp_path / "usr/share/man", page)


def test_the_tool_reads_files_in_a_root_that_has_only_libc(tmp_path, launch):
    output_of("cp", "--parents", *re.findall(r"/\S*(?:ld-linux|libc\.)\S*", output_of("ldd", TOOL)),
              tmp_path)
    shutil.copy(TOOL, tmp_path)
    host = launch(build_host("packaged.c", "-s"))
    host.expect("ready")
    (tmp_path / "stripped").write_bytes(host.get("heap").body)
    tool = [*unshare(f"--root={tmp_path}"), "/pprofshim-report"]
    result = run(*tool, "/stripped", env={"DEBUGINFOD_URLS": host.url()})
    assert "packaged+0x" in result.stdout and "install libdebuginfod1" in result.stderr

    host = launch(build_host("packaged.c"))
    host.expect("ready")
    assert_tool_needs_only_libc(tool, host, tmp_path, "/")


def test_the_tool_is_not_profiled_where_everything_is_preloaded(tmp_path, launch):
    host = launch(build_host("packaged.c"))
    host.expect("ready")
    table = output_of(TOOL, host.url("goroutine"), env={
        "LD_PRELOAD": LIBRARY, "PPROF_ADDR": host.address, "PPROF_DIR": tmp_path, "no_proxy": "*"})
    assert "main" in table and "curl" not in table and not files_under(tmp_path)


def test_the_library_check_names_wrong_exports_and_needs(tmp_path):
    (tmp_path / "wrong.c").write_text("int stray_export;")
    output_of("cc", "-shared", "wrong.c", "-Wl,--no-as-needed", "-lz", cwd=tmp_path)
    result = run("scripts/check-library", tmp_path / "a.out")
    assert result.returncode == 1
    assert {"stray_export", "malloc", "libz.so.1"} <= set(result.stderr.split())


@pytest.mark.parametrize("folder, header", [
    ("shim/base", "shim/process/modules.h"), ("shim/hooks", "encoder/profile.h"),
    ("encoder", "shim/base/memory/arena.h"), ("shim/support", "encoder/profile.h")])
def test_the_include_check_names_an_include_against_the_arrows(tmp_path, folder, header):
    for top in "shim", "encoder":
        shutil.copytree(ROOT / top, tmp_path / top)
    (tmp_path / folder / "wrong.c").write_text(f'#include "{header}"\n')
    result = run(ROOT / "scripts/check-includes", cwd=tmp_path)
    assert result.returncode == 1 and f"{folder}/wrong.c:1:" in result.stdout


@pytest.mark.parametrize("outsider, source, named", [
    ("shim/hooks/wrong.c", '#include "shim/runtimes/lua/lua.h"', "shim/hooks/wrong.c:1:"),
    ("shim/hooks/wrong.c", "int lua_f(void); int f(void) { return lua_f(); }", "wrong.c.o: lua_f"),
    ("shim/runtimes/tcl/tcl.c", "int lua_f(void); void *f = lua_f;", "tcl.c.o: lua_f"),
    ("shim/runtimes/list.c", "int lua_f(void); void *f = lua_f;", None)])
def test_the_runtime_check_lets_only_the_list_name_a_runtime(tmp_path, outsider, source, named):
    files = {"shim/runtimes/lua/lua.h": "int lua_f(void);", "encoder/empty.h": "",
             "shim/runtimes/lua/lua.c":
                 '#include "shim/runtimes/lua/lua.h"\nint lua_f(void) { return 0; }',
             outsider: source}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
        if name.endswith(".c"):
            output_of("cc", "-I.", "-c", name, "-o", name + ".o", cwd=tmp_path)
    result = run(ROOT / "scripts/check-runtimes", *tmp_path.rglob("*.o"), cwd=tmp_path)
    assert result.returncode == bool(named), result.stderr
    assert named in result.stderr if named else result.stderr == ""


def test_the_handler_check_names_only_what_the_handler_reaches(tmp_path):
    (tmp_path / "wrong.c").write_text("""
        #include <stdio.h>
        void indirectly(void) { puts("x"); }
        void sampler_on_signal(void) { indirectly(); }
        void elsewhere(void) { perror("x"); }""")
    output_of("cc", "-c", "-ffunction-sections", "wrong.c", cwd=tmp_path)
    result = run("scripts/check-handler", tmp_path / "wrong.o")
    assert result.returncode == 1 and "puts" in result.stderr and "perror" not in result.stderr


def test_the_context_check_names_a_call_toward_a_looser_context(tmp_path):
    (tmp_path / "shim/hooks").mkdir(parents=True)
    (tmp_path / "shim/hooks/wrong.c").write_text(
        "#define SERVER_ONLY\nSERVER_ONLY void yields(void);\n"
        "static void helper(void) { yields(); }\nvoid hook(void) { helper(); }")
    output_of("gcc", "-c", "-fcallgraph-info", "wrong.c", cwd=tmp_path / "shim/hooks")
    result = run("/usr/bin/python3", ROOT / "scripts/check_contexts.py", "shim/hooks/wrong.ci",
                 cwd=tmp_path)
    assert result.returncode == 1 and "hook -> helper -> yields" in result.stderr


def test_the_libunwind_check_names_a_call_that_the_host_would_notice(tmp_path):
    (tmp_path / "wrong.c").write_text("""
        int pipe2(int *, int), sigfillset(void *), inner(void);
        int probe(int *files) { return pipe2(files, sigfillset(files)) + inner(); }""")
    (tmp_path / "inner.c").write_text("int inner(void) { return 0; }")
    output_of("cc", "-c", "wrong.c", "inner.c", cwd=tmp_path)
    output_of("ar", "qcs", "wrong.a", "wrong.o", "inner.o", cwd=tmp_path)
    result = run("scripts/check-libunwind", tmp_path / "wrong.a")
    assert result.returncode == 1 and result.stderr.splitlines()[1:] == ["pipe2"]
