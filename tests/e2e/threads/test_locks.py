"""mutex and block, against the waits that the host timed itself."""

import concurrent.futures
import time

import pytest
from support.known import UNTHINNED, Known, configure, matching, recording, sampling_error

CLOCK_MONOTONIC_COARSE = 6
WAITS = ("mutex", "rwlock", "cond", "semaphore", "barrier", "join", "futex")
# The history would charge a holder where it sleeps, if a slow machine drew its second out to two.
AT_THE_UNLOCK = {"PPROF_HISTORY": "0"}


def delay(profile, function):
    return profile.cumulative("delay")[function]


@pytest.fixture(scope="module")
def kinds():
    """Of every kind of wait, five that last a second."""
    with Known("locks.c", env=AT_THE_UNLOCK) as host:
        truth = host.play("uncontended", "kinds")
        return truth, {route: host.profile(route)
                       for route in ("block", "mutex", "block?debug=1", "mutex?debug=1")}


def test_block_has_each_waiter_s_time_within_10_percent(kinds):
    truth, profiles = kinds
    waiters = {name: value for name, value in truth.items() if name.startswith("wait_")}
    assert len(waiters) == 23
    assert {name: delay(profiles["block"], name) for name in waiters} == pytest.approx(waiters, 0.1)


def test_block_counts_each_wait_once_and_labels_its_kind(kinds):
    truth, profiles = kinds
    counts = {name: profiles["block"].where(name, wait=name.split("_")[1]).flat("contentions")[name]
              for name in truth if name.startswith("wait_")}
    assert counts == dict.fromkeys(counts, 5)
    assert set(profiles["block"].by_label("wait")) == set(WAITS)


def test_mutex_charges_each_holder_with_all_its_waiters_within_10_percent(kinds):
    truth, profiles = kinds
    holders = {name: value for name, value in truth.items()
               if name.startswith(("release_mutex", "release_rwlock"))}
    assert len(holders) == 12
    assert truth["release_mutex"] >= 5e9
    assert {name: delay(profiles["mutex"], name) for name in holders} == pytest.approx(holders, 0.1)
    assert profiles["mutex"].flat("delay")["release_mutex"] == delay(profiles["mutex"],
                                                                     "release_mutex")


def test_mutex_leaves_out_waits_that_are_not_for_a_lock(kinds):
    truth, profiles = kinds
    locks = sum(value for name, value in truth.items()
                if name.startswith(("wait_mutex", "wait_rwlock")))
    assert profiles["mutex"].total("delay") == pytest.approx(locks, 0.1)


def test_an_uncontended_lock_is_in_neither_profile(kinds):
    for route in ("block", "mutex"):
        assert not kinds[1][route].where("uncontended").samples


def test_both_have_go_s_shape_and_pprof_reads_the_same_totals_from_text(kinds):
    for route in ("block", "mutex"):
        binary, text = kinds[1][route], kinds[1][route + "?debug=1"]
        assert binary.sample_types == [("contentions", "count"), ("delay", "nanoseconds")]
        assert (binary.period_type, binary.period) == (("contentions", "count"), 1)
        assert text.total("contentions") == binary.total("contentions")
        assert text.total("delay") == pytest.approx(binary.total("delay"))


def test_a_busy_lock_s_delay_is_split_among_its_holders_by_how_long_they_hold_it():
    with Known("locks.c", env=UNTHINNED) as host:
        truth = host.play("busy")
        mutex, block = host.profile("mutex"), host.profile("block")
    assert block.where(wait="mutex").total("delay") == pytest.approx(truth["waited"], 0.1)
    assert mutex.total("delay") == pytest.approx(truth["caused"], 0.1)
    share = truth["hold_long"] / (truth["hold_long"] + truth["hold_briefly"])
    assert delay(mutex, "hold_long") / mutex.total("delay") == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("scene", ["cancelled", "jumps", "jumps_and_goes_deeper", "disturbed"])
def test_a_holder_is_charged_only_for_waiters_that_are_still_there(scene):
    with Known("locks.c") as host:
        truth = host.play(scene)
        assert host.profile("mutex").total("delay") == pytest.approx(truth["caused"], 0.1)


