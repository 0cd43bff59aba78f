"""`make test-burst`: with no settings, a 2 s burst of CPU is named BURST_MINUTES (30) later."""

import os
import time

import pytest

from support.known import Known, shim_mebibytes

LATER = 60 * float(os.environ.get("BURST_MINUTES", 30))


@pytest.mark.time_limit(LATER + 300)
@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
def test_a_burst_is_named_long_afterwards(is_busy):
    with Known("varied.c") as host:
        if is_busy:
            host.play("start")
        time.sleep(30)
        truth = host.play("burst")
        began, length = truth["began"] / 1e9, (truth["ended"] - truth["began"]) / 1e9
        time.sleep(LATER)
        print(f"\nThe shim holds {shim_mebibytes(host)} MiB.")
        for before, after in ((0, 0), (7, 20)):
            query = f"at={began - before}&seconds={before + length + after:.3f}"
            cpu, wall = host.profile("profile?" + query), host.profile("wall?" + query)
            named = cpu.cumulative("cpu")["burst"]
            print(f"{query}: {named / 1e9:.2f} of {truth['cpu'] / 1e9:.2f} s, in a span of "
                  f"{cpu.duration_nanos / 1e9:.1f} s")
            assert named == pytest.approx(truth["cpu"], rel=0.15)
            assert wall.total("time") / wall.duration_nanos == pytest.approx(1 + is_busy, rel=0.05)
