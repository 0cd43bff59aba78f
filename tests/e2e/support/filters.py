"""Seccomp filters that are in force when a program starts, made with libseccomp as systemd's are.

    host = launch(program, **starting_under(allow_only(group("@system-service"))))
"""

import functools
import subprocess

import seccomp

from .hosts import build_host


@functools.cache
def _groups():
    listing = subprocess.run(["systemd-analyze", "syscall-filter"], capture_output=True, text=True,
                             check=True).stdout
    groups = {}
    for line in listing.splitlines():
        if line.startswith("@"):
            members = groups[line] = []
        elif line.strip() and not line.strip().startswith("#"):
            members.append(line.strip())
    return groups


def group(*names):
    """The system calls that these names stand for in systemd's SystemCallFilter=."""
    return {call for name in names
            for call in (group(*_groups()[name]) if name.startswith("@") else [name])}


@functools.cache
def published_calls():
    """What each call in shim/process/calls.h is used for, by its name."""
    printer = build_host("hazards/sandbox/published_calls.c", compiler="cc")
    return dict(map(str.split, subprocess.check_output([printer], text=True).splitlines()))


def _filter(calls, action, otherwise):
    rules = seccomp.SyscallFilter(otherwise)
    for call in sorted(calls):
        # Negative for a call of another processor's, or one that libseccomp is too old to know.
        if (number := seccomp.resolve_syscall(seccomp.Arch.NATIVE, call)) >= 0:
            rules.add_rule(action, number)
    return rules


def allow_only(calls, otherwise=seccomp.KILL_PROCESS):
    return _filter(calls, seccomp.ALLOW, otherwise)


def forbid(calls, action=seccomp.KILL_PROCESS):
    return _filter(calls, action, seccomp.ALLOW)


def starting_under(*filters, first=lambda: None):
    """Options for Process. The child calls `first`, installs the filters, and execs."""
    def install():
        first()
        for rules in filters:
            rules.load()

    # Python's own descriptors close on exec, and closing others would take calls of its own.
    return {"preexec_fn": install, "close_fds": False}
