// Answers from the history of a process that has been busy for an hour, on a clock that the test
// drives. Each run is a child process.

#include "shim/base/clock.c" // NOLINT(bugprone-suspicious-include): to replace its source of time

#include "shim/base/config/settings.h"
#include "shim/base/local.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/history/archive.h"
#include "shim/stack/capture.h"
#include "tests/unit/support/plain_test.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define BEGAN (1000 * SECOND)
#define EPOCH (INT64_C(1773480605) * SECOND)
#define CPU_PERIOD (SECOND / 20)

enum { HOUR = 3600, STACKS = 40, ALLOCATED = 1, LIVE = 3 };

// A heap spike, and a spike of resident memory alone. Each rises slowly to a nearly flat top.
enum { HEAP_TOP = 700, RESIDENT_TOP = 1300, SPIKE_RADIUS = 20 };

static int64_t now = BEGAN;
static int64_t heap_at[HOUR + 1], allocated_at[HOUR + 1];

static int driven_clock(clockid_t clock, struct timespec *time) {
    *time = clock_timespec(now + (clock == CLOCK_REALTIME ? EPOCH : 0));
    return 0;
}

#define CHECK(condition) check(condition, #condition, __LINE__)
static void check(bool holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, condition);
        _exit(1);
    }
}

static struct counters_row *row_of(struct counters *table, frame place) {
    stack_id stack = capture_made_up(0x10000 + place);
    struct counters_row *row = counters_row(table, stack, (struct counters_label){{0}});
    stacks_release(stack);
    return row;
}

static void hold_bytes(int second, frame place, int64_t bytes) {
    struct counters_row *row = row_of(&heap_counters, place);
    int64_t gain = bytes - row->values[LIVE];
    counters_add(row, ALLOCATED, gain > 0 ? gain : 0);
    counters_add(row, LIVE, gain);
    counters_release(row);
    heap_at[second] += bytes;
    allocated_at[second] += gain > 0 ? gain : 0;
}

static void spend(struct counters *table, frame place, int64_t time) {
    struct counters_row *row = row_of(table, place);
    counters_add(row, COUNTERS_AMOUNT, time);
    counters_release(row);
}

static int64_t spike(int second, int top) {
    int64_t distance = abs(second - top), radius = SPIKE_RADIUS;
    return distance < radius ? (radius * radius - distance * distance) * (int64_t)MIB : 0;
}

// Each second has a second of CPU time, and 40 ms in each of the two tables of waits.
static void work_for_an_hour(void) {
    history_add((struct history_point){.time = now});
    for (int second = 1; second <= HOUR; second++) {
        allocated_at[second] = allocated_at[second - 1];
        hold_bytes(second, STACKS, spike(second, HEAP_TOP));
        for (frame place = 0; place < STACKS; place++) {
            hold_bytes(second, place, (int64_t)(MIB + local_below(4 * KIB)));
            spend(&history_cpu_counters, place, SECOND / STACKS);
            spend(&contention_counters, place % 4, MILLISECOND);
            spend(&wait_counters, place % 4, MILLISECOND);
        }
        now += SECOND;
        history_add((struct history_point){
            .time = now,
            .cpu_time = now - BEGAN,
            .resident = (int64_t)(GIB + local_below(MIB)) + spike(second, RESIDENT_TOP),
            .cpu_period = CPU_PERIOD,
        });
    }
}

struct found {
    int first, last; // the seconds that the answer says it is of
    int64_t totals[SNAPSHOT_VALUES];
};

// The answer of the process itself, or of its archive if there is one.
static struct found ask(const struct buffer *archive, const char *name, int64_t time,
                        int64_t duration) {
    struct arena arena;
    arena_start(&arena);
    struct report_request request = {&arena, duration, .at = EPOCH + time};
    const struct report_kind *kind = kinds_find(name);
    const char *refusal = NULL;
    struct report report = {kind, &arena,
                            .profile = archive ? archive_answer(archive, kind, &request, &refusal)
                                               : report_start_profile(kind, &arena)};
    if (!archive)
        past_take(&report, &request);
    CHECK(report.profile && !report.refusal);
    int64_t first = report.profile->time_nanos - EPOCH - BEGAN;
    struct found found = {(int)(first / SECOND),
                          (int)((first + report.profile->duration_nanos) / SECOND), .totals = {0}};
    for (size_t i = 0; i < (archive ? report.profile->sample_count : report.snapshot->count); i++)
        for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
            found.totals[column] += archive ? report.profile->samples[i].values[column]
                                            : report.snapshot->rows[i].values[column];
    arena_release(&arena);
    return found;
}

static const struct history_point *points_of(const struct buffer *archive, size_t *count) {
    *count = history_get()->count;
    return archive ? archive_points(archive, count) : history_get()->points;
}

static int second_of(const struct history_point *point) {
    return (int)((point->time - BEGAN) / SECOND);
}

