"""Builds the programs in tests/hosts/ when a test first asks for one.

A source names the flags and libraries that it always needs in a line of its own:

    // build: -fexceptions -ljemalloc

A test adds those of a variant as arguments. Each variant gets its own directory, so a program
always has its source's name.
"""

import fcntl
import hashlib
import os
import re
import shlex
import subprocess

from .paths import BUILD, HOSTS, ROOT

OUTPUT = BUILD / "hosts"
NATIVE_FLAGS = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread", "-I."]


def build_host(source, *flags, compiler=None):
    """The program built from tests/hosts/`source`: C, C++, Rust, Go, or Java (for `java -jar`)."""
    source = HOSTS / source
    name = source.stem + (".jar" if source.suffix == ".java" else "")
    return _build(source, name, flags, compiler)


def build_plugin(source, *flags, compiler=None):
    """The shared library built from a C or C++ source, as libNAME.so."""
    source = HOSTS / source
    return _build(source, f"lib{source.stem}.so", ("-shared", "-fPIC", *flags), compiler)


def _commands(source, output, flags, compiler):
    def tool(variable, default):
        return shlex.split(compiler or os.environ.get(variable) or default)

    if source.suffix == ".rs":
        return [[*tool("RUSTC", "rustc"), "--edition=2021", "-O", "-g", source, *flags,
                 "-o", output]]
    if source.suffix == ".go":
        uses_c = 'import "C"' in source.read_text()
        return [["env", f"CGO_ENABLED={uses_c:d}", "CC=" + shlex.join(tool("CC", "cc")),
                 "go", "build", *flags, "-o", output, source]]
    if source.suffix == ".java":
        classes = output.parent / "classes"
        return [["javac", *flags, "-d", classes, source],
                ["jar", "cfe", output, source.stem, "-C", classes, "."]]
    driver = tool("CC", "cc") if source.suffix == ".c" else tool("CXX", "c++")
    return [[*driver, *NATIVE_FLAGS, source, *flags, "-ldl", "-o", output]]


def _build(source, name, flags, compiler):
    own = re.findall(r"^// build: (.*)$", source.read_text(), re.MULTILINE)
    flags = [*shlex.split(" ".join(own)), *map(str, flags)]
    recipe = repr(_commands(source, OUTPUT / name, flags, compiler))
    directory = OUTPUT / f"{source.stem}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    directory.mkdir(parents=True, exist_ok=True)
    output, stamp = directory / name, directory / "stamp"
    inputs = [source, *HOSTS.rglob("*.h"), *filter(os.path.isfile, flags)]
    version = repr(sorted(os.stat(path).st_mtime_ns for path in inputs))
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (output.exists() and stamp.exists() and stamp.read_text() == version):
            for command in _commands(source, output, flags, compiler):
                result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
                assert result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stderr}"
            stamp.write_text(version)
    return output
