// The CPU and page-fault profiles in progress. One sampler feeds them all, each at its own period.
//
// The signal handler adds straight into each one's table, so nothing has to be drained, and memory
// grows with the distinct stacks, not with time. Only the server thread opens and closes them.
#pragma once

#include "shim/profiles/store/counters.h"

// What is measured: nanoseconds of CPU time, or page faults.
enum recordings_kind { RECORDINGS_CPU, RECORDINGS_FAULTS, RECORDINGS_KINDS };

// A row counts periods, its amount is their sum, and its label is the thread's name.
struct sampler_recording {
    _Atomic int64_t period;  // 0 while the handler is to keep out
    _Atomic int64_t charged; // the sum of its stretches, unrounded
    _Atomic int users;       // threads that are inside recordings_charge
    bool is_taken;
    struct counters *table;

    // For profiles/cpu/sampling.c.
    int64_t origin; // the host's CPU time, from which it counts
    int64_t rest;   // the part of `charged` that no thread's clock showed
};

// Two readings of what is measured. A recording counts the multiples of its period that lie between
// them, so stretches of any length add up without rounding.
struct stretch {
    int64_t from, to;
};

// NULL if too many are open. One without a table only makes the sampler run.
SERVER_ONLY struct sampler_recording *recordings_open(enum recordings_kind kind, int64_t period,
                                                      struct counters *table);

// Ends the recording. No handler touches its table afterwards.
SERVER_ONLY void recordings_close(struct sampler_recording *recording);

// How many are open.
SIGNAL_SAFE size_t recordings_count(enum recordings_kind kind);

// The shortest period of those open, or 0.
SERVER_ONLY int64_t recordings_shortest_period(enum recordings_kind kind, bool only_with_table);

// Charges a stretch to a stack, in every open recording of the kind. A name is the kernel's 16
// bytes, or else 0 and the thread's `runtime_name`.
SIGNAL_SAFE void recordings_charge(enum recordings_kind kind, struct stretch stretch,
                                   const uint64_t name[2], stack_id stack);

// The same in one recording, which must not be closed meanwhile.
SIGNAL_SAFE void recordings_charge_one(struct sampler_recording *recording, struct stretch stretch,
                                       const uint64_t name[2], stack_id stack);

// False if no open recording would count anything for this stretch of CPU time.
SIGNAL_SAFE bool recordings_would_count(struct stretch stretch);

HOOK_SAFE void recordings_after_fork(void);
