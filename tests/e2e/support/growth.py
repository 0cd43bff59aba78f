"""Runs the patterns of tests/hosts/known/growth.h, and checks what `leaks` says of them."""

import subprocess

from . import Process, Profile, build_host

UNITS = {"KiB/min": 1 << 10, "MiB/min": 1 << 20}


def patterns():
    return subprocess.check_output([build_host("known/growth.c")], text=True).split()


def start(pattern, seed, **options):
    return Process(build_host("known/growth.c"), pattern, seed, **options)


def ask(host):
    return Profile.unpack(host.get("leaks").body)


def fault_in(leaks, truth):
    """What is wrong with the profile, or None. `truth` is the host's line."""
    count, rate = map(int, truth.split())
    for sample in leaks.samples:
        amount, unit = sample.labels["margin"].split()
        margin, found = float(amount) * UNITS[unit], sample.labels["bytes_per_minute"]
        if not sample.functions[0].startswith("leak") or not abs(found - rate) <= 2.5 * margin:
            return f"{sample.functions[0]} has {sample.labels}, against {rate}"
    return None if len(leaks.samples) == count else f"a leak was missed: {leaks.comments}"
