#include "shim/base/futex.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/threads/observer.h"
#include "tests/unit/support/plain_test.h"

#include <pthread.h>
#include <unistd.h>

static int commands[2];
static _Atomic int reader_id, bytes_read;

static void *read_commands(void *unused) {
    reader_id = (int)KERNEL(gettid);
    for (char byte; read(commands[0], &byte, 1) == 1;)
        bytes_read++;
    return unused;
}

// /proc shows a thread's call only once it is off its processor, with its clock up to date.
static void await_next_read(int count) {
    while (!reader_id || bytes_read < count || proc_tasks_call_of(reader_id).number != SYS_read ||
           proc_tasks_call_of(reader_id).state != PROC_TASKS_BLOCKED)
        futex_nap(MILLISECOND);
}

TEST(test_a_thread_is_still_since_the_first_look_after_it_last_ran) {
    pthread_t reader;
    assert_int_equal(pipe(commands), 0);
    assert_int_equal(pthread_create(&reader, NULL, read_commands, NULL), 0);
    await_next_read(0);
    struct thread thread = {.id = reader_id};

    int64_t began = clock_now();
    struct thread_activity first = observer_look(&thread);
    assert_in_range(first.still_since, began, clock_now());
    futex_nap(5 * MILLISECOND);
    assert_int_equal(observer_look(&thread).still_since, first.still_since);

    assert_int_equal(write(commands[1], "", 1), 1);
    await_next_read(1);
    began = clock_now();
    struct thread_activity woken = observer_look(&thread);
    assert_true(woken.cpu_time > first.cpu_time);
    assert_in_range(woken.still_since, began, clock_now());

    close(commands[1]);
    pthread_join(reader, NULL);
}

TEST(test_a_walk_pins_each_live_thread_in_turn_and_no_other) {
    struct thread *started = threads_take(), *starting = threads_take(), *found = threads_take();
    started->state = THREAD_STARTED;
    found->state = THREAD_FOUND;

    assert_ptr_equal(observer_next(NULL), found);
    assert_true(found->is_pinned);
    assert_ptr_equal(observer_next(found), started);
    assert_true(started->is_pinned && !starting->is_pinned && !found->is_pinned);
    assert_null(observer_next(started));
    assert_false(started->is_pinned);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_thread_is_still_since_the_first_look_after_it_last_ran),
        cmocka_unit_test(test_a_walk_pins_each_live_thread_in_turn_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
