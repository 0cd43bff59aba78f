// The line in /proc/PID/stat, or in a thread's.
#pragma once

#include "shim/base/io/descriptor.h"

#include <stdint.h>

// Numbered as in proc(5).
enum proc_stat_field {
    PROC_STAT_STATE = 3,
    PROC_STAT_FLAGS = 9,
    PROC_STAT_USER = 14,
    PROC_STAT_SYSTEM,
    PROC_STAT_CHILDREN_USER,
    PROC_STAT_CHILDREN_SYSTEM,
    PROC_STAT_THREADS = 20,
    PROC_STAT_START = 22,
    PROC_STAT_ARGUMENTS_START = 48,
    PROC_STAT_ARGUMENTS_END,
    PROC_STAT_EXIT_STATUS = 52,
};

// The unit of its times, in nanoseconds.
enum { PROC_STAT_TICK = 10 * 1000 * 1000 };

struct proc_stat {
    const char *name, *state; // both point into `text`
    char text[1024];
};

// Each is false if the file can't be read, as when its process has gone.
SERVER_ONLY bool proc_stat_read(struct proc_stat *stat, const char *path);
SERVER_ONLY bool proc_stat_read_again(struct proc_stat *stat, struct descriptor *file);

// 0 if this kernel lacks the field.
SERVER_ONLY int64_t proc_stat_number(const struct proc_stat *stat, enum proc_stat_field field);
