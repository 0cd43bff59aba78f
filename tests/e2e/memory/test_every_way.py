"""Each function that allocates or frees, for each allocator, wherever that allocator lies."""

import mmap

import pytest

from support import build_host, build_plugin
from support.allocators import JEMALLOC_API, jemalloc, mimalloc, renamed, tcmalloc, unseen
from support.known import Known, assert_sampled

COLUMNS = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
EXPORTED, HIDDEN, NO_PIE = "-rdynamic", "-Wl,--exclude-libs=ALL", "-no-pie"
STANDARD = "standard refused "
JEMALLOC = STANDARD + "jemalloc"
TCMALLOC = STANDARD + "pvalloc tcmalloc"
MIMALLOC = STANDARD + "pvalloc mimalloc mixed"
EMPTY = "linked/empty.cc"


def family(prefix="je_"):
    """The host is compiled once, and linked in many ways."""
    compiled = build_host("known/family.cc", "-c", "-fPIC")
    return renamed(compiled, {"je_" + name: prefix + name for name in JEMALLOC_API})


def program(*flags, prefix="je_"):
    return build_host(EMPTY, family(prefix), *flags)


def library(*flags):
    """`main` is in the library too."""
    return build_host(EMPTY, build_plugin(EMPTY, family(), *flags))


def size_of(way, profile):
    """pvalloc rounds up, and may do so before it calls the entry that is counted."""
    is_paged = way == "via_pvalloc" and profile.where(way, bytes=mmap.PAGESIZE).samples
    return mmap.PAGESIZE if is_paged else 960


# The scenes to play, the host, and what to preload after the shim.
HOSTS = {
    "glibc": (STANDARD + "pvalloc", program),
    "preloaded jemalloc": (JEMALLOC, program, "libjemalloc.so.2"),
    "preloaded tcmalloc": (TCMALLOC, program, "libtcmalloc_minimal.so.4"),
    "preloaded mimalloc": (MIMALLOC, program, "libmimalloc.so"),
    "shared mimalloc 3": (MIMALLOC, lambda: program(build_plugin(EMPTY, *mimalloc()))),
    "jemalloc": (JEMALLOC, lambda: program(*jemalloc())),
    "jemalloc, no PIE": (JEMALLOC, lambda: program(*jemalloc(), NO_PIE)),
    "je_": (STANDARD + "prefixed", lambda: program(*jemalloc("je_"))),
    "je_, exported": ("prefixed", lambda: program(*jemalloc("je_"), EXPORTED, NO_PIE)),
    "odd prefix": ("prefixed", lambda: program(*jemalloc("Shop9"), prefix="Shop9")),
    "je_ in a library": (STANDARD + "prefixed", lambda: library(*jemalloc("je_"), HIDDEN)),
    "jemalloc in a library": (JEMALLOC, lambda: library(*jemalloc())),
    "tcmalloc": (TCMALLOC, lambda: program(*tcmalloc())),
    "tcmalloc, exported": (TCMALLOC, lambda: program(*tcmalloc(), EXPORTED, NO_PIE)),
    "mimalloc": (MIMALLOC, lambda: program(*mimalloc())),
    "mimalloc, exported": (MIMALLOC, lambda: program(*mimalloc(), EXPORTED, NO_PIE)),
    "mi_": (STANDARD + "mimalloc", lambda: program(*mimalloc(False))),
    "mi_ in a library": (STANDARD + "mimalloc", lambda: library(*mimalloc(False))),
    "all three": (TCMALLOC + " prefixed mimalloc",
                  lambda: program(*tcmalloc(), *jemalloc("je_"), *mimalloc(False))),
}


@pytest.mark.parametrize("name", HOSTS)
def test_every_way_to_allocate_counts_exactly_once(name):
    scenes, build, *preload = HOSTS[name]
    with Known(build(), env={"PPROF_HEAP_RATE": 1}, preload=preload) as host:
        ways = host.play(*scenes.split())
        profile = host.profile("heap")
        assert host.stderr == "" and not unseen(profile)
    seeds = ways.pop("seeds")
    assert len(ways) >= 9

    def row(function):
        return tuple(profile.where(function).total(column) for column in COLUMNS)

    def set_aside(function):
        profile.samples = [each for each in profile.samples if function not in each.functions]

    assert row("seed") == (seeds, seeds * 480, 0, 0)
    set_aside("seed")
    set_aside("new_heap")
    sizes = {way: size_of(way, profile) for way in ways}
    assert {way: row(way) for way in ways} == {way: (10, 10 * size, 6, 6 * size)
                                               for way, size in sizes.items()}
    # A refusal may allocate an exception, and nothing more.
    assert profile.where("refused").total("alloc_space") < 1000
    for way in ways.keys() - {"via_strdup"}:
        for sample in profile.where(way).samples:
            assert [frame for frame in sample.stack if not frame.inlined][0].function == way
            assert sample.labels["bytes"] == sizes[way]


@pytest.mark.parametrize("name", ["preloaded tcmalloc", "shared mimalloc 3", "jemalloc", "mimalloc",
                                  "all three"])
def test_entries_that_call_one_another_are_sampled_as_one(name):
    scenes, build, *preload = HOSTS[name]
    with Known(build(), env={"PPROF_HEAP_RATE": "16k"}, preload=preload) as host:
        ways = host.play("often", *scenes.split())
        profile = host.profile("heap")
    del ways["seeds"]
    for way in (way for way, count in ways.items() if count > 10):
        size = size_of(way, profile)
        blocks = profile.where(way, bytes=size)
        assert blocks.total("inuse_objects") < 6 * 20, way
        print(way)
        assert_sampled(blocks.total("alloc_space"), ways[way], size, 16 << 10)
