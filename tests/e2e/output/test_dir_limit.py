"""PPROF_DIR_LIMIT, in a directory that is too large to list at every exit."""

import os
import subprocess
import time

import pytest

from support import LIBRARY

BLOCK = 4096


def exits(directory, limit, count=1, prefix=()):
    settings = [f"LD_PRELOAD={LIBRARY}", "PPROF_ADDR=off", f"PPROF_DIR={directory}",
                f"PPROF_DIR_LIMIT={limit}"]
    programs = [subprocess.Popen([*prefix, "env", *settings, "true"]) for _ in range(count)]
    assert not any([program.wait() for program in programs])


def add_old_files(directory, count, first=0):
    for pid in range(first, first + count):
        (directory / f"heap-{pid}-20200101T000000.000Z.pb.gz").write_bytes(b"x")


def space(directory):
    return sum(path.stat().st_blocks * 512 for path in directory.iterdir())


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "out").mkdir()
    add_old_files(tmp_path / "out", 1000)
    return tmp_path / "out"


def test_few_exits_list_the_directory(directory, tmp_path):
    trace = tmp_path / "calls"
    for _ in range(10):
        exits(directory, 1000 * BLOCK, prefix=["strace", "-fAo", trace, "-ye", "getdents64"])
    listings = [line for line in trace.read_text().splitlines()
                if str(directory) in line and line.endswith(" = 0")]
    assert len(listings) == 1
    assert 900 * BLOCK < space(directory) <= 1000 * BLOCK
    assert all(name.endswith(".pb.gz") for name in os.listdir(directory))


def test_the_limit_holds_with_many_exits_at_once_and_after_it_is_lowered(directory):
    for limit in (1000 * BLOCK, 1000 * BLOCK, 500 * BLOCK):
        exits(directory, limit, count=20)
        assert 0.9 * limit < space(directory) <= limit
    exits(directory, 400 * BLOCK)
    assert space(directory) <= 400 * BLOCK


def test_files_that_the_user_deletes_or_adds_are_noticed(directory):
    limit = 1000 * BLOCK
    exits(directory, limit)
    for path in list(directory.glob("*-2020*"))[:500]:
        path.unlink()
    kept = set(directory.iterdir())
    exits(directory, limit, count=12)
    assert kept < set(directory.iterdir())

    add_old_files(directory, 1000, first=1000)
    tally = os.getxattr(directory, "user.pprofshim")
    two_minutes_ago = (time.time_ns() - 120 * 10**9).to_bytes(8, "little")
    os.setxattr(directory, "user.pprofshim", two_minutes_ago + tally[8:])
    exits(directory, limit)
    assert 0.9 * limit < space(directory) <= limit
