// Watches the host's threads from outside, without waking them.
//
// A thread whose CPU clock reads the same at two looks has not run in between, so what was learned
// about it at the first look still holds. That takes one system call to find out, where a
// thread_snapshot takes several and an unwind. Readings are kept in the thread's record, and shared
// by all who look.
#pragma once

#include "shim/process/threads/threads.h"

// Walks the live threads: start from NULL, and go on until it gives NULL. Each thread is pinned
// until the next call, during which other tasks may run.
SERVER_ONLY struct thread *observer_next(struct thread *previous);

// Reads the thread's CPU clock. Only one thread may be looking: the server, or any once the server
// has ended.
HOOK_SAFE struct thread_activity observer_look(struct thread *thread);
