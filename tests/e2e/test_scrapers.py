"""What Grafana Alloy, Pyroscope and Parca need from a target that they scrape all day."""

import collections
import gzip
import time

from known import Known, await_members
from support import Profile, services

COUNTERS = {"allocs": ("alloc_objects", "alloc_space"), "block": ("contentions", "delay"),
            "mutex": ("contentions", "delay")}
MOST_SAMPLES = 16000
MOST_BYTES = 4 << 20


def counters(profile, columns):
    """Keyed as Alloy keys them when it subtracts one scrape from the next."""
    found = collections.Counter()
    for sample in profile.samples:
        key = (*(frame.address for frame in sample.stack), *sorted(sample.labels.items()))
        for column in columns:
            found[column, key] += sample.values[column]
    return found


def assert_none_falls(bodies, columns):
    scrapes = [counters(Profile.unpack(body), columns) for body in bodies]
    for earlier, later in zip(scrapes, scrapes[1:]):
        assert earlier - later == {}


def assert_acceptable(body):
    profile = Profile.unpack(body)
    assert len(profile.samples) <= MOST_SAMPLES
    assert len(gzip.decompress(body)) <= MOST_BYTES
    assert all(profile.period_type) and 1 <= len(profile.sample_types) <= 4
    names = collections.defaultdict(set)
    for sample in profile.samples:
        assert sample.stack and min(sample.values.values()) >= 0
        assert sample.labels.keys() <= {"thread", "bytes", "wait", "state", "pid", "process"}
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
