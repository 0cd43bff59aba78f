"""The summary: one screen that says what is wrong, and where CPU time, memory and waiting go."""

import os
import re
import shutil
import signal
import subprocess
import time
import unicodedata

import pytest

from support import build_host, wait_until
from support.known import MIB, PYTHON, Known, members
from support.packaged import unshare
from support.paths import public_library

UNITS = {"B": 1, "kB": 1 << 10, "MB": MIB, "GB": 1 << 30, "us": 1e-6, "ms": 1e-3, "s": 1}
AMOUNT = r"([\d.]+)([a-zA-Z]+)"


def amount(match):
    return float(match[1]) * UNITS[match[2]]


class Summary:
    """Every one that a test reads must fit the screen, and hold no control character."""

    def __init__(self, host, query=""):
        self.host = host
        self.text = host.get("summary" + query).body.decode()
        lines = self.text.splitlines()
        assert len(lines) <= 40 and max(map(len, lines)) <= 100, self.text
        assert all(unicodedata.category(letter) not in ("Cc", "Cf")
                   for letter in self.text.replace("\n", "")), self.text
        self.requests = re.findall(r"/debug/pprof/(\S+)$", self.text, re.M)
        self.findings = [" ".join(finding.split())
                         for finding in re.findall(r"^! (.*(?:\n  .*)*)", self.text, re.M)]

    def __repr__(self):
        return self.text

    def finding(self, words):
        return next((finding for finding in self.findings if words in finding), None)

    def figure(self, name):
        return re.search(rf"^{name}  +(.*)", self.text, re.M)[1]

    def rows(self, title):
        """The amount of each function in a section, largest first."""
        section = re.search(rf"^{title}.*\n(?:  /.*\n)?((?: .*\n)+)", self.text, re.M)
        rows = re.finditer(AMOUNT + r" +\d+%  (.*?)(?:, \d+% in .*)?$", section[1], re.M)
        return {row[3]: amount(row) for row in rows}

    def first(self, title):
        return next(iter(self.rows(title)))

    def follow(self, route):
        """Fetches each request as it is printed, and gives the text of those for `route`."""
        replies = {request: self.host.get(request.replace("seconds=10", "seconds=1")).text
                   for request in self.requests}
        return "".join(text for request, text in replies.items() if request.startswith(route))


def await_finding(host, words):
    def look():
        time.sleep(0.5)
        summary = Summary(host)
        return summary.finding(words) and summary

    return wait_until(look, f"a finding with {words!r}")


def await_count(host, count):
    wait_until(lambda: len(members(host)) == count, f"{count} processes")


def test_it_names_what_uses_the_cpu_the_heap_and_a_lock_and_what_waits():
    with Known("troubled.c") as host:
        host.play("hang", "rest", "hot", "cache", "hold", "hold", "hold")
        used = host.cpu_seconds()
        summary = Summary(host)
        assert summary.first("CPU time") == "hot_function", summary
        assert summary.rows("CPU time")["hot_function"] == pytest.approx(1, abs=0.25)
        assert summary.rows("Heap in use")["fill_cache"] == pytest.approx(64 * MIB, rel=0.01)
        assert list(summary.rows("Lock delay")) == ["slow_holder"]
        assert "ask_database, 100% in recv" in summary.text and "keep_house" not in summary.text
        assert 64 * MIB < amount(re.match(AMOUNT, summary.figure("Memory"))) < 90 * MIB
        assert summary.figure("Threads").startswith("3, with ")
        share, span = re.match(r"([\d.]+)% of a core in the last ([\d.]+)s",
                               summary.figure("CPU")).groups()
        assert float(share) / 100 * float(span) == pytest.approx(used, rel=0.2)
        for route, name in [("profile", "hot_function"), ("heap", "fill_cache"),
                            ("mutex", "slow_holder"), ("wall", "ask_database")]:
            assert name in summary.follow(route)


def test_it_opens_with_a_deadlock_a_leak_and_a_stall_and_still_fits_in_a_large_group(tmp_path):
    program = shutil.copy(build_host("known/troubled.c"), tmp_path / ("\033[1m\u202e界" * 20))
    with Known(program) as host:
        host.play("leak", "stall", "deadlock", "hot", "cache")
        summary = await_finding(host, "keeps growing")
        assert "A deadlock has stopped threads" in summary.findings[0]
        assert "in slow_handler." in summary.finding("event loop stalled")
        leak = re.search(rf"from leak_sessions .* by {AMOUNT} a minute", summary.finding("growing"))
        assert 100 * MIB < amount(leak) < 700 * MIB
        assert "Nothing is seen" not in summary.text
        for route, name in [("goroutine", "take_both"), ("leaks", "leak_sessions"),
                            ("stalls", "slow_handler")]:
            assert name in summary.follow(route)

        host.play(*["fork"] * 10)
        await_count(host, 101)
        summary = Summary(host)
        assert "and 100 more processes" in summary.text.splitlines()[0]
        assert f"goroutine?debug=2&pid={host.pid}" in summary.findings[0]
        assert summary.first("CPU time") == "hot_function"
        assert "leak_sessions" in summary.follow("leaks")


