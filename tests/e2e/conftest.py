"""Fixtures for every end-to-end test, and two rules: a test ends in time, and none is skipped."""

import contextlib
import signal

import pytest

pytest.register_assert_rewrite("support")

from support import Process, go_tool, public_directory, services  # noqa: E402

DEFAULT_TIME_LIMIT = 120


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

    def expire(*_):
        pytest.fail(f"still running after {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    # It repeats, so that a clean-up which hangs is interrupted too.
    signal.setitimer(signal.ITIMER_REAL, seconds, 30)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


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
            go_tool("-n", tool, timeout=600)
