// Unwind rules for code that has none, such as assembly and linkers' stubs.
//
// We read the instructions from an address to a return, and keep track of the stack pointer on the
// way. That tells where the return address is, with no search among the stale ones on the stack.
#pragma once

#include "shim/process/modules.h"
#include "shim/stack/rules.h"

// RULE_FOLLOWED, or RULE_FRAME_POINTER if no return was found, or RULE_UNKNOWN if it can't be tried
// now. `is_after_call` says that `ip` is a return address.
SIGNAL_SAFE union rule follow_to_return(const struct module *module, uintptr_t ip,
                                        bool is_after_call);

// True if the function at `start` reaches `ip` with its own frame in the frame pointer.
SIGNAL_SAFE bool follow_has_frame_at(const struct module *module, uintptr_t start, uintptr_t ip);
