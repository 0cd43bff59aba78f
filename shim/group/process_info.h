// What a process says of itself when it joins a group.
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct process_info {
    uint64_t identity;
    int64_t pid;            // by which the group knows it
    int64_t local_pid;      // what getpid gives it
    uint64_t pid_namespace; // its inode, or 0 if /proc has never said
    int64_t started;        // or last replaced by exec, on the monotonic clock
    uint32_t is_wrapper; // a shell, or another program whose job is to start the one that matters
    uint32_t ran_before_exec;     // so its CPU clock has an earlier program's time on it
    uint64_t has_default_address; // PPROF_ADDR is unset
    char name[NAME_MAX + 1];
};

// At load.
HOOK_SAFE void process_info_prepare(void);

SIGNAL_SAFE bool process_info_is_wrapper(void);

SERVER_ONLY struct process_info process_info_own(void);

// Keeps the pid that a leader gave this process, so that its label outlasts that leader.
SERVER_ONLY void process_info_keep_pid(int64_t pid);

// Fills in the labels that say which process a sample is from, and returns how many. They point
// into `info`, and are the same for as long as the process lives.
enum { PROCESS_INFO_MAX_LABELS = 2 };
SERVER_ONLY size_t process_info_labels(const struct process_info *info,
                                       struct profile_label labels[PROCESS_INFO_MAX_LABELS]);
