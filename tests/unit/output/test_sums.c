#include "encoder/pprof.h"
#include "shim/output/tree/sums.h"
#include "shim/process/self.h"
#include "tests/unit/support/plain_test.h"

enum { HOT_OFFSET = 7, HOT_VALUE = 1000, DEPTH = 4 };

static void add_stack(struct profile *profile, uint64_t start, uint64_t offset, int64_t value) {
    uint32_t mapping = profile_add_mapping(
        profile, &(struct profile_mapping){start, start + GIB, 0, "/bin/app", "ab"});
    uint32_t stack[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        stack[i] = profile_add_location(
            profile,
            &(struct profile_location){mapping, start + offset + i, .function_offset = offset + i});
    profile_add_sample(profile,
                       &(struct profile_sample){stack, DEPTH, .values[COUNTERS_AMOUNT] = value});
}

// Each process has the program at another address, the hot stack, and some stacks of its own.
static void report(enum link_section section, uint64_t number, uint64_t own_stacks) {
    struct arena arena;
    arena_start(&arena);
    struct profile *profile = profile_create(&arena.allocator, link_kind(section)->shape);
    add_stack(profile, number * GIB, HOT_OFFSET, HOT_VALUE);
    for (uint64_t i = 0; i < own_stacks; i++)
        add_stack(profile, number * GIB, (number * own_stacks + i) * DEPTH, 1);
    struct buffer bytes = {.allocator = &arena.allocator};
    pprof_write_member(&bytes, profile);
    sums_add(section, &bytes, &(struct census_process){.pid = (int64_t)number});
    arena_release(&arena);
}

TEST(test_many_stacks_are_bounded_and_keep_the_total_and_the_hot_one) {
    enum { PROCESSES = 100, STACKS = 1000 };
    for (uint64_t number = 1; number <= PROCESSES; number++)
        report(LINK_CPU, number, STACKS);
    const struct profile *profile = sums_get(LINK_CPU)->profile;
    int64_t total = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        total += profile->samples[i].values[COUNTERS_AMOUNT];
    assert_int_equal(total, PROCESSES * (HOT_VALUE + STACKS));
    assert_int_equal(total, sums_get(LINK_CPU)->total);
    assert_in_range(profile->sample_count, STACKS, PROCESSES * STACKS / 2);
    const struct profile_sample *hot = profile->samples;
    assert_int_equal(hot->values[COUNTERS_AMOUNT], PROCESSES * HOT_VALUE);
    assert_int_equal(hot->depth, DEPTH);
    assert_int_equal(profile->locations[hot->locations[0] - 1].function_offset, HOT_OFFSET);
}

TEST(test_the_peak_is_that_of_one_process) {
    report(LINK_PEAK, 1, 10);
    report(LINK_PEAK, 2, 30);
    report(LINK_PEAK, 3, 20);
    const struct sum *peak = sums_get(LINK_PEAK);
    assert_int_equal(peak->pid, 2);
    assert_int_equal(peak->total, HOT_VALUE + 30);
    assert_int_equal(peak->profile->sample_count, 1 + 30);
}

int main(void) {
    self_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_many_stacks_are_bounded_and_keep_the_total_and_the_hot_one),
        cmocka_unit_test(test_the_peak_is_that_of_one_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
