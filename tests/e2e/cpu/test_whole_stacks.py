"""Stacks through code that has no unwind rules, or has them where the loader does not say."""

import pytest

from support import build_host

SOURCE = "symbols/assembly.c"


def sample(launch, work, *flags):
    """The time of taking the samples is left with the stacks that they found."""
    profile = launch(build_host(SOURCE, *flags), work).profile("profile?seconds=1&hz=250")
    for each in profile.where("[pprofshim]").samples:
        del each.stack[0]
    return profile


def assert_whole(profile, share=0.9):
    """No edge may be made up: whatever main calls is true_caller."""
    sampled = [each for each in profile.samples if each.functions != ["[not sampled]"]]
    whole = [each for each in sampled if "main" in each.functions]
    assert sum(each.values["cpu"] for each in whole) > share * profile.total()
    for each in whole:
        names = each.functions
        assert names[:names.index("main")][-1:] in ([], ["true_caller"], ["strcmp@plt"]) or \
            "strcmp" in names[0]
    assert all(each.functions[-1] in ("_start", "[callers unknown]") for each in sampled)
    assert not any(frame.mapping and "libpprofshim" in frame.mapping.file
                   for each in sampled for frame in each.stack)


@pytest.mark.parametrize("work", ["gmp", "zstd", "crypto"])
def test_the_distribution_s_assembly_reaches_main(launch, work):
    profile = sample(launch, work)
    assert_whole(profile)
    assert len(profile.flat()) < 40


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_each_linker_s_stubs_reach_main(launch, linker):
    assert_whole(sample(launch, "stubs", f"-fuse-ld={linker}"), 0.97)


@pytest.mark.parametrize("linker, suffix", [("bfd", "@plt"), ("lld", "@plt"), ("mold", "$plt")])
def test_a_stub_is_named_for_its_function_and_has_its_true_caller(launch, linker, suffix):
    profile = sample(launch, "stub", f"-fuse-ld={linker}", "-Wl,-z,lazy")
    in_stub = [each for each in profile.samples if each.functions[:4] == [
        "ZSTD_versionNumber" + suffix, "stay_in_stub", "true_caller", "main"]]
    assert sum(each.values["cpu"] for each in in_stub) > 0.97 * profile.total()


@pytest.mark.parametrize("work", ["frameless", "clobbers"])
def test_a_leaf_without_a_frame_or_a_size_has_its_name_and_its_true_caller(launch, work):
    profile = sample(launch, work, "-fno-omit-frame-pointer")
    assert_whole(profile)
    assert profile.flat()[work] > 0.9 * profile.total()


def test_a_caller_that_can_t_be_found_is_marked(launch):
    profile = sample(launch, "endless", "-fno-omit-frame-pointer")
    assert {tuple(each.functions) for each in profile.where("endless").samples} == {
        ("endless", "[callers unknown]")}


@pytest.mark.parametrize("flag", ["-fno-asynchronous-unwind-tables", "-Wl,--no-eh-frame-hdr"])
def test_rules_are_read_from_debug_frame_and_from_eh_frame_with_no_header(launch, flag):
    profile = sample(launch, "frameless", flag)
    assert profile.cumulative()["_start"] > 0.9 * profile.total()
