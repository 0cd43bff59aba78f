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

// A core's full use from `began` to `ended` seconds, in a calm life of 400.
static struct figures_peaks peaks_of(int64_t began, int64_t ended) {
    int64_t used = (ended - began) * SECOND;
    const struct history_point life[] = {{.time = -1},
                                         {.time = began * SECOND},
                                         {ended * SECOND, .cpu_time = used},
                                         {401 * SECOND, .cpu_time = used}};
    struct figures figures = figures_of_points(
        life, COUNT_OF(life), &(struct figures_request){.from = 340 * SECOND, 400 * SECOND});
    return figures_find_peaks(&figures, MINUTE);
}

static void test_a_surge_and_a_past_burst_stand_out_and_steady_work_does_not(void **state) {
    (void)state;
    assert_true(peaks_of(392, 400).has_surge);
    assert_int_equal(peaks_of(392, 400).burst_ago, 0);
    assert_false(peaks_of(268, 280).has_surge);
    assert_int_equal(peaks_of(268, 280).burst_ago, 130 * SECOND);
    assert_false(peaks_of(0, 400).has_surge);
    assert_int_equal(peaks_of(0, 400).burst_ago, 0);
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
        cmocka_unit_test(test_a_surge_and_a_past_burst_stand_out_and_steady_work_does_not),
        cmocka_unit_test(test_no_points_make_a_sum_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
