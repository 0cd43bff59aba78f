// Keeps the server thread's user, groups and capabilities those of the host.
//
// The kernel keeps these for each thread, and libc has only the threads that it knows of repeat a
// change. So a hook has the server thread repeat the call. A call that passes no hook, as from
// Python's ctypes, the server thread notices by comparing itself with one of the host's threads.
#pragma once

#include "shim/base/clock.h"

#include <sys/types.h>

// From now on the server thread is compared with the calling thread, for as long as that lives.
HOOK_SAFE void server_ids_model_on_caller(void);

HOOK_SAFE bool server_ids_have_same_capabilities(pid_t thread);

// False if server_ids_differ has found that the host can't change its ids.
SERVER_ONLY bool server_ids_may_change(void);

// True if the host has other ids than this thread, or lacks one of its capabilities.
// `has_work` says that this thread is about to do some.
SERVER_ONLY bool server_ids_differ(bool has_work);

// Takes the ids that server_ids_differ has just found. False if this thread can't.
SERVER_ONLY bool server_ids_follow(void);
