"""JavaScript's objects, in each node."""
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from support import HOSTS, Process, Profile, growth, wait_until
from support.known import MIB, UNTHINNED
from support.runtimes import NODES, Scenes, without_maglev

OBJECTS, GROWTH = HOSTS / "runtimes/objects.js", HOSTS / "runtimes/growth.js"
EXPRESS = Path(os.environ["RUNTIMES_HOME"]) / "express/node_modules/express"
EARLIER = "[JavaScript objects from before sampling]"
# 1,000 samples of what `keep` keeps, so a standard error is 3%.
FINE = {"PPROF_HEAP_RATE": "64k"}
ON = FINE | {"PPROF_JS_HEAP": "on"}
pytestmark = pytest.mark.parametrize("node", NODES.values(), ids=NODES)


def objects(node, *flags, **options):
    return Scenes(node, "--expose-gc", *flags, OBJECTS, **options)


def heap_of(host, route="heap"):
    return Profile.unpack(host.get(route).body)


def kept_in(profile):
    return profile.where("keep", js_heap="survivor").total()


def test_leaks_names_an_express_app_s_growing_cache_and_no_garbage(node):
    with Process(node, GROWTH, "leakIntoMap", "dieYoung", env={"EXPRESS": EXPRESS}) as app:
        def named():
            time.sleep(0.5)
            return growth.ask(app).flat()

        app.expect("ready")
        # A request for the heap would start the sampling.
        app.expect("grown", timeout=120)
        assert heap_of(app).flat()["leakIntoMap"] > 0
        assert set(wait_until(named, "a leak", 120)) == {"leakIntoMap"}
        made = heap_of(app).flat("alloc_space")
    assert made["dieYoung"] > 3 * made["leakIntoMap"]


def test_objects_are_charged_to_their_function_until_they_are_collected(node):
    with objects(node, *without_maglev(node), env=FINE) as host:
        host.play("keep")
        host.play("release")
        assert any("sampled for" in line for line in heap_of(host).comments)
        size = host.play("keep")
        heap = host.profile("heap")
        host.play("release")
        after = heap_of(host)
        peak = heap_of(host, "peak")
    assert kept_in(heap) == pytest.approx(size, 0.15)
    survivors = heap.where(js_heap="survivor").flat()
    assert survivors["keepOne"] > 0.7 * size and survivors["dropOne"] < 0.02 * size
    assert heap.flat("alloc_space")["dropOne"] > 0.8 * size
    line = 1 + OBJECTS.read_text().partition("function keepOne")[0].count("\n")
    assert {(frame.file, frame.line) for sample in heap.samples for frame in sample.stack
            if frame.function == "keepOne"} == {(str(OBJECTS), line)}
    assert kept_in(after) < 0.02 * size and peak.total() > 0.85 * size


def test_the_middle_compiler_blames_no_function_that_keeps_nothing(node):
    """Before node 25 it records no positions, so only a function with checks of its own is told
    from its caller."""
    with objects(node, *(["--no-turbofan"] if without_maglev(node) else []), env=ON) as host:
        size, chains = host.play("keep"), host.play("keepChains")
        survivors = heap_of(host).where(js_heap="survivor")
    assert survivors.flat()["makeChain"] == pytest.approx(chains, 0.25)
    assert survivors.where("handle").total() > 0.7 * size
    assert survivors.where("dropOne").total() < 0.02 * size


def test_earlier_objects_are_counted_once_and_a_blocked_loop_holds_up_no_request(node):
    with objects(node, env=UNTHINNED) as host:
        size = host.play("keep")
        host.play("block")
        heap, report = heap_of(host), host.get("memory").text
        mapped = heap_of(host, "mmap").flat()["[runtime heap]"]
    # The heap may have grown for long enough to start the sampling.
    assert 0.75 * size < heap.flat()[EARLIER] + kept_in(heap) < 1.25 * size + 8 * MIB
    uses = {name: float(figure) * MIB
            for name, figure in re.findall(r"^(\w[\w ]*?) [ ~]+([\d.]+) MiB", report, re.M)}
    assert size < uses["V8 heap"] <= mapped + MIB
    assert uses["live heap"] + uses["anonymous mappings"] < size / 2