def test_a_fraction_of_events_is_scaled_back_up_and_earlier_ones_keep_their_weight():
    with Known("locks.c", env=UNTHINNED) as host:
        host.play("busy")
        first = host.profile("mutex")
        configure(host, mutex_fraction=3)
        assert host.profile("mutex").total("delay") == first.total("delay")
        truth = host.play("busy")
        second = host.profile("mutex")
    # Of a total that is made of some 1,800 similar events, 30% is over six standard errors. A hold
    # that the scheduler draws out is unlike them: its five waiters count thrice, or not at all.
    assert second.total("delay") - first.total("delay") == pytest.approx(
        truth["caused"], abs=0.3 * truth["caused"] + 2 * 5 * truth["longest"])
    assert second.total("contentions") == pytest.approx(2 * first.total("contentions"), 0.25)


def test_waits_shorter_than_the_rate_are_not_under_or_over_counted():
    with Known("locks.c", env={"PPROF_BLOCK_RATE": "1ms"}) as host:
        truth = host.play("short")
        profile = host.profile("block").where("wait_briefly")
    assert profile.total("delay") == pytest.approx(
        truth["waited"], abs=sampling_error(truth["waited"], 1e6) + 0.05 * truth["waited"])
    # No wait is under 0.2 ms, so no sample stands for more than five.
    assert profile.total("contentions") == pytest.approx(
        truth["waits"], abs=sampling_error(truth["waits"], 5))


def test_a_storm_of_waits_keeps_its_totals_and_the_long_wait_that_ends_it():
    # So large a budget thins nothing, and leaves only the tick's own error.
    with Known("locks.c", env={"PPROF_BUDGET": "50%"}) as host:
        truth = host.play("storm")
        profile = host.profile("block")
    assert any("tick sampled" in comment for comment in profile.comments)
    tick = time.clock_getres(CLOCK_MONOTONIC_COARSE) * 1e9
    assert delay(profile, "wait_for_turn") == pytest.approx(
        truth["wait_for_turn"], abs=sampling_error(truth["wait_for_turn"], tick))
    assert delay(profile, "wait_once") == pytest.approx(truth["wait_once"], 0.1)
    counts = profile.cumulative("contentions")
    assert counts["wait_in_vain"] == pytest.approx(truth["wait_in_vain"], 0.04)
    assert counts["wait_once"] == 1


def test_cpp_s_mutex_is_within_10_percent_by_holder_and_by_waiter():
    with Known("shop.cc") as host:
        truth = host.play("contend")
        mutex, block = host.profile("mutex"), host.profile("block")
    assert matching(mutex, "serve_slowly") == pytest.approx(truth["caused"], 0.1)
    assert matching(block, "queue_up") == pytest.approx(truth["waited"], 0.1)


@pytest.mark.parametrize("source, scene, wait, function", [
    ("shop.cc", "promise", "futex", "queue_up"),
    ("shop.rs", "contend", "futex", "^shop::queue_up$"),
    ("shop.py", "contend", "semaphore", "^contend.<locals>.queue_up$")])
def test_other_runtimes_waits_are_within_10_percent(source, scene, wait, function):
    with Known(source) as host:
        truth = host.play(scene)
        profile = host.profile("block").where(wait=wait)
    assert truth["waited"] > 2e9
    assert matching(profile, function) == pytest.approx(truth["waited"], 0.1)


def test_a_delta_has_only_the_waits_that_lie_inside_it():
    with Known("locks.c", env=AT_THE_UNLOCK) as host:
        host.play("short")
        with recording(host, "mutex", "block") as profiles:
            truth = host.play("kinds")
    mutex, block = profiles
    assert delay(mutex, "release_mutex") == pytest.approx(truth["release_mutex"], 0.1)
    assert delay(block, "wait_mutex") == pytest.approx(truth["wait_mutex"], 0.1)
    assert not block.where("wait_briefly").samples


def test_memcached_shows_the_lock_that_its_workers_fight_over(memcached):
    server = memcached("-t", "4", env=UNTHINNED)

    def hammer(_):
        server.exchange(["set hot 0 0 1 noreply\r\nx\r\n" * 50000, "mn\r\n"], ["MN\r\n"])

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(hammer, range(8)))
    mutex, block = server.profile("mutex"), server.profile("block").where(wait="mutex")
    # A wait also includes the time that its thread takes to wake, which no holder is charged for.
    assert 0 < mutex.total("delay") < 1.1 * block.total("delay")
    assert matching(mutex, "^event_base_loop$") > 0.5 * mutex.total("delay")
