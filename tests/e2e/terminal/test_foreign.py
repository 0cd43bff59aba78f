"""pprofshim-report on other makers' files, beside `go tool pprof -top`."""

import gzip
import random
import subprocess

import pytest

from support import Profile, build_host, pprof
from support.tool import refusal, report, top_rows
from support.wire import Maker, field, message, varint

MS = 1_000_000


def assert_agrees(path, *options, base=None):
    """On every row. An option is pprof's and the tool's, such as "sample_index=cpu"."""
    theirs = ["-" + option for option in options] + ([f"-diff_base={base}"] if base else [])
    ours = ["--" + option.replace("_", "-", option.startswith("sample_")) for option in options]
    expected = top_rows(pprof("-top", "-nodefraction=0", "-edgefraction=0", "-symbolize=fastlocal",
                              *theirs, path))
    assert expected
    rows = top_rows(report("--top=all", *ours, *(["--base", base] if base else []), path))
    assert len(rows) == len(expected), f"{path} {options}"
    for row, wanted in zip(rows, expected):
        # pprof misses a partial-inline if one recursive stack has both kinds of call.
        assert wanted in [row._replace(name=row.name.replace(" (partial-inline)", mark))
                          for mark in (" (partial-inline)", " (inline)", "")], f"{path} {options}"
    return [row.name for row in rows]


@pytest.fixture(scope="module")
def go_runs(tmp_path_factory):
    runs = [tmp_path_factory.mktemp("go") for _ in range(2)]
    for rounds, directory in enumerate(runs, 2):
        subprocess.run([build_host("profiled.go"), directory, str(rounds)], check=True)
    return runs


@pytest.mark.parametrize("name", ["cpu", "heap", "allocs", "mutex", "block", "goroutine"])
def test_every_row_of_a_go_programs_profile_is_that_of_pprof(go_runs, name):
    base, path = (directory / f"{name}.pprof" for directory in go_runs)
    names = assert_agrees(path)
    assert name != "allocs" or any("stack[go.shape." in name for name in names)
    for options in (["lines"], ["cum", "sample_index=0"], ["focus=main\\."]):
        assert_agrees(path, *options)
    for options in ([], ["lines", "cum"], ["focus=main\\."]):
        assert_agrees(path, *options, base=base)


def test_all_nine_labels_of_a_go_sample_are_written_back(go_runs, tmp_path):
    source = go_runs[0] / "goroutine.pprof"
    report("--output", tmp_path / "copy", source)
    copy, original = Profile.read(tmp_path / "copy"), Profile.read(source)
    assert set(original.by_label("key8")) >= {"0", "1"}
    for key in range(9):
        assert copy.by_label(f"key{key}") == original.by_label(f"key{key}")


def test_the_profile_of_gos_own_compiler():
    root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    assert len(assert_agrees(f"{root}/src/cmd/compile/default.pgo")) > 1000


def odd_profile(**ids):
    maker = Maker(**ids)
    maker.fields.append(field(3, message(9, 0x1000, 0x9000, 0, maker.string("/no/such/libx.so"))))
    unnamed, unmapped = maker.location(mapping=9), maker.location(mapping=404)
    maker.sample([maker.location("inner", "outer"), "main"], 3, 30 * MS, packed=False)
    maker.sample([unnamed, "main"], 5, 50 * MS).sample([unmapped, "main"], 7, 70 * MS)
    maker.sample([], 11, 110 * MS).sample(["shrinks", "main"], -13, -130 * MS)
    maker.sample(["deep", "deeper"] * 40_000 + ["main"], 17, 170 * MS)
    maker.sample(["n" * 16_000], 19, 190 * MS, labels=[("k", "a"), ("k", "b"), ("k", 5)] * 40)
    return maker


@pytest.mark.parametrize("ids", [{}, {"first_id": 2**63, "step": -77}, {"first_id": 9, "step": -1}])
def test_ids_and_fields_in_any_order_with_unknown_ones(tmp_path, ids):
    maker = odd_profile(**ids)
    unknown = (field(99, 1) + field(98, b"text") + varint(97 << 3 | 1) + bytes(8)
               + varint(96 << 3 | 5) + bytes(4))
    types, rest = maker.fields[:2], maker.fields[2:] + [unknown]
    rest.append(field(2, message([maker.location("main")], [1, MS]) + unknown))
    rest += maker.fields[len(rest):]
    random.Random(1).shuffle(rest)
    maker.fields = rest + types
    assert {"[libx.so]", "<unknown>", "inner (inline)"} < set(
        assert_agrees(maker.save(tmp_path / "odd")))


def test_a_file_may_be_plain_or_several_gzip_members(tmp_path):
    plain = odd_profile().bytes()
    for contents in (plain, gzip.compress(plain[:99]) + gzip.compress(plain[99:])):
        (tmp_path / "file").write_bytes(contents)
        assert_agrees(tmp_path / "file")


def test_any_of_many_sample_types_can_be_shown(tmp_path):
    maker = Maker(*(f"type{number}/count" for number in range(12)))
    maker.sample(["first"], *range(1, 13)).sample(["second"], *range(200, 80, -10))
    path = maker.save(tmp_path / "wide")
    assert_agrees(path)
    for index in ("0", "5", "11", "type3", "type4", "type10"):
        assert_agrees(path, f"sample_index={index}")
    maker.fields.append(field(14, maker.string("type6")))
    assert_agrees(maker.save(path))
    assert "type0, type1, type2" in report(path)
    assert "type0, type1, type2" in refusal("--sample-index=type12", path)


