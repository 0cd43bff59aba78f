// What we keep about one of the host's threads. process/threads/threads.h has the list of them.
#pragma once

#include "shim/base/arch.h"
#include "shim/base/memory/slots.h"
#include "shim/process/frame.h"

#include <signal.h>
#include <sys/types.h>

enum thread_state {
    THREAD_UNUSED,
    THREAD_CHANGING, // taken, and not started yet; or exiting
    THREAD_STARTED,  // we saw it start, and local.thread points here
    THREAD_FOUND,    // the server found it in /proc
};

// What a thread is waiting for, as noted by a hook.
struct thread_wait {
    int kind;        // an enum wait_kind; 0 if it is not waiting
    bool is_timed;   // it ends by itself, or is not for something that a thread holds
    bool is_by_tick; // for a hot lock: see profiles/waits/contention.h
    bool is_nested;  // a signal handler makes it, during another wait
    uintptr_t object;
    uintptr_t function; // the one in libc that the hook called
    int64_t since;      // by the coarse clock, unless the wait is timed or a trace is on
    struct registers registers;
    const struct thread_wait *original; // in the hook's frame
};

// A call that profiles/waits/fast_io.h has let through. It may have returned long ago.
struct thread_io {
    int kind, file;
    uintptr_t argument; // the one after the descriptor
    uintptr_t function; // 0 if there has been no such call
    uintptr_t sp, fp, link;
    int64_t since; // when the server first saw it, or 0
};

// The latest call in each direction is kept, since many signal handlers write to a pipe while their
// thread is blocked in a read.
enum thread_io_direction { THREAD_IO_IN, THREAD_IO_OUT, THREAD_IO_DIRECTIONS };

enum { THREAD_UNTIMED_KINDS = 10 };

// A thread's stack may end this much higher than its size suggests: libc keeps data above the
// pthread_t, and rounds the size.
#define THREAD_STACK_MARGIN (8 * KIB)

struct thread_stack {
    uintptr_t low, high; // both 0 if unknown; never wider than the real stack
};

// A thread's latest CPU sample.
struct thread_sample {
    int64_t cpu_time;
    uint64_t name[2];
    bool is_taken;
    stack_id stack; // which the record holds
};

struct thread {
    struct slot slot;

    // Set before the thread starts.
    void *(*routine)(void *);
    void *argument;
    uint8_t signal_difference; // these two are the creator's: see base/local.h
    bool hides_faults;
    pid_t creator;
    stack_id creator_stack; // which the record holds
    size_t stack_size;

    // Set by the thread as it starts.
    pid_t id;
    pthread_t handle;
    struct local *local;
    struct thread_stack stack;

    // The kernel's own, for io_uring or vhost. It runs none of the host's code, and takes no
    // signal.
    bool is_kernel_worker;

    stack_t spare_stack;      // see process/signals/spare_stack.h; its size is 0 if there is none
    stack_t host_stack;       // the signal stack that the host has set; its size is 0 if none
    bool host_stack_was_open; // a handler has unblocked the sampling signal on it

    int remapped; // for profiles/memory/mappings.c: what the thread last gave to mremap

    _Atomic(const ucontext_t *)
        stopped_at; // see process/signals/stop.h; NULL unless that has stopped it

    // Written by the thread's hooks. The serial number is odd during a change.
    _Atomic unsigned wait_serial;
    _Atomic bool is_leaving_wait; // it is awake and in our code, though `wait` is still set
    struct thread_wait wait;
    struct thread_io io[THREAD_IO_DIRECTIONS];

    // For profiles/threads/thread_snapshot.c: the one of `io` that /proc last showed it blocked in.
    struct thread_seen_io {
        const struct thread_io *io; // NULL if there is none
        uintptr_t sp;
        uint64_t stack_hash;
        int64_t cpu_time;
    } seen_io;

    // For profiles/waits/storm.h.
    struct thread_storm {
        int64_t until, window_start;
        uint32_t window_waits;
        struct thread_untimed {
            uint32_t count, next_sample;
        } untimed[THREAD_UNTIMED_KINDS];
    } storm;

    // The timed wait for a lock that the thread is counted in. It is kept here, not in the hook's
    // frame, so that it can still be ended after a longjmp or a cancellation.
    struct thread_lock_wait {
        _Atomic(struct contention_entry *) entry; // NULL if it has none
        struct thread_wait note;
    } lock_wait;

