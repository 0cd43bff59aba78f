// The looks that the history takes at the threads.
#include "shim/base/futex.h"
#include "shim/process/self.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/threads/wall.h"
#include "shim/report/history/history.h"
#include "tests/unit/support/plain_test.h"

static void add_point(void) {
    wall_look_unasked(&history_wall_counters);
    history_add((struct history_point){.time = clock_now()});
}

// 100,000 tasks that wait alike bring their row to this in a day.
TEST(test_an_interval_is_true_when_a_rows_amount_wraps_around) {
    settings.history = MINUTE;
    self_identity();
    self.started = clock_now();
    struct thread *thread = threads_take();
    thread->id = (int)KERNEL(gettid);
    thread->state = THREAD_FOUND;
    thread->is_kernel_worker = true;
    history_add((struct history_point){.time = self.started});
    add_point();
    for (uint32_t id = 0; (id = slots_next(&history_wall_counters.rows, id));) {
        struct counters_row *row = counters_get(&history_wall_counters, id);
        row->values[COUNTERS_AMOUNT] = INT64_MAX - SECOND;
        row->values[COUNTERS_COUNT] = INT64_MAX / WALL_PAST_PERIOD - 1;
    }
    int64_t began = clock_now();
    add_point();
    for (int64_t end = clock_now() + SECOND; clock_now() < end;)
        futex_nap(10 * MILLISECOND);
    add_point();

    struct arena arena;
    arena_start(&arena);
    const struct snapshot *snapshot =
        history_snapshot(&arena, HISTORY_WALL, snapshot_read_plainly, (struct history_span){2, 3});
    int64_t time = clock_now() - began;
    assert_int_equal(history_wall_counters.rows.count, 1);
    assert_int_equal(snapshot->count, 1);
    assert_in_range(snapshot->rows->values[COUNTERS_AMOUNT], SECOND, time);
    assert_in_range(snapshot->rows->values[COUNTERS_COUNT], 1, time / WALL_PAST_PERIOD + 1);
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_interval_is_true_when_a_rows_amount_wraps_around),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
