"""JavaScript's frames in each node, with no flag."""
import collections
import json
import re
from pathlib import Path

import pytest

from support import HOSTS, wait_until
from support.known import MIB, UNTHINNED, matching, recording, top
from support.runtimes import NODES, Scenes, interpreted, without_maglev

SCRIPT = HOSTS / "runtimes/scenes.js"
pytestmark = pytest.mark.parametrize("node", NODES.values(), ids=NODES)


def line_of(text):
    return 1 + SCRIPT.read_text().partition(text)[0].count("\n")


def definitions(profile, name):
    return {(frame.file, frame.line) for sample in profile.samples for frame in sample.stack
            if frame.function == name}


def shares_by_cpu_prof(node, flags, directory):
    with Scenes(node, *flags, "--cpu-prof", SCRIPT, shim=False, cwd=directory) as host:
        host.play("shares")
        assert host.finish() == 0
    [path] = directory.iterdir()
    hits = collections.Counter()
    for entry in json.loads(path.read_text())["nodes"]:
        hits[entry["callFrame"]["functionName"]] += entry["hitCount"]
    return hits["heavy"] / (hits["heavy"] + hits["light"])


@pytest.mark.parametrize("is_compiled", [True, False], ids=["compiled", "interpreted"])
def test_cpu_shares_agree_with_nodes_own_profiler(node, is_compiled, tmp_path):
    flags = without_maglev(node) if is_compiled else ["--jitless"]
    with Scenes(node, *flags, SCRIPT, cwd=tmp_path) as host:
        with recording(host, "profile?hz=250") as profiles:
            host.play("shares")
    assert not list(tmp_path.iterdir()) and not Path(f"/tmp/perf-{host.pid}.map").exists()
    profile = profiles[0].where("shares")
    times = profile.cumulative()
    assert profile.total() > 0.85 * profiles[0].total()
    assert times["heavy"] + times["light"] > 0.9 * profile.total()
    share = times["heavy"] / (times["heavy"] + times["light"])
    assert abs(share - shares_by_cpu_prof(node, flags, tmp_path)) < 0.1
    for name, text in (("heavy", "function heavy"), ("light", "static light")):
        assert definitions(profile, name) == {(str(SCRIPT), line_of(text))}
        assert matching(profile.where(name).where("both"), "^uv_run$") > 0.95 * times[name]
    assert matching(profile, r"^\[(?!pprofshim|garbage)|^Builtins_") < 0.03 * profile.total()


def test_a_leak_of_buffers_is_charged_to_its_function(node):
    with Scenes(node, SCRIPT, env=UNTHINNED) as host:
        host.play("leakBuffers")
        profile = host.profile("heap")
    assert top(profile) == "leakBuffers"
    assert 320 * MIB <= profile.flat()["leakBuffers"] < 325 * MIB
    assert profile.where("leakBuffers").flat()["größe関数"] >= 8 * MIB
    assert definitions(profile, "größe関数") == {(str(SCRIPT), line_of("const größe"))}


def test_a_worker_is_seen_running_and_waiting(node):
    with Scenes(node, *without_maglev(node), SCRIPT) as host:
        with recording(host, "profile?seconds=2") as profiles:
            host.play("startWorker")
        assert profiles[0].where("inWorker").where("heavy").total() > 0.5 * profiles[0].where(
            "shares").total() > 0
        frames = rf"sleeper\(\.\.\.\)\n\t{SCRIPT}:{line_of('function sleeper')} .*\ninWorker\("
        wait_until(lambda: re.search(frames, host.get("goroutine?debug=2").text))
        assert host.profile("wall?seconds=0.5").cumulative()["sleeper"] > 0.4e9


def test_a_sample_keeps_its_name_when_code_moves_and_dies(node):
    with Scenes(node, "--expose-gc", "--stress-compaction", SCRIPT, env=UNTHINNED) as host:
        with recording(host, "wall?seconds=0.5&hz=1000"):
            host.send("shortLived")
        assert host.read_line() == "null"
        samples = [sample for sample in host.profile("allocs").samples
                   if 0 <= sample.labels.get("bytes", 0) - 8000000 < 3000]
    assert len(samples) > 2900
    for sample in samples:
        number, frame = sample.labels["bytes"] - 8000000, interpreted(sample)[0]
        assert (frame.function, frame.file, frame.line) == (
            f"f{number}", f"made{number}.js", 1 + number % 7)


def test_functions_far_into_a_large_script_have_their_lines(node):
    with Scenes(node, SCRIPT, env=UNTHINNED) as host:
        host.play("bundle")
        profile = host.profile("allocs")
    for prefix in ("narrow", "関"):
        for n in range(10):
            assert definitions(profile, f"{prefix}{n}") == {(f"{prefix}.js", 100000 * n + 1)}


def test_a_deep_stack_keeps_both_ends(node):
    with Scenes(node, SCRIPT, env=UNTHINNED) as host:
        host.play("deep")
        [sample] = [sample for sample in host.profile("allocs").samples
                    if sample.labels.get("bytes") == 10000000]
    names = sample.functions
    cut = names.index("[truncated at 256 frames]")
    assert names[cut - 1] == names[cut + 1] == "descend"
    assert {"deep", "uv_run"} <= set(names[cut:])
