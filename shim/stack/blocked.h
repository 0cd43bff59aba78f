// The stack of a thread that waits in a call that we don't interpose.
//
// The kernel shows only its instruction and stack pointers. If a function that needs the frame
// pointer comes before any that has saved it, that function's frame is looked for on the stack.
#pragma once

#include "shim/process/threads.h"

// As unwind_other.
SERVER_ONLY size_t blocked_unwind(const struct thread *thread, uintptr_t ip, uintptr_t sp,
                                  frame *frames);
