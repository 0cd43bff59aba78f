// The latest stalls, one by one: the long turns of event loops, and locks that were held for long.
//
// When the log is full, the stall that is shortest for its age makes room. A forked child starts
// with an empty log. Nothing here yields.
#pragma once

#include "shim/stack/stacks.h"

#include <sys/types.h>

enum stall_kind { STALL_LOOP, STALL_LOCK, STALL_GIL, STALL_KINDS };

enum { STALL_LOG_SIZE = 128 };

struct stall {
    enum stall_kind kind;
    pid_t thread;     // the loop's, or the holder's; 0 if a holder is unknown: a waiter has `stack`
    uintptr_t lock;   // or 0
    int64_t began;    // on the monotonic clock. With the three above, it tells stalls apart.
    int64_t length;   // so far, if it is ongoing
    int64_t runnable; // the part of that in which the thread waited for a processor
    bool is_ongoing;
    stack_id stack;        // where the thread spent most of it
    int64_t time_in_stack; // how much that was
    char thread_name[64];
    char function[120]; // the most telling one in the stack; empty until stall_log_name
};

// Adds a stall, or brings the log's copy of it up to date. The log takes its own hold on the stack.
SERVER_ONLY void stall_log_put(const struct stall *stall);

// Takes out one that has turned out to be no stall.
SERVER_ONLY void stall_log_remove(const struct stall *stall);

// Gives the log's copy this one's `function`, if it still has the same stack.
SERVER_ONLY void stall_log_name(const struct stall *stall);

// PPROF_HISTORY, or an hour if that is 0.
SERVER_ONLY int64_t stall_log_reach(void);

// The stalls that ended within that time, in order of their start. They are good until the next
// yield.
SERVER_ONLY const struct stall *stall_log_get(size_t *count);
