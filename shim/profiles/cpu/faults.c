#include "shim/profiles/cpu/faults.h"

#include "shim/base/clock.h"
#include "shim/base/io/task.h"
#include "shim/profiles/cpu/perf.h"

enum { MAX_RECORDINGS = 16 };

#define USER_RETRY (100 * MICROSECOND)

static SERVER_STATE struct {
    _Atomic(struct counters *) table;
    _Atomic int users;
} recordings[MAX_RECORDINGS];

static SERVER_STATE size_t open_count;

bool faults_begin(struct counters *table) {
    for (size_t i = 0; i < MAX_RECORDINGS; i++) {
        if (!recordings[i].table) {
            recordings[i].table = table;
            open_count++;
            perf_set(PERF_FAULTS, FAULTS_PERIOD);
            return true;
        }
    }
    return false;
}

// A user counts itself in and then reads the table, so one of the two sides sees the other.
void faults_end(struct counters *table) {
    if (--open_count == 0)
        perf_set(PERF_FAULTS, 0);
    for (size_t i = 0; i < MAX_RECORDINGS; i++) {
        if (recordings[i].table != table)
            continue;
        recordings[i].table = NULL;
        while (recordings[i].users > 0)
            task_pause(clock_now() + USER_RETRY);
    }
}

void faults_charge(const uint64_t name[2], stack_id stack) {
    for (size_t i = 0; i < MAX_RECORDINGS; i++) {
        if (!recordings[i].table)
            continue;
        recordings[i].users++;
        struct counters *table = recordings[i].table;
        if (table)
            counters_record(table, stack, (struct counters_label){{name[0], name[1]}}, 1,
                            FAULTS_PERIOD);
        recordings[i].users--;
    }
}
