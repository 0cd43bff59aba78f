// The tables that nobody waits for, used by several threads at once.
#include "shim/base/clock.h"
#include "shim/base/settings.h"
#include "shim/process/self.h"
#include "shim/process/threads.h"
#include "shim/profiles/contention.h"
#include "shim/profiles/counters.h"
#include "shim/profiles/live.h"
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

static struct tally tally = TALLY_OF(1);

static void *count_stacks(void *unused) {
    for (uint64_t round = 0; round < ROUNDS; round++) {
        frame frames[] = {round % STACKS, 7, 8};
        const struct tally_stack *stack = tally_stack(&tally, frames, COUNT_OF(frames));
        tally_add(tally_row(&tally, stack, (struct counters_label){{round % 2}}), 0, 1);
    }
    return unused;
}

TEST(test_a_stack_gets_one_row_and_no_count_is_lost) {
    self_identity();
    in_threads(count_stacks);
    int64_t total = 0;
    for (const struct counters_row *row = tally.newest; row; row = row->older)
        total += row->values[0];
    assert_int_equal(tally_count_from(tally.newest), STACKS);
    assert_int_equal(total, THREADS * ROUNDS);
}

static const void *address_for(void *thread, uintptr_t round) {
    return (const void *)(((round + 1) * THREADS + (uintptr_t)thread) * 16);
}

static void *add_and_remove(void *thread) {
    for (size_t round = 0; round < ROUNDS; round++)
        faults += !live_add(address_for(thread, round), &(struct live_record){.size = round});
    for (size_t round = 0; round < ROUNDS; round++) {
        struct live_record record = {0};
        const void *address = address_for(thread, round);
        faults += !live_may_hold(address) || !live_remove(address, &record) || record.size != round;
    }
    return NULL;
}

TEST(test_live_records_come_back_whole_and_leave_the_filter_clear) {
    in_threads(add_and_remove);
    for (size_t i = 0; i < COUNT_OF(live_filter); i++)
        assert_int_equal(live_filter[i], 0);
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
        struct contention_account *account = contention_arrive(&lock, round * 1024);
        faults += !account;
        contention_depart(account, round * 1024, round * 1024 + 160, false);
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
        cmocka_unit_test(test_live_records_come_back_whole_and_leave_the_filter_clear),
        cmocka_unit_test(test_a_rule_is_never_found_under_another_address),
        cmocka_unit_test(test_a_thread_record_has_one_owner_and_is_reused),
        cmocka_unit_test(test_every_waiter_s_delay_is_owed_exactly_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
