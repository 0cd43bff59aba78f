"""An object that Python makes in the block of a dead one is charged to its own maker."""
import json
import os
import subprocess

import pytest

from support import HOSTS
from support.known import DEFAULT_RATE, configure, sampling_error
from support.runtimes import PYTHONS, Scenes, ask

SCRIPT = HOSTS / "runtimes/reuse.py"
DEBIAN = PYTHONS["debian"]
EVERY_PYTHON = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
DOUBT = "[or a later maker]"
ON_EACH = ("tuple", "dict_beside_growing_ones")
ON_DEBIAN = (*ON_EACH, "dict", "list", "float", "pair_beside_shrunk_ones", "slice", "context")
EVERY_KIND = (*ON_DEBIAN, "pair", "tuple_as_large_as_keys", "int", "method", "builtin_method",
              "iterator", "range")
STUCK_ON_3_9 = ("dict", "dict_beside_growing_ones", "slice", "context")
# `make test-runtimes` tries every kind on every version.
CASES = [pytest.param(path, kind, id=f"{name}-{kind}") for name, path in PYTHONS.items()
         for kind in (EVERY_KIND if os.environ.get("EVERY_KIND") else
                      ON_DEBIAN if name == "debian" else ON_EACH)
         if name != "python3.9" or kind not in STUCK_ON_3_9]


def says(profile, words):
    return any(words in comment for comment in profile.comments)


def heaviest(rows):
    """A bound on the weight of any one of their samples."""
    return DEFAULT_RATE * max((sample.labels.get("one_in", 1) for sample in rows.samples
                               if sample.values["inuse_space"]), default=1)


def most_missed(heap):
    """Two samples show the growth, a third is under way, and a few may be on the list by then."""
    return 3 * heaviest(heap.where("drop")) + 8 * DEFAULT_RATE


def check_blame(heap, truth):
    kept, missed = heap.where("keep"), most_missed(heap)
    assert heap.where("drop").total() <= missed
    assert abs(kept.total() - truth) < sampling_error(truth, heaviest(kept)) + missed
    assert not heap.where(DOUBT).samples


@pytest.mark.parametrize("python, kind", CASES)
def test_a_leak_is_charged_to_its_maker_at_the_size_that_tracemalloc_finds(python, kind):
    with Scenes(python, SCRIPT, kind) as host:
        truth = host.play("leak")
        heap = host.profile("heap")
    check_blame(heap, truth)


@pytest.mark.parametrize("kind", ["tuple", "dict"])
def test_the_peak_blames_the_maker_as_tracemalloc_does(kind):
    """tracemalloc leaves a dict's keys with whoever allocated them."""
    with Scenes(DEBIAN, SCRIPT, kind) as host:
        size, charged = host.play("trace")
        host.play("leak")
        peak = host.profile("peak")
    assert charged / size > (0.99 if kind == "tuple" else 0.3)
    assert peak.where("keep").total() > 0
    assert peak.where("drop").total() <= 3 * DEFAULT_RATE * max(
        sample.labels.get("one_in", 1) for sample in peak.samples) + 8 * DEFAULT_RATE


@EVERY_PYTHON
def test_a_leak_on_other_threads_is_charged_to_its_maker(python):
    with Scenes(python, SCRIPT, "tuple") as host:
        truth = host.play("leak_on_threads")
        check_blame(host.profile("heap"), truth)


def test_full_collections_do_not_bring_the_lists_back():
    with Scenes(DEBIAN, SCRIPT, "tuple") as host:
        truth = host.play("leak_between_collections")
        check_blame(host.profile("heap"), truth)


def test_the_debug_hooks_change_only_the_sizes():
    with Scenes(DEBIAN, "-X", "dev", SCRIPT, "dict") as host:
        truth = host.play("leak")
        check_blame(host.profile("heap"), truth * (184 + 2 * 24) / 184)


@pytest.mark.parametrize("python", [path for name, path in PYTHONS.items() if name == "python3.9"])
@pytest.mark.parametrize("kind", ["dict", "slice", "context"])
def test_the_stack_shows_the_doubt_where_a_list_stays_on(python, kind):
    with Scenes(python, SCRIPT, kind) as host:
        truth = host.play("leak")
        heap = host.profile("heap")
    assert heap.flat()["drop"] <= most_missed(heap)
    assert heap.flat()[DOUBT] > truth / 10


def test_a_comment_says_that_the_lists_stay_on_with_plain_malloc():
    with Scenes(DEBIAN, SCRIPT, "tuple", env={"PYTHONMALLOC": "malloc"}) as host:
        assert says(host.profile("heap"), "used their memory earlier")


def test_growing_strings_of_the_same_size_turn_no_list_off():
    with Scenes(DEBIAN, SCRIPT, "tuple") as host:
        host.play("keep_strings")
        assert host.play("is_reused")


def test_the_lists_are_on_until_growth_and_again_after_it():
    with Scenes(DEBIAN, SCRIPT, "tuple") as host:
        assert host.play("is_reused")
        host.play("leak")
        assert not host.play("is_reused")
        assert host.play("churn_until_reused")
        assert says(host.profile("heap"), "left to reuse")


@EVERY_PYTHON
def test_the_lists_are_on_while_the_heap_profile_is_off(python):
    with Scenes(python, SCRIPT, "tuple", env={"PPROF_BUDGET": "off"}) as host:
        assert not host.play("is_reused")
        configure(host, heap_rate="0")
        assert host.play("churn_until_reused")


def test_the_lists_come_back_once_a_seccomp_filter_ends_profiling():
    with Scenes(DEBIAN, SCRIPT, "dict", env={"PPROF_BUDGET": "off"}) as host:
        assert not host.play("is_reused")
        host.play("forbid_timers")
        assert host.play("churn_until_reused")


def test_with_no_budget_even_a_replaced_object_is_charged_to_its_maker():
    with Scenes(DEBIAN, SCRIPT, "tuple", env={"PPROF_BUDGET": "off"}) as host:
        truth = host.play("leak")
        host.play("replace")
        heap = host.profile("heap")
    assert heap.where("keep").total() == 0
    assert abs(heap.where("replace").total() - truth) < sampling_error(truth, DEFAULT_RATE)


@EVERY_PYTHON
def test_deep_nests_and_watched_dicts_die_as_they_do_bare(python):
    bare = subprocess.run([python, SCRIPT, "dict"], input="frames_to_free_nests\n", text=True,
                          capture_output=True, check=True)
    with Scenes(python, SCRIPT, "dict", env={"PPROF_BUDGET": "off"}) as host:
        assert host.play("drop_deep_nests")
        # Python 3.13 nests 10,000 deallocators, so one more frame in each can overflow a stack.
        assert host.play("frames_to_free_nests") == json.loads(bare.stdout.split("\n")[1])
        if int(ask(python, "sys.version_info[1]")) >= 12:
            assert host.play("types_seen_by_a_watcher") == [True]
        assert not host.play("is_reused")
