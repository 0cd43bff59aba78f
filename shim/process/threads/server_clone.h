// The server thread as the kernel has it. We make it with clone, and libc does not know of it, so a
// host with one thread keeps libc's shortcuts: no locks in malloc or stdio, no atomic instructions
// in mutexes, no cancellation around system calls.
//
// In return the thread may use nothing of libc's that has a lock, or allocates. It calls only the
// functions that scripts/check-imports lists, and libc's own versions of them (process/imports.h).
// Nor does libc pass on a change of user to it: see server_ids.h.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <sys/types.h>

// Starts the thread, with the caller's signal mask, and gives its id; 0 if that is refused. It
// starts with a copy of the caller's descriptor table if `copies_table`, and otherwise shares it.
// The previous thread must have been joined.
HOOK_SAFE pid_t server_clone_start(void (*function)(void), bool copies_table);

// False once the thread has ended, which a seccomp filter may do to it at any system call.
HOOK_SAFE bool server_clone_is_alive(void);

// Returns once the thread has ended, and the kernel has removed it.
HOOK_SAFE void server_clone_join(pid_t id);

// Normally the thread's storage starts as zeros, which is enough for us and for those functions.
// Call this at load, before the first start, to have it set up for every library that is loaded,
// and for their locks. It needs glibc 2.34 or later. False if it can't be done.
HOOK_SAFE bool server_clone_prepare_for_libraries(void);

HOOK_SAFE void server_clone_after_fork(void);
