"""V8's collector, regular expressions and WebAssembly, and the names of JavaScript's namesakes."""
import re
import subprocess

import pytest

from support import HOSTS, build_plugin
from support.known import UNTHINNED, matching, recording
from support.runtimes import NODES, Scenes, interpreted, without_maglev

SCRIPT = HOSTS / "runtimes/engine.js"
COLLECTOR = "[garbage collector]"
PERIOD = 4e6
LIFTOFF = ["--no-wasm-dynamic-tiering", "--no-wasm-tier-up"]
pytestmark = pytest.mark.parametrize("node", NODES.values(), ids=NODES)


def start(node, *flags):
    return Scenes(node, *without_maglev(node), *flags, SCRIPT, env=UNTHINNED)


def record(host, scene):
    with recording(host, "profile?hz=250") as profiles:
        answer = host.play(scene)
    return profiles[0], answer


def callers(profile, name):
    return {sample.functions[sample.functions.index(name) + 1]
            for sample in profile.where(name).samples}


def build_wasm(directory, *flags):
    subprocess.run(["clang", "--target=wasm32", "-O1", "-nostdlib", "-Wl,--no-entry", *flags,
                    HOSTS / "runtimes/digest.wasm.c", "-o", directory / "digest.wasm"], check=True)
    return directory / "digest.wasm"


def test_the_collector_has_its_time_on_every_thread_under_the_function_that_set_it_off(node):
    with start(node, "--expose-gc", "--no-concurrent-sweeping") as host:
        allocating, _ = record(host, "allocate")
        collecting, used = record(host, "collect")
    assert "churn" in callers(allocating, COLLECTOR)
    assert allocating.where(COLLECTOR).where("uv_run").total() < allocating.cumulative()[COLLECTOR]
    times = collecting.cumulative()
    assert abs(times[COLLECTOR] - used) < 5 * (used * PERIOD) ** 0.5 + 0.05 * used
    assert collecting.flat()[COLLECTOR] > 0.6 * times[COLLECTOR]
    assert collecting.where("tidy").cumulative()[COLLECTOR] > 0.8 * times["tidy"]
    assert collecting.where("spin").cumulative()[COLLECTOR] < 0.1 * times["spin"]


def test_a_regular_expression_is_named_by_its_source_under_its_caller(node):
    with start(node) as host:
        profile = record(host, "match")[0].where("match")
    named = 0
    for caller, name in ("validate", "RegExp: ^(a|aa)+[;<é]$"), ("tokenize", r"RegExp: \w+関$"):
        assert caller in callers(profile, name)
        assert profile.where(caller).flat()[name] > 0.9 * profile.flat()[name]
        named += profile.flat()[name]
    assert named > 0.8 * profile.total()


@pytest.mark.parametrize("tier", [LIFTOFF, ["--no-liftoff"]], ids=["liftoff", "turbofan"])
def test_webassembly_is_named_between_the_javascript_that_calls_it_and_that_it_calls(
        node, tier, tmp_path):
    with start(node, *tier) as host:
        profile = record(host, f"hash {build_wasm(tmp_path)}")[0].where("hashUpload")
    times = profile.cumulative()
    assert times["digest"] > 0.9 * profile.total()
    assert callers(profile, "digest") == {"hashUpload"}
    assert profile.where("spin").where("progress").where("digest").total() > 0.9 * times["spin"] > 0
    assert matching(profile, r"^\[(unknown|callers)") < 0.03 * profile.total()
    both = times["heavy_block"] + times["light_block"]
    assert abs(times["light_block"] - both / 4) < 5 * (both * PERIOD * 3 / 16) ** 0.5
    assert profile.flat()["digest"] < 0.05 * profile.total()


def test_nameless_webassembly_keeps_its_callers_though_generated_code_is_unreadable(node, tmp_path):
    # With these flags, no other thread writes code meanwhile.
    with start(node, "--single-threaded", *LIFTOFF) as host:
        host.profile("goroutine")
        host.play(f"hide {build_wasm(tmp_path, '-Wl,--strip-all')} "
                  f"{build_plugin('runtimes/hide_code.c')}")
        [sample] = [sample for sample in host.profile("allocs?frames=all").samples
                    if sample.labels.get("bytes") == 12345678]
    inner, wasm, *outer = interpreted(sample)
    assert inner.function == "loadPlugin"
    assert [frame.function for frame in outer[:2]] == ["hashUpload", "hide"]
    assert re.fullmatch(r"wasm://wasm/\w{8}", wasm.file)
    assert wasm.function == f"wasm-function[3] ({wasm.file[-8:]})"
    assert "uv_run" in sample.functions


def test_a_name_says_where_its_function_starts_only_if_it_cannot_identify_it_alone(node):
    with start(node) as host:
        host.profile("goroutine")
        host.play("namesakes")
        names = {sample.labels["bytes"] - 7000000: interpreted(sample)[0].function
                 for sample in host.profile("allocs").samples
                 if 0 <= sample.labels.get("bytes", 0) - 7000000 < 10}
    assert names == dict(enumerate([
        "e", "e (short.js:1:42)", "e (app.min.js:1:4)", "e (app.min.js:1:3000042)",
        "(anonymous) (routes/index.js:2:13)", "plain", "(anonymous) (b/lib/関.js:2:4)"]))
