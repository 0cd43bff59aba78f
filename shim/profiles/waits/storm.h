// A storm of waits: so many that timing each would slow the thread that makes them.
//
// As with a hot lock (contention.h), the kernel's tick samples them instead: a wait is charged with
// the ticks that it lasts through, so a long one is never missed. Those that last through none are
// counted by sampling.
#pragma once

#include "shim/base/clock.h"
#include "shim/process/threads/threads.h"

// This many waits within the window make a storm, or a hot lock. After STORM_TIME they are timed
// again.
enum { STORM_WAITS = 256 };
#define STORM_WINDOW (25 * MILLISECOND)
#define STORM_TIME (250 * MILLISECOND)

// After a timed wait that is not for a lock.
SIGNAL_SAFE void storm_count_wait(struct thread *thread, int64_t now);

SIGNAL_SAFE void storm_record(struct thread *thread, int kind, int64_t since, int64_t delay);

// After a wait that was not timed. `since` is by the coarse clock.
SIGNAL_SAFE static ALWAYS_INLINE void storm_end_wait(struct thread *thread, int kind,
                                                     int64_t since) {
    struct thread_untimed *untimed = &thread->storm.untimed[kind];
    int64_t delay = clock_coarse() - since;
    if (unlikely(delay != 0 || untimed->count++ == untimed->next_sample))
        storm_record(thread, kind, since, delay);
}

SERVER_ONLY bool storm_has_happened(void);