def test_raw_names_are_demangled_as_pprof_does(tmp_path):
    symbols = [
        "_ZN3app5parseINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEEEvRKT_",
        "_ZNSt6vectorIiSaIiEE9push_backERKi", "_ZN12_GLOBAL__N_14workEv", "_ZN3app1SclEi",
        "_ZN3applsERSoRKNS_1SE", "_ZN3app4slowEv.cold", "_ZN3app1SD2Ev",
        "_ZZ4mainENKUliE_clEi", "_ZN4core3fmt5write17h0123456789abcdefE", "_Znot_mangled",
        "_RNvCs1234_7mycrate3run", "app::Map<int, std::pair<int, int> >::find(int) const",
        "java.lang.Object.<init>", "main.(*T[go.shape.int]).M", "main.(*T).M", "a::operator>(b)",
        ("", "_ZN3app7unnamedEv"), ("kept<int>(int)", "_Z4keptIiEvi")]
    maker = Maker()
    for count, symbol in enumerate(symbols, 1):
        maker.sample([symbol], count, 10 * MS * count)
    assert {"app::parse", "kept<int>(int)"} < set(assert_agrees(maker.save(tmp_path / "raw")))
    # Only a recent pprof knows the second underscore that macOS adds.
    apple = Maker().sample(["__ZN3app5appleEv"], 1, 10 * MS).save(tmp_path / "apple")
    assert [row.name for row in top_rows(report(apple))] == ["app::apple"]


def pruned_profile(drop):
    maker = Maker()
    maker.sample(["brk", "malloc", "user", "main"], 1, 10 * MS)
    maker.sample(["grow", maker.location("tc_new", "inlines_it"), "main"], 2, 20 * MS)
    maker.sample(["tc_kept", "main"], 4, 40 * MS).sample(["callback", "tc_root"], 8, 80 * MS)
    maker.sample([("operator new[](unsigned long)", "x"), "makes_array"], 16, 160 * MS)
    maker.fields += [field(7, maker.string(drop)), field(8, maker.string("tc_kept"))]
    return maker


def test_frames_are_dropped_as_the_file_asks(tmp_path):
    path = pruned_profile(r"(__)?malloc|tc_.*|operator new(\[\])?").save(tmp_path / "pruned")
    assert set(assert_agrees(path)) == {"user", "main", "inlines_it", "tc_kept", "callback",
                                        "tc_root", "makes_array"}


def test_a_pattern_that_would_take_for_ever_is_not_applied(tmp_path):
    for pattern in ("a{999}{999}{999}", "(" * 30 + "a" + "+)" * 30, r"(|)(\1\1)*", "(" * 4000):
        text = report(pruned_profile(pattern).save(tmp_path / "pruned"))
        assert "every frame is shown" in text and "brk" in text


def test_a_change_that_pprof_saved_has_shares_of_its_base(go_runs, tmp_path):
    pprof("-proto", f"-output={tmp_path}/change", f"-diff_base={go_runs[0]}/allocs.pprof",
          go_runs[1] / "allocs.pprof")
    assert_agrees(tmp_path / "change")


def test_text_that_is_not_text_stays_off_the_terminal(tmp_path):
    hostile = b"a\0b\xff\x1b[2J\xc2\x9b\xe2\x80\xae\r\nz"
    maker = Maker(f"t{hostile.decode(errors='ignore')}/count")
    maker.sample([hostile], 2).sample([b"long" * 100_000], 1)
    maker.fields.append(field(13, maker.string(hostile)))
    text = report(maker.save(tmp_path / "hostile"))
    assert text.replace("\n", "").isprintable()
    first, second = top_rows(text)
    assert first.name == "a\ufffdb\ufffd [2J    z" and second.name.endswith("…")


def test_a_profile_may_have_no_samples(tmp_path):
    assert "No samples" in report(Maker().save(tmp_path / "empty"))


def test_a_refusal_says_why(tmp_path):
    def with_fields(*fields):
        maker = Maker().sample(["main"], 1, MS)
        maker.fields += fields
        return maker.bytes()

    whole = with_fields(field(9, 5))
    for contents, cause in [
            (whole[:-3], "is cut short"), (gzip.compress(whole)[:-9], "is cut short"),
            (bytes(8) + b"\3" + bytes(31), "gperftools"),
            (whole + whole, "several profiles"), (b"\x0f" * 100, "not a pprof file"),
            (with_fields(field(2, message([2], [1, 1]))), "refers to something that it lacks"),
            (with_fields(field(13, 999)), "refers to something that it lacks"),
            (with_fields(field(2, message([1], [1]))), "one value for each sample type"),
            (with_fields(field(4, message(1))), "used twice"),
            (with_fields(field(2, message(b"\1" * 1_100_000, [1, 1]))), "over a million frames"),
            (with_fields(field(4, message(2) + field(4, message(1)) * 100_000),
                         field(2, message(b"\2" * 100_000, [1, 1]))), "too often"),
            (with_fields(field(13, bytes(5_000_000))), "too often")]:
        (tmp_path / "bad").write_bytes(contents)
        assert cause in refusal(tmp_path / "bad")
