// Judges collected heaps by the runtime's own count. Sizes are in MiB, and the cells' are from
// Express applications.

#define history_get history_of_test
#include "shim/report/history/collected.c" // NOLINT(bugprone-suspicious-include): for its history

#include "tests/unit/support/plain_test.h"

enum { COLLECTIONS = 5, PAUSE = 12 };

static struct history_point points[1 + COLLECTIONS];

const struct history *history_of_test(void) {
    static const struct history history = {.points = points, .count = COUNT_OF(points)};
    return &history;
}

// A stack has these survivors after each collection, latest first, and the heap has `counts`.
static bool is_confirmed(const float held[COLLECTIONS], const float counts[COLLECTIONS]) {
    static struct levels levels;
    struct levels_cell cells[COLLECTIONS + 1] = {0};
    for (size_t i = 0; i < COLLECTIONS; i++) {
        cells[i].level = held[i] * MIB;
        cells[i].was_collected = held[i] > 0;
        levels.survived[i] = counts[i] * MIB;
        levels.ages[i + 1] = (int64_t)(i + 1) * PAUSE * SECOND;
    }
    levels.cell_count = levels.recorded_cells = COLLECTIONS;
    levels.count = 1;
    levels.stacks[0] = (struct levels_stack){
        .is_collected = true, .held = cells[0].level, .sample_bytes = 512 * KIB, .cells = cells};
    runtime_objects.survived = (int64_t)levels.survived[0];
    return collected_confirm(&levels, levels.stacks, COLLECTIONS, 0, cells[0].level);
}

static void test_a_stack_that_refreshes_an_older_cache_is_no_leak(void **state) {
    (void)state;
    const float held[] = {8.4F, 5.2F, 3.7F, 1, 0};
    assert_false(is_confirmed(held, (float[]){18.9F, 19, 19.3F, 18.8F, 16.5F}));
    assert_true(is_confirmed(held, (float[]){25, 22, 20, 18, 16.5F}));
}

// The heap has these counts after each collection, oldest first, and has been idle since.
static double rise_in(const int64_t counts[COLLECTIONS], int64_t idle) {
    for (int64_t i = 0; i <= COLLECTIONS; i++)
        points[i] =
            (struct history_point){.time = clock_now() - idle - (COLLECTIONS - i) * PAUSE * SECOND,
                                   .survived = i ? counts[i - 1] * (int64_t)MIB : 0};
    return collected_find_rise().bytes / MIB;
}

static void test_only_a_steady_rise_that_goes_on_is_found(void **state) {
    (void)state;
    assert_true(rise_in((int64_t[]){20, 31, 39, 52, 60}, 0) == 40);
    assert_true(rise_in((int64_t[]){20, 31, 39, 52, 60}, 5 * MINUTE) == 0);
    assert_true(rise_in((int64_t[]){20, 60, 61, 60, 62}, 0) == 0);
    assert_true(rise_in((int64_t[]){20, 21, 20, 22, 60}, 0) == 0);
    assert_true(rise_in((int64_t[]){20, 22, 24, 26, 28}, 0) == 0);
    assert_true(rise_in((int64_t[]){900, 910, 920, 930, 940}, 0) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stack_that_refreshes_an_older_cache_is_no_leak),
        cmocka_unit_test(test_only_a_steady_rise_that_goes_on_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
