"""pprofshim-report names a stripped program's profile as the process would have named it."""

import contextlib
import http.server
import os
import pty
import re
import select
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support import HOSTS, ROOT, Process, Profile, build_host, build_plugin, free_port, wait_until
from support.packaged import unshare
from support.tool import TOOL, refusal, run_tool, top_rows

LEAVES = {"hoard::reserve", "hoard::keep(char const*)", "hoard::wrap"}


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path))[1]


def hoard(*flags):
    unit = build_host("symbols/hoard.cc", "-c", "-fPIE")
    return lambda path: run("c++", unit, "-static-libstdc++", *flags, "-o", path)


def stacks(profile):
    """Those that hold much memory, with all that is said of each frame."""
    return sorted([(frame.function, frame.system_name, frame.file, frame.line, frame.inlined)
                   for frame in sample.stack]
                  for sample in profile.samples if sample.values["inuse_space"] >= 32 << 20)


def take(program, *routes):
    with Process(program) as host:
        host.expect("ready")
        return [host.get(route).body for route in routes]


class Case:
    """A program's profiles: `wanted` from a run with its debug information, and in the files
    heap.pb.gz and so on from a stripped copy, which is then deleted."""

    def __init__(self, directory, link, routes=("heap",)):
        self.directory, self.whole = directory, directory / "built/hoard"
        self.whole.parent.mkdir(exist_ok=True)
        link(self.whole)
        self.wanted = dict(zip(routes, map(Profile.unpack, take(self.whole, *routes))))
        run("strip", self.whole, "-o", directory / "hoard")
        for route, body in zip(routes, take(directory / "hoard", *routes)):
            (directory / f"{route}.pb.gz").write_bytes(body)
        (directory / "hoard").unlink()
        self.heap = directory / "heap.pb.gz"

    def split(self, path, *options, objcopy="objcopy"):
        path.parent.mkdir(parents=True, exist_ok=True)
        run(objcopy, "--only-keep-debug", *options, self.whole, path)
        return path

    def assert_named(self, tmp_path, *options, route="heap", **more):
        """Returns what the tool said on stderr."""
        named, stderr = name(tmp_path, self.directory / f"{route}.pb.gz", *options, **more)
        assert stacks(named) == stacks(self.wanted[route]) != [], stderr
        assert not [comment for comment in named.comments if "hoard" in comment]
        return stderr


def name(tmp_path, source, *options, **more):
    stderr = run_tool(source, "--output", tmp_path / "named.pb.gz", *options, **more).stderr
    return Profile.read(tmp_path / "named.pb.gz"), stderr


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("case"), hoard(),
                ("heap", "heap?frames=all", "peak", "mmap"))


def test_without_debug_files_the_profile_says_how_to_get_names(case):
    result = run_tool(case.heap)
    assert top_rows(result.stdout)[0].name.startswith("hoard+0x") and result.stderr == ""
    assert re.search("hoard is stripped.*pprofshim-report --debug-dir", result.stdout)


@pytest.mark.parametrize("route, leaves", [
    ("heap", LEAVES), ("peak", LEAVES), ("mmap", {"hoard::xalloc"}),
    ("heap?frames=all", {"operator new", "xmalloc"})])
def test_stacks_are_cut_as_the_process_would_have_cut_them(case, tmp_path, route, leaves):
    assert case.assert_named(tmp_path, "--debug-dir", case.whole, route=route) == ""
    assert leaves <= {stack[0][0] for stack in stacks(case.wanted[route])}


def test_the_manual_s_command_names_the_functions(case, tmp_path):
    case.split(tmp_path / "debug/hoard.debug")
    shutil.copy(case.heap, tmp_path)
    command = re.search(r"^pprofshim-report --debug-dir .*", (ROOT / "docs/symbols.md").read_text(),
                        re.MULTILINE)[0]
    rows = top_rows(run("sh", "-c", f"{TOOL.parent}/{command}", cwd=tmp_path))
    assert {row.name.removesuffix(" (inline)") for row in rows[:3]} == LEAVES


