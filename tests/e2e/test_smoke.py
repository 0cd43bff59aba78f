"""One quick look at every route. `make check` runs this file."""

import concurrent.futures

from support import Profile, build_host
from support.scraper import HIGH_RATES, SNAPSHOTS, TIMED


def test_every_route_answers(launch):
    host = launch(build_host("hazards/steady.c"), env=HIGH_RATES)
    host.expect("ready")
    with concurrent.futures.ThreadPoolExecutor(len(TIMED)) as pool:
        replies = dict(zip(TIMED + SNAPSHOTS, pool.map(host.get, TIMED + SNAPSHOTS)))
    profiles = {route: Profile.unpack(reply.body) for route, reply in replies.items()
                if reply.body.startswith(b"\x1f\x8b")}
    for route in (TIMED[0], TIMED[1], "allocs", "goroutine"):
        assert profiles[route].where("main").total() > 0, route
    assert Profile.read(replies["heap"].body).total("alloc_space") > 0
    assert all(reply.body for reply in replies.values())
