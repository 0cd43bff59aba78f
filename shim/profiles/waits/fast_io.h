// Reads, writes and the like, whose hooks jump to libc and keep no frame.
//
// Such a hook stores its caller's registers, and nothing says when the call returns. So the
// registers are believed only if /proc shows the thread blocked in a call with the same arguments.
// Otherwise these calls leave a note like any other wait: until the process has made many of them,
// while /proc can't answer, and during a trace. profiles/threads/io_watch.h makes the switch.
#pragma once

#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/trace/trace.h"

extern _Atomic bool fast_io_is_on __attribute__((visibility("hidden")));

// A thread that has a note is in a signal handler, or has jumped out of a wait: wait_enter tells
// which.
SIGNAL_SAFE static ALWAYS_INLINE bool fast_io_is_allowed(void) {
    return likely(atomic_load_explicit(&fast_io_is_on, memory_order_relaxed)) &&
           likely(!self.has_slow_waits) && !trace_is_on() && likely(local.thread) &&
           likely(!local.thread->wait.kind);
}

// In the hook itself, just before it calls `function` with `file` and `argument` first.
SIGNAL_SAFE static ALWAYS_INLINE void fast_io_begin(enum thread_io_direction direction, int kind,
                                                    const void *function, int file,
                                                    uintptr_t argument) {
    volatile struct thread_io *io = &local.thread->io[direction];
    struct registers entry = arch_registers_at_entry();
    io->since = 0;
    io->kind = kind;
    io->file = file;
    io->argument = argument;
    io->function = (uintptr_t)function;
    io->sp = entry.sp;
    io->fp = entry.fp;
    if (ARCH_HAS_LINK_REGISTER)
        io->link = entry.link;
}

// For a call that could not jump. After enough of them, asks the server to turn jumps on.
SIGNAL_SAFE void fast_io_count_slow_call(void);

// Before a call that may leave /proc unable to answer. Turns jumps off, and has the server look at
// the threads that are blocked while it still can.
HOOK_SAFE void fast_io_before_confinement(void);

// Turns jumps on, unless the process is being confined or `can_look` gives false.
SERVER_ONLY bool fast_io_start(bool (*can_look)(void));

// Once jumps are off and the blocked threads have been looked at: starts counting calls again.
SERVER_ONLY void fast_io_finish(void);

// The call, as the note that its hook would have left.
SERVER_ONLY struct thread_wait fast_io_as_note(const struct thread_io *io);
