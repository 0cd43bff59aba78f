"""What Grafana Alloy, Pyroscope and Parca need from a target that they scrape all day."""

import collections
import functools
import gzip
import os
import signal
import time

from support import Profile, services, wait_until
from support.known import Known, await_members, members

COUNTERS = {"allocs": ("alloc_objects", "alloc_space"), "block": ("contentions", "delay"),
            "mutex": ("contentions", "delay")}
MAX_SAMPLES = 16000
MAX_BYTES = 2 << 20


def counters(profile, columns):
    """Keyed as Alloy keys them when it subtracts two scrapes: by one address for each location."""
    found = collections.Counter()
    for sample in profile.samples:
        addresses = (frame.address for frame in sample.stack if not frame.inlined)
        key = (*addresses, *sorted(sample.labels.items()))
        for column in columns:
            found[column, key] += sample.values[column]
    return found


def assert_none_falls(bodies, columns):
    scrapes = [counters(Profile.unpack(body), columns) for body in bodies]
    for earlier, later in zip(scrapes, scrapes[1:]):
        assert earlier - later == {}


def assert_acceptable(body):
    profile = Profile.unpack(body)
    assert len(profile.samples) <= MAX_SAMPLES
    assert len(gzip.decompress(body)) <= MAX_BYTES
    assert all(profile.period_type) and 1 <= len(profile.sample_types) <= 4
    names = collections.defaultdict(set)
    for sample in profile.samples:
        assert sample.stack and min(sample.values.values()) >= 0
        assert sample.labels.keys() <= {"thread", "bytes", "wait", "state", "pid", "process",
                                        "generation"}
        for frame in sample.stack:
            if not frame.inlined:
                names[frame.address].add(frame.function)
    assert 0 not in names
    assert all(len(functions) == 1 for functions in names.values())


def test_two_scrapers_and_a_user_get_valid_profiles_and_no_counter_falls(memcached):
    server = memcached("-t", "4", env={"PPROF_HEAP_RATE": "4k"})
    scraped = collections.defaultdict(list)

    def loop(scraper, route):
        def scrape():
            scraped[scraper, route].append(server.get(route).body)
            time.sleep(0 if "seconds" in route else 0.4)
        return scrape

    loops = [loop(scraper, route) for scraper, seconds in (("alloy", 2), ("parca", 1))
             for route in (*COUNTERS, "goroutine", f"profile?seconds={seconds}")]
    with server.under_load(2), services.repeating(*loops):
        by_hand = server.profile("profile?seconds=3&hz=250")
    assert by_hand.total() > 0 and len(scraped) == 10

    for (_, route), bodies in scraped.items():
        assert len(bodies) >= 2
        for body in bodies:
            assert_acceptable(body)
        assert_none_falls(bodies, COUNTERS.get(route, ()))
    for route in (*COUNTERS, "goroutine"):
        Profile.read(scraped["alloy", route][-1])


def test_no_counter_of_a_process_falls_when_others_join_its_group():
    with Known("group.c") as host:
        pids, bodies = [host.pid], []
        for _ in range(3):
            pids.append(host.play("allocate", "worker")["pid"])
            await_members(host, pids)
            bodies.append(host.get("allocs").body)
    assert_none_falls(bodies, COUNTERS["allocs"])


def test_past_the_limits_small_stacks_fold_into_one_row_and_totals_are_kept():
    with Known("group.c", env={"PPROF_HEAP_RATE": 1}) as host:
        host.play("allocate")
        bodies = [host.get("allocs").body]
        for _ in range(2):
            host.play("stacks")
            bodies.append(host.get("allocs").body)
    first, last = Profile.unpack(bodies[0]), Profile.read(bodies[-1])
    assert last.total("alloc_objects") - first.total("alloc_objects") == 40000
    assert last.total("alloc_space") - first.total("alloc_space") == 40000 * 100
    assert last.flat()["before_fork"] == first.flat()["before_fork"]
    assert last.comments != first.comments
    for body in bodies:
        assert_acceptable(body)
    assert_none_falls(bodies, COUNTERS["allocs"])


class Subtractor:
    """Adds up what each row has gained since the last scrape, as a fleet service does."""

    def __init__(self, host):
        self.host, self.last, self.gained = host, None, 0

    def scrape(self):
        body = self.host.get("allocs").body
        assert len(gzip.decompress(body)) <= MAX_BYTES
        now = counters(Profile.unpack(body), ["alloc_space"])
        if self.last is not None:
            assert all(now[key] >= self.last[key] for key in now), "a counter fell"
            self.gained += (now - self.last).total()
        self.last = now


def test_a_scraper_s_sum_is_true_through_forks_exits_folding_reclaiming_and_a_takeover():
    with Known("ages.c", env={"PPROF_HEAP_RATE": 1}) as host:
        host.play("leak")
        scraper = Subtractor(host)
        scraper.scrape()
        pids, allocated = [host.pid], 0
        for scene in "fork churn churn fork leak churn kill churn repeat fork churn".split():
            if scene == "kill":
                os.kill(pids.pop(1), signal.SIGKILL)
            else:
                figures = host.play(scene)
                allocated += figures["bytes"]
                pids += [figures["pid"]] if scene == "fork" else []
            await_members(host, pids)
            scraper.scrape()
            assert abs(scraper.gained - allocated) < 64 << 10, scene
        os.kill(pids.pop(0), signal.SIGKILL)
        wait_until(lambda: members(host).keys() == set(pids), "the takeover")
        scraper.scrape()
        scraper.scrape()
        assert abs(scraper.gained - allocated) < 64 << 10


def test_scrapes_that_overtake_each_other_lose_no_row():
    with Known("ages.c", env={"PPROF_HEAP_RATE": 1}) as host:
        loops = [functools.partial(host.get, route) for route in ("heap", "allocs") * 2]
        with services.repeating(*loops):
            allocated = host.play("trickle")["bytes"]
        profile = host.profile("allocs")
    assert sum(sample.values["alloc_space"] for sample in profile.samples
               if "trickle" in sample.functions) == allocated
    assert not any("generation" in sample.labels for sample in profile.samples)


def test_an_ancestor_s_rows_that_have_nothing_to_show_are_not_said_to_be_folded():
    with Known("ages.c", env={"PPROF_HEAP_RATE": 1}) as host:
        host.play("trickle")
        host.get("allocs")
        child = host.play("fork")["pid"]
        await_members(host, [host.pid, child])
        os.kill(host.pid, signal.SIGKILL)
        wait_until(lambda: members(host).keys() == {child}, "the takeover")
        comments = " ".join(host.profile("allocs").comments)
    assert "before a fork" in comments and "size limit" not in comments
