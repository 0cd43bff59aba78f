"""The first row of a heap or lock profile is the program's own function."""

import re

import pytest

from support import Profile, pprof, wait_until
from support.known import MIB, SHELL, Known, members, top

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
        # As Pyroscope and Parca read it, with none of pprof's own pruning.
        assert top(Profile.unpack(host.get("heap").body)).endswith("fill_containers")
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


def test_memory_that_stayed_cancels_out_of_a_difference(tmp_path):
    with Known("library_users.cc") as host:
        host.play("empty_buffers")
        (tmp_path / "before").write_bytes(host.get("heap").body)
        host.play("full_buffer")
        (tmp_path / "after").write_bytes(host.get("heap").body)
    change = Profile.read(tmp_path / "after", "-base", tmp_path / "before").flat()
    assert {name: size for name, size in change.items() if abs(size) > 10 * MIB} == {
        "Buffer::Buffer": 20 * MIB}


def test_every_format_of_a_group_and_of_a_kept_graph_is_cut_unless_all_frames_are_asked_for():
    with Known("library_users.cc", prefix=SHELL) as host:
        host.play("allocate")
        wait_until(lambda: len(members(host)) == 2, "the shell's child")
        kept = re.search(r'"kept": ?"(\w+)"', host.get("heap?format=flame").text)[1]
        for route in "heap?", "allocs?", f"heap?kept={kept}&", "heap?ago=0s&":
            def first(query):
                return top(Profile.unpack(host.get(route + query).body))

            wait_until(lambda: first("") == "fill_containers", route)
            assert first("frames=own") == "fill_containers"
            assert "fill_containers" not in first("frames=all")


@pytest.mark.parametrize("frames, is_cut", [("", True), ("own", True), (" ALL ", False)])
def test_files_are_cut_unless_all_frames_are_asked_for(tmp_path, frames, is_cut):
    with Known("library_users.cc", env={"PPROF_DIR": tmp_path, "PPROF_FRAMES": frames}) as host:
        host.play("allocate")
        assert top(host.profile("heap")) == "fill_containers"
        host.finish()
    [path] = tmp_path.glob("heap-*")
    profile = Profile.unpack(path.read_bytes())
    assert (top(profile) == "fill_containers") == is_cut
    assert ("# frames=all" in profile.comments) != is_cut


def test_a_rust_condition_is_not_taken_for_a_mutex():
    with Known("library_users.rs") as host:
        waited = host.play("notify")["waited"]
        assert host.profile("block").where(wait="futex").total() == pytest.approx(waited, 0.1)
        assert host.profile("mutex").total() < min(20e6, waited / 5)
