// The wall profile: the server looks at every thread, time after time, and charges what it sees
// with the time since it last looked.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/profiles/store/counters.h"

// Records until the deadline, or until the task is hurried. A row's amount is nanoseconds.
SERVER_ONLY void wall_record(struct arena *arena, struct counters *table, int64_t period,
                             int64_t deadline);

// What a row's label says. The texts are in the arena.
struct wall_label {
    const char *thread, *state;
    const char *file; // or NULL
};
SERVER_ONLY struct wall_label wall_read_label(struct counters_label label);
