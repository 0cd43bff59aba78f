"""Our reading of debug information beside llvm-symbolizer's, over what compilers and linkers write.

These run build/symbolize, which `make test-e2e` builds.
"""

import collections
import json
import os
import random
import re
import shutil
import subprocess

import pytest

from support import BUILD, HOSTS, build_host, build_plugin

Line = collections.namedtuple("Line", "name system_name file line start_line caveat")
Source = collections.namedtuple("Source", "file line start_line")
LIBC = subprocess.getoutput("cc -print-file-name=libc.so.6")


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


def some_addresses(path, count):
    start, size = re.search(r" \.text +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", path).stdout
                            ).groups()
    code = range(int(start, 16), int(start, 16) + int(size, 16))
    return random.Random(1).sample(code, min(count, len(code)))


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def symbolize(path, addresses):
    """Each address's lines, and the peak of resident memory in KiB."""
    build_id = re.findall(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)
    result = run(BUILD / "symbolize", path, *build_id, input=as_input(addresses))
    answers = collections.defaultdict(list)
    for row in result.stdout.splitlines():
        address, *fields = row.split("\t")
        answers[int(address, 16)].append(Line(*fields))
    return answers, int(result.stderr.split()[1])


def source_of(file, line, start_line):
    # Under a relative compilation directory, llvm-symbolizer writes that directory twice.
    file = os.path.normpath(file) if file.startswith("/") else os.path.basename(file)
    return Source(file if int(line) else "", int(line), int(start_line))


def without_self_calls(sources):
    """gcc writes a function that it split as called from its own first line. We show it once."""
    return sources[:1] + [caller for callee, caller in zip(sources, sources[1:])
                          if not caller.line == caller.start_line == callee.start_line]


def assert_agrees(path, reference=None):
    addresses = some_addresses(path, 2000)
    ours, _ = symbolize(path, addresses)
    theirs = run("llvm-symbolizer", "--output-style=JSON", "--no-demangle", "-e", reference or path,
                 input=as_input(addresses)).stdout.splitlines()
    inlined = 0
    for address, row in zip(addresses, theirs, strict=True):
        lines, frames = ours[address], json.loads(row)["Symbol"]
        found = [source_of(line.file, line.line, line.start_line) for line in lines]
        wanted = [source_of(frame["FileName"], frame["Line"], frame["StartLine"])
                  for frame in frames]
        # gcc gives a lambda no first line, so we take its closure's.
        found = [entry._replace(start_line=0) if "{unnamed type" in line.name
                 and not other.start_line else entry
                 for entry, line, other in zip(found, lines, wanted + found[len(wanted):])]
        assert not lines[0].caveat or "(shared with " in lines[-1].name
        assert without_self_calls(found) == without_self_calls(wanted), hex(address)
        for line, frame in zip(lines[:-1], frames if found == wanted else []):
            name = frame["FunctionName"].removeprefix("__GI_").partition("<")[0]
            assert name.lstrip("_") in line.system_name, hex(address)
            inlined += 1
    assert inlined > 200


@pytest.mark.parametrize("compiler, flags", [
    ("g++", ""),
    ("g++", "-gdwarf-2 -gz -no-pie"),
    ("g++", "-gdwarf-4 -flto"),
    ("clang++", "-ffunction-sections -fuse-ld=lld"),
    ("clang++", "-gdwarf-4 -gdwarf64"),
])
def test_cpp_agrees_with_llvm(compiler, flags):
    assert_agrees(build_host("symbols/containers.cc", *flags.split(), compiler=compiler))


@pytest.mark.parametrize("compiler, version, packager", [
    ("g++", 5, None), ("g++", 4, None), ("clang++", 5, None), ("g++", 4, "dwp"),
    ("clang++", 5, "llvm-dwp")])
