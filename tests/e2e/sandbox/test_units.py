"""Debian's servers under the filters and limits of their own systemd units.

A unit that sets no filter gets the usual hardened one, @system-service less two groups.
"""

import re
import resource
import time
from pathlib import Path

import pytest

from support.differential import await_scrape
from support.filters import allow_only, group, starting_under
from support.scraper import Scraper


def confinement_of(unit, needs=()):
    text = Path("/lib/systemd/system", unit).read_text()
    filters = re.findall(r"^SystemCallFilter=(.*)$", text, re.MULTILINE)
    calls = set()
    for line in filters or ["@system-service", "~@privileged @resources"]:
        named = group(*line.lstrip("~").split())
        calls = calls - named if line.startswith("~") else calls | named

    def set_limits():
        for name, value in re.findall(r"^Limit([A-Z]+)=(\d+)$", text, re.MULTILINE):
            kind = getattr(resource, "RLIMIT_" + name)
            resource.setrlimit(kind, (min(int(value), resource.getrlimit(kind)[1]),) * 2)

    return starting_under(allow_only(calls | group(*needs)), first=set_limits)


@pytest.mark.parametrize("name, unit, needs", [
    ("redis", "redis-server.service", []),
    ("nginx", "nginx.service", ["@setuid", "@chown"]),
    ("postgres", "postgresql@.service", []),
])
def test_every_route_answers_under_the_unit_s_rules(request, name, unit, needs):
    server = request.getfixturevalue(name)(env={"PPROF_HEAP_RATE": "4k"},
                                           **confinement_of(unit, needs))
    assert server.status("Seccomp") == 2
    with server.under_load(), Scraper(server) as scraper:
        await_scrape(scraper, time.monotonic())
    assert server.stop() == 0
    assert "pprofshim:" not in server.stderr
