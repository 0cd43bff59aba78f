"""PPROF_BUDGET: over it there are fewer samples, and the answers are right within their margins."""

import json
import re

import pytest
from support import wait_until
from support.known import (DEFAULT_RATE, MIB, Known, await_members, configure, members,
                           sampling_error, wakes_in_a_second)

SHARES = ("six_tenths", "three_tenths", "one_tenth")
THINNED = re.compile(r"To stay within PPROF_BUDGET, (\w+) has .* margin of its total is ([\d.]+)%")
# A stated margin is two standard errors. A right answer is this far out once in 10^9 runs.
MARGINS = 3.1


def margins(profile):
    """What the comments say, as shares of each column's total."""
    return {found[1]: float(found[2]) / 100 for found in map(THINNED.match, profile.comments)
            if found}


def thinning(profile):
    return max(sample.labels.get("one_in", 1) for sample in profile.samples)


def assert_near(profile, function, column, truth, unit=DEFAULT_RATE):
    """That a function's total is right, within the error that its rows' own rates allow."""
    rows = profile.where(function)
    assert abs(rows.total(column) - truth) < sampling_error(truth, unit * thinning(rows)), function


def assert_shares(profile, truth):
    total, margin = sum(truth.values()), margins(profile)["alloc_space"]
    assert margin < 0.1
    assert profile.total("alloc_space") == pytest.approx(total, MARGINS * margin)
    for name in SHARES:
        assert_near(profile, name, "alloc_space", truth[name])
        assert profile.where(name).total("alloc_space") == pytest.approx(truth[name], 0.4)


def test_a_site_that_keeps_its_blocks_is_thinned_less_than_equally_busy_ones_that_do_not():
    with Known("keeps.c") as host:
        truth = host.play("serve")
        heap = host.profile("heap")

    def mean_thinning(function):
        rows = heap.where(function)
        return sum((one_in or 1) * space for one_in, space
                   in rows.by_label("one_in", "alloc_space").items()) / rows.total("alloc_space")

    assert mean_thinning("drop") > 4 * mean_thinning("keep")
    assert_near(heap, "keep", "inuse_space", truth["kept"])


@pytest.mark.parametrize("scene", ["steady", "bursts"])
def test_a_leak_and_known_shares_are_found_beside_more_churn_than_the_budget_allows(scene):
    with Known("storms.c") as host:
        truth = host.play(scene)
        leaks, heap = host.profile("leaks"), host.profile("heap")
    assert heap.period > 4 * DEFAULT_RATE
    assert_shares(heap, truth)
    assert_near(heap, "leak", "inuse_space", truth["leak"])
    [leak] = leaks.samples
    assert leak.functions[0] == "leak"
    margin = float(leak.labels["margin"].removesuffix(" MiB/min")) * MIB
    assert leak.labels["bytes_per_minute"] == pytest.approx(8000 * 1024 * 60, abs=MARGINS * margin)


def test_the_period_is_the_mean_rate_that_the_rows_had():
    with Known("storms.c") as host:
        host.play("churn")
        heap, page = host.profile("allocs"), host.get("allocs?format=flame").text
    weighted = sum(sample.values["alloc_space"] * sample.labels.get("one_in", 1)
                   for sample in heap.samples)
    assert heap.period == pytest.approx(DEFAULT_RATE * weighted / heap.total(), 0.002)
    assert f"one sample in {heap.period / MIB:.1f} MiB" in " ".join(heap.comments)
    data = json.loads(page.rpartition('id="data">')[2].partition("</script>")[0])
    assert sorted(one_in for _, one_in in data["thinned"]) == sorted(
        sample.labels["one_in"] for sample in heap.samples if "one_in" in sample.labels)


def test_a_group_has_one_line_on_thinning():
    with Known("storms.c") as host:
        children = host.play("churn_in_children")
        await_members(host, [host.pid, *children.values()])
        comments = host.profile("heap").comments
    [line] = [comment for comment in comments if "PPROF_BUDGET" in comment]
    assert line.endswith("Likewise in 1 more process.")


def test_a_rare_large_block_is_certain_to_be_sampled_just_after_a_storm():
    with Known("storms.c") as host:
        host.play("churn", "rare_and_large")
        assert host.profile("heap").where("rare_and_large").total() == 256 * MIB


@pytest.mark.parametrize("scenes", [
    ["build_other_size"], ["build_same_size"], ["become_child", "build_same_size"]], ids="-".join)
