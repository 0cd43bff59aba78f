"""The first row of a heap or lock profile is the program's own function, and says which one."""

import re

import pytest

from support import Profile, pprof
from support.known import MIB, Known, top

SOURCES = pytest.mark.parametrize("source", ["library_users.cc", "library_users.rs"])


def first_row(host, route):
    return pprof("-top", host.url(route)).partition("cum%\n")[2].split()[5].rpartition("::")[2]


@SOURCES
def test_with_no_options_the_planted_function_is_first(source):
    with Known(source) as host:
        host.play("contend")
        assert first_row(host, "mutex") == "hold_lock"
        assert first_row(host, "block") == "wait_for_lock"
        host.play("allocate")
        assert first_row(host, "heap") == "fill_containers"
        rows = [row.rpartition(" ") for row in host.get("heap?format=folded").text.splitlines()]
        assert max(rows, key=lambda row: int(row[2]))[0].endswith("fill_containers")
        assert re.search(r"\n#\t0x\w+\t\S*fill_containers", host.get("heap?debug=1").text[:1500])
        assert "fill_containers" not in top(host.profile("heap?frames=all"))
        assert "fill_containers" not in top(Profile.unpack(host.get("heap").body))
        assert host.fetch("heap?frames=some").status == 400


def test_no_frame_of_the_program_s_is_lost_under_a_library_s():
    with Known("library_users.cc", env={"PPROF_HEAP_RATE": "16k"}) as host:
        host.play("allocate")
        flat = host.profile("heap").flat()
    assert (flat["use_wrapper"], flat["Heavy::Heavy"]) == (30 * MIB, 20 * MIB)
    assert flat["copy_heavy"] == pytest.approx(10 * MIB, rel=0.01)


def test_redis_s_first_rows_are_no_allocator_wrappers(redis):
    server = redis(env={"PPROF_HEAP_RATE": "4k"})
    server.exchange([f"SET {key} {'x' * 2000}\r\n" for key in range(500)], ["+OK\r\n"] * 500)
    assert "alloc" in top(server.profile("heap?frames=all"))
    assert not [name for name in server.profile("heap").flat() if re.match("z.*alloc", name)]


def test_functions_that_share_a_name_have_a_row_each():
    with Known("library_users.cc") as host:
        host.play("namesakes")
        names = {name for name, size in host.profile("heap").flat().items() if size > 7 * MIB}
    assert len(names) == 6 and {"encode<Json>", "encode<Proto>", "put(int)", "put(double)"} < names


def test_a_rust_condition_is_not_taken_for_a_mutex():
    with Known("library_users.rs") as host:
        waited = host.play("notify")["waited"]
        assert host.profile("block").where(wait="futex").total() == pytest.approx(waited, 0.1)
        assert host.profile("mutex").total() < min(20e6, waited / 5)