def test_split_dwarf_agrees_with_llvm_or_its_absence_is_told(tmp_path, compiler, version, packager):
    for source in ("seed", "containers"):
        run(compiler, "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-c",
            HOSTS / f"symbols/{source}.cc", cwd=tmp_path)
    program = tmp_path / "program"
    run(compiler, "seed.o", "containers.o", "-Wl,--unresolved-symbols=ignore-all", "-o", program,
        cwd=tmp_path)
    if packager:
        run(packager, "-e", program, "-o", "program.dwp", cwd=tmp_path)
        run("rm", *tmp_path.glob("*.dwo"))
    assert_agrees(program)
    run("rm", *tmp_path.glob("*.dw?"))
    answers, _ = symbolize(program, some_addresses(program, 50))
    assert any(".dwo or .dwp" in lines[0].caveat and lines[0].file for lines in answers.values())


def test_sections_that_zstd_compressed_agree_with_llvm(tmp_path):
    original = build_host("symbols/containers.cc", compiler="g++")
    run("objcopy", "--compress-debug-sections=zstd", original, tmp_path / "packed")
    assert_agrees(tmp_path / "packed", reference=original)


def test_minidebuginfo_gives_the_names_of_the_symbol_table(tmp_path):
    original = build_host("symbols/containers.cc", compiler="g++")
    for command in (["objcopy", "--only-keep-debug", original, "mini"], ["strip", "-g", "mini"],
                    ["xz", "mini"], ["strip", original, "-o", "stripped"],
                    ["strip", "-g", original, "-o", "whole"],
                    ["objcopy", "--add-section", ".gnu_debugdata=mini.xz", "stripped"]):
        run(*command, cwd=tmp_path)
    addresses = some_addresses(original, 500)
    ours, whole = (symbolize(tmp_path / name, addresses)[0] for name in ("stripped", "whole"))
    named = [each for each in addresses if not whole[each][0].name.startswith("whole+")]
    assert named and all(ours[each][0].name == whole[each][0].name for each in named)


def names_in(tmp_path, source, *flags, compiler="gcc"):
    run(compiler, "-O2", "-shared", "-fPIC", "-nostdlib", *flags, "-o", tmp_path / "made.so",
        "-x", "c++" if compiler == "g++" else "c", "-", input=source)
    answers, _ = symbolize(tmp_path / "made.so", some_addresses(tmp_path / "made.so", 100))
    return {lines[-1].name for lines in answers.values()}


def test_functions_that_the_linker_folded_say_so(tmp_path):
    source = "int alpha(int x) { return x * 7; } int gamma_(int x) { return x * 7; }"
    assert "alpha (shared with gamma_)" in names_in(
        tmp_path, source, "-ffunction-sections", "-fvisibility=hidden", "-fuse-ld=lld",
        "-Wl,--icf=all")


def test_a_symbol_of_over_4_kb_and_one_of_d_s_are_demangled(tmp_path):
    arguments = ", ".join(f"Tag<Colour({number}), {number}>" for number in range(400))
    source = f"""enum class Colour; template <Colour, int> struct Tag;
        namespace app {{ template <class...> struct Box {{ void open(); }};
        template <class... T> void Box<T...>::open() {{}} template struct Box<{arguments}>; }}
        void work() asm("_D3app4workFZv"); void work() {{}}"""
    assert {"app::Box::open", "app.work"} <= names_in(tmp_path, source, compiler="g++")


def test_rust_agrees_with_llvm():
    assert_agrees(build_host("symbols/containers.rs"))


def test_libc_s_debug_package_agrees_with_llvm():
    assert_agrees(LIBC)


def test_libc_s_write_is_one_frame_with_a_clean_path():
    start, size = re.search(r"(\w+) (\w+) . write@", run("nm", "-DS", LIBC).stdout).groups()
    answers, _ = symbolize(LIBC, range(int(start, 16), int(start, 16) + int(size, 16)))
    lines = {(line.name, line.file) for lines in answers.values() for line in lines}
    assert lines == {("write", "sysdeps/unix/sysv/linux/write.c")}


