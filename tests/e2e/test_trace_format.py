"""The trace encoder against Go's reader, on random records of which some are lost or garbled."""

import subprocess

import pytest

from support import build_host, fetch
from support.trace import Trace


def story(path, seed, steps):
    path.write_bytes(subprocess.check_output([build_host("trace/story.c"), str(seed), str(steps)]))
    return path


@pytest.mark.parametrize("first_seed", [0, 16, 32])
def test_go_accepts_any_records(tmp_path, first_seed):
    for seed in range(first_seed, first_seed + 16):
        trace = Trace(story(tmp_path / f"seed-{seed}", seed, 1500))
        assert trace.text.count("Running->Waiting") > 10, seed


def test_batches_split_and_the_viewer_draws_a_garbled_trace(tmp_path):
    trace = Trace(story(tmp_path / "trace", 10, 20000))
    assert trace.path.stat().st_size > 4 << 16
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
