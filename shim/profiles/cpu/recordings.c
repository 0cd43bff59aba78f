#include "shim/profiles/cpu/recordings.h"

#include "shim/base/io/task.h"

#include <string.h>

// Room for every timed request, the files' own profile and the thread dumps.
enum { MAX_RECORDINGS = 32 };

#define USER_RETRY (100 * MICROSECOND)

static struct sampler_recording recordings[MAX_RECORDINGS];
static _Atomic size_t used;

struct sampler_recording *recordings_open(int64_t period, int64_t deadline,
                                          struct counters *table) {
    for (size_t i = 0; i < MAX_RECORDINGS; i++) {
        struct sampler_recording *recording = &recordings[i];
        if (recording->is_taken)
            continue;
        recording->is_taken = true;
        recording->table = table;
        recording->deadline = deadline;
        recording->period = period;
        if (used <= i)
            used = i + 1;
        return recording;
    }
    return NULL;
}

// A user counts itself in and then reads the period, so one of the two sides sees the other.
void recordings_close(struct sampler_recording *recording) {
    recording->period = 0;
    while (recording->users > 0)
        task_pause(clock_now() + USER_RETRY);
    recording->is_taken = false;
}

int64_t recordings_shortest_period(bool only_with_table) {
    int64_t shortest = 0;
    for (size_t i = 0; i < used; i++) {
        int64_t period = recordings[i].period;
        if (period && (recordings[i].table || !only_with_table) && (!shortest || period < shortest))
            shortest = period;
    }
    return shortest;
}

void recordings_charge(struct stretch stretch, const uint64_t name[2], stack_id stack) {
    int64_t now = clock_coarse();
    for (struct sampler_recording *recording = recordings; recording < recordings + used;
         recording++) {
        if (recording->period == 0)
            continue;
        recording->users++;
        int64_t period = recording->period;
        int64_t count = period ? stretch.to / period - stretch.from / period : 0;
        if (count > 0 && recording->table && now <= recording->deadline)
            counters_record(recording->table, stack, (struct counters_label){{name[0], name[1]}},
                            count, count * period);
        recording->users--;
    }
}

void recordings_after_fork(void) {
    memset(recordings, 0, used * sizeof *recordings);
    used = 0;
}
