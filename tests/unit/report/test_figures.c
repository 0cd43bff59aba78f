#include "shim/report/figures.h"
#include "tests/unit/support/plain_test.h"

static const struct history_point points[] = {
    {.time = 100 * SECOND},
    {101 * SECOND, .cpu_time = SECOND, .threads = 1, .resident = 10 * MIB},
    {110 * SECOND, .cpu_time = SECOND, .threads = 2, .resident = 50 * MIB},
    {130 * SECOND, .cpu_time = 11 * SECOND, .threads = 3, .resident = 70 * MIB},
    {140 * SECOND, .cpu_time = 13 * SECOND, .threads = 4, .resident = 80 * MIB,
     .off_tables = 1 << HISTORY_CPU},
};

static struct figures between(int64_t from, int64_t to) {
    return figures_of_points(points, COUNT_OF(points),
                             &(struct figures_request){.from = from * SECOND, to * SECOND});
}

static void test_an_interval_is_divided_between_the_span_and_the_time_before(void **state) {
    (void)state;
    struct figures figures = between(120, 140);
    assert_int_equal(figures.of[FIGURE_CPU], 7 * SECOND);
    assert_int_equal(figures.of[FIGURE_EARLIER_CPU], 6 * SECOND);
    assert_int_equal(figures.of[FIGURE_UNSAMPLED_CPU], 2 * SECOND);
}

static void test_growth_leaves_out_the_start_up(void **state) {
    (void)state;
    struct figures figures = between(120, 130);
    assert_int_equal(figures.of[FIGURE_THREADS], 3);
    assert_int_equal(figures.of[FIGURE_GROWTH], 20 * MIB);
    assert_int_equal(figures.of[FIGURE_GROWTH_SPAN], 20 * SECOND);
}

static void test_a_process_that_has_gone_has_cpu_time_and_no_memory(void **state) {
    (void)state;
    struct figures figures = between(130, 190);
    assert_int_equal(figures.of[FIGURE_CPU], 2 * SECOND);
    assert_int_equal(figures.of[FIGURE_RESIDENT], 0);
}

static void test_no_points_make_a_sum_overflow(void **state) {
    (void)state;
    const struct history_point wild[] = {{INT64_MIN, .cpu_time = INT64_MIN},
                                         {INT64_MAX, .cpu_time = INT64_MAX, .resident = INT64_MAX},
                                         {INT64_MIN, .cpu_time = INT64_MIN, .resident = INT64_MIN}};
    struct figures figures = figures_of_points(
        wild, COUNT_OF(wild), &(struct figures_request){INT64_MIN, INT64_MIN, INT64_MAX, 0});
    assert_in_range(figures.of[FIGURE_CPU], 1, INT64_MAX / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_interval_is_divided_between_the_span_and_the_time_before),
        cmocka_unit_test(test_growth_leaves_out_the_start_up),
        cmocka_unit_test(test_a_process_that_has_gone_has_cpu_time_and_no_memory),
        cmocka_unit_test(test_no_points_make_a_sum_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
