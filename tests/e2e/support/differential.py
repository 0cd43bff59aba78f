"""Runs a host bare, then under the shim and a Scraper, and requires the same behaviour.

The host speaks the protocol of tests/hosts/hazards/hazard.h: it says "ready", starts its hazard
at the first line of input, and stops when the input ends.
"""

import dataclasses
import enum
import time

from .client import is_listening, wait_until
from .process import Process
from .scraper import HIGH_RATES, SNAPSHOTS, Scraper

PATIENCE = 90


class Server(enum.Enum):
    """What becomes of the server once the hazard starts."""

    STAYS = "answers every request"
    RETURNS = "may drop requests, then answers again"
    DEGRADES = "may refuse requests, or answer none"
    LEAVES = "closes its port"


@dataclasses.dataclass
class Outcome:
    status: int
    stdout: list
    stderr: list

    @staticmethod
    def of(host):
        status = host.finish(PATIENCE)
        return Outcome(status, host.lines, [line for line in host.stderr.splitlines()
                                            if not line.startswith("pprofshim:")])


def await_scrape(scraper, since, heap=True):
    """Waits for an answer from every endpoint, with samples of what the host did `since`."""
    host = scraper.host
    deadline = time.monotonic() + PATIENCE

    def missing():
        if routes := scraper.unanswered_since(since):
            return f"answers to {routes}"
        cpu = scraper.latest(scraper.cpu)
        if cpu.total() == (cpu.where("hazard_begin").total() if since else 0):
            return f"CPU samples {cpu.comments}"
        if heap and not scraper.latest("allocs").total():
            return "heap samples"
        return None

    while what := missing():
        assert not host.popen.poll(), host.describe()
        assert not scraper.errors, f"{scraper.errors[:5]}: {host.describe()}"
        assert time.monotonic() < deadline, f"no {what}: {host.describe()}"
        time.sleep(0.05)
    assert not scraper.errors, f"{scraper.errors[:5]}: {host.describe()}"


def run_bare(*command, **options):
    with Process(*command, shim=False, **options) as host:
        host.expect("ready")
        host.send()
        time.sleep(0.05)
        return Outcome.of(host)


def run_scraped(*command, server=Server.STAYS, heap=True, before=None, verify=None, env=None,
                by_default=False, **options):
    """`before(host)` runs ahead of the scraper, and `verify(scraper)` at the height of things.

    A trace takes every hook off its fast path. `by_default` leaves it out, with the high rates.
    """
    with Process(*command, env=({} if by_default else HIGH_RATES) | (env or {}), **options) as host:
        host.expect("ready")
        if before:
            before(host)
        with Scraper(host, by_default) as scraper:
            if server in (Server.DEGRADES, Server.LEAVES):
                await_scrape(scraper, 0, heap)
            wait_until(lambda: scraper.replies[SNAPSHOTS[3]] or scraper.errors, "a first answer")
            scraper.strict = server is Server.STAYS
            host.send()
            if server is Server.LEAVES:
                wait_until(lambda: not is_listening(host.port), "the server to leave")
                time.sleep(0.2)
            elif server is Server.DEGRADES:
                time.sleep(1.2)
            else:
                await_scrape(scraper, time.monotonic(), heap)
            if verify:
                verify(scraper)
            assert not scraper.errors, f"{scraper.errors[:5]}: {host.describe()}"
            scraper.strict = False
            return Outcome.of(host)


def assert_same_behaviour(*command, status=0, server=Server.STAYS, heap=True, before=None,
                          verify=None, by_default=False, **options):
    bare = run_bare(*command, **options)
    assert bare.status == status and "done" in bare.stdout, f"the host is broken: {bare}"
    scraped = run_scraped(*command, server=server, heap=heap, before=before, verify=verify,
                          by_default=by_default, **options)
    assert scraped == bare, f"under the shim: {scraped}"
