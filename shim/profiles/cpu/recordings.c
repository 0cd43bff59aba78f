#include "shim/profiles/cpu/recordings.h"

#include "shim/base/io/task.h"

#include <string.h>

// Of each kind: enough for every timed request, the files' own profile and the thread dumps.
enum { MAX_RECORDINGS = 32 };

#define USER_RETRY (100 * MICROSECOND)

static struct sampler_recording recordings[RECORDINGS_KINDS][MAX_RECORDINGS];
static _Atomic size_t used[RECORDINGS_KINDS]; // those from this index on have never been open

struct sampler_recording *recordings_open(enum recordings_kind kind, int64_t period,
                                          struct counters *table) {
    for (size_t i = 0; i < MAX_RECORDINGS; i++) {
        struct sampler_recording *recording = &recordings[kind][i];
        if (recording->is_taken)
            continue;
        recording->is_taken = true;
        recording->table = table;
        recording->charged = recording->rest = 0;
        recording->period = period;
        if (used[kind] <= i)
            used[kind] = i + 1;
        return recording;
    }
    return NULL;
}

// A handler raises `users` and then reads the period. So either it sees 0, or we wait for it.
void recordings_close(struct sampler_recording *recording) {
    recording->period = 0;
    while (recording->users > 0)
        task_pause(clock_now() + USER_RETRY);
    recording->is_taken = false;
}

size_t recordings_count(enum recordings_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < used[kind]; i++)
        count += recordings[kind][i].period != 0;
    return count;
}

int64_t recordings_shortest_period(enum recordings_kind kind, bool only_with_table) {
    int64_t shortest = 0;
    for (size_t i = 0; i < used[kind]; i++) {
        const struct sampler_recording *recording = &recordings[kind][i];
        int64_t period = recording->period;
        if (period && (recording->table || !only_with_table) && (!shortest || period < shortest))
            shortest = period;
    }
    return shortest;
}

static int64_t count_periods(const struct sampler_recording *recording, int64_t period,
                             struct stretch stretch) {
    return period && recording->table ? stretch.to / period - stretch.from / period : 0;
}

void recordings_charge_one(struct sampler_recording *recording, struct stretch stretch,
                           const uint64_t name[2], stack_id stack) {
    recording->users++;
    int64_t period = recording->period, count = count_periods(recording, period, stretch);
    if (period)
        recording->charged += stretch.to - stretch.from;
    if (count > 0)
        counters_record(recording->table, stack, (struct counters_label){{name[0], name[1]}}, count,
                        count * period);
    recording->users--;
}

void recordings_charge(enum recordings_kind kind, struct stretch stretch, const uint64_t name[2],
                       stack_id stack) {
    for (size_t i = 0; i < used[kind]; i++)
        if (recordings[kind][i].period)
            recordings_charge_one(&recordings[kind][i], stretch, name, stack);
}

bool recordings_would_count(struct stretch stretch) {
    for (size_t i = 0; i < used[RECORDINGS_CPU]; i++) {
        const struct sampler_recording *recording = &recordings[RECORDINGS_CPU][i];
        if (count_periods(recording, recording->period, stretch) > 0)
            return true;
    }
    return false;
}

void recordings_after_fork(void) {
    for (enum recordings_kind kind = 0; kind < RECORDINGS_KINDS; kind++) {
        memset(recordings[kind], 0, used[kind] * sizeof **recordings);
        used[kind] = 0;
    }
}