def test_a_worker_s_objects_go_with_it(node):
    with objects(node, env=ON) as host:
        size = host.play("startWorker")
        assert kept_in(heap_of(host)) == pytest.approx(size, 0.15)
        host.play("endWorker")
        heap = heap_of(host)
        assert kept_in(heap) == 0 and heap.flat()[EARLIER] < 8 * MIB
        assert host.finish() == 0


def test_the_program_s_own_sampler_and_ours_do_not_meet(node, tmp_path):
    def samples(**options):
        """The program's sampler starts before we take samples, and again after."""
        counts = []
        with objects(node, **options) as host:
            for start, stop in (("startInspector", "stopInspector"), ("startOfV8", "stopOfV8")):
                if host.play(start) is False:
                    start, stop = "startInspector", "stopInspector"
                    host.play(start)
                ours = options.get("shim", True) and heap_of(host)
                size = host.play("keep")
                counts.append(host.play(stop))
                if ours:
                    assert kept_in(heap_of(host)) - kept_in(ours) == pytest.approx(size, 0.2)
            assert host.finish() == 0
        return counts

    # The second may be at V8's default rate, with some 140 samples.
    ours, bare = samples(env=FINE), samples(shim=False)
    assert ours[0] == pytest.approx(bare[0], 0.1) and ours[1] == pytest.approx(bare[1], 0.55)


def test_heap_prof_and_our_file_at_exit_both_have_the_objects(node, tmp_path):
    def size_of(entry):
        return entry["selfSize"] + sum(map(size_of, entry["children"]))

    with objects(node, "--heap-prof", "--heap-prof-interval=65536", cwd=tmp_path,
                 env=FINE | {"PPROF_DIR": tmp_path}) as host:
        size = host.play("keep")
        assert host.finish() == 0
    [theirs], [ours] = tmp_path.glob("*.heapprofile"), tmp_path.glob("heap-*")
    assert size_of(json.loads(theirs.read_text())["head"]) == pytest.approx(size, 0.2)
    assert kept_in(Profile.unpack(ours.read_bytes())) == pytest.approx(size, 0.15)


def test_shifted_arrays_and_ending_workers_survive_dense_sampling(node):
    with objects(node, "--compact-on-every-full-gc", "--stress-incremental-marking",
                 env=ON | {"PPROF_HEAP_RATE": "16k"}) as host:
        host.play("shiftQueues")
        assert heap_of(host).where("shiftQueues").total("alloc_space") > 100 * MIB
        assert host.finish() == 0


def test_garbage_that_dies_young_does_not_start_the_sampling(node):
    with objects(node) as host:
        host.play("churn")
        assert not any("js_heap" in sample.labels and sample.values["alloc_space"]
                       for sample in heap_of(host).samples)
        host.play("churn")
        assert heap_of(host).where("churn").total("alloc_space") > 100 * MIB


def test_with_sampling_off_the_profile_says_so(node):
    with objects(node, env={"PPROF_JS_HEAP": "Off"}) as host:
        heap_of(host)
        host.play("keep")
        heap = heap_of(host)
    assert not any("js_heap" in sample.labels for sample in heap.samples)
    assert any("PPROF_JS_HEAP is off" in line for line in heap.comments)


def test_node_can_build_a_snapshot(node, tmp_path):
    script = tmp_path / "start.js"
    script.write_text("globalThis.kept = Array.from({length: 200000}, (_, i) => ({i}));")
    with Process(node, "--build-snapshot", script, env=ON, cwd=tmp_path, wait=False) as host:
        assert host.finish() == 0
    script.write_text("console.log(kept.length)")
    assert subprocess.check_output([node, "--snapshot-blob", tmp_path / "snapshot.blob", script],
                                   text=True) == "200000\n"
