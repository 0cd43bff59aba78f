"""Names for generated code, from the perf maps that real runtimes write."""

from pathlib import Path

import pytest
from support import HOSTS, build_host, wait_until

SCRIPT = HOSTS / "symbols/hot.js"


def start_node(launch, cleanup, directory, *flags):
    # V8's inlining leaves no trace in a perf map. It also writes a log where it runs.
    host = launch("node", "--no-turbo-inlining", *flags, SCRIPT, cwd=directory,
                  env={"PPROF_RUNTIMES": "off"})
    cleanup.callback(Path(f"/tmp/perf-{host.pid}.map").unlink, missing_ok=True)
    host.expect("ready")
    return host


def test_a_hot_javascript_function_is_named_over_a_whole_stack(launch, cleanup, tmp_path):
    host = start_node(launch, cleanup, tmp_path, "--perf-basic-prof",
                      "--interpreted-frames-native-stack")
    wait_until(lambda: "*hotLoop" in Path(f"/tmp/perf-{host.pid}.map").read_text(), "V8's compiler")
    profile = host.profile("profile?seconds=2")

    assert profile.flat().most_common(1)[0][0] == "hotLoop"
    hot = profile.where("hotLoop")
    for caller in ("middle", "outermost", "uv_run", "node::Start", "_start"):
        assert hot.cumulative()[caller] >= 0.95 * hot.total(), caller
    frames = {(frame.file, frame.line) for sample in hot.samples for frame in sample.stack
              if frame.function == "hotLoop"}
    assert frames == {(str(SCRIPT), 2)}


def test_without_a_map_the_profile_says_how_to_get_one(launch, cleanup, tmp_path):
    profile = start_node(launch, cleanup, tmp_path).profile("profile?seconds=1")
    assert profile.flat().most_common(1)[0][0] == "[unknown]"
    assert any("--perf-basic-prof" in comment for comment in profile.comments)


@pytest.mark.parametrize("kind", ["code", "data"])
def test_a_missing_map_is_mentioned_only_for_an_address_of_code(launch, kind):
    host = launch(build_host("symbols/false_caller.c"), kind)
    host.expect("ready")
    profile = host.profile("profile?seconds=1")
    assert profile.where("[unknown]").total() > 0
    assert any(".map does not exist" in comment for comment in profile.comments) == (kind == "code")
