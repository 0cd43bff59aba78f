"""Parked greenlets in `goroutine` and the dump, checked against greenlet's own frames."""
import collections
import contextlib
import re
import socket

import pytest

from support import HOSTS, wait_until
from support.client import free_port
from support.process import Process
from support.runtimes import PYTHONS, WITH_GREENLET, Scenes, interpreted

SCRIPT = HOSTS / "runtimes/greenlets.py"
EVERY = pytest.mark.parametrize("python", WITH_GREENLET.values(), ids=WITH_GREENLET)


def line_of(text, script=SCRIPT):
    [number] = [number for number, line in enumerate(script.read_text().splitlines(), 1)
                if text in line]
    return number


def name_of(frame):
    """Without the class or the module that some versions add."""
    return re.sub(r"^.*\.| \(.*\)$", "", frame.function)


def parked(profile, lines=True):
    """How many greenlets have each stack, written as the host writes it."""
    stacks = collections.Counter()
    for sample in profile.where(state="await").samples:
        stack = " ".join(name_of(frame) + f":{frame.line}" * lines for frame in interpreted(sample))
        stacks[stack] += sample.values["goroutine"]
    return stacks


def comments(profile):
    return [comment for comment in profile.comments if re.search("greenlets|suspended", comment)]


@pytest.mark.parametrize("python, options", [
    pytest.param(path, options, id=name + "".join(options)) for name, path in WITH_GREENLET.items()
    for options in ([], ["-X", "dev"]) if not options or name in ("debian", "python3.14t")])
def test_each_parked_greenlet_has_the_stack_that_greenlet_gives(python, options):
    with Scenes(python, *options, SCRIPT) as host:
        assert not parked(host.profile("goroutine"))
        truth = host.play("thousands")
        host.play("not_waiting")
        profile = host.profile("goroutine")
    assert len(truth) > 500 and parked(profile) == truth
    assert not comments(profile)


def test_greenlets_that_the_heap_profile_has_sampled_are_found_too():
    """Those are not in pymalloc's pools. At this rate, about one in twenty is sampled."""
    with Scenes(PYTHONS["debian"], SCRIPT, env={"PPROF_HEAP_RATE": 4096}) as host:
        truth = host.play("thousands")
        assert parked(host.profile("goroutine")) == truth


@EVERY
def test_the_running_greenlet_is_on_its_thread_and_the_main_one_is_parked(python):
    with Scenes(python, SCRIPT) as host:
        host.play("inside")
        host.play("compiled")
        profile = host.profile("goroutine")
        dump = host.get("goroutine?debug=2").text
    assert parked(profile, lines=False) == {"start inside serve <module>": 1, "": 1}
    assert profile.where("running").total() == 1
    assert re.search(r"^goroutine \d+ \[await \(main greenlet\).*\nstart\(\.\.\.\)\n"
                     rf"\t{SCRIPT}:{line_of('started.switch(')} ", dump, re.MULTILINE), dump


@EVERY
def test_no_stack_is_wrong_and_no_steady_greenlet_is_missed_while_others_switch(python):
    park = f"park:{line_of('parent.switch()')}"
    possible = {f"{park} {side}_leaf:{line_of(f'def {side}_leaf') + 1} "
                f"{side}:{line_of(f'def {side}(') + 1} swing:{line_of(f'    {side}()')}"
                for side in ("left", "right")}
    with Scenes(python, SCRIPT) as host:
        steady = collections.Counter(host.play("thousands"))
        host.play("churn")
        seen = collections.Counter()

        def has_seen_enough():
            found = parked(host.profile("goroutine"))
            assert not steady - found
            seen.update(found - steady)
            return sum(seen[stack] for stack in possible) > 30 and possible <= set(seen)
        wait_until(has_seen_enough)
    main = r"(start:\d+ (<listcomp>:\d+ )?)?churn_for_ever:\d+ run:\d+ (_bootstrap\w*:\d+ ?){2}"
    assert not [stack for stack in set(seen) - possible if not re.fullmatch(main, stack)]


def test_a_forked_child_has_only_the_greenlets_of_its_one_thread():
    with Scenes(PYTHONS["debian"], SCRIPT) as host:
        host.play("on_another_thread")
        host.play("compiled")
        child = host.play("fork")
        wait_until(lambda: host.profile("goroutine").where(pid=child).samples, "the child")
        profile = host.profile("goroutine")
    assert parked(profile.where(pid=host.pid), lines=False) == {"park": 1, "": 1}
    assert parked(profile.where(pid=child)) == {"": 1}


def test_another_allocator_hides_greenlets_and_the_profile_says_so():
    with Scenes(PYTHONS["debian"], SCRIPT, env={"PYTHONMALLOC": "malloc"}) as host:
        host.play("compiled")
        [comment] = comments(host.profile("goroutine"))
        assert "PYTHONMALLOC" in comment and comment in host.get("goroutine?debug=2").text


def test_each_request_that_hangs_in_a_gevent_worker_is_shown_at_its_line():
    port, application = free_port(), HOSTS / "runtimes/hanging.py"
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(Process(
            PYTHONS["debian"], "-B", "-m", "gunicorn", "--workers=2", "--worker-class=gevent",
            f"--bind=127.0.0.1:{port}", "--chdir", application.parent, "hanging:app"))
        host.wait_for_port(port)
        for path in ["sleep"] * 30 + ["read"] * 12:
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall(f"GET /{path} HTTP/1.0\r\n\r\n".encode())

        def requests():
            found = collections.Counter()
            for sample in host.profile("goroutine").where(state="await").samples:
                for frame in sample.stack:
                    if frame.file == str(application):
                        assert "AsyncWorker.handle_request" in sample.functions
                        found[frame.line] += sample.values["goroutine"]
            return found
        wait_until(lambda: requests() == {line_of("time.sleep(", application): 30,
                                          line_of(".recv(", application): 12})
        assert f"\t{application}:{line_of('.recv(', application)} " in host.get(
            "goroutine?debug=2").text
