// A short burst of CPU among an hour of other work, on a clock that the test drives. Each run is a
// child process. BURST_SEEDS gives more seeds.

#include "shim/base/clock.c" // NOLINT(bugprone-suspicious-include): to replace its source of time

#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/report/history/archive.h"
#include "shim/report/history/intervals.h"
#include "shim/report/history/shrink.h"
#include "shim/runtimes/functions.h"
#include "shim/support/hash.h"
#include "tests/unit/support/plain_test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define BEGAN (1000 * SECOND)
#define PERIOD (SECOND / HZ)

enum { HZ = 19, HOUR = 3600, BURSTS = 5, MAX_DEPTH = 32, FUNCTIONS = 5000, BURST = FUNCTIONS };

static int64_t now = BEGAN;

static struct scene {
    int busy_threads, sleeping_threads;
    bool burst_has_own_thread; // else it takes the place of other work, and the CPU time is flat
} scene;

static int driven_clock(clockid_t clock, struct timespec *time) {
    (void)clock;
    *time = clock_timespec(now);
    return 0;
}

static frame place_in(uint64_t function, uint64_t line) {
    return functions_at_line(FRAME_INTERPRETED | function << 32, (int64_t)line + 1);
}

// A walk down a call graph, in which each function has a few common calls and many rare ones. Most
// such stacks never come again. A burst is one of the requests that a dispatcher calls.
static stack_id draw_stack(bool is_burst) {
    frame frames[MAX_DEPTH], *leaf = frames + MAX_DEPTH;
    for (uint64_t function = 1; function <= 6; function++)
        *--leaf = place_in(function, 0);
    uint64_t function = is_burst ? BURST : 10 + local_below(1 + local_below(40));
    while (leaf > frames + 1 && local_below(8)) {
        uint64_t call = (uint64_t)__builtin_ctzll(local_random() | 1 << 12);
        *--leaf = place_in(function, call);
        function = 50 + hash_word(function, call << 32) % (FUNCTIONS - 50);
    }
    *--leaf = place_in(function, 20 + local_below(30));
    return stacks_intern(leaf, (size_t)(frames + MAX_DEPTH - leaf));
}

static void spend(struct counters *table, stack_id stack, uint64_t thread, int64_t time) {
    counters_record(table, stack, (struct counters_label){{0, thread}}, 1, time);
    stacks_release(stack);
}

static stack_id stack_at(frame only) {
    return stacks_intern(&only, 1);
}

static void churn_the_heap(void) {
    for (int i = 0; i < 50; i++) {
        stack_id stack = stack_at(0x10000 + local_below(1 + local_below(2000)));
        struct counters_row *row =
            counters_row(&heap_counters, stack, (struct counters_label){{0}});
        int64_t live = (int64_t)local_below(4) * (int64_t)MIB - row->values[3];
        int64_t gains[] = {4 * MIB, 4 * MIB, live, live};
        for (size_t column = 0; column < COUNT_OF(gains); column++)
            counters_add(row, column, gains[column]);
        counters_release(row);
        stacks_release(stack);
    }
}

static int64_t cpu_time;

static void work_for_a_second(int64_t burst) {
    for (int tick = 0; tick < HZ; tick++) {
        bool is_burst = (uint64_t)(now + tick * PERIOD - burst) < 2 * SECOND;
        int others = scene.busy_threads - (is_burst && !scene.burst_has_own_thread);
        for (int thread = -is_burst; thread < others; thread++, cpu_time += PERIOD)
            spend(&history_cpu_counters, draw_stack(thread < 0), 0, PERIOD);
    }
    for (int thread = 0; thread < scene.busy_threads; thread++)
        spend(&history_wall_counters, draw_stack(false), 0, SECOND);
    for (int thread = 0; thread < scene.sleeping_threads; thread++)
        spend(&history_wall_counters, stack_at(0x1000 + (frame)thread % 8), (uint64_t)thread,
              SECOND);
    if (scene.busy_threads)
        churn_the_heap();
    now += SECOND;
    history_add((struct history_point){.time = now, .cpu_time = cpu_time});
}

// The cumulative time of a function, or with 0 the total.
static int64_t time_in(enum history_table table, uint64_t function, int64_t from, int64_t to) {
    struct arena arena;
    arena_start(&arena);
    const struct history *history = history_get();
    const struct snapshot *snapshot =
        history_snapshot(&arena, table, snapshot_read_plainly,
                         history_find(history->points, history->count, from, to));
    int64_t time = 0;
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
         row++) {
        frame frames[MAX_DEPTH];
        bool has_it = !function;
        for (size_t i = stacks_read(snapshot_source(snapshot, row)->stack, frames, MAX_DEPTH);
             i-- > 0;)
            has_it |= frames[i] >> 32 == place_in(function, 0) >> 32;
        time += has_it ? row->values[COUNTERS_AMOUNT] : 0;
    }
    arena_release(&arena);
    return time;
}

