// The lives of the host's threads: the threadcreate profile, and what each recorder needs as a
// thread starts and ends.
#pragma once

#include "shim/process/threads.h"
#include "shim/stack/tally.h"

// Its one column counts threads, by their creator's stack.
extern struct tally lifecycle_tally;

// At load and in a forked child, for the calling thread. libc may allocate for it.
HOOK_SAFE void lifecycle_start(void);

// In the creator. If not NULL, create the thread with lifecycle_run and the record as its argument,
// and then call lifecycle_created. The record is the new thread's from then on.
HOOK_SAFE struct thread *lifecycle_prepare(void *(*routine)(void *), void *argument,
                                           const pthread_attr_t *attributes);
HOOK_SAFE void lifecycle_created(struct thread *thread, const struct tally_stack *creator_stack,
                                 bool succeeded);

void *lifecycle_run(void *record);
int lifecycle_run_c11(void *record);

// For a thread that is about to exit without libc's knowledge.
HOOK_SAFE void lifecycle_end(void);
