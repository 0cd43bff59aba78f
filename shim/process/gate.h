// Keeps fork and dlclose apart from the short stretches in which we can't bear them: inside
// libunwind, which has locks, and reading a module that nothing else holds in place.
//
// Whoever finds the gate closed goes without, so only fork and dlclose ever wait, and only for
// threads that are running our code with signals blocked.
#pragma once

#include "shim/base/local.h"

enum gate_event { GATE_FORK, GATE_UNLOAD };

// Holds off `event` until gate_leave, and enters as local_enter does. False if it is under way.
SIGNAL_SAFE bool gate_enter(enum gate_event event, struct local_outside *outside);
SIGNAL_SAFE void gate_leave(enum gate_event event, struct local_outside outside);

// Around the event.
HOOK_SAFE void gate_close(enum gate_event event);
HOOK_SAFE void gate_open(enum gate_event event);

HOOK_SAFE void gate_after_fork(void);