// As the stores really hold it, but for the stacks of the heap's rows, which have a node each.
static size_t memory_in_use(void) {
    const struct history *history = history_get();
    size_t rows = history_cpu_counters.rows.count + history_wall_counters.rows.count;
    return intervals_end(history, history->count - 1) + rows * (COUNTERS_ROW_SIZE + 48) +
           (stacks_node_count() - heap_counters.rows.count) * 64;
}

static bool is_burst_named(int64_t burst) {
    double exact = (double)time_in(HISTORY_CPU, BURST, burst, burst + 2 * SECOND) / SECOND;
    double rough =
        (double)time_in(HISTORY_CPU, BURST, burst - 20 * SECOND, burst + 9 * SECOND) / SECOND;
    if (fabs(exact - 2) < 0.3 && fabs(rough - 2) < 0.3)
        return true;
    fprintf(stderr, "the burst has %.2f s, and %.2f s in a wider span\n", exact, rough);
    return false;
}

// Clears each burst that is named.
static void clear_named(void *context) {
    for (int64_t *burst = context; *burst; burst++)
        *burst = is_burst_named(*burst) ? 0 : *burst;
}

// A process that exits leaves a far smaller history with its leader.
static bool does_archive_name(int64_t bursts[BURSTS + 1]) {
    struct arena arena;
    arena_start(&arena);
    history_visit_coarse(&arena, ARCHIVE_CHANGES_SIZE, clear_named, bursts);
    arena_release(&arena);
    return memcmp(bursts, (int64_t[BURSTS]){0}, sizeof(int64_t[BURSTS])) == 0;
}

// A burst comes every five minutes at first, and each is asked for half an hour later.
static bool keeps_every_burst(void) {
    int64_t bursts[BURSTS + 1] = {0};
    for (int i = 0; i < BURSTS; i++)
        bursts[i] = BEGAN + 5 * MINUTE * (i + 1) + (int64_t)local_below(MINUTE);
    size_t most = 0, next = 0, asked = 0;
    bool holds = true;
    history_add((struct history_point){.time = now});
    while (now < BEGAN + HOUR * SECOND) {
        next += next < BURSTS && now > bursts[next] + 2 * SECOND;
        work_for_a_second(bursts[next]);
        most = memory_in_use() > most ? memory_in_use() : most;
        if (asked < BURSTS && now > bursts[asked] + 30 * MINUTE)
            holds &= is_burst_named(bursts[asked++]);
    }
    if (getenv("BURST_SEEDS"))
        fprintf(stderr, "%zu KiB at most, %zu points, %u rows\n", most / KIB, history_get()->count,
                history_cpu_counters.rows.count);
    return holds && asked == BURSTS && most < 1400 * KIB && does_archive_name(bursts) &&
           time_in(HISTORY_CPU, 0, BEGAN, now) == cpu_time &&
           time_in(HISTORY_WALL, 0, BEGAN, now) ==
               HOUR * SECOND * (scene.busy_threads + scene.sleeping_threads);
}

static void play(struct scene played) {
    scene = played;
    const char *seeds = getenv("BURST_SEEDS");
    for (long seed = seeds ? strtol(seeds, NULL, 10) : 1; seed > 0; seed--) {
        pid_t child = fork();
        if (child == 0) {
            ask_libc = driven_clock;
            settings.history = 60 * MINUTE;
            self_identity();
            local.random = (uint64_t)seed;
            _exit(!keeps_every_burst());
        }
        int status = 1;
        waitpid(child, &status, 0);
        if (status != 0)
            fail_msg("seed %ld", seed);
    }
}

TEST(test_a_burst_is_named_in_a_process_whose_many_threads_otherwise_sleep) {
    play((struct scene){.sleeping_threads = 200, .burst_has_own_thread = true});
}

TEST(test_a_burst_is_named_in_a_thread_that_is_always_busy) {
    play((struct scene){.busy_threads = 1, .sleeping_threads = 20});
}

TEST(test_a_burst_is_named_beside_four_busy_threads) {
    play((struct scene){.busy_threads = 4, .sleeping_threads = 20, .burst_has_own_thread = true});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_burst_is_named_in_a_process_whose_many_threads_otherwise_sleep),
        cmocka_unit_test(test_a_burst_is_named_in_a_thread_that_is_always_busy),
        cmocka_unit_test(test_a_burst_is_named_beside_four_busy_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
