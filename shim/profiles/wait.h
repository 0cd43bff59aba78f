// A call in which a thread may block.
//
// Its hook leaves a note in the thread's record, from which the server can unwind the thread
// without waking it. Waits for other threads also make up the block profile.
#pragma once

#include "shim/base/local.h"
#include "shim/process/threads.h"
#include "shim/profiles/trace.h"
#include "shim/stack/tally.h"

// The object of those up to WAIT_FUTEX is an address (of a join, the thread's handle). That of
// WAIT_NETWORK and WAIT_DESCRIPTOR is a descriptor.
enum wait_kind {
    WAIT_NONE,
    WAIT_MUTEX,
    WAIT_READ_LOCK,
    WAIT_WRITE_LOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    WAIT_JOIN,
    WAIT_FUTEX,
    WAIT_SLEEP,
    WAIT_POLL,
    WAIT_NETWORK,    // a call that only sockets have
    WAIT_DESCRIPTOR, // read, write and the like, on anything
    WAIT_OTHER,
    WAIT_KINDS,
};

extern const struct wait_names {
    const char *label; // in the block profile
    const char *state; // Go's nearest
} wait_names[WAIT_KINDS];

// The block profile. Its columns are those of enum delay_column, and its label is the kind.
extern struct tally wait_tally;

SIGNAL_SAFE static inline bool wait_is_for_lock(int kind) {
    return kind >= WAIT_MUTEX && kind <= WAIT_WRITE_LOCK;
}

SIGNAL_SAFE static inline bool wait_is_for_thread(int kind) {
    return kind >= WAIT_MUTEX && kind <= WAIT_FUTEX;
}

// It lies in the hook's frame. Leaving that by longjmp or cancellation does the host no harm, but a
// wait for a lock then stays in the lock's account.
struct wait {
    struct thread_wait note;
    struct thread_wait outer; // the wait that a signal handler interrupted to make this one
    int64_t began;            // 0 unless it is being timed
    struct contention_account *account;
};

SIGNAL_SAFE void wait_enter(struct wait *wait);

// `acquired` is false if a wait for a lock ended without it.
SIGNAL_SAFE void wait_end(struct wait *wait, bool acquired);

// `function` is the one that the hook is about to call.
SIGNAL_SAFE static ALWAYS_INLINE void wait_begin_as(struct wait *wait, enum wait_kind kind,
                                                    uintptr_t object, const void *function,
                                                    bool is_timed) {
    wait->note.kind = kind;
    wait->note.is_timed = is_timed;
    wait->note.object = object;
    wait->note.function = (uintptr_t)function;
    wait->note.registers = arch_registers_here();
    wait_enter(wait);
}

// The same, for a wait that could be no part of a deadlock.
SIGNAL_SAFE static ALWAYS_INLINE void wait_begin(struct wait *wait, enum wait_kind kind,
                                                 uintptr_t object, const void *function) {
    wait_begin_as(wait, kind, object, function, true);
}

enum wait_wakes { WAIT_WAKES_ONE, WAIT_WAKES_ALL };

// Before a call that may end other threads' waits for `object`.
SIGNAL_SAFE static inline void wait_wake(uintptr_t object, enum wait_wakes wakes) {
    if (trace_is_on() && !local.inside)
        (wakes == WAIT_WAKES_ALL ? trace_wake_all : trace_wake)(object);
}

// Before releasing a lock that may have waiters. Give contention_charge what it returns.
HOOK_SAFE int64_t wait_hand_over(const void *lock, enum wait_wakes wakes);

// What a pinned thread is waiting in. False if nothing, or if its hook's frame is gone.
SERVER_ONLY bool wait_read_note(const struct thread *thread, struct thread_wait *note);