def test_a_storm_hides_neither_other_sizes_nor_what_follows_it_and_makes_no_peak(scenes):
    with Known("storms.c") as host:
        pid = host.play("churn_untouched", *scenes, "churn_untouched").get("child", host.pid)
        wait_until(lambda: pid in members(host), "the process to be in the group")
        heap, peak = host.profile(f"heap?pid={pid}"), host.profile(f"peak?pid={pid}")
    assert heap.period > 32 * DEFAULT_RATE
    for profile in heap, peak:
        assert thinning(profile.where(scenes[-1])) <= 8
        assert_near(profile, scenes[-1], "inuse_space", 128 * MIB)
    assert peak.where("churn_untouched").total() < 16 * MIB


def test_a_vast_reservation_does_not_hide_the_mappings_after_it():
    with Known("storms.c") as host:
        host.play("reserve_and_map")
        assert host.profile("mmap").flat("inuse_objects") == {"map": 20}


def test_threads_too_short_to_run_into_debt_are_thinned_too():
    with Known("storms.c") as host:
        truth = host.play("short_threads")
        heap = host.profile("heap")
    assert heap.period > 4 * DEFAULT_RATE
    assert_shares(heap, truth)


@pytest.mark.parametrize("way", ["variable", "config", "no budget"])
def test_a_rate_that_the_user_gives_is_kept(way):
    env = {"variable": {"PPROF_HEAP_RATE": "512KiB"}, "no budget": {"PPROF_BUDGET": "off"}}
    with Known("storms.c", env=env.get(way)) as host:
        if way == "config":
            configure(host, heap_rate="512KiB")
        truth = host.play("churn")
        heap = host.profile("heap")
    assert (heap.period, thinning(heap), margins(heap)) == (DEFAULT_RATE, 1, {})
    for name in SHARES:
        assert_near(heap, name, "alloc_space", truth[name])


def test_the_measured_cost_follows_the_budget():
    def cost(**env):
        with Known("storms.c", env=env) as host:
            before = members(host)[host.pid]
            host.play("churn")
            after = members(host)[host.pid]
            assert after["cost_percent"] == pytest.approx(
                100 * after["cost_seconds"] / after["cpu_seconds"], 0.01, 0.01)
            assert re.search(r"<td>\d+\.\d\d s, \d+\.\d%</td>", host.get("").text)
            return after["cost_seconds"] - before["cost_seconds"], host.profile("heap").period

    usual, generous, exact = cost(), cost(PPROF_BUDGET="20 %"), cost(PPROF_HEAP_RATE=1)
    assert 0 < usual[0] < generous[0] < exact[0] < 1.1
    assert usual[1] > 2 * generous[1]


def test_mappings_in_a_storm_are_weighed_and_none_that_is_gone_is_shown():
    with Known("storms.c", env={"PPROF_BUDGET": "10%"}) as host:  # enough samples to tell
        truth = host.play("map_and_keep_some", "race_for_addresses", "open_and_flip",
                          "map_and_unmap")
        mapped, report = host.profile("mmap"), host.get("memory").text
    assert margins(mapped).keys() == {"inuse_space"}
    assert mapped.where("map_and_unmap").total() == 0
    assert_near(mapped, "map_and_keep_some", "inuse_space", truth["map_and_keep_some"], 16 << 10)
    assert_near(mapped, "map_and_move", "inuse_space", truth["map_and_move"], 32 << 10)
    assert_near(mapped, "open_and_flip", "inuse_space", truth["open_and_flip"],
                truth["open_and_flip"] // 20000)
    # Where the memory is does not depend on the samples.
    resident = float(re.search(r"^.*mappings +([\d.]+) MiB", report, re.MULTILINE)[1]) * MIB
    assert resident == pytest.approx(truth["resident"] + truth["resident_after_race"], 0.003)


def test_a_program_that_mostly_sleeps_is_not_thinned():
    with Known("storms.c") as host:
        host.play("doze")
        mapped = host.profile("mmap")
    assert thinning(mapped) == 1
    assert sorted(sample.values["inuse_objects"]
                  for sample in mapped.where("map").samples) == [12, 300]


def test_a_storm_of_signals_does_not_keep_waking_our_thread_and_it_still_answers():
    with Known("storms.c") as host:
        host.play("start_raising")
        wait_until(lambda: 0 < wakes_in_a_second(host, "pprofshim") < 500, "our thread to rest")
        assert host.profile("profile?seconds=1").where("raise_for_ever").total() > 0
        assert host.finish() == 0


def test_a_long_wait_is_certain_to_be_kept_in_a_storm_of_short_ones():
    with Known("storms.c", env={"PPROF_BUDGET": "0.2%"}) as host:
        truth = host.play("map_and_unmap", "ping_pong")  # the first uses up what a start may spend
        block = host.profile("block")
    assert thinning(block) > 1
    [sample] = block.where("wait_long").samples
    assert sample.values["contentions"] == 1
    assert sample.values["delay"] == pytest.approx(truth["wait_long"], 0.1)
