// Unwinding, sampling and reporting, with and without memory to do it in.
#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/report/fold.h"
#include "shim/stack/unwind.h"
#include "shim/support/poisson.h"
#include "tests/unit/support/plain_test.h"

#include <execinfo.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>

enum { CAPACITY = 128 };

static frame frames[CAPACITY];
static size_t depth;
static void *expected[8 * CAPACITY];
static int expected_depth;

static void compare_here(int unused) {
    (void)unused;
    // NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): the signal is raised by the test itself.
    depth = unwind_here((struct unwind_output){frames, CAPACITY, UNWIND_SAMPLE});
    expected_depth = backtrace(expected, COUNT_OF(expected));
    // NOLINTEND(bugprone-signal-handler,cert-sig30-c)
}

static __attribute__((noinline)) void descend(int levels, bool through_signal) {
    volatile char sized_at_run_time[levels % 3 + 1];
    sized_at_run_time[0] = 0;
    if (levels > 0)
        descend(levels - 1, through_signal);
    else if (through_signal)
        raise(SIGUSR1);
    else
        compare_here(0);
    sized_at_run_time[0]++;
}

// The two differ in their innermost frames, which are their own.
static void assert_same_as_libgcc(size_t count) {
    assert_true(depth >= count && (size_t)expected_depth >= count);
    for (size_t i = 1; i <= count; i++)
        assert_in_range((uintptr_t)expected[expected_depth - i] - frame_address(frames[depth - i]),
                        0, 1);
}

TEST(test_a_stack_is_the_same_as_libgcc_s_when_cold_and_when_warm) {
    for (int pass = 0; pass < 2; pass++) {
        descend(20, false);
        assert_same_as_libgcc(25);
    }
}

TEST(test_a_stack_goes_through_a_signal_frame) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = compare_here}, NULL);
    descend(10, true);
    assert_same_as_libgcc(18);
}

// The outer end passes through every position of the ring.
TEST(test_a_stack_that_is_too_deep_keeps_both_ends) {
    descend(20, false);
    frame leaf = frames[0];
    for (int levels = CAPACITY - 30; levels < 3 * CAPACITY; levels++) {
        descend(levels, false);
        assert_int_equal(frames[0], leaf);
        assert_same_as_libgcc(CAPACITY / 2 - 1);
        if (levels >= CAPACITY)
            assert_true(depth == CAPACITY && frames[CAPACITY / 2] == FRAME_TOO_DEEP);
    }
}

// The words are true return addresses, pointers into the page and beside it, and noise.
TEST(test_a_stack_of_garbage_between_holes_is_borne) {
    descend(20, false);
    size_t size = pages_size(), words = size / sizeof(uintptr_t);
    char *holes = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t *page = (uintptr_t *)(holes + size);
    assert_int_equal(mprotect(page, size, PROT_READ | PROT_WRITE), 0);
    for (int round = 0; round < 300; round++) {
        for (size_t i = 0; i < words; i++) {
            uintptr_t choices[] = {(uintptr_t)expected[local_random() % (unsigned)expected_depth],
                                   (uintptr_t)holes + local_random() % (3 * words) * sizeof *page,
                                   local_random()};
            page[i] = choices[local_random() % COUNT_OF(choices)];
        }
        struct registers registers = {(uintptr_t)expected[3], (uintptr_t)&page[round], page[0], 0};
        assert_in_range(unwind_other(local.thread, registers,
                                     (struct unwind_output){frames, CAPACITY, UNWIND_SAMPLE}),
                        1, CAPACITY);
    }
}

TEST(test_the_sampling_arithmetic_agrees_with_libm) {
    for (int power = 0; power < 40; power++) {
        double size = pow(1.7, power), chance = -expm1(-size / 524288);
        assert_true(fabs(poisson_chance(size, 524288) / chance - 1) < 1e-9);
        uint64_t random = local_random() >> power;
        assert_true(fabs(poisson_gap(1000, random) + 1000 * log(ldexp((double)(random | 1), -64))) <
                    1e-5);
    }
}

static int64_t allocated_bytes(void) {
    int64_t total = 0;
    for (uint32_t id = 0; (id = counters_next(&heap_counters, id));)
        total += counters_get(&heap_counters, id)->values[COUNTERS_AMOUNT];
    return total;
}

static void allocate(uintptr_t address, size_t size) {
    heap_allocated(heap_draw(size), (void *)address, size);
}

TEST(test_without_memory_samples_are_still_counted) {
    settings.heap_rate = 1;
    pages_fail_after(0);
    allocate(0x1000, 100);
    pages_fail_after(-1);
    assert_int_equal(counters_get(&heap_counters, COUNTERS_OVERFLOW)->values[COUNTERS_AMOUNT], 100);
    assert_int_equal(heap_unfollowed(), 1);
    assert_int_equal(heap_live_bytes(), 0);
}

