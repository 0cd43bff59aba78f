// The history and the search for leaks, on a clock that the test drives. Each run is a child
// process.

#include "shim/base/clock.c" // NOLINT(bugprone-suspicious-include): to replace its source of time

#include "shim/base/local.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/store/reclaim.h"
#include "shim/report/history/history.h"
#include "shim/report/history/leaks.h"
#include "shim/stack/capture.h"
#include "shim/stack/unwind.h"
#include "tests/unit/support/plain_test.h"

#include <sys/wait.h>
#include <unistd.h>

enum { SEEDS = 20, BLOCK = 64 << 10, RING = 1600 };

static int64_t now = 1000 * SECOND;
static struct arena arena;

static int driven_clock(clockid_t clock, struct timespec *time) {
    (void)clock;
    *time = clock_timespec(now);
    return 0;
}

static void pass_a_second(void) {
    now += SECOND;
    history_add((struct history_point){.time = now, .heap = heap_live_bytes()});
}

static bool passes_in_child(bool (*run)(void), uint64_t seed) {
    pid_t child = fork();
    if (child == 0) {
        ask_libc = driven_clock;
        settings.heap_rate = 512 * KIB;
        settings.history = 15 * MINUTE;
        self_identity();
        self.mode = SELF_ACTIVE;
        local.random = seed;
        loader_start();
        unwind_start();
        arena_start(&arena);
        history_add((struct history_point){.time = self.started = now});
        _exit(!run());
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0;
}

// Each place that calls this is a stack of its own.
static __attribute__((noinline)) void *allocate(size_t size) {
    static uintptr_t address = 1 << 20;
    address += 16;
    heap_allocated(heap_draw(size), (void *)address, size);
    return (void *)address;
}

static void replace(void **place, void *block) {
    heap_forget(*place);
    *place = block;
}

// Each of these turns over 100 MB a minute: a queue, a cache that evicts at random, and a sawtooth.
// A fourth cache fills once. The leak is 1 MB a minute, from a stack of its own or the queue's.
static enum { NO_LEAK, OWN_STACK, QUEUE_STACK } leak_kind;

static void work_for_a_second(size_t second) {
    static void *queue[RING], *cache[RING], *batch[2 * RING];
    static size_t step;
    for (size_t i = 0; i < 26; i++, step++) {
        void *block = allocate(BLOCK);
        if (leak_kind != QUEUE_STACK || step % 100 != 0)
            replace(&queue[step % RING], block);
        replace(&cache[local_below(RING)], allocate(BLOCK));
        for (size_t j = 0; step % COUNT_OF(batch) == 0 && j < COUNT_OF(batch); j++)
            replace(&batch[j], NULL);
        batch[step % COUNT_OF(batch)] = allocate(BLOCK);
        if (second < 60)
            allocate(BLOCK);
        if (leak_kind == OWN_STACK)
            allocate(1000000 / 60 / 26);
    }
}

static bool judges_rightly(void) {
    for (size_t second = 0; second < (leak_kind == QUEUE_STACK ? 1500 : 900); second++) {
        work_for_a_second(second);
        pass_a_second();
    }
    struct leaks leaks = leaks_find(&arena);
    if (leak_kind == NO_LEAK || leaks.count != 1)
        return leaks.count == (leak_kind != NO_LEAK);
    double truth = 1e6 * (double)leaks.items->window / MINUTE, error = leaks.items->bytes - truth;
    return error < 2 * leaks.items->margin && -error < 2 * leaks.items->margin;
}

static void assert_judged_rightly(void) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        if (!passes_in_child(judges_rightly, seed))
            fail_msg("seed %d", (int)seed);
}

TEST(test_churn_caches_and_a_sawtooth_are_not_leaks) {
    leak_kind = NO_LEAK;
    assert_judged_rightly();
}

TEST(test_a_leak_of_a_megabyte_a_minute_is_found_among_churn) {
    leak_kind = OWN_STACK;
    assert_judged_rightly();
}

TEST(test_such_a_leak_is_found_even_in_the_stack_that_churns) {
    leak_kind = QUEUE_STACK;
    assert_judged_rightly();
}

static int64_t total_in(int64_t from, int64_t to, size_t column, stack_id only) {
    const struct history *history = history_get();
    const struct snapshot *snapshot = history_snapshot(
        &arena, HISTORY_HEAP, heap_read, history_find(history->points, history->count, from, to));
    int64_t total = 0;
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
         row++)
        total += !only || snapshot_source(snapshot, row)->stack == only ? row->values[column] : 0;
    return total;
}

// Half an hour, with 25 stacks a second that never come again, and a 2 s spike after ten minutes.
static bool keeps_a_spike(void) {
    enum { SECONDS = 1800, ALLOCATED = 1, LIVE = 3 };
    settings.history = 180 * MINUTE;
    int64_t start = now;
    stack_id spiker = 0;
    void *spike = NULL;
    for (uint64_t second = 0; second < SECONDS; second++) {
        for (frame i = 0; i < 25; i++) {
            stack_id stack = capture_made_up(0x10000 + second * 25 + i);
            counters_record(&heap_counters, stack, (struct counters_label){{0}}, COUNTERS_ONE,
                            1000);
            stacks_release(stack);
        }
        if (second == 600) {
            spike = allocate(200 * MIB);
            struct live_record record;
            live_remove(spike, &record);
            spiker = record.row->stack;
            live_add(spike, &record);
        }
        if (second == 602)
            heap_forget(spike);
        pass_a_second();
        if (second % 300 == 0)
            reclaim_once();
    }
    int64_t then = start + 602 * SECOND, later = start + 700 * SECOND;
    return history_get()->count < HISTORY_MAX_POINTS &&
           total_in(then, then, LIVE, spiker) == 200 * MIB &&
           total_in(later, later, LIVE, 0) == 0 &&
           total_in(start, now, ALLOCATED, 0) == 200 * MIB + (size_t)SECONDS * 25 * 1000;
}

TEST(test_a_short_spike_and_the_totals_outlast_merging_and_reclaiming) {
    assert_true(passes_in_child(keeps_a_spike, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_churn_caches_and_a_sawtooth_are_not_leaks),
        cmocka_unit_test(test_a_leak_of_a_megabyte_a_minute_is_found_among_churn),
        cmocka_unit_test(test_such_a_leak_is_found_even_in_the_stack_that_churns),
        cmocka_unit_test(test_a_short_spike_and_the_totals_outlast_merging_and_reclaiming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
