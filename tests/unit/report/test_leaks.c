// The search for leaks, on a clock that the test drives. Each run is a child process, with a seed
// for its work and its samples. LEAK_SEEDS is how many each pattern gets.

#include "shim/base/clock.c" // NOLINT(bugprone-suspicious-include): to replace its source of time

#include "shim/base/local.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/report/history/history.h"
#include "shim/report/history/leaks.h"
#include "shim/stack/capture.h"
#include "shim/stack/unwind.h"
#include "tests/unit/support/plain_test.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int64_t now = 1000 * SECOND;

static struct conditions {
    int64_t step_time;
    int64_t history;
    uint64_t one_in;    // as if the budget kept so few of the usual samples of small blocks
    size_t busy_stacks; // that change each second, so that the history must merge and fold
} conditions;

static const char *functions[1 << 16]; // by stack

static void *take(size_t size, const char *function) {
    static uintptr_t address = 1 << 20;
    void *block = (void *)(address += 16);
    struct heap_draw draw = heap_draw(size);
    uint64_t one_in = size < MIB ? conditions.one_in : 1;
    struct live_record record;
    if (draw.weight > 0 && local_below(one_in) == 0) {
        heap_sample(block, size, draw.weight * (double)one_in);
        live_remove(block, &record);
        live_add(block, &record);
        functions[record.row->stack % COUNT_OF(functions)] = function;
    }
    return block;
}

#define TAKE(size) take(size, __func__)
#define GIVE(block) heap_forget(block)
#define RESIZE(block, size) (GIVE(block), TAKE(size))
#include "tests/hosts/known/growth.h"

static int driven_clock(clockid_t clock, struct timespec *time) {
    (void)clock;
    *time = clock_timespec(now);
    return 0;
}

static void add_point(void) {
    for (frame i = 0; i < conditions.busy_stacks; i++) {
        stack_id stack = capture_made_up(0x10000 + local_below(8 * conditions.busy_stacks));
        counters_record(&heap_counters, stack, (struct counters_label){{0}}, COUNTERS_ONE,
                        512 * KIB);
        stacks_release(stack);
    }
    history_add((struct history_point){.time = now, .heap = heap_live_bytes()});
}

// Returns what is wrong, or NULL.
static const char *judge(const struct pattern *pattern) {
    struct arena arena;
    arena_start(&arena);
    for (size_t step = 0; step < plan.steps; step++) {
        pattern->play(step);
        int64_t end = now + conditions.step_time;
        while (settings.history && now / SECOND < end / SECOND) {
            now += SECOND - now % SECOND;
            add_point();
        }
        now = end;
    }
    if (settings.history && now % SECOND)
        add_point();
    struct leaks leaks = leaks_find(&arena);
    for (const struct leak *found = leaks.items; found < leaks.items + leaks.count; found++) {
        const char *function = functions[found->of->stack % COUNT_OF(functions)];
        double truth = (double)(pattern->leak_rate * bytes_after(0)) * (double)found->window /
                       (double)conditions.step_time;
        if (strncmp(function, "leak", 4) != 0 || fabs(found->bytes - truth) > 2.5 * found->margin ||
            found->margin > found->bytes)
            return arena_format(&arena, "%s gained %.0f +- %.0f in %.0f s, against %.0f", function,
                                found->bytes, found->margin, (double)found->window / SECOND, truth);
    }
    return leaks.count == pattern->leaks ? NULL : "a leak was missed";
}

static bool passes_in_child(const struct pattern *pattern, unsigned seed) {
    pid_t child = fork();
    if (child == 0) {
        ask_libc = driven_clock;
        settings.heap_rate = 512 * KIB;
        settings.history = conditions.history;
        self_identity();
        self.mode = SELF_ACTIVE;
        self.started = now;
        local.random = seed;
        if (settings.history)
            add_point();
        make_plan(seed);
        const char *fault = judge(pattern);
        if (fault)
            fprintf(stderr, "%s, seed %u, %zu steps: %s\n", pattern->name, seed, plan.steps, fault);
        _exit(fault != NULL);
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0;
}

static void assert_judged_rightly(const char *only, struct conditions given, unsigned seeds) {
    size_t wrong = 0;
    conditions = given;
    const char *wanted = getenv("LEAK_SEEDS");
    seeds = wanted ? (unsigned)strtoul(wanted, NULL, 10) : seeds;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns);
         pattern++)
        for (unsigned seed = 1; seed <= seeds && (!only || strstr(only, pattern->name)); seed++)
            wrong += !passes_in_child(pattern, seed);
    assert_int_equal(wrong, 0);
}

#define REAL_TIME (SECOND / STEPS_A_SECOND)

TEST(test_each_pattern_is_judged_rightly_after_10_to_16_seconds) {
    assert_judged_rightly(NULL, (struct conditions){REAL_TIME, 15 * MINUTE, 1, 0}, 3);
}

TEST(test_each_pattern_is_judged_rightly_with_thinned_samples) {
    assert_judged_rightly(NULL, (struct conditions){REAL_TIME, 15 * MINUTE, 2, 0}, 1);
}

TEST(test_each_pattern_is_judged_rightly_after_an_hour_of_which_the_history_has_a_quarter) {
    assert_judged_rightly(NULL, (struct conditions){6 * SECOND, 15 * MINUTE, 1, 0}, 1);
}

TEST(test_a_history_that_has_merged_its_points_still_tells_a_vector_from_a_cache) {
    assert_judged_rightly("doubling_by_copy refreshed_at_random",
                          (struct conditions){6 * SECOND, 60 * MINUTE, 1, 50}, 1);
}

TEST(test_with_no_history_the_rows_still_tell_a_vector_from_a_cache) {
    assert_judged_rightly("steady doubling_by_copy steps refreshed_first_in start_up",
                          (struct conditions){REAL_TIME, 0, 1, 0}, 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_pattern_is_judged_rightly_after_10_to_16_seconds),
        cmocka_unit_test(test_each_pattern_is_judged_rightly_with_thinned_samples),
        cmocka_unit_test(
            test_each_pattern_is_judged_rightly_after_an_hour_of_which_the_history_has_a_quarter),
        cmocka_unit_test(
            test_a_history_that_has_merged_its_points_still_tells_a_vector_from_a_cache),
        cmocka_unit_test(test_with_no_history_the_rows_still_tell_a_vector_from_a_cache),
    };
    loader_start();
    unwind_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
