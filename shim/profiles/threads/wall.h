// The wall profile: the server looks at every thread, time after time, and charges what it sees
// with the time since it last looked. A row's amount is nanoseconds, and its count is periods.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/memory/arena.h"
#include "shim/profiles/store/counters.h"
#include "shim/profiles/threads/idle.h"

// Records until the deadline, or until the task is hurried. The names of files are in the arena.
SERVER_ONLY void wall_record(struct arena *arena, struct counters *table, int64_t period,
                             int64_t deadline);

// One look for the history, which always gives the same table. It sends no signal, and its cost is
// bounded however many threads there are.
#define WALL_PAST_PERIOD SECOND
SERVER_ONLY void wall_look_unasked(struct counters *table);

// The same for another reader. The first is NULL if there is no memory.
SERVER_ONLY struct wall_recorder *wall_open_unasked(struct arena *arena, struct counters *table);
SERVER_ONLY void wall_look(struct wall_recorder *recorder);

// The bits of a label's first word that have its state and its guess. They make a label by
// themselves.
enum { WALL_LABEL_STATE = 0xff };

struct wall_label {
    const char *state;
    enum idle_guess idle;
    const char *thread, *file; // or NULL
};

// Some of the texts may be put in `text`.
SERVER_ONLY struct wall_label wall_read_label(struct counters_label label, char *text, size_t size);
