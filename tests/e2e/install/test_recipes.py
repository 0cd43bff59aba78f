"""Runs the commands of docs/recipes.md as they are written."""

import re
import subprocess
import time

from support import ROOT, build_host
from support.known import Known
from support.store import Store


def assert_recipe_works(title, host=None, directory=None):
    """Each command must succeed, and print the last word of each row that the page shows."""
    section = (ROOT / "docs/recipes.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    steps = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", section, re.MULTILINE)
    assert steps
    for command, shown in steps:
        result = subprocess.run(["sh", "-c", f"url={host.url()[:-1] if host else ''}; {command}"],
                                cwd=directory, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0 and result.stdout, result.stderr
        for row in shown.splitlines():
            assert row.split()[-1].partition(":")[0] in result.stdout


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
