// Whether Go accepts the bytes is for tests/e2e/threads/test_trace.py.
#include "encoder/trace_pair.h"
#include "tests/unit/support/story.h"
#include "tests/unit/support/supply_test.h"

enum { LOCK = 0x40 };

static struct trace_generation generation;
static struct trace_omission omission;

#define RECORD(time, thread, kind, what)                                                           \
    { time, thread, TRACE_##kind, 1, .object = (what) }
#define PAIR(records, most) pair(records, sizeof(records) / sizeof *(records), most)

static const struct trace_link *pair(struct trace_record *records, size_t count, size_t most) {
    generation = (struct trace_generation){
        .records = records, .count = count, .end = 1 << 30, .most_waits = most};
    return trace_pair(&supply.allocator, &generation, &omission);
}

TEST(test_records_are_sorted_by_time_and_equal_ones_keep_their_order) {
    struct trace_record records[] = {RECORD(INT64_C(1) << 40, 1, HEAP, 4), RECORD(5000, 1, HEAP, 2),
                                     RECORD(5000, 1, HEAP, 3), RECORD(-7, 1, HEAP, 1)};
    PAIR(records, 0);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(records[i].object, i + 1);
    assert_int_equal(generation.used, 3);
}

TEST(test_a_wake_goes_to_one_waiter_and_the_latest_is_taken) {
    struct trace_record records[] = {RECORD(1, 1, WAIT, LOCK),   RECORD(2, 3, WAKE_ONE, LOCK),
                                     RECORD(3, 2, WAIT, LOCK),   RECORD(4, 4, WAKE_ONE, LOCK),
                                     RECORD(5, 1, RESUME, LOCK), RECORD(6, 2, RESUME, LOCK)};
    const struct trace_link *links = PAIR(records, 9);
    assert_int_equal(links[3].next, 5);
    assert_int_equal(links[4].next, 0);
    // The other wake came before thread 2 waited.
    assert_int_equal(links[1].next, 0);
}

TEST(test_a_broadcast_wakes_all_but_a_waiter_that_timed_out) {
    struct trace_record records[] = {RECORD(1, 9, WAKE_ALL, LOCK), RECORD(2, 1, RESUME, LOCK),
                                     RECORD(3, 2, RESUME, 0), RECORD(4, 3, RESUME, LOCK)};
    const struct trace_link *links = PAIR(records, 9);
    assert_true(links[0].next == 4 && links[3].next == 2 && links[1].next == 0);
}

TEST(test_past_the_cap_the_shortest_waits_go_and_open_ones_stay) {
    struct trace_record records[] = {RECORD(0, 1, WAIT, 0),      RECORD(10, 1, RESUME, 0),
                                     RECORD(20, 1, WAIT, 0),     RECORD(9000, 1, RESUME, 0),
                                     RECORD(9010, 1, WAIT, 0),   RECORD(9040, 1, RESUME, 0),
                                     RECORD(9050, 1, WAIT, LOCK)};
    const struct trace_link *links = PAIR(records, 2);
    assert_true(links[0].is_left_out && links[4].is_left_out);
    assert_false(links[2].is_left_out || links[6].is_left_out);
    assert_true(omission.waits == 2 && omission.longest == 30 && omission.total == 40);
    assert_false(PAIR(records, 0)[6].is_left_out);
    PAIR(records, 4);
    assert_true(omission.waits == 0 && generation.waits == 4);
}

TEST(test_threads_that_come_and_go_leave_no_memory_behind) {
    struct supply lasting;
    supply_start(&lasting);
    struct trace_source source = story_source(&supply.allocator);
    struct trace *trace = trace_create(&lasting.allocator, &source, 0);
    size_t bytes = 0;
    for (uint32_t id = 1; id < 300; id++) {
        struct trace_record records[] = {RECORD(id, id, START, 0), RECORD(id, id, EXIT, 0)};
        trace_write(&out, trace, &(struct trace_generation){records, 2, .end = id});
        bytes = bytes ? bytes : lasting.bytes;
    }
    assert_int_equal(lasting.bytes, bytes);
    supply_release(&lasting);
}

static void write_story(struct allocator *allocator) {
    story_write(&(struct buffer){.allocator = allocator}, 5, 60);
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(write_story) > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_records_are_sorted_by_time_and_equal_ones_keep_their_order),
        SUPPLY_TEST(test_a_wake_goes_to_one_waiter_and_the_latest_is_taken),
        SUPPLY_TEST(test_a_broadcast_wakes_all_but_a_waiter_that_timed_out),
        SUPPLY_TEST(test_past_the_cap_the_shortest_waits_go_and_open_ones_stay),
        SUPPLY_TEST(test_threads_that_come_and_go_leave_no_memory_behind),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