    // Of a long wait that the server counts while it lasts: see wait_count_so_far.
    _Atomic int64_t wait_counted_until;
    struct thread_long_wait { // what report/waits/ongoing.c found at its last look
        int64_t since, cpu_time, checked;
        int64_t idle_since; // that of a wait whose stack shows that it is for no lock
        stack_id stack;     // which the record holds; 0 if the thread was not blocked there
    } long_wait;

    // The thread's event loop: see profiles/stalls/loops.h.
    struct thread_loop {
        _Atomic int64_t found;      // when it was, or 0 if the thread has none
        _Atomic int64_t turn_began; // by the coarse clock; 0 while it polls
        int64_t cpu_time, cpu_tick; // its clock as the first turn of that tick began
        _Atomic int64_t look_due;   // when the watchdog is to look at a turn that still lasts
        struct thread_long_turn {   // the latest that lasted PPROF_STALL
            _Atomic int64_t began;
            int64_t ended, cpu_began, cpu_ended;
        } long_turn;
        int file; // as in a loops_call
        bool is_epoll;
        _Atomic bool has_alarm;      // the kernel will wake the watchdog at `look_due`
        uint8_t cancellations;       // of that alarm, which it may still make
        bool is_on_trial;            // it has made its poll only once
        _Atomic bool may_have_moved; // in this turn it has made a poll that may be its next home

        // The watchdog sets these.
        _Atomic bool is_shared, is_gone;
        int64_t watched; // the value of `found` that it knows of
    } loop;

    // For report/waits/asleep.c.
    int64_t began;
    struct thread_asleep {
        int64_t time, cpu_time, run_delay; // at the last look
        bool waits_for_work;
    } asleep;

    // What a language's runtime keeps about the thread: see runtimes/runtime.h.
    _Atomic frame runtime_name; // a text among runtimes/functions.h's, or 0
    uintptr_t runtime_state;    // where the server last found it

    // The latest look of profiles/threads/observer.h.
    struct thread_activity {
        int64_t cpu_time;    // -1 if the thread is gone
        int64_t still_since; // when a look first read that time, on the monotonic clock
    } activity;

    // For report/trace/trace_feed.c: a wait that passed no hook, and that the trace shows as open.
    struct thread_unhooked_wait {
        int64_t since; // 0 if there is none
        int64_t last_seen;
    } unhooked_wait;

    // One of `io` that it was blocked in when the trace began: see trace_end_early_io.
    struct thread_early_io {
        _Atomic int64_t cpu_time; // the thread's, while it is blocked; 0 once the wait has ended
        int64_t since;
    } early_io;

    // For sandbox/grace_period.c: the CPU time by which it will have left our code; 0 once it has.
    int64_t grace_until;

    // For profiles/cpu/perf.h, by the kind of event.
    struct thread_event {
        _Atomic int file;          // its descriptor plus 1; it stays, for a late signal
        _Atomic uint32_t received; // signals
        _Atomic int64_t period;    // 0 unless it is open
    } events[2];
    int64_t kernel_time; // as of its last tick while it had the clock's event, or 0

    // The sampler's. The latest sample is written by the handler; its serial is as above.
    _Atomic int64_t timer_period; // what the timer was last set for
    _Atomic int64_t counted;      // CPU time that has been accounted for
    int64_t recording_began;      // its CPU time when the latest recording did
    _Atomic int timer, alarm;     // the kernel's ids plus 1, or 0
    pid_t alarm_target;
    _Atomic bool holds_host_signal; // see signal_mask_hold_if_blocked; it gets no timer meanwhile
    _Atomic bool waits_in_ring;     // see sampler_may_change_timer
    bool is_young;
    uint64_t phase;
    int64_t rests_until;
    _Atomic int64_t paid_until; // for the ticks that PPROF_BUDGET governs
    int64_t handler_time;       // that has not been charged to FRAME_SHIM yet
    uint32_t events_charged;    // how many of its clock event's signals have been charged for
    _Atomic unsigned sample_serial;
    struct thread_sample sample;

    // These belong to threads.c, and are kept when the record is reused.
    _Atomic enum thread_state state;
    _Atomic bool is_pinned;
    _Atomic unsigned generation; // rises with each use
    unsigned forks;              // differs from the process's count if the record was inherited
    struct thread *next;
    _Atomic(struct thread *) next_unused;
};
