// The list of records, one for each of the host's threads.
//
// A thread takes its own when it starts, and gives it back when it exits. The server makes records
// for threads that began some other way. Records are reused and never unmapped, so a stale pointer
// is safe to read; to rely on one, or on its thread's stack, the server pins it.
#pragma once

#include "shim/process/threads/thread.h"

// A cleared record, or NULL.
HOOK_SAFE struct thread *threads_take(void);

// For a record whose thread never started, or is gone.
HOOK_SAFE void threads_give_back(struct thread *thread);

// On the thread itself, first and last. threads_end waits out a pin, and returns how many started
// threads are left; the record is still the caller's, to give back.
HOOK_SAFE void threads_begin(struct thread *thread);
HOOK_SAFE size_t threads_end(struct thread *thread);

// Adds `change` to the number of live threads, and returns the new number. A thread is counted
// before it is created, so that a creator that exits at once is not taken for the last thread.
HOOK_SAFE size_t threads_expect(int change);

// Every record, used or not, through `next`.
SIGNAL_SAFE struct thread *threads_first(void);

// If true, the record has a live thread, which can't finish exiting until threads_unpin. Don't
// yield or block in between.
SERVER_ONLY bool threads_pin(struct thread *thread);
SERVER_ONLY void threads_unpin(struct thread *thread);

// In a forked child, only the calling thread is left.
HOOK_SAFE void threads_after_fork(void);

// Frees what a forked child inherited of its parent's other threads.
SERVER_ONLY void threads_reclaim(void);
