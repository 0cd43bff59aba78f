// The tables that nobody waits for, used by several threads at once.
#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/memory/live.h"
#include "shim/profiles/store/counters.h"
#include "shim/profiles/waits/contention.h"
#include "shim/stack/rules.h"
#include "tests/unit/support/plain_test.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 20000, STACKS = 3000 };

// cmocka's assertions are for the main thread.
static _Atomic long faults;

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
}

static struct counters table = COUNTERS_TABLE();
static uint64_t stack_count;

static void *count_stacks(void *unused) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        frame frames[] = {round % stack_count, 7, 8, 9, 10, 11, 12, round % 5}, read[8];
        stack_id stack = stacks_intern(frames, COUNT_OF(frames));
        faults += stacks_read(stack, read, 8) != 8 || memcmp(read, frames, sizeof read) != 0;
        counters_record(&table, stack, (struct counters_label){{round % 2}}, 1, 0);
        stacks_release(stack);
    }
    return unused;
}

// Gives the total count, and how many rows with a stack have any of it.
static int64_t add_up(size_t *row_count) {
    int64_t total = 0;
    *row_count = 0;
    for (uint32_t id = 0; (id = counters_next(&table, id));) {
        int64_t count = counters_get(&table, id)->values[COUNTERS_COUNT];
        total += count;
        *row_count += count != 0 && id < COUNTERS_LIMIT;
    }
    return total;
}

TEST(test_a_stack_gets_one_row_and_no_count_is_lost) {
    self_identity();
    stack_count = STACKS;
    in_threads(count_stacks);
    size_t row_count;
    assert_int_equal(add_up(&row_count), THREADS * ROUNDS);
    assert_int_equal(row_count, STACKS);
}

static _Atomic int recorders_left;

static void reclaim_everything(void) {
    for (uint32_t id = 0; (id = slots_next(&table.rows, id));)
        counters_reclaim(&table, id);
    slots_trim(&table.rows);
    stacks_reclaim();
}

// The first thread plays the server.
static void *count_or_reclaim(void *thread) {
    if (thread) {
        count_stacks(NULL);
        recorders_left--;
    }
    while (!thread && recorders_left > 0)
        reclaim_everything();
    return NULL;
}

TEST(test_reclaiming_beside_recorders_loses_no_count_and_leaks_no_stack) {
    size_t row_count;
    int64_t before = add_up(&row_count);
    stack_count = 50;
    recorders_left = THREADS - 1;
    in_threads(count_or_reclaim);
    reclaim_everything();
    assert_int_equal(add_up(&row_count) - before, (THREADS - 1) * ROUNDS);
    assert_int_equal(table.rows.count, 0);
    assert_int_equal(stacks_node_count(), 0);
}

static const void *address_for(void *thread, uintptr_t round) {
    return (const void *)(((round + 1) * THREADS + (uintptr_t)thread) * 16);
}

// The first thread also plays the server, and grows the filter under the others.
static void *add_and_remove(void *thread) {
    for (size_t round = 0; round < ROUNDS; round++) {
        faults += !live_add(address_for(thread, round), &(struct live_record){.size = round});
        faults += !live_may_hold(address_for(thread, round / 2));
        if (!thread && round % 1000 == 0)
            live_grow_filter();
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        struct live_record record = {0};
        const void *address = address_for(thread, round);
        faults += !live_may_hold(address) || !live_remove(address, &record) || record.size != round;
    }
    return NULL;
}

TEST(test_live_records_come_back_whole_and_leave_the_filter_clear) {
    settings.heap_rate = 512 * KIB;
    in_threads(add_and_remove);
    assert_true(live_filter->mask > UINT16_MAX);
    size_t counted = 0;
    for (size_t i = 0; i <= live_filter->mask; i++)
        counted += live_filter->counters[i];
    assert_int_equal(counted, 0);
}

// These addresses all fall in one set, so they keep replacing each other.
static void *keep_and_find(void *unused) {
    for (uint32_t round = 0; round < ROUNDS; round++) {
        uint32_t number = (uint32_t)(local_random() % 16) + 1;
        uintptr_t address = (uintptr_t)number << 40;
        union rule found = rules_find(address);
        faults += found.kind != RULE_UNKNOWN && found.frame_size != 8 * number;
        rules_keep(address, (union rule){.frame_size = 8 * number, .kind = RULE_OFFSETS});
    }
    return unused;
}

TEST(test_a_rule_is_never_found_under_another_address) {
    in_threads(keep_and_find);
}

static void *take_and_give_back(void *owner) {
    for (size_t round = 0; round < ROUNDS; round++) {
        struct thread *thread = threads_take();
        thread->argument = owner;
        if (round % 64 == 0)
            sched_yield();
        faults += thread->argument != owner;
        threads_give_back(thread);
    }
    return NULL;
}

TEST(test_a_thread_record_has_one_owner_and_is_reused) {
    in_threads(take_and_give_back);
    size_t count = 0;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        count++;
    assert_in_range(count, 1, THREADS);
}

static int lock;

static void *give_up_waiting(void *unused) {
    for (int64_t round = 0; round < ROUNDS; round++) {
        struct contention_entry *entry = contention_begin_wait(&lock, round * 1024, true);
        faults += !entry;
        contention_end_wait(entry, round * 1024, round * 1024 + 160, false);
    }
    return unused;
}

TEST(test_every_waiter_s_delay_is_owed_exactly_once) {
    self.mode = SELF_ACTIVE;
    settings.mutex_fraction = 1;
    in_threads(give_up_waiting);
    assert_int_equal(contention_collect(&lock), THREADS * ROUNDS * 160);
    assert_int_equal(contention_collect(&lock), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stack_gets_one_row_and_no_count_is_lost),
        cmocka_unit_test(test_reclaiming_beside_recorders_loses_no_count_and_leaks_no_stack),
        cmocka_unit_test(test_live_records_come_back_whole_and_leave_the_filter_clear),
        cmocka_unit_test(test_a_rule_is_never_found_under_another_address),
        cmocka_unit_test(test_a_thread_record_has_one_owner_and_is_reused),
        cmocka_unit_test(test_every_waiter_s_delay_is_owed_exactly_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
