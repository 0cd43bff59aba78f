"""pprofshim-report on files, directories and bundles: what it reads, prints and writes."""

import base64
import contextlib
import functools
import gzip
import http.server
import os
import pty
import re
import resource
import shutil
import subprocess
import tarfile
import threading

import pytest

from support import ROOT, Process, Profile, build_host, pprof, wait_until
from support.pages import compare_with_file
from support.tool import TOOL, refusal, report, run_tool, top_rows
from support.wire import Maker

MIB = 1 << 20
EVERY_BYTE = {"PPROF_HEAP_RATE": "1"}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """What a gallery gave, before and after it freed 24 MiB and leaked 8."""
    folder = tmp_path_factory.mktemp("saved")
    with Process(build_host("gallery.c"), env=EVERY_BYTE) as host:
        host.expect("ready")
        assert host.ask("deep") == "done"
        for name, route in [("heap.pb.gz", "heap"), ("wall.pb.gz", "wall?seconds=0.3"),
                            ("text", "heap?debug=1"), ("trace", "trace?seconds=0.1"),
                            ("page", "heap?format=flame"), ("bundle.tar.gz", "bundle")]:
            (folder / name).write_bytes(host.get(route).body)
        assert host.ask("change") == "done"
        (folder / "later").write_bytes(host.get("heap").body)
    return folder


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """The PPROF_DIR of a shell that ran family.c."""
    out = tmp_path_factory.mktemp("family")
    with Process("sh", "-c", '"$0"; true', build_host("family.c"),
                 env=EVERY_BYTE | {"PPROF_DIR": out, "PPROF_ADDR": "off"}) as job:
        assert job.finish() == 0
    return out


def rows(text):
    """Whether pprof marks a row as inlined depends on which other rows it shows."""
    return top_rows(re.sub(r" \((partial-)?inline\)$", "", text, flags=re.MULTILINE))


def titles(text):
    return re.findall(r"^== (.*) ==$", text, re.MULTILINE)


def merged(*arguments):
    """The profile that --output writes."""
    return Profile.unpack(subprocess.check_output([TOOL, "--output", "-", *arguments]))


