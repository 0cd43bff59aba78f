// The pprof writer keeps any profile within its limits.
#include "encoder/pprof.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

#include <stdio.h>
#include <zlib.h>

enum { ROWS = 3000, MOST = 640, FIRST_ADDRESS = 0x10000 };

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

static int64_t *falling(size_t count) {
    int64_t *delays = allocator_array(&supply.allocator, count, sizeof *delays);
    for (size_t i = 0; i < count; i++)
        delays[i] = 1000 + (int64_t)(count - i);
    return delays;
}

// Writes the profile, and reads it back. `out` is left with the file before compression.
static const struct profile *write_and_read(const struct profile *profile, size_t most_samples,
                                            size_t most_bytes) {
    enum { LARGEST = 4 << 20 };
    struct buffer file = {.allocator = &supply.allocator};
    pprof_write(&file, profile, most_samples, most_bytes);
    buffer_resize(&out, 0);
    z_stream stream = {(Bytef *)file.bytes, (uInt)file.size,
                       .next_out = (Bytef *)buffer_reserve(&out, LARGEST), .avail_out = LARGEST};
    assert_int_equal(inflateInit2(&stream, 16 + MAX_WBITS), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    buffer_resize(&out, stream.total_out);
    inflateEnd(&stream);
    const struct profile *read = pprof_read(&supply.allocator, out.bytes, out.size);
    assert_non_null(read);
    assert_int_equal(example_total(read, 1), example_total(profile, 1));
    return read;
}

TEST(test_a_profile_within_the_limits_is_whole) {
    const struct profile *read =
        write_and_read(scrape(&supply.allocator, falling(MOST), MOST, 1), MOST, SIZE_MAX);
    assert_int_equal(read->sample_count, MOST);
    assert_int_equal(shown(read, FIRST_ADDRESS + MOST - 1), 1001);
    assert_int_equal(read->comment_count, 0);
}

TEST(test_the_last_samples_fold_into_one_for_each_process_and_totals_are_kept) {
    const struct profile *read =
        write_and_read(scrape(&supply.allocator, falling(ROWS), ROWS, 2), MOST, SIZE_MAX);
    assert_int_equal(read->sample_count, MOST);
    assert_int_equal(shown(read, FIRST_ADDRESS + MOST - 3), 1000 + ROWS - MOST + 3);
    assert_true(shown(read, FIRST_ADDRESS + MOST - 2) < 0);
    int64_t by_pid[3] = {0};
    for (size_t i = 0; i < read->sample_count; i++)
        by_pid[read->samples[i].labels[0].number] += read->samples[i].values[0];
    assert_true(by_pid[1] == ROWS / 2 && by_pid[2] == ROWS / 2);
    assert_non_null(strstr(read->comments[0], "2362 of 3000"));
}

TEST(test_the_file_fits_the_limit_and_uses_most_of_it) {
    struct profile *profile = scrape(&supply.allocator, falling(ROWS), ROWS, 3);
    for (size_t limit = 20000; limit < 400000; limit *= 2) {
        write_and_read(profile, SIZE_MAX, limit);
        assert_in_range(out.size, limit * 9 / 10, limit);
    }
}

static void trim_six(struct allocator *allocator) {
    struct profile *profile = scrape(allocator, (int64_t[]){6, 5, 4, 3, 2, 1}, 6, 2);
    if (profile)
        pprof_write(&(struct buffer){.allocator = allocator}, profile, 4, SIZE_MAX);
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(trim_six) > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_a_profile_within_the_limits_is_whole),
        SUPPLY_TEST(test_the_last_samples_fold_into_one_for_each_process_and_totals_are_kept),
        SUPPLY_TEST(test_the_file_fits_the_limit_and_uses_most_of_it),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
