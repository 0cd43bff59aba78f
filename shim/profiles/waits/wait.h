// A call in which a thread may block.
//
// Its hook leaves a note in the thread's record, from which the server can unwind the thread
// without waking it. Waits for other threads also make up the block profile.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/local.h"
#include "shim/base/seqlock.h"
#include "shim/process/self.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/store/counters.h"
#include "shim/profiles/trace/trace.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/storm.h"

// A wait's `object` depends on its kind. Up to WAIT_FUTEX, it is the address that is waited on (for
// a join, the thread's handle). For WAIT_POLL it points to the descriptor if only one is polled,
// and is otherwise 0. For WAIT_NETWORK and WAIT_DESCRIPTOR it is the descriptor. For WAIT_OTHER it
// is the descriptor plus 1, or 0 if there is none.
enum wait_kind {
    WAIT_NONE,
    WAIT_MUTEX,
    WAIT_READ_LOCK,
    WAIT_WRITE_LOCK,
    WAIT_CONDITION,
    WAIT_GIL, // on one of the conditions behind a global interpreter lock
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
    const char *state; // the nearest of Go's goroutine states
} wait_names[WAIT_KINDS];

// The block profile. Its columns are as delay.h says, and its label is the kind of wait.
extern struct counters wait_counters;

SIGNAL_SAFE static inline bool wait_is_for_lock(int kind) {
    return kind >= WAIT_MUTEX && kind <= WAIT_WRITE_LOCK;
}

SIGNAL_SAFE static inline bool wait_is_for_thread(int kind) {
    return kind >= WAIT_MUTEX && kind <= WAIT_FUTEX;
}

SIGNAL_SAFE static inline bool wait_has_holder(int kind, bool is_timed) {
    return wait_is_for_lock(kind) || kind == WAIT_GIL || (kind == WAIT_FUTEX && !is_timed);
}

// True of the waits in which the threads of a pool sleep until they are given work.
SIGNAL_SAFE static inline bool wait_is_for_work(int kind, bool is_timed) {
    return kind == WAIT_CONDITION || (kind == WAIT_FUTEX && is_timed);
}

// A wait in progress, in the hook's frame. If a longjmp or a cancellation leaves that frame, the
// thread's record is corrected when the thread next waits, releases a contended lock, or ends.
struct wait {
    struct thread_wait note;
    bool is_plain;            // it took the fast path, and the fields below are not set
    struct thread_wait outer; // the wait that a signal handler interrupted to make this one
    bool keeps_tick_out;      // our signal is blocked until the wait ends
    bool is_measured;         // for block or mutex
    // A wait for a lock is counted in `entry`. If `stored_in` is set, that thread's
    // `lock_wait` has taken the entry over, so that the wait can be ended without this frame.
    struct thread *stored_in;
    struct contention_entry *entry;
};

// Says that the host has given a socket a timeout. A call on such a socket is not restarted after a
// signal.
SIGNAL_SAFE void wait_expect_socket_timeouts(void);

// False while nothing records waits for locks. Their hooks then only forward.
extern _Atomic bool wait_watches_locks __attribute__((visibility("hidden")));

// Call it when a lock profile or the trace has been turned on or off.
SIGNAL_SAFE void wait_apply_settings(void);

// The slow halves of wait_begin and wait_end.
SIGNAL_SAFE void wait_enter(struct wait *wait);
SIGNAL_SAFE void wait_leave(struct wait *wait, bool acquired);

SIGNAL_SAFE static ALWAYS_INLINE void wait_withdraw_note(struct thread *thread) {
    unsigned serial = seqlock_begin_write(&thread->wait_serial);
    thread->wait.kind = WAIT_NONE;
    seqlock_end_write(&thread->wait_serial, serial);
}

// Word by word: the compiler would copy the whole struct through the stack, which stalls the load.
SIGNAL_SAFE static ALWAYS_INLINE void wait_note_registers(volatile struct registers *noted) {
    struct registers here = arch_registers_here();
    noted->ip = here.ip;
    noted->sp = here.sp;
    noted->fp = here.fp;
    noted->link = here.link;
}

