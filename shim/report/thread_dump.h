// The text of goroutine?debug=2 and of PPROF_SIGQUIT: each host thread's stack, what it waits for,
// and who holds that.
#pragma once

#include "shim/base/arena.h"
#include "shim/support/buffer.h"

SERVER_ONLY void thread_dump_write(struct arena *arena, struct buffer *out);
