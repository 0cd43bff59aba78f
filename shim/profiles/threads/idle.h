// Whether a blocked thread only waits for work, as far as its call tells. A pool's thread and a
// request's handler wait in the same calls, so report/waits/idle_stacks.h goes on from here.
#pragma once

#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/waits/wait.h"

enum idle_guess {
    IDLE_NO,
    IDLE_MAYBE,  // only its stack can tell
    IDLE_LIKELY, // likewise, but the call is most often a loop's or a supervisor's
    IDLE_YES,
};

// `kind` is WAIT_OTHER if the caller does not know it.
SERVER_ONLY enum idle_guess idle_guess(const struct thread *thread, enum wait_kind kind,
                                       const struct proc_tasks_call *call);
