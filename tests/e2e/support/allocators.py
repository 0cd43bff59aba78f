"""jemalloc, tcmalloc and mimalloc, to link into a host.

    build_host("known/heap.c", *jemalloc())

Debian has no archive of mimalloc, so it is compiled from the source in MIMALLOC_SOURCE.
"""

import fcntl
import os
import subprocess
import zlib
from pathlib import Path

from .hosts import OUTPUT, build_host

JEMALLOC_API = """malloc calloc realloc free posix_memalign aligned_alloc memalign valloc mallocx
    rallocx xallocx sallocx dallocx sdallocx nallocx mallctl mallctlnametomib mallctlbymib
    malloc_stats_print malloc_usable_size malloc_conf malloc_message""".split()
# Debian's jemalloc has more initial-exec TLS than glibc keeps for libraries that come late.
ROOM_FOR_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"}


def _archive(name):
    return Path(subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip())


def renamed(path, names):
    """A copy of an object or archive in which each symbol of `names` has its new name."""
    options = [f"--redefine-sym={old}={new}" for old, new in names.items()]
    copy = OUTPUT / "renamed" / f"{zlib.crc32(repr([path, options]).encode()):x}" / path.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    with open(copy.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not copy.exists() or copy.stat().st_mtime < path.stat().st_mtime:
            subprocess.run(["objcopy", *options, path, copy], check=True)
    return copy


def jemalloc(prefix="", **other_names):
    """With a prefix, as --with-jemalloc-prefix builds it, the program keeps libc's malloc too."""
    archive = _archive("libjemalloc_pic.a")
    names = {name: prefix + name for name in JEMALLOC_API if prefix} | other_names
    if prefix:
        symbols = subprocess.run(["nm", "-gj", "--defined-only", archive], capture_output=True,
                                 text=True, check=True).stdout.split()
        names |= {name: prefix + name for name in symbols if name.startswith(("_Zn", "_Zd"))}
    return [f"-Wl,-u,{prefix}mallocx", renamed(archive, names) if names else archive, "-lm"]


def tcmalloc():
    return ["-Wl,-u,tc_malloc", _archive("libtcmalloc_minimal.a"), "-lstdc++", "-lm"]


def mimalloc(replaces_malloc=True, *flags):
    """Version 3."""
    source = Path(os.environ["MIMALLOC_SOURCE"])
    return [build_host(source / "src/static.c", "-c", "-fPIC", "-g0", "-w", "-DNDEBUG",
                       f"-I{source}/include", *flags,
                       *["-DMI_MALLOC_OVERRIDE"] * replaces_malloc)]


def unseen(profile):
    """What the profile says of the allocators that it can't see."""
    return [comment for comment in profile.comments if "allocator built in" in comment]