def test_an_idle_server_gets_a_short_calm_answer(redis):
    server = redis()
    time.sleep(2)
    summary = Summary(server)
    assert not summary.findings and "\nNothing is seen to be wrong" in summary.text
    assert "Waiting" not in summary.text and "Lock delay" not in summary.text, summary


def test_an_idle_postgresql_is_not_said_to_wait(postgres):
    server = postgres()
    time.sleep(3)
    summary = Summary(server)
    assert not summary.findings and "Waiting" not in summary.text, summary


def test_a_group_s_totals_count_shared_pages_once_and_take_in_those_that_have_exited():
    with Known("troubled.c") as host:
        gone = host.play("cache", "fork", "brief")["pid"]
        await_count(host, 11)
        summary = Summary(host)
        assert 64 * MIB < amount(re.match(AMOUNT, summary.figure("Memory"))) < 100 * MIB, summary
        assert summary.rows("Heap in use")["fill_cache"] == pytest.approx(64 * MIB, rel=0.01)
        assert summary.figure("Threads").startswith("11,")
        assert re.search(rf"^{gone} troubled +\d+% +exited$", summary.text, re.M), summary
        assert summary.first("CPU time") == "hot_function" and not summary.findings
        assert Summary(host, f"?pid={gone}&ago=1m").first("CPU time") == "hot_function"
        wall = host.profile(f"wall?pid={gone}&ago=1m&seconds=60")
        assert wall.cumulative()["exit"] == 0 and "last second" in " ".join(wall.comments)

        report = host.get("memory").text
        totals = report[:report.index("Each process follows")]
        heap, total, resident = (float(re.search(rf"^{name} [ ~]+([\d.]+) MiB", totals, re.M)[1])
                                 for name in ("live heap", "total", "sum of resident"))
        assert totals.startswith("Memory of 11 processes")
        assert heap == pytest.approx(64, abs=2) and 64 < total < 100 and resident > 11 * 64
        assert all(f"Memory of process {pid} " in report for pid in members(host))

        for query in (f"pid={host.pid}", "process=trou%2A"):
            chosen = Summary(host, "?" + query)
            assert chosen.requests and all(request.endswith(query) for request in chosen.requests)
            assert "fill_cache" in chosen.follow("heap")


def test_a_stopped_or_killed_process_is_a_finding_and_the_rest_are_shown():
    with Known("troubled.c") as host:
        host.play("cache", "fork")
        await_count(host, 11)
        stopped = max(members(host).keys() - {host.pid})
        os.kill(stopped, signal.SIGSTOP)
        summary = Summary(host)
        assert f"troubled {stopped} did not answer" in summary.findings[0]
        assert summary.first("Heap in use") == "fill_cache"
        time.sleep(1.1)  # a process under 3 s old may have exited without leaving its history
        os.kill(stopped, signal.SIGKILL)
        assert f"troubled {stopped} vanished" in await_finding(host, "killed").findings[0]


def test_large_processes_that_may_share_their_pages_get_a_range():
    with Known("troubled.c") as host:
        host.play("large", "fork")
        await_count(host, 11)
        least, most = map(amount, re.finditer(AMOUNT, Summary(host).figure("Memory").split(";")[0]))
        assert 1100 * MIB < least < 1200 * MIB and most > 11 * 1100 * MIB


def test_python_s_locks_are_a_finding_and_its_idle_selector_is_no_wait(launch):
    host = launch(PYTHON, "-c", """
import os, selectors, threading
def transfer(first, second):
    with first:
        both_hold.wait()
        second.acquire()
def await_clients():
    selector.select()
def serve():
    await_clients()
one, other, both_hold = threading.Lock(), threading.Lock(), threading.Barrier(2)
for locks in (one, other), (other, one):
    threading.Thread(target=transfer, args=locks, daemon=True).start()
selector = selectors.EpollSelector()
selector.register(os.pipe()[0], selectors.EVENT_READ)
print("ready", flush=True)
serve()""")
    host.expect("ready")
    summary = await_finding(host, "may be a deadlock")
    assert "most of all in transfer." in summary.findings[0]
    assert "transfer" in summary.follow("goroutine") and "await_clients" not in summary.text


