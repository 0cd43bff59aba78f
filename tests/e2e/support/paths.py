"""Where things are, and copies of them for users who can't read the checkout."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
HOSTS = ROOT / "tests/hosts"
BUILD = Path(os.environ.get("PPROFSHIM_BUILD") or ROOT / "build").absolute()
LIBRARY = Path(os.environ.get("PPROFSHIM_LIBRARY") or BUILD / "libpprofshim.so").absolute()


@contextlib.contextmanager
def public_directory(mode=0o777):
    with tempfile.TemporaryDirectory(prefix="pprofshim-", dir="/tmp") as name:
        os.chmod(name, mode)
        yield Path(name)


@functools.cache
def _shelf():
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(public_directory(0o755))


@functools.cache
def public_copy(path):
    """A copy that any user can read and run, kept until the tests end."""
    copy = Path(shutil.copy(path, _shelf()))
    copy.chmod(0o755)
    return copy


def public_library():
    return public_copy(LIBRARY)
