// Reader-writer locks that keep three of the host's calls away from short stretches of our code. A
// fork must not find a thread inside OpenSSL, which has locks. A dlclose must not unload a module
// that is being read. A spawn that removes our fault handler (see signal_action_before_exec) must
// not do so during a peek.
//
// Our code never waits at a gate: if it is closed, the work is skipped. The host's call waits only
// for threads that are in our code with signals blocked.
#pragma once

#include "shim/base/local.h"

enum gate_event { GATE_FORK, GATE_UNLOAD, GATE_SPAWN, GATE_EVENTS };

// Holds off `event` until gate_leave, and calls local_enter. False if the event is under way.
SIGNAL_SAFE bool gate_enter(enum gate_event event, struct local_outside *outside);
SIGNAL_SAFE void gate_leave(enum gate_event event, struct local_outside outside);

// Around the event.
SIGNAL_SAFE void gate_close(enum gate_event event);
SIGNAL_SAFE void gate_open(enum gate_event event);

HOOK_SAFE void gate_after_fork(void);
