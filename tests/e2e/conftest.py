"""Fixtures for every end-to-end test, and two rules: a test ends in time, and none is skipped."""

import contextlib
import ctypes
import faulthandler
import os
import sys
import threading

import pytest

pytest.register_assert_rewrite("support")

from support import Process, go_tool_path, public_directory, services  # noqa: E402
from support.pages import browser, gallery, shared_browser  # noqa: E402, F401

# As scripts/deps.mk does, for a run without make: no test may reach a public server.
os.environ.pop("DEBUGINFOD_URLS", None)

# This ends a hang. A test that takes a minute alone can take three beside the others.
DEFAULT_TIME_LIMIT = 240


class TimeLimit(pytest.fail.Exception):
    def __init__(self):
        super().__init__("the test ran past its time limit")


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def launch(cleanup):
    """launch(*command, **options) starts a Process and ends it with the test."""
    return lambda *command, **options: cleanup.enter_context(Process(*command, **options))


@pytest.fixture
def public_path(cleanup):
    """Like tmp_path, but any user may write there, and the path fits a Unix socket's address."""
    return cleanup.enter_context(public_directory())


def service_fixture(name, service):
    @pytest.fixture(name=name)
    def fixture(cleanup):
        return lambda *arguments, **options: cleanup.enter_context(service(*arguments, **options))
    return fixture


redis = service_fixture("redis", services.Redis)
memcached = service_fixture("memcached", services.Memcached)
nginx = service_fixture("nginx", services.Nginx)
postgres = service_fixture("postgres", services.Postgres)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    marker = item.get_closest_marker("time_limit")
    seconds = marker.args[0] if marker else DEFAULT_TIME_LIMIT

    # Not SIGALRM: xdist does not always run tests on the main thread.
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc,
                            [ctypes.c_ulong(threading.get_ident()), ctypes.py_object(TimeLimit)])
    timer.start()
    # A call that never returns can't raise, so then the worker goes, and the test with it.
    faulthandler.dump_traceback_later(seconds + 120, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    timer.cancel()


def fail_if_skipped(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_skipped((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped((yield).get_result())


def pytest_sessionstart(session):
    # Go compiles a tool at its first use, which no test should have to wait for.
    if not hasattr(session.config, "workerinput"):
        for tool in ("pprof", "trace"):
            go_tool_path(tool)
