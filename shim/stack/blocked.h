// The stack of a thread that waits in a call that we don't interpose.
//
// The kernel shows only its instruction and stack pointers. If a function that needs the frame
// pointer comes before any that has saved it, that function's frame is looked for on the stack. On
// arm64 the link register is missing too, and is worked out from the code.
#pragma once

#include "shim/stack/unwind.h"

// As unwind_other, given only `ip` and `sp`.
SERVER_ONLY size_t blocked_unwind(struct thread *thread, struct registers registers,
                                  struct unwind_output output);