// `function` is the one that the hook is about to call. `is_timed` says that the call has a
// timeout.
SIGNAL_SAFE static ALWAYS_INLINE void wait_begin_as(struct wait *wait, enum wait_kind kind,
                                                    uintptr_t object, const void *function,
                                                    bool is_timed) {
    wait->note.kind = kind;
    wait->note.object = object;
    wait->note.function = (uintptr_t)function;
    struct thread *thread = local.thread;
    bool is_plain = likely(thread && !local.in_shim && self_is_active() && !self.has_slow_waits &&
                           !trace_is_on() && thread->wait.kind == WAIT_NONE);
    int64_t since = is_plain ? clock_coarse() : 0;
    bool has_holder = wait_has_holder(kind, is_timed);
    if (is_plain && wait_is_for_thread(kind))
        is_plain = has_holder ? contention_is_hot((const void *)object, since)
                              : since < thread->storm.until;
    if (!is_plain) {
        wait->note.is_timed = is_timed;
        wait_note_registers(&wait->note.registers);
        return wait_enter(wait);
    }
    wait->is_plain = true;
    unsigned serial = seqlock_begin_write(&thread->wait_serial);
    thread->wait.kind = kind;
    thread->wait.is_timed = is_timed;
    thread->wait.is_by_tick = has_holder;
    thread->wait.is_nested = false;
    thread->wait.object = wait->note.object;
    thread->wait.function = wait->note.function;
    thread->wait.since = wait->note.since = since;
    thread->wait.original = wait->note.original = &wait->note;
    wait_note_registers(&thread->wait.registers);
    seqlock_end_write(&thread->wait_serial, serial);
}

// The same, for a wait that can't be part of a deadlock.
SIGNAL_SAFE static ALWAYS_INLINE void wait_begin(struct wait *wait, enum wait_kind kind,
                                                 uintptr_t object, const void *function) {
    wait_begin_as(wait, kind, object, function, true);
}

// `acquired` is false if a wait for a lock ended without it.
SIGNAL_SAFE static ALWAYS_INLINE void wait_end_as(struct wait *wait, enum wait_kind kind,
                                                  bool acquired) {
    struct thread *thread = local.thread;
    if (likely(wait->is_plain && thread && !trace_is_on()))
        wait_withdraw_note(thread);
    else
        wait_leave(wait, acquired);
    if (wait_is_for_thread(kind) && wait->is_plain && likely(thread))
        storm_end_wait(thread, kind, wait->note.since);
}

SIGNAL_SAFE static ALWAYS_INLINE void wait_end(struct wait *wait, bool acquired) {
    wait_end_as(wait, WAIT_OTHER, acquired);
}

enum wait_wakes { WAIT_WAKES_ONE, WAIT_WAKES_ALL };

// Before a call that may end other threads' waits for `object`.
SIGNAL_SAFE static inline void wait_wake(uintptr_t object, enum wait_wakes wakes) {
    if (trace_is_on() && !local.in_shim)
        trace_wake(object, wakes == WAIT_WAKES_ALL);
}

// False if wait_hand_over would have nothing to do, as for most futexes, and for a mutex that only
// looks contended because a condition wait has taken it back.
SIGNAL_SAFE static inline bool wait_may_hand_over(const void *lock) {
    return trace_is_on() || contention_filter[contention_hash(lock)];
}

// Before releasing a lock that may have waiters. Give contention_charge what it returns.
HOOK_SAFE int64_t wait_hand_over(const void *lock, enum wait_wakes wakes);

// Ends the calling thread's wait for a lock, if a longjmp or a cancellation has left one open.
SIGNAL_SAFE void wait_abandon_lock(struct thread *thread);

// Reads a thread's note, which a longjmp may have left behind. False if it has none.
SERVER_ONLY bool wait_copy_note(const struct thread *thread, struct thread_wait *note);

// The same for a pinned thread, but also false if its hook's frame is gone.
SERVER_ONLY bool wait_read_note(const struct thread *thread, struct thread_wait *note);

// Adds to the block profile what has not been counted of a wait that still lasts. It must have
// begun some ticks ago, and not be nested.
SERVER_ONLY void wait_count_so_far(struct thread *thread, const struct thread_wait *note,
                                   stack_id stack);

// Once the calling thread has withdrawn its note: if the server has counted part of that wait, adds
// the rest and gives true.
SIGNAL_SAFE bool wait_count_rest(struct thread *thread, int kind, int64_t since, int64_t now);