TEST(test_a_site_that_asks_for_every_size_takes_few_rows) {
    size_t rows = heap_counters.rows.count;
    int64_t bytes = allocated_bytes();
    for (size_t size = 1; size <= 10000; size++)
        allocate(0x1000, size);
    assert_in_range(heap_counters.rows.count - rows, 16, 48);
    assert_int_equal(allocated_bytes() - bytes, 10000 * 10001 / 2);
    // Each took the address of the last, whose free was never seen.
    assert_int_equal(heap_live_bytes(), 10000);
}

// As operator new does, by way of malloc.
static void allocate_through_two_hooks(uintptr_t address, size_t size) {
    struct heap_draw outer = heap_draw(size);
    allocate(address, size);
    heap_allocated(outer, (void *)address, size);
}

// 4,000 samples are expected at each size, so 8% is five standard deviations.
static void assert_unbiased(void (*hook)(uintptr_t address, size_t size)) {
    settings.heap_rate = 4096;
    for (size_t size = 16; size <= 65536; size *= 8) {
        local_clear_heap_gaps();
        size_t count = (size_t)(4000 / poisson_chance((double)size, 4096));
        int64_t before = allocated_bytes();
        for (size_t i = 0; i < count; i++)
            hook(0x1000, size);
        assert_in_range(allocated_bytes() - before, count * size * 92 / 100,
                        count * size * 108 / 100);
    }
}

TEST(test_sampled_bytes_are_unbiased_for_small_and_large_sizes) {
    assert_unbiased(allocate);
}

TEST(test_an_allocation_that_passes_through_two_hooks_is_counted_once) {
    assert_unbiased(allocate_through_two_hooks);
}

TEST(test_an_allocation_that_outlasts_the_coming_of_a_filter_is_not_sampled) {
    int64_t before = allocated_bytes();
    struct heap_draw draw = heap_draw(1 << 30);
    assert_true(draw.weight > 0);
    self.mode = SELF_PASSIVE;
    heap_allocated(draw, (void *)0x1000, 1 << 30);
    self.mode = SELF_ACTIVE;
    assert_int_equal(allocated_bytes(), before);
}

struct attempt {
    const struct report_kind *kind;
    bool is_done, has_profile;
};

static void take_report(void *argument) {
    struct attempt *attempt = argument;
    struct arena arena;
    arena_start(&arena);
    struct report_request request = {&arena, .duration = attempt->kind->is_timed};
    struct report *report = report_take(attempt->kind, &request);
    struct fold_options options = {FOLD_PPROF_LIMITS, .is_scrape = attempt->kind->is_cumulative};
    attempt->has_profile = report && fold_report(report, options);
    arena_release(&arena);
    attempt->is_done = true;
}

static bool report_with(const struct report_kind *kind, long mappings) {
    struct attempt attempt = {kind, false, false};
    assert_non_null(task_start(take_report, &attempt));
    pages_fail_after(mappings);
    while (!attempt.is_done)
        task_turn(&(struct descriptor){0}, clock_now() + MILLISECOND);
    pages_fail_after(-1);
    return attempt.has_profile;
}

TEST(test_every_report_bears_running_out_of_memory_at_any_point) {
    for (const struct report_kind *kind = report_kinds; kind->name; kind++) {
        assert_false(report_with(kind, 0));
        long mappings = 1;
        while (!report_with(kind, mappings))
            assert_in_range(++mappings, 0, 200);
    }
}

int main(void) {
    self_start();
    loader_start();
    unwind_start();
    threads_begin(threads_take());
    self.mode = SELF_ACTIVE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stack_is_the_same_as_libgcc_s_when_cold_and_when_warm),
        cmocka_unit_test(test_a_stack_goes_through_a_signal_frame),
        cmocka_unit_test(test_a_stack_that_is_too_deep_keeps_both_ends),
        cmocka_unit_test(test_a_stack_of_garbage_between_holes_is_borne),
        cmocka_unit_test(test_the_sampling_arithmetic_agrees_with_libm),
        cmocka_unit_test(test_without_memory_samples_are_still_counted),
        cmocka_unit_test(test_a_site_that_asks_for_every_size_takes_few_rows),
        cmocka_unit_test(test_sampled_bytes_are_unbiased_for_small_and_large_sizes),
        cmocka_unit_test(test_an_allocation_that_passes_through_two_hooks_is_counted_once),
        cmocka_unit_test(test_an_allocation_that_outlasts_the_coming_of_a_filter_is_not_sampled),
        cmocka_unit_test(test_every_report_bears_running_out_of_memory_at_any_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
