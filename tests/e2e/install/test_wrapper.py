"""scripts/pprofshim: it sets up the preload and is otherwise invisible."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import LIBRARY, ROOT, build_host, free_port, unprivileged
from support.packaged import VERSION, WRAPPER, assert_main_job, unshare

ENVIRONMENT = {"PATH": os.environ["PATH"], "PPROF_ADDR": "off"}


def install_in(directory):
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(LIBRARY, directory)
    return Path(shutil.copy(WRAPPER, directory))


@pytest.fixture
def wrapper(public_path):
    return install_in(public_path / "shim")


def run(*command, env=None, **options):
    return subprocess.run(command, env=ENVIRONMENT | (env or {}), capture_output=True, text=True,
                          timeout=60, **options)


def environment_after(*command, **options):
    result = run(*command, shutil.which("env"), "-0", **options)
    assert (result.returncode, result.stderr) == (0, "")
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0")[:-1])


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"], ["busybox", "sh"]], ids=" ".join)
def test_arguments_and_values_arrive_unchanged(wrapper, shell):
    words = ["", "two words", "it's", '"', "*", "$HOME", "`id`", "a\nb\n", "--dir", "\\n"]
    result = run(*shell, wrapper, "--", "printf", "%s|", *words)
    assert (result.stdout, result.stderr) == ("|".join(words) + "|", "")
    value = " ".join(words)
    assert environment_after(*shell, wrapper, "--exclude", value)["PPROF_EXCLUDE"] == value


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"], ["busybox", "sh"]], ids=" ".join)
def test_options_work_as_typed(wrapper, shell):
    (wrapper.parent / "libpprofshim.so").unlink()
    for words, name, meant in [
            (["--dir=~/out"], "DIR", "/home/me/out"), (["--dir", ' "/a b"\r'], "DIR", "/a b"),
            (["--tls-key='key'"], "TLS_KEY", "/usr/key"), (["--dir", "\r"], "DIR", ""),
            (["--addr=unix:here"], "ADDR", "unix:/usr/here"),
            (["--addr=unix:@a"], "ADDR", "unix:@a"),
            (["--sigquit", "on"], "SIGQUIT", "on"), (["--sigquit", "off"], "SIGQUIT", "off")]:
        result = run(*shell, wrapper, *words, "printenv", "PPROF_" + name, cwd="/usr",
                     env={"HOME": "/home/me"})
        assert result.stdout == meant + "\n", words


def test_only_the_preload_is_added_to_the_environment(wrapper):
    own_names = re.findall(r"\b([a-z_]+)=", WRAPPER.read_text())
    given = dict.fromkeys(own_names, "the host's") | {"PWD": "/"}
    assert "version" in given
    after = environment_after(wrapper, env=given, cwd="/")
    assert after == ENVIRONMENT | given | {"LD_PRELOAD": f"{wrapper.parent}/libpprofshim.so"}


def test_pid_input_status_and_signals_are_the_programs_own(wrapper, launch):
    assert run(wrapper, "sh", "-c", "read status; exit $status", input="42\n").returncode == 42
    host = launch(wrapper, "sh", "-c", "echo $$; read line", shim=False)
    assert int(host.read_line()) == host.pid
    host.popen.send_signal(signal.SIGTERM)
    assert host.finish() == -signal.SIGTERM
    assert run(wrapper, "no-such-program").returncode == 127


def test_every_option_sets_a_variable_that_the_library_reads_and_the_manual_explains(wrapper):
    options = re.findall(r"^  --([a-z-]+)", run(wrapper, "--help").stdout, re.MULTILINE)
    assert {"addr", "dir", "heap-rate"} <= set(options)
    manual = run("man", "-l", "--warnings", ROOT / "docs/pprofshim.1")
    assert manual.stderr == ""
    # Without the library beside it, so that nothing acts on these values.
    (wrapper.parent / "libpprofshim.so").unlink()
    for option in options:
        name = "PPROF_" + option.upper().replace("-", "_")
        for form in [f"--{option}=/x"], [f"--{option}", "/x"]:
            is_switch = form[0] in ("--sigquit", "--summary")
            words, value = (form[:1], "on") if is_switch else (form, "/x")
            assert run(wrapper, *words, "printenv", name).stdout == value + "\n"
        assert name.encode() + b"\0" in LIBRARY.read_bytes()
        assert f"--{option}" in manual.stdout


@pytest.mark.parametrize("words, cause", [
    ([], "no command"), (["--addr", ":1"], "no command"), (["--dir"], "--dir needs a value"),
    (["--dir", "--", "true"], "--dir needs a value"), (["--hz=1", "true"], "unknown option --hz"),
    (["-x", "true"], "unknown option -x"), (["--addr ADDRESS", "1", "true"], "unknown option")])
def test_a_mistake_in_the_options_is_named(wrapper, words, cause):
    result = run(wrapper, *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"pprofshim: {cause}") and result.stderr.count("\n") == 1


def test_the_wrapper_and_the_index_show_one_version(wrapper, launch):
    assert run(wrapper, "--version").stdout == f"pprofshim {VERSION}\n"
    assert VERSION in launch("cat").get().text


def test_ours_goes_once_and_ahead_of_an_existing_preload(wrapper):
    after = environment_after(wrapper, wrapper, env={"LD_PRELOAD": "libjemalloc.so.2 libm.so.6"})
    assert after["LD_PRELOAD"] == f"{wrapper.parent}/libpprofshim.so:libjemalloc.so.2:libm.so.6"


def test_the_library_is_found_through_a_link_a_relative_path_and_the_search_path(wrapper, tmp_path):
    (tmp_path / "link").symlink_to(wrapper)
    searched = {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
    for after in (environment_after(tmp_path / "link"),
                  environment_after("shim/pprofshim", cwd=wrapper.parents[1]),
                  environment_after("/bin/sh", "pprofshim", cwd=wrapper.parent),
                  environment_after("pprofshim", env=searched),
                  environment_after(wrapper, env={"PATH": "/nothing-but-a-shell"})):
        assert after["LD_PRELOAD"] == f"{wrapper.parent}/libpprofshim.so"


def test_a_directory_with_a_space_in_its_name_works(tmp_path, launch):
    wrapper = install_in(tmp_path / "my tools")
    assert_main_job(launch(wrapper, build_host("packaged.c"), shim=False))


def test_a_missing_library_is_named_and_the_program_runs(wrapper):
    (wrapper.parent / "libpprofshim.so").unlink()
    result = run(wrapper, "echo", "ran")
    assert result.stdout == "ran\n" and "libpprofshim.so is not in" in result.stderr
    assert run(wrapper, "--log", "off", "true").stderr == ""


@pytest.mark.parametrize("flags, compiler, reason", [
    (["-static"], None, "statically linked"), (["-static-pie"], None, "statically linked"),
    ([], "musl-gcc", "built for another libc")])
@pytest.mark.parametrize("as_interpreter", [False, True])
def test_a_program_that_cannot_be_profiled_runs_with_the_reason(wrapper, launch, tmp_path, flags,
                                                                compiler, reason, as_interpreter):
    program = command = build_host("packaged.c", *flags, compiler=compiler)
    if as_interpreter:
        command = tmp_path / "script"
        command.write_text(f"#! {program} -x\n")
        command.chmod(0o755)
    host = launch(wrapper, command, shim=False)
    host.expect("ready")
    assert str(program) in host.stderr and reason in host.stderr and host.stderr.count("\n") == 1


def test_the_fewest_descriptors_that_a_shell_can_start_with_are_enough(wrapper):
    result = run("prlimit", "--nofile=11", wrapper, "printenv", "LD_PRELOAD")
    assert result.stderr == "" and "libpprofshim.so" in result.stdout


def test_a_setuid_program_runs_with_the_reason(wrapper):
    result = run(wrapper, "mount", "--version", cwd="/", **unprivileged())
    assert result.returncode == 0 and "setuid" in result.stderr


def test_dir_is_all_that_a_short_program_needs_even_if_it_changes_directory(wrapper, tmp_path):
    result = run(wrapper, "--dir", "out", "env", "--chdir=/", "true", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    written = {path.name.split("-")[0] for path in (tmp_path / "out").glob("*.pb.gz")}
    assert written >= {"cpu", "heap"}


def test_it_works_as_pid_1(wrapper, launch):
    host = launch(*unshare("--pid", "--fork", "--mount-proc"), wrapper, "--",
                  build_host("packaged.c"), shim=False)
    assert assert_main_job(host) == 1


@pytest.mark.parametrize("wrapper_first", [True, False])
def test_it_works_on_either_side_of_setpriv(wrapper, launch, wrapper_first):
    change = ["--reuid=65534", "--regid=65534", "--clear-groups"] if unprivileged() else []
    program = shutil.copy(build_host("packaged.c"), wrapper.parent)
    port = free_port()
    steps = [wrapper, f"--addr={port}"], ["setpriv", "--no-new-privs", *change]
    first, second = steps if wrapper_first else reversed(steps)
    host = launch(*first, *second, program, shim=False, port=port, cwd="/",
                  env={"PPROF_ADDR": None})
    assert assert_main_job(host) == host.pid
    assert host.status("Uid") == unprivileged().get("user", os.geteuid())
