"""format=top, and pprofshim-report on the same profile, beside `go tool pprof -top`."""

import re

import pytest

from support import Profile, build_host, pprof, wait_until
from support.tool import report, top_rows

PAST = "?ago=1m&seconds=60"
ROUTES = [
    "profile?seconds=1", "wall?seconds=1&idle=on", "faults?seconds=1", "heap", "allocs", "peak",
    "leaks", "mmap", "mutex", "block", "stalls", "goroutine", "threadcreate", "heap?seconds=1",
    "heap?sample_index=alloc_objects", "heap?frames=all", "profile" + PAST,
    "wall" + PAST + "&idle=off", "heap?ago=2s", "mutex" + PAST, "stalls" + PAST]
HOSTILE = "clear\x1b[2J\x9bscreen"


@pytest.fixture
def host(launch):
    process = launch(build_host("busy.c"))
    process.expect("ready")
    return process


def joined(route, query):
    return route + ("&" if "?" in route else "?") + query


def rows(text):
    """pprof passes control characters on. Whether it marks a row as inlined depends on which
    other rows it shows."""
    text = text.replace(HOSTILE, "clear [2J screen")
    return top_rows(re.sub(r" \((partial-)?inline\)$", "", text, flags=re.MULTILINE))


def freeze(host, route):
    """A request for one recording of `route`, which every format can be asked for."""
    kept = re.search(r'"kept":"(\w+)"', host.get(joined(route, "format=flame")).text)[1]
    return joined(route, "kept=" + kept)


def assert_agrees(host, route, path):
    path.write_bytes(host.get(route).body)
    idle = ["--idle"] if "idle=on" in route else []
    for query, flags, options in [
            ("", [], []),
            ("&top=all&lines", ["-nodefraction=0", "-lines"], ["--top=all", "--lines"]),
            ("&top=3&cum=on", ["-nodefraction=0", "-nodecount=3", "-cum"], ["--top=3", "--cum"])]:
        expected = rows(pprof("-top", "-symbolize=none", *flags, path))
        assert expected, route
        assert rows(host.get(route + "&format=top" + query).text) == expected, route
        assert rows(report(path, *idle, *options)) == expected, route


def test_every_row_of_every_profile_is_that_of_pprof(host, tmp_path):
    def freeze_with_samples(route):
        frozen = freeze(host, route)
        return Profile.unpack(host.get(frozen).body).total() and frozen

    for route in ROUTES:
        frozen = wait_until(lambda: freeze_with_samples(route), "samples in " + route)
        assert_agrees(host, frozen, tmp_path / "profile.pb.gz")


def test_it_has_the_total_the_comments_and_the_marks_of_inlining(host):
    wait_until(lambda: host.cpu_seconds() > 0.5)
    reply = host.get("profile" + PAST + "&format=top")
    assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert re.match(r"busy\S*, cpu: [\d.]+m?s total in [\d.]+s from 2\d{3}-", reply.text)
    assert "\n# The history covers" in reply.text and "# pprofshim" not in reply.text
    assert top_rows(reply.text)[0].name == "spin (inline)"


def test_a_name_has_no_control_character(host):
    text = host.get("heap?format=top&top=all").text
    assert "clear [2J screen" in [row.name for row in top_rows(text)]
    assert text.replace("\n", "").isprintable()


def test_wall_leaves_idle_threads_out_unless_asked(host):
    route = freeze(host, "wall?seconds=1") + "&format=top"
    text = host.get(route).text
    assert "hold_lock" in text and "wait_for_work" not in text and "idle=on shows them" in text
    assert "wait_for_work" in host.get(route + "&idle=on").text
    assert "idle" not in host.get("heap?format=top").text


def test_a_bad_option_is_refused(host):
    for query, cause in [("format=top&top=0", "not a number of rows"),
                         ("format=top&top=many", "not a number of rows"),
                         ("format=top&cum=maybe", "not on or off"), ("top=5", "needs format=top"),
                         ("format=folded&lines", "needs format=top")]:
        reply = host.fetch("heap?" + query)
        assert reply.status == 400 and cause in reply.text, query
