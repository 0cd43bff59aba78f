// The wall profile: the server looks at every thread, time after time, and charges what it sees
// with the time since it last looked.
#pragma once

#include "shim/base/arena.h"
#include "shim/profiles/counters.h"

// Records until the deadline, or until the task is hurried. A row's amount is nanoseconds.
// Its label is the thread's name, with the enum wait_kind in the byte where a name has its NUL.
SERVER_ONLY void wall_record(struct arena *arena, struct counters *table, int64_t period,
                             int64_t deadline);

enum { WALL_KIND_BYTE = 15 };
