// Walks a stack, with or without frame pointers, and without trusting anything on it.
//
// Each function fills in frames, leaf first, and returns how many: at least one. Our own frames are
// left out, and an interpreter's are replaced by those that it runs. A stack that is too deep for
// the output keeps both ends, with FRAME_TOO_DEEP between them. One whose callers can't be found
// ends in a made-up frame that says why.
#pragma once

#include "shim/process/threads/threads.h"

enum unwind_purpose {
    UNWIND_SAMPLE,
    UNWIND_OWN_TIME, // the stack starts with FRAME_SHIM, wherever the thread is
    UNWIND_CRASH,    // an interpreter's native frames are kept too, since the fault may be in one
};

struct unwind_output {
    frame *frames;
    size_t capacity; // at least 2
    enum unwind_purpose purpose;
};

// At load, before the first stack is wanted.
HOOK_SAFE void unwind_start(void);

// The calling thread, from the first frame that is not ours.
SIGNAL_SAFE size_t unwind_here(struct unwind_output output);

// The calling thread, from where a signal interrupted it. If that was in our own work, the stack
// starts with FRAME_SHIM.
SIGNAL_SAFE size_t unwind_context(const ucontext_t *context, struct unwind_output output);

// A thread that is pinned and, as far as is known, blocked with these registers. If it moves
// meanwhile, the frames are nonsense and no harm is done.
SERVER_ONLY size_t unwind_other(struct thread *thread, struct registers registers,
                                struct unwind_output output);

// Drops all that has been learned of the modules for which `is_gone` is true.
SERVER_ONLY void unwind_forget(bool (*is_gone)(unsigned module_id));