@pytest.mark.parametrize("flags, objcopy", [
    ("-no-pie", "objcopy"),
    ("-fuse-ld=lld", "objcopy"),
    ("-fuse-ld=lld -no-pie", "llvm-objcopy"),
    ("-fuse-ld=mold", "objcopy"),
    ("-Wl,-z,noseparate-code,-z,max-page-size=0x200000", "objcopy"),
    ("-Wl,-Ttext-segment=0x12340000,--section-start=.text=0x12400230", "objcopy"),
])
def test_addresses_are_placed_in_any_linker_s_layout(tmp_path, flags, objcopy):
    case = Case(tmp_path, hoard("-Wl,--build-id", *flags.split()))
    case.assert_named(tmp_path, "--debug-dir", case.split(tmp_path / "one.debug", objcopy=objcopy))


def test_files_are_found_by_build_id_among_whatever_else_is_there(case, tmp_path):
    tree = tmp_path / "tree"
    case.split(tmp_path / "elsewhere/a b/no name", "--compress-debug-sections=zstd")
    (tree / "deep").mkdir(parents=True)
    (tree / "deep/link").symlink_to(tmp_path / "elsewhere")
    (tree / "deep/up").symlink_to(tree)
    (tree / "self").symlink_to("self")
    (tree / "dangling").symlink_to("nothing")
    os.mkfifo(tree / "fifo")
    (tree / "cut").write_bytes(case.whole.read_bytes()[:5000])
    run("strip", case.whole, "-o", tree / "0-stripped")
    run("strip", "--strip-debug", case.whole, "-o", tree / "1-symbols")
    assert case.assert_named(tmp_path, "--debug-dir", tree) == ""


def test_a_symbol_table_gives_names_without_lines(case, tmp_path):
    run("strip", "--strip-debug", case.whole, "-o", tmp_path / "symbols")
    named, _ = name(tmp_path, case.heap, "--debug-dir", tmp_path / "symbols")
    assert "hoard::keep(int)" in named.flat() and "stripped" not in str(named.comments)


def test_another_build_is_refused_and_the_wanted_id_is_told(case, tmp_path):
    other = tmp_path / f"other/.build-id/{build_id(case.whole)[:2]}"
    other.mkdir(parents=True)
    hoard("-Wl,--build-id=uuid")(other / f"{build_id(case.whole)[2:]}.debug")
    run("strip", case.whole, "-o", tmp_path / "stripped")
    named, stderr = name(tmp_path, case.heap, "--debug-dir", tmp_path / "other",
                         "--debug-dir", tmp_path / "stripped", "--debug-dir", case.heap)
    assert stacks(named) == stacks(Profile.read(case.heap))
    assert "hoard is stripped" in str(named.comments)
    for words in ("other matches nothing: its files are of other builds", "but is stripped",
                  "not a whole ELF file", f"hoard (build id {build_id(case.whole)})"):
        assert words in stderr
    assert "No such file" in refusal(case.heap, "--debug-dir", tmp_path / "missing")


@pytest.mark.parametrize("form", [[], ["--dwarf-5"]], ids=["gnu", "dwarf5"])
def test_what_dwz_shared_is_found_in_an_unpacked_package(case, tmp_path, form):
    root = tmp_path / "package/usr/lib/debug"
    one, two = case.split(root / ".build-id/one.debug"), case.split(tmp_path / "two.debug")
    (root / ".dwz").mkdir()
    run("dwz", *form, "-m", root / ".dwz/shared", "-M", "/usr/lib/debug/.dwz/shared", one, two)
    run("objcopy", "--compress-debug-sections", one)
    case.assert_named(tmp_path, "--debug-dir", tmp_path / "package")
    named, _ = name(tmp_path, case.heap, "--debug-dir", one)
    assert "hoard::keep(int)" in named.flat() and ".gnu_debugaltlink" in str(named.comments)


