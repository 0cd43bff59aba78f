// This process: who it is, and whether we may act in it.
#pragma once

#include "shim/base/arch.h"

#include <stddef.h>
#include <sys/types.h>

enum self_mode {
    SELF_LOADING, // our constructor has not finished
    SELF_ACTIVE,
    SELF_EXCLUDED, // by PPROF_EXCLUDE: hooks only forward
    SELF_PASSIVE,  // under a seccomp filter: hooks make no system call of their own
};

struct self {
    _Atomic enum self_mode mode;
    _Atomic bool
        has_slow_waits; // every wait hook must leave its fast path: see profiles/waits/wait.c
    pid_t id;
    bool *is_original; // in a page that every kind of fork wipes; NULL if there is no memory
    // Random, and new after each fork and exec: it tells our records from inherited ones.
    uint64_t identity;
    int64_t started;               // on the monotonic clock
    const char *name;              // of the program, without its directory
    bool bypasses_allocator_hooks; // the executable has a malloc of its own, with no patch
};

extern struct self self;

HOOK_SAFE void self_start(void);
HOOK_SAFE void self_after_fork(void);

// self.name, for code that may run before our constructor.
HOOK_SAFE const char *self_find_name(void);

// self.identity, for code that may run before our constructor.
SIGNAL_SAFE uint64_t self_identity(void);

SIGNAL_SAFE static inline bool self_is_active(void) {
    return self.mode == SELF_ACTIVE;
}

// True if we are active, or will be once loaded.
SIGNAL_SAFE static inline bool self_may_record(void) {
    return self.mode <= SELF_ACTIVE;
}

// True in a child that was forked without the fork handlers, as by _Fork or a raw clone.
SIGNAL_SAFE static inline bool self_is_unnoticed_copy(void) {
    return self.is_original && !*self.is_original;
}

// True if we are active, and this is neither such a child nor one of vfork. In both, our state
// describes the parent. The process id alone would not tell: process 1 can have a child that is
// process 1 of a new namespace.
SIGNAL_SAFE static inline bool self_is_ours(void) {
    return self_is_active() && !self_is_unnoticed_copy() && KERNEL(getpid) == self.id;
}

// False in a child of vfork, whose memory is its parent's.
SIGNAL_SAFE static inline bool self_may_change_state(void) {
    return !self_is_active() || self_is_ours();
}
