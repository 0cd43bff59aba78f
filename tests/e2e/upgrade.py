"""This build and a real build of an older release on one address. `make test-upgrade` runs it."""

import os

from support import wait_until
from support.known import await_members, members

OLD_LIBRARY = os.environ["OLD_LIBRARY"]


def tells_of_older_release(host):
    in_profile = any("older release" in comment for comment in host.profile("heap").comments)
    assert in_profile == ("older release" in host.get("").text)
    return in_profile


def test_a_new_process_names_the_old_leader_and_takes_the_port_after_it(launch):
    old = [launch("cat", library=OLD_LIBRARY)]
    old.append(launch("cat", library=OLD_LIBRARY, port=old[0].port))
    new = launch("cat", port=old[0].port)
    assert new.ask("unharmed") == "unharmed"
    [line] = new.stderr.splitlines()
    assert f"in use by process {old[0].pid}, which runs an older release" in line
    await_members(new, [host.pid for host in old])
    assert new.profile("goroutine").total() == 2
    assert [(host.finish(), host.stderr) for host in reversed(old)] == [(0, "")] * 2
    await_members(new, [new.pid])
    assert not tells_of_older_release(new)


def test_a_new_leader_says_that_old_processes_are_left_out_for_as_long_as_they_are(launch):
    new = launch("cat")
    old = launch("cat", library=OLD_LIBRARY, port=new.port)
    assert "can't serve" in wait_until(lambda: old.stderr, "the old release's line")
    assert members(new).keys() == {new.pid}
    assert tells_of_older_release(new)
    assert old.ask("unharmed") == "unharmed" and old.finish() == 0
    assert not tells_of_older_release(new)
    assert new.stderr == ""


def test_an_old_process_takes_the_port_when_the_new_ones_have_gone(launch):
    new = launch("cat")
    old = launch("cat", library=OLD_LIBRARY, port=new.port)
    assert new.finish() == 0
    await_members(old, [old.pid])
