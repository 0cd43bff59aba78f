"""Reads and writes whose hooks keep no frame, with and without /proc."""

import signal

import pytest
from support import Profile, wait_until
from support.dump import BlockedInIo, dump, functions, parse


def assert_whole(host, threads):
    for name, number in host.ids.items():
        thread = threads[number]
        assert thread.state == "IO wait", thread
        assert functions(thread)[1:4] == [f"block_{name}", "call_blocker", "wait_twice"], thread
        assert len(thread.frames) in (5, 6) and "[" not in functions(thread)[-1], thread


def test_a_blocked_call_has_its_state_file_and_whole_stack():
    with BlockedInIo() as host:
        assert host.hooks_have_jumped()
        assert_whole(host, dump(host))
        host.play("interrupt")
        assert_whole(host, dump(host))
        wall = Profile.unpack(host.get("wall?seconds=0.5").body)
    for name, file in {"read": "pipe", "write": "pipe", "recv": "unix", "accept": "unix"}.items():
        waiting = wall.where(f"block_{name}", state="IO wait").where("wait_twice")
        assert waiting.total("time") == pytest.approx(wall.duration_nanos, 0.1)
        [label] = waiting.by_label("file")
        assert file in label.lower()


@pytest.mark.parametrize("loss", [[], ["setuid"], ["chroot"], ["setuid", "dumpable", "undumpable"]],
                         ids=lambda scenes: " ".join(scenes) or "none")
def test_a_blocked_call_outlasts_proc_and_is_not_shown_once_it_has_returned(loss):
    with BlockedInIo() as host:
        assert host.hooks_have_jumped()
        dump(host)  # libc's file is out of reach after chroot
        host.play(*loss)
        has_names = "chroot" not in loss
        assert_whole(host, dump(host, has_names))
        host.play("wake")
        wait_until(lambda: dump(host, has_names)[host.ids["recv"]].state == "sleep")
        reader = functions(dump(host, has_names)[host.ids["read"]])
    assert "block_read" not in reader and "call_blocker" not in reader
    assert loss or "read_in_libc" in reader


@pytest.mark.parametrize("first, jumps", [(["setuid"], False), (["chroot"], False),
                                          (["setuid", "dumpable"], True)])
def test_hooks_jump_only_where_proc_answers(first, jumps):
    with BlockedInIo(*first) as host:
        assert host.hooks_have_jumped() == jumps
        assert_whole(host, dump(host, has_names="chroot" not in first))


def test_the_dump_of_a_crash_has_the_calls_that_it_cut_short(tmp_path):
    with BlockedInIo(env={"PPROF_DIR": tmp_path}) as host:
        assert host.hooks_have_jumped()
        host.send("abort")
        assert host.popen.wait(30) == -signal.SIGABRT
    [text] = [path.read_text() for path in tmp_path.glob("*.txt")]
    assert_whole(host, parse(text[text.index("goroutine "):]))
