#include "encoder/pprof.h"
#include "encoder/trim.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

#include <stdio.h>

enum { ROWS = 3000, ROOM = 640, FIRST_ADDRESS = 0x10000 };

// Row N has delays[N], and is there unless that is 0.
static struct profile *scrape(struct allocator *allocator, const int64_t *delays, size_t count,
                              int64_t processes) {
    struct profile *profile = profile_create(allocator, &EXAMPLE_DELAY);
    for (size_t i = 0; profile && i < count; i++) {
        char name[200];
        snprintf(name, sizeof name, "%0*zu", (int)(i % 190), i);
        uint32_t stack[] = {example_location(profile, FIRST_ADDRESS + i, name),
                            example_location(profile, 1, "main")};
        struct profile_label pid = {"pid", NULL, 1 + (int64_t)i % processes, NULL};
        if (delays[i])
            profile_add_sample(profile,
                               &(struct profile_sample){stack, 2, {1, delays[i]}, &pid, 1});
    }
    return profile;
}

// The delay at an address, or -1 if it has no row.
static int64_t shown(const struct profile *profile, uint64_t address) {
    for (size_t i = 0; i < profile->sample_count; i++)
        if (profile->locations[profile->samples[i].locations[0] - 1].address == address)
            return profile->samples[i].values[1];
    return -1;
}

static int64_t *rising(size_t count) {
    int64_t *delays = allocator_array(&supply.allocator, count, sizeof *delays);
    for (size_t i = 0; i < count; i++)
        delays[i] = 1000 + (int64_t)i;
    return delays;
}

TEST(test_a_profile_within_the_limits_is_untouched) {
    struct profile *profile = scrape(&supply.allocator, rising(ROOM), ROOM, 1);
    assert_ptr_equal(trim_profile(profile, (struct trim_limits){ROOM, SIZE_MAX}), profile);
}

TEST(test_the_smallest_fold_into_a_row_for_each_process_and_totals_are_kept) {
    struct profile *profile = scrape(&supply.allocator, rising(ROWS), ROWS, 2);
    const struct profile *trimmed = trim_profile(profile, (struct trim_limits){ROOM, SIZE_MAX});
    assert_int_equal(trimmed->sample_count, ROOM);
    assert_int_equal(shown(trimmed, FIRST_ADDRESS + ROWS - ROOM + 2), 1000 + ROWS - ROOM + 2);
    assert_true(shown(trimmed, FIRST_ADDRESS + ROWS - ROOM + 1) < 0);
    int64_t by_pid[3] = {0};
    for (size_t i = 0; i < trimmed->sample_count; i++)
        by_pid[trimmed->samples[i].labels[0].number] += trimmed->samples[i].values[0];
    assert_true(by_pid[1] == ROWS / 2 && by_pid[2] == ROWS / 2);
    assert_int_equal(example_total(trimmed, 1), example_total(profile, 1));
    assert_non_null(strstr(trimmed->comments[0], "2362 of 3000"));
}

TEST(test_the_file_fits_the_limit_and_uses_most_of_it) {
    struct profile *profile = scrape(&supply.allocator, rising(ROWS), ROWS, 1);
    for (size_t limit = 20000; limit < 400000; limit *= 2) {
        buffer_resize(&out, 0);
        pprof_write_member(&out, trim_profile(profile, (struct trim_limits){SIZE_MAX, limit}));
        assert_in_range(out.size, limit * 9 / 10, limit);
    }
}

static void trim_six(struct allocator *allocator) {
    struct profile *profile = scrape(allocator, (int64_t[]){1, 2, 3, 4, 5, 6}, 6, 2);
    if (!profile)
        return;
    const struct profile *trimmed = trim_profile(profile, (struct trim_limits){4, SIZE_MAX});
    assert_true(!trimmed == allocator->failed);
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(trim_six) > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_a_profile_within_the_limits_is_untouched),
        SUPPLY_TEST(test_the_smallest_fold_into_a_row_for_each_process_and_totals_are_kept),
        SUPPLY_TEST(test_the_file_fits_the_limit_and_uses_most_of_it),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
