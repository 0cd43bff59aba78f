"""Where work waits in a way that we can't see, the profiles of waiting say so."""
import pytest

from support import build_host, wait_until
from support.process import Process
from support.runtimes import PYTHONS


def python(statement):
    return [PYTHONS["debian"], "-c", f"{statement}; print('ready', flush=True); input()"]


HOSTS = {
    "promise": lambda: ["node", "-e", "console.log('ready'); process.stdin.resume()"],
    "waiting goroutines": lambda: [build_host("runtimes/cgo.go")],
    "runs trio": lambda: python("import trio"),
    "Deferred": lambda: python("from twisted.internet import reactor"),
    "Parked greenlets": lambda: python("import greenlet"),
    None: lambda: python("import asyncio"),
}


def subjects(text):
    return {subject for subject in HOSTS if subject and subject in text}


@pytest.mark.parametrize("subject", HOSTS)
def test_waiting_work_that_is_not_shown_gets_a_sentence_and_no_finding(subject):
    expected = {subject} - {None}
    with Process(*HOSTS[subject]()) as host:
        host.expect("ready")
        wait_until(lambda: expected ==
                   subjects(" ".join(host.profile("wall?seconds=0.1").comments)))
        expected -= {"Parked greenlets"}
        assert subjects(" ".join(host.profile("goroutine").comments)) == expected
        assert subjects(host.get("goroutine?debug=2").text) == expected
        assert not subjects(host.get().text)
