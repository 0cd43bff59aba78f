// A record for each of the host's threads.
//
// A thread takes its own when it starts, and gives it back when it exits. The server makes records
// for threads that began some other way. Records are reused and never unmapped, so a stale pointer
// is safe to read; to rely on one, or on its thread's stack, the server pins it.
#pragma once

#include "shim/base/arch.h"
#include "shim/process/thread_sample.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

enum thread_state {
    THREAD_UNUSED,
    THREAD_CHANGING, // taken, and not started yet; or exiting
    THREAD_STARTED,  // we saw it start, and local.thread points here
    THREAD_FOUND,    // the server found it in /proc
};

// What a thread is waiting for, as noted by a hook.
struct thread_wait {
    int kind;      // an enum wait_kind; 0 if it is not waiting
    bool is_timed; // it ends by itself, or is not for something that a thread holds
    uintptr_t object;
    uintptr_t function; // the one in libc that the hook called
    int64_t since;      // by the coarse clock, unless a trace is on
    struct registers registers;
    const struct thread_wait *original; // in the hook's frame
};

struct thread_stack {
    uintptr_t low, high; // both 0 if unknown; never wider than the real stack
};

struct thread {
    // Set before the thread starts.
    void *(*routine)(void *);
    void *argument;
    bool signal_differs;
    pid_t creator;
    stack_id creator_stack; // which the record holds
    size_t stack_size;

    // Set by the thread as it starts.
    pid_t id;
    pthread_t handle;
    struct local *local;
    struct thread_stack stack;

    stack_t replaced_stack; // the host's signal stack, if ours is serving in its place

    // Written by the thread's hooks. The serial number is odd during a change.
    _Atomic unsigned wait_serial;
    struct thread_wait wait;

    // The thread's place among a lock's waiters. It is kept here, not in the hook's frame, so that
    // it can be given up after a longjmp or a cancellation.
    struct thread_place {
        _Atomic(struct contention_account *) account; // NULL if it has none
        int64_t began;
        struct thread_wait note;
        void (*give_up)(struct thread *); // for threads_end
    } place;

    // The server's, while it traces: for finding waits that no hook sees.
    struct thread_stall {
        int64_t looked, cpu_time; // when it last looked, and what the thread's clock read
        int64_t since;            // 0 unless the thread is in such a wait
    } stall;

    // For stragglers_await.
    struct thread_straggle {
        int64_t until;                 // on its CPU clock; 0 once it has left our code
        int64_t still_at, still_since; // what that clock last read, and from when
    } straggle;

    // The sampler's. The latest sample is written by the handler; its serial is as above.
    _Atomic int64_t timer_period; // what the timer was last set for
    _Atomic int64_t counted;      // CPU time that has been accounted for
    _Atomic int timer;            // the kernel's id plus 1, or 0
    _Atomic bool is_deaf;         // the host has taken our signal from this thread
    bool is_young;
    uint64_t phase;
    int64_t rests_until;
    _Atomic unsigned sample_serial;
    struct thread_sample sample;

    // The list's own. These outlast reuse.
    _Atomic enum thread_state state;
    _Atomic bool is_pinned;
    _Atomic unsigned generation; // rises with each use
    struct thread *next;
    _Atomic(struct thread *) next_unused;
};

// Each record has a signal stack below it. It is far more than we need, because the host's handlers
// that ask for a signal stack get this one if the host has given none.
#define THREAD_SIGNAL_STACK (440 * KIB)

// A cleared record, or NULL.
HOOK_SAFE struct thread *threads_take(void);

// For a record whose thread never started, or is gone.
HOOK_SAFE void threads_give_back(struct thread *thread);

// On the thread itself, first and last. threads_end waits out a pin, and returns how many started
// threads are left; the record is still the caller's, to give back.
HOOK_SAFE void threads_begin(struct thread *thread);
HOOK_SAFE size_t threads_end(struct thread *thread);

// Counts a thread from before it is created, so that its creator is never taken for the last.
HOOK_SAFE size_t threads_expect(int change);

// Makes the record's signal stack this thread's, unless the host has given it one.
SIGNAL_SAFE void threads_lend_signal_stack(const struct thread *thread);
SIGNAL_SAFE bool threads_is_signal_stack(const struct thread *thread, const void *base);

// Calls `function`, which may use a few KiB of stack. Unless this thread is known to have that
// left, it runs on the record's signal stack, as between local_enter and local_leave.
HOOK_SAFE void threads_call_with_room(void (*function)(void *), void *argument);

// Every record, used or not, through `next`.
SIGNAL_SAFE struct thread *threads_first(void);

// If true, the record has a live thread, which can't finish exiting until threads_unpin. Don't
// yield or block in between.
SERVER_ONLY bool threads_pin(struct thread *thread);
SERVER_ONLY void threads_unpin(struct thread *thread);

// In a forked child, only the calling thread is left.
HOOK_SAFE void threads_after_fork(void);