@pytest.mark.parametrize("form", [[], ["--dwarf-5"]], ids=["gnu", "dwarf5"])
def test_what_dwz_shared_is_found_and_its_absence_is_told(tmp_path, form):
    original = build_host("symbols/containers.cc", compiler="g++")
    for name in ("one", "two"):
        shutil.copy(original, tmp_path / name)
    run("dwz", *form, "-m", "shared", "one", "two", cwd=tmp_path)
    assert_agrees(tmp_path / "one", reference=original)

    (tmp_path / "shared").unlink()
    [[line]] = symbolize(tmp_path / "one", some_addresses(original, 1))[0].values()
    assert ".gnu_debugaltlink" in line.caveat

    run("strip", "--strip-debug", tmp_path / "one")
    [[line]] = symbolize(tmp_path / "one", some_addresses(original, 1))[0].values()
    assert not line.caveat


@pytest.mark.parametrize("field, value", [(0, 9), (8, 1 << 30)], ids=["unknown", "1GiB"])
def test_compression_that_can_t_be_read_leaves_the_symbols_and_is_told(tmp_path, field, value):
    library = shutil.copy(build_plugin("symbols/plugin.c", "-gz"), tmp_path)
    header = re.search(r"\.debug_info +\w+ +\w+ (\w+).* C ", run("readelf", "-SW", library).stdout)
    with open(library, "r+b") as file:
        os.pwrite(file.fileno(), value.to_bytes(4, "little"), int(header[1], 16) + field)
    address = int(re.search(r"(\w+) t hidden_first", run("nm", library).stdout)[1], 16)
    [line] = symbolize(library, [address])[0][address]
    assert line.name == "hidden_first" and "--decompress-debug-sections" in line.caveat


def test_a_lambda_that_gcc_gave_no_symbol_is_qualified():
    library = build_plugin("symbols/seed.cc", compiler="g++")
    answers, _ = symbolize(library, some_addresses(library, 2000))
    assert "shapes::measure()::{unnamed type#1}::operator()" in {
        line.name for lines in answers.values() for line in lines}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_discarded_code_gives_no_lines_to_what_lies_near_address_zero(compiler):
    program = build_host("symbols/containers.cc", "-ffunction-sections", "-Wl,--gc-sections",
                         "-Wl,-z,noseparate-code", compiler=compiler)
    source = (HOSTS / "symbols/containers.cc").read_text()
    first = 1 + source.partition("void discarded")[0].count("\n")
    answers, _ = symbolize(program, range(0, 0x4000, 3))
    own = {int(line.line) for lines in answers.values() for line in lines
           if line.file.endswith("containers.cc")}
    assert own and not own & set(range(first, first + 5))


@pytest.mark.parametrize("tools, flags", [
    ("", "-fcf-protection=none"), ("", "-fuse-ld=lld"), ("aarch64-linux-gnu-", "-O2")])
def test_stubs_are_named_as_objdump_names_them(tools, flags):
    library = build_plugin("symbols/plugin.c", flags, compiler=tools + "gcc")
    listing = run(tools + "objdump", "-d", library).stdout
    address = int(re.search(r"(\w+) <malloc@plt>:", listing)[1], 16) + 4
    assert symbolize(library, [address])[0][address][0].name == "malloc@plt"


def test_500_mb_of_debug_information_is_read_in_64_mb(tmp_path, monkeypatch):
    monkeypatch.setenv("ASK_ONCE", "1")
    unit, large = tmp_path / "unit.o", tmp_path / "large.so"
    run("g++", "-O2", "-g", "-fPIC", "-c", HOSTS / "symbols/containers.cc", "-o", unit)
    run("ld.lld", "-shared", "-z", "muldefs", *[unit] * 1400, "-o", large)
    try:
        assert large.stat().st_size > 500e6
        answers, peak = symbolize(large, some_addresses(large, 5000))
    finally:
        large.unlink()
    assert peak < 64 << 10
    # On a slow machine the time runs out, and then the answer must say so.
    placed = sum(bool(lines[0].file) for lines in answers.values())
    excused = sum("time to read" in lines[0].caveat for lines in answers.values())
    assert placed > 100 and placed + excused > 0.95 * len(answers)
