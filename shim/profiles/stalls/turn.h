// What the watchdog has seen of one long turn of an event loop: where the thread was, and for how
// long. The turn is a stall once the thread itself has taken PPROF_STALL, not counting time in
// which the process was stopped or the thread waited for a processor.
#pragma once

#include "shim/profiles/stalls/stall_log.h"
#include "shim/profiles/store/counters.h"
#include "shim/profiles/waits/wait.h"

// The stalls profile. Its columns are stalls and nanoseconds, and its label's first word is an enum
// wait_kind, or TURN_RUNNABLE.
extern struct counters turn_counters;
enum { TURN_RUNNABLE = WAIT_KINDS };

enum { TURN_PARTS = 32 };

struct turn {
    struct stall stall;
    struct turn_part {
        stack_id stack; // held
        int state;
        int64_t time;
    } parts[TURN_PARTS];
    size_t part_count;
    bool is_counted; // the profile has it, and gets further time as that is seen

    // As of the latest look, or else of the start.
    int64_t looked, cpu_time, run_delay;
    struct turn_part last; // its stack is held, and 0 unless the thread has one there
    bool is_running;
    int64_t sampled; // the CPU time up to which samples have been used

    int64_t running;        // time seen running, which awaits a sample's stack
    int64_t spare_cpu_time; // that no such time has been matched with yet
    int64_t starved;        // time seen running in which the thread's clock stood still
};

// `cpu_time` is the thread's, no more than a tick before the turn began.
SERVER_ONLY void turn_start(struct turn *turn, pid_t thread, int64_t began, int64_t cpu_time);

// In all of these, the thread is pinned. A look stands for the time since the last one, or since
// `stall.began`, less `stopped`.
SERVER_ONLY void turn_look(struct turn *turn, struct thread *thread, int64_t now, int64_t stopped);

// Adds the time up to the end that the thread has noted. Of a turn that had no look, only the CPU
// time counts.
SERVER_ONLY void turn_end(struct turn *turn, struct thread *thread, int64_t stopped);

// If the turn is a stall by now, brings the log up to date. With `counts`, it goes in the profile
// too, which can't take it back.
SERVER_ONLY void turn_report(struct turn *turn, bool counts);

// Clears the turn. If it has not ended, it stays in the log only if the profile has it. The thread
// may be gone.
SERVER_ONLY void turn_clear(struct turn *turn);
