"""--base and --fail-above. Most files here are simulated, so that the truth is known and the same
in every run. `make test-gate` repeats the real jobs."""

import math
import random
import re

import pytest

from support import Profile, build_host, pprof
from support.allocators import jemalloc, mimalloc, tcmalloc
from support.gated import PYTHON, record
from support.tool import refusal, report, run_tool, top_rows
from support.wire import Maker, field, message

TICK = 10_000_000
RATE = 512 << 10
HEAP = "alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"


def gate(base, now, *options, status=None):
    return run_tool("--base", base, "--fail-above=10", *options, now, status=status)


def causes(text):
    return re.findall(r"^  (\S+?),? .*grew by", text, re.MULTILINE)


def cpu_file(path, **ticks):
    """A name is a stack, with `__` before each caller."""
    maker = Maker()
    for stack, count in ticks.items():
        maker.sample([*stack.split("__"), "main"], count, count * TICK)
    return maker.save(path)


def sampled_cpu_file(path, chance, **ticks):
    drawn = chance.choices(list(ticks), list(ticks.values()), k=sum(ticks.values()))
    return cpu_file(path, **{name: drawn.count(name) for name in ticks})


def heap_file(path, chance, megabytes, size=4096, one_in=1, period=RATE, comment=None):
    maker = Maker(*HEAP, period=("space/bytes", period))
    weight = one_in / -math.expm1(-size / RATE)
    mean = megabytes * 2**20 / size / weight
    objects = round(max(round(chance.gauss(mean, math.sqrt(mean))), 0) * weight)
    maker.sample(["allocate", "main"], objects, objects * size, 0, 0,
                 labels=[("bytes", size)] + [("one_in", one_in)] * (one_in > 1))
    maker.fields += [field(14, maker.string("alloc_space")), field(13, maker.string(comment or ""))]
    return maker.save(path)


def test_a_real_job_fails_for_what_grew_and_passes_unchanged(tmp_path):
    def run(name, *extra):
        return record(tmp_path / name, 2, 700, 100, *extra, PPROF_HEAP_RATE="8KiB")

    base, same, worse = run("base"), run("same"), run("worse", 350, 20)
    assert re.fullmatch(r"PASS: .* 10% .*: cpu \S+ ±.*, alloc_space .0\.0% .*\n",
                        gate(base, same, status=0).stdout)
    text = gate(base, worse, status=1).stdout
    assert text.startswith("FAIL: cpu +") and "\nFAIL: alloc_space +" in text
    assert {"extra_work", "extra_buffers"} <= set(causes(text)) and "steady_buffers" not in text
    gate(worse, base, status=0)
    gate(base, worse, "--focus=steady_buffers", "--sample-index=alloc_space", status=0)

    # Each profile of the directories in turn.
    text = report("--base", base, "--top=all", worse)
    assert text.index("== cpu ==\nChange from the base: cpu +") < text.index("== allocs ==")
    assert "extra_work" in [row.name for row in top_rows(text)]

    # Two runs on each side are compared as one, and two against one are remarked on.
    assert "processes" not in gate(base, worse, "--base", same, base, "--fail-above=40").stdout
    assert "went from 2 to 4" in gate(base, same, base, status=1).stdout


@pytest.mark.parametrize("blocks, size, preload, linked", [
    (3000, 100, [], list), (300_000, 1000, [], list), (150, 1 << 20, [], list),
    (300_000, 1000, ["libjemalloc.so.2"], list),
    *((300_000, 1000, [], linked) for linked in (jemalloc, tcmalloc, mimalloc))])
