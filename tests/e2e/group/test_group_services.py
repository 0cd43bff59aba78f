"""Real services of many processes behind a shell, with merged CPU time against the kernel's."""

import collections
import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import public_library, services, wait_until
from support.known import SHELL, Known, matching, members, recording


def behind_a_shell(service):
    class Wrapped(service):
        def prepare(self):
            return [*SHELL, *super().prepare()]

        def close(self):
            # A shell passes no signal on.
            for pid in descendants(self.pid)[:1]:
                os.kill(pid, self.STOP_SIGNAL)
                self.popen.wait(20)
            super().close()

    return Wrapped


def statistics(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None


def descendants(parent):
    """Parents come before their children."""
    children = collections.defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := statistics(name):
            children[int(fields[1])].append(int(name))
    found = children[parent]
    for pid in found:
        found += children[pid]
    return found


def thread_times(root):
    """{id: nanoseconds} for the live threads of a tree of processes, less the shim's."""
    times = {}
    for pid in [root, *descendants(root)]:
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                if (task / "comm").read_text() != "pprofshim\n":
                    times[task.name] = int((task / "schedstat").read_text().split()[0])
    return times


def tree_time(root):
    """This includes processes that have been reaped, and with them the shim's threads."""
    ticks = sum(int(field) for pid in [root, *descendants(root)]
                for field in (statistics(pid) or [])[13:15])
    return sum(thread_times(root).values()) + ticks * 1e9 / os.sysconf("SC_CLK_TCK")


def profile_work(server, work, root=None):
    """The merged profile of `work`, which must be within 10% of the time that the kernel saw.

    For a process that ends, that is more than at our last look, and less than its parent is told.
    """
    root = root or server.pid
    latest = {}

    def look():
        time.sleep(0.1)
        latest.update(thread_times(root))

    with recording(server, "profile?hz=250") as profiles:
        first, before = thread_times(root), tree_time(root)
        with services.repeating(look):
            work()
    latest.update(thread_times(root))
    least = sum(used - first.get(thread, 0) for thread, used in latest.items())
    assert 0 < 0.9 * least <= profiles[0].total("cpu") <= 1.1 * (tree_time(root) - before)
    return profiles[0]


def titled(server, words):
    return {pid for pid, entry in members(server).items() if words in entry["title"]}


def test_nginx_s_setuid_workers_are_profiled_before_and_after_a_reload(cleanup):
    server = cleanup.enter_context(behind_a_shell(services.Nginx)())

    def work():
        with server.under_load(2):
            time.sleep(1.8)

    old = set()
    for _ in range(2):
        workers = wait_until(lambda: len(found := titled(server, "worker process")) == 2
                             and not found & old and found, "two new workers")
        assert all(Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0] != "0"
                   for pid in workers)
        profile = profile_work(server, work)
        assert all(profile.by_label("pid")[pid] > 0 for pid in workers)
        assert profile.cumulative()["deflate"] > 0.5 * profile.total()
        assert profile.cumulative()["ngx_master_process_cycle"] > 0.95 * profile.total()
        [master] = titled(server, "master process")
        os.kill(master, signal.SIGHUP)
        old = workers
    assert "pprofshim:" not in server.stderr


def test_postgres_s_backends_come_and_go_within_a_profile_of_pgbench(cleanup):
    server = cleanup.enter_context(behind_a_shell(services.Postgres)())

    def pgbench(*options):
        subprocess.run([*server.client("pgbench"), *options, "postgres"], check=True,
                       capture_output=True)

    pgbench("-i")
    profile = profile_work(server, lambda: pgbench("-c", "3", "-T", "3", "-S", "-n"))
    assert len(profile.where("PostgresMain").by_label("pid")) >= 3
    assert profile.cumulative()["PostgresMain"] > 0.9 * profile.total()
    assert "pprofshim:" not in server.stderr


def test_a_daemonized_redis_is_profiled_with_its_background_save(launch, cleanup, public_path):
    socket, pid_file = public_path / "socket", public_path / "pid"
    shell = launch("bash", "-c", '"$@"; read', "bash", "redis-server", "--daemonize", "yes",
                   "--port", 0, "--unixsocket", socket, "--pidfile", pid_file, "--save", "",
                   "--enable-debug-command", "yes", cwd=public_path, library=public_library())
    daemon = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the daemon"))
    cleanup.callback(os.kill, daemon, signal.SIGKILL)

    def call(*words):
        return subprocess.check_output(["redis-cli", "-s", socket, *words], text=True)

    def work():
        call("BGSAVE")
        call("EVAL", "local stop = redis.call('TIME')[1] + 2 "
             "while redis.call('TIME')[1] + 0 < stop do end", "0")
        wait_until(lambda: "rdb_bgsave_in_progress:0" in call("INFO", "persistence"))

    wait_until(socket.exists)
    call("DEBUG", "POPULATE", "200000")
    profile = profile_work(shell, work, root=daemon)
    assert set(profile.where("evalGenericCommand").by_label("pid")) == {daemon}
    assert set(profile.where("rdbSave").by_label("pid")) - {daemon}
    assert "redis-server" in shell.get("cmdline").text.split("\0")[0]

    shell.finish()
    wait_until(lambda: members(shell).keys() == {daemon}, "the daemon to take the port")


def test_a_python_pool_s_workers_are_merged():
    with Known("shop.py", prefix=SHELL) as host, recording(host, "profile") as profiles:
        truth = host.play("pool")
    [profile] = profiles
    assert profile.total("cpu") == pytest.approx(truth["cpu"], 0.1)
    assert len(profile.by_label("pid")) >= 3
    # Each end of a worker's life can gain or lose a sample.
    assert matching(profile, "^compute$") == pytest.approx(truth["computed"], 0.05, 6 * 10e6)
