// Keeps three events apart from the short stretches in which we can't bear them. A fork must not
// find a thread inside libunwind, which has locks. A dlclose must not unload a module that is being
// read. A spawn that takes our fault handler away (see signal_action_before_exec) must not do so
// during a peek.
//
// Whoever finds the gate closed goes without, so only the events ever wait, and only for
// threads that are running our code with signals blocked.
#pragma once

#include "shim/base/local.h"

enum gate_event { GATE_FORK, GATE_UNLOAD, GATE_SPAWN, GATE_EVENTS };

// Holds off `event` until gate_leave, and enters as local_enter does. False if it is under way.
SIGNAL_SAFE bool gate_enter(enum gate_event event, struct local_outside *outside);
SIGNAL_SAFE void gate_leave(enum gate_event event, struct local_outside outside);

// Around the event.
SIGNAL_SAFE void gate_close(enum gate_event event);
SIGNAL_SAFE void gate_open(enum gate_event event);

HOOK_SAFE void gate_after_fork(void);