def test_allocated_bytes_are_counted_so_default_settings_will_do(launch, tmp_path, blocks, size,
                                                                 preload, linked):
    def run(name, count):
        env = {"PPROF_ADDR": "off", "PPROF_DIR": tmp_path / name}
        program = build_host("counted.cc", *linked())
        assert launch(program, count, size, env=env, preload=preload).finish() == 0
        report("--sample-index=allocs", "--output", tmp_path / f"{name}.pb.gz", tmp_path / name)
        [comment] = [text for text in Profile.read(tmp_path / f"{name}.pb.gz").comments
                     if text.startswith("# allocated")]
        # The C++ library takes 73 kB as it starts.
        assert 0 <= int(re.search(r"\d+", comment)[0]) - 12 * count * size < 100_000
        return tmp_path / name

    base, same, worse = run("base", blocks), run("same", blocks), run("worse", blocks * 6 // 5)
    only = "--sample-index=alloc_space"
    for source in base, base.with_suffix(".pb.gz"):
        assert re.search(r"alloc_space [+-]0\.0% \(", gate(source, same, only, status=0).stdout)
        assert re.match(r"FAIL: alloc_space \+(19\.\d|20\.0)% \(",
                        gate(source, worse, only, status=1).stdout)


def test_a_python_job_is_counted_too(tmp_path):
    base, worse = (record(tmp_path / str(extra), PYTHON, 0, 2000, 0, extra) for extra in (0, 400))
    assert re.match(r"FAIL: alloc_space \+(19|20)\.\d% \(",
                    gate(base, worse, "--sample-index=alloc_space", status=1).stdout)


def test_a_count_is_used_only_if_it_is_of_the_samples_that_are_compared(tmp_path):
    def save(name, counted, sampled=None):
        maker = Maker(*HEAP, period=("space/bytes", RATE))
        for function in "kept", "other":
            maker.sample([function, "main"], 100 * 128, 100 * RATE, 0, 0, labels=[("bytes", 4096)])
        comment = f"# allocated {counted * RATE}, error 0, sampled {(sampled or 200) * RATE}"
        maker.fields += [field(14, maker.string("alloc_space")), field(13, maker.string(comment))]
        return maker.save(tmp_path / name)

    base, worse = save("base", 190), save("worse", 228)
    assert gate(base, worse, status=1).stdout.startswith("FAIL: alloc_space +20.0% (")
    assert "+0.0% ±" in gate(base, worse, "--focus=kept", status=0).stdout
    assert "+0.0% ±" in gate(base, save("filtered", 228, sampled=230), status=0).stdout
    assert "+0.0% ±" in gate(base, save("contradicted", 400), status=0).stdout


def test_a_large_share_is_not_blamed_when_the_new_function_has_few_samples(tmp_path):
    def save(name, **samples):
        maker, total = Maker(*HEAP, period=("space/bytes", RATE)), sum(samples.values()) * RATE
        for function, count in samples.items():
            maker.sample([function, "main"], count * 128, count * RATE, 0, 0,
                         labels=[("bytes", 4096)])
        comment = f"# allocated {total}, error 0, sampled {total}"
        maker.fields += [field(14, maker.string("alloc_space")), field(13, maker.string(comment))]
        return maker.save(tmp_path / name)

    # The truth may well be 200 and 40.
    text = gate(save("a", steady=200), save("b", steady=216, extra=24), status=1).stdout
    assert causes(text) == ["extra"]


def test_a_python_function_is_named(tmp_path):
    base, worse = (record(tmp_path / str(extra), PYTHON, 400, 50, 0, extra, PPROF_HEAP_RATE="8KiB")
                   for extra in (0, 15))
    assert causes(gate(base, worse, "--sample-index=alloc_space", status=1).stdout)[0] == (
        "extra_buffers")


def test_the_limit_is_on_the_total_as_people_type_it(tmp_path):
    base, now = cpu_file(tmp_path / "a", work=1000), cpu_file(tmp_path / "b", work=1000, new=80)
    for limit, status in [("10", 0), ("10%", 0), (" 8 % ", 0), ("7.5", 1), ("2.5%", 1), ("0", 1)]:
        gate(base, now, "--fail-above=" + limit, status=status)
    assert gate(base, now, "--fail-above=5").stdout == (
        "FAIL: cpu +8.0% ±0.3% (10s to 10.80s) is over the limit of 5%.\n"
        "  new grew by 800ms, from 0 to 800ms\n")
    gate(base, base, "--fail-above=0", status=0)
    assert top_rows(gate(base, now, "--top=1").stdout)[0].name == "new"


def test_a_part_of_the_cpu_time_is_a_count_of_samples(tmp_path):
    base, now = cpu_file(tmp_path / "a", part=20, rest=980), cpu_file(tmp_path / "b", part=30,
                                                                      rest=970)
    assert "Too few samples" in gate(base, now, "--focus=part", status=0).stdout
    gate(base, cpu_file(tmp_path / "b", part=60, rest=940), "--focus=part", status=1)


def test_a_function_that_grew_by_chance_is_not_named(tmp_path):
    chance = random.Random(1)
    innocent = {f"innocent{number}": 20 for number in range(30)}
    named = []
    for _ in range(30):
        base = sampled_cpu_file(tmp_path / "a", chance, guilty=30, **innocent)
        now = sampled_cpu_file(tmp_path / "b", chance, guilty=160, **innocent)
        named += causes(gate(base, now, status=1).stdout)
    assert named == ["guilty"] * 30


def test_growth_that_is_spread_is_laid_to_the_caller(tmp_path):
    def run(name, each):
        return cpu_file(tmp_path / name, other=400, **{f"f{n}__parse": each for n in range(50)})

    assert causes(gate(run("a", 2), run("b", 5), status=1).stdout) == ["parse"]


def test_growth_in_what_everything_calls_is_laid_to_its_callers_too(tmp_path):
    def run(name, **more):
        return cpu_file(tmp_path / name, own_malloc__steady=900, own_malloc__guilty=50, **more)

    worse = run("b", own_malloc__wrapper__guilty=400)
    assert causes(gate(run("a"), worse, status=1).stdout) == ["own_malloc", "wrapper", "guilty"]


def test_a_job_that_crashed_is_not_judged_and_one_that_shrank_is_doubted(tmp_path):
    def run(name, ticks, crashes=False):
        (tmp_path / name).mkdir()
        cpu_file(tmp_path / name / "cpu-7-20260314T093000.250Z.pb.gz", work=ticks)
        if crashes:
            (tmp_path / name / "crash-7-20260314T093000.250Z.txt").write_text("SIGSEGV")
        return tmp_path / name

    whole, crashed = run("whole", 100), run("crashed", 90, crashes=True)
    assert "the job did not run to its end" in gate(whole, crashed, status=2).stderr
    assert "base's job did not run to its end, so it can't be judged. A process crashed: see " \
           f"{crashed}/crash-7" in gate(crashed, whole, status=2).stderr
    assert "A process crashed" in gate(crashed, crashed, status=0).stdout
    assert "did the job run to its end?" in gate(whole, run("killed", 30), status=0).stdout


def test_an_offset_is_a_cause_only_within_one_build(tmp_path):
    def run(name, build_id, offset, ticks):
        maker = Maker()
        maker.fields.append(field(3, message(1, 0, 0, 0, *map(maker.string, ["/x/app", build_id]))))
        maker.sample([maker.location("app+" + offset, mapping=1)], ticks, ticks * TICK)
        return maker.save(tmp_path / name)

    base = run("a", "aa", "0x10", 100)
    assert causes(gate(base, run("b", "aa", "0x10", 150), status=1).stdout) == ["app+0x10"]
    text = gate(base, run("b", "bb", "0x20", 150), status=1).stdout
    assert not causes(text) and "The builds of app are stripped" in text


def test_the_margin_of_allocation_is_two_standard_errors(tmp_path):
    chance = random.Random(1)
    for megabytes, options in [(100, {}), (3000, {"one_in": 16, "period": 16 * RATE})]:
        errors = []
        for _ in range(100):
            text = gate(*(heap_file(tmp_path / side, chance, megabytes, **options)
                          for side in "ab"), "--fail-above=1000").stdout
            change, margin = map(float, re.search(r" (\S+)% ±(\S+)%", text).groups())
            errors.append(change / margin * 2)
        assert 0.8 < math.sqrt(sum(error**2 for error in errors) / len(errors)) < 1.2


def test_too_few_samples_pass_with_advice(tmp_path):
    chance = random.Random(2)
    base, now = heap_file(tmp_path / "a", chance, 20), heap_file(tmp_path / "b", chance, 24)
    assert re.search(r"\nToo few samples .* PPROF_HEAP_RATE=\d+KiB",
                     gate(base, now, status=0).stdout)
    # No sample is not proof of no allocation.
    gate(heap_file(tmp_path / "a", chance, 0), heap_file(tmp_path / "b", chance, 1), status=0)
    gate(tmp_path / "a", heap_file(tmp_path / "b", chance, 50), status=1)


def test_pythons_timed_windows_widen_the_margin(tmp_path):
    chance = random.Random(1)
    windows = "Python's small objects were sampled only part of the time"
    for comment, status in [(None, 1), (windows, 0)]:
        gate(*(heap_file(tmp_path / str(megabytes), chance, megabytes, 450, 8, comment=comment)
               for megabytes in (3600, 4800)), status=status)


def test_what_can_not_be_checked_is_an_error(tmp_path):
    cpu, empty = cpu_file(tmp_path / "cpu", work=100), cpu_file(tmp_path / "empty")
    heap = heap_file(tmp_path / "heap", random.Random(1), 100)
    off = Maker(*HEAP, period=("space/bytes", 0)).save(tmp_path / "off")
    millis = Maker("cpu/milliseconds").sample(["work"], 5).save(tmp_path / "millis")
    assert "--base" in refusal("--fail-above=10", cpu)
    for base, now, cause in [(empty, cpu, "the base has no cpu samples"),
                             (cpu, empty, "the new profile has no cpu samples"),
                             (heap, cpu, "no cpu profile"), (off, heap, "heap sampling off"),
                             (millis, cpu, "milliseconds")]:
        assert cause in refusal("--base", base, "--fail-above=10", now)
    assert "matches no" in refusal("--base", cpu, "--fail-above=10", "--focus=typo", cpu)


def test_a_change_is_saved_as_pprof_would_save_it(tmp_path):
    base, now = cpu_file(tmp_path / "a", gone=30, work=70), cpu_file(tmp_path / "b", work=150)
    saved, page = tmp_path / "change", tmp_path / "page.html"
    gate(base, now, "--output", saved, "--html", page, status=1)
    assert top_rows(pprof("-top", saved)) == top_rows(pprof("-top", f"-diff_base={base}", now))
    assert Profile.read(saved).flat("samples") == {"work": 80, "gone": -30}
    assert '"isDelta":true' in page.read_text()
