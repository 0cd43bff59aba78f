// The text of goroutine?debug=2 and of PPROF_SIGQUIT: each host thread's stack, what it waits for,
// and who holds that; and then the suspended coroutines.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/process/frame.h"
#include "shim/support/buffer.h"

// A thread to show before the others, as running, with this stack.
struct thread_dump_first {
    pid_t id;
    stack_id stack;
};

// `first` may be NULL.
SERVER_ONLY void thread_dump_write(struct arena *arena, struct buffer *out,
                                   const struct thread_dump_first *first);
