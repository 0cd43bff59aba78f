// What each recorder needs done as one of the host's threads starts and ends.
#pragma once

#include "shim/process/threads/threads.h"

// At load and in a forked child, for the calling thread. libc may allocate for it.
HOOK_SAFE void lifecycle_start(void);

// Before a thread is created. If this gives a record, create the thread with lifecycle_run and the
// record as its argument, and then call lifecycle_created. The record is the new thread's from then
// on.
HOOK_SAFE struct thread *lifecycle_prepare(void *(*routine)(void *), void *argument,
                                           const pthread_attr_t *attributes);
HOOK_SAFE void lifecycle_created(struct thread *thread, stack_id creator_stack, bool succeeded);

void *lifecycle_run(void *record);
int lifecycle_run_c11(void *record);

// For a thread that is about to exit without libc's knowledge.
HOOK_SAFE void lifecycle_end(void);
