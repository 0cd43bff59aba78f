#include "shim/profiles/trace/trace_buffers.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { WRITERS = 3, ENTRIES = 50000, SAME_BUFFER = 1 << 16 };

static uint64_t received, lost, last_of[WRITERS];
static _Atomic int writers_left;

static void take(const struct trace_entry *entry) {
    const struct trace_record *record = &entry->record;
    if (record->kind == TRACE_LOST) {
        lost += record->object;
        return;
    }
    uint64_t *last = &last_of[record->thread / SAME_BUFFER];
    assert_true(record->object > *last);
    assert_int_equal(stacks_leaf(record->stack), record->object % 7);
    *last = record->object;
    received++;
}

static void *write_entries(void *writer) {
    for (uint64_t i = 1; i <= ENTRIES; i++) {
        struct trace_record record = {.thread = 1 + (uint32_t)(uintptr_t)writer * SAME_BUFFER,
                                      .kind = TRACE_SAMPLE,
                                      .stack = stacks_intern(&(frame){i % 7}, 1),
                                      .object = i};
        trace_buffers_add((struct trace_entry){.record = record});
    }
    writers_left--;
    return NULL;
}

static void with_writers(void (*step)(void)) {
    pthread_t threads[WRITERS];
    writers_left = WRITERS;
    for (uintptr_t i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_entries, (void *)i), 0);
    for (; writers_left; sched_yield())
        step();
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
}

static void drain(void) {
    trace_buffers_drain(take);
}

static void test_every_entry_arrives_in_order_or_is_counted(void **state) {
    (void)state;
    trace_buffers_open();
    with_writers(drain);
    drain();
    trace_buffers_close();
    assert_true(received > 0);
    assert_int_equal(received + lost, WRITERS * ENTRIES);
}

static void open_and_close(void) {
    trace_buffers_open();
    sched_yield();
    trace_buffers_close();
}

static void test_closing_never_takes_memory_from_under_a_writer(void **state) {
    (void)state;
    with_writers(open_and_close);
    received = 0;
    trace_buffers_open();
    drain();
    trace_buffers_close();
    assert_int_equal(received, 0);
    stacks_reclaim();
    assert_int_equal(stacks_node_count(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_entry_arrives_in_order_or_is_counted),
        cmocka_unit_test(test_closing_never_takes_memory_from_under_a_writer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
