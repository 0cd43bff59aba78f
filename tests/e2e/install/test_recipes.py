"""Runs the commands of docs/recipes.md as they are written."""

import os
import re
import subprocess
import time

from support import BUILD, ROOT, build_host, free_port
from support.known import Known
from support.store import Store

WITHOUT_GO = {"PATH": f"{ROOT}/scripts:{BUILD}:/usr/bin:/bin", "GOROOT": "/nonexistent"}


def assert_recipe_works(title, host=None, directory=None, env=None):
    """Each command must print the last name of each row that the page shows. It must succeed,
    unless the page shows that it fails."""
    section = (ROOT / "docs/recipes.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", section, re.MULTILINE)
    assert steps
    env = os.environ | {"PPROF_ADDR": f"127.0.0.1:{free_port()}"} | (env or {})
    for command, shown in steps:
        result = subprocess.run(["sh", "-c", f"url={host.url()[:-1] if host else ''}; {command}"],
                                cwd=directory, env=env, capture_output=True, text=True, timeout=60)
        assert result.returncode == shown.startswith("FAIL"), result.stderr
        printed = result.stderr if "--summary" in command else result.stdout
        assert printed or re.search(r" (-o|--dir|--html) ", command), result.stderr
        for row in shown.splitlines():
            verdict = re.match(r"FAIL: \w+|  \w+ grew by", row)
            assert (verdict[0] if verdict else row.split()[-1].partition(":")[0]) in printed


def write_job(path, *work):
    """`work` is as gated.c takes it."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nexec {build_host('gated.c')} 1 {' '.join(map(str, work))}\n")
    path.chmod(0o755)


def test_no_go_here(tmp_path):
    write_job(tmp_path / "job", 500, 0, 500, 0)
    with Known("incident.c") as host:
        host.play("burst")
        assert_recipe_works("No Go here", host, tmp_path, WITHOUT_GO)
        assert "known_burn" in subprocess.check_output(
            ["busybox", "wget", "-qO-", host.url("summary")], env={}, text=True)


def test_attach_it_to_a_ticket(tmp_path):
    with Known("incident.c") as host:
        host.play("burst", "spike")
        assert_recipe_works("Attach it to a ticket", host, tmp_path, WITHOUT_GO)
    assert "burst" in (tmp_path / "cpu.html").read_text()


def test_fail_the_build(tmp_path):
    write_job(tmp_path / "old/job", 1000, 0, 500, 0)
    write_job(tmp_path / "new/job", 1000, 400, 500, 200)
    assert_recipe_works("Fail the build", None, tmp_path, WITHOUT_GO)


def test_the_demo_names_a_hot_function_that_the_readme_shows():
    def hot(text):
        rows = re.search(r"^CPU time: .*\n((?: .*\n)+)", text, re.MULTILINE)[1]
        return set(re.findall(r"%  (\w+)", rows))

    printed = subprocess.check_output(
        [ROOT / "scripts/demo", BUILD / "libpprofshim.so", str(free_port())], env=WITHOUT_GO,
        text=True, timeout=60)
    assert hot(printed) & hot((ROOT / "README.md").read_text())


def test_it_was_slow_ten_minutes_ago():
    with Known("incident.c") as host:
        host.play("burst", "spike")
        time.sleep(0.2)
        assert_recipe_works("It was slow ten minutes ago", host)


def test_it_stalls_now_and_then():
    with Known("stalls.c") as host:
        host.play("sleeping", "computing")
        assert_recipe_works("It stalls now and then", host)


def test_which_request_is_waiting():
    with Store("uvloop") as host:
        assert_recipe_works("Which request is waiting?", host)


def test_is_it_leaking():
    with Known("incident.c") as host:
        host.play("grow")
        host.send("grow")  # a leak that ends while `go tool pprof` starts is no longer one
        assert_recipe_works("Is it leaking?", host)


def test_it_died(launch, tmp_path):
    launch(build_host("hazards/process/death.c", "-O1"), "fault", env={"PPROF_DIR": "out"},
           cwd=tmp_path, wait=False).finish()
    assert_recipe_works("It died", directory=tmp_path)
