"""Functions that share a name have a row each, under a name that no other sample changes."""

import subprocess

import pytest

from support import HOSTS, ROOT, build_host, pprof
from support.hosts import NATIVE_FLAGS
from support.known import MIB, Known
from support.runtimes import PYTHONS, Scenes

FIRST = {"encode<Json>": 21, "Store::Store(int)": 23, "Store::put(int) const": 25,
         "Store::flush": 27, "work (namesakes.cc)": 28, "parse (namesakes.cc)": 30}
SECOND = {"encode<Proto>": 22, "Store::Store(double)": 24, "Store::put(double)": 26,
          "work (namesakes_other.cc)": 29, "parse": 31}


def sizes(host, query=""):
    rows = host.profile("heap" + query).flat().items()
    return {name: size // MIB for name, size in rows if size > 20 * MIB}


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []), ("g++", ["-g0"]), ("clang++", ["-fuse-ld=lld"])], ids=["gcc", "no -g", "clang"])
def test_a_name_is_the_same_before_and_after_its_namesake_has_a_sample(compiler, flags):
    with Known(build_host("known/namesakes.cc", *flags, compiler=compiler)) as host:
        host.play("first")
        before = sizes(host)
        host.play("second")
        after = sizes(host)
    assert before.items() >= FIRST.items()
    assert after.items() >= (before | SECOND).items()
    if "-g0" not in flags:
        assert sorted(after.values()) == list(range(21, 35))


def test_exported_overloads_of_a_stripped_program_are_told_apart():
    flags = ["-fno-ipa-sra", "-fno-ipa-cp", "-rdynamic", "-s"]
    with Known(build_host("known/namesakes.cc", *flags)) as host:
        host.play("first")
        assert sizes(host).items() >= {"Store::put(int) const": 25, "Store::flush": 27}.items()


def test_namesakes_are_found_among_very_many_symbols(tmp_path):
    (tmp_path / "many.s").write_text('.section .note.GNU-stack, ""\n.text\n' + "".join(
        f".globl f{n}\n.type f{n}, %function\nf{n}: nop\n" for n in range(300_000)))
    subprocess.run(["c++", *NATIVE_FLAGS, HOSTS / "known/namesakes.cc", tmp_path / "many.s",
                    HOSTS / "known/namesakes_other.cc", "-o", tmp_path / "many"],
                   cwd=ROOT, check=True)
    with Known(tmp_path / "many") as host:
        host.play("first", "second")
        assert sizes(host).items() >= (FIRST | SECOND).items()


def test_two_builds_differ_only_by_the_work_that_was_added(tmp_path):
    for name, flags, scenes in ("old", [], ["first"]), ("new", ["-DMOVED"], ["first", "second"]):
        with Known(build_host("known/namesakes.cc", *flags)) as host:
            host.play(*scenes)
            (tmp_path / name).write_bytes(host.get("heap").body)
    table = pprof("-top", "-unit=MB", "-diff_base", tmp_path / "old", tmp_path / "new")
    changes = [float(row.split()[0].removesuffix("MB"))
               for row in table.partition("cum%\n")[2].splitlines()]
    assert sorted(round(change) for change in changes if abs(change) > 10) == sorted(
        [*SECOND.values(), 33, 34])


def test_two_closures_of_one_rust_function_have_a_row_each():
    with Known("library_users.rs") as host:
        host.play("closures")
        closure = "library_users::call_closures::{{closure}}"
        assert sizes(host) == {closure: 21, closure + "#2": 22}


@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_a_python_function_with_a_common_name_has_its_module(python, tmp_path):
    # So many globals need wider indexes in their dictionary.
    padding = "".join(f"name{number} = 0\n" for number in range(300))
    for package, size in ("polls", 21), ("blog", 22):
        (tmp_path / package).mkdir()
        (tmp_path / package / "views.py").write_text(
            f"{padding}def index(): return bytes({size} << 20)\n"
            f"def {package}_page(): return bytes({size + 10} << 20)\n")
    with Scenes(python, HOSTS / "runtimes/namesakes.py", env={"PYTHONPATH": tmp_path}) as host:
        host.play("polls")
        first = {"index (polls.views)": 21, "polls_page": 31, "index": 23}
        assert sizes(host) == first
        host.play("blog")
        assert sizes(host) == first | {"index (blog.views)": 22, "blog_page": 32}