def test_split_dwarf_is_found_wherever_it_has_been_moved(tmp_path):
    def link(path):
        run("c++", "-O2", "-gdwarf-4", "-gsplit-dwarf", "-c", HOSTS / "symbols/hoard.cc",
            cwd=path.parent)
        run("c++", "hoard.o", "-o", path, cwd=path.parent)

    case = Case(tmp_path, link)
    for folder in "objects/a", "objects/b", "packages":
        (tmp_path / folder).mkdir(parents=True)
    run("dwp", "-e", case.whole, "-o", tmp_path / "packages/b", cwd=case.whole.parent)
    (tmp_path / "built/hoard.dwo").rename(tmp_path / "objects/b/hoard.dwo")
    run("cc", "-gdwarf-4", "-gsplit-dwarf", "-c", HOSTS / "symbols/plugin.c", "-o", "hoard.o",
        cwd=tmp_path / "objects/a")
    run("dwp", "hoard.dwo", "-o", tmp_path / "packages/a", cwd=tmp_path / "objects/a")
    for folder in "objects", "packages":
        case.assert_named(tmp_path, "--debug-dir", case.whole, "--debug-dir", tmp_path / folder)
    assert ".dwo or .dwp" in str(name(tmp_path, case.heap, "--debug-dir", case.whole)[0].comments)


def test_libraries_are_named_in_each_process_and_the_comment_keeps_the_rest(launch, tmp_path):
    (tmp_path / "debug").mkdir()
    for number in range(8):
        library = tmp_path / f"lib{number}.so"
        run("cc", "-shared", build_plugin("symbols/plugin.c", "-c"), "-Wl,--build-id=uuid", "-o",
            library)
        if number % 2:
            shutil.copy(library, tmp_path / "debug")
        run("strip", library)
    first = launch(build_host("symbols/loader.c"))
    second = launch(build_host("symbols/loader.c"), port=first.port)
    for host, numbers in (first, range(8)), (second, reversed(range(8))):
        for number in numbers:
            host.ask(f"load {tmp_path}/lib{number}.so")
            host.ask("leak")
    wait_until(lambda: len(Profile.unpack(first.get("heap").body).by_label("pid")) == 2)
    (tmp_path / "heap").write_bytes(first.get("heap").body)
    assert "3 more" in str(Profile.read(tmp_path / "heap").comments)

    named, _ = name(tmp_path, tmp_path / "heap", "--debug-dir", tmp_path / "debug")
    whole = [Path(sample.stack[0].mapping.file).name for sample in named.samples
             if sample.functions[:3] == ["inlined", "hidden_first", "plugin_leak"]]
    assert sorted(whole) == sorted(2 * ["lib1.so", "lib3.so", "lib5.so", "lib7.so"])
    [comment] = [comment for comment in named.comments if "stripped" in comment]
    assert sorted(re.findall(r"lib(\d)\.so", comment)) == list("0246") and "more" not in comment


def test_a_job_s_directory_is_named_and_so_is_a_base(case, tmp_path):
    run("strip", case.whole, "-o", tmp_path / "hoard")
    with Process("sh", "-c", "./hoard; ./hoard; :", cwd=tmp_path, wait=False,
                 env={"PPROF_DIR": tmp_path / "out", "PPROF_ADDR": "off"}) as job:
        assert job.finish() == 0
    for base in [], ["--base", case.heap]:
        result = run_tool(tmp_path / "out", "--sample-index", "inuse_space", *base,
                          "--debug-dir", case.whole)
        assert {row.name.removesuffix(" (inline)") for row in top_rows(result.stdout)[:3]} == LEAVES
        assert not re.search(r"hoard\+0x|hoard is stripped", result.stdout)


def test_debug_files_on_this_machine_need_no_option(case, tmp_path):
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={case.split(tmp_path / 'hoard.debug')}",
        case.whole, tmp_path / "hoard")
    (tmp_path / "hoard.debug").unlink()
    (tmp_path / "heap").write_bytes(*take(tmp_path / "hoard", "heap"))
    case.split(tmp_path / "hoard.debug")
    assert stacks(name(tmp_path, tmp_path / "heap")[0]) == stacks(case.wanted["heap"])


