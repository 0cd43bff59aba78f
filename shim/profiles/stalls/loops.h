// Finds the threads that are event loops, and times their turns. A turn is the time from one return
// of the loop's poll to its next call.
//
// A thread has at most one home: the poll in which it has been found to live. Any other poll is
// part of a turn, until it proves to be the thread's new home.
//
// A loop keeps putting off an alarm, so the watchdog is woken only by a turn that lasts about half
// of PPROF_STALL, and again when one that has lasted all of it ends.
//
// A thread whose first call of a poll was a long wait is on trial: the turn that follows is
// watched, but counts only if the thread's next poll is a wait at the same place.
#pragma once

#include "shim/base/local.h"
#include "shim/process/threads/thread.h"

// Of two polls that one thread makes, the one that is later in this list is the likelier loop.
enum loops_poll_kind { LOOPS_NO_POLL, LOOPS_ONE_FILE, LOOPS_SOME_FILES, LOOPS_EPOLL };

// A poll of so few descriptors is often a wait for one connection or one child.
enum { LOOPS_FEW_FILES = 2 };

// One call of poll, select or epoll_wait.
struct loops_call {
    uintptr_t caller, sp;
    int file; // the epoll descriptor, or one of the few that are polled; else -1
    uint8_t kind;
    bool is_instant; // it will not wait
};

// Before the call. Give the result to loops_after_poll, with the call's `file` if that is known
// only by then.
SIGNAL_SAFE struct loops_site *loops_before_poll(const struct loops_call *call);
SIGNAL_SAFE void loops_after_poll(struct loops_site *site, int file, bool timed_out);

// Threads that take turns at one epoll descriptor wait for theirs on a condition or a futex. For
// them such a wait is as good as the poll.
SIGNAL_SAFE static ALWAYS_INLINE bool loops_is_shared(void) {
    return local.thread &&
           unlikely(atomic_load_explicit(&local.thread->loop.is_shared, memory_order_relaxed));
}
SIGNAL_SAFE void loops_end_turn(void);
SIGNAL_SAFE void loops_begin_turn(void);

// A worker that polls only its listener, as gunicorn's does, skips the poll while connections are
// waiting. Each accept then starts its next turn.
SIGNAL_SAFE static ALWAYS_INLINE bool loops_polls_few_files(void) {
    const struct thread *thread = local.thread;
    return thread && thread->loop.found && !thread->loop.is_epoll && thread->loop.file >= 0;
}
SIGNAL_SAFE void loops_next_turn(void);

// Each of its processes serves one client or has one chore, so a long turn keeps nobody else
// waiting.
SIGNAL_SAFE bool loops_is_postgres(void);

SERVER_ONLY static inline bool loops_has_loop(const struct thread *thread) {
    return thread->loop.found && !thread->loop.is_on_trial && !thread->loop.is_gone;
}

// True while a loop waits for work.
SERVER_ONLY static inline bool loops_is_home(const struct thread *thread) {
    return loops_has_loop(thread) && !thread->loop.turn_began;
}

// Rises each time that a thread gets a home.
extern _Atomic uint32_t loops_found;

// True once any thread has had a loop.
extern _Atomic bool loops_have_been_seen;

// A forked child does not go on with the turn in which it was made.
HOOK_SAFE void loops_after_fork(void);
