"""The trace encoder against Go's reader, on random records of which some are lost or garbled."""

import io
import subprocess

import pytest

from support import build_host, fetch
from support.trace import Trace, parse

NO_THREAD = 2**64 - 1


def batches(path):
    """The generation and the thread of each."""
    stream = io.BytesIO(path.read_bytes()[16:])

    def number():
        [byte] = stream.read(1)
        return byte if byte < 0x80 else byte - 0x80 + (number() << 7)

    while stream.read(1):
        generation, thread, _, size = (number() for _ in range(4))
        stream.read(size)
        yield generation, thread


def story(path, seed, steps):
    path.write_bytes(subprocess.check_output([build_host("trace/story.c"), str(seed), str(steps)]))
    return path


@pytest.mark.parametrize("first_seed", [0, 16, 32])
def test_go_accepts_any_records(tmp_path, first_seed):
    for seed in range(first_seed, first_seed + 16):
        trace = Trace(story(tmp_path / f"seed-{seed}", seed, 1500))
        assert trace.text.count("Running->Waiting") > 10, seed


def test_a_thread_with_more_events_than_fit_a_batch_gets_several(tmp_path):
    path = story(tmp_path / "trace", 0, 500000)
    result = parse(path, subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr[:2000]
    of_threads = [batch for batch in batches(path) if batch[1] != NO_THREAD]
    assert len(set(of_threads)) < len(of_threads)


def test_the_viewer_draws_a_garbled_trace(tmp_path):
    trace = Trace(story(tmp_path / "trace", 10, 20000))
    with trace.viewer() as url:
        for view in ("proc", "thread"):
            assert len(fetch(f"{url}/jsontrace?view={view}").json()["traceEvents"]) > 5000
        assert fetch(f"{url}/goroutines").status == 200


def test_a_download_that_is_cut_off_keeps_its_whole_generations(tmp_path):
    whole = Trace(story(tmp_path / "whole", 0, 3000))
    (tmp_path / "cut").write_bytes(whole.path.read_bytes()[:-100])
    cut = Trace(tmp_path / "cut", is_whole=False)
    assert len(whole.text) / 3 < len(cut.text) < len(whole.text)
    assert whole.text.startswith(cut.text[:-200])