def through(tmp_path, port, **more):
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"), **more}


def test_debian_s_debuginfod_serves_the_names_and_then_its_cache_does(case, tmp_path):
    served = tmp_path / "served"
    one, two = case.split(served / "hoard.debug"), case.split(tmp_path / "two.debug")
    run("dwz", "-m", served / "shared.debug", "-M", "/usr/lib/debug/.dwz/shared", one, two)
    # It listens on every interface, so it gets a network that has only loopback.
    port = 8002
    with Process(*unshare("--net"), "sh", "-c", 'busybox ip link set lo up; echo up; exec "$@"',
                 "-", "debuginfod", "-F", "-p", port, "-d", tmp_path / "index", served,
                 shim=False) as server:
        server.expect("up")
        inside = ["nsenter", f"--target={server.pid}", "--net",
                  *(["--user", "--preserve-credentials"] if os.geteuid() else [])]
        for each in served.iterdir():
            ask = [*inside, "curl", "-sf", "--noproxy", "*", "-o", os.devnull,
                   f"http://127.0.0.1:{port}/buildid/{build_id(each)}/debuginfo"]
            wait_until(lambda: subprocess.call(ask) == 0, "debuginfod to scan")
        stderr = case.assert_named(tmp_path, env=through(tmp_path, port), inside=inside)
    assert "downloading debug information for hoard (" in stderr and "\r" not in stderr
    assert case.assert_named(tmp_path, env=through(tmp_path, free_port())) == ""


@contextlib.contextmanager
def serving(body, status=200, may_finish=lambda: True):
    """A server with one answer to everything. Yields its port, and the paths asked for."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:1000])
            wait_until(may_finish)
            self.wfile.write(body[1000:])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port, paths
        server.shutdown()


@pytest.mark.parametrize("status", [200, 404], ids=["another_build", "nothing"])
def test_a_server_is_asked_only_for_what_is_missing_and_is_not_trusted(case, tmp_path, status):
    hoard("-Wl,--build-id=uuid")(tmp_path / "other")
    with serving((tmp_path / "other").read_bytes(), status) as (port, paths):
        case.assert_named(tmp_path, "--debug-dir", case.whole, env=through(tmp_path, port))
        assert paths == []
        named, stderr = name(tmp_path, case.heap, env=through(tmp_path, port))
    assert paths == [f"/buildid/{build_id(case.whole)}/debuginfo"]
    assert stacks(named) == stacks(Profile.read(case.heap))
    assert f"no debug file was found for hoard (build id {build_id(case.whole)})" in stderr


@pytest.mark.parametrize("listens, cause", [(False, "refused"), (True, "too little in 1 s")])
def test_a_server_that_is_down_or_silent_costs_one_line(case, tmp_path, listens, cause):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        result = run_tool(case.heap,
                          env=through(tmp_path, server.getsockname()[1], DEBUGINFOD_TIMEOUT="1"))
    [line] = result.stderr.splitlines()
    assert cause in line and top_rows(result.stdout)
    with serving(case.whole.read_bytes()) as (port, _):
        case.assert_named(tmp_path, env=through(
            tmp_path, port, DEBUGINFOD_URLS=f'"127.0.0.1:{port}/"\r'))


def test_a_slow_download_shows_its_progress_on_a_terminal(case, tmp_path, cleanup):
    ours, theirs = (cleanup.enter_context(open(end, "r+b", buffering=0)) for end in pty.openpty())
    shown = bytearray()

    def has_shown(pattern):
        if select.select([ours], [], [], 0)[0]:
            shown.extend(ours.read(4096))
        return re.search(pattern, shown)

    with serving(case.whole.read_bytes(), may_finish=lambda: has_shown(b"1000B of ")) as (port, _):
        subprocess.run([TOOL, case.heap], env=through(tmp_path, port), stderr=theirs,
                       stdout=subprocess.DEVNULL, check=True)
    wait_until(lambda: has_shown(b"1000B of .*\r\033\\[K$"), "the line to be erased")