def holders(profile, column=None):
    return {name: size // MIB for name, size in profile.flat(column).items() if size >= MIB}


@pytest.mark.parametrize("regex", [
    "load_", r"^(?:first|third)\w*$", r"(?i)LOAD_[\w\-]{5}$", r"gallery\.c", r"[\[\]]|leak|descend",
    r"/libc\.so\.\d"])
def test_focus_gives_the_rows_of_pprof(saved, regex):
    for flags in ([], ["-lines", "-cum"]):
        arguments = ["-focus", regex, *flags, saved / "heap.pb.gz", saved / "later"]
        expected = rows(pprof("-top", "-symbolize=none", *arguments))
        assert expected and rows(report(*arguments)) == expected


def test_focus_takes_a_name_as_the_table_shows_it(tmp_path):
    names = ["main.(*T).M", "app+0x1a20", "operator()", "f(int", "ab"]
    maker = Maker()
    for name in names:
        maker.sample([name], 1, 10**7)
    path = maker.save(tmp_path / "names")
    for name in names:
        assert [row.name for row in rows(report("--focus", name, path))] == [name]
    assert "not a regular expression" in run_tool("--focus", names[0], path).stderr
    assert "matches no" in refusal("--focus", "a.+?b", path)


def test_words_are_taken_as_pprof_a_shell_or_a_crlf_script_leaves_them(saved, tmp_path):
    path = shutil.copy(saved / "later", tmp_path / "a b")
    plain, three = report(path), report("--top=3", path)
    for words in (["-top", path], [path, "-top"], ["-text", path], [f"{path}\r"], [f"'{path}'"],
                  ["~/a b"]):
        assert report(*words, env={"HOME": tmp_path}) == plain
    for words in (["-top", "3"], ["-top", "-nodecount=3"], ["--top", "3\r"]):
        assert report(path, *words) == three
    assert report("-diff_base", path, path, "--cum\r") == report("--base", path, "--cum", path)
    report(path, "--html=~/page.html\r", env={"HOME": tmp_path})
    assert (tmp_path / "page.html").exists()


def test_a_terminal_gets_25_rows_and_a_pipe_those_of_pprof(saved):
    path = saved / "heap.pb.gz"
    ours, theirs = pty.openpty()
    text = b""
    with subprocess.Popen([TOOL, path], stdout=theirs), contextlib.suppress(OSError):
        os.close(theirs)
        while True:
            text += os.read(ours, MIB)
    os.close(ours)
    assert len(rows(text.decode())) == 25
    assert 25 < len(rows(report(path))) < len(rows(report("--top", "all", path)))
    assert rows(report("--top", "all", path)) == rows(pprof("-top", "-nodefraction=0", path))


def test_a_file_may_be_plain_or_compressed_twice_or_a_pipe(saved):
    path = saved / "later"
    packed = path.read_bytes()
    plain = gzip.decompress(packed)
    for data in (packed, plain, gzip.compress(packed), packed + bytes(100),
                 gzip.compress(plain[:99]) + gzip.compress(plain[99:])):
        assert report("-", input=data) == report(path)
    assert subprocess.check_output(["bash", "-c", '"$0" <(cat "$1")', TOOL, path],
                                   text=True) == report(path)


def test_idle_threads_are_left_out_unless_asked_for(saved):
    path = saved / "wall.pb.gz"
    assert "spin_first" not in report(path) and "--idle shows them" in report(path)
    assert rows(report("--idle", path)) == rows(pprof("-top", path))
    assert "spin_first" in merged(path).cumulative()


def test_a_directory_counts_each_byte_once_across_fork_and_exec(family):
    for index in ("heap", "allocs", "peak", "alloc_space"):
        assert holders(merged("--sample-index", index, family)) == {
            "parent_holds": 32, "child_holds": 8, "successor_holds": 4}
    text = report(family)
    assert titles(text)[:4] == ["cpu", "heap", "allocs", "peak"]
    assert re.search(r"By process: family \(2 processes\) [\d.]+%, sh \(pid \d+\)", text)
    assert "may not have held this all at one time" in text
    assert re.search("No samples:.* mutex", text)
    assert rows(report("--sample-index=cpu", family)) == rows(pprof("-top", *family.glob("cpu-*")))


def test_process_takes_a_name_or_a_pid(family):
    whole = merged("--sample-index", "heap", family)
    [child] = whole.where("child_holds").by_label("pid")
    assert holders(merged("--sample-index", "heap", "--process", str(child), family)) == {
        "parent_holds": 32, "child_holds": 8}
    assert re.search(rf"By process: family \(pid \d+\) 81.\d+%, family \(pid {child}\) 18.\d+%",
                     report("--sample-index", "allocs", "--process", "fam*", family))
    shell = merged("--sample-index", "allocs", "--process", "S?", family)
    assert list(shell.by_label("process")) == ["sh"]
    assert re.search('no process matches "node".* family', refusal("--process", "node", family))


def test_the_stripped_programs_of_a_job_share_one_comment(launch, tmp_path):
    settings = EVERY_BYTE | {"PPROF_DIR": tmp_path}
    assert launch("sh", "-c", "ls / | sort", env=settings, wait=False).finish() == 0
    [comment] = re.findall(".* is stripped.*", report("--sample-index", "allocs", tmp_path))
    assert {"ls", "sort"} <= set(re.findall(r"\w+", comment))
    assert "ls: ls" not in report("--sample-index", "allocs", "--process", "ls", tmp_path)


def test_an_empty_profile_says_why(launch, tmp_path):
    settings = {"PPROF_DIR": tmp_path, "PPROF_CPU_HZ": "0"}
    assert launch(build_host("family.c"), "again", env=settings, wait=False).finish() == 0
    assert re.search(r"No samples: cpu.*\n# cpu: .* off", report(tmp_path))


def test_of_running_totals_only_the_latest_count(launch, tmp_path):
    host = launch(build_host("gallery.c"),
                  env=EVERY_BYTE | {"PPROF_DIR": tmp_path, "PPROF_INTERVAL": "1s"})
    host.expect("ready")
    wait_until(lambda: len(list(tmp_path.glob("heap-*"))) >= 2)
    assert host.ask("change") == "done" and host.finish() == 0
    for sources in ([tmp_path], sorted(tmp_path.glob("heap-*"))):
        held = holders(merged("--sample-index", "inuse_space", *sources))
        assert (held["leak"], held["load_index"], held.get("load_cache")) == (8, 6, None)
        assert holders(merged("--sample-index", "allocs", *sources))["load_cache"] == 24


def test_older_files_get_their_labels_from_their_names(family, tmp_path):
    for path in family.glob("heap-*"):
        pprof("-proto", "-taghide=pid|process", f"-output={tmp_path / path.name}", path)
        plain = gzip.decompress((tmp_path / path.name).read_bytes())
        (tmp_path / path.name).write_bytes(gzip.compress(plain.replace(b"# run ", b"# old ")))
    [child] = merged("--sample-index", "heap", family).where("child_holds").by_label("pid")
    assert merged("--process", "family", tmp_path).where(
        "child_holds", pid=child, process="family").total() == 8 * MIB


def test_strangers_in_a_directory_are_ignored_and_a_crash_is_mentioned(family, saved, tmp_path):
    out = shutil.copytree(family, tmp_path / "out")
    (out / "notes.md").write_text("hello")
    (out / ".pprofshim-0123456789abcdef").write_bytes(b"\x1f\x8b")
    (out / "folder").mkdir()
    os.mkfifo(out / "cpu-1-20260314T093000.250Z.pb.gz")
    shutil.copy(saved / "heap.pb.gz", out)
    assert report(out) == report(family)
    crash = out / "crash-7-20260314T093000.250Z.txt"
    crash.write_text("SIGSEGV")
    assert report(out) == f"A process crashed: see {crash}\n\n" + report(family)
    assert report(*family.iterdir()) == report(family)
    assert report(*family.glob("[ch]*"), crash).startswith("A process crashed")
    assert "crash" in refusal(crash)


def test_a_bundle_reads_the_same_however_it_is_packed(saved, tmp_path):
    expected = report(saved / "bundle.tar.gz")
    assert {"heap", "allocs", "peak", "goroutine"} <= set(titles(expected))
    assert "last-minute" not in "".join(titles(expected))
    assert all(len(rows(part)) <= 10 for part in expected.split("\n== "))
    folder = tmp_path / ("long" * 24)
    folder.mkdir()
    subprocess.check_call(["tar", "-xf", saved / "bundle.tar.gz", "-C", folder])
    assert report(folder) == report(*folder.iterdir()) == expected
    (folder / "._heap.pb.gz").write_text("what macOS adds")
    for command in (["tar", "-cz"], ["tar", "-c", "--format=pax"], ["tar", "-c", "--format=ustar"],
                    ["bsdtar", "-cz"], ["bsdtar", "-c", "--format=pax"], ["busybox", "tar", "-c"]):
        for place, name in ((tmp_path, folder.name), (folder, ".")):
            packed = subprocess.check_output([*command, "-f", "-", name], cwd=place)
            assert report("-", input=packed) == expected, command


def test_sample_index_picks_the_profile_and_the_column(saved):
    bundle = saved / "bundle.tar.gz"
    for index, title, column in [
            ("cpu", "cpu", "cpu"), ("alloc_space", "allocs", "alloc_space"),
            ("inuse_objects", "heap", "inuse_objects"), ("Peak", "peak", "inuse_space"),
            ("mutex", "mutex", "delay"), ("block:contentions", "block", "contentions"),
            ("last-minute-wall", "last-minute-wall", "time")]:
        assert re.match(f"== {title} ==\n.*{column}: ", report("--sample-index", index, bundle))
    assert re.search("cpu, .*peak, .*mutex, .*alloc_space, .*delay",
                     refusal("--sample-index", "x", bundle))
    assert "Choose a profile" in refusal("--sample-index", "1", bundle)
    assert "inuse_space" in refusal("--sample-index", "cpu", saved / "later")
    assert report("-sample_index=1", saved / "later") == report(
        "--sample-index=allocs", saved / "later")


def test_output_has_every_row_and_pprof_opens_it(gallery, tmp_path):
    host = gallery()
    assert host.ask("fan") == "done"
    parts = [tmp_path / "before", tmp_path / "after"]
    parts[0].write_bytes(host.get("heap").body)
    assert host.ask("deep") == "done"
    parts[1].write_bytes(host.get("heap").body)
    output = tmp_path / "sum.pb.gz"
    report("--output", output, "--sample-index", "alloc_objects", *parts)
    assert rows(pprof("-top", "-lines", "-nodefraction=0", output)) == rows(
        pprof("-top", "-lines", "-nodefraction=0", "-alloc_objects", *parts))
    assert sorted(tmp_path.iterdir()) == sorted([output, *parts])


def test_a_write_that_fails_leaves_the_old_file(saved, tmp_path):
    source, old = saved / "later", tmp_path / "old"
    old.write_text("old")
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    for option in ("--output", "--html"):
        assert "File too large" in refusal(option, old, source, preexec_fn=limit)
        assert "No space left" in refusal(option, "/dev/full", source)
        assert "No such file" in refusal(option, tmp_path / "missing/new", source)
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"
    with open("/dev/full", "w") as full:
        result = subprocess.run([TOOL, source], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "No space left" in result.stderr


def test_it_needs_little_stack_memory_or_descriptors(family):
    limits = ["prlimit", f"--stack={96 << 10}", f"--as={64 * MIB}", "--nofile=5"]
    assert report(family, inside=limits) == report(family)


def test_a_reader_that_has_had_enough_is_no_error(saved):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([TOOL, saved / "later"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_the_page_needs_no_server_and_compares_with_a_file(saved, browser, tmp_path, cleanup):
    asked = []

    class Store(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    store = cleanup.enter_context(http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Store, directory=tmp_path)))
    threading.Thread(target=store.serve_forever, daemon=True).start()
    cleanup.callback(store.shutdown)
    page = tmp_path / "page.html"
    report("--html", page, saved / "later")
    for address in (page.as_uri(), f"http://127.0.0.1:{store.server_port}/page.html"):
        browser.open(address)
        assert browser.figures()["leak"] == (8 * MIB, 8 * MIB) and not browser.text("#refresh")
        compare_with_file(browser, saved / "heap.pb.gz")
        wait_until(lambda: "load_cache" in browser.figures())
        assert browser.figures()["load_cache"] == (-24 * MIB, -24 * MIB)
        assert browser.complaints() == []
    assert asked == ["/page.html"]


def tar_of(name, data, size=None):
    member = tarfile.TarInfo(name)
    member.size = len(data) if size is None else size
    return member.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512 + 1024)


def test_bad_input_is_refused_by_name_and_cause(saved, tmp_path):
    packed, bundle = (saved / "later").read_bytes(), (saved / "bundle.tar.gz").read_bytes()
    bomb = gzip.compress(bytes(MIB)) * 4096
    for data, cause in [
            (b"", "is empty"), (packed[:-9], "is cut short"), (bundle[:2000], "is cut short"),
            (gzip.decompress(packed)[:-3], "cut short"),
            (packed[:40] + b"\r" + packed[40:], "damaged gzip"),
            (gzip.decompress(bundle)[:-1024], "tar archive that is cut short"),
            (tar_of("cpu.pb.gz", packed, 1 << 32), "tar archive that is cut short"),
            (tar_of("cpu.pb.gz", packed, 1 << 62), "damaged tar"),
            (tar_of("cpu.pb.gz", packed, 5), "damaged tar"),
            (tar_of("\x1b[2J\u202e/cpu.pb.gz", packed[:-9]), "/cpu.pb.gz is cut short"),
            (tar_of("notes.txt", b"hello"), "has no file named like"),
            (bomb, "the limit is 256 MiB"), (tar_of("cpu.pb.gz", bomb), "the limit is 256 MiB"),
            (b"\n<!DOCTYPE html><title>502</title>", "is a web page"),
            (b"HTTP/1.1 200 OK\r\n\r\n" + packed, "text before its gzip data"),
            (packed.decode(errors="replace").encode(), "UTF-8 text"),
            (base64.b64encode(packed), "base64"),
            (packed.replace(b"\n", b"\r\n"), "leave out the -t"),
            (b"The token is missing\n", "It starts: The token is missing"),
            ("heap".encode("utf-16"), "UTF-16"),
            ((saved / "text").read_bytes(), "debug=1"),
            ((saved / "trace").read_bytes(), "is a trace"),
            ((saved / "page").read_bytes(), "is a web page"), (TOOL.read_bytes(), "is a program")]:
        (tmp_path / "input").write_bytes(data)
        message = refusal(saved / "later", tmp_path / "input")
        assert str(tmp_path / "input") in message and cause in message
        assert message[:-1].isprintable()
    (tmp_path / "empty").mkdir()
    assert "it is empty" in refusal(tmp_path / "empty")
    assert "missing: No such file" in refusal(tmp_path / "missing")
    assert "/dev/zero is too large" in refusal("/dev/zero")


def test_a_mistake_on_the_command_line_is_named(saved, family):
    for words, cause in [
            (["--focus", "load("], "not a regular expression"), (["--focus", r"(a)\1"], "escape"),
            (["--focus", "((a{200}){200}){200}"], "too large"),
            (["--focus", "nowhere"], "matches no"), (["--base", ""], "name is empty"),
            (["--base", *family.glob("cpu-*")], "--base takes one source"),
            (["--top", "-1"], "--top takes"), (["--fail-above", "5"], "needs --base"),
            (["--flame"], "--flame is not an option"),
            (["--html", saved / "heap.pb.gz"], "--html takes"),
            (["--output", next(family.iterdir())], "--output takes")]:
        assert cause in refusal(*words, saved / "later")
    assert "name a profile" in refusal()
    manual = (ROOT / "docs/pprofshim-report.1").read_text().replace("\\-", "-")
    assert set(re.findall(r"--[a-z-]+", report("--help"))) == set(re.findall(r"--[a-z-]+", manual))