static bool is_heap_of(struct found found) {
    return found.totals[LIVE] == heap_at[found.first] &&
           found.totals[ALLOCATED] == allocated_at[found.first];
}

// Every tenth of a second has its span. A profile is taken at one time in `stride` of those.
static void check_every_time(const struct buffer *archive, int stride) {
    size_t count, next = 1;
    const struct history_point *points = points_of(archive, &count);
    struct arena arena;
    arena_start(&arena);
    struct profile *unused = report_start_profile(kinds_find("heap"), &arena);
    int64_t widest = 0;
    for (int64_t time = now - settings.history, step = 0; time <= now;
         time += SECOND / 10, step++) {
        while (points[next].time < time)
            next++;
        int64_t before = time - points[next - 1].time, after = points[next].time - time;
        widest = before + after > widest ? before + after : widest;
        struct history_span span;
        struct report_request request = {.at = EPOCH + time};
        CHECK(!past_choose_span(points, count, kinds_find("heap"), &request, unused, &span));
        CHECK(span.first == next - (before <= after) && span.last == span.first);
        if (step % stride)
            continue;
        struct found heap = ask(archive, "heap", time, 0);
        CHECK(heap.first == second_of(&points[span.first]) && is_heap_of(heap));
        CHECK(ask(archive, "mmap", time, 0).first == heap.first);
        CHECK(ask(archive, "block", time, 0).first == heap.first);

        struct found cpu = ask(archive, "profile", time, SECOND);
        int64_t end = time + SECOND < now ? time + SECOND : now, seconds = cpu.last - cpu.first;
        CHECK(BEGAN + cpu.first * SECOND <= time && BEGAN + cpu.last * SECOND >= end);
        CHECK(seconds > 0 && cpu.totals[COUNTERS_AMOUNT] == seconds * SECOND);
        CHECK(ask(archive, "mutex", time, SECOND).totals[COUNTERS_AMOUNT] ==
              seconds * STACKS * MILLISECOND);
        CHECK(ask(archive, "allocs", time, SECOND).totals[ALLOCATED] ==
              allocated_at[cpu.last] - allocated_at[cpu.first]);
    }
    CHECK(settings.history < 60 * MINUTE || widest > 5 * SECOND); // so merging has been tested
}

static void check_spikes(const struct buffer *archive) {
    size_t count;
    const struct history_point *points = points_of(archive, &count), *heap = points,
                               *resident = points;
    for (const struct history_point *point = points; point < points + count; point++) {
        heap = point->heap > heap->heap ? point : heap;
        resident = point->resident > resident->resident ? point : resident;
        CHECK(point->heap == heap_at[second_of(point)]);
    }
    CHECK(second_of(heap) == HEAP_TOP && second_of(resident) == RESIDENT_TOP);
    // A point's time is given out cut to a millisecond.
    struct found top = ask(archive, "heap", heap->time - MILLISECOND, 0);
    CHECK(top.first == HEAP_TOP && is_heap_of(top));
    struct found rise =
        ask(archive, "heap", heap[-1].time - MILLISECOND, heap->time - heap[-1].time);
    CHECK(rise.first == second_of(heap - 1) && rise.last == HEAP_TOP);
}

static void check_an_hour(void) {
    check_every_time(NULL, 1201);
    check_spikes(NULL);
    struct arena arena;
    arena_start(&arena);
    struct buffer archive = {.allocator = &arena.allocator};
    archive_write(&arena, NULL, &archive);
    check_every_time(&archive, 4001);
    check_spikes(&archive);
}

static void check_a_quarter(void) {
    check_every_time(NULL, 901);
    struct report_request request = {.at = EPOCH + now - 17 * MINUTE};
    struct history_span span;
    CHECK(past_choose_span(history_get()->points, history_get()->count, kinds_find("heap"),
                           &request, &(struct profile){0}, &span));
}

static void run_in_child(int64_t history, void (*check_all)(void)) {
    pid_t child = fork();
    if (child == 0) {
        ask_libc = driven_clock;
        settings.heap_rate = 1;
        settings.history = history;
        self_identity();
        self.mode = SELF_ACTIVE;
        local.random = 1;
        loader_start();
        work_for_an_hour();
        check_all();
        _exit(0);
    }
    int status = 1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

TEST(test_any_time_in_an_hour_is_answered_and_spikes_keep_their_tops_also_in_an_archive) {
    run_in_child(60 * MINUTE, check_an_hour);
}

TEST(test_any_time_in_the_last_quarter_of_an_hour_is_answered_and_an_earlier_one_is_not) {
    run_in_child(15 * MINUTE, check_a_quarter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            test_any_time_in_an_hour_is_answered_and_spikes_keep_their_tops_also_in_an_archive),
        cmocka_unit_test(
            test_any_time_in_the_last_quarter_of_an_hour_is_answered_and_an_earlier_one_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