@pytest.mark.parametrize("setting", ["PPROF_HISTORY", "PPROF_HISTORY_HZ"])
def test_without_past_samples_it_records_the_cpu(setting):
    with Known("troubled.c", env={setting: "0"}) as host:
        host.play("hot", "spin")
        summary = Summary(host)
        assert summary.first("CPU time in 1s, recorded just now") == "spin_for_ever"
        assert ("Note: PPROF_HISTORY is 0" in summary.text) == (setting == "PPROF_HISTORY")
        assert "spin_for_ever" in summary.follow("profile")


def test_it_says_that_many_brief_processes_are_missing(launch):
    host = launch(PYTHON, "-S", "-c", """
import os, time
def serve_client():
    while time.process_time() < 0.03:
        pass
    os._exit(0)
for count in range(2000):
    os.wait() if os.fork() else serve_client()
    if count == 25:
        print("ready", flush=True)""")
    host.expect("ready")
    summary = Summary(host)
    assert "Many processes lived under 2s" in summary.text and not summary.findings, summary


def test_it_says_what_is_switched_off():
    names = ["PPROF_HISTORY", "PPROF_CPU_HZ", "PPROF_HEAP_RATE", "PPROF_MUTEX_FRACTION",
             "PPROF_STALL"]
    with Known("troubled.c", env=dict.fromkeys(names, "0")) as host:
        summary = Summary(host)
        assert all(f"{name} is 0" in summary.text for name in names), summary
        assert summary.figure("Heap") == "not recorded"
        assert host.fetch("summary?ago=5s").status == 400


def test_it_looks_back():
    with Known("troubled.c") as host:
        host.play("hot")
        time.sleep(1.5)
        host.get("history")
        calm = time.time() + 0.02
        host.play("hold")
        time.sleep(0.15)  # a request adds no point to the history within 100 ms of the last
        past = Summary(host, f"?at={calm:.3f}")
        assert "hot_function" not in past.text and past.first("Lock delay") == "slow_holder"
        assert "slow_holder" in past.follow("mutex")
        assert Summary(host, "?ago=50s").first("CPU time") == "hot_function"
        reply = host.fetch("summary?ago=30m")
        assert reply.status == 400 and "outside the history" in reply.text


def test_a_stripped_program_s_code_is_under_a_named_caller_or_an_offset(launch):
    host = launch("sh", "-c", "exec xz -1 </dev/urandom >/dev/null")
    wait_until(lambda: host.cpu_seconds() > 1, "a second of work")
    summary = Summary(host)
    assert re.search(r"% +lzma_code, \d+% in liblzma\S+\+0x", summary.text), summary
    assert re.search(r"^Note: liblzma\S+ is stripped", summary.text, re.M)


def test_a_long_name_loses_its_arguments_before_its_own_word(launch):
    host = launch(build_host("long_names.cc"), stdin=subprocess.PIPE)
    host.expect("ready")
    assert Summary(host).first("Heap in use").endswith("::Codec<…>::encode_record<…>")


@pytest.mark.parametrize("membership", ["2:memory:/\n1:cpu,cpuacct:/\n0::/", "0::/pod/container"],
                         ids=["v1", "v2"])
def test_it_finds_a_cgroup_s_limits(tmp_path, membership):
    # Both versions' files, in private mounts: the shim reads those of the one that /proc names.
    def put(text, *names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    def throttle(periods):
        put(f"nr_periods 1000\nnr_throttled {periods}", "cpu.stat", "cpu/cpu.stat")

    put(membership, "thread-self/cgroup")
    shutil.copyfile("/proc/self/smaps", tmp_path / "thread-self/smaps")
    put(500 * MIB, "memory.max", "memory/memory.limit_in_bytes")
    put("50000 100000", "cpu.max")
    put(50000, "cpu/cpu.cfs_quota_us")
    put(100000, "cpu/cpu.cfs_period_us")
    throttle(100)
    script = """mount --bind "$0" /sys/fs/cgroup && mount --bind "$0" /proc &&
                exec env LD_PRELOAD="$@" """
    prefix = [*unshare("--mount"), "sh", "-c", script, tmp_path, public_library()]
    with Known("troubled.c", shim=False, prefix=prefix) as host:
        host.wait_for_port(host.port)
        assert not Summary(host).findings
        throttle(700)
        put(480 * MIB, "memory.current", "memory/memory.usage_in_bytes")
        summary = Summary(host)
        assert "96% of its cgroup's limit" in summary.finding("Memory")
        assert re.search(r"limit of 0.5 cores in 70%", summary.finding("throttled"))
        assert "cgroup limit" in summary.follow("memory")
        assert "CPU is throttled" in host.get("").text


def test_the_index_ends_with_requests_for_a_terminal():
    with Known("troubled.c") as host:
        page = host.get("").text
        requests = re.findall(r"^  /debug/pprof/(\S+)", page[page.index("</html>"):], re.M)
        assert requests[0] == "summary" and 'href="summary"' in page
        assert all(host.fetch(request, method="HEAD").status == 200 for request in requests)
